//! Python's unittest. It prints nothing when it starts.

use std::collections::VecDeque;

use ci_guards_ci::Place;
use ci_guards_diagnose::Needles;

use super::ledger::{Closing, Found, MOST_NAMES};
use super::line::{Line, tests};
use super::runner::Runner;
use crate::evidence::{Counts, Tally, is_own_code, no_tests, number};

pub(super) const BETWEEN_RUNS: &[&str] = &["Ran ", ") ... ", "FAIL", "ERROR: ", "File \""];

/// How many lines of other ranks may come between `Ran N tests` and its result.
const REACH: u8 = 200;

#[derive(Default)]
pub(super) struct Unittest {
    /// From each `Ran N tests` that awaits its result: N, and the progress line above it.
    ran: VecDeque<(u64, String)>,
    /// Skips of a whole class or module, which `Ran N` leaves out.
    fixture_skips: u64,
    details: Tally,
}

impl Runner for Unittest {
    fn read(&mut self, line: &Line, found: &mut Found) {
        let text = line.text;
        // Another rank's marks may stand before it.
        let marks = text.len() - text.trim_start_matches(['.', 'F', 'E', 's', 'x', 'u']).len();
        let closing = &text[marks
            - usize::from(text[..marks].ends_with('F') && text[marks..].starts_with("AILED"))..];
        let is_result =
            ["OK", "FAILED", "NO TESTS RAN"].contains(&closing.split(" (").next().unwrap_or(""));
        if let Some((ran, marks)) = is_result.then(|| self.ran.pop_front()).flatten() {
            found.follow = if self.ran.is_empty() { 0 } else { REACH };
            let counts = self.count(closing, ran, &marks);
            found.named.merge(&std::mem::take(&mut self.details));
            found.close_run(counts, Closing::new(Some(no_tests::UNITTEST), line));
        } else if let Some((ran, rest)) = closing.strip_prefix("Ran ").and_then(tests) {
            if rest.starts_with(" in ") && self.ran.len() < MOST_NAMES {
                self.ran.push_back((ran, line.earlier().nth(1).unwrap_or_default()));
                found.follow = REACH;
            }
        } else if let Some(name) = text.strip_prefix("FAIL: ").or(text.strip_prefix("ERROR: ")) {
            if line.earlier().next().is_some_and(|rule| rule.starts_with("======")) {
                self.details.collection_failed |= name.contains("_FailedTest");
                self.details.name_failure(name, None, "");
                found.shows_failure = true;
            }
        } else if let Some((file, rest)) =
            text.strip_prefix("  File \"").and_then(|rest| rest.split_once("\", line "))
        {
            let place = Place::new(file, rest.split(',').next().and_then(number));
            if let Some(failure) = self.details.failures.last_mut().filter(|_| is_own_code(&place))
            {
                failure.place = Some(place);
            }
        } else if let Some((name, outcome)) =
            text.split_once(" ...").filter(|(name, _)| name.ends_with(')'))
        {
            found.saw_test(name);
            if let Some(reason) = outcome.strip_prefix(" skipped ") {
                self.fixture_skips += u64::from(
                    name.starts_with("setUpClass (") || name.starts_with("setUpModule ("),
                );
                self.details.explain_skips(reason.trim_matches(['\'', '"']), 1);
            }
        }
    }

    fn open_run(&self) -> Option<&'static Needles> {
        None
    }

    fn finish(&mut self, found: &mut Found) {
        if !self.ran.is_empty() {
            found.never_closed("unittest");
        }
    }
}

impl Unittest {
    fn count(&mut self, text: &str, ran: u64, marks: &str) -> Counts {
        let (word, items) = text.split_once(" (").unwrap_or((text, ""));
        let count = |label: &str| -> u64 {
            let value = items
                .trim_end_matches(')')
                .split(", ")
                .find_map(|item| item.strip_prefix(label)?.strip_prefix('='));
            value.and_then(number::<u32>).unwrap_or(0).into()
        };
        let (skipped, expected) = (count("skipped"), count("expected failures"));
        // Each failed subtest is counted, so there can be more failures than tests.
        let failures = count("failures") + count("errors") + count("unexpected successes");
        let failed = if word == "FAILED" { failures.min(ran).max(1) } else { 0 };
        let skipped_of_ran = skipped.saturating_sub(std::mem::take(&mut self.fixture_skips));
        let mut passed = ran.saturating_sub(failed + skipped_of_ran + expected);

        let marked = |mark| marks.matches(mark).count() as u64;
        if failed == 0
            && marked('.') + skipped + expected == marks.len() as u64
            && marked('s') == skipped
            && marked('.') <= ran
        {
            passed = passed.max(marked('.'));
        }
        Counts { passed, failed, skipped: skipped + expected, flaky: 0 }
    }
}

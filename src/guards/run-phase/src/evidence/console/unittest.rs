//! Python's unittest. It prints nothing when it starts.

use ci_guards_diagnose::Needles;
use ci_guards_step::Place;

use super::{Found, Line, Runner, tests};
use crate::evidence::{Counts, Tally, is_own_code, no_tests, number};

pub(super) const BETWEEN_RUNS: &[&str] = &["Ran ", ") ... ", "FAIL", "ERROR: ", "File \""];

#[derive(Default)]
pub(super) struct Unittest {
    /// From `Ran N tests`: N, and the progress line above it.
    ran: Option<(u64, String)>,
    /// Skips of a whole class or module, which `Ran N` leaves out.
    fixture_skips: u64,
    details: Tally,
}

impl Runner for Unittest {
    fn read(&mut self, line: &Line, found: &mut Found) {
        let text = line.text;
        if let Some((ran, marks)) = self.ran.take() {
            return self.read_result(text, ran, &marks, found);
        }
        if let Some((ran, rest)) = text.strip_prefix("Ran ").and_then(tests) {
            if rest.starts_with(" in ") {
                self.ran = Some((ran, line.earlier().nth(1).map(Into::into).unwrap_or_default()));
                found.follow = 1;
            }
        } else if let Some(name) = text.strip_prefix("FAIL: ").or(text.strip_prefix("ERROR: ")) {
            if line.earlier().next().is_some_and(|rule| rule.starts_with("======")) {
                self.details.collection_failed |= name.contains("_FailedTest");
                self.details.name_failure(name, None, "");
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
        // The result is the very next line, which `follow` asks for.
        self.ran.is_some().then(|| &*super::BETWEEN_RUNS)
    }

    fn finish(&mut self, found: &mut Found) {
        if self.is_open() {
            found.never_closed("unittest");
        }
    }
}

impl Unittest {
    fn read_result(&mut self, text: &str, ran: u64, marks: &str, found: &mut Found) {
        let (word, items) = text.split_once(" (").unwrap_or((text, ""));
        if !["OK", "FAILED", "NO TESTS RAN"].contains(&word) {
            return found.never_closed("unittest");
        }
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
        if marked('.') + skipped + expected == marks.len() as u64
            && marked('s') == skipped
            && marked('.') <= ran
        {
            passed = passed.max(marked('.'));
        }
        found.evidence.tally.merge(&std::mem::take(&mut self.details));
        found.evidence.add_run(
            Counts { passed, failed, skipped: skipped + expected, flaky: 0 },
            Some(no_tests::UNITTEST),
        );
    }
}

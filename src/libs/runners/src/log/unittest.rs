//! Python's unittest. It prints nothing when it starts.

use std::collections::VecDeque;

use ci_guards_ci::Place;
use ci_guards_core::text::number;

use super::ledger::{Closing, Found, MOST_NAMES, Named, Told, extend_message};
use super::line::{Line, tests};
use super::reader::{Format, Reader};
use crate::places::is_own_code;
use crate::run::Runner;
use crate::test::{Counts, Outcome};

const UNITTEST: Runner = Runner::UNITTEST;

pub(super) const FORMAT: Format = Format {
    runner: UNITTEST,
    words: &["Ran ", ") ... ", "FAIL", "ERROR: "],
    wider_words: &[],
    closes_failed_run: |text| text.starts_with("FAILED (") && text.contains('='),
    reader: || Box::<Unittest>::default(),
};

/// How many lines of other ranks may come between `Ran N tests` and its result.
const REACH: u8 = 200;

#[derive(Default)]
struct Unittest {
    /// From each `Ran N tests` that awaits its result: N, and the progress line above it.
    ran: VecDeque<(u64, String)>,
    /// Skips of a whole class or module, which `Ran N` leaves out.
    fixture_skips: u64,
    /// Under `-v`, whether a test of this run has failed.
    has_failed: bool,
    named: Named,
    /// How many more lines may belong to the latest failure, and whether its traceback has begun.
    failure: Option<(u16, bool)>,
}

impl Reader for Unittest {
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
            self.has_failed = false;
            found.close_run(counts, &mut self.named, Closing::new(UNITTEST, line).under(""));
        } else if let Some((ran, rest)) = closing.strip_prefix("Ran ").and_then(tests) {
            if rest.starts_with(" in ") && self.ran.len() < MOST_NAMES {
                self.ran.push_back((ran, line.earlier().nth(1).unwrap_or_default()));
                (found.follow, self.failure) = (REACH, None);
            }
        } else if let Some(title) = text.strip_prefix("FAIL: ").or(text.strip_prefix("ERROR: "))
            && line.earlier().next().is_some_and(|rule| rule.starts_with("======"))
        {
            // Above the first traceback, a later test's mark follows that of a failure.
            let marks = line.earlier().nth(1).filter(|_| self.named.failed.is_empty());
            self.named.went_on |= marks.is_some_and(|marks| goes_on_after_failure(&marks));
            let fail =
                if title.contains("_FailedTest") { Outcome::not_loaded } else { Outcome::failed };
            self.named.add(&test_name(title), fail("", None));
            (self.failure, found.shows_failure) = (Some((1000, false)), true);
            found.read_next_line();
        } else if let Some((left, in_traceback)) = self.failure.take() {
            self.read_traceback(text, left, in_traceback, found);
        } else if let Some((name, outcome)) =
            text.split_once(" ...").filter(|(name, _)| name.ends_with(')'))
        {
            found.saw_test(&test_name(name));
            self.named.went_on |= self.has_failed && outcome == " ok";
            self.has_failed |= [" FAIL", " ERROR"].contains(&outcome);
            if let Some(reason) = outcome.strip_prefix(" skipped ") {
                self.fixture_skips += u64::from(
                    name.starts_with("setUpClass (") || name.starts_with("setUpModule ("),
                );
                let reason = reason.trim_matches(['\'', '"']).to_owned();
                self.named.add(&test_name(name), Outcome::Skipped(reason));
            }
        }
    }

    fn finish(&mut self, found: &mut Found, _: &Told) {
        if !self.ran.is_empty() {
            found.never_closed(UNITTEST, &mut self.named);
        }
    }
}

impl Unittest {
    /// The message is the last exception, and the place is the last frame in the project.
    fn read_traceback(&mut self, text: &str, left: u16, in_traceback: bool, found: &mut Found) {
        let is_rule = text.starts_with("======") || text.starts_with("------") && in_traceback;
        let Some(Outcome::Failed(fault)) =
            self.named.failed.last_mut().map(|test| &mut test.outcome)
        else {
            return;
        };
        if is_rule || left == 0 {
            return;
        }
        self.failure = Some((left - 1, in_traceback || text.starts_with("------")));
        found.read_next_line();
        let frame = text.strip_prefix("  File \"").and_then(|rest| rest.split_once("\", line "));
        if let Some((file, rest)) = frame {
            let place = Place::new(file, rest.split(',').next().and_then(number));
            fault.place = Some(place).filter(is_own_code).or(fault.place.take());
            fault.message.clear();
        } else if in_traceback
            && !text.starts_with("Traceback (")
            && (!text.starts_with(' ') || !fault.message.is_empty())
        {
            extend_message(&mut fault.message, text, found);
        }
    }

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
        Counts { xfailed: expected, ..Counts::new(passed, failed, skipped + expected) }
    }
}

fn goes_on_after_failure(marks: &str) -> bool {
    marks.bytes().all(|mark| b".FEsxu".contains(&mark))
        && marks.split_once(['F', 'E']).is_some_and(|(_, later)| later.contains(['.', 's', 'x']))
}

/// `m.C.test_a` from `test_a (m.C.test_a)`, which is `test_a (m.C)` before Python 3.11.
fn test_name(title: &str) -> String {
    let parts =
        title.split_once(" (").and_then(|(method, rest)| Some((method, rest.split_once(')')?.0)));
    match parts {
        Some((module, path)) if path.contains("_FailedTest") => module.to_owned(),
        Some((method, path)) if method.starts_with("setUp") || method.starts_with("tearDown") => {
            format!("({path})")
        }
        Some((method, path)) if path.rsplit('.').next() == Some(method) => path.to_owned(),
        Some((method, class)) => format!("{class}.{method}"),
        None => title.to_owned(),
    }
}

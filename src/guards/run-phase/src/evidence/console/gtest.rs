//! GoogleTest.

use std::sync::LazyLock;

use ci_guards_diagnose::Needles;
use ci_guards_step::Place;

use super::{Found, Line, Runner, tests};
use crate::evidence::{Counts, leading_place};

pub(super) const BETWEEN_RUNS: &[&str] =
    &["====", "[  PASSED", "[  SKIPPED", "FAIL", ": Skipped", ": Failure"];
static IN_RUN: LazyLock<Needles> =
    LazyLock::new(|| Needles::new(&["====", "[ RUN ", "FAIL", ": Skipped", ": Failure"]));

#[derive(Default)]
pub(super) struct GoogleTest {
    depth: u32,
    /// The run whose closing lines are being printed.
    closing: Option<Closing>,
    saw_failure: bool,
    place: Option<Place>,
    expects_skip_reason: bool,
}

#[derive(Default)]
struct Closing {
    ran: u64,
    passed: Option<u64>,
    skipped: u64,
}

impl Runner for GoogleTest {
    fn read(&mut self, line: &Line, found: &mut Found) {
        let tagged = line.text.strip_prefix('[').and_then(|rest| rest.split_once("] "));
        if std::mem::take(&mut self.expects_skip_reason) && tagged.is_none() {
            return found.evidence.tally.explain_skips(line.text, 1);
        }
        match tagged {
            Some(("==========", rest)) => self.read_banner(rest, found),
            _ if self.depth > 1 => {}
            Some((" RUN      ", name)) => found.saw_test(name),
            Some(("  PASSED  ", rest)) => {
                self.count(rest, |closing, count| closing.passed = Some(count))
            }
            Some(("  SKIPPED ", rest)) => {
                self.count(rest, |closing, count| closing.skipped = count)
            }
            Some(("  FAILED  ", rest)) => {
                self.saw_failure = true;
                // The list at the end repeats the names, without times.
                if let Some((name, _)) = rest.rsplit_once(" (").filter(|_| rest.ends_with(" ms)")) {
                    found.evidence.tally.name_failure(name, self.place.take(), "");
                }
            }
            _ if line.text.ends_with(": Skipped") => {
                (self.expects_skip_reason, found.follow) = (true, 1)
            }
            _ if line.text.ends_with(": Failure") => {
                self.place = self.place.take().or_else(|| Some(leading_place(line.text)?.0));
            }
            _ => {}
        }
    }

    fn open_run(&self) -> Option<&'static Needles> {
        (self.depth > 0).then(|| &*IN_RUN)
    }

    fn finish(&mut self, found: &mut Found) {
        self.commit(found);
        if self.is_open() {
            found.never_closed("GoogleTest");
        }
    }
}

impl GoogleTest {
    fn read_banner(&mut self, text: &str, found: &mut Found) {
        if text.strip_prefix("Running ").and_then(tests).is_some() {
            self.commit(found);
            self.depth += 1;
        } else if let Some((ran, _)) = tests(text).filter(|(_, rest)| rest.contains(" ran.")) {
            self.depth = self.depth.saturating_sub(1);
            if self.depth == 0 {
                // --gtest_brief prints no opening line.
                self.commit(found);
                self.closing = Some(Closing { ran, ..Closing::default() });
            }
        }
    }

    fn count(&mut self, text: &str, set: impl FnOnce(&mut Closing, u64)) {
        if let (Some(closing), Some((count, _))) = (&mut self.closing, tests(text)) {
            set(closing, count);
        }
    }

    fn commit(&mut self, found: &mut Found) {
        match self.closing.take() {
            Some(Closing { ran, passed: Some(passed), skipped }) => {
                let failed = ran.saturating_sub(passed).saturating_sub(skipped);
                let failed = failed.max(std::mem::take(&mut self.saw_failure).into());
                found.evidence.add_run(Counts { passed, failed, skipped, flaky: 0 }, None);
            }
            Some(_) => found.never_closed("GoogleTest"),
            None => {}
        }
    }
}

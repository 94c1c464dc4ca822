//! `cargo test`: one run for each test binary, and for the doc-tests.

use std::sync::LazyLock;

use ci_guards_diagnose::Needles;

use super::{Found, Line, MOST_NAMES, Runner, count_of, tests};
use crate::evidence::{Counts, Gap, Tally, rust_panic};

pub(super) const BETWEEN_RUNS: &[&str] = &["running ", "passed"];
static IN_RUN: LazyLock<Needles> =
    LazyLock::new(|| Needles::new(&["running ", "test result: ", " ... ", "panicked at"]));

#[derive(Default)]
pub(super) struct Libtest {
    depth: u32,
    /// The name of the run's only test, once it is known.
    lone_test: Option<String>,
    details: Tally,
}

impl Runner for Libtest {
    fn read(&mut self, line: &Line, found: &mut Found) {
        let text = line.text;
        if let Some((count, "")) = text.strip_prefix("running ").and_then(tests) {
            self.depth += 1;
            if self.depth == 1 {
                self.lone_test = (count == 1).then(String::new);
            }
        } else if let Some((_, items)) =
            text.strip_prefix("test result: ").and_then(|rest| rest.split_once(". "))
        {
            self.depth = self.depth.saturating_sub(1);
            if self.depth == 0 {
                self.close(items, found);
            }
        } else if self.depth == 0 {
        } else if let Some((name, outcome)) = test_line(text) {
            found.saw_test(name);
            if let Some(lone) = self.lone_test.as_mut().filter(|lone| lone.is_empty()) {
                lone.push_str(name);
            }
            if outcome == "FAILED" {
                self.details.name_failure(name, None, "");
            } else if let Some(reason) = outcome.strip_prefix("ignored, ") {
                self.details.explain_skips(reason, 1);
            }
        } else if let Some((thread, place)) = rust_panic(text)
            && let Some(failure) =
                self.details.failures.iter_mut().find(|failure| failure.name == thread)
        {
            failure.place.get_or_insert(place);
        }
    }

    fn open_run(&self) -> Option<&'static Needles> {
        (self.depth > 0).then(|| &*IN_RUN)
    }

    fn finish(&mut self, found: &mut Found) {
        found.evidence.tally.merge(&self.details);
        if self.is_open() {
            // Any script can print "running 3 tests", so this does not overrule a report.
            let gap = Gap::broke_off("a Rust test binary started and never printed its result");
            found.evidence.add_gap(Gap { broke_off: false, ..gap });
        }
    }
}

impl Libtest {
    fn close(&mut self, items: &str, found: &mut Found) {
        let [passed, failed, skipped] =
            ["passed", "failed", "ignored"].map(|label| count_of(items, label));
        let counts = Counts { passed, failed, skipped, flaky: 0 };
        match self.lone_test.take().filter(|_| found.lone_rust_tests.len() < MOST_NAMES) {
            Some(name) => found.lone_rust_tests.entry(name).or_default().add(counts),
            None => found.evidence.add_run(counts, None),
        }
    }
}

/// The name and the outcome in `test NAME ... OUTCOME`.
pub(super) fn test_line(text: &str) -> Option<(&str, &str)> {
    let (name, outcome) = text.strip_prefix("test ")?.split_once(" ...")?;
    Some((name.trim_end_matches(" - should panic"), outcome.trim()))
}

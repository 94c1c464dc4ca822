//! cargo-nextest.

use std::collections::HashMap;
use std::sync::LazyLock;

use ci_guards_ci::Place;
use ci_guards_diagnose::Needles;

use super::ledger::{Closing, Found, Kin, MOST_NAMES};
use super::line::{Line, count_of, tests};
use super::runner::Runner;
use crate::evidence::{Counts, Gap, no_tests, rust_panic};

pub(super) const BETWEEN_RUNS: &[&str] = &[" across "];
static IN_RUN: LazyLock<Needles> = LazyLock::new(|| {
    Needles::new(&[
        " across ",
        "Summary",
        "FAIL",
        "START",
        "SLOW",
        "SIGS",
        "SIGA",
        "SIGK",
        "TIMEOUT",
        "panicked at",
    ])
});

#[derive(Default)]
pub(super) struct Nextest {
    depth: u32,
    /// The summary is followed by the names of failed and flaky tests.
    after_summary: bool,
    panics: HashMap<String, Place>,
}

impl Runner for Nextest {
    fn read(&mut self, line: &Line, found: &mut Found) {
        let text = line.text.trim_start();
        if text
            .strip_prefix("Starting ")
            .and_then(tests)
            .is_some_and(|(_, rest)| rest.starts_with(" across "))
        {
            (self.depth, self.after_summary) = (self.depth + 1, false);
        }
        if self.depth == 0 && !self.after_summary {
            return;
        }
        if let Some((thread, place)) = rust_panic(text).filter(|_| self.panics.len() < MOST_NAMES) {
            self.panics.insert(thread.to_owned(), place);
        }
        let Some((status, rest)) = text
            .split_once(" [")
            .and_then(|(status, rest)| Some((status, rest.split_once("] ")?.1)))
        else {
            return;
        };
        // The names come on the lines right after the summary.
        found.follow = (self.after_summary || status == "Summary").into();
        if status == "Summary" {
            return self.close(rest, line, found);
        }
        let name = rest
            .strip_prefix('(')
            .and_then(|rest| rest.split_once(") "))
            .map_or(rest, |(_, name)| name);
        let test = name.split_once(' ').map_or(name, |(_, test)| test);
        if !self.after_summary {
            found.saw_test(name);
            found.shows_failure |= status.ends_with("FAIL");
            if status.ends_with("START") && found.nextest_started.len() < MOST_NAMES {
                found.nextest_started.insert(test.to_owned());
            }
        } else if status.starts_with("FLAKY") {
            found.evidence.tally.name_flaky(name);
        } else if ["FAIL", "SIG", "TIMEOUT"].iter().any(|word| status.contains(word)) {
            found.evidence.tally.name_failure(name, self.panics.get(test).cloned(), status);
        }
    }

    fn open_run(&self) -> Option<&'static Needles> {
        (self.depth > 0).then(|| &*IN_RUN)
    }

    fn is_capturing(&self) -> bool {
        true
    }

    fn finish(&mut self, found: &mut Found) {
        if self.is_open() {
            found.never_closed("nextest");
        }
    }
}

impl Nextest {
    fn close(&mut self, summary: &str, line: &Line, found: &mut Found) {
        let Some((ran, items)) = summary.split_once(" run: ") else { return };
        self.depth = self.depth.saturating_sub(1);
        let kin = self.is_open().then(|| found.settle(Kin::Unknown));
        if kin == Some(Kin::Child) {
            return;
        }
        self.after_summary = true;
        let [passed, skipped, flaky] =
            ["passed", "skipped", "flaky"].map(|label| count_of(items, label));
        let failed = ["failed", "timed out", "exec failed"].map(|label| count_of(items, label));
        let failed = failed.into_iter().fold(0, u64::saturating_add);
        let closing = Closing { kin, ..Closing::new(Some(no_tests::NEXTEST), line) };
        found.close_run(Counts { passed, failed, skipped, flaky }, closing);
        // `3/5 tests run`
        if ran.contains('/') {
            found.evidence.add_gap(Gap::broke_off(format!("nextest stopped early ({ran} run)")));
        }
    }
}

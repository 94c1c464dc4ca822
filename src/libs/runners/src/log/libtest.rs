//! `cargo test`: one run for each test binary, and for the doc-tests.

use std::collections::BTreeMap;
use std::sync::LazyLock;

use ci_guards_diagnose::Needles;

use super::ledger::{Closing, Found, Kin, MOST_NAMES, Named, Told, extend_message};
use super::line::{Line, count_of, tests};
use super::reader::{Format, Reader, Watch};
use crate::places::{ends_rust_panic, rust_panic};
use crate::run::{Gap, Runner};
use crate::test::{Counts, Outcome};

const LIBTEST: Runner = Runner { name: "cargo test", no_tests_code: None, failure_code: Some(101) };

pub(super) const FORMAT: Format = Format {
    runner: LIBTEST,
    words: &["running ", "passed"],
    wider_words: &[],
    closes_failed_run: |text| text.starts_with("test result: FAILED."),
    reader: || Box::<Libtest>::default(),
};
static IN_RUN: LazyLock<Needles> = LazyLock::new(|| {
    Needles::new(&[
        "running ",
        "test result: ",
        " ... ",
        "panicked at",
        "stdout ----",
        "FAIL",
        " failed",
    ])
});

#[derive(Default)]
struct Libtest {
    /// How many tests each open run has.
    open: Vec<u64>,
    /// How many runs were open when one of them began to print its tests' output.
    capturing: Option<usize>,
    /// The name of the run's only test, once it is known.
    lone_test: Option<String>,
    /// The runs of one test. Under `--no-capture` they may be nextest's, which is on the other stream.
    lone_runs: BTreeMap<String, Vec<(Counts, Named, Closing)>>,
    lone_count: usize,
    /// The `no_run` doc-tests, which the summary counts as passed. They were only compiled.
    only_compiled: u64,
    named: Named,
    /// The failed test whose output is being printed, and whether its message goes on.
    shown: (String, bool),
}

impl Reader for Libtest {
    fn read(&mut self, line: &Line, found: &mut Found) {
        let (text, in_message) = (line.text, std::mem::take(&mut self.shown.1));
        if let Some((count, "")) = text.strip_prefix("running ").and_then(tests) {
            self.lone_test = (count == 1 && self.open.is_empty()).then(String::new);
            self.open.extend((self.open.len() < MOST_NAMES).then_some(count));
        } else if let Some((_, items)) =
            text.strip_prefix("test result: ").and_then(|rest| rest.split_once(". "))
        {
            self.close(items, line, found);
        } else if self.open.is_empty() || self.in_child(found) {
        } else if let Some(name) =
            text.strip_prefix("---- ").and_then(|rest| rest.strip_suffix(" stdout ----"))
        {
            self.capturing = Some(self.open.len());
            if self.named.fault(name).is_none()
                && line.earlier().take(200).any(|text| text == "failures:")
            {
                // `-q` names a failed test only here.
                self.named.fail(name, None, "");
            }
            self.shown = (name.to_owned(), true);
            found.shows_failure |= !self.named.failed.is_empty();
            found.read_next_line();
        } else if let Some((name, outcome)) = test_line(text) {
            found.saw_test(name);
            if let Some(lone) = self.lone_test.as_mut().filter(|lone| lone.is_empty()) {
                lone.push_str(name);
            }
            if outcome == "FAILED" {
                self.named.fail(name, None, "");
            } else if name.ends_with(") - compile") && outcome.starts_with("ok") {
                self.only_compiled += 1;
            } else if let Some(reason) = outcome.strip_prefix("ignored") {
                self.named.add(name, Outcome::Skipped(reason.trim_start_matches(", ").to_owned()));
            }
        } else if let Some(fault) = self.named.fault(&self.shown.0) {
            if let Some((_, place)) = rust_panic(text).filter(|_| fault.place.is_none()) {
                // What the test printed before is not its message.
                (fault.place, fault.message, self.shown.1) = (Some(place), String::new(), true);
                found.read_next_line();
            } else if in_message && !ends_rust_panic(text) {
                self.shown.1 = true;
                extend_message(&mut fault.message, text, found);
            }
        }
    }

    fn watch(&self) -> Watch {
        if self.open.is_empty() { Watch::Idle } else { Watch::Owns(&IN_RUN) }
    }

    fn is_capturing(&self) -> bool {
        self.capturing.is_some()
    }

    fn finish(&mut self, found: &mut Found, told: &Told) {
        let own = std::mem::take(&mut self.lone_runs)
            .into_iter()
            .filter(|(name, _)| !told.contains(name));
        for (counts, mut named, closing) in own.flat_map(|(_, runs)| runs) {
            found.close_run(counts, &mut named, closing);
        }
        if !self.open.is_empty() {
            // Any script can print "running 3 tests", so this does not overrule a report.
            let gap = Gap::broke_off("a Rust test binary started and never printed its result");
            found.unproven(
                LIBTEST,
                &mut self.named,
                Counts::default(),
                Gap { broke_off: false, ..gap },
            );
        }
    }
}

impl Libtest {
    fn in_child(&self, found: &Found) -> bool {
        let depth = self.open.len();
        self.capturing.is_some_and(|outer| depth > outer) || depth > 1 && found.ranks == Some(1)
    }

    fn close(&mut self, items: &str, line: &Line, found: &mut Found) {
        let [passed, failed, skipped] =
            ["passed", "failed", "ignored"].map(|label| count_of(items, label));
        let mut counts = Counts::new(passed, failed, skipped);
        let is_child = self.in_child(found);
        self.open.pop();
        if is_child {
            return;
        }
        self.capturing = None;
        self.named.deselected = count_of(items, "filtered out");
        let is_peer = line.is_tagged() || self.open.contains(&counts.total());
        let only_compiled = self.only_compiled.min(passed);
        counts.passed -= only_compiled;
        self.only_compiled -= only_compiled;
        let kin = (!self.open.is_empty())
            .then(|| found.settle(if is_peer { Kin::Peer } else { Kin::Unknown }));
        let closing = Closing { kin, ..Closing::new(LIBTEST, line) };
        match self.lone_test.take().filter(|_| self.lone_count < MOST_NAMES) {
            Some(name) => {
                self.lone_count += 1;
                let run = (counts, std::mem::take(&mut self.named), closing);
                self.lone_runs.entry(name).or_default().push(run);
            }
            None => found.close_run(counts, &mut self.named, closing),
        }
    }
}

/// The name and the outcome in `test NAME ... OUTCOME`.
pub(super) fn test_line(text: &str) -> Option<(&str, &str)> {
    let (name, outcome) = text.strip_prefix("test ")?.split_once(" ...")?;
    Some((name.trim_end_matches(" - should panic"), outcome.trim()))
}

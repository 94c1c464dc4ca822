//! `go test -v` and `go test -json`. Only a test without subtests counts, so that a table of
//! skipped cases is no pass.

use std::collections::{BTreeMap, HashMap};
use std::sync::LazyLock;

use ci_guards_ci::Place;
use ci_guards_diagnose::Needles;
use serde::Deserialize;

use super::ledger::{Found, MOST_NAMES};
use super::line::Line;
use super::runner::Runner;
use crate::evidence::{Counts, Gap, leading_place};

pub(super) const BETWEEN_RUNS: &[&str] = &["=== RUN", "FAIL", "ok  ", "[no test", "coverage: "];
static IN_RUN: LazyLock<Needles> = LazyLock::new(|| {
    Needles::new(&[
        "=== RUN",
        "--- PASS",
        "SKIP",
        "FAIL",
        "ok  ",
        "[no test",
        "coverage: ",
        "_test.go:",
        " failed",
    ])
});

#[derive(Default)]
pub(super) struct Go {
    /// Under `-json` packages interleave. Plain output has one at a time, with an empty name.
    packages: HashMap<String, Package>,
    saw_cached: bool,
    passed: u64,
}

#[derive(Default)]
struct Package {
    current: String,
    outcomes: BTreeMap<String, GoTestOutcome>,
    messages: HashMap<String, (Place, String)>,
}

#[derive(Clone, Copy, PartialEq)]
enum GoTestOutcome {
    Pass,
    Skip,
    Fail,
}

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct Event {
    package: String,
    output: String,
}

impl Runner for Go {
    fn read(&mut self, line: &Line, found: &mut Found) {
        if !line.text.starts_with("{\"Time\":") && !line.text.starts_with("{\"Action\":") {
            self.read_output("", line.text, found);
        } else if let Ok(event) = serde_json::from_str::<Event>(line.text) {
            self.read_output(&event.package, event.output.trim_end(), found);
        }
    }

    fn open_run(&self) -> Option<&'static Needles> {
        (!self.packages.is_empty()).then(|| &*IN_RUN)
    }

    fn finish(&mut self, found: &mut Found) {
        if self.is_open() {
            found.never_closed("go test");
        } else if self.saw_cached && self.passed == 0 {
            let gap = Gap::new(
                "go replayed cached results, and no test passed in this run",
                "pass -count=1 to go test",
            );
            found.evidence.add_gap(gap);
        }
    }
}

impl Go {
    fn read_output(&mut self, key: &str, text: &str, found: &mut Found) {
        let marks = [
            ("--- PASS: ", GoTestOutcome::Pass),
            ("--- SKIP: ", GoTestOutcome::Skip),
            ("--- FAIL: ", GoTestOutcome::Fail),
        ];
        let result = marks.iter().find_map(|(mark, outcome)| {
            Some((
                text.trim_start().strip_prefix(mark)?.strip_suffix("s)")?.rsplit_once(" (")?.0,
                *outcome,
            ))
        });
        if let Some(name) = text.strip_prefix("=== RUN   ") {
            found.saw_test(name);
            name.clone_into(&mut self.packages.entry(key.to_owned()).or_default().current);
        } else if let Some((name, outcome)) = result {
            let package = self.packages.entry(key.to_owned()).or_default();
            name.clone_into(&mut package.current);
            found.shows_failure |= outcome == GoTestOutcome::Fail;
            // -count=N repeats a name, and one failure fails the test.
            let known = package.outcomes.entry(name.to_owned()).or_insert(outcome);
            *known = if *known == GoTestOutcome::Fail { GoTestOutcome::Fail } else { outcome };
        } else if ["ok  \t", "FAIL\t", "?   \t"].iter().any(|start| text.starts_with(start))
            || text.starts_with('\t') && text.contains("\t\tcoverage: ")
        {
            let package = self.packages.remove(key).unwrap_or_default();
            self.close(&package, text, found);
        } else if let Some(package) =
            self.packages.get_mut(key).filter(|package| package.messages.len() < MOST_NAMES)
            && let Some((place, message)) = leading_place(text)
        {
            package.messages.insert(package.current.clone(), (place, message.to_owned()));
        }
    }

    fn close(&mut self, package: &Package, line: &str, found: &mut Found) {
        let has_no_tests = line.contains("[no test") || line.starts_with('\t');
        if line.contains("\t(cached)") && !has_no_tests {
            self.saw_cached = true;
            return;
        }
        let mut counts = Counts::default();
        for (name, outcome) in &package.outcomes {
            let mut subtests = package
                .outcomes
                .range(format!("{name}/")..format!("{name}0"))
                .map(|(_, outcome)| *outcome);
            let (place, message) = package.messages.get(name).cloned().unzip();
            let (message, tally) = (message.as_deref().unwrap_or(""), &mut found.evidence.tally);
            match outcome {
                GoTestOutcome::Fail if !subtests.any(|outcome| outcome == GoTestOutcome::Fail) => {
                    counts.failed += 1;
                    tally.name_failure(name, place, message);
                }
                GoTestOutcome::Pass if subtests.next().is_none() => counts.passed += 1,
                GoTestOutcome::Skip if subtests.next().is_none() => {
                    counts.skipped += 1;
                    tally.explain_skips(message, 1);
                }
                _ => {}
            }
        }
        if line.starts_with("FAIL") && counts.failed == 0 {
            counts.failed = 1;
            found.evidence.tally.collection_failed |= line.ends_with(" failed]");
            found.evidence.tally.name_failure(&line["FAIL\t".len()..].replace('\t', " "), None, "");
        }
        if counts == Counts::default() && !has_no_tests {
            let what = "go prints the same `ok` for a package whose tests all skipped";
            return found.evidence.add_gap(Gap::new(what, "pass -v to go test"));
        }
        self.passed += counts.passed;
        found.evidence.add_run(counts, None);
    }
}

//! `go test -v` and `go test -json`. Only a test without subtests counts, so that a table of
//! skipped cases is no pass.

use std::collections::{BTreeMap, HashMap};
use std::sync::LazyLock;

use ci_guards_ci::Place;
use ci_guards_diagnose::Needles;
use serde::Deserialize;

use super::ledger::{Closing, Found, MOST_NAMES, Named, Told, extend_message};
use super::line::Line;
use super::reader::{Format, Reader, Watch};
use crate::places::leading_place;
use crate::run::{Gap, Runner};
use crate::test::{Counts, Outcome};

const GO: Runner = Runner { name: "go test", no_tests_code: None, failure_code: Some(1) };

pub(super) const FORMAT: Format = Format {
    runner: GO,
    words: &["=== RUN", "FAIL", "ok  ", "[no test", "coverage: "],
    wider_words: &[],
    closes_failed_run: |text| text.starts_with("FAIL\t"),
    reader: || Box::<Go>::default(),
};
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
        "panic: ",
        " failed",
    ])
});

#[derive(Default)]
struct Go {
    /// Under `-json` packages interleave. Plain output has one at a time, with an empty name.
    packages: HashMap<String, Package>,
    saw_cached: bool,
    passed: u64,
}

#[derive(Default)]
struct Package {
    current: String,
    outcomes: BTreeMap<String, GoTestOutcome>,
    messages: HashMap<String, (Option<Place>, String)>,
    /// The current test's message may go on in the next line.
    in_message: bool,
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

impl Reader for Go {
    fn read(&mut self, line: &Line, found: &mut Found) {
        if !line.text.starts_with("{\"Time\":") && !line.text.starts_with("{\"Action\":") {
            self.read_output("", line.text, found);
        } else if let Ok(event) = serde_json::from_str::<Event>(line.text) {
            self.read_output(&event.package, event.output.trim_end(), found);
        }
    }

    fn watch(&self) -> Watch {
        if self.packages.is_empty() { Watch::Idle } else { Watch::Owns(&IN_RUN) }
    }

    fn finish(&mut self, found: &mut Found, _: &Told) {
        if !self.packages.is_empty() {
            found.never_closed(GO, &mut Named::default());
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
        {
            package.read_message(text, found);
        }
    }

    fn close(&mut self, package: &Package, line: &str, found: &mut Found) {
        let has_no_tests = line.contains("[no test") || line.starts_with('\t');
        if line.contains("\t(cached)") && !has_no_tests {
            self.saw_cached = true;
            return;
        }
        let (mut counts, mut named) = (Counts::default(), Named::default());
        for (name, outcome) in &package.outcomes {
            let mut subtests = package
                .outcomes
                .range(format!("{name}/")..format!("{name}0"))
                .map(|(_, outcome)| *outcome);
            let (place, message) = package.messages.get(name).cloned().unwrap_or_default();
            let outcome = match outcome {
                GoTestOutcome::Fail if !subtests.any(|outcome| outcome == GoTestOutcome::Fail) => {
                    Outcome::failed(message, place)
                }
                GoTestOutcome::Pass if subtests.next().is_none() => Outcome::Passed,
                GoTestOutcome::Skip if subtests.next().is_none() => Outcome::Skipped(message),
                _ => continue,
            };
            counts.add(outcome.counts());
            named.add(name, outcome);
        }
        if let Some(rest) = line.strip_prefix("FAIL\t").filter(|_| counts.failed == 0) {
            let (name, how) = rest.split_once([' ', '\t']).unwrap_or((rest, ""));
            let message =
                package.messages.get(&package.current).map_or(how, |(_, message)| message);
            counts.failed = 1;
            match how.ends_with(" failed]") {
                true => named.add(name, Outcome::not_loaded(how, None)),
                false => named.fail(&format!("({name})"), None, message),
            }
        }
        if counts == Counts::default() && !has_no_tests {
            let what = "go prints the same `ok` for a package whose tests all skipped";
            return found.evidence.add_gap(Gap::new(what, "pass -v to go test"));
        }
        self.passed += counts.passed;
        found.close_run(
            counts,
            &mut named,
            Closing { runner: GO, kin: None, rank: String::new(), scope: None },
        );
    }
}

impl Package {
    /// A test's last message stands for it. Its further lines are indented deeper.
    fn read_message(&mut self, text: &str, found: &mut Found) {
        let was_in_message = std::mem::take(&mut self.in_message);
        let place = leading_place(text).filter(|_| text.starts_with(' '));
        if let Some((place, message)) =
            place.filter(|(place, _)| !place.file.contains(char::is_whitespace))
        {
            self.messages.insert(self.current.clone(), (Some(place), message.to_owned()));
            self.in_message = true;
            found.read_next_line();
        } else if text.starts_with("panic: ") {
            self.messages.insert(self.current.clone(), (None, text.to_owned()));
        } else if let Some((_, message)) = self.messages.get_mut(&self.current)
            && was_in_message
            && text.starts_with("        ")
        {
            self.in_message = true;
            extend_message(message, text.trim_start(), found);
        }
    }
}

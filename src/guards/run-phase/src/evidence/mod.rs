//! What a run left behind to show which tests ran.

pub(crate) mod combine;
pub(crate) mod console;
pub(crate) mod junit;
pub(crate) mod reports;

use std::collections::{BTreeMap, HashSet};

use ci_guards_ci::Place;
use ci_guards_core::text::{excerpt, number};

/// How many names and reasons are kept. The counts have no limit.
const MOST_DETAILS: usize = 1000;
/// How many runs are kept one by one. The sums have no limit.
const MOST_RUNS: usize = 100_000;
/// How pytest says that it could not load a `conftest.py`.
pub(crate) const BROKEN_CONFTEST: &str = "ImportError while loading conftest";

#[derive(Debug, Clone, Default)]
pub(crate) struct Evidence {
    pub(crate) tally: Tally,
    /// Whether any run or report was read to its end.
    pub(crate) found: bool,
    /// Why the tally may still be incomplete.
    pub(crate) gap: Option<Gap>,
    /// The exit code with which the runner says that it had no tests.
    pub(crate) no_tests_code: Option<i32>,
    /// The runner's error message about invalid arguments, such as a mistyped path.
    pub(crate) misuse: Option<String>,
    /// How many of the failures are in nested runs that may be a test's children.
    pub(crate) doubtful_failures: u64,

    /// The counts of each closed run, or of each report.
    runs: Vec<Counts>,
    /// From a log: the runs that failed, how many runs may be children, and how many wrote a report.
    failed_runs: Vec<FailedRun>,
    doubtful_runs: u64,
    announced_reports: u64,
    /// From reports: the tests that failed in the log, by [`test_key`].
    sightings: BTreeMap<String, Sighting>,
    /// From pytest's reports: passes in the totals that no case shows.
    unlisted_passes: u64,
}

#[derive(Debug, Clone)]
struct FailedRun {
    failed: u64,
    names: Vec<String>,
    /// The log cannot tell whether it is a rank or a test's child.
    is_doubtful: bool,
    /// A separate run came after it, and had passes.
    has_successor: bool,
}

/// What the reports say about one test. The times are their suites' time stamps.
#[derive(Debug, Clone, Default)]
struct Sighting {
    failures: u64,
    failed_at: Option<String>,
    passed_at: Option<String>,
}

impl Sighting {
    fn passed_last(&self) -> bool {
        self.passed_at > self.failed_at
    }

    fn merge(&mut self, other: Self) {
        self.failures += other.failures;
        self.failed_at = self.failed_at.take().max(other.failed_at);
        self.passed_at = self.passed_at.take().max(other.passed_at);
    }
}

/// What the log tells the reader of a report.
#[derive(Debug, Default)]
pub(crate) struct Hints {
    /// For a report whose suite has been given another name.
    pub(crate) ran_pytest: bool,
    /// By [`test_key`].
    failed_tests: HashSet<String>,
}

/// The same for `a/b.py::C::t[x]` in a log as for the class `a.b.C` and the name `t[x]` in a report.
fn test_key(name: &str) -> String {
    let (path, parameters) = name.split_at(name.find('[').unwrap_or(name.len()));
    path.replace(".py::", ".").replace("::", ".").replace(['/', ' '], ".") + parameters
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) struct Gap {
    pub(crate) what: String,
    pub(crate) advice: &'static str,
    /// Tests were left out, whatever a report says.
    pub(crate) broke_off: bool,
}

impl Gap {
    pub(crate) fn new(what: impl Into<String>, advice: &'static str) -> Self {
        Self { what: what.into(), advice, broke_off: false }
    }

    pub(crate) fn broke_off(what: impl Into<String>) -> Self {
        Self {
            broke_off: true,
            ..Self::new(what, "look for code that ends the process from inside a test")
        }
    }
}

impl Evidence {
    pub(crate) fn add_run(&mut self, counts: Counts, no_tests_code: Option<i32>) {
        self.tally.counts.add(counts);
        self.runs.extend((self.runs.len() < MOST_RUNS).then_some(counts));
        (self.found, self.no_tests_code) = (true, no_tests_code);
    }

    pub(crate) fn hints(&self) -> Hints {
        let names = self.tally.failures.iter().map(|failure| test_key(&failure.name));
        Hints {
            ran_pytest: self.no_tests_code == Some(no_tests::PYTEST),
            failed_tests: names.collect(),
        }
    }

    pub(crate) fn add_gap(&mut self, gap: Gap) {
        if self.gap.as_ref().is_none_or(|known| gap.broke_off && !known.broke_off) {
            self.gap = Some(gap);
        }
    }

    pub(crate) fn merge(&mut self, other: Self) {
        self.tally.merge(&other.tally);
        self.found |= other.found;
        self.no_tests_code = other.no_tests_code.or(self.no_tests_code);
        self.misuse = self.misuse.take().or(other.misuse);
        self.runs.extend(other.runs);
        self.failed_runs.extend(other.failed_runs);
        self.doubtful_runs += other.doubtful_runs;
        self.announced_reports += other.announced_reports;
        self.unlisted_passes = self.unlisted_passes.saturating_add(other.unlisted_passes);
        for (key, sighting) in other.sightings {
            self.sightings.entry(key).or_default().merge(sighting);
        }
        other.gap.into_iter().for_each(|gap| self.add_gap(gap));
    }
}

/// Shard records store these fields.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
pub(crate) struct Counts {
    pub(crate) passed: u64,
    pub(crate) failed: u64,
    pub(crate) skipped: u64,
    /// Of those that passed.
    pub(crate) flaky: u64,
}

impl Counts {
    pub(crate) fn total(self) -> u64 {
        self.passed.saturating_add(self.failed).saturating_add(self.skipped)
    }

    pub(crate) fn add(&mut self, other: Self) {
        self.passed = self.passed.saturating_add(other.passed);
        self.failed = self.failed.saturating_add(other.failed);
        self.skipped = self.skipped.saturating_add(other.skipped);
        self.flaky = self.flaky.saturating_add(other.flaky);
    }
}

#[derive(Debug, Clone, Default)]
pub(crate) struct Tally {
    pub(crate) counts: Counts,
    pub(crate) collection_failed: bool,
    pub(crate) failures: Vec<Failure>,
    pub(crate) flaky_tests: Vec<String>,
    pub(crate) skip_reasons: BTreeMap<String, u64>,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) struct Failure {
    pub(crate) name: String,
    pub(crate) place: Option<Place>,
    pub(crate) message: String,
}

impl Tally {
    pub(crate) fn name_failure(&mut self, name: &str, place: Option<Place>, message: &str) {
        if self.failures.len() < MOST_DETAILS {
            self.failures.push(Failure {
                name: excerpt(name, 500),
                place,
                message: excerpt(message.trim(), 1000),
            });
        }
    }

    pub(crate) fn name_flaky(&mut self, name: &str) {
        if self.flaky_tests.len() < MOST_DETAILS {
            self.flaky_tests.push(excerpt(name, 500));
        }
    }

    pub(crate) fn explain_skips(&mut self, reason: &str, count: u64) {
        let reason = excerpt(reason.trim().lines().next().unwrap_or(""), 300);
        let has_room =
            self.skip_reasons.len() < MOST_DETAILS || self.skip_reasons.contains_key(&reason);
        if has_room && !reason.is_empty() {
            let total = self.skip_reasons.entry(reason).or_default();
            *total = total.saturating_add(count);
        }
    }

    pub(crate) fn merge(&mut self, other: &Self) {
        self.counts.add(other.counts);
        self.collection_failed |= other.collection_failed;
        other.failures.iter().for_each(|f| self.name_failure(&f.name, f.place.clone(), &f.message));
        other.flaky_tests.iter().for_each(|name| self.name_flaky(name));
        other.skip_reasons.iter().for_each(|(reason, count)| self.explain_skips(reason, *count));
    }
}

/// Reads `path/file.ext:LINE` at the start of `text`, and returns what follows it too.
pub(crate) fn leading_place(text: &str) -> Option<(Place, &str)> {
    let (file, rest) = text.trim_start().split_once(':')?;
    let digits = rest.bytes().take_while(u8::is_ascii_digit).count();
    let (_, extension) = file.rsplit_once('.')?;
    let is_source =
        extension.starts_with(char::is_alphabetic) && extension.chars().all(char::is_alphanumeric);
    let place = Place::new(file, Some(number(&rest[..digits])?));
    is_source.then(|| (place, rest[digits..].trim_start_matches(':').trim_start()))
}

/// The test and the place in Rust's `thread 'name' panicked at src/lib.rs:7:21:`.
pub(crate) fn rust_panic(line: &str) -> Option<(&str, Place)> {
    let (thread, rest) = line.trim_start().strip_prefix("thread '")?.split_once('\'')?;
    Some((thread, leading_place(rest.split_once(" panicked at ")?.1)?.0))
}

/// Whether a frame is in the project, where an annotation can show.
pub(crate) fn is_own_code(place: &Place) -> bool {
    !["site-packages/", "dist-packages/", "/lib/python", "node_modules/"]
        .iter()
        .any(|part| place.file.contains(part))
}

/// The exit codes with which runners say that they had no test to run.
pub(crate) mod no_tests {
    pub(crate) const PYTEST: i32 = 5;
    pub(crate) const UNITTEST: i32 = 5;
    pub(crate) const NEXTEST: i32 = 4;
    pub(crate) const CTEST: i32 = 8;
}

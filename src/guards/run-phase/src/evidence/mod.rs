//! What a run left behind to show which tests ran.

pub(crate) mod console;
pub(crate) mod junit;
pub(crate) mod reports;

use std::collections::BTreeMap;

use ci_guards_step::Place;
use ci_guards_step::text::{excerpt, number};

/// How many names and reasons are kept. The counts have no limit.
const MOST_DETAILS: usize = 1000;

#[derive(Debug, Clone, Default)]
pub(crate) struct Evidence {
    pub(crate) tally: Tally,
    /// Whether any run or report was read to its end.
    pub(crate) found: bool,
    /// Why the tally is not the whole story, even so.
    pub(crate) gap: Option<Gap>,
    /// The exit code with which the runner says that it had no tests.
    pub(crate) no_tests_code: Option<i32>,
    /// The runner's words for arguments that it could not use, such as a mistyped path.
    pub(crate) misuse: Option<String>,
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
        (self.found, self.no_tests_code) = (true, no_tests_code);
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
        other.gap.into_iter().for_each(|gap| self.add_gap(gap));
    }
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub(crate) struct Counts {
    pub(crate) passed: u64,
    pub(crate) failed: u64,
    pub(crate) skipped: u64,
    /// Of those that passed.
    pub(crate) flaky: u64,
}

impl Counts {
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

//! From a failed run's log to its cause.

use std::fmt;

use crate::Reason;
use crate::log::Log;
use crate::table::{self, Family, Weight};

/// A family of failures, such as `driver-mismatch`.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Cause(&'static Family);

impl Cause {
    /// The family with this name.
    pub fn named(name: &str) -> Option<Self> {
        table::named(name).map(Self)
    }

    /// The stable kebab-case word for the `cause` field and output.
    pub fn name(self) -> &'static str {
        self.0.name
    }

    /// The reason that it leads to. `None` leaves that to the exit code and the test results.
    pub fn reason(self) -> Option<Reason> {
        self.0.reason
    }

    /// What happened, as part of a message: "a disk is full".
    pub fn what(self) -> &'static str {
        self.0.what
    }

    /// What to do next.
    pub fn advice(self) -> &'static str {
        self.0.advice
    }
}

impl fmt::Debug for Cause {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str(self.name())
    }
}

/// The error that made a run fail.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Diagnosis {
    /// `None` for an error of the program's own that belongs to no family.
    pub cause: Option<Cause>,
    /// The value for [`crate::Facts::sign`].
    pub reason: Option<Reason>,
    /// The line that shows the error, without colours, rank tags or time stamps.
    pub line: String,
    /// The end of the traceback that leads to that line, or else the line.
    pub excerpt: String,
    /// Whether a test runner reported failed tests.
    pub tests_failed: bool,
    /// Whether the line shows that a process failed, also to a caller that has no exit code: an
    /// exception with its traceback, a failed test, a family's error or a launcher's report. A bare
    /// `error:` line does not.
    pub is_conclusive: bool,
    /// Whether the line only reports that a process died or lost its peer, as after any kill.
    pub is_aftermath: bool,
}

/// Finds the error that made a run fail, or `None` if its log shows none.
///
/// Warnings, quoted code, skip reasons, the output of passed tests and errors that the program
/// survived do not count, and a mock's or an assertion's error never blames the host.
/// The time taken grows with the text, so pass the last megabyte of a long log.
pub fn diagnose(log: &str) -> Option<Diagnosis> {
    diagnose_with_tests(log, [])
}

/// As [`diagnose`], for a caller that has the errors of failed tests from a report too. If it passes
/// any, even an empty one, only a failed test's error or the scheduler's word can be the cause.
pub fn diagnose_with_tests<'a>(
    log: &str,
    test_errors: impl IntoIterator<Item = &'a str>,
) -> Option<Diagnosis> {
    let mut reader = Log::default();
    reader.read(log);
    test_errors.into_iter().for_each(|error| reader.read_test_error(error));
    let finding = reader.finding();
    let not_loaded = reader.not_loaded.is_some().then_some(Reason::CollectionError);
    let tests_failed = reader.tests_failed && not_loaded.is_none();
    let Some(finding) = finding else {
        let line = reader.not_loaded.or(reader.failed_run)?;
        let (excerpt, reason) = (line.clone(), not_loaded);
        return Some(Diagnosis {
            cause: None,
            reason,
            line,
            excerpt,
            tests_failed,
            is_conclusive: true,
            is_aftermath: false,
        });
    };
    Some(Diagnosis {
        cause: finding.family.map(Cause),
        reason: finding.reason().or(not_loaded),
        tests_failed,
        is_conclusive: reader.tests_failed || finding.is_conclusive,
        // A watchdog needs minutes to time out, so no kill sets it off.
        is_aftermath: finding.weight == Weight::Echo
            && finding.family.is_none_or(|family| family.name != "collective-misuse"),
        line: finding.line,
        excerpt: finding.excerpt,
    })
}

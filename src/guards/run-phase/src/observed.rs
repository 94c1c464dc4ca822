//! All that is known about one attempt of one process.

use std::path::PathBuf;

use ci_guards_memory::Oom;
use ci_guards_process::supervise::{Ended, Exit};

use crate::evidence::Evidence;
use crate::patterns::Matches;

#[derive(Debug, Default)]
pub(crate) struct Observed {
    pub(crate) ended: Ended,
    /// What pytest's plugin recorded.
    pub(crate) recorded: Evidence,
    /// The runs that the log shows.
    pub(crate) console: Evidence,
    /// What the JUnit files say, if any were asked for.
    pub(crate) reports: Option<Evidence>,
    pub(crate) report_files: Vec<PathBuf>,
    pub(crate) matches: Matches,
    /// The end of the output, and the output around failed tests.
    pub(crate) kept_output: String,
    pub(crate) oom: Oom,
    pub(crate) last_test: Option<String>,
    pub(crate) last_lines: String,
}

pub(crate) fn code_and_signal(exit: Option<Exit>) -> (Option<i32>, Option<i32>) {
    match exit {
        Some(Exit::Code(code)) => (Some(code), None),
        Some(Exit::Signal(signal)) => (None, Some(signal)),
        None => (None, None),
    }
}

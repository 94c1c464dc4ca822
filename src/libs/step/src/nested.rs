//! A guard inside another writes no step outputs. It appends its result to the outer guard's file.

use std::io::{self, Write};
use std::path::{Path, PathBuf};

use ci_guards_core::{Answer, State, Verdict, files};
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use crate::{Report, Spec};

/// Names a second file, in the outer guard's memory, which no full or emptied disk can lose.
pub const MEMORY_VARIABLE: &str = "CI_GUARDS_OUTER_MEMORY";
/// The most that is read of either file.
pub const MOST_MIB: u64 = 16;

/// The result of a guard that ran inside a wrapped command.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct InnerResult {
    /// The inner guard's name.
    pub guard: String,
    /// How it ended.
    #[serde(flatten)]
    pub verdict: Verdict,
    /// Its exit code.
    pub exit_code: u8,
    /// Its JSON fields that are numbers.
    pub counts: Map<String, Value>,
    /// It judges tests, so its failure stands even if the command swallows its exit code.
    #[serde(default)]
    pub judges_tests: bool,
}

impl InnerResult {
    /// Set for a command, this names the file that its guards append their results to.
    pub const VARIABLE: &str = "CI_GUARDS_OUTER";

    /// The inner guard that decides for a command with this exit code: a red test run whose exit
    /// code the command swallowed, or else the last guard whose exit code became the command's.
    pub fn deciding(results: &[Self], exit_code: i32) -> Option<&Self> {
        let is_swallowed =
            |inner: &&Self| exit_code == 0 && inner.exit_code != 0 && inner.judges_tests;
        let same_code = || results.iter().rfind(|inner| i32::from(inner.exit_code) == exit_code);
        results.iter().rfind(is_swallowed).or_else(same_code)
    }

    /// The state that this result gives the outer guard.
    pub fn outer_state(&self) -> State {
        match self.verdict.state {
            _ if self.exit_code == 0 => State::Ok,
            State::ConfirmedEmpty | State::QueryFailed => self.verdict.state,
            _ => State::Failed,
        }
    }

    /// The results in the bytes of such a file. A line that is cut off is an error.
    pub fn parse(bytes: &[u8]) -> io::Result<Vec<Self>> {
        Ok(serde_json::Deserializer::from_slice(bytes).into_iter().collect::<Result<_, _>>()?)
    }
}

/// The guard around this one, by the path of its file.
pub(crate) struct Outer(PathBuf);

pub(crate) fn outer() -> Option<Outer> {
    std::env::var_os(InnerResult::VARIABLE).map(|path| Outer(path.into()))
}

/// Whether `link`, in /proc, leads to the memory file that goes with `file`. In another container
/// or on another node, the same path leads to something else.
pub fn is_memory_of(link: &Path, file: &Path) -> bool {
    let expected = format!("/memfd:{} (deleted)", file.file_name().unwrap_or_default().display());
    files::link_target(link) == Ok(Answer::Found(expected.into()))
}

impl Outer {
    pub(crate) fn tell(&self, guard: &Spec, report: &Report, exit_code: u8) -> io::Result<()> {
        let numbers = report.fields.iter().filter(|(_, value)| value.is_number());
        let result = InnerResult {
            guard: guard.name().to_owned(),
            verdict: report.verdict(),
            judges_tests: guard.judges_tests,
            exit_code,
            counts: numbers.map(|(name, value)| (name.clone(), value.clone())).collect(),
        };
        let line = format!("{}\n", serde_json::to_string(&result)?);
        let memory = std::env::var_os(MEMORY_VARIABLE).map(PathBuf::from);
        let path = memory.as_ref().filter(|link| is_memory_of(link, &self.0)).unwrap_or(&self.0);
        match files::without_blocking().append(true).open(path) {
            Ok(mut file) => file.write_all(line.as_bytes()).inspect_err(|_| {
                // With its file gone, the outer guard knows that it may have missed a result.
                let _ = std::fs::remove_file(&self.0);
            }),
            // On another node or in a container the file is out of reach. The exit code still arrives.
            Err(_) => Ok(()),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_swallowed_red_test_run_outranks_a_later_green_guard() {
        let result = |guard: &str, state: State| InnerResult {
            guard: guard.to_owned(),
            verdict: Verdict::new(state, "", ""),
            judges_tests: guard == "tests",
            exit_code: state.exit_code(false),
            counts: Map::new(),
        };
        let results = [
            result("tests", State::Failed),
            result("other", State::QueryFailed),
            result("tests", State::Ok),
        ];
        let state =
            |results, code| InnerResult::deciding(results, code).map(InnerResult::outer_state);
        assert_eq!(state(&results, 0), Some(State::Failed));
        assert_eq!(state(&results[1..], 0), Some(State::Ok));
        assert_eq!((state(&results, 4), state(&results, 7)), (Some(State::QueryFailed), None));
    }
}

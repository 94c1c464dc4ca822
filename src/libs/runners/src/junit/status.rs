//! The words with which reports say how a test ended. Only a known pass is a pass.

/// In rising order of weight.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Status {
    #[default]
    Passed,
    Unknown,
    Skipped,
    XFailed,
    Failed,
}

impl Status {
    /// An attribute that is not about the outcome leaves the test passed.
    pub(super) fn of_attribute(key: &str, value: &str) -> Self {
        let is = |word: &str| value.trim().eq_ignore_ascii_case(word);
        match key {
            "status" | "result" | "outcome" | "state" => Self::of_word(value),
            "ignored" | "skipped" | "disabled" if is("true") || is("1") => Self::Skipped,
            "executed" if is("false") => Self::Skipped,
            "success" if is("false") => Self::Failed,
            _ => Self::Passed,
        }
    }

    pub(super) fn of_element(name: &str) -> Option<Self> {
        match name {
            "failure" | "error" | "rerunFailure" | "rerunError" | "failed" => Some(Self::Failed),
            "skipped" | "skip" | "ignored" | "disabled" | "pending" => Some(Self::Skipped),
            _ => None,
        }
    }

    fn of_word(word: &str) -> Self {
        let letters: String = word.chars().filter(|c| !" _-".contains(*c)).collect();
        match &*letters.to_ascii_lowercase() {
            "" | "run" | "pass" | "passed" | "ok" | "success" | "successful" | "succeeded"
            | "completed" | "executed" => Self::Passed,
            "skip" | "skipped" | "disabled" | "ignored" | "pending" | "todo" | "notrun"
            | "notexecuted" | "suppressed" | "excluded" | "untested" => Self::Skipped,
            "xfail" | "xfailed" | "expectedfailure" => Self::XFailed,
            "fail" | "failed" | "failure" | "error" | "errored" | "broken" | "crashed"
            | "timeout" | "timedout" => Self::Failed,
            _ => Self::Unknown,
        }
    }
}

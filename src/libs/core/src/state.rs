//! The states a guard ends in, and the one place where they become exit codes.

use crate::Signal;

/// The state that a guard ends in.
#[derive(Debug, Clone, Copy, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
pub enum State {
    /// The query answered, there was something, and it is now as it should be.
    Ok,
    /// The query answered and the answer is bad.
    Failed,
    /// Bad flags or settings. Nothing was done.
    Usage,
    /// The query answered in full, and there was nothing.
    ConfirmedEmpty,
    /// No trustworthy answer.
    QueryFailed,
    /// A signal cancelled the step.
    Interrupted(Signal),
}

impl State {
    /// The state's name in reports and outputs, such as `confirmed-empty`.
    pub fn name(self) -> &'static str {
        match self {
            Self::Ok => "ok",
            Self::Failed => "failed",
            Self::Usage => "usage",
            Self::ConfirmedEmpty => "confirmed-empty",
            Self::QueryFailed => "query-failed",
            Self::Interrupted(_) => "interrupted",
        }
    }

    /// The exit code. With `empty_ok`, a confirmed empty result exits 0.
    pub fn exit_code(self, empty_ok: bool) -> u8 {
        match self {
            Self::Ok => 0,
            Self::Failed => 1,
            Self::Usage => 2,
            Self::ConfirmedEmpty if empty_ok => 0,
            Self::ConfirmedEmpty => 3,
            Self::QueryFailed => 4,
            Self::Interrupted(signal) => 128 + signal.number(),
        }
    }

    /// Whether a pipeline may carry on as if all were well.
    pub fn reassures(self) -> bool {
        matches!(self, Self::Ok | Self::ConfirmedEmpty)
    }

    /// Where the parts of a run differ, the one with the highest rank decides.
    pub fn rank(self) -> u8 {
        match self {
            Self::Ok => 0,
            Self::ConfirmedEmpty => 1,
            Self::Failed | Self::Usage => 2,
            Self::QueryFailed => 3,
            Self::Interrupted(_) => 4,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn empty_ok_changes_only_the_code_of_confirmed_empty() {
        let table = [
            (State::Ok, 0, 0),
            (State::Failed, 1, 1),
            (State::Usage, 2, 2),
            (State::ConfirmedEmpty, 3, 0),
            (State::QueryFailed, 4, 4),
            (State::Interrupted(Signal::Interrupt), 130, 130),
            (State::Interrupted(Signal::Terminate), 143, 143),
        ];
        for (state, plain, with_empty_ok) in table {
            assert_eq!((state.exit_code(false), state.exit_code(true)), (plain, with_empty_ok));
            assert_eq!(state.reassures(), matches!(plain, 0 | 3));
        }
    }
}

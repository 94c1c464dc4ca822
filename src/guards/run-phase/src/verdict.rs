//! A result with its message, and how the results of several parts combine.

use std::io;
use std::path::Path;

use ci_guards_core::{Halt, State};
use ci_guards_diagnose::{Cause, Reason};

use crate::evidence::Counts;

#[derive(Debug, Clone)]
pub(crate) struct Verdict {
    pub(crate) state: State,
    /// A [`Reason`]'s name, an inner guard's reason, or how it passed.
    pub(crate) reason: String,
    pub(crate) cause: Option<Cause>,
    pub(crate) message: String,
    /// Quoted output of another program, with a title.
    pub(crate) quotes: Vec<(&'static str, String)>,
    pub(crate) advice: Vec<&'static str>,
}

impl Verdict {
    pub(crate) fn worded(state: State, reason: &str, message: impl Into<String>) -> Self {
        Self {
            state,
            reason: reason.to_owned(),
            cause: None,
            message: message.into(),
            quotes: Vec::new(),
            advice: Vec::new(),
        }
    }

    pub(crate) fn red(state: State, reason: Reason, message: impl Into<String>) -> Self {
        Self { advice: reason.advice().into(), ..Self::worded(state, reason.name(), message) }
    }

    /// `counts` is `None` for a command that is no test run.
    pub(crate) fn passed(counts: Option<Counts>) -> Self {
        match counts {
            Some(counts) => Self::worded(State::Ok, "tests-passed", in_words(counts)),
            None => Self::worded(State::Ok, "command-passed", "the command exited 0"),
        }
    }

    /// The verdict when a query failed that had to succeed before the start.
    pub(crate) fn halted(halt: &Halt, reason: Reason, unknown: &str) -> Self {
        let message = format!("{unknown}: {halt}");
        match halt {
            Halt::Usage(problem) => Self::worded(State::Usage, "usage", problem),
            Halt::Signal(signal) => {
                Self::red(State::Interrupted(*signal), Reason::Cancelled, message)
            }
            Halt::Query(error) => {
                Self::red(State::QueryFailed, reason, message).quote("error output", &error.said)
            }
        }
    }

    /// A path in the settings that cannot be used.
    pub(crate) fn unusable(what: &str, path: &Path, error: &io::Error) -> Self {
        Self::worded(
            State::Usage,
            "usage",
            format!("{what} {} cannot be used: {error}", path.display()),
        )
    }

    pub(crate) fn undelivered(error: &str) -> Self {
        let message = format!("could not forward the command's output: {error}");
        Self::worded(State::QueryFailed, "result-not-delivered", message)
    }

    pub(crate) fn quote(mut self, title: &'static str, words: &str) -> Self {
        self.quotes.push((title, words.to_owned()));
        self
    }

    /// Replaces the reason's default advice.
    pub(crate) fn advise(self, advice: &'static str) -> Self {
        if self.is_interrupted() { self } else { Self { advice: vec![advice], ..self } }
    }

    /// Sets the failure family, whose advice precedes or replaces the reason's.
    pub(crate) fn caused_by(mut self, cause: Cause) -> Self {
        let is_same = cause
            .reason()
            .is_some_and(|own| own != Reason::Infrastructure && own.name() == self.reason);
        if is_same || self.reason == Reason::CommandFailed.name() {
            self.advice.clear();
        }
        self.advice.insert(0, cause.advice());
        Self { cause: Some(cause), ..self }
    }

    pub(crate) fn is_interrupted(&self) -> bool {
        matches!(self.state, State::Interrupted(_))
    }

    /// Where parts differ, the first one with the highest rank decides.
    pub(crate) fn rank(&self) -> u8 {
        match self.state {
            State::Ok => 0,
            State::ConfirmedEmpty => 1,
            State::Failed | State::Usage => 2,
            State::QueryFailed => 3,
            State::Interrupted(_) => 4,
        }
    }
}

/// The first verdict with the highest rank.
pub(crate) fn worst<T>(parts: &[T], rank: impl Fn(&T) -> u8) -> Option<&T> {
    parts.iter().rev().max_by_key(|part| rank(part))
}

/// `2 failed, 10 passed (1 flaky), 3 skipped`
pub(crate) fn in_words(counts: Counts) -> String {
    let Counts { passed, failed, skipped, flaky } = counts;
    let unless_zero = |count: u64, words: String| if count > 0 { words } else { String::new() };
    let (failed, flaky) = (
        unless_zero(failed, format!("{failed} failed, ")),
        unless_zero(flaky, format!(" ({flaky} flaky)")),
    );
    format!(
        "{failed}{passed} passed{flaky}{}",
        unless_zero(skipped, format!(", {skipped} skipped"))
    )
}

#[cfg(test)]
mod tests {
    use ci_guards_core::Signal;

    use super::*;

    #[test]
    fn advice_replaces_the_reasons_own_except_after_a_cancel() {
        let failed = Verdict::red(State::QueryFailed, Reason::NoEvidence, "");
        assert!(!failed.advice.is_empty());
        assert_eq!(failed.advise("this").advice, ["this"]);
        let cancelled = Verdict::red(State::Interrupted(Signal::Terminate), Reason::Cancelled, "");
        assert_ne!(cancelled.advise("this").advice, ["this"]);
    }
}

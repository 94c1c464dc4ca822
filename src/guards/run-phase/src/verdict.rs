//! The verdicts that several parts of run-phase give.

use std::io;
use std::path::Path;

use ci_guards_core::{Halt, State, Verdict};
use ci_guards_diagnose::{Cause, Reason};

use crate::evidence::Counts;

/// A verdict with its reason's advice.
pub(crate) fn red(state: State, reason: Reason, message: impl Into<String>) -> Verdict {
    let verdict = Verdict::new(state, reason.name(), message);
    reason.advice().iter().copied().fold(verdict, Verdict::advise)
}

pub(crate) fn failed(reason: Reason, message: impl Into<String>) -> Verdict {
    red(State::Failed, reason, message)
}

/// Of a test or item that gets no third node.
pub(crate) fn took_nodes_down() -> Verdict {
    Verdict::new(
        State::Failed,
        Reason::Infrastructure.name(),
        "two nodes were lost while they ran it",
    )
    .advise("check whether it is what takes the nodes down, as by filling their memory")
}

pub(crate) fn no_tests(message: impl Into<String>) -> Verdict {
    red(State::ConfirmedEmpty, Reason::NoTests, message)
}

/// `counts` is `None` for a command that is no test run.
pub(crate) fn passed(counts: Option<Counts>) -> Verdict {
    match counts {
        Some(counts) => Verdict::new(State::Ok, "tests-passed", in_words(counts)),
        None => Verdict::new(State::Ok, "command-passed", "the command exited 0"),
    }
}

/// As [`Verdict::halted`], with `reason` and `advice` for a query that failed.
pub(crate) fn halted(halt: &Halt, reason: Reason, unknown: &str, advice: &str) -> Verdict {
    let verdict = Verdict::halted(halt, unknown);
    match halt {
        Halt::Query(_) => Verdict { reason: reason.name().to_owned(), ..verdict }.advise(advice),
        Halt::Signal(_) => red(verdict.state, Reason::Cancelled, verdict.message),
        Halt::Usage(_) => verdict,
    }
}

/// A path in the settings that cannot be used.
pub(crate) fn unusable(what: &str, path: &Path, error: &io::Error) -> Verdict {
    Verdict::usage(format!("{what} {} cannot be used: {error}", path.display()))
}

pub(crate) fn undelivered(error: &str) -> Verdict {
    let message = format!("could not forward the command's output: {error}");
    Verdict::new(State::QueryFailed, "result-not-delivered", message)
}

/// Sets the failure's family, whose advice precedes or replaces the reason's.
pub(crate) fn caused_by(mut verdict: Verdict, cause: Cause) -> Verdict {
    let is_same = |own: Reason| own != Reason::Infrastructure && own.name() == verdict.reason;
    if cause.reason().is_some_and(is_same) || verdict.reason == Reason::CommandFailed.name() {
        verdict.advice.clear();
    }
    verdict.advice.insert(0, cause.advice().into());
    Verdict { cause: Some(cause.name().to_owned()), ..verdict }
}

/// The first verdict with the highest rank.
pub(crate) fn worst<T>(parts: &[T], rank: impl Fn(&T) -> u8) -> Option<&T> {
    parts.iter().rev().max_by_key(|part| rank(part))
}

/// `2 failed, 10 passed (1 flaky), 3 skipped`
pub(crate) fn in_words(counts: Counts) -> String {
    let Counts { passed, failed, skipped, flaky, xfailed } = counts;
    let unless_zero = |count: u64, words: String| if count > 0 { words } else { String::new() };
    let (failed, flaky) = (
        unless_zero(failed, format!("{failed} failed, ")),
        unless_zero(flaky, format!(" ({flaky} flaky)")),
    );
    format!(
        "{failed}{passed} passed{flaky}{}{}",
        unless_zero(skipped, format!(", {skipped} skipped")),
        unless_zero(xfailed, format!(" ({xfailed} xfailed)"))
    )
}

#[cfg(test)]
mod tests {
    use ci_guards_core::{Fault, QueryError, Signal};

    use super::*;

    #[test]
    fn a_cancel_keeps_its_own_reason_and_advice() {
        let verdict = |halt: Halt| halted(&halt, Reason::NoEvidence, "", "this");
        let failed = verdict(QueryError::new("", Fault::Io, "").into());
        assert_eq!((&*failed.reason, failed.advice), ("no-evidence", vec!["this".into()]));
        let cancelled = verdict(Signal::Terminate.into());
        assert_eq!(cancelled.reason, "cancelled");
        assert_eq!(cancelled.advice, [Reason::Cancelled.advice()[0].into()]);
    }
}

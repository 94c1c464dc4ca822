//! What the end of a slot's process means for its tests. This module does no I/O.

use std::time::Duration;

use ci_guards_core::{State, Verdict, duration};
use ci_guards_diagnose::Reason;
use ci_guards_process::supervise::Exit;

use super::shift::Talk;
use super::watch::Cut;
use crate::observed::Observed;
use crate::outcome::ProcessOutcome;
use crate::verdict::failed;

/// What Python printed as it crashed, or the guard before a time-out.
pub(super) fn stacks_in(output: &str) -> Option<String> {
    let at = output
        .rfind("Fatal Python error: ")
        .max(output.rfind("the time is up, and this is where"))?;
    let is_own = |line: &&str| {
        !["/_pytest/", "Extension modules", "!!!!"].iter().any(|it| line.contains(it))
    };
    Some(Vec::from_iter(output[at..].lines().take_while(is_own).take(200)).join("\n"))
}

/// A test's verdict, from that of the process which ended during it.
pub(super) fn why_lost(process: ProcessOutcome, observed: &Observed, cut: Option<Cut>) -> Verdict {
    let mut verdict = match (cut, process.verdict) {
        (Some(Cut::TestTimeout(limit)), _) => return timed_out(limit),
        (Some(Cut::Other), _) => return failed(Reason::Signal, "one of its ranks ended"),
        (None, own) if own.state == State::Ok => failed(Reason::TestsFailed, "exit code 0"),
        (None, own) if own.reason == Reason::CommandFailed.name() => {
            Verdict { cause: own.cause, ..failed(Reason::TestsFailed, own.message) }
        }
        // The list of failures has the stack.
        (None, own)
            if own.reason == Reason::Signal.name()
                && observed.kept_output.contains("Fatal Python error: ") =>
        {
            Verdict {
                quotes: Vec::new(),
                advice: Reason::TestsFailed.advice().iter().map(|it| (*it).into()).collect(),
                ..own
            }
        }
        (None, own) => own,
    };
    if let Some(at) = verdict.message.find("; last seen: ") {
        verdict.message.truncate(at);
    }
    if observed.ended.stopped.is_none() {
        verdict.message = format!("its process ended: {}", verdict.message);
    }
    verdict
}

fn timed_out(limit: Duration) -> Verdict {
    let message = format!("still running after {}", duration::display(limit));
    Verdict::new(State::Failed, Reason::Timeout.name(), message)
        .advise("read the stacks above, or raise --test-timeout if the test was making progress")
}

/// Whether the tests' results account for how a process ended after its last test.
pub(super) fn is_explained(talk: &Talk, outcome: &ProcessOutcome, cut: Option<Cut>) -> bool {
    // A poisoned process often crashes on its way out. Exit code 5 is pytest's for "no tests".
    talk.is_spent
        || talk.dismissed.is_some()
            && cut.is_none()
            && match outcome.exit {
                _ if outcome.verdict.state == State::Ok => true,
                Some(Exit::Code(1)) => talk.has_failure,
                Some(Exit::Code(5)) => talk.ran == 0,
                _ => false,
            }
}

//! From the scheduler's words and the job's records to a verdict.

use std::time::Duration;

use ci_guards_slurm::Job;
use ci_guards_step::{InnerResult, QueryError, State, Step, duration};

use crate::dispatch::{Next, Submitted};

pub(crate) const CLEANUP_FAILED: &str = "cleanup-failed";

/// The scheduler's state, the reason for it, and what happened to the job.
const BAD_ENDS: [(&str, &str, &str); 8] = [
    ("TIMEOUT", "timeout", "reached its time limit"),
    ("DEADLINE", "timeout", "reached its deadline"),
    ("OUT_OF_MEMORY", "host-oom", "ran out of memory"),
    ("NODE_FAIL", "node-failure", "lost a node"),
    ("BOOT_FAIL", "node-failure", "had a node that did not boot"),
    ("PREEMPTED", "preempted", "was preempted"),
    ("CANCELLED", "job-cancelled", "was cancelled from outside this step"),
    ("PENDING", "requeued", "was stopped and queued again, and the command is not run twice"),
];

const HOPELESS: [&str; 10] = [
    "PartitionNodeLimit",
    "PartitionTimeLimit",
    "PartitionConfig",
    "BadConstraints",
    "DependencyNeverSatisfied",
    "InvalidAccount",
    "InvalidQOS",
    "AccountNotAllowed",
    "QOSNotAllowed",
    "PerJob",
];

#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) struct Verdict {
    pub(crate) state: State,
    pub(crate) reason: String,
    pub(crate) message: String,
    pub(crate) said: String,
    pub(crate) exit_code: Option<i32>,
}

impl Verdict {
    pub(crate) fn new(state: State, reason: &str, message: String) -> Self {
        Self { state, reason: reason.to_owned(), message, said: String::new(), exit_code: None }
    }

    pub(crate) fn refused(refusal: &QueryError) -> Self {
        Self {
            said: refusal.said.clone(),
            ..Self::new(State::Failed, "submit-refused", "the scheduler refused the job".to_owned())
        }
    }

    pub(crate) fn with_no_node_left(self, refusal: &QueryError) -> Self {
        Self {
            message: format!(
                "{}, and the scheduler refused the job without the excluded nodes",
                self.message
            ),
            said: refusal.said.clone(),
            ..self
        }
    }

    pub(crate) fn never_starts(job: &Job) -> Self {
        Self::new(
            State::Failed,
            "can-never-start",
            format!("job {} can never start: {}", job.id, job.reason),
        )
    }

    pub(crate) fn not_placed(job: &Job, lost_race: bool, waited: Duration) -> Self {
        let (reason, what) = if lost_race {
            ("lost-race", "saw enough free nodes, but others got them")
        } else {
            ("never-placed", "did not start")
        };
        Self::new(
            State::Failed,
            reason,
            format!("job {} {what} within {}: {}", job.id, duration::display(waited), waiting(job)),
        )
    }

    pub(crate) fn launch_failed(job: &Job, nodes: &[String]) -> Self {
        let place = if nodes.is_empty() { "its node".to_owned() } else { nodes.join(",") };
        Self::new(
            State::Failed,
            "launch-failed",
            format!(
                "job {} could not be launched on {place} ({}, {})",
                job.id, job.state, job.reason
            ),
        )
    }
}

/// Why a job waits, and until when.
pub(crate) fn waiting(job: &Job) -> String {
    let start =
        if job.start.starts_with(|c: char| c.is_ascii_digit()) { &job.start } else { "not known" };
    format!("reason {}, expected start {start}", job.reason)
}

pub(crate) fn can_never_start(job: &Job) -> bool {
    HOPELESS.iter().any(|sign| job.reason.contains(sign))
}

pub(crate) fn is_held_after_requeue(job: &Job) -> bool {
    job.reason.contains("JobHoldMaxRequeue")
        || job.reason.replace('_', " ").contains("requeued held")
}

fn bad_end(job: &Job) -> Option<Verdict> {
    let (_, reason, what) = BAD_ENDS.iter().find(|(state, ..)| *state == job.state)?;
    Some(Verdict::new(State::Failed, reason, format!("job {} {what} ({})", job.id, job.state)))
}

pub(crate) fn has_bad_end(job: &Job) -> bool {
    bad_end(job).is_some()
}

/// For a job that is over, and that provably ran nothing.
pub(crate) fn without_a_start(job: &Submitted) -> Next {
    match &job.job {
        None => Next::Over(vanished(job)),
        Some(listed) if ["CANCELLED", "DEADLINE", "TIMEOUT"].contains(&&*listed.state) => {
            Next::Over(bad_end(listed).unwrap_or_else(|| vanished(job)))
        }
        // The script is launched on the first node.
        Some(listed) => {
            let first: Vec<_> = job.nodes.iter().take(1).cloned().collect();
            Next::Retry(Verdict::launch_failed(listed, &first), first)
        }
    }
}

fn vanished(job: &Submitted) -> Verdict {
    let state = job
        .job
        .as_ref()
        .map_or("is no longer listed".to_owned(), |listed| format!("is {}", listed.state));
    Verdict::new(
        State::QueryFailed,
        "vanished",
        format!("job {} {state}, and left no record of its end", job.id),
    )
}

pub(crate) fn of_end(job: &Submitted, step: &Step) -> Next {
    let inner = job.attempt.inner_results().unwrap_or_else(|error| {
        step.warn(&format!("could not read the results of inner guards: {error}"));
        Vec::new()
    });
    judge(job, &inner)
}

fn judge(job: &Submitted, inner: &[InnerResult]) -> Next {
    let (id, end) = (job.id, job.records.end);
    let has_failed = job.job.as_ref().is_some_and(|listed| listed.state == "FAILED");
    let failed =
        |reason, what: String| Verdict::new(State::Failed, reason, format!("job {id} {what}"));
    let verdict = match (job.job.as_ref().and_then(bad_end), end) {
        (Some(bad_end), _) => bad_end,
        (None, None) if has_failed => failed(
            "signal",
            "failed before it could record its end; its script was probably killed".to_owned(),
        ),
        (None, None) => vanished(job),
        (None, Some(end)) if end.was_signalled => {
            failed("signal", "was stopped by a signal".to_owned())
        }
        (None, Some(end)) if !end.has_run => {
            let bad = job.records.bad_nodes.clone();
            let verdict = match bad.is_empty() {
                true => failed(
                    "launch-failed",
                    "could not start a step on each of its nodes".to_owned(),
                ),
                false => failed(
                    "node-check-failed",
                    format!("failed its node check on {}", bad.join(",")),
                ),
            };
            // Spur gives a host's name, which need not be its node's.
            let is_named = !bad.is_empty() && bad.iter().all(|node| job.nodes.contains(node));
            return Next::Retry(verdict, if is_named { bad } else { job.nodes.clone() });
        }
        (None, Some(end)) if end.exit_code == 0 && has_failed => {
            failed("job-failed", "is FAILED, although the command exited 0".to_owned())
        }
        (None, Some(end)) => match of_command(end.exit_code, inner) {
            verdict if verdict.state == State::Ok && end.cleanup_code != 0 => failed(
                CLEANUP_FAILED,
                format!("passed, but its clean-up exited with code {}", end.cleanup_code),
            ),
            verdict => verdict,
        },
    };
    Next::Over(Verdict { exit_code: end.map(|end| end.exit_code), ..verdict })
}

/// An inner guard whose exit code became the command's speaks for it. So does a red run-phase
/// whose exit code was swallowed.
pub(crate) fn of_command(code: i32, inner: &[InnerResult]) -> Verdict {
    let swallowed =
        inner.iter().rfind(|inner| code == 0 && inner.exit_code != 0 && inner.guard == "run-phase");
    let speaker = swallowed.or(inner.iter().rfind(|inner| i32::from(inner.exit_code) == code));
    let verdict = match (speaker, code) {
        (Some(inner), _) => {
            let state = match inner.state {
                _ if inner.exit_code == 0 => State::Ok,
                State::ConfirmedEmpty | State::QueryFailed => inner.state,
                _ => State::Failed,
            };
            Verdict::new(state, &inner.reason, format!("{}: {}", inner.guard, inner.message))
        }
        (None, 0) => Verdict::new(State::Ok, "completed", "the command exited 0".to_owned()),
        (None, 129..160) => Verdict::new(
            State::Failed,
            "signal",
            format!("the command exited with code {code}, as after signal {}", code - 128),
        ),
        (None, _) => Verdict::new(
            State::Failed,
            "command-failed",
            format!("the command exited with code {code}"),
        ),
    };
    Verdict { exit_code: Some(code), ..verdict }
}

#[cfg(test)]
mod tests;

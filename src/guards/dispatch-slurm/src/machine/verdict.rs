//! From the scheduler's state and the job's records to a verdict.

use std::time::Duration;

use ci_guards_core::{QueryError, State, duration};
use ci_guards_slurm::Job;
use ci_guards_step::InnerResult;

use super::messages::{CommandEnd, Fate, JobVerdict, Submitted};
use crate::policy::Interruption;
use crate::records::{Inner, Stage};

/// The scheduler's state, the reason for it, and what happened to the job.
const BAD_ENDS: [(&str, &str, &str); 8] = [
    ("TIMEOUT", "timeout", "reached its time limit"),
    ("DEADLINE", "timeout", "reached its deadline"),
    ("OUT_OF_MEMORY", "host-oom", "ran out of memory"),
    ("NODE_FAIL", "node-failure", "lost a node"),
    ("BOOT_FAIL", "node-failure", "had a node that did not boot"),
    ("PREEMPTED", "preempted", "was preempted"),
    ("CANCELLED", "job-cancelled", "was cancelled from outside this step"),
    ("PENDING", "requeued", "was stopped and queued again"),
];

const HOPELESS_ANYWHERE: [&str; 3] = ["DependencyNeverSatisfied", "InvalidAccount", "InvalidQOS"];
const HOPELESS_IN_ONE_PARTITION: [&str; 7] = [
    "PartitionNodeLimit",
    "PartitionTimeLimit",
    "PartitionConfig",
    "BadConstraints",
    "AccountNotAllowed",
    "QOSNotAllowed",
    "PerJob",
];

/// Why a job waits and until when, as far as the scheduler says.
pub(crate) fn waiting(row: &Job) -> Option<String> {
    let reason = (!["", "None"].contains(&&*row.reason)).then(|| format!("reason {}", row.reason));
    let is_known = row.start.starts_with(|c: char| c.is_ascii_digit());
    let start = is_known.then(|| format!("expected start {}", row.start));
    reason.into_iter().chain(start).reduce(|reason, start| format!("{reason}, {start}"))
}

/// With several partitions, the reason is that of whichever the scheduler tried last.
pub(crate) fn can_never_start(row: &Job) -> bool {
    let has_any = |signs: &[&str]| signs.iter().any(|sign| row.reason.contains(sign));
    has_any(&HOPELESS_ANYWHERE)
        || !row.partitions.contains(',') && has_any(&HOPELESS_IN_ONE_PARTITION)
}

pub(super) fn exceeds_one_of_several_partitions(row: &Job) -> bool {
    row.partitions.contains(',')
        && ["PartitionNodeLimit", "PartitionTimeLimit"].contains(&&*row.reason)
}

/// Whether more nodes might let a waiting job start.
pub(super) fn lacks_nodes(row: &Job) -> bool {
    ["PartitionConfig", "BadConstraints"].contains(&&*row.reason)
}

/// Whether more nodes might make the scheduler accept a job.
pub(super) fn is_too_large(refusal: &QueryError) -> bool {
    ["node configuration", "More processors", "Node count"]
        .iter()
        .any(|sign| refusal.said.contains(sign))
}

pub(super) fn is_held_after_requeue(row: &Job) -> bool {
    row.reason.contains("JobHoldMaxRequeue")
        || row.reason.replace('_', " ").contains("requeued held")
}

pub(super) fn interruption(row: &Job) -> Option<Interruption> {
    match &*row.state {
        // A site may requeue a preempted job, whatever the job asked for.
        "PREEMPTED" | "PENDING" => Some(Interruption::Preempted),
        "NODE_FAIL" | "BOOT_FAIL" => Some(Interruption::NodeFailure),
        _ => None,
    }
}

pub(crate) fn bad_end(row: &Job) -> Option<JobVerdict> {
    let (_, reason, what) = BAD_ENDS.iter().find(|(state, ..)| *state == row.state)?;
    Some(JobVerdict::failed(reason, format!("job {} {what} ({})", row.id, row.state)))
}

pub(super) fn has_bad_end(row: &Job) -> bool {
    bad_end(row).is_some()
}

pub(crate) fn never_starts(row: &Job) -> JobVerdict {
    JobVerdict::failed("can-never-start", format!("job {} can never start: {}", row.id, row.reason))
}

pub(crate) fn not_placed(row: &Job, lost_race: bool, waited: Duration) -> JobVerdict {
    let (reason, what) = match lost_race {
        true => ("lost-race", "saw enough free nodes, but others got them"),
        false => ("never-placed", "did not start"),
    };
    let why = waiting(row).map(|why| format!(": {why}")).unwrap_or_default();
    JobVerdict::failed(
        reason,
        format!("job {} {what} within {}{why}", row.id, duration::display(waited)),
    )
}

/// The script is launched on the first node. Slurm forgets that at a requeue, and drains it itself.
pub(super) fn launch_failed(job: &Submitted) -> Fate {
    let first: Vec<_> = job.nodes.iter().take(1).cloned().collect();
    let place = first.first().map_or("its node", String::as_str);
    let how = job.row.as_ref().map(|row| match &*row.reason {
        "" | "None" => format!(" ({})", row.state),
        reason => format!(" ({}, {reason})", row.state),
    });
    let message =
        format!("job {} could not be launched on {place}{}", job.id, how.unwrap_or_default());
    Fate::Retry(JobVerdict::failed("launch-failed", message), first)
}

/// For a job that is over, and that provably ran nothing.
pub(super) fn without_a_start(job: &Submitted) -> Fate {
    let Some(row) = &job.row else { return Fate::Over(vanished(job)) };
    match (&*row.state, bad_end(row)) {
        ("CANCELLED", Some(verdict)) if !job.nodes.is_empty() => Fate::CancelledAtLaunch(verdict),
        ("CANCELLED" | "DEADLINE" | "TIMEOUT", Some(verdict)) => Fate::Over(verdict),
        _ => launch_failed(job),
    }
}

fn vanished(job: &Submitted) -> JobVerdict {
    let state =
        job.row.as_ref().map_or("is not listed".to_owned(), |row| format!("is {}", row.state));
    JobVerdict::new(
        State::QueryFailed,
        "vanished",
        format!("job {} {state}, and left no record of its end", job.id),
    )
}

/// `held` is the command that ran here, if the job only held its nodes.
pub(super) fn of_end(
    job: &Submitted,
    held: Option<&CommandEnd>,
    bad_node_exit: Option<i32>,
) -> Fate {
    let failed = |reason, what: &str| JobVerdict::failed(reason, format!("job {} {what}", job.id));
    let has_failed = job.row.as_ref().is_some_and(|row| row.state == "FAILED");
    let exit_code = match held {
        Some(CommandEnd::NotStarted(error)) => {
            return Fate::Over(JobVerdict::failed("command-failed", error.in_full()));
        }
        Some(CommandEnd::Exited { code, .. }) => Some(*code),
        None => job.records.end().filter(|end| end.stage == Stage::Ran).map(|end| end.exit_code),
    };
    let verdict = match (job.row.as_ref().and_then(bad_end), &job.records.end) {
        (Some(bad_end), _) => bad_end,
        (None, None) if has_failed => failed(
            "signal",
            "failed before it could record its end; its script was probably killed",
        ),
        (None, None) => vanished(job),
        (None, Some((end, _))) if end.was_signalled => failed("signal", "was stopped by a signal"),
        (None, Some((end, _))) if end.stage == Stage::Unfit => return unfit(job),
        (None, Some((end, _))) if end.stage == Stage::Broken => {
            let message =
                format!("job {} could not set up its nodes, so the command did not run", job.id);
            JobVerdict::new(State::QueryFailed, "setup-failed", message)
        }
        (None, Some((end, _))) if end.exit_code == 0 && has_failed => {
            failed("job-failed", "is FAILED, although the command exited 0")
        }
        (None, Some((end, inner))) => {
            let verdict = match held {
                Some(CommandEnd::Exited { was_stopped: true, .. }) => {
                    failed("allocation-ended", "ended before the command")
                }
                _ if exit_code.is_some() && exit_code == bad_node_exit => {
                    let verdict = failed(
                        "bad-node",
                        &format!("reported a bad node among {}", job.nodes.join(",")),
                    );
                    return Fate::Retry(JobVerdict { exit_code, ..verdict }, job.nodes.clone());
                }
                Some(CommandEnd::Exited { code, inner, .. }) => of_command(*code, inner),
                _ => of_command(end.exit_code, inner),
            };
            match end.cleanup_code {
                code if code != 0 && verdict.state == State::Ok => failed(
                    "cleanup-failed",
                    &format!("passed, but its clean-up exited with code {code}"),
                ),
                _ => verdict,
            }
        }
    };
    Fate::Over(JobVerdict { exit_code, ..verdict })
}

fn unfit(job: &Submitted) -> Fate {
    let bad = &job.records.bad_nodes;
    // Spur gives a host's name, which need not be its node's.
    let is_named = !bad.is_empty() && bad.iter().all(|node| job.nodes.contains(node));
    let nodes = if is_named { bad } else { &job.nodes };
    let message = format!("job {} failed its node check on {}", job.id, nodes.join(","));
    Fate::Retry(JobVerdict::failed("node-check-failed", message), nodes.clone())
}

pub(crate) fn of_command(code: i32, inner: &Inner) -> JobVerdict {
    let exited = format!("the command exited with code {code}");
    let verdict = match (inner.as_deref().map(|results| InnerResult::deciding(results, code)), code)
    {
        (Ok(Some(inner)), _) => JobVerdict::new(
            inner.outer_state(),
            &inner.verdict.reason,
            format!("{}: {}", inner.guard, inner.verdict.message),
        ),
        (Ok(None), 0) => JobVerdict::new(State::Ok, "completed", "the command exited 0".to_owned()),
        (Err(error), 0) => {
            let message = "the command exited 0, but a guard inside it may have failed".to_owned();
            JobVerdict::new(State::QueryFailed, "no-evidence", message).quoting(&error.in_full())
        }
        (_, 129..160) => {
            JobVerdict::failed("signal", format!("{exited}, as after signal {}", code - 128))
        }
        _ => JobVerdict::failed("command-failed", exited),
    };
    JobVerdict { exit_code: Some(code), ..verdict }
}

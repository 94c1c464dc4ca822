//! From the start of a hold's job until its command may run.

use std::time::Duration;

use ci_guards_slurm::{Job, JobState, hostlist};

use super::messages::{Action, Fate, Listing, Submitted};
use super::state::{FIRST_PAUSE, Phase, Preparing, State};
use super::{tries, verdict};

pub(super) fn polled(
    state: &mut State,
    mut preparing: Preparing,
    queue: Option<Listing>,
    now: Duration,
) -> Action {
    if state.job.records.end.is_some() {
        return state.await_end(None, now);
    }
    match queue {
        Some(Ok(_)) if !state.job.row.as_ref().is_some_and(Job::holds_nodes) => {
            return state.await_end(None, now);
        }
        Some(Ok(rows)) if state.job.records.is_ready => {
            let Some(rival) = rival(&rows, &state.job) else {
                state.phase = Phase::Holding;
                return Action::RunCommand;
            };
            let message =
                format!("job {} was given a node that job {} holds", state.job.id, rival.id);
            return tries::conclude(
                state,
                Fate::Retry(verdict::failed("lost-race", message), Vec::new()),
                now,
            );
        }
        Some(Ok(_)) => preparing.failing_since = None,
        Some(Err(error)) => {
            if now >= *preparing.failing_since.get_or_insert(now) + state.policy.timeout {
                return Action::Finish(Err(error));
            }
            state.note(&error, "trying again");
        }
        None => {}
    }
    let pause = match preparing.failing_since {
        Some(since) => (now - since).max(FIRST_PAUSE).min(state.policy.interval),
        None if state.job.records.is_ready => Duration::ZERO,
        None => state.policy.interval,
    };
    let age = now - preparing.since;
    state.poll(Phase::Preparing(preparing), age, pause, now)
}

/// An earlier job on one of the same nodes, where a partition is set to oversubscribe.
fn rival<'j>(rows: &'j [Job], own: &Submitted) -> Option<&'j Job> {
    let shares_a_node = |other: &Job| {
        hostlist::expand(&other.nodes)
            .is_some_and(|nodes| nodes.iter().any(|node| own.nodes.contains(node)))
    };
    rows.iter()
        .find(|other| other.id < own.id && other.state == JobState::Running && shares_a_node(other))
}

//! Whether another job follows the one that has ended.

use std::time::Duration;

use ci_guards_core::Verdict;

use super::messages::{Action, Effect, Fate};
use super::state::{Phase, State};
use super::{submit, verdict};
use crate::policy::Interruption;

const MOST_BAD_LAUNCHES: usize = 5;

pub(super) fn conclude(state: &mut State, fate: Fate, now: Duration) -> Action {
    match fate {
        Fate::Unknown(error) => Action::Finish(Err(error)),
        Fate::CancelledAtLaunch(verdict) => {
            state.phase = Phase::Diagnosing(verdict);
            Action::FindFailedPrologs
        }
        Fate::Move(mode) => {
            (state.tries, state.moves) = (state.tries - 1, state.moves + 1);
            drop_job(state);
            submit::begin(state, mode, now)
        }
        Fate::Retry(verdict, nodes) => {
            state.excluded.extend(nodes);
            state.bad_launches += 1;
            if state.bad_launches == MOST_BAD_LAUNCHES {
                return Action::Finish(Ok(verdict));
            }
            again(state, verdict, now)
        }
        Fate::Over(verdict) => {
            let cause = verdict::interruption(&state.job);
            // A job that may be requeued is also requeued when it loses a node.
            let may_have_lost_a_node = is_resumable(state)
                || cause == Some(Interruption::NodeFailure) && may_rerun(state, cause);
            if may_have_lost_a_node {
                state.phase = Phase::Interrupted(verdict);
                return Action::FindDownNodes;
            }
            rerun(state, verdict, cause, now)
        }
    }
}

fn is_resumable(state: &State) -> bool {
    state.policy.may_requeue && verdict::is_requeued(&state.job)
}

fn may_rerun(state: &State, cause: Option<Interruption>) -> bool {
    cause.is_some_and(|cause| state.policy.retry_on.contains(&cause))
        && state.reruns < state.policy.retries
}

fn rerun(
    state: &mut State,
    verdict: Verdict,
    cause: Option<Interruption>,
    now: Duration,
) -> Action {
    if !may_rerun(state, cause) {
        return Action::Finish(Ok(verdict));
    }
    state.reruns += 1;
    if cause == Some(Interruption::NodeFailure) || !is_resumable(state) {
        return again(state, verdict, now);
    }
    state.effects.push(Effect::FinishLog);
    state.say(format!("job {} was requeued, and will run again", state.job.id));
    state.queue_deadline = now + state.policy.queue_timeout;
    state.submits += 1;
    state.phase = Phase::Resuming;
    Action::Resume
}

/// `down` are those of the job's nodes that are down now.
pub(super) fn interrupted(
    state: &mut State,
    verdict: Verdict,
    down: Vec<String>,
    now: Duration,
) -> Action {
    let (verdict, nodes) = match (is_resumable(state), down.is_empty()) {
        (true, true) => return rerun(state, verdict, Some(Interruption::Preempted), now),
        (true, false) => (verdict::lost_nodes(&state.job, &down), down),
        // The node is back already, and may be any of them.
        (false, true) => (verdict, state.job.nodes.clone()),
        (false, false) => (verdict, down),
    };
    state.avoided.extend(nodes);
    rerun(state, verdict, Some(Interruption::NodeFailure), now)
}

/// `nodes` are those of the cancelled job whose Prolog has failed.
pub(super) fn diagnosed(
    state: &mut State,
    cancelled: Verdict,
    nodes: Vec<String>,
    now: Duration,
) -> Action {
    if nodes.is_empty() {
        return Action::Finish(Ok(cancelled));
    }
    let message = format!(
        "job {} could not be launched: the Prolog failed on {}",
        state.job.id,
        nodes.join(",")
    );
    conclude(state, Fate::Retry(verdict::failed("launch-failed", message), nodes), now)
}

fn again(state: &mut State, failure: Verdict, now: Duration) -> Action {
    drop_job(state);
    state.effects.push(Effect::Warn(format!("{}; trying again", failure.message)));
    state.last_failure = Some(failure);
    // Time on the nodes was no time in the queue.
    if state.job.records.started.is_some() {
        state.queue_deadline = now + state.policy.queue_timeout;
    }
    state.phase = Phase::Placing(None);
    Action::Place
}

/// The next listing cancels it again if this fails.
fn drop_job(state: &mut State) {
    if !state.is_clear && state.job.was_listed {
        state.effects.push(Effect::Cancel(vec![state.job.id]));
    }
    state.effects.push(Effect::FinishLog);
}

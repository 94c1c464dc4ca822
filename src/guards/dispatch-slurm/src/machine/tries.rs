//! Whether another job follows the one that has ended.

use std::time::Duration;

use ci_guards_core::Verdict;

use super::messages::{Action, Effect, Fate};
use super::state::{Phase, State};
use super::{submit, verdict};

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
            let has_begun = state.job.records.started.is_some();
            let cause =
                state.job.row.as_ref().filter(|_| has_begun).and_then(verdict::interruption);
            if cause.is_some_and(|cause| state.policy.retry_on.contains(&cause))
                && state.reruns < state.policy.retries
            {
                state.reruns += 1;
                return again(state, verdict, now);
            }
            Action::Finish(Ok(verdict))
        }
    }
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

//! Every decision of `run`, `hold` and `follow`: place, submit, follow, and try again where that is safe.
//! Nothing here reads a clock, a file or the scheduler. `drive` does that, as each [`Action`] says.

mod end;
mod follow;
mod hold;
mod messages;
mod queue;
mod state;
mod submit;
mod tasks;
#[cfg(test)]
mod tests;
mod tries;
mod verdict;

use std::time::Duration;

use ci_guards_core::{Fault, QueryError};

pub(crate) use self::messages::{
    Action, CommandEnd, Effect, Observation, Poll, Submission, Submitted,
};
use self::state::Phase;
pub(crate) use self::state::{State, tick};

/// Takes in the result of the last action, and gives the next. `now` counts from the guard's start.
pub(crate) fn next(state: &mut State, seen: Observation, now: Duration) -> Action {
    use Observation::{CommandEnded, FailedPrologs, Placed, Polled, Replied, Start, Voided};
    match (std::mem::replace(&mut state.phase, Phase::Placing(None)), seen) {
        (Phase::Placing(_), Start) => Action::Place,
        (Phase::Following(_), Start) => follow::begin(state),
        (Phase::Following(failing_since), Polled(poll)) => {
            follow::polled(state, failing_since, poll.queue, now)
        }
        (Phase::Accounting(_), Observation::Examined { exit_code, memory }) => {
            follow::examined(state, exit_code, memory)
        }
        (Phase::Accounting(is_whole), Observation::Accounted(rows)) => {
            follow::accounted(state, is_whole, rows)
        }
        (Phase::Counting(ending), Observation::Unrecorded(tasks)) => {
            follow::counted(state, ending, tasks)
        }
        (phase, Placed { mode, has_room }) => {
            state.saw_room |= has_room;
            match phase {
                Phase::Queued(queued) => queue::placed(state, queued, mode, now),
                Phase::Placing(refusal) => submit::placed(state, refusal, mode, now),
                phase => out_of_turn(&phase),
            }
        }
        (Phase::Submitting(sending), Replied(reply)) => submit::replied(state, sending, reply, now),
        (Phase::Unsure(sending, error), Polled(poll)) => {
            submit::looked_up(state, sending, error, poll, now)
        }
        (_, Voided(Err(error))) => Action::Finish(Err(error)),
        (Phase::Unsure(sending, error), Voided(Ok(is_void))) => {
            submit::voided(state, sending, error, is_void, now)
        }
        (Phase::Voiding(fate), Voided(Ok(true))) => tries::conclude(state, fate, now),
        // It has started in the meantime, and its record is on the way.
        (Phase::Voiding(_), Voided(Ok(false))) => state.start(now),
        (Phase::Diagnosing(cancelled), FailedPrologs(nodes)) => {
            tries::diagnosed(state, cancelled, nodes, now)
        }
        (Phase::Interrupted(verdict), Observation::DownNodes(nodes)) => {
            tries::interrupted(state, verdict, nodes, now)
        }
        (Phase::Resuming, Observation::Resumed) => submit::resumed(state, now),
        (Phase::Queued(queued), Observation::PartitionsChecked { may_fit }) => {
            queue::checked(state, queued, may_fit, now)
        }
        (Phase::Holding, CommandEnded(command)) => state.await_end(Some(command), now),
        (phase, Polled(poll)) => polled(state, phase, poll, now),
        (phase, _) => out_of_turn(&phase),
    }
}

fn polled(state: &mut State, phase: Phase, poll: Poll, now: Duration) -> Action {
    let queue = state.absorb(poll, now);
    // Either the records or the scheduler would do. A dead login host takes both away.
    if let (Some(Err(error)), Some((since, _))) = (&queue, &state.unreadable)
        && now >= *since + state.policy.timeout
        && state.job.records.end.is_none()
    {
        return Action::Finish(Err(error.clone()));
    }
    match phase {
        Phase::Queued(queued) => queue::polled(state, queued, queue, now),
        Phase::Preparing(preparing) => hold::polled(state, preparing, queue, now),
        Phase::Running(running) => end::polled(state, running, queue, now),
        phase => out_of_turn(&phase),
    }
}

/// A bug. Finishing, unlike a panic, still cancels the job.
fn out_of_turn(phase: &Phase) -> Action {
    let fault = Fault::Unreadable("it does not match the last action".to_owned());
    Action::Finish(Err(QueryError::new("dispatch-slurm's own loop", fault, format!("{phase:?}"))))
}

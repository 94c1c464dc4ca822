//! From a placement to a job in the queue.

use std::time::Duration;

use ci_guards_core::{Fault, QueryError, Verdict, duration};
use ci_guards_slurm::{JobNumber, is_refusal, is_submit_limit};

use super::messages::{Action, Effect, Poll, Submission, Submitted};
use super::state::{FIRST_PAUSE, Phase, Queued, Sending, State};
use super::verdict;
use crate::mode::Mode;

const FIRST_RETRY: Duration = Duration::from_millis(50);
const LONGEST_RETRY: Duration = Duration::from_secs(5);

pub(super) fn placed(
    state: &mut State,
    refusal: Option<QueryError>,
    mode: Mode,
    now: Duration,
) -> Action {
    match refusal {
        Some(refusal) if mode != Mode::ReservationGone => refused(state, &refusal),
        _ => begin(state, mode, now),
    }
}

pub(super) fn begin(state: &mut State, mode: Mode, now: Duration) -> Action {
    let (name, why) = mode.words();
    state.say(format!("mode {name}: {why}"));
    state.effects.push(Effect::WaitingFor("sbatch to accept the job".to_owned()));
    state.submits += 1;
    send(state, Sending { mode, since: now, pause: Duration::ZERO, was_clear: state.is_clear })
}

fn send(state: &mut State, sending: Sending) -> Action {
    let Sending { mode, pause: after, .. } = sending;
    (state.phase, state.is_clear) = (Phase::Submitting(sending), false);
    Action::Submit(Submission { after, number: state.submits, mode, is_widened: state.is_widened })
}

pub(super) fn replied(
    state: &mut State,
    sending: Sending,
    reply: Result<JobNumber, QueryError>,
    now: Duration,
) -> Action {
    let error = match reply {
        Ok(job) => return accept(state, job, sending.mode, now),
        Err(error) => error,
    };
    if error.fault.is_permanent() {
        state.is_clear = sending.was_clear;
        return Action::Finish(Err(error));
    }
    if is_submit_limit(&error) {
        return wait_out_limit(state, sending, &error, now);
    }
    let action = if is_refusal(&error) {
        Action::Void
    } else {
        state.note(&error, "the job may have been queued anyway");
        Action::Poll { after: Duration::ZERO, list: true }
    };
    state.phase = Phase::Unsure(sending, error);
    action
}

fn wait_out_limit(
    state: &mut State,
    sending: Sending,
    limit: &QueryError,
    now: Duration,
) -> Action {
    let left = state.queue_deadline.saturating_sub(now);
    if left.is_zero() {
        state.is_clear = sending.was_clear;
        let waited = duration::display(state.policy.queue_timeout);
        let message = format!("the limit on queued jobs was still reached after {waited}");
        return Action::Finish(Ok(
            verdict::failed("never-placed", message).quote("error output", &limit.said)
        ));
    }
    state.note(limit, "waiting for other jobs to end");
    let pause = (sending.pause * 2).max(FIRST_PAUSE).min(state.policy.interval).min(left);
    send(state, Sending { since: now + pause, pause, ..sending })
}

/// Looks for the job of a submit whose reply was lost.
pub(super) fn looked_up(
    state: &mut State,
    sending: Sending,
    error: QueryError,
    poll: Poll,
    now: Duration,
) -> Action {
    let found = |id| JobNumber { id, cluster: None };
    // Unreadable records hide nothing: voiding the submit fails if its job has begun.
    if let Ok(records) = poll.records
        && let Some((id, _)) = records.started
    {
        return accept(state, found(id), sending.mode, now);
    }
    match poll.queue {
        Some(Ok(rows)) => match rows.iter().find(|row| state.submit_of(row) == Some(state.submits))
        {
            Some(row) => accept(state, found(row.id), sending.mode, now),
            None => {
                state.phase = Phase::Unsure(sending, error);
                Action::Void
            }
        },
        Some(Err(failed)) if failed.fault.is_permanent() || is_over(state, &sending, now) => {
            Action::Finish(Err(failed))
        }
        queue => {
            if let Some(Err(failed)) = &queue {
                state.note(failed, "trying again");
            }
            look_again(state, sending, error)
        }
    }
}

pub(super) fn voided(
    state: &mut State,
    sending: Sending,
    error: QueryError,
    is_void: bool,
    now: Duration,
) -> Action {
    if is_void && is_refusal(&error) {
        state.is_clear = sending.was_clear;
        return after_refusal(state, sending.mode, error, now);
    }
    match (is_void, is_over(state, &sending, now)) {
        (true, true) => Action::Finish(Err(error)),
        (true, false) => {
            state.submits += 1;
            // The voided submit may still turn up, so the queue is no longer known to be clear.
            send(state, Sending { pause: longer(sending.pause), was_clear: false, ..sending })
        }
        (false, true) => {
            let fault = Fault::Withheld("the job has started, and is not listed".to_owned());
            Action::Finish(Err(QueryError::new("squeue", fault, "")))
        }
        (false, false) => look_again(state, sending, error),
    }
}

fn after_refusal(state: &mut State, mode: Mode, refusal: QueryError, now: Duration) -> Action {
    if state.policy.may_widen && !state.is_widened && verdict::is_too_large(&refusal) {
        state.is_widened = true;
        state.say("the tasks do not fit on one node, so the scheduler chooses how many".to_owned());
        return begin(state, mode, now);
    }
    if mode.uses_reservation() {
        state.phase = Phase::Placing(Some(refusal));
        return Action::Place;
    }
    refused(state, &refusal)
}

fn refused(state: &mut State, refusal: &QueryError) -> Action {
    if state.stop_avoiding() {
        state.phase = Phase::Placing(None);
        return Action::Place;
    }
    let verdict = match state.last_failure.take() {
        None => verdict::failed("submit-refused", "the scheduler refused the job".to_owned()),
        Some(failure) => {
            let without =
                if state.excluded.is_empty() { "" } else { " without the excluded nodes" };
            let message =
                format!("{}, and the scheduler refused another job{without}", failure.message);
            Verdict { message, ..failure }
        }
    };
    Action::Finish(Ok(verdict.quote("error output", &refusal.said)))
}

fn look_again(state: &mut State, sending: Sending, error: QueryError) -> Action {
    let after = longer(sending.pause);
    state.phase = Phase::Unsure(Sending { pause: after, ..sending }, error);
    Action::Poll { after, list: true }
}

fn longer(pause: Duration) -> Duration {
    (pause * 2).clamp(FIRST_RETRY, LONGEST_RETRY)
}

fn is_over(state: &State, sending: &Sending, now: Duration) -> bool {
    now >= sending.since + state.policy.timeout
}

/// The queue is listed at once, so that a signal finds an id that is proven to be ours.
fn accept(state: &mut State, job: JobNumber, mode: Mode, now: Duration) -> Action {
    state.say(format!("submitted job {}", job.id));
    state.job = Submitted::new(job, state.submits, mode);
    await_start(state, mode != Mode::Borrowed, now)
}

/// The requeued job keeps its id and its place in the queue.
pub(super) fn resumed(state: &mut State, now: Duration) -> Action {
    let Submitted { id, mode, restarts, .. } = state.job;
    let again = Submitted::new(JobNumber { id, cluster: None }, state.submits, mode);
    state.job = Submitted { restarts: restarts + 1, was_listed: true, ..again };
    await_start(state, true, now)
}

fn await_start(state: &mut State, is_admitted: bool, now: Duration) -> Action {
    state.effects.push(Effect::WaitingFor(format!("job {} to start", state.job.id)));
    state.tries += 1;
    (state.listed_at, state.unreadable, state.exit_code) = (None, None, None);
    (state.last_wait, state.obstacle) = (None, None);
    let queued = Queued {
        since: now,
        pause: FIRST_PAUSE,
        placed_at: now,
        is_admitted,
        has_checked_partitions: false,
    };
    state.poll(Phase::Queued(queued), Duration::ZERO, FIRST_PAUSE, now)
}

//! Waits until the records and the scheduler have both told of the job's end, or until one of them
//! has had its time.

use std::time::Duration;

use ci_guards_core::{Fault, QueryError, Verdict};

use super::messages::{Action, Effect, Fate, Listing};
use super::state::{FIRST_PAUSE, Phase, Running, State};
use super::{tries, verdict};

/// How long a job that the scheduler has ended gets to record that.
const LAST_WORDS: Duration = Duration::from_secs(2);
/// Slurm enforces time limits once a minute.
const OVERRUN: Duration = Duration::from_secs(60);
const SHORTEST_PAUSE: Duration = Duration::from_millis(20);

pub(super) fn polled(
    state: &mut State,
    mut running: Running,
    queue: Option<Listing>,
    now: Duration,
) -> Action {
    match queue {
        Some(Ok(_)) => {
            // A job that has started and waits again was requeued.
            let row = state.job.row.as_ref();
            running.is_listed_as_over = row.is_none_or(|row| row.has_ended() || row.is_pending());
            running.error = None;
        }
        Some(Err(error)) => {
            state.note(&error, "tracking the job by its status files instead");
            running.error = Some(error);
        }
        None => {}
    }
    if state.job.records.has_restarted {
        return conclude(state, Running { is_listed_as_over: true, ..running }, now);
    }
    let (has_end, timeout) = (state.job.records.end.is_some(), state.policy.timeout);
    let is_ending = has_end || running.is_listed_as_over;
    running.ending_since = is_ending.then(|| running.ending_since.unwrap_or(now));
    let Some(waited) = running.ending_since.map(|since| now - since) else {
        return still_running(state, running, now);
    };

    let scheduler_suffices =
        state.job.row.as_ref().and_then(verdict::bad_end).is_some() && waited >= LAST_WORDS;
    if running.is_listed_as_over && (has_end || scheduler_suffices) || waited >= timeout {
        return conclude(state, running, now);
    }
    // A job that no listing has had yet is looked for until its record decides.
    let pause = match running.is_listed_as_over && state.job.was_listed {
        true => timeout,
        false => (waited / 4).min(state.policy.interval).max(SHORTEST_PAUSE),
    };
    state.poll(Phase::Running(running), waited, pause, now)
}

fn still_running(state: &mut State, running: Running, now: Duration) -> Action {
    let (age, policy) = (now - running.since, &state.policy);
    // A suspended job outlives its time limit, so only silence or a release sets a deadline.
    let overdue = match (&running.command, running.error.clone()) {
        (Some(_), error) if age >= policy.timeout => Some(error.unwrap_or_else(|| {
            QueryError::new(format!("the released job {}", state.job.id), Fault::TimedOut(age), "")
        })),
        (None, error) if age >= policy.time + OVERRUN + policy.timeout => error,
        _ => None,
    };
    if let Some(error) = overdue {
        return Action::Finish(Err(error));
    }
    let is_confirmed = state.job.was_listed && state.job.records.started.is_some();
    let pause =
        if is_confirmed { policy.interval } else { policy.interval.min(age.max(FIRST_PAUSE)) };
    state.poll(Phase::Running(running), age, pause, now)
}

fn conclude(state: &mut State, running: Running, now: Duration) -> Action {
    if let Some(error) = running.error.filter(|_| !running.is_listed_as_over) {
        let question = "how the scheduler saw the job end";
        state.effects.push(Effect::Degrade(question, error, "using the job's own status file"));
    }
    state.exit_code = verdict::exit_code(&state.job, running.command.as_ref());
    let fate = verdict::of_end(&state.job, running.command.as_ref(), state.policy.bad_node_exit);
    let fate = match (fate, &state.unreadable) {
        (Fate::Over(verdict), Some((_, error))) => {
            Fate::Over(verdict.quote("error output", &error.in_full()))
        }
        (fate, _) => fate,
    };
    // A script that requeues itself exits 0 with its work half done.
    if state.policy.may_requeue
        && !running.is_listed_as_over
        && matches!(&fate, Fate::Over(verdict) if verdict.state.reassures())
    {
        let message = format!(
            "the command exited 0, but the scheduler has not said whether job {} ended or was requeued",
            state.job.id
        );
        let unknown = Verdict::new(ci_guards_core::State::QueryFailed, "end-unknown", message);
        return Action::Finish(Ok(unknown));
    }
    tries::conclude(state, fate, now)
}

//! While the job waits for its nodes.

use std::time::Duration;

use ci_guards_slurm::{Job, Waiting};

use super::messages::{Action, Effect, Fate, Listing};
use super::state::{Phase, Queued, State};
use super::verdict;
use crate::mode::{self, Mode};
use crate::policy::JobKind;

pub(super) fn polled(
    state: &mut State,
    mut queued: Queued,
    queue: Option<Listing>,
    now: Duration,
) -> Action {
    if state.job.records.started.is_some() {
        state.say(format!("job {} started on {}", state.job.id, state.job.nodes.join(",")));
        return state.start(now);
    }
    let Some(queue) = queue else { return wait(state, queued, now) };
    queued.pause = (queued.pause * 2).min(state.policy.interval);
    let is_late = now >= state.queue_deadline;
    if queue.is_err() || !state.job.row.as_ref().is_some_and(Job::is_pending) {
        state.obstacle = None;
    }
    let rows = match queue {
        Ok(rows) => rows,
        Err(error) if is_late || error.fault.is_permanent() => {
            return state.void(Fate::Unknown(error));
        }
        Err(error) => {
            state.note(&error, "trying again");
            return wait(state, queued, now);
        }
    };
    // A site's squeue may answer from a cache.
    let may_turn_up = !state.job.was_listed && now < queued.since + state.policy.timeout;
    match state.job.row.clone() {
        None if may_turn_up => wait(state, queued, now),
        Some(row) if !row.has_ended() && is_late => {
            let lost_race = state.policy.kind == JobKind::Hold && state.saw_room;
            state.void(Fate::Over(verdict::not_placed(&row, lost_race, state.policy.queue_timeout)))
        }
        Some(row) if row.is_pending() => pending(state, queued, &row, &rows, now),
        Some(row) if !row.has_ended() => wait(state, queued, now),
        _ => state.void(verdict::without_a_start(&state.job)),
    }
}

fn pending(
    state: &mut State,
    mut queued: Queued,
    row: &Job,
    rows: &[Job],
    now: Duration,
) -> Action {
    if !queued.is_admitted && row.waiting == Waiting::HeldByUser {
        // Of the jobs that were submitted to borrow at the same time, the lowest ids get to.
        let borrowers = mode::borrowed(rows, state.policy.reservation.as_deref().unwrap_or(""));
        let earlier = borrowers.filter(|other| other.id < row.id && !state.owns(other)).count();
        if earlier >= state.policy.spill_cap {
            return state.void(Fate::Move(Mode::Queued));
        }
        state.effects.push(Effect::Release(row.id));
        return wait(state, queued, now);
    }
    queued.is_admitted = true;
    let has_lasted = state.has_lasted(row, now);
    if row.waiting == Waiting::HeldAfterLaunch {
        return state.void(verdict::launch_failed(&state.job));
    }
    let is_over_one = row.waiting == Waiting::OverPartitionLimit && !verdict::is_blocked(row);
    if is_over_one && has_lasted && !queued.has_checked_partitions {
        state.phase = Phase::Queued(Queued { has_checked_partitions: true, ..queued });
        return Action::CheckPartitions;
    }
    let is_stuck = verdict::is_blocked(row) || row.waiting == Waiting::ReservationDeleted;
    let is_due = now >= queued.placed_at + state.policy.interval * 3;
    if state.policy.reservation.is_some() && (is_due || is_stuck) {
        state.phase = Phase::Queued(Queued { placed_at: now, ..queued });
        return Action::Place;
    }
    stay(state, queued, now)
}

/// The waiting job has asked again where there is room.
pub(super) fn placed(state: &mut State, queued: Queued, better: Mode, now: Duration) -> Action {
    let is_blocked = state.job.row.as_ref().is_some_and(verdict::is_blocked);
    if state.job.mode.gives_way_to(better) && (!is_blocked || better == Mode::ReservationGone) {
        return state.void(Fate::Move(better));
    }
    stay(state, queued, now)
}

pub(super) fn checked(state: &mut State, queued: Queued, may_fit: bool, now: Duration) -> Action {
    match state.job.row.as_ref().filter(|_| !may_fit).map(verdict::never_starts) {
        Some(verdict) => state.void(Fate::Over(verdict)),
        None => wait(state, queued, now),
    }
}

fn stay(state: &mut State, queued: Queued, now: Duration) -> Action {
    let Some(row) = state.job.row.clone().filter(verdict::is_blocked) else {
        return wait(state, queued, now);
    };
    // Another job takes its place, so nothing is lost if the reason would have passed.
    if state.policy.may_widen && !state.is_widened && row.waiting == Waiting::NoSuitableNodes {
        state.is_widened = true;
        return state.void(Fate::Move(state.job.mode));
    }
    if row.waiting == Waiting::NoSuitableNodes && state.stop_avoiding() {
        return state.void(Fate::Move(state.job.mode));
    }
    match state.has_lasted(&row, state.listed_at.unwrap_or(now)) {
        true => state.void(Fate::Over(verdict::never_starts(&row))),
        false => wait(state, queued, now),
    }
}

fn wait(state: &mut State, queued: Queued, now: Duration) -> Action {
    let (age, pause) = (now - queued.since, queued.pause);
    // The deadline is judged by a fresh listing.
    let until_late = state.listed_at.and_then(|at| state.queue_deadline.checked_sub(at));
    state.poll(Phase::Queued(queued), age, until_late.map_or(pause, |left| left.min(pause)), now)
}

//! A job or array that another tool submitted, of which only the scheduler can tell.

use std::collections::BTreeSet;
use std::time::Duration;

use super::messages::{Action, Effect, Listing};
use super::state::{Ending, Phase, State};
use super::verdict;
use crate::policy::Policy;

const SHORTEST_PAUSE: Duration = Duration::from_millis(250);

pub(super) fn begin(state: &mut State) -> Action {
    state.effects.push(Effect::WaitingFor(format!("job {} to end", state.tasks.id)));
    polled(state, None, None, Duration::ZERO)
}

pub(super) fn polled(
    state: &mut State,
    mut failing_since: Option<Duration>,
    queue: Option<Listing>,
    now: Duration,
) -> Action {
    state.listed_at = queue.as_ref().map(|_| now).or(state.listed_at);
    match queue {
        Some(Ok(rows)) => {
            failing_since = None;
            state.tasks.observe(&rows, now);
            if let Some(action) = listed(state, now) {
                return action;
            }
        }
        Some(Err(error)) => {
            let since = *failing_since.get_or_insert(now);
            if error.fault.is_permanent() || now >= since + state.policy.timeout {
                return Action::Finish(Err(error));
            }
            state.note(&error, "trying again");
            state.obstacle = None;
        }
        None => {}
    }
    let age = now - failing_since.unwrap_or(Duration::ZERO);
    let pause = (age / 4).max(SHORTEST_PAUSE).min(state.policy.interval);
    state.poll(Phase::Following(failing_since), now, pause, now)
}

fn listed(state: &mut State, now: Duration) -> Option<Action> {
    if state.tasks.is_over() {
        let failed = state.tasks.first_failure().map(|row| row.id);
        state.phase = Phase::Accounting(false);
        let needs_facts = failed.is_some() || state.tasks.is_array();
        return Some(if needs_facts {
            Action::Examine(failed)
        } else {
            examined(state, None, None)
        });
    }
    let (idle, Policy { queue_timeout, timeout, .. }) =
        (now - state.tasks.idle_since, &state.policy);
    let (is_late, is_stalled) = (idle >= *queue_timeout, idle >= *queue_timeout.max(timeout));
    let mut verdict = match state.tasks.waiting().cloned() {
        Some(row) if state.has_lasted(&row, now) && verdict::is_blocked(&row) => {
            verdict::never_starts(&row)
        }
        Some(row) if is_late => verdict::not_placed(&row, false, state.policy.queue_timeout),
        Some(_) => return None,
        None => {
            state.obstacle = None;
            verdict::stalled(state.tasks.stalled().filter(|_| is_stalled)?, idle)
        }
    };
    verdict.message += &state.tasks.unfinished();
    Some(Action::Finish(Ok(verdict)))
}

/// The controller forgets an ended task after `MinJobAge`. After that, only accounting has its state.
pub(super) fn examined(
    state: &mut State,
    exit_code: Option<i32>,
    memory: Option<(Duration, Duration)>,
) -> Action {
    let tasks = &state.tasks;
    let unseen = |age| tasks.longest_gap.max(age + tasks.first_listed_at.unwrap_or_default());
    let is_whole = !tasks.is_array() || memory.is_some_and(|(age, span)| unseen(age) < span);
    if tasks.first_failure().is_some() || is_whole && !tasks.lacks_an_end() {
        return finish(state, true, exit_code, "");
    }
    state.phase = Phase::Accounting(is_whole);
    Action::AskAccounting
}

pub(super) fn accounted(state: &mut State, is_whole: bool, rows: Listing) -> Action {
    match rows {
        Ok(rows) => {
            let is_whole = is_whole || !rows.is_empty();
            state.tasks.add_accounted(rows);
            finish(state, is_whole, None, "")
        }
        Err(error) => finish(state, is_whole, None, &error.in_full()),
    }
}

fn finish(state: &mut State, is_whole: bool, exit_code: Option<i32>, said: &str) -> Action {
    let ending = Ending { is_whole, exit_code, said: said.to_owned() };
    if !state.tasks.is_array() || state.tasks.indices.is_empty() {
        return counted(state, ending, BTreeSet::new());
    }
    state.phase = Phase::Counting(ending);
    Action::FindUnrecorded
}

pub(super) fn counted(state: &mut State, ending: Ending, unrecorded: BTreeSet<u64>) -> Action {
    let Ending { is_whole, exit_code, said } = ending;
    state.tasks.indices.extend(unrecorded);
    let verdict = state.tasks.verdict(is_whole, exit_code).quote("error output", &said);
    state.exit_code = exit_code.or(verdict.state.reassures().then_some(0));
    Action::Finish(Ok(verdict))
}

//! The items that wait, and the reasons to start no more of them.

use std::collections::VecDeque;
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::Instant;

use ci_guards_core::State;
use ci_guards_diagnose::Reason;
use ci_guards_step::Step;

use crate::item::Item;
use crate::verdict::Verdict;

pub(super) struct Queue<'a> {
    fails_fast: bool,
    deadline: Option<Instant>,
    state: Mutex<Waiting<'a>>,
}

#[derive(Default)]
struct Waiting<'a> {
    items: VecDeque<&'a Item>,
    /// The items that an earlier round could not run, because no slot was left.
    stranded: Vec<&'a Item>,
    has_failure: bool,
    /// Why the last slot that left early did so.
    lost_slot: Option<Verdict>,
}

impl<'a> Queue<'a> {
    pub(super) fn new(fails_fast: bool, deadline: Option<Instant>) -> Self {
        Self { fails_fast, deadline, state: Mutex::default() }
    }

    /// Begins a round.
    pub(super) fn fill(&self, items: VecDeque<&'a Item>) {
        let mut state = self.state();
        let left = std::mem::replace(&mut state.items, items);
        state.stranded.extend(left);
    }

    /// Whether [`Self::next`] would give an item now.
    pub(super) fn is_open(&self, step: &Step) -> bool {
        self.may_start(&self.state(), step)
    }

    pub(super) fn next(&self, step: &Step) -> Option<&'a Item> {
        let mut state = self.state();
        self.may_start(&state, step).then(|| state.items.pop_front()).flatten()
    }

    pub(super) fn note_failure(&self) {
        self.state().has_failure = true;
    }

    pub(super) fn note_lost_slot(&self, why: Verdict) {
        self.state().lost_slot = Some(why);
    }

    /// The items that did not run, and the verdict that this alone would give the phase.
    pub(super) fn finish(&self, step: &Step) -> (Vec<String>, Option<Verdict>) {
        let state = std::mem::take(&mut *self.state());
        let mut left: Vec<_> = state.stranded.into_iter().chain(state.items).collect();
        left.sort_by_key(|item| item.index);
        let stop = match (step.checkpoint(), state.lost_slot) {
            (Err(signal), _) => Verdict::red(
                State::Interrupted(signal),
                Reason::Cancelled,
                format!("stopped by {signal}"),
            ),
            _ if self.is_overdue() => {
                Verdict::red(State::Failed, Reason::Timeout, "the --deadline has passed")
            }
            (_, Some(why)) => why,
            _ => Verdict::red(State::Failed, Reason::TestsFailed, "--fail-fast stopped the phase"),
        };
        let stop = (!left.is_empty()).then_some(stop);
        (left.into_iter().map(|item| item.label().into_owned()).collect(), stop)
    }

    fn may_start(&self, state: &Waiting, step: &Step) -> bool {
        let is_stopped = self.fails_fast && state.has_failure || self.is_overdue();
        !state.items.is_empty() && !is_stopped && step.checkpoint().is_ok()
    }

    fn is_overdue(&self) -> bool {
        self.deadline.is_some_and(|deadline| Instant::now() >= deadline)
    }

    fn state(&self) -> MutexGuard<'_, Waiting<'a>> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_item_is_started_or_named_as_not_run() {
        let (step, items) = (Step::for_test(), Item::list(["a", "b", "c"].map(Into::into).into()));
        let drain = |queue: &Queue| std::iter::from_fn(|| queue.next(&step)).count();
        let end = |queue: &Queue| {
            let (left, stop) = queue.finish(&step);
            (left.concat(), stop.map(|stop| (stop.state.exit_code(false), stop.reason)))
        };
        let red = |left: &str, reason: &str| (left.to_owned(), Some((1, reason.to_owned())));
        let started = |fails_fast, deadline| {
            let queue = Queue::new(fails_fast, deadline);
            queue.fill(items.iter().collect());
            queue
        };

        let queue = started(false, None);
        queue.note_failure();
        assert_eq!(
            (queue.is_open(&step), drain(&queue), end(&queue)),
            (true, 3, (String::new(), None))
        );

        let queue = started(true, None);
        assert_eq!(queue.next(&step), Some(&items[0]));
        queue.note_failure();
        assert_eq!(
            (queue.is_open(&step), drain(&queue), end(&queue)),
            (false, 0, red("bc", "tests-failed"))
        );

        let queue = started(false, Some(Instant::now()));
        assert_eq!((drain(&queue), end(&queue)), (0, red("abc", "timeout")));

        let queue = started(false, None);
        queue.note_lost_slot(Verdict::red(State::Failed, Reason::Infrastructure, ""));
        queue.fill(VecDeque::new());
        assert_eq!((drain(&queue), end(&queue)), (0, red("abc", "infrastructure")));
    }
}

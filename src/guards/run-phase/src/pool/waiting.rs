//! The items that wait for a slot. None is given out after a cancel, the deadline or a close.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use crate::item::{Due, Item};
use crate::launch::Launch;
use crate::queue::{Next, Queue};

pub(super) struct Waiting<'a> {
    launch: &'a Launch<'a>,
    is_closed: AtomicBool,
    round: Mutex<(Queue, Vec<Option<&'a Item>>)>,
}

impl<'a> Waiting<'a> {
    pub(super) fn new(launch: &'a Launch<'a>) -> Self {
        let round = Mutex::new((Due::queue(&[], 0), Vec::new()));
        Self { launch, is_closed: AtomicBool::new(false), round }
    }

    /// Offers `items` while `work` runs. Also returns those that no slot took.
    pub(super) fn offer<T>(
        &self,
        items: &[Due<'a>],
        slots: usize,
        work: impl FnOnce() -> T,
    ) -> (T, Vec<&'a Item>) {
        *self.round() =
            (Due::queue(items, slots), items.iter().map(|due| Some(due.item)).collect());
        (work(), self.round().1.drain(..).flatten().collect())
    }

    /// Whether [`Self::next`] would give an item now.
    pub(super) fn is_open(&self) -> bool {
        self.may_start() && self.round().0.has_waiting()
    }

    /// An item is never split, so the queue needs no clock.
    pub(super) fn next(&self, slot: usize) -> Option<&'a Item> {
        let (queue, items) = &mut *self.round();
        match self.may_start().then(|| queue.next(slot, 0.0))? {
            Next::Run(id) => items[id].take(),
            Next::Wait | Next::Done => None,
        }
    }

    /// Gives out no more items, in later rounds either.
    pub(super) fn close(&self) {
        self.is_closed.store(true, Relaxed);
    }

    fn may_start(&self) -> bool {
        let Launch { deadline, step, .. } = self.launch;
        deadline.left() != Some(Duration::ZERO)
            && !self.is_closed.load(Relaxed)
            && step.checkpoint().is_ok()
    }

    fn round(&self) -> MutexGuard<'_, (Queue, Vec<Option<&'a Item>>)> {
        self.round.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

//! The items that wait for a slot. None is given out after a cancel, the deadline or a close.

use std::collections::HashSet;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Condvar, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use ci_guards_core::parallel::lock;
use ci_guards_gpu::Device;

use super::slot::Slot;
use crate::item::{Due, Item};
use crate::launch::Launch;
use crate::queue::{Dispatch, Floor, Next};

/// A slot that waits for GPUs looks for a cancel this often.
const POLL: Duration = Duration::from_millis(50);

/// Each item, and whether it has yet to run.
type Round<'a> = (Dispatch<Device>, Vec<(&'a Item, bool)>);

pub(super) struct Waiting<'a> {
    launch: &'a Launch<'a>,
    is_closed: AtomicBool,
    round: Mutex<Round<'a>>,
    changed: Condvar,
    /// The index of each item that was lost with its node.
    displaced: Mutex<HashSet<usize>>,
}

/// An item that may start.
pub(super) struct Turn<'a, 'h> {
    pub(super) item: &'a Item,
    /// With the GPUs for this item.
    pub(super) slot: Slot<'h>,
    /// The GPU-seconds that each second of it costs.
    pub(super) cost: f64,
}

impl<'a> Waiting<'a> {
    pub(super) fn new(launch: &'a Launch<'a>) -> Self {
        let round = Mutex::new((Dispatch::new(Floor::new(Vec::new(), Vec::new(), 1)), Vec::new()));
        let (is_closed, changed, displaced) = Default::default();
        Self { launch, is_closed, round, changed, displaced }
    }

    /// Offers `items` while `work` runs, and leaves in them those that no slot has run.
    pub(super) fn offer<T>(
        &self,
        items: &mut Vec<Due<'a>>,
        queue: impl FnOnce(&[Due]) -> Dispatch<Device>,
        work: impl FnOnce() -> T,
    ) -> T {
        *self.round() = (queue(items), items.iter().map(|due| (due.item, true)).collect());
        let result = work();
        let mut after = std::mem::take(&mut self.round().1).into_iter();
        items.retain(|_| after.next().is_some_and(|(_, is_due)| is_due));
        result
    }

    /// Whether [`Self::next`] may still give this slot an item.
    pub(super) fn is_open(&self, slot: &Slot) -> bool {
        self.may_start() && self.round().0.has_work_for(slot.number)
    }

    /// Waits until there are GPUs for an item. An item is never split, so the queue needs no clock.
    pub(super) fn next<'h>(&self, slot: &Slot<'h>) -> Option<Turn<'a, 'h>> {
        let mut round = self.round();
        // Whatever this slot does next, others may find room after it.
        self.changed.notify_all();
        while self.may_start() {
            let (queue, items) = &mut *round;
            queue.floor.keep_only(slot.number, &slot.host.cards.usable());
            match queue.take(slot.number, 0.0) {
                Next::Run(id) => {
                    let (slot, cost) = (slot.on(&queue.floor), queue.floor.cost(slot.number));
                    items[id].1 = false;
                    return Some(Turn { item: items[id].0, slot, cost });
                }
                Next::Wait => {}
                Next::Done => break,
            }
            round =
                self.changed.wait_timeout(round, POLL).unwrap_or_else(PoisonError::into_inner).0;
        }
        None
    }

    /// Refuses an item that has come back before, since it may be what takes the nodes down.
    pub(super) fn take_back(&self, slot: &Slot, item: &Item) -> bool {
        let is_new = lock(&self.displaced).insert(item.index);
        if is_new {
            let (queue, items) = &mut *self.round();
            queue.tell(slot.number, |queue| queue.put_back(slot.number));
            keep_due(items, item);
        }
        is_new
    }

    /// Leaves an item that was given out for a later round.
    pub(super) fn postpone(&self, item: &Item) {
        keep_due(&mut self.round().1, item);
    }

    /// The slot takes no further item.
    pub(super) fn leave(&self, slot: &Slot) {
        self.round().0.lose(slot.number);
        self.changed.notify_all();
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

    fn round(&self) -> MutexGuard<'_, Round<'a>> {
        lock(&self.round)
    }
}

fn keep_due(items: &mut [(&Item, bool)], item: &Item) {
    items.iter_mut().for_each(|(other, is_due)| *is_due |= other.index == item.index);
}

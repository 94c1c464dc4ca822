//! The items that wait for a slot. None is given out after a cancel, the deadline or a close.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Condvar, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use ci_guards_gpu::Device;

use super::cards::Cards;
use super::slot::Slot;
use crate::item::{Due, Item};
use crate::launch::Launch;
use crate::queue::{Dispatch, Floor, Next};

/// A slot that waits for GPUs looks for a cancel this often.
const POLL: Duration = Duration::from_millis(50);

type Round<'a> = (Dispatch<Device>, Vec<Option<&'a Item>>);

pub(super) struct Waiting<'a> {
    launch: &'a Launch<'a>,
    is_closed: AtomicBool,
    round: Mutex<Round<'a>>,
    changed: Condvar,
}

/// An item that may start.
pub(super) struct Turn<'a> {
    pub(super) item: &'a Item,
    /// With the GPUs for this item.
    pub(super) slot: Slot,
    /// The GPU-seconds that each second of it costs.
    pub(super) cost: f64,
}

impl<'a> Waiting<'a> {
    pub(super) fn new(launch: &'a Launch<'a>) -> Self {
        let round = Mutex::new((Dispatch::new(Floor::new(Vec::new(), Vec::new(), 1)), Vec::new()));
        Self { launch, is_closed: AtomicBool::new(false), round, changed: Condvar::new() }
    }

    /// Offers `items` while `work` runs. Also returns those that no slot took.
    pub(super) fn offer<T>(
        &self,
        items: &[Due<'a>],
        queue: Dispatch<Device>,
        work: impl FnOnce() -> T,
    ) -> (T, Vec<&'a Item>) {
        *self.round() = (queue, items.iter().map(|due| Some(due.item)).collect());
        (work(), self.round().1.drain(..).flatten().collect())
    }

    /// Whether [`Self::next`] may still give this slot an item.
    pub(super) fn is_open(&self, slot: &Slot) -> bool {
        self.may_start() && self.round().0.has_work_for(slot.number)
    }

    /// Waits until there are GPUs for an item. An item is never split, so the queue needs no clock.
    pub(super) fn next(&self, slot: &Slot, cards: &Cards) -> Option<Turn<'a>> {
        let mut round = self.round();
        // Whatever this slot does next, others may find room after it.
        self.changed.notify_all();
        while self.may_start() {
            let (queue, items) = &mut *round;
            queue.floor.keep_only(slot.number, &cards.usable());
            match queue.take(slot.number, 0.0) {
                Next::Run(id) => {
                    let (slot, cost) = (slot.on(&queue.floor), queue.floor.cost(slot.number));
                    return Some(Turn { item: items[id].take()?, slot, cost });
                }
                Next::Wait => {}
                Next::Done => break,
            }
            round =
                self.changed.wait_timeout(round, POLL).unwrap_or_else(PoisonError::into_inner).0;
        }
        None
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
        self.round.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

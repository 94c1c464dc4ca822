//! A queue for each size of test, and the cards for their processes.
//!
//! A process keeps its cards for its whole life, so it runs the tests of one size.

use std::collections::{BTreeMap, BTreeSet};

use super::floor::{Floor, Size};
use super::{Batch, Next, Queue};

/// Why a process is started.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Errand {
    Tests,
    /// This test comes first.
    Retry(usize),
}

pub(crate) struct Dispatch<C> {
    pub(crate) floor: Floor<C>,
    classes: BTreeMap<Size, Class>,
}

/// The tests of one size.
struct Class {
    queue: Queue,
    /// Those that wait for a fresh process.
    retries: Vec<usize>,
    /// The slots that have a process of this size, and those whose process has yet to ask for a test.
    slots: BTreeSet<usize>,
    starting: BTreeSet<usize>,
}

impl Class {
    fn wanted(&self) -> usize {
        self.queue.waiting.len().saturating_sub(self.starting.len()) + self.retries.len()
    }

    fn has_work(&self) -> bool {
        !self.retries.is_empty() || self.queue.has_work()
    }
}

impl<C: Clone + PartialEq> Dispatch<C> {
    pub(crate) fn new(floor: Floor<C>) -> Self {
        Self { floor, classes: BTreeMap::new() }
    }

    /// Queues `tests`, each with the GPUs that it declares. `batches` gets those of one size.
    pub(crate) fn fill(
        &mut self,
        tests: impl IntoIterator<Item = (usize, Option<usize>)>,
        is_timed: bool,
        batches: impl Fn(&[usize]) -> Vec<Batch>,
    ) {
        let (floor, mut by_size) = (&self.floor, BTreeMap::<_, Vec<_>>::new());
        for (id, declared) in tests {
            by_size.entry(floor.size(declared)).or_default().push(id);
        }
        for (size, ids) in by_size {
            let at_once = self.floor.at_once(size);
            self.add(size, Queue::for_some(&batches(&ids), is_timed, at_once, self.floor.slots()));
        }
    }

    fn add(&mut self, size: Size, queue: Queue) {
        let has_size = |slot: &usize| self.floor.held(*slot).is_some_and(|(own, _)| own == size);
        let slots: BTreeSet<_> = (0..self.floor.slots()).filter(has_size).collect();
        let class = Class { queue, retries: Vec::new(), starting: slots.clone(), slots };
        self.classes.insert(size, class);
    }

    pub(crate) fn is_unsized(&self) -> bool {
        self.classes.keys().all(|size| *size == self.floor.size(None))
    }

    /// Gives a slot the usual cards whether or not tests wait, as for the process that collects them.
    pub(crate) fn open(&mut self, slot: usize) -> Option<Errand> {
        self.admit(slot, self.floor.size(None))
    }

    /// Gives a slot the cards for the largest size that needs a process and has room.
    /// A process takes `start_up` seconds to be ready.
    pub(crate) fn start(&mut self, slot: usize, start_up: f64, now: f64) -> Option<Errand> {
        let fitting = || self.classes.iter().filter(|it| self.floor.could_hold(slot, *it.0)).rev();
        // Room is kept for what waits, so that starts at any price, and before any file is split.
        let is_any_wanted = !self.is_unsized() && fitting().any(|(_, class)| class.wanted() > 0);
        let is_due = |class: &Class| match is_any_wanted {
            true => class.wanted() > 0,
            false if !class.retries.is_empty() => true,
            false => class.queue.is_worth_starting(start_up, class.slots.len(), now),
        };
        let due: Vec<_> = fitting().filter(|it| is_due(it.1)).map(|(size, _)| *size).collect();
        due.into_iter().find_map(|size| self.admit(slot, size))
    }

    fn admit(&mut self, slot: usize, size: Size) -> Option<Errand> {
        if !self.floor.take(slot, size, &self.wanted()) {
            return None;
        }
        let Some(class) = self.classes.get_mut(&size) else { return Some(Errand::Tests) };
        class.slots.insert(slot);
        let retry = class.retries.pop();
        class.starting.extend(retry.is_none().then_some(slot));
        Some(retry.map_or(Errand::Tests, Errand::Retry))
    }

    /// The next test of the slot's process. After [`Next::Done`], that should end.
    pub(crate) fn next(&mut self, slot: usize, now: f64) -> Next {
        let Some((size, _)) = self.floor.held(slot) else { return Next::Done };
        let wanted = self.wanted();
        let Some(class) = self.classes.get_mut(&size) else { return Next::Done };
        class.starting.remove(&slot);
        if class.queue.is_at_cut(slot) && self.floor.must_leave(slot, &wanted) {
            class.queue.give_back(slot);
            return Next::Done;
        }
        let needs_the_cards = |&(other, count): &(Size, usize)| {
            other != size && count > 0 && self.floor.could_hold(slot, other)
        };
        match class.queue.next(slot, now) {
            Next::Wait if wanted.iter().any(needs_the_cards) => Next::Done,
            next => next,
        }
    }

    /// The slot's process has ended. Its cards are free, and its other tests go back.
    pub(crate) fn end(&mut self, slot: usize) {
        if let Some(class) = self.class(slot) {
            class.queue.give_back(slot);
            class.slots.remove(&slot);
            class.starting.remove(&slot);
        }
        self.floor.release(slot);
    }

    /// The slot starts no further process.
    pub(crate) fn lose(&mut self, slot: usize) {
        self.end(slot);
        self.floor.lose(slot);
    }

    /// The next test of a slot that can change its cards at no cost, as it can between items.
    pub(crate) fn take(&mut self, slot: usize, now: f64) -> Next {
        let mut next = self.next(slot, now);
        if next == Next::Done {
            self.end(slot);
            next = self.start(slot, 0.0, now).map_or(Next::Done, |_| self.next(slot, now));
        }
        if next != Next::Done {
            return next;
        }
        self.end(slot);
        if self.has_work_for(slot) { Next::Wait } else { Next::Done }
    }

    /// The test of the slot's process waits for a fresh one.
    pub(crate) fn retry(&mut self, slot: usize, id: usize) {
        self.class(slot).into_iter().for_each(|class| class.retries.push(id));
    }

    /// Tells the queue of the slot's process what has happened.
    pub(crate) fn tell(&mut self, slot: usize, news: impl FnOnce(&mut Queue)) {
        if let Some(class) = self.class(slot) {
            news(&mut class.queue);
        }
    }

    /// Whether a test that has not started would fit on the slot's machine.
    pub(crate) fn has_work_for(&self, slot: usize) -> bool {
        self.classes.iter().any(|it| self.floor.could_hold(slot, *it.0) && it.1.has_work())
    }

    /// The fewest GPUs that a waiting test needs, if nothing runs and no machine has them any more.
    pub(crate) fn stranded(&self) -> Option<usize> {
        if self.classes.values().any(|class| !class.slots.is_empty()) {
            return None;
        }
        let (least, _) = self.classes.iter().find(|(_, class)| class.has_work())?;
        Some(least.gpus).filter(|gpus| *gpus > self.floor.largest())
    }

    fn wanted(&self) -> Vec<(Size, usize)> {
        self.classes.iter().rev().map(|(size, class)| (*size, class.wanted())).collect()
    }

    fn class(&mut self, slot: usize) -> Option<&mut Class> {
        self.classes.get_mut(&self.floor.held(slot)?.0)
    }
}

/// Slots without cards, eight to a machine.
#[cfg(test)]
impl From<Queue> for Dispatch<usize> {
    fn from(queue: Queue) -> Self {
        let homes = Vec::from_iter((0..queue.lanes.len()).map(|slot| (slot / 8, Vec::new())));
        let mut dispatch =
            Self::new(Floor::new(vec![Vec::new(); homes.len().div_ceil(8)], homes, 1));
        dispatch.add(dispatch.floor.size(None), queue);
        dispatch
    }
}

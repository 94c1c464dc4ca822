//! The machines, and which of their cards each slot holds.
//!
//! One rule shares a machine out: the larger sizes get the room that their running and waiting
//! processes need, and a size may use what they leave. So large ones start first, and small ones
//! fill the gaps without ever keeping a large one out.

/// What one process holds.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Size {
    pub(crate) gpus: usize,
    /// Otherwise several processes may share the cards.
    is_own: bool,
}

/// How many further processes of each size are wanted, the largest first.
pub(super) type Wanted = [(Size, usize)];

/// `C` is a card.
pub(crate) struct Floor<C> {
    machines: Vec<Machine<C>>,
    /// Each slot's machine, and the cards that it takes while they are free.
    homes: Vec<(usize, Vec<C>)>,
    usual: Size,
    sharers: usize,
}

struct Machine<C> {
    /// Those that work.
    cards: Vec<C>,
    /// Those that are not lost.
    slots: Vec<usize>,
    holds: Vec<Hold<C>>,
}

struct Hold<C> {
    size: Size,
    cards: Vec<C>,
    slots: Vec<usize>,
    /// Its processes are making room, and no other joins them.
    is_leaving: bool,
}

/// A part of a machine.
#[derive(Clone, Copy)]
struct Room {
    cards: usize,
    slots: usize,
}

impl<C: Clone + PartialEq> Floor<C> {
    /// `machines` has each one's cards. `homes` has each slot's machine, and the cards that it gives
    /// a test of the usual size. Up to `sharers` such tests use the same cards.
    pub(crate) fn new(machines: Vec<Vec<C>>, homes: Vec<(usize, Vec<C>)>, sharers: usize) -> Self {
        let machine = |cards| Machine { cards, slots: Vec::new(), holds: Vec::new() };
        let mut machines: Vec<_> = machines.into_iter().map(machine).collect();
        homes.iter().enumerate().for_each(|(slot, (own, _))| machines[*own].slots.push(slot));
        let gpus = homes.first().map_or(0, |(_, cards)| cards.len());
        let sharers = sharers.min(homes.len()).max(1);
        Self { machines, homes, usual: Size { gpus, is_own: sharers == 1 }, sharers }
    }

    pub(crate) fn slots(&self) -> usize {
        self.homes.len()
    }

    /// A test that says how many GPUs it needs shares them with no other.
    pub(crate) fn size(&self, declared: Option<usize>) -> Size {
        declared.map_or(self.usual, |gpus| Size { gpus, is_own: true })
    }

    /// The most GPUs that a process can still get.
    pub(crate) fn largest(&self) -> usize {
        let staffed = self.machines.iter().filter(|machine| !machine.slots.is_empty());
        staffed.map(|machine| machine.cards.len()).max().unwrap_or(0)
    }

    pub(crate) fn held(&self, slot: usize) -> Option<(Size, &[C])> {
        let hold = self.machine(slot).holds.iter().find(|hold| hold.slots.contains(&slot))?;
        Some((hold.size, &hold.cards))
    }

    /// The GPU-seconds that each second of the slot's process costs.
    pub(crate) fn cost(&self, slot: usize) -> f64 {
        self.held(slot).map_or(0.0, |(size, _)| size.gpus as f64 / self.users(size) as f64)
    }

    /// Of the cards of this slot's machine, only these still work.
    pub(crate) fn keep_only(&mut self, slot: usize, working: &[C]) {
        self.machine_mut(slot).cards.retain(|card| working.contains(card));
    }

    /// No room is kept for this slot any more.
    pub(super) fn lose(&mut self, slot: usize) {
        self.machine_mut(slot).slots.retain(|other| *other != slot);
    }

    pub(super) fn could_hold(&self, slot: usize, size: Size) -> bool {
        size.gpus <= self.machine(slot).cards.len()
    }

    /// How many processes of this size run at once if there are no others.
    pub(super) fn at_once(&self, size: Size) -> usize {
        let of_machine = |machine: &Machine<C>| {
            let holds = machine.cards.len().checked_div(size.gpus).unwrap_or(usize::MAX);
            machine.slots.len().min(holds.saturating_mul(self.users(size)))
        };
        self.machines.iter().map(of_machine).sum()
    }

    /// Gives cards to a slot that has none. Returns whether there was room.
    pub(super) fn take(&mut self, slot: usize, size: Size, wanted: &Wanted) -> bool {
        let (room, machine) = (self.room(slot, size, wanted), self.machine(slot));
        let used = machine.staying(size);
        if used.slots >= room.slots || used.cards > room.cards {
            return false;
        }
        let is_working = |card: &C| machine.cards.contains(card);
        let is_free = |card: &C| !machine.holds.iter().any(|hold| hold.cards.contains(card));
        let may_open = |cards: &[C]| {
            used.cards + size.gpus <= room.cards
                && cards.iter().all(|c| is_working(c) && is_free(c))
        };
        let may_join = |hold: &Hold<C>| {
            hold.size == size
                && !hold.is_leaving
                && hold.slots.len() < self.users(size)
                && hold.cards.iter().all(is_working)
        };
        let joinable = || machine.holds.iter().enumerate().filter(|(_, hold)| may_join(hold));
        let home = &self.homes[slot].1[..];
        // Neighbours tend to have the fastest links, so a whole block comes before scattered cards.
        let scattered: Vec<_> =
            machine.cards.iter().filter(|card| is_free(card)).take(size.gpus).cloned().collect();
        let blocks = machine.cards.chunks_exact(size.gpus.max(1));
        let mut choices = std::iter::once(home).chain(blocks).chain(Some(&scattered[..]));
        let opened = choices.find(|cards| cards.len() == size.gpus && may_open(cards));
        let at_home = joinable().find(|(_, hold)| hold.cards == home);
        let joined = at_home.or_else(|| joinable().next().filter(|_| opened.is_none()));
        let (joined, opened) = (joined.map(|(at, _)| at), opened.map(<[C]>::to_vec));
        let holds = &mut self.machine_mut(slot).holds;
        match (joined, opened) {
            (Some(at), _) => holds[at].slots.push(slot),
            (_, Some(cards)) => {
                holds.push(Hold { size, cards, slots: vec![slot], is_leaving: false })
            }
            (None, None) => return false,
        }
        true
    }

    /// Whether the slot's process must end, because a card has failed or a larger one needs the room.
    pub(super) fn must_leave(&mut self, slot: usize, wanted: &Wanted) -> bool {
        let Some((size, cards)) = self.held(slot) else { return true };
        let (room, machine) = (self.room(slot, size, wanted), self.machine(slot));
        let used = machine.staying(size);
        let is_in_the_way = wanted.iter().any(|(other, count)| *other > size && *count > 0)
            && (used.cards > room.cards || used.slots > room.slots);
        let must = is_in_the_way || !cards.iter().all(|card| machine.cards.contains(card));
        let mut holds = self.machine_mut(slot).holds.iter_mut();
        holds.find(|hold| hold.slots.contains(&slot)).is_none_or(|hold| {
            hold.is_leaving |= must;
            hold.is_leaving
        })
    }

    pub(super) fn release(&mut self, slot: usize) {
        self.machine_mut(slot).holds.retain_mut(|hold| {
            hold.slots.retain(|other| *other != slot);
            !hold.slots.is_empty()
        });
    }

    /// What the larger sizes leave of the slot's machine. Those that wait are given to the machines
    /// in turn, so that one large test does not empty them all.
    fn room(&self, slot: usize, size: Size, wanted: &Wanted) -> Room {
        let own = self.homes[slot].0;
        let mut larger: Vec<_> = wanted.iter().copied().filter(|it| it.0 > size).collect();
        for machine in &self.machines[..own] {
            if larger.iter().all(|(_, count)| *count == 0) {
                break;
            }
            self.place(machine, &mut larger);
        }
        self.place(&self.machines[own], &mut larger)
    }

    /// Counts off the processes that the machine has room for, and returns the rest of it.
    fn place(&self, machine: &Machine<C>, wanted: &mut Wanted) -> Room {
        let mut room = Room { cards: machine.cards.len(), slots: machine.slots.len() };
        for (size, count) in wanted {
            let (used, most) = (machine.staying(*size), room.cards / size.gpus.max(1));
            let slots = (used.slots + *count).min(room.slots).min(most * self.users(*size));
            let added = slots.saturating_sub(used.slots);
            *count -= added;
            room.cards -= (used.cards + added * size.gpus).min(most * size.gpus);
            room.slots -= slots;
        }
        room
    }

    fn users(&self, size: Size) -> usize {
        if size.is_own { 1 } else { self.sharers }
    }

    fn machine(&self, slot: usize) -> &Machine<C> {
        &self.machines[self.homes[slot].0]
    }

    fn machine_mut(&mut self, slot: usize) -> &mut Machine<C> {
        &mut self.machines[self.homes[slot].0]
    }
}

impl<C> Machine<C> {
    fn staying(&self, size: Size) -> Room {
        let holds = || self.holds.iter().filter(|hold| hold.size == size && !hold.is_leaving);
        Room { cards: holds().count() * size.gpus, slots: holds().map(|it| it.slots.len()).sum() }
    }
}

//! Plans a run by its timings: which files to split, and in what order the stretches start.
//!
//! The longest file first is the plan, unless a seeded search finds one that ends sooner.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use ci_guards_core::Sorting;

use super::row::{Batch, LEAST_GAIN, Row, Stretch};

/// The search looks at about this many stretches, in at most so many tries.
const EFFORT: usize = 2_000_000;
const MOST_TRIES: usize = 1000;

struct Packer<'a> {
    row: &'a Row,
    batches: &'a [Batch],
    slots: usize,
}

/// In the order in which free slots should take them.
pub(super) fn stretches(row: &Row, batches: &[Batch], slots: usize) -> Vec<Stretch> {
    let packer = Packer { row, batches, slots: slots.max(1) };
    let mut whole: Vec<_> = row.batches.iter().filter(|batch| !batch.is_empty()).cloned().collect();
    whole.order_by(|a, b| packer.time(b).total_cmp(&packer.time(a)));
    let longest =
        row.cuts.windows(2).map(|cuts| packer.time(&(cuts[0]..cuts[1]))).fold(0.0, f64::max);
    let least = longest
        .max(whole.iter().map(|batch| packer.time(batch)).sum::<f64>() / packer.slots as f64);

    let (mut best, mut limit) = (None, packer.end_in_turn(&whole) - LEAST_GAIN);
    let (mut random, mut order) = (fastrand::Rng::with_seed(0), whole.clone());
    for _ in 0..(EFFORT / (packer.slots * whole.len()).max(1)).clamp(16, MOST_TRIES) {
        if limit <= least {
            break;
        }
        let level = limit - (limit - least) * random.f64() / 2.0;
        if let Some(plan) = packer.fill(order.clone(), level) {
            (best, limit) = (Some(plan), level);
        }
        random.shuffle(&mut order);
    }
    let Some(mut plan) = best else { return whole };
    plan.order_by(|a, b| a.0.total_cmp(&b.0));
    plan.into_iter().map(|(_, stretch)| stretch).collect()
}

impl Packer<'_> {
    fn fixtures(&self, stretch: &Stretch) -> f64 {
        self.batches[self.row.batch(stretch.start)].fixtures
    }

    fn time(&self, stretch: &Stretch) -> f64 {
        self.fixtures(stretch) + self.row.weight(stretch.clone())
    }

    /// When the run ends if each free slot takes the next stretch.
    fn end_in_turn(&self, stretches: &[Stretch]) -> f64 {
        // The bits of numbers that are not negative have their order.
        let mut ends = BinaryHeap::from(vec![Reverse(0_u64); self.slots]);
        for stretch in stretches {
            if let Some(mut first) = ends.peek_mut() {
                first.0 = (f64::from_bits(first.0) + self.time(stretch)).to_bits();
            }
        }
        ends.into_iter().map(|end| f64::from_bits(end.0)).fold(0.0, f64::max)
    }

    /// Fills one slot after another up to `level`. Returns each stretch with its start, if all fit.
    fn fill(&self, mut left: Vec<Stretch>, level: f64) -> Option<Vec<(f64, Stretch)>> {
        let mut plan = Vec::new();
        for _ in 0..self.slots {
            let (mut room, mut own) = (level, Vec::new());
            left.retain_mut(|stretch| {
                let is_whole = self.time(stretch) <= room;
                let part = match self.time(stretch) {
                    _ if is_whole => Some(stretch.clone()),
                    time if time > level => self.take_part(stretch, room),
                    _ => None,
                };
                room -= part.as_ref().map_or(0.0, |part| self.time(part));
                own.extend(part);
                !is_whole
            });
            own.extend(left.iter_mut().find_map(|stretch| self.take_part(stretch, room)));
            // Short stretches come last, where they even out what the timings got wrong.
            own.order_by(|a, b| self.time(b).total_cmp(&self.time(a)));
            let mut start = 0.0;
            for stretch in own {
                let time = self.time(&stretch);
                plan.push((start, stretch));
                start += time;
            }
        }
        left.is_empty().then_some(plan)
    }

    /// Takes off the head or the tail, whichever fills `room` better.
    fn take_part(&self, stretch: &mut Stretch, room: f64) -> Option<Stretch> {
        let (Stretch { start, end }, most) = (stretch.clone(), room - self.fixtures(stretch));
        let cuts = |weight| self.row.cuts_near(start + 1..end, start, weight);
        let heads = cuts(most).map(|cut| (start..cut, cut..end));
        let tails = cuts(self.row.weight(start..end) - most).map(|cut| (cut..end, start..cut));
        let weight = |part: &Stretch| self.row.weight(part.clone());
        let parts =
            heads.chain(tails).filter(|(part, _)| (LEAST_GAIN..=most).contains(&weight(part)));
        let (part, rest) = parts.max_by(|a, b| weight(&a.0).total_cmp(&weight(&b.0)))?;
        *stretch = rest;
        Some(part)
    }
}

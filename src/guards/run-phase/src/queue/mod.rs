//! Decides which test or item a slot runs next. It reads no clock and does no I/O.
//!
//! A slot works through a stretch of one file's tests. A free slot takes the next stretch that
//! waits. When none waits, it takes the end of another slot's, if that ends the run sooner in spite
//! of building the file's fixtures again.

mod dispatch;
mod floor;
mod packing;
mod play;
mod row;

use std::collections::VecDeque;

use ci_guards_core::Sorting;
pub(crate) use dispatch::{Dispatch, Errand};
pub(crate) use floor::Floor;
pub(crate) use play::play;
pub(crate) use row::{Batch, Entry};
use row::{LEAST_GAIN, Row, Stretch};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Next {
    Run(usize),
    /// Other slots have tests that it may yet pay to take.
    Wait,
    Done,
}

/// What a batch has shown so far.
#[derive(Debug, Clone, Copy, Default)]
struct Pace {
    seconds: f64,
    weight: f64,
    fixtures: f64,
}

#[derive(Debug, Clone, Default)]
struct Lane {
    ahead: Stretch,
    running: Option<Running>,
}

#[derive(Debug, Clone, Copy)]
struct Running {
    at: usize,
    since: f64,
    is_in_fixtures: bool,
}

pub(crate) struct Queue {
    row: Row,
    paces: Vec<Pace>,
    overall: Pace,
    is_timed: bool,
    waiting: VecDeque<Stretch>,
    lanes: Vec<Lane>,
}

impl Queue {
    #[cfg(test)]
    pub(crate) fn new(batches: &[Batch], is_timed: bool, slots: usize) -> Self {
        Self::for_some(batches, is_timed, slots, slots)
    }

    /// Only `at_once` of the slots can run these tests at the same time.
    fn for_some(batches: &[Batch], is_timed: bool, at_once: usize, slots: usize) -> Self {
        let row = Row::new(batches);
        // Without timings, the file with the most tests starts first, and nothing is split in advance.
        let mut waiting = packing::stretches(&row, batches, if is_timed { at_once } else { 1 });
        waiting.order_by_key(|stretch| {
            let batch = &batches[row.batch(stretch.start)];
            (!batch.failed_before, batch.stage)
        });
        let pace = |batch: &Batch| Pace { fixtures: batch.fixtures, ..Pace::default() };
        let (paces, lanes) = (batches.iter().map(pace).collect(), vec![Lane::default(); slots]);
        Self { row, paces, overall: Pace::default(), is_timed, waiting: waiting.into(), lanes }
    }

    /// `now` is in seconds, on any clock.
    pub(crate) fn next(&mut self, slot: usize, now: f64) -> Next {
        self.lanes[slot].running = None;
        let is_new = self.lanes[slot].ahead.is_empty();
        if is_new && let Some(stretch) = self.waiting.pop_front().or_else(|| self.steal(now)) {
            self.lanes[slot].ahead = stretch;
        }
        if let Some(at) = self.lanes[slot].ahead.next() {
            self.lanes[slot].running = Some(Running { at, since: now, is_in_fixtures: is_new });
            return Next::Run(self.row.tests[at].0);
        }
        if self.may_split() { Next::Wait } else { Next::Done }
    }

    /// The slot's test has built its file's fixtures.
    pub(crate) fn built_fixtures(&mut self, slot: usize, seconds: f64, now: f64) {
        if let Some(running) = &mut self.lanes[slot].running {
            self.paces[self.row.batch(running.at)].fixtures = seconds;
            (running.since, running.is_in_fixtures) = (now, false);
        }
    }

    /// The slot's test has run to its end.
    pub(crate) fn ran(&mut self, slot: usize, now: f64) {
        let Some(Running { at, since, .. }) = self.lanes[slot].running.take() else { return };
        let weight = self.row.weight(at..at + 1);
        for pace in [&mut self.paces[self.row.batch(at)], &mut self.overall] {
            pace.seconds += now - since;
            pace.weight += weight;
        }
    }

    /// Undoes the last [`Self::next`] of a slot that has not started that test.
    pub(crate) fn put_back(&mut self, slot: usize) {
        let lane = &mut self.lanes[slot];
        lane.running.take().into_iter().for_each(|running| lane.ahead.start = running.at);
    }

    /// The slot's process has ended, so the rest of its stretch goes to whichever is free first.
    pub(crate) fn give_back(&mut self, slot: usize) {
        self.lanes[slot].running = None;
        let rest = std::mem::take(&mut self.lanes[slot].ahead);
        if !rest.is_empty() {
            self.waiting.push_front(rest);
        }
    }

    /// Whether a test has not started.
    fn has_work(&self) -> bool {
        !self.waiting.is_empty() || self.lanes.iter().any(|lane| !lane.ahead.is_empty())
    }

    /// Whether the slot's next test may as well run in another process.
    fn is_at_cut(&self, slot: usize) -> bool {
        let ahead = &self.lanes[slot].ahead;
        ahead.is_empty() || self.row.first_cut(ahead.start) == ahead.start
    }

    fn is_in_fixtures(&self, slot: usize) -> bool {
        self.lanes[slot].running.is_some_and(|running| running.is_in_fixtures)
    }

    /// Whether tests would still wait when a process that starts now is ready, after `start` seconds.
    /// `busy` counts the other processes.
    pub(crate) fn is_worth_starting(&self, start: f64, busy: usize, now: f64) -> bool {
        (!self.waiting.is_empty() || self.may_split())
            && (busy == 0 || self.work_left(now) / busy as f64 >= start)
    }

    fn may_split(&self) -> bool {
        let may_split = |ahead: &Stretch| self.row.first_cut(ahead.start) < ahead.end;
        self.lanes.iter().any(|lane| !lane.ahead.is_empty() && may_split(&lane.ahead))
    }

    /// Splits the stretch that would end last, among those that it pays to split.
    fn steal(&mut self, now: f64) -> Option<Stretch> {
        let unavoidable = self.unavoidable(now);
        let split = |(slot, lane): (usize, &Lane)| {
            let Stretch { start, end } = lane.ahead;
            let (busy, scale) = self.outlook(lane, now);
            let fixtures = self.fixtures(lane, now);
            let kept = |cut| busy + self.row.weight(start..cut) * scale;
            let finish = |cut| kept(cut).max(fixtures + self.row.weight(cut..end) * scale);
            let even = (self.row.weight(start..end) + (fixtures - busy) / scale) / 2.0;
            let cuts = self.row.cuts_near(start..end, start, even);
            let cut = cuts.min_by(|a, b| finish(*a).total_cmp(&finish(*b)))?;
            (finish(cut).max(unavoidable) + LEAST_GAIN < kept(end)).then(|| (kept(end), slot, cut))
        };
        let victims = self.lanes.iter().enumerate().filter(|(_, lane)| !lane.ahead.is_empty());
        let (_, slot, cut) = victims.filter_map(split).max_by(|a, b| a.0.total_cmp(&b.0))?;
        Some(cut..std::mem::replace(&mut self.lanes[slot].ahead.end, cut))
    }

    /// The seconds until the lane's test ends, and the seconds for each unit of weight after it.
    /// A test that is overdue is expected to be as late again.
    fn outlook(&self, lane: &Lane, now: f64) -> (f64, f64) {
        let Some(Running { at, since, is_in_fixtures }) = lane.running else {
            return (0.0, self.scale(self.overall));
        };
        let (pace, weight, so_far) = (self.pace(at), self.row.weight(at..at + 1), now - since);
        let expected = weight * self.scale(pace);
        if is_in_fixtures {
            return ((pace.fixtures - so_far).max(0.0) + expected, self.scale(pace));
        }
        let seconds = pace.seconds + so_far.max(expected);
        (
            (expected - so_far).abs(),
            self.scale(Pace { seconds, weight: pace.weight + weight, ..pace }),
        )
    }

    fn fixtures(&self, lane: &Lane, now: f64) -> f64 {
        let building = lane.running.filter(|running| running.is_in_fixtures);
        let so_far = building.map_or(0.0, |running| now - running.since);
        self.pace(lane.ahead.start).fixtures.max(so_far)
    }

    /// The seconds for each unit of weight. Timings count as one second that came true.
    fn scale(&self, Pace { seconds, weight, .. }: Pace) -> f64 {
        let prior = f64::from(self.is_timed);
        ((seconds + prior) / (weight + prior).max(1.0)).max(1e-6)
    }

    fn work_left(&self, now: f64) -> f64 {
        let of_lane = |lane: &Lane| {
            let (busy, scale) = self.outlook(lane, now);
            busy + self.row.weight(lane.ahead.clone()) * scale
        };
        let of_waiting = |stretch: &Stretch| {
            self.pace(stretch.start).fixtures
                + self.row.weight(stretch.clone()) * self.scale(self.overall)
        };
        self.waiting.iter().map(of_waiting).chain(self.lanes.iter().map(of_lane)).sum()
    }

    /// By the timings, the run lasts this long whatever is split.
    fn unavoidable(&self, now: f64) -> f64 {
        let of_lane = |lane: &Lane| {
            let Running { at, since, .. } = lane.running.filter(|_| self.is_timed)?;
            let tied = at..self.row.first_cut(at + 1);
            Some(self.row.weight(tied) * self.scale(self.overall) - (now - since))
        };
        self.lanes.iter().filter_map(of_lane).fold(0.0, f64::max)
    }

    fn pace(&self, at: usize) -> Pace {
        self.paces[self.row.batch(at)]
    }
}

#[cfg(test)]
mod size_tests;
#[cfg(test)]
mod tests;

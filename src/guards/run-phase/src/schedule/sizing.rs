//! What the tests' sizes mean for a suite as it is collected. This module does no I/O.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::time::Duration;

use ci_guards_ci::Place;
use ci_guards_core::{State, Verdict, text};
use ci_guards_diagnose::Reason;
use ci_guards_gpu::Device;

use super::suite::{Suite, file_of};
use super::trial::Trial;
use crate::need::Need;
use crate::plan::Schedule;
use crate::queue::Floor;
use crate::sizes::{self, Refusal};

/// pytest's marks, by test.
type Marks = HashMap<String, Need>;

pub(super) struct Sizing<'a> {
    pub(super) suite: &'a Suite,
    pub(super) schedule: &'a Schedule,
    pub(super) floor: &'a Floor<Device>,
    /// The most GPUs that one machine had at the start.
    pub(super) largest: usize,
}

impl<'a> Sizing<'a> {
    pub(super) fn needs(&self, marks: &Marks) -> BTreeMap<usize, Need> {
        let need = |id| Some((id, self.need(self.suite.name(id), marks)?));
        (0..self.suite.len()).filter_map(need).collect()
    }

    pub(super) fn warnings(&self, marks: &Marks) -> Vec<String> {
        if self.schedule.gpus_each.is_none() && marks.values().any(|it| matches!(it, Need::Gpus(_)))
        {
            return vec![sizes::UNHEEDED.to_owned()];
        }
        sizes::unmatched(self.schedule, (0..self.suite.len()).map(|id| self.suite.name(id)))
            .collect()
    }

    /// As [`Suite::difference`]. What a process collects may depend on its GPUs, so one of an
    /// unusual size must agree only on the tests of that size.
    pub(super) fn difference(
        &self,
        slot: usize,
        names: &'a [String],
        marks: &Marks,
    ) -> Option<(&'a str, bool)> {
        let Self { suite, floor, .. } = *self;
        let Some((size, _)) = floor.held(slot).filter(|(size, _)| *size != floor.size(None)) else {
            return suite.difference(names);
        };
        let is_own =
            |need: &Need| matches!(need, Need::Gpus(gpus) if floor.size(Some(*gpus)) == size);
        let has: HashSet<_> = names.iter().map(String::as_str).collect();
        let mut due =
            suite.needs.iter().filter(|(_, need)| is_own(need)).map(|(id, _)| suite.name(*id));
        let is_new = |name: &&String| {
            !suite.has(name) && self.need(name, marks).is_some_and(|need| is_own(&need))
        };
        let lacking = due.find(|name| !has.contains(name));
        lacking
            .map(|name| (name, true))
            .or_else(|| Some((names.iter().find(is_new)?.as_str(), false)))
    }

    /// A file that skips itself for lack of the GPUs that it is meant to get would lose its tests.
    pub(super) fn unless_hiding(&self, id: usize, file: Trial) -> Trial {
        let (name, usual) = (self.suite.name(id), self.floor.size(None).gpus);
        if file.test.fault().is_some()
            || self.suite.gpus(id).is_none_or(|gpus| gpus <= usual)
            || self.schedule.may_skip.iter().any(|glob| glob.matches_test(name))
        {
            return file;
        }
        let gpus = text::count(usual, "GPU");
        let message =
            format!("it skipped itself when it was collected with {gpus}, fewer than it needs");
        let verdict = Verdict::new(State::Failed, Reason::CollectionError.name(), message)
            .advise("skip its tests with a mark and not on import, or pass --each or --may-skip");
        Trial::lost(name, None, verdict, Duration::ZERO)
    }

    /// The trial of a test that cannot get its GPUs.
    pub(super) fn refusal(&self, id: usize, line: Option<u32>) -> Option<Trial> {
        let (name, need) = (self.suite.name(id), self.suite.needs.get(&id)?);
        let mut trial = match need.refusal(name, self.largest, self.schedule)? {
            Refusal::Skipped(reason) => Trial::skipped(name, reason),
            Refusal::Failed(verdict) => {
                Trial::lost(name, Some(Place::new(file_of(name), line)), verdict, Duration::ZERO)
            }
        };
        // The timings keep what it takes where it can run.
        trial.test.took = None;
        Some(trial)
    }

    fn need(&self, name: &str, marks: &Marks) -> Option<Need> {
        Need::of(name, marks.get(name), self.schedule)
    }
}

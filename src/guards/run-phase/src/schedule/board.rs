//! What the slots share: the suite, its queue and its results.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::time::{Duration, Instant};

use ci_guards_core::{State, Verdict, text};
use ci_guards_diagnose::Reason;
use ci_guards_gpu::Device;
use ci_guards_runners::Outcome;

use super::junit;
use super::ledger::{Ledger, Standing};
use super::sizing::Sizing;
use super::suite::{Suite, file_of, fixtures_label};
use super::trial::Trial;
use crate::gpu_time::GpuTime;
use crate::launch::Launch;
use crate::outcome::ProcessOutcome;
use crate::patterns::Matches;
use crate::plan::Each;
use crate::plugin::event::{Collected, Told};
use crate::pool::progress::Progress;
use crate::process;
use crate::queue::{Dispatch, Floor, Next};
use crate::shard::journal::Journal;
use crate::shard::record::Unit;
use crate::shard::timings::Timings;
use crate::sizes;
use crate::verdict::{failed, passed};

/// This many tests in a row may end their processes.
const MOST_CRASHES: usize = 10;
/// The time line shows no pause that is shorter.
const SHORT_GAP: Duration = Duration::from_millis(100);

#[derive(Clone, Copy)]
pub(super) struct Setting<'a> {
    pub(super) launch: &'a Launch<'a>,
    pub(super) each: &'a Each,
    pub(super) journal: &'a Journal<'a>,
    pub(super) progress: &'a Progress<'a>,
    pub(super) started: Instant,
}

pub(super) struct Board<'a> {
    setting: Setting<'a>,
    slots: usize,
    /// What the first slot to collect said, less its lists of names, and which slot that was.
    pub(super) collected: Option<(Collected, usize)>,
    pub(super) suite: Suite,
    pub(super) ledger: Ledger,
    pub(super) queue: Dispatch<Device>,
    /// The most GPUs that one machine had at the start.
    largest: usize,
    pub(super) gpu_time: GpuTime,
    /// The tests that `--solo` keeps for the end.
    pub(super) solo: Vec<usize>,
    /// The last try of each test that may have another, and how many it has had.
    owed: BTreeMap<usize, (Trial, usize)>,
    pub(super) retried: Vec<String>,
    crashes_in_a_row: usize,
    /// By [`fixtures_label`].
    pub(super) fixtures: HashMap<String, Duration>,
    /// For the time line: each stretch of one file in one slot, and the latest of each slot.
    pub(super) stretches: Vec<ProcessOutcome>,
    latest: HashMap<usize, usize>,
    /// Why no further test starts.
    pub(super) stop: Option<Verdict>,
    pub(super) is_aborted: bool,
    pub(super) processes: Processes,
}

/// What is known of the slots' processes, apart from their tests.
#[derive(Default)]
pub(super) struct Processes {
    pub(super) alive: usize,
    /// The time from the start of a process to its first test.
    pub(super) start_up: Duration,
    /// The slot that is writing coverage data.
    pub(super) closing: Option<usize>,
    pub(super) has_gathered: bool,
    /// How many have measured coverage.
    pub(super) measured: usize,
    /// The tests that were running when their node was lost.
    displaced: HashSet<usize>,
    /// Why the last slot that left early did so.
    pub(super) lost_slot: Option<ProcessOutcome>,
    /// The first process that failed outside any test.
    pub(super) trouble: Option<ProcessOutcome>,
    pub(super) matches: Matches,
    pub(super) logged_failures: u64,
    pub(super) survivors: Vec<String>,
    pub(super) reports: BTreeMap<String, String>,
    pub(super) properties: String,
}

impl<'a> Board<'a> {
    pub(super) fn new(setting: Setting<'a>, floor: Floor<Device>) -> Self {
        let (collected, suite, ledger, solo, owed, gpu_time, retried) = Default::default();
        let (crashes_in_a_row, fixtures, stretches, latest, stop, is_aborted, processes) =
            Default::default();
        let (slots, largest, queue) = (floor.slots(), floor.largest(), Dispatch::new(floor));
        Self {
            setting,
            slots,
            collected,
            suite,
            ledger,
            queue,
            solo,
            owed,
            largest,
            gpu_time,
            retried,
            crashes_in_a_row,
            fixtures,
            stretches,
            latest,
            stop,
            is_aborted,
            processes,
        }
    }

    pub(super) fn now(&self) -> f64 {
        self.setting.started.elapsed().as_secs_f64()
    }

    /// The first reason stands.
    pub(super) fn halt(&mut self, why: Verdict) {
        self.stop.get_or_insert(why);
    }

    /// Also ends the slots' processes at once.
    pub(super) fn abort(&mut self, why: Verdict) {
        self.halt(why);
        self.is_aborted = true;
    }

    pub(super) fn is_open(&self) -> bool {
        let Launch { step, deadline, .. } = self.setting.launch;
        self.stop.is_none() && step.checkpoint().is_ok() && deadline.left() != Some(Duration::ZERO)
    }

    /// Whether this round's tests have all ended.
    pub(super) fn is_through(&self) -> bool {
        self.collected.is_some() && self.ledger.due == self.solo.len()
    }

    /// Takes a session's tests. `files` did not load or skipped themselves, and count as tests.
    pub(super) fn receive(&mut self, slot: usize, mut collected: Collected, files: Vec<Told>) {
        let mut names = std::mem::take(&mut collected.names);
        if let Some(report) = &collected.junit {
            self.processes.reports.insert(report.path.clone(), report.name.clone());
        }
        if collected.is_broken {
            self.halt(failed(Reason::CollectionError, "tests did not load"));
            names.clear();
        }
        names.extend(files.iter().map(|file| file.name.clone()));
        let marks = std::mem::take(&mut collected.gpus);
        if let Some((_, first)) = self.collected {
            if let Some((name, is_firsts)) = self.sizing().difference(slot, &names, &marks) {
                let floor = &self.queue.floor;
                let usual = floor.size(None);
                let [first, own] = match floor.held(slot).filter(|(size, _)| *size != usual) {
                    Some((own, _)) => [usual, own]
                        .map(|it| format!("a process with {}", text::count(it.gpus, "GPU"))),
                    None => [first, slot].map(|it| format!("slot {it}")),
                };
                let (has, lacks) = if is_firsts { (first, own) } else { (own, first) };
                let name = text::excerpt(name, 500);
                let message =
                    format!("the collections differ: {has} has {name}, and {lacks} does not");
                self.halt(Verdict::new(State::QueryFailed, Reason::NoEvidence.name(), message)
                    .advise("make the tests' names and number independent of the time, of random numbers and of the GPU"));
            }
            return;
        }
        let Setting { launch, each, journal, progress, .. } = self.setting;
        let timings = Timings::read(each.timings.as_deref(), launch.step);
        let (groups, in_cache) =
            (std::mem::take(&mut collected.groups), std::mem::take(&mut collected.failed_before));
        let first_file = names.len() - files.len();
        // A cache that nobody asked for must not change the order of one slot.
        let in_cache = if self.slots > 1 { &in_cache[..] } else { &[] };
        self.suite = Suite::new(names, groups, in_cache, &timings);
        self.suite.needs = self.sizing().needs(&marks);
        let suite = &self.suite;
        if !collected.is_broken {
            self.sizing().warnings(&marks).iter().for_each(|warning| launch.step.warn(warning));
        }
        if collected.has_coverage_limit {
            journal.heed_coverage_limit(launch.name);
        }
        let is_own = if collected.is_broken {
            vec![true; suite.len()]
        } else {
            let labels: Vec<_> = (0..suite.len()).map(|id| suite.label(id)).collect();
            let weight = |gpus| sizes::weight(gpus, &each.schedule);
            journal.deal(
                Unit::Test,
                &labels,
                &suite.shards(each.shard.map_or(1, |it| it.count), weight),
            )
        };
        self.ledger = Ledger::new(&is_own);
        if let Some(shard) = each.shard {
            let (own, all) = (self.ledger.due, text::count(suite.len(), "test"));
            launch
                .step
                .say(&format!("run-phase: {}: shard {shard} has {own} of {all}", launch.name));
        }
        self.collected = Some((collected, slot));
        for (id, file) in (first_file..is_own.len()).zip(files).filter(|(id, _)| is_own[*id]) {
            let trial = Trial::told(file, true, &launch.run.evidence.patterns);
            self.close(id, self.sizing().unless_hiding(id, trial));
        }
        for id in self.ledger.ids(|standing| standing == Standing::Due) {
            let Some(outcome) = journal.passed(self.suite.label(id)) else { continue };
            if self.wants_report() {
                self.ledger.cases.insert(id, junit::case_of(self.suite.name(id), &outcome, ""));
            }
            self.ledger.enter(id, outcome, None, None);
        }
        for id in self.ledger.ids(|standing| standing == Standing::Due) {
            let line = self.collected.as_ref().and_then(|(it, _)| it.lines.get(id).copied());
            self.sizing().refusal(id, line).into_iter().for_each(|trial| self.close(id, trial));
        }
        progress.expect(self.ledger.due);
        let is_solo =
            |id: &usize| each.schedule.solo.iter().any(|it| it.matches_test(self.suite.name(*id)));
        let due = self.ledger.ids(|standing| standing == Standing::Due);
        let (solo, shared): (Vec<_>, Vec<_>) = due.into_iter().partition(is_solo);
        self.enqueue(&shared);
        self.solo = solo;
    }

    /// Queues the tests that run alone, on a floor with one slot. Returns whether there are any.
    pub(super) fn start_solo_round(&mut self, floor: Floor<Device>) -> bool {
        let solo = self.ledger.ids(|standing| standing == Standing::Due);
        self.solo.clear();
        self.queue = Dispatch::new(floor);
        self.enqueue(&solo);
        !solo.is_empty()
    }

    fn enqueue(&mut self, ids: &[usize]) {
        let (suite, slots) = (&self.suite, self.queue.floor.slots());
        let tests = ids.iter().map(|id| (*id, suite.gpus(*id)));
        self.queue.fill(tests, suite.is_timed(), |ids| suite.batches(ids, slots));
    }

    pub(super) fn sizing(&self) -> Sizing<'_> {
        let (schedule, floor) = (&self.setting.each.schedule, &self.queue.floor);
        Sizing { suite: &self.suite, schedule, floor, largest: self.largest }
    }

    pub(super) fn has_coverage(&self) -> bool {
        self.collected.as_ref().is_some_and(|(collected, _)| collected.has_coverage)
    }

    fn wants_report(&self) -> bool {
        !self.processes.reports.is_empty()
    }

    pub(super) fn next(&mut self, slot: usize) -> Next {
        let may_run = self.is_open() && !self.setting.each.schedule.lists;
        if may_run { self.queue.next(slot, self.now()) } else { Next::Done }
    }

    /// How many tries a test has had.
    pub(super) fn tries(&self, id: usize) -> usize {
        self.owed.get(&id).map_or(0, |(_, tries)| *tries)
    }

    /// Refuses a test that has come back before, since it may be what takes the nodes down.
    pub(super) fn take_back(&mut self, slot: usize, id: usize) -> bool {
        let is_new = self.processes.displaced.insert(id);
        if is_new {
            self.setting.progress.count(slot, None);
            self.queue.retry(slot, id);
        }
        is_new
    }

    pub(super) fn note_fixtures(&mut self, id: usize, took: Duration) {
        let label = fixtures_label(self.suite.name(id));
        if !self.fixtures.contains_key(&label) {
            self.setting.journal.add_time(&label, took);
            self.fixtures.insert(label, took);
        }
    }

    /// Takes a try of a test that began at `since`. Returns whether the test gets another.
    pub(super) fn settle(
        &mut self,
        slot: usize,
        id: usize,
        since: Instant,
        mut trial: Trial,
    ) -> bool {
        let Setting { launch, each, progress, .. } = self.setting;
        self.draw(slot, id, since, &trial.verdict);
        if let Some((size, _)) = self.queue.floor.held(slot).filter(|(size, _)| size.gpus > 0) {
            let (name, cost) = (self.suite.label(id), self.queue.floor.cost(slot));
            self.gpu_time.add(name, size.gpus, cost, since.elapsed());
        }
        let mut tries = 1;
        if let Some((mut earlier, earlier_tries)) = self.owed.remove(&id) {
            tries += earlier_tries;
            if trial.test.outcome.is_pass() {
                junit::mark_flaky(&mut trial.cases, &earlier.verdict.message);
                trial.test.outcome = Outcome::Flaky;
                trial.verdict = passed(Some(trial.test.outcome.counts()));
            } else if trial.test.fault().is_none() {
                earlier.text.push_str("\n\nThe retry skipped this test.");
                (trial, tries) = (earlier, usize::MAX);
            }
        }
        let has_failed = trial.test.fault().is_some();
        if has_failed {
            let label = format!("{}: {}", launch.name, self.suite.name(id));
            let (retry, Verdict { reason, message, .. }) = (&launch.run.retry, &trial.verdict);
            let outcome = ProcessOutcome::new(trial.verdict.clone());
            let is_retried = tries <= retry.most
                && self.is_open()
                && process::may_retry(
                    &outcome,
                    &trial.matches,
                    &retry.reasons,
                    &label,
                    launch.step,
                );
            let (message, more) =
                (text::excerpt(message, 200), if is_retried { "; trying again" } else { "" });
            launch.step.say(&format!("run-phase: {label}: {reason}: {message}{more}"));
            if is_retried {
                self.retried.push(reason.clone());
                self.queue.retry(slot, id);
                self.owed.insert(id, (trial, tries));
                progress.count(slot, None);
                return true;
            }
        }
        progress.count(slot, Some(!has_failed));
        self.close(id, trial);
        let by_pytest = self.collected.as_ref().and_then(|(collected, _)| collected.most_failures);
        let most = each.schedule.fails_fast.then_some((1, "--fail-fast"));
        if let Some((most, flag)) = most.or(by_pytest.map(|most| (most, "pytest's --maxfail")))
            && self.ledger.failed >= most
        {
            self.halt(failed(Reason::TestsFailed, format!("{flag} stopped the phase")));
        }
        false
    }

    /// Notes whether a process outlived its test. Retries of one test count once.
    pub(super) fn note_survival(&mut self, id: Option<usize>, has_crashed: bool) {
        let is_new = id.is_none_or(|id| !self.owed.contains_key(&id));
        self.crashes_in_a_row =
            if has_crashed { self.crashes_in_a_row + usize::from(is_new) } else { 0 };
        if self.crashes_in_a_row >= MOST_CRASHES {
            let message =
                format!("the suite keeps crashing: {MOST_CRASHES} tests in a row crashed or hung");
            self.halt(failed(Reason::TestsFailed, message));
        }
    }

    /// The tests that never got their retry have failed.
    pub(super) fn close_owed(&mut self) {
        for (id, (trial, _)) in std::mem::take(&mut self.owed) {
            self.close(id, trial);
        }
    }

    fn close(&mut self, id: usize, trial: Trial) {
        let name = self.suite.name(id);
        let mut outcome = trial.outcome(self.suite.label(id).to_owned());
        if self.wants_report() {
            let made = || junit::case_of(name, &outcome, &trial.text);
            let cases = if trial.cases.is_empty() { made() } else { trial.cases };
            self.ledger.cases.insert(id, cases);
        }
        outcome.excuse(name, &self.setting.launch.run.evidence.quarantine);
        self.setting.journal.add(&outcome);
        let text = trial.test.fault().is_some().then_some(trial.text);
        self.ledger.enter(id, outcome, trial.test.took, text);
    }

    fn draw(&mut self, slot: usize, id: usize, since: Instant, verdict: &Verdict) {
        let (file, started) = (file_of(self.suite.name(id)), since - self.setting.started);
        let latest = self.latest.get(&slot).map(|at| &mut self.stretches[*at]).filter(|latest| {
            let is_adjacent = started < latest.started + latest.took + SHORT_GAP;
            is_adjacent
                && latest.item.as_deref() == Some(file)
                && latest.verdict.state == verdict.state
        });
        if let Some(latest) = latest {
            latest.took = self.setting.started.elapsed().saturating_sub(latest.started);
            return;
        }
        self.latest.insert(slot, self.stretches.len());
        self.stretches.push(ProcessOutcome {
            item: Some(file.to_owned()),
            slot: Some(slot),
            started,
            took: since.elapsed(),
            ..ProcessOutcome::new(Verdict::new(verdict.state, "", ""))
        });
    }
}

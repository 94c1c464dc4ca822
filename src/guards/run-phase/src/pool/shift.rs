//! A slot at work. It takes items until none is left or its GPU fails.

use std::fs::File;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, Mutex, PoisonError};
use std::time::{Duration, Instant};

use ci_guards_core::{State, Verdict, duration};
use ci_guards_diagnose::Reason;
use ci_guards_process::supervise::Exit;

use super::output;
use super::ports;
use super::preload::{self, Warm};
use super::progress::Progress;
use super::slot::Slot;
use super::waiting::{Turn, Waiting};
use super::workplace::Workplace;
use crate::attempt::Station;
use crate::evidence::Tally;
use crate::evidence::reports::{Claims, ReportWatch};
use crate::gpu_time::GpuTime;
use crate::invocation::Invocation;
use crate::item::Item;
use crate::launch::Launch;
use crate::logs::Logs;
use crate::memory::Meters;
use crate::nodes::seat::Seat;
use crate::outcome::ProcessOutcome;
use crate::placeholder::Values;
use crate::plan::Schedule;
use crate::plugin::Given;
use crate::process;
use crate::shard::journal::Journal;
use crate::sizes::Refusal;
use crate::verdict::{failed, halted, no_tests, took_nodes_down, undelivered};

const WARM_UP_TIME: Duration = Duration::from_secs(600);
/// After more than these in a row, a node leaves the round's items to the others.
pub(super) const MOST_FALSE_STARTS: usize = 2;

/// What the slots of a pool share.
pub(super) struct Common<'a> {
    pub(super) launch: &'a Launch<'a>,
    pub(super) schedule: &'a Schedule,
    pub(super) logs: &'a Logs,
    pub(super) journal: &'a Journal<'a>,
    pub(super) started: Instant,
    pub(super) pool: Waiting<'a>,
    pub(super) progress: Progress<'a>,
    /// The most GPUs that one machine had at the start.
    pub(super) largest: usize,
    pub(super) gpu_time: Mutex<GpuTime>,
    pub(super) warm: Option<Warm>,
    pub(super) claims: Claims,
    /// Why the last slot that left early did so.
    pub(super) lost_slot: Mutex<Option<Verdict>>,
    /// Whether an item that does not get as far as its tests is left for a later round. Only another
    /// node can show whether the item or the node is broken.
    pub(super) may_postpone: AtomicBool,
    pub(super) has_postponed: AtomicBool,
}

struct Shift<'s, 'a> {
    /// With the GPUs of its latest item.
    slot: Slot<'s>,
    common: &'s Common<'a>,
    station: Station<'s>,
    /// `None` where items run in the guard itself.
    place: Option<Workplace>,
    /// The phase's, or the one for the bench's warm interpreter.
    invocation: &'s Invocation,
    warm: Option<&'s Warm>,
}

impl Common<'_> {
    /// Returns each outcome with its item's index.
    pub(super) fn work(&self, slot: &Slot, meters: &mut Meters) -> Vec<(usize, ProcessOutcome)> {
        let (common, launch, mut done) = (self, self.launch, Vec::new());
        let station = Station {
            reports: ReportWatch::sharing(common.claims.clone()),
            has_neighbours: slot.has_neighbours,
            ..Station::new(launch, meters)
        };
        let invocation = &launch.run.invocation;
        let mut shift =
            Shift { slot: slot.clone(), common, station, place: None, invocation, warm: None };
        let is_suspect =
            || common.may_postpone.load(Relaxed) && slot.host.false_starts() > MOST_FALSE_STARTS;
        while common.pool.is_open(slot) && !is_suspect() {
            if let Err(why) = slot.check().and_then(|()| shift.get_ready()) {
                slot.give_up("item", &why, launch.step);
                *common.lost_slot.lock().unwrap_or_else(PoisonError::into_inner) = Some(why);
                break;
            }
            let Some(Turn { item, slot: held, cost }) = common.pool.next(slot) else { break };
            shift.move_to(held);
            let Some(outcome) = shift.run(item) else { continue };
            common.journal.add(&outcome);
            let mut gpu_time = common.gpu_time.lock().unwrap_or_else(PoisonError::into_inner);
            gpu_time.add(&item.label(), shift.slot.gpus().unwrap_or(0), cost, outcome.took);
            drop(gpu_time);
            shift.slot.review_cards(&outcome, launch);
            done.push((item.index, outcome));
        }
        common.pool.leave(slot);
        done
    }
}

impl<'s, 'a> Shift<'s, 'a> {
    /// Starts a worker, if the slot needs one and has none that lives.
    fn get_ready(&mut self) -> Result<(), Verdict> {
        let has_worker = self.place.as_ref().is_some_and(|place| place.loss().is_none());
        if has_worker || self.common.schedule.jobs.is_none() {
            return Ok(());
        }
        let place = Workplace::start(self.slot.host.node.as_ref(), self.common.launch.step)?;
        (self.station.seat, self.place) = (place.seat(), Some(place));
        self.warm_up();
        Ok(())
    }

    /// Imports may have seen the GPUs, so other ones need another warm interpreter.
    fn move_to(&mut self, held: Slot<'s>) {
        let has_moved = std::mem::replace(&mut self.slot, held).devices != self.slot.devices;
        let bench = self.place.as_ref().and_then(Workplace::bench);
        if let Some(bench) = bench.filter(|_| has_moved && self.warm.is_some()) {
            // If the worker is lost, the next start says so.
            let _ = bench.worker().stop_server(self.common.launch.step);
            self.warm_up();
        }
    }

    fn warm_up(&mut self) {
        let (common, launch, step) = (self.common, self.common.launch, self.common.launch.step);
        let Some(bench) = self.place.as_ref().and_then(Workplace::bench) else { return };
        (self.invocation, self.warm) = (&launch.run.invocation, None);
        if let Some(warm) = common.warm.as_ref().filter(|warm| warm.objection().is_none()) {
            let server = self.slot.with_cards(warm.server(launch, self.slot.number));
            let limits = launch.run.limits.process;
            let limit = limits.timeout.into_iter().chain(limits.idle_timeout).min();
            let limit = launch.deadline.cap(limit.unwrap_or(WARM_UP_TIME));
            match bench.worker().start_server(server, limit, step) {
                Ok(()) => (self.invocation, self.warm) = (&warm.invocation, Some(warm)),
                Err(error) if step.checkpoint().is_ok() => preload::run_cold(&error.said, step),
                Err(_) => {}
            }
        }
    }

    /// `None` if the item has gone back to the queue.
    fn run(&mut self, item: &'a Item) -> Option<ProcessOutcome> {
        let (common, number) = (self.common, self.slot.number);
        let (step, started) = (common.launch.step, common.started.elapsed());
        let announcement = common.progress.start(number, &item.label());
        if self.place.is_none() {
            step.say(&announcement);
        }
        let (schedule, name) = (common.schedule, item.text.to_string_lossy());
        let may_skip = schedule.may_skip.iter().any(|glob| glob.matches_test(&name));
        self.station.given = Given { gpus: self.slot.gpus(), may_skip, ..self.station.given };
        if schedule.ranks_follow_gpus {
            self.station.sought.to_mut().ranks = self.slot.ranks(schedule, common.launch);
        }
        let refusal = || item.need.as_ref()?.refusal(&name, common.largest, schedule);
        let refusal = item.skips_for.clone().map(Refusal::Skipped).or_else(refusal);
        let is_tried = refusal.is_none();
        let (mut outcome, log) = match refusal {
            Some(Refusal::Skipped(reason)) => (skipped(&reason), None),
            Some(Refusal::Failed(verdict)) => (ProcessOutcome::new(verdict), None),
            None => self.start_as_if_cold(item),
        };
        let went_down = self.station.went_down();
        if went_down {
            let has_failure = outcome.tally.as_ref().is_some_and(|it| it.counts.failed > 0);
            if !has_failure && common.pool.take_back(&self.slot, item) {
                self.show_void(item, "was lost", log.as_deref());
                return None;
            }
            outcome.verdict = match has_failure {
                true => failed(Reason::TestsFailed, "a test failed, and then its node was lost"),
                false => took_nodes_down(),
            };
        } else if is_tried && common.may_postpone.load(Relaxed) {
            let is_false = self.is_false_start(&outcome);
            self.slot.host.note_start(is_false);
            if is_false {
                common.pool.postpone(item);
                common.has_postponed.store(true, Relaxed);
                self.show_void(item, "did not start", log.as_deref());
                let (name, place) = (common.launch.name, self.slot.host.place());
                let (label, why) = (item.label(), &outcome.verdict.message);
                step.warn(&format!("{name}: {label} gets another try, after a failure before its tests{place}: {why}"));
                self.slot.review_cards(&outcome, common.launch);
                return None;
            }
        }
        if schedule.items_are_tests || may_skip {
            outcome.allow_skipping();
        }
        allow_deselecting(&mut outcome);
        outcome.excuse(&item.label(), &common.launch.run.evidence.quarantine);
        if let Some(loss) = self.place.as_ref().and_then(Workplace::loss).filter(|_| !went_down) {
            let advice = "look for what killed the worker, such as `pkill run-phase` in a test or the OOM killer";
            let unknown = "the item's result is unknown";
            outcome.verdict = halted(&loss.into(), Reason::NoEvidence, unknown, advice);
        }
        let is_green = outcome.verdict.state == State::Ok;
        if !is_green {
            outcome.verdict.message += &self.slot.host.place();
        }
        if !is_green && common.schedule.fails_fast {
            common.pool.close();
        }
        let title = || {
            let (start, took) = (common.progress.end(number, is_green), outcome.took);
            let (message, took) = (&outcome.verdict.message, duration::display(took));
            let place = if is_green { self.slot.host.place() } else { String::new() };
            format!("{start}: {message}{place} ({took})")
        };
        let print =
            |place: &Workplace| output::print(place.spool(), title, is_green, log.as_deref(), step);
        match self.place.as_ref().map(print) {
            Some(Err(error)) if is_green => outcome.verdict = undelivered(&error.to_string()),
            Some(_) => {}
            None => drop(common.progress.end(number, is_green)),
        }
        let item = Some(item.label().into_owned());
        Some(ProcessOutcome { item, slot: Some(number), started, ..outcome })
    }

    /// Whether the command failed before any test. A crash or a hang may be a test's doing.
    fn is_false_start(&self, outcome: &ProcessOutcome) -> bool {
        let Verdict { state, reason, .. } = &outcome.verdict;
        let is_plain = [Reason::CommandFailed, Reason::Infrastructure, Reason::CollectionError]
            .iter()
            .any(|it| it.name() == reason);
        let hides_its_tests =
            |seat: &Seat| seat.remains().lost_worker.is_some() && !seat.has_refused();
        let has_begun = outcome.last_test.is_some()
            || outcome.tally.as_ref().is_some_and(|it| it.counts.total() > 0)
            || outcome.logged_failures > 0
            || self.station.seat.as_deref().is_some_and(hides_its_tests)
            || outcome.retried.iter().any(|it| it != reason)
            // Where no test shows, only the shell's codes for a missing program do.
            || self.station.sought.no_tests
                && !matches!(outcome.exit, None | Some(Exit::Code(126 | 127)));
        matches!(state, State::Failed | State::QueryFailed) && is_plain && !has_begun
    }

    /// Prints a try that does not count.
    fn show_void(&self, item: &Item, what: &str, log: Option<&File>) {
        let Launch { name, step, .. } = *self.common.launch;
        self.common.progress.count(self.slot.number, None);
        let title =
            || format!("run-phase: {name}: {} {what}{}", item.label(), self.slot.host.place());
        // The next try has its own output, which decides.
        let _ = self.place.as_ref().map(|it| output::print(it.spool(), title, true, log, step));
    }

    /// Runs the item again, cold, if it has found that the warm interpreter would change its result.
    fn start_as_if_cold(&mut self, item: &Item) -> (ProcessOutcome, Option<Arc<File>>) {
        let (launch, step) = (self.common.launch, self.common.launch.step);
        let mut started = self.start(item);
        let bench = self.place.as_ref().and_then(Workplace::bench);
        if let Some((why, bench)) = self.warm.and_then(Warm::objection).zip(bench) {
            preload::run_cold(&why, step);
            // If the worker is lost, the next start says so.
            let _ = bench.worker().stop_server(step);
            let is_void = self.warm.take().is_some_and(|warm| warm.has_objected(self.slot.number));
            self.invocation = &launch.run.invocation;
            if is_void && step.checkpoint().is_ok() {
                // At worst, the void attempt's output is shown too.
                let _ = bench.spool().drain(step, |_| Ok(()));
                started = self.start(item);
            }
        }
        started.unwrap_or_else(|verdict| (ProcessOutcome::new(verdict), None))
    }

    /// Also returns the log that is still to get the output. An error is the verdict of an item that could not be started.
    fn start(&mut self, item: &Item) -> Result<(ProcessOutcome, Option<Arc<File>>), Verdict> {
        let launch = self.common.launch;
        let ports = ports::take_for(self.invocation, self.station.seat.as_deref(), launch.step)?;
        let values = Values::new(item, self.slot.number, ports.as_ref().map(|block| block.first))
            .with_gpus(self.slot.size(self.common.schedule));
        let own = self.invocation.filled_in(&values).map_err(|problem| {
            let message = format!("the item was not started: {problem}");
            Verdict::new(State::Failed, Reason::CommandFailed.name(), message)
                .advise("read the item from the variable CI_GUARDS_EACH there, or use {each.name}")
        })?;
        let log = self.common.logs.open(own.log.as_deref());
        let log = log.map_err(|verdict| Verdict { state: State::Failed, ..verdict })?;
        let program = || {
            let program = self.slot.with_cards(launch.program(&own));
            let program =
                values.variables().fold(program, |program, (name, value)| program.env(name, value));
            self.place.iter().fold(program, |program, place| place.assign(program))
        };
        let label = format!("{}: {}", launch.name, item.label());
        // In a log that running items share, their lines would mix. A pipe could hold up a cancel.
        let is_alone = !self.slot.has_neighbours && self.slot.host.node.is_none()
            || launch.run.invocation.shared_log().is_none();
        let is_file = |log: &File| matches!(log.metadata(), Ok(found) if found.is_file());
        let live = log.as_deref().filter(|log| self.place.is_none() || is_alone && is_file(log));
        let outcome =
            process::run(&mut self.station, &launch.run.retry, &label, &program, &own.junit, live);
        let is_written = live.is_some();
        Ok((outcome, log.filter(|_| !is_written)))
    }
}

/// A file that skipped itself when the tests were listed counts as one skip, as it does in pytest.
fn skipped(reason: &str) -> ProcessOutcome {
    let mut tally = Tally::default();
    tally.counts.skipped = 1;
    tally.explain_skips(reason, 1);
    ProcessOutcome { tally: Some(tally), ..ProcessOutcome::new(no_tests("it skipped itself")) }
}

/// An item has not gone missing if the user's own selection left all its tests out.
fn allow_deselecting(outcome: &mut ProcessOutcome) {
    let emptied = outcome.tally.as_ref().filter(|it| it.counts.total() == 0 && it.deselected > 0);
    if let (State::ConfirmedEmpty, Some(Tally { deselected, .. })) =
        (outcome.verdict.state, emptied)
    {
        outcome.verdict =
            Verdict::new(State::Ok, "tests-deselected", format!("{deselected} deselected"));
    }
}

//! One slot. It runs the command, and runs it again for as long as tests need a fresh process.

use std::fs::File;
use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use ci_guards_ci::Place;
use ci_guards_core::parallel::lock;
use ci_guards_core::{QueryError, State, Verdict, duration, text};
use ci_guards_diagnose::Reason;
use ci_guards_process::Program;

use super::board::{Board, Setting};
use super::ending::{is_explained, stacks_in, why_lost};
use super::shares::Shares;
use super::shift::{FORBIDDEN, POLL, Shift, Talk, Turn};
use super::stray;
use super::suite::file_of;
use super::trial::Trial;
use super::watch::{Cut, Watch};
use crate::attempt::{self, Station};
use crate::memory::Meters;
use crate::nodes::wire::Role;
use crate::observed::Observed;
use crate::outcome::ProcessOutcome;
use crate::placeholder::{NAMED, Values};
use crate::plugin::{self, Plugin, SlotOrders, captured};
use crate::pool::output;
use crate::pool::ports;
use crate::pool::slot::Slot;
use crate::pool::workplace::Workplace;
use crate::process;
use crate::queue::Errand;
use crate::sizes;
use crate::verdict::{failed, halted, red, took_nodes_down, undelivered};

/// What all slots use.
pub(super) struct Crew<'c, 'a> {
    pub(super) setting: Setting<'a>,
    pub(super) board: &'c Mutex<Board<'a>>,
    pub(super) plugin: &'c Plugin,
    pub(super) shares: &'c Shares,
    /// The command has turned out to replace PYTHONPATH.
    pub(super) needs_option: AtomicBool,
    pub(super) log: Option<&'c File>,
}

fn broken_host(what: &str, error: impl ToString) -> Verdict {
    red(State::QueryFailed, Reason::Infrastructure, format!("{what}: {}", error.to_string()))
}

impl<'a> Crew<'_, 'a> {
    pub(super) fn work(&self, slot: &Slot, meters: &mut Meters) {
        let Err(why) = self.work_until_lost(slot, meters) else { return };
        let mut board = lock(self.board);
        board.queue.lose(slot.number);
        if board.is_open() {
            slot.give_up("test", &why.verdict, self.setting.launch.step);
        }
        board.processes.lost_slot = Some(why);
    }

    fn work_until_lost(&self, slot: &Slot, meters: &mut Meters) -> Result<(), ProcessOutcome> {
        let (launch, retry) = (self.setting.launch, &self.setting.launch.run.retry);
        let mut station =
            Station { has_neighbours: slot.has_neighbours, ..Station::new(launch, meters) };
        let (mut is_first, mut false_starts) = (true, 0);
        while let Some(errand) = self.await_errand(slot, std::mem::take(&mut is_first))? {
            let board = lock(self.board);
            let (owed, tries) = match errand {
                Errand::Retry(id) => (Some(id), board.tries(id)),
                Errand::Tests => (None, false_starts),
            };
            let slot = &slot.on(&board.queue.floor);
            drop(board);
            let shift = || Shift::new(self.setting, self.board, slot, owed);
            // A cancel shows again before the next test.
            let _ = launch.step.sleep(launch.deadline.cap(retry.pause_after(tries)));
            let result = self.run_process(slot, &mut station, &shift());
            let mut board = lock(self.board);
            board.processes.alive -= 1;
            board.queue.floor.keep_only(slot.number, &slot.host.cards.usable());
            board.queue.end(slot.number);
            board.processes.closing.take_if(|closing| *closing == slot.number);
            let Err((outcome, observed)) = result else {
                false_starts = 0;
                continue;
            };
            let label = format!("{}: {}", launch.name, slot.name());
            if false_starts >= retry.most
                || slot.host.is_lost()
                || !process::may_retry(
                    &outcome,
                    &observed.matches,
                    &retry.reasons,
                    &label,
                    launch.step,
                )
            {
                return Err(outcome);
            }
            board.retried.push(outcome.verdict.reason);
            (is_first, false_starts) = (true, false_starts + 1);
        }
        Ok(())
    }

    /// Waits for GPUs, and while other slots may still give tests back.
    fn await_errand(&self, slot: &Slot, is_first: bool) -> Result<Option<Errand>, ProcessOutcome> {
        loop {
            // Before the slot takes on any duty.
            if slot.host.is_lost() {
                slot.check().map_err(ProcessOutcome::new)?;
            }
            let mut board = lock(self.board);
            // The process that was to write the whole coverage data has crashed.
            let must_gather = board.has_coverage()
                && board.ledger.due == 0
                && board.processes.alive == 0
                && !std::mem::replace(&mut board.processes.has_gathered, true);
            let is_over = board.is_through() || self.setting.each.schedule.lists;
            if !board.is_open() || is_over && !is_first && !must_gather {
                return Ok(None);
            }
            slot.check().map_err(ProcessOutcome::new)?;
            let (start_up, now) = (board.processes.start_up.as_secs_f64(), board.now());
            let queue = &mut board.queue;
            let must_start = must_gather || is_first && queue.is_unsized();
            let errand = queue.start(slot.number, start_up, now);
            match errand.or_else(|| must_start.then(|| queue.open(slot.number))?) {
                Some(errand) => {
                    board.processes.alive += 1;
                    return Ok(Some(errand));
                }
                None if is_over => return Ok(None),
                None => board
                    .queue
                    .stranded()
                    .into_iter()
                    .for_each(|it| board.halt(sizes::stranded(it))),
            }
            drop(board);
            std::thread::sleep(POLL);
        }
    }

    /// An error is of a process that did not get as far as its tests.
    fn run_process(
        &self,
        slot: &Slot,
        station: &mut Station,
        shift: &Shift<'_, 'a>,
    ) -> Result<(), (ProcessOutcome, Observed)> {
        let (launch, step) = (self.setting.launch, self.setting.launch.step);
        let label = format!("{}: {}", launch.name, slot.name());
        let by_option = self.needs_option.load(Relaxed);
        let ran = self.supervise(slot, station, shift, by_option);
        if matches!(&ran, Ok((_, Ok(it), _)) if !by_option && shift.talk().joined == 0 && plugin::was_not_found(&it.kept_output))
        {
            self.needs_option.store(true, Relaxed);
            shift.talk().broken = None;
            return self.run_process(slot, station, shift);
        }
        let (talk, turn) = shift.leave();
        let captured = match station.seat.as_deref() {
            Some(seat) => std::mem::take(&mut seat.remains().captured),
            None => captured::take(self.plugin.folder(), slot.number),
        };
        let (place, observed, cut) =
            ran.map_err(|why| (ProcessOutcome::new(why), Observed::default()))?;
        let went_down = station.went_down();
        let (mut outcome, observed) = match observed {
            Ok(observed) => (process::conclude_command(&observed, &label, step), observed),
            Err(error) => (ProcessOutcome::new(lost(&error, &place)), Observed::default()),
        };
        let has_started = talk.collected >= shift.ranks;
        let is_cancelled = outcome.verdict.is_interrupted();
        let is_sound = turn.is_none() && !went_down && is_explained(&talk, &outcome, cut);
        if !has_started && !is_cancelled {
            self.explain_false_start(&talk, shift.ranks, &mut outcome, &observed);
        }
        let title = || {
            let (tests, took) =
                (text::count(talk.ran, "test"), duration::display(shift.started.elapsed()));
            format!("run-phase: {label} ran {tests} ({took})")
        };
        let is_listed = has_started && self.setting.each.schedule.lists && !talk.has_failure;
        let printed = if is_listed {
            Ok(())
        } else {
            output::print(place.spool(), title, is_sound, self.log, step)
        };
        if talk.is_spent || !is_sound || !outcome.survivors.is_empty() {
            slot.review_cards(&outcome, launch);
        }

        if observed.matches.has_forbidden() {
            self.setting.journal.add_trouble(FORBIDDEN);
        }
        let mut board = lock(self.board);
        let all = &mut board.processes;
        all.logged_failures = all.logged_failures.saturating_add(observed.logged_failures());
        all.survivors.extend(outcome.survivors.iter().cloned());
        all.matches.merge(observed.matches.clone());
        if let Err(error) = printed {
            all.trouble.get_or_insert(ProcessOutcome::new(undelivered(&error.to_string())));
        }
        match turn {
            Some(turn) if went_down && !board.take_back(slot.number, turn.id) => {
                let (id, since) = (turn.id, turn.since);
                let trial = self.crashed(&board, turn, took_nodes_down(), observed);
                board.settle(slot.number, id, since, trial);
            }
            _ if went_down => {}
            _ if !has_started => return Err((outcome, observed)),
            _ if is_sound || is_cancelled || board.is_aborted => {}
            Some(turn) => {
                let (id, since) = (turn.id, turn.since);
                let words = talk.last_words.filter(|_| observed.ended.stopped.is_none());
                // `pytest.exit` ends the whole suite, as it does in one pytest.
                if let Some(words) = words.as_ref().filter(|words| words.contains("stopped early"))
                {
                    board.halt(failed(Reason::TestsFailed, words));
                }
                let verdict = words.map_or_else(
                    || why_lost(outcome, &observed, cut),
                    |it| failed(Reason::TestsFailed, it),
                );
                let mut trial = self.crashed(&board, turn, verdict, observed);
                trial.text.extend(captured.iter().flat_map(|section| ["\n", section]));
                board.note_survival(Some(id), true);
                board.settle(slot.number, id, since, trial);
            }
            None => {
                if outcome.verdict.state == State::Ok {
                    let message = "pytest ended between two tests, and the command exited 0";
                    outcome.verdict =
                        Verdict::new(State::QueryFailed, Reason::NoEvidence.name(), message);
                }
                outcome.verdict.message =
                    format!("{}, outside any test: {}", slot.name(), outcome.verdict.message);
                board.note_survival(None, true);
                self.setting.journal.add_trouble(&outcome.verdict.message);
                board.processes.trouble.get_or_insert(outcome);
            }
        }
        Ok(())
    }

    /// An error says why no process was started.
    #[expect(clippy::type_complexity, reason = "it has one caller")]
    fn supervise(
        &self,
        slot: &Slot,
        station: &mut Station,
        shift: &Shift<'_, 'a>,
        by_option: bool,
    ) -> Result<(Workplace, Result<Observed, QueryError>, Option<Cut>), Verdict> {
        let (launch, number) = (self.setting.launch, slot.number);
        let place = Workplace::start(slot.host.node.as_ref(), launch.step)?;
        station.seat = place.seat();
        let listener = self
            .plugin
            .listen(number)
            .map_err(|error| broken_host("could not open the queue", error))?;
        let ports = ports::take_for(&launch.run.invocation, station.seat.as_deref(), launch.step)?;
        let mut program = self.program(slot, ports.as_ref().map(|block| block.first))?;
        let orders = SlotOrders {
            slot: number,
            by_option,
            shares: self.shares.folder.clone(),
            tells_output: station.given.tells_output,
            only_lists: self.setting.each.schedule.lists,
        };
        match &place {
            Workplace::Here(bench) => {
                program = bench.assign(self.plugin.taking_tests(program, &orders))
            }
            Workplace::There(seat) => {
                seat.cast(Role::TakingTests(
                    orders,
                    captured::socket(self.plugin.folder(), number),
                ));
            }
        }
        let watch = Watch::new(shift, self.board, self.setting.each.schedule.test_timeout);
        let run = || attempt::watch(station, program, &[], None, Some(&watch));
        let (observed, cut) = watch.during(&listener, run);
        Ok((place, observed, cut))
    }

    fn program(&self, slot: &Slot, port: Option<u16>) -> Result<Program, Verdict> {
        let (launch, values) = (
            self.setting.launch,
            Values::of_slot(slot.number, port).with_gpus(slot.size(&self.setting.each.schedule)),
        );
        let invocation = &launch.run.invocation;
        let own = invocation.holds_any(&NAMED).then(|| invocation.filled_in(&values)).transpose();
        let own = own.map_err(|problem| failed(Reason::CommandFailed, problem))?;
        let program = slot.with_cards(launch.program(own.as_ref().unwrap_or(invocation)));
        Ok(values.named().fold(program, |program, (name, value)| program.env(name, value)))
    }

    /// A command that exits 0, or whose pytest cannot import the plugin, would do so in every slot.
    fn explain_false_start(
        &self,
        talk: &Talk,
        ranks: usize,
        outcome: &mut ProcessOutcome,
        observed: &Observed,
    ) {
        let is_silent = outcome.verdict.state == State::Ok;
        if talk.joined == 0 && (is_silent || plugin::was_not_found(&observed.kept_output)) {
            outcome.verdict = stray::verdict();
            lock(self.board).halt(stray::verdict());
        } else if is_silent {
            let message = format!(
                "{} of {} collected tests, and the command exited 0",
                talk.collected,
                text::count(ranks, "pytest session")
            );
            outcome.verdict = Verdict::new(State::QueryFailed, Reason::NoEvidence.name(), message)
                .quote("the end of the output", &observed.last_lines);
        }
    }

    /// The trial of the test during which the process ended.
    fn crashed(&self, board: &Board, turn: Turn, verdict: Verdict, observed: Observed) -> Trial {
        let name = board.suite.name(turn.id);
        let line = board.collected.as_ref().and_then(|(it, _)| it.lines.get(turn.id).copied());
        let place = Place::new(file_of(name), line);
        let mut trial = Trial::lost(name, Some(place), verdict, turn.since.elapsed());
        // One rank's failure is often why another hangs.
        let before = turn.failing.map(|first| first.text.trim_end().to_owned());
        let parts = before.into_iter().chain([trial.text]).chain(stacks_in(&observed.kept_output));
        trial.text = Vec::from_iter(parts).join("\n\n");
        Trial { matches: observed.matches, ..trial }
    }
}

fn lost(error: &QueryError, place: &Workplace) -> Verdict {
    let Some(loss) = place.loss() else { return process::not_started(error) };
    let advice =
        "look for what killed the worker, such as `pkill run-phase` in a test or the OOM killer";
    halted(&loss.into(), Reason::NoEvidence, "the result is unknown", advice)
}

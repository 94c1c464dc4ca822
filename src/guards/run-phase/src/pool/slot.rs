//! One place in the pool. It takes items from the queue until none is left or its GPU fails.

use std::ffi::OsString;
use std::fs::File;
use std::sync::Arc;
use std::time::{Duration, Instant};

use ci_guards_core::{QueryError, State, duration};
use ci_guards_diagnose::Reason;
use ci_guards_gpu::Device;
use ci_guards_process::Program;
use ci_guards_process::supervise::Worker;
use ci_guards_step::Step;

use super::cards::Cards;
use super::output::{self, Printer};
use super::ports::{Block, Ports};
use super::preload::{self, Warm};
use super::progress::Progress;
use super::queue::Queue;
use crate::args::Phase;
use crate::attempt::Meters;
use crate::evidence::reports::Claims;
use crate::item::Item;
use crate::launch::Launch;
use crate::outcome::ProcessOutcome;
use crate::placeholder::Values;
use crate::process::Process;
use crate::verdict::Verdict;

const WARM_UP_TIME: Duration = Duration::from_secs(600);

/// What the slots of a pool share.
pub(super) struct Common<'a> {
    pub(super) launch: &'a Launch<'a>,
    pub(super) step: &'a Step,
    pub(super) started: Instant,
    pub(super) queue: Queue<'a>,
    pub(super) progress: Progress<'a>,
    pub(super) cards: Cards,
    pub(super) warm: Option<Warm>,
    pub(super) claims: Claims,
    pub(super) ports: Ports,
    pub(super) printer: Printer,
}

pub(super) struct Slot {
    pub(super) number: usize,
    /// `None` leaves the GPUs as the step has them.
    pub(super) devices: Option<Vec<Device>>,
    pub(super) has_neighbours: bool,
}

/// A slot's worker process, and the file that takes its output.
struct Bench {
    worker: Arc<Worker>,
    spool: File,
    is_warm: bool,
}

impl Slot {
    /// The only slot, with every working GPU.
    pub(super) fn alone(common: &Common) -> Self {
        let devices = common.launch.phase.settings.cards_each().map(|_| common.cards.usable());
        Self { number: 0, devices, has_neighbours: false }
    }

    /// Returns each outcome with its item's index.
    pub(super) fn work(
        &self,
        common: &Common,
        meters: &mut Meters,
    ) -> Vec<(usize, ProcessOutcome)> {
        let mut done = Vec::new();
        if let Err(why) = self.take_items(common, meters, &mut done) {
            common
                .step
                .warn(&format!("slot {} takes no further item: {}", self.number, why.message));
            common.queue.note_lost_slot(why);
        }
        done
    }

    fn take_items(
        &self,
        common: &Common,
        meters: &mut Meters,
        done: &mut Vec<(usize, ProcessOutcome)>,
    ) -> Result<(), Verdict> {
        let (settings, step) = (&common.launch.phase.settings, common.step);
        let mut bench: Option<Bench> = None;
        while common.queue.is_open(step) {
            self.check_cards(common)?;
            if settings.is_pooled()
                && bench.as_ref().is_none_or(|bench| bench.worker.loss().is_some())
            {
                let started = self.start_bench(common).map_err(|error| {
                    let message = format!("could not start a worker: {}", error.in_full());
                    Verdict::red(State::QueryFailed, Reason::Infrastructure, message)
                })?;
                bench = Some(started);
            }
            let Some(item) = common.queue.next(step) else { break };
            let outcome = self.run(item, bench.as_ref(), meters, common);
            if let Some(devices) = &self.devices {
                if !outcome.survivors.is_empty() {
                    common.cards.retire(devices);
                }
                common.cards.probe(outcome.verdict.state != State::Ok, settings, step);
            }
            done.push((item.index, outcome));
        }
        Ok(())
    }

    fn check_cards(&self, common: &Common) -> Result<(), Verdict> {
        let problem = match &self.devices {
            Some(none) if none.is_empty() => Some("no GPU is left".to_owned()),
            Some(devices) => common.cards.first_failed(devices).map(|device| {
                format!("{device} has failed, or is held by a process that could not be killed")
            }),
            None => None,
        };
        problem.map_or(Ok(()), |problem| {
            Err(Verdict::red(State::Failed, Reason::Infrastructure, problem))
        })
    }

    fn start_bench(&self, common: &Common) -> Result<Bench, QueryError> {
        let (phase, step) = (common.launch.phase, common.step);
        let spool = output::new_spool()?;
        let worker = Arc::new(Worker::start(&spool, step)?);
        let warmed = common.warm.as_ref().map(|warm| {
            let server = self.with_cards(common.launch.prepare(warm.server(), phase));
            worker.start_server(server, phase.within_deadline(WARM_UP_TIME), step)
        });
        if let (Some(Err(error)), Ok(())) = (&warmed, step.checkpoint()) {
            preload::run_cold(&error.said, step);
        }
        Ok(Bench { worker, spool, is_warm: matches!(warmed, Some(Ok(()))) })
    }

    fn run(
        &self,
        item: &Item,
        bench: Option<&Bench>,
        meters: &mut Meters,
        common: &Common,
    ) -> ProcessOutcome {
        let (step, started) = (common.step, common.started.elapsed());
        let announcement = common.progress.start(self.number, &item.label());
        if bench.is_none() {
            step.say(&announcement);
        }
        let (mut outcome, log) = match self.start(item, bench, meters, common) {
            Ok(ran) => ran,
            Err(verdict) => (ProcessOutcome::new(verdict), None),
        };
        if item.is_among(&common.launch.phase.settings.may_skip) {
            outcome.allow_skipping();
        }
        if let Some(loss) = bench.and_then(|bench| bench.worker.loss()) {
            outcome.verdict = Verdict::halted(&loss.into(), Reason::NoEvidence, "the item's result is unknown")
                .advise("look for what killed the worker, such as `pkill run-phase` in a test or the OOM killer");
        }
        let is_green = outcome.verdict.state == State::Ok;
        if !is_green {
            common.queue.note_failure();
        }
        let title = || {
            format!(
                "{}: {} ({})",
                common.progress.end(self.number, is_green),
                outcome.verdict.message,
                duration::display(outcome.took)
            )
        };
        match bench
            .map(|bench| common.printer.print(title, is_green, &bench.spool, log.as_deref(), step))
        {
            Some(Err(error)) if is_green => {
                outcome.verdict = Verdict::undelivered(&error.to_string())
            }
            Some(_) => {}
            None => drop(common.progress.end(self.number, is_green)),
        }
        ProcessOutcome {
            item: Some(item.label().into_owned()),
            slot: Some(self.number),
            started,
            ..outcome
        }
    }

    /// Also returns the item's log. An error is the verdict of an item that could not be started.
    fn start(
        &self,
        item: &Item,
        bench: Option<&Bench>,
        meters: &mut Meters,
        common: &Common,
    ) -> Result<(ProcessOutcome, Option<Arc<File>>), Verdict> {
        let (launch, step) = (common.launch, common.step);
        let ports = self.take_ports(common)?;
        let values = Values::new(item, self.number, ports.as_ref().map(|block| block.first));
        let unfit = |problem| {
            Verdict::red(
                State::Failed,
                Reason::CommandFailed,
                format!("the item was not started: {problem}"),
            )
            .advise("read the item from the variable CI_GUARDS_EACH there, or use {each.name}")
        };
        let command: &[OsString] = match (&common.warm, bench) {
            (Some(warm), Some(Bench { is_warm: true, .. })) => &warm.command,
            _ => &launch.phase.settings.command,
        };
        let command = values.in_command(command).map_err(unfit)?;
        let settings = launch.phase.settings.filled_in(&values).map_err(unfit)?;
        let phase = Phase { settings, has_neighbours: self.has_neighbours, ..launch.phase.clone() };
        let log = launch
            .open_log(&phase)
            .map_err(|verdict| Verdict { state: State::Failed, ..verdict })?;

        let program = || {
            let program = self
                .with_cards(launch.prepare(Program::new(&command[0]).args(&command[1..]), &phase));
            let program =
                values.variables().fold(program, |program, (name, value)| program.env(name, value));
            bench
                .into_iter()
                .fold(program, |program, bench| program.in_worker(bench.worker.clone()))
        };
        let live_log = log.as_deref().filter(|_| bench.is_none());
        let outcome =
            Process { phase: &phase, log: live_log, step }.run(&program, Some(&item.text), meters);
        Ok((outcome, log))
    }

    fn take_ports(&self, common: &Common) -> Result<Option<Block>, Verdict> {
        common.ports.take().map(Some).or_else(|error| {
            let error = QueryError::new(
                "the ports",
                ci_guards_core::Fault::Unavailable(error.to_string()),
                "",
            );
            if common.launch.phase.settings.names_port() {
                return Err(Verdict::halted(
                    &error.into(),
                    Reason::Infrastructure,
                    "the item was not started",
                ));
            }
            common.step.degrade("which ports are free", &error, "CI_GUARDS_PORT is not set");
            Ok(None)
        })
    }

    fn with_cards(&self, program: Program) -> Program {
        let variables = self.devices.iter().flat_map(|devices| ci_guards_gpu::only(devices));
        variables.fold(program, |program, (name, value)| program.env(name, value))
    }
}

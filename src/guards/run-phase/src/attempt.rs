//! Runs one process once, and gathers all that can be known about it.

use std::borrow::Cow;
use std::fs::File;
use std::io::Write;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, PoisonError};
use std::time::{Duration, Instant};

use ci_guards_core::parallel::lock;
use ci_guards_core::{QueryError, duration};
use ci_guards_memory::{Kernel, Oom};
use ci_guards_process::Program;
use ci_guards_process::containers::{self, Started};
use ci_guards_process::supervise::{Exit, Limits, Tree, Watcher};
use ci_guards_runners::Outcome;
use ci_guards_step::Step;

use crate::evidence::Hints;
use crate::evidence::console::{self, Console};
use crate::evidence::reports::ReportWatch;
use crate::glob::Glob;
use crate::launch::{Deadline, Launch};
use crate::logs;
use crate::memory::{Meters, Usage, of_limit, sample_interval};
use crate::nodes::seat::Seat;
use crate::nodes::wire::Role;
use crate::observed::Observed;
use crate::patterns::Matches;
use crate::plan;
use crate::plugin::{self, Given, Plugin};
use crate::sizes;

const FIRST_SAMPLE: Duration = Duration::from_millis(40);

/// A place where a phase's processes run one after another.
pub(crate) struct Station<'a> {
    pub(crate) phase: &'a str,
    pub(crate) limits: &'a plan::Limits,
    pub(crate) sought: Cow<'a, plan::Evidence>,
    pub(crate) deadline: Deadline,
    pub(crate) step: &'a Step,
    pub(crate) meters: &'a mut Meters,
    pub(crate) reports: ReportWatch,
    /// Whether other items run in the same cgroup at the same time.
    pub(crate) has_neighbours: bool,
    /// Unpacked for the first process that needs it.
    pub(crate) plugin: Option<Plugin>,
    pub(crate) given: Given,
    /// Where the processes run on another node, whose agent loads the plugin.
    pub(crate) seat: Option<Arc<Seat>>,
}

impl<'a> Station<'a> {
    pub(crate) fn new(launch: &Launch<'a>, meters: &'a mut Meters) -> Self {
        let Launch { name: phase, run, deadline, step, .. } = *launch;
        let (limits, sought, reports) =
            (&run.limits, Cow::Borrowed(&run.evidence), ReportWatch::default());
        let (has_neighbours, plugin, seat) = Default::default();
        let given = Given { tells_output: run.evidence.patterns.has_demands(), ..Given::default() };
        Self {
            phase,
            limits,
            sought,
            deadline,
            step,
            meters,
            reports,
            has_neighbours,
            plugin,
            given,
            seat,
        }
    }

    /// Returns whether all were seen gone.
    pub(crate) fn remove_containers(&self, all: &[Started]) -> bool {
        match &self.seat {
            Some(seat) => seat.remove_containers(all, self.step),
            None => containers::remove(all, self.step),
        }
    }

    pub(crate) fn went_down(&self) -> bool {
        self.seat.as_deref().is_some_and(Seat::went_down)
    }

    /// Without the plugin, the log decides.
    fn load_plugin(&mut self, program: Program) -> Program {
        if let Some(seat) = &self.seat {
            seat.cast(match &self.sought {
                sought if sought.no_tests => Role::Untouched,
                sought if sought.no_plugin => Role::Absent,
                _ => Role::Recording(self.given),
            });
        }
        if self.sought.no_tests || self.seat.is_some() {
            return program;
        }
        if !self.sought.no_plugin && !self.plugin.as_ref().is_some_and(Plugin::is_there) {
            match Plugin::unpack() {
                Ok(plugin) => self.plugin = Some(plugin),
                Err(error) => self.step.trace(|| format!("no plugin for pytest: {error}")),
            }
        }
        match &self.plugin {
            Some(plugin) => plugin.recording(program, self.given),
            None => plugin::without(program),
        }
    }
}

pub(crate) fn run(
    station: &mut Station,
    program: Program,
    junit: &[Glob],
    log: Option<&File>,
) -> Result<Observed, QueryError> {
    let program = station.load_plugin(program);
    let observed = watch(station, program, junit, log, None);
    let mut captured = Matches::default();
    let see =
        &mut |text: &str| captured.search_demands(&station.sought.patterns, text.as_bytes(), 0);
    let (recorded, has_unheeded_marks) = match (&station.seat, &station.plugin) {
        (Some(seat), _) => (seat.take_runs(see), seat.remains().has_unheeded_marks),
        (None, Some(plugin)) => (plugin.take_runs(see), plugin.has_unheeded_marks()),
        (None, None) => Default::default(),
    };
    if has_unheeded_marks {
        station.step.warn(sizes::UNHEEDED);
    }
    let mut observed = observed?;
    observed.matches.merge(captured);
    let tests = recorded.runs.iter().flat_map(|run| &run.tests.named);
    let mut running = tests.filter(|test| test.outcome == Outcome::Unfinished);
    let last_test = running.next().map(|test| test.name.clone()).or(observed.last_test);
    Ok(Observed { recorded, last_test, ..observed })
}

/// Sees a process's output as it comes, and can end the process as a time-out does.
pub(crate) trait Overseer: Sync {
    fn see(&self, output: &[u8]);

    fn wants_stop(&self) -> bool;
}

/// As [`run`], for a program that has its plugin already.
pub(crate) fn watch(
    station: &mut Station,
    program: Program,
    junit: &[Glob],
    log: Option<&File>,
    overseer: Option<&dyn Overseer>,
) -> Result<Observed, QueryError> {
    let (step, meters, limits) = (station.step, &mut *station.meters, station.limits.process);
    let timeout = limits.timeout.into_iter().chain(station.deadline.left()).min();
    let limits = Limits { timeout, ..limits };

    station.reports.before_start(junit);
    let kills = meters.kernel.kills();
    let now = Instant::now();
    let is_ending = AtomicBool::new(false);
    let watch = Watch {
        overseer,
        is_ending: &is_ending,
        phase: station.phase,
        heartbeat: station.limits.heartbeat,
        step,
        kernel: &meters.kernel,
        started: now,
        consoles: [(); 2].map(|()| Mutex::new(Console::new(&station.sought))),
        log: Mutex::new(log),
        pulse: Mutex::new(Pulse {
            usage: &mut meters.usage,
            bytes: 0,
            next_sample: now + FIRST_SAMPLE,
            last_heartbeat: now,
        }),
    };
    let ended = meters.gpus.during(step, &is_ending, || match &station.seat {
        Some(seat) => seat.supervise(program, step, limits, &watch),
        None => program.supervise(step, limits, &watch),
    })?;
    let consoles =
        watch.consoles.map(|console| console.into_inner().unwrap_or_else(PoisonError::into_inner));
    let transcript = console::transcript(consoles);
    meters.usage.raise_peak(ended.largest_rss_bytes);
    // The counter is the whole cgroup's, so beside other items it explains only a SIGKILL.
    let was_killed =
        ended.stopped.is_none() && matches!(ended.exit, Some(Exit::Signal(9) | Exit::Code(137)));
    let oom = match &station.seat {
        _ if station.has_neighbours && !was_killed => Oom::None,
        Some(seat) => seat.remains().oom,
        None => meters.kernel.kills().since(kills),
    };

    let mut observed = Observed { ended, oom, ..transcript };
    if !junit.is_empty() {
        let reports = station.reports.read_new(&Hints::of(&observed.console));
        (observed.reports, observed.report_files) = (Some(reports.evidence), reports.files);
    }
    Ok(observed)
}

struct Watch<'a> {
    overseer: Option<&'a dyn Overseer>,
    is_ending: &'a AtomicBool,
    phase: &'a str,
    heartbeat: Duration,
    step: &'a Step,
    kernel: &'a Kernel,
    started: Instant,
    consoles: [Mutex<Console<'a>>; 2],
    log: Mutex<Option<&'a File>>,
    pulse: Mutex<Pulse<'a>>,
}

struct Pulse<'a> {
    usage: &'a mut Usage,
    bytes: u64,
    next_sample: Instant,
    last_heartbeat: Instant,
}

impl Watcher for Watch<'_> {
    fn output(&self, pipe: usize, bytes: &[u8]) {
        let mut log = lock(&self.log);
        if let Some(Err(error)) = log.map(|mut file| file.write_all(bytes)) {
            *log = None;
            logs::note_failure(&error, self.step);
        }
        drop(log);
        self.overseer.iter().for_each(|overseer| overseer.see(bytes));
        lock(&self.consoles[pipe]).push(bytes, self.started.elapsed());
    }

    fn wants_stop(&self) -> bool {
        self.overseer.is_some_and(Overseer::wants_stop)
    }

    fn ending(&self) {
        self.is_ending.store(true, Ordering::Relaxed);
    }

    fn tick(&self, silence: Duration, tree: &Tree) {
        let (mut pulse, now) = (lock(&self.pulse), Instant::now());
        if now >= pulse.next_sample {
            let members = tree.members();
            let bytes = members.iter().map(|member| member.rss_bytes).sum();
            let swap = members
                .iter()
                .filter_map(|member| self.kernel.swap_of(member.pid))
                .reduce(|a, b| a + b);
            pulse.usage.add_sample(bytes);
            pulse.usage.peak_swap_bytes = pulse.usage.peak_swap_bytes.max(swap);
            (pulse.bytes, pulse.next_sample) = (bytes, now + sample_interval(now.elapsed()));
        }
        let interval = self.heartbeat;
        if silence >= interval && pulse.last_heartbeat.elapsed() >= interval {
            pulse.last_heartbeat = now;
            self.heartbeat(silence, pulse.bytes);
        }
    }
}

impl Watch<'_> {
    /// If the whole cgroup is killed, this line is the last record of its memory use.
    fn heartbeat(&self, silence: Duration, bytes: u64) {
        let memory = of_limit(Some(bytes), self.kernel.limit_bytes());
        let last_test = self.consoles.iter().find_map(|console| lock(console).last_test());
        let last_test = last_test.map_or_else(String::new, |name| format!("; last seen: {name}"));
        let (name, silence) = (self.phase, duration::display(silence));
        self.step.say(&format!(
            "run-phase: {name}: no output for {silence}; memory {memory}{last_test}"
        ));
    }
}

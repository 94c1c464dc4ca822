//! Runs one process once, and gathers all that can be known about it.

use std::fs::File;
use std::io::Write;
use std::path::PathBuf;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use ci_guards_core::{QueryError, duration, text};
use ci_guards_memory::{Kernel, Oom};
use ci_guards_process::Program;
use ci_guards_process::supervise::{Ended, Exit, Limits, Tree, Watcher};
use ci_guards_step::Step;

use crate::args::Phase;
use crate::evidence::Evidence;
use crate::evidence::console::{self, Console, Matches};
use crate::evidence::reports::{Claims, ReportWatch};
use crate::logs;
use crate::memory::gpu::GpuPeaks;
use crate::memory::{Usage, sample_interval};
use crate::settings::{Gpus, Settings};

const FIRST_SAMPLE: Duration = Duration::from_millis(40);

#[derive(Debug, Default)]
pub(crate) struct Observed {
    pub(crate) ended: Ended,
    /// What the runners' closing lines say.
    pub(crate) console: Evidence,
    /// What the JUnit files say, if any were asked for.
    pub(crate) reports: Option<Evidence>,
    pub(crate) report_files: Vec<PathBuf>,
    pub(crate) matches: Matches,
    /// The end of the output, and the output around failed tests.
    pub(crate) kept_output: String,
    pub(crate) oom: Oom,
    pub(crate) last_test: Option<String>,
    pub(crate) last_lines: String,
}

/// The state that all processes of a phase share.
pub(crate) struct Meters {
    pub(crate) kernel: Kernel,
    pub(crate) usage: Usage,
    pub(crate) gpus: GpuPeaks,
    pub(crate) reports: ReportWatch,
}

impl Meters {
    pub(crate) fn of_phase(settings: &Settings) -> Self {
        let expects_gpus = settings.gpus.is_some() || settings.cards_each().is_some();
        let gpus = GpuPeaks::new(settings.gpus == Some(Gpus::Hidden), expects_gpus);
        Self { gpus, ..Self::of_slot(Claims::default()) }
    }

    /// Warns if a kernel file could not be read, since the report then lacks a figure.
    pub(crate) fn note_failures(&self, step: &Step) {
        let _limits = (self.kernel.limit_bytes(), self.kernel.swap_limit_bytes());
        if let Some(error) = self.kernel.take_failure() {
            step.degrade("the memory limits and OOM kills", &error, "they are reported as unknown");
        }
    }

    /// The phase samples the GPUs for all of its slots.
    pub(crate) fn of_slot(claims: Claims) -> Self {
        let (kernel, reports) = (Kernel::new("/proc".as_ref()), ReportWatch::sharing(claims));
        Self { kernel, usage: Usage::default(), gpus: GpuPeaks::new(true, false), reports }
    }
}

pub(crate) fn run(
    program: Program,
    phase: &Phase,
    log: Option<&File>,
    meters: &mut Meters,
    step: &Step,
) -> Result<Observed, QueryError> {
    let settings = &phase.settings;
    let limits = Limits {
        timeout: settings.timeout.map(|limit| phase.within_deadline(limit.0)).or(phase.time_left()),
        kill_after: settings.kill_after.map(|limit| limit.0),
        idle_timeout: settings.idle_timeout.map(|limit| limit.0),
        allow_daemons: settings.no_tests,
    };

    meters.reports.before_start(&settings.junit);
    let kills = meters.kernel.kills();
    let now = Instant::now();
    let is_ending = AtomicBool::new(false);
    let watch = Watch {
        is_ending: &is_ending,
        phase,
        step,
        kernel: &meters.kernel,
        started: now,
        consoles: [(); 2].map(|()| Mutex::new(Console::new(settings))),
        log: Mutex::new(log),
        pulse: Mutex::new(Pulse {
            usage: &mut meters.usage,
            bytes: 0,
            next_sample: now + FIRST_SAMPLE,
            last_heartbeat: now,
        }),
    };
    let ended = meters.gpus.during(step, &is_ending, || program.supervise(step, limits, &watch))?;
    let consoles =
        watch.consoles.map(|console| console.into_inner().unwrap_or_else(PoisonError::into_inner));
    let transcript = console::transcript(consoles);
    meters.usage.raise_peak(ended.largest_rss_bytes);
    // The counter is the whole cgroup's, so beside other items it explains only a SIGKILL.
    let was_killed =
        ended.stopped.is_none() && matches!(ended.exit, Some(Exit::Signal(9) | Exit::Code(137)));
    let oom = if phase.has_neighbours && !was_killed {
        Oom::None
    } else {
        meters.kernel.kills().since(kills)
    };

    let mut observed = Observed {
        ended,
        console: transcript.evidence,
        matches: transcript.matches,
        kept_output: transcript.kept,
        oom,
        last_test: transcript.last_test,
        last_lines: transcript.last_lines,
        ..Observed::default()
    };
    if !settings.junit.is_empty() {
        let reports = meters.reports.read_new(&observed.console.hints());
        (observed.reports, observed.report_files) = (Some(reports.evidence), reports.files);
    }
    Ok(observed)
}

struct Watch<'a> {
    is_ending: &'a AtomicBool,
    phase: &'a Phase,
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
        lock(&self.consoles[pipe]).push(bytes, self.started.elapsed());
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
        let interval = self.phase.settings.heartbeat();
        if silence >= interval && pulse.last_heartbeat.elapsed() >= interval {
            pulse.last_heartbeat = now;
            self.heartbeat(silence, pulse.bytes);
        }
    }
}

impl Watch<'_> {
    /// If the whole cgroup is killed, this line is the last record of its memory use.
    fn heartbeat(&self, silence: Duration, bytes: u64) {
        let limit = self
            .kernel
            .limit_bytes()
            .map_or_else(String::new, |limit| format!(" of {}", text::size(limit)));
        let last_test = self.consoles.iter().find_map(|console| lock(console).last_test());
        let last_test = last_test.map_or_else(String::new, |name| format!("; last seen: {name}"));
        let (name, silence, bytes) =
            (&self.phase.name, duration::display(silence), text::size(bytes));
        self.step.say(&format!(
            "run-phase: {name}: no output for {silence}; memory {bytes}{limit}{last_test}"
        ));
    }
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

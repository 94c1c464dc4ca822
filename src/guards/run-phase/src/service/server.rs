//! One running service. A worker supervises it, and so ends it even if the guard is killed.

use std::sync::{Arc, Mutex, PoisonError};
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use ci_guards_core::{Halt, QueryError, Signal, files};
use ci_guards_process::Program;
use ci_guards_process::pool::{Bench, Spool};
use ci_guards_process::proc::Process;
use ci_guards_process::supervise::{Ended, Limits, Unwatched};
use ci_guards_step::{Step, TICK};

use super::log::Log;
use super::ready::{Address, Sign};
use crate::pool::output;

const POLL: Duration = Duration::from_millis(80);

/// A service whose placeholders are filled in.
pub(super) struct Start {
    /// What messages call it.
    pub(super) label: String,
    /// A bash with the service's environment, which still lacks its script.
    pub(super) shell: Program,
    pub(super) words: Vec<String>,
    pub(super) signs: Vec<Sign>,
    pub(super) addresses: Vec<Address>,
}

pub(super) struct Server {
    pub(super) label: String,
    pub(super) addresses: Vec<Address>,
    pub(super) started: Instant,
    pub(super) is_ready: bool,
    pub(super) log: Log,
    pub(super) bench: Bench,
    /// Its own step, so that it can be stopped alone.
    step: Arc<Step>,
    root: Option<Process>,
    supervisor: Option<JoinHandle<Result<Ended, QueryError>>>,
    prober: JoinHandle<bool>,
    refusal: Arc<Mutex<Option<QueryError>>>,
}

impl Server {
    pub(super) fn start(start: Start, guard: &Step) -> Result<Self, QueryError> {
        let Start { label, shell, words, signs, addresses } = start;
        let folder = output::spool_folder();
        // The first line of its log tells its pid, so on a full disk it could never be seen to be ready.
        Spool::new(&folder)?.append(b"\n").map_err(|error| files::unreadable(&folder, error))?;
        let bench = Bench::start(&folder, guard)?;
        let spool = files::open(&bench.spool().path())?.or_missing(&bench.spool().path())?;
        let patterns = signs.iter().filter_map(|sign| match sign {
            Sign::Log(regex) => Some(regex.clone()),
            _ => None,
        });
        let log = Log::new(spool, patterns.collect());

        guard.trace(|| format!("start {label}: {}", words.join(" ")));
        let program = shell.clone().args([r#"echo $$; exec -- "$@""#, "service"]).args(words);
        let (program, step) = (bench.assign(program), Arc::new(Step::for_worker()));
        let own = step.clone();
        let supervisor =
            thread::spawn(move || program.supervise(&own, Limits::default(), &Unwatched));

        let refusal = Arc::new(Mutex::new(None));
        let (own, last) = (step.clone(), refusal.clone());
        let prober = thread::spawn(move || {
            signs.iter().all(|sign| {
                loop {
                    match sign.ask(&shell, &own) {
                        Ok(()) => break true,
                        Err(Halt::Query(error)) => {
                            *last.lock().unwrap_or_else(PoisonError::into_inner) = Some(error)
                        }
                        Err(_) => break false,
                    }
                    if own.sleep(POLL).is_err() {
                        break false;
                    }
                }
            })
        });
        let (started, supervisor) = (Instant::now(), Some(supervisor));
        Ok(Self {
            label,
            addresses,
            started,
            is_ready: false,
            log,
            bench,
            step,
            root: None,
            supervisor,
            prober,
            refusal,
        })
    }

    /// Reads its log, and tells whether its own process still runs. Its children may outlast that.
    pub(super) fn runs(&mut self) -> Result<bool, QueryError> {
        self.log.advance().map_err(|error| files::unreadable(&self.bench.spool().path(), error))?;
        let is_supervised = self.supervisor.as_ref().is_some_and(|thread| !thread.is_finished());
        let Some(pid) = self.log.pid.filter(|_| is_supervised) else { return Ok(is_supervised) };
        let now = Process::read(pid)?.found();
        Ok(now.is_some_and(|now| now.is_same(self.root.get_or_insert(now.clone()))))
    }

    /// Whether it has shown every sign.
    pub(super) fn answers(&self) -> bool {
        self.root.is_some() && self.prober.is_finished() && self.log.awaited.is_empty()
    }

    /// What it has yet to show.
    pub(super) fn lack(&self) -> String {
        let refusal = self.refusal.lock().unwrap_or_else(PoisonError::into_inner).clone();
        match (refusal.filter(|_| !self.prober.is_finished()), self.log.awaited.first()) {
            (Some(error), _) => error.in_full(),
            (None, Some(regex)) => format!("its log has no match for {regex}"),
            (None, None) => "its first probe has not answered".to_owned(),
        }
    }

    /// All of its processes, which its worker adopts.
    pub(super) fn processes(&self) -> Result<Vec<Process>, QueryError> {
        let worker = Vec::from_iter(self.root.iter().map(Process::parent_pid));
        Ok(Process::below(Process::all()?, &worker))
    }

    /// Starts to end it: SIGTERM for each of its processes, and then SIGKILL.
    pub(super) fn signal(&self) {
        self.step.signals.raise(Signal::Terminate);
    }

    /// Ends it, and tells how it ended. `meanwhile` is called every few dozen milliseconds.
    pub(super) fn stop(&mut self, guard: &Step, meanwhile: impl Fn()) -> Result<Ended, QueryError> {
        self.signal();
        let Some(supervisor) = self.supervisor.take() else { return Ok(Ended::default()) };
        while !supervisor.is_finished() {
            meanwhile();
            thread::sleep(TICK / 4);
        }
        let ended = supervisor.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic));
        guard.adopt(self.step.notes());
        while matches!(self.log.advance(), Ok(true)) && guard.signals.received().is_none() {}
        ended
    }
}

/// After a panic, the service must not run on.
impl Drop for Server {
    fn drop(&mut self) {
        self.signal();
    }
}

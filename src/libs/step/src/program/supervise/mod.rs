//! Runs the user's own command: its output passes through unchanged, and a time-out or cancel ends
//! its whole process tree.

mod pump;
mod tree;

use std::io::{self, IsTerminal};
use std::os::unix::process::CommandExt;
use std::thread;
use std::time::{Duration, Instant};

use rustix::process::Signal as Kill;
pub use tree::{Process, Tree};

use super::Program;
use crate::context::TICK;
use crate::{Fault, InnerResult, QueryError, Signal, Step, nested};
use pump::Flow;

/// How long a finished command's children get to flush and exit by themselves.
const LINGER: Duration = Duration::from_millis(500);
/// From the first signal to each next one, and to giving up: all inside the runners' 7.5 s.
const UNTIL_TERM: Duration = Duration::from_secs(2);
const UNTIL_KILL: Duration = Duration::from_secs(4);
const UNTIL_GIVING_UP: Duration = Duration::from_millis(5500);

#[derive(Debug, Clone, Copy, Default)]
#[non_exhaustive]
pub struct Limits {
    pub timeout: Option<Duration>,
    pub idle_timeout: Option<Duration>,
    /// Leave running what a successful command started in the background.
    pub allow_daemons: bool,
}

pub trait Watcher: Sync {
    /// Sees all output. `pipe` is 0, or 1 for a stderr that goes somewhere else than stdout.
    fn output(&self, pipe: usize, bytes: &[u8]);

    /// Called every few dozen milliseconds while the command runs.
    fn tick(&self, silence: Duration, tree: &Tree);

    /// The command has exited or is about to be ended. Queries must stop now: while one runs, the
    /// guard cannot tell that it has no other children.
    fn ending(&self);

    /// Once this is true, the command is ended as at a time-out.
    fn wants_stop(&self) -> bool {
        false
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Exit {
    Code(i32),
    Signal(i32),
}

/// Why the guard ended the command.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Stopped {
    Timeout(Duration),
    Idle(Duration),
    Cancelled(Signal),
}

#[derive(Debug, Clone, Default)]
#[non_exhaustive]
pub struct Ended {
    /// `None` if the command could not be ended.
    pub exit: Option<Exit>,
    pub stopped: Option<Stopped>,
    /// What was still running after the command had exited by itself.
    pub leftovers: Vec<Process>,
    /// What no signal ended.
    pub survivors: Vec<Process>,
    /// The peak memory of its largest single process.
    pub largest_rss_bytes: u64,
    pub inner: Vec<InnerResult>,
    /// Why some of its output did not get through.
    pub lost_output: Option<String>,
}

impl Program {
    /// Returns an error only if the command did not start.
    pub fn supervise(
        mut self,
        step: &Step,
        limits: Limits,
        watcher: &impl Watcher,
    ) -> Result<Ended, QueryError> {
        step.done_waiting();
        let name = self.name.clone();
        let no_start = |error: io::Error| QueryError::new(&name, Fault::Io, error.to_string());
        let mailbox = tempfile::Builder::new().prefix("ci-guards-").tempfile();
        self.command
            .env(nested::VARIABLE, mailbox.as_ref().map_or("".as_ref(), |file| file.path()));
        // On a terminal it stays in the foreground, so that a debugger can read the keyboard.
        let interactive = io::stdin().is_terminal();
        if !interactive {
            self.command.process_group(0);
        }
        let pipes = pump::connect(&mut self.command, step.json).map_err(no_start)?;
        let mut tree = Tree::adopt_orphans(step);
        tree.set_root(self.spawn()?.id());
        // The command holds the pipes' write ends.
        drop(self);

        let flow = Flow::new(pipes.len());
        let mut ended = thread::scope(|scope| {
            let flow = &flow;
            for (number, pipe) in pipes.into_iter().enumerate() {
                scope.spawn(move || pipe.pump(flow, step, |bytes| watcher.output(number, bytes)));
            }
            let mut supervisor = Supervisor { step, tree, flow, interactive, nap: Duration::ZERO };
            let ended = supervisor.run(limits, watcher);
            flow.finish();
            ended
        });
        ended.lost_output = flow.lost();
        if let Ok(mailbox) = mailbox {
            match InnerResult::read_all(mailbox.path()) {
                Ok(inner) => ended.inner = inner,
                // Some commands empty the temporary folder.
                Err(error) if error.kind() == io::ErrorKind::NotFound => {}
                Err(error) => {
                    step.warn(&format!("could not read the results of inner guards: {error}"))
                }
            }
        }
        Ok(ended)
    }
}

struct Supervisor<'a> {
    step: &'a Step,
    tree: Tree,
    flow: &'a Flow,
    interactive: bool,
    nap: Duration,
}

impl Supervisor<'_> {
    fn run(&mut self, limits: Limits, watcher: &impl Watcher) -> Ended {
        let mut ended = Ended { stopped: self.await_exit(limits, watcher), ..Ended::default() };
        watcher.ending();
        if let Some(stopped) = ended.stopped {
            // SIGINT makes pytest say where it was, and write its report.
            let first = match stopped {
                Stopped::Cancelled(Signal::Interrupt) if self.interactive => None,
                Stopped::Cancelled(Signal::Terminate | Signal::Hangup) => Some(Kill::TERM),
                _ => Some(Kill::INT),
            };
            ended.survivors = self.end_tree(first);
        } else if !self.is_empty_within(LINGER) {
            ended.leftovers = self.tree.members();
            if !(limits.allow_daemons && self.tree.exit() == Some(Exit::Code(0))) {
                ended.survivors = self.end_tree(Some(Kill::TERM));
            }
        }
        // A Ctrl-C reaches the command too, which may be first to exit.
        ended.stopped = self.step.signals.received().map(Stopped::Cancelled).or(ended.stopped);
        (ended.exit, ended.largest_rss_bytes) = (self.tree.exit(), self.tree.largest_rss_bytes());
        ended
    }

    fn await_exit(&mut self, limits: Limits, watcher: &impl Watcher) -> Option<Stopped> {
        let started = Instant::now();
        loop {
            self.pause();
            if self.tree.exit().is_some() {
                return None;
            }
            let silence = self.flow.silence();
            let stopped = (self.step.signals.received().map(Stopped::Cancelled))
                .or(limits
                    .timeout
                    .filter(|limit| started.elapsed() >= *limit)
                    .map(Stopped::Timeout))
                .or(watcher.wants_stop().then(|| Stopped::Timeout(started.elapsed())))
                .or(limits.idle_timeout.filter(|limit| silence >= *limit).map(Stopped::Idle));
            if stopped.is_some() {
                return stopped;
            }
            watcher.tick(silence, &self.tree);
        }
    }

    /// Returns the survivors.
    fn end_tree(&mut self, first: Option<Kill>) -> Vec<Process> {
        let started = Instant::now();
        if let Some(signal) = first {
            self.tree.signal(signal);
        }
        if first != Some(Kill::TERM) {
            // Background jobs ignore SIGINT, so only the command itself is waited for.
            while self.tree.exit().is_none() && started.elapsed() < UNTIL_TERM {
                self.pause();
            }
            self.tree.signal(Kill::TERM);
        }
        let mut patience = UNTIL_KILL.saturating_sub(started.elapsed());
        while !self.is_empty_within(patience) {
            if started.elapsed() >= UNTIL_GIVING_UP {
                return self.tree.members();
            }
            // Again each time, for whatever was forked meanwhile.
            self.tree.signal(Kill::KILL);
            patience = TICK;
        }
        Vec::new()
    }

    fn is_empty_within(&mut self, limit: Duration) -> bool {
        let started = Instant::now();
        while !self.tree.is_empty() {
            if started.elapsed() >= limit {
                return false;
            }
            self.pause();
        }
        true
    }

    /// The pumps wake this thread when their pipes close. The exit shows a moment later.
    fn pause(&mut self) {
        if self.flow.is_closed() {
            self.nap = (self.nap * 2).clamp(Duration::from_micros(20), TICK);
            thread::sleep(self.nap);
        } else {
            thread::park_timeout(TICK);
        }
        self.tree.reap();
    }
}

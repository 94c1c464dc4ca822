//! Watches a command until it exits, and ends its process tree in stages.

use std::io::{self, IsTerminal, PipeWriter, Write};
use std::os::unix::process::CommandExt;
use std::sync::atomic::Ordering::Relaxed;
use std::thread;
use std::time::{Duration, Instant};

use rustix::process::Signal as Kill;

use super::ended::{Ended, Limits, Stopped, Watcher};
use super::mailbox::Mailbox;
use super::process::Process;
use super::pump::{self, Flow};
use super::tree::{Exit, Tree};
use crate::program::Program;
use ci_guards_core::{Fault, QueryError, Signal};
use ci_guards_step::Step;
use ci_guards_step::TICK;

/// How long a finished command's children get to flush and exit by themselves.
const LINGER: Duration = Duration::from_millis(500);
/// From the first signal to SIGKILL, with SIGTERM half way, and from there to giving up. Together
/// they are inside the runners' 7.5 s.
const UNTIL_KILL: Duration = Duration::from_secs(4);
const UNTIL_GIVING_UP: Duration = Duration::from_millis(1500);

/// `start` is given the pipes for stdout and stderr, and returns the command's pid.
pub(super) fn run(
    mut program: Program,
    step: &Step,
    limits: Limits,
    watcher: &impl Watcher,
    start: impl FnOnce(&mut Program, [PipeWriter; 2]) -> Result<u32, QueryError>,
) -> Result<Ended, QueryError> {
    step.done_waiting();
    step.console.is_late.store(false, Relaxed);
    let mailbox = Mailbox::open(&mut program.command);
    // On a terminal it stays in the foreground, so that a debugger can read the keyboard.
    let interactive = io::stdin().is_terminal();
    if !interactive {
        program.command.process_group(0);
    }
    let (pipes, outputs) = pump::connect(step.prints_json())
        .map_err(|error| QueryError::new(&program.name, Fault::Io, error.to_string()))?;
    let mut tree = Tree::adopt_orphans(step);
    let (pid, started) = (start(&mut program, outputs)?, Instant::now());
    tree.set_root(pid, !interactive);
    let listeners = std::mem::take(&mut program.listeners);
    // A listener that has gone needs no news.
    let announce = |pid| listeners.iter().for_each(|pipe| drop(writeln!(&**pipe, "{pid}")));
    announce(pid);
    // It holds the pipes' write ends.
    drop(program);

    let flow = Flow::new(pipes.len());
    let mut ended = thread::scope(|scope| {
        let flow = &flow;
        for (number, pipe) in pipes.into_iter().enumerate() {
            scope.spawn(move || pipe.pump(flow, step, |bytes| watcher.output(number, bytes)));
        }
        let nap = Duration::ZERO;
        Supervisor { step, tree, flow, limits, started, interactive, nap }.run(watcher)
    });
    announce(0);
    ended.lost_output = flow.lost();
    ended.inner = mailbox.collect();
    Ok(ended)
}

pub(super) fn spawn(
    program: &mut Program,
    [stdout, stderr]: [PipeWriter; 2],
) -> Result<u32, QueryError> {
    program.command.stdout(stdout).stderr(stderr);
    Ok(program.spawn()?.id())
}

struct Supervisor<'a> {
    step: &'a Step,
    tree: Tree,
    flow: &'a Flow,
    limits: Limits,
    started: Instant,
    interactive: bool,
    nap: Duration,
}

/// After a panic the command must not run on, and the pumps must not wait for it.
impl Drop for Supervisor<'_> {
    fn drop(&mut self) {
        if thread::panicking() {
            self.tree.signal(Kill::KILL);
            self.flow.finish();
        }
    }
}

impl Supervisor<'_> {
    fn run(&mut self, watcher: &impl Watcher) -> Ended {
        let mut ended = Ended { stopped: self.await_exit(watcher), ..Ended::default() };
        watcher.ending();
        if let Some(stopped) = ended.stopped {
            // SIGINT makes pytest say where it was, and write its report.
            let first = match stopped {
                Stopped::Cancelled(Signal::Interrupt) if self.interactive => None,
                Stopped::Cancelled(Signal::Terminate | Signal::Hangup) => Some(Kill::TERM),
                _ => Some(Kill::INT),
            };
            self.step.console.is_late.store(true, Relaxed);
            ended.survivors = self.end_tree(first, self.limits.kill_after);
        } else if !self.is_empty_within(LINGER) {
            ended.leftovers = self.tree.members();
            if !(self.limits.allow_daemons && self.tree.exit() == Some(Exit::Code(0))) {
                ended.survivors = self.end_tree(Some(Kill::TERM), None);
            }
        }
        if let Some(error) = self.tree.blindness() {
            let assumed = "only its process group is watched and ended";
            self.step.degrade("which processes the command started", error, assumed);
        }
        self.await_output();
        // A Ctrl-C reaches the command too, which may be first to exit.
        ended.stopped = self.step.signals.received().map(Stopped::Cancelled).or(ended.stopped);
        (ended.exit, ended.largest_rss_bytes) = (self.tree.exit(), self.tree.largest_rss_bytes());
        ended
    }

    /// The time-out also bounds the wait for whoever reads the last of the output.
    fn await_output(&mut self) {
        self.flow.finish();
        while !self.flow.is_closed() {
            if self.limits.timeout.is_some_and(|limit| self.started.elapsed() >= limit) {
                self.step.console.is_late.store(true, Relaxed);
            }
            thread::park_timeout(TICK);
        }
    }

    fn await_exit(&mut self, watcher: &impl Watcher) -> Option<Stopped> {
        let (limits, started) = (self.limits, self.started);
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
    fn end_tree(&mut self, first: Option<Kill>, grace: Option<Duration>) -> Vec<Process> {
        let (started, step) = (Instant::now(), self.step);
        // A cancel cannot wait for a long grace.
        let until_kill = || match (grace, step.signals.received()) {
            (Some(grace), None) => grace,
            (grace, _) => grace.map_or(UNTIL_KILL, |grace| grace.min(UNTIL_KILL)),
        };
        if let Some(signal) = first {
            self.tree.signal(signal);
        }
        if first != Some(Kill::TERM) {
            // Background jobs ignore SIGINT, so only the command itself is waited for.
            while self.tree.exit().is_none() && started.elapsed() < until_kill() / 2 {
                self.pause();
            }
            self.tree.signal(Kill::TERM);
        }
        while !self.tree.is_empty() && started.elapsed() < until_kill() {
            self.pause();
        }
        let killed = Instant::now();
        while !self.tree.is_empty() {
            if killed.elapsed() >= UNTIL_GIVING_UP {
                return self.tree.members();
            }
            // Again each time, for whatever was forked meanwhile.
            self.tree.signal(Kill::KILL);
            self.pause();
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

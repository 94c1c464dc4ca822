//! Watches a command until it exits, and ends its process tree in stages.

use std::convert::Infallible;
use std::io::{self, IsTerminal, PipeWriter, Write};
use std::process::Stdio;
use std::sync::atomic::Ordering::Relaxed;
use std::thread;
use std::time::{Duration, Instant};

use ci_guards_core::{Fault, QueryError, Signal};
use ci_guards_step::{Step, TICK};
use rustix::process::Signal as Kill;

use super::ended::{Ended, Limits, Stopped, Watcher};
use super::examine;
use super::mailbox::Mailbox;
use super::pump::{self, Flow};
use super::tree::{Exit, Tree};
use crate::containers::Tracker;
use crate::proc::Process;
use crate::proc::ending::{self, Targets};
use crate::program::Program;

/// How long a finished command's children get to flush and exit by themselves.
const LINGER: Duration = Duration::from_millis(500);
/// From the first signal to SIGKILL, with SIGTERM half way, and from there to giving up. Together
/// they are inside the runners' 7.5 s.
const UNTIL_KILL: Duration = Duration::from_secs(4);
const UNTIL_GIVING_UP: Duration = Duration::from_millis(1500);

/// `start` is given the pipes for stdout and stderr, and whether the command leads a process group.
/// It returns the command's pid.
pub(super) fn run(
    mut program: Program,
    step: &Step,
    limits: Limits,
    watcher: &impl Watcher,
    start: impl FnOnce(&Program, [PipeWriter; 2], bool) -> Result<u32, QueryError>,
) -> Result<Ended, QueryError> {
    step.done_waiting();
    step.console.is_late.store(false, Relaxed);
    let mailbox = Mailbox::open(&mut program);
    // On a terminal it stays in the foreground, so that a debugger can read the keyboard.
    let interactive = io::stdin().is_terminal();
    let (pipes, outputs) = pump::connect(step.prints_json())
        .map_err(|error| QueryError::new(&program.name, Fault::Io, error.to_string()))?;
    let mut tree = Tree::adopt_orphans(step);
    let (pid, started) = (start(&program, outputs, !interactive)?, Instant::now());
    tree.set_root(pid, !interactive);
    // A listener that has gone needs no news.
    let announce = |pid| program.listeners.iter().for_each(|pipe| drop(writeln!(&**pipe, "{pid}")));
    announce(pid);

    let flow = Flow::new(pipes.len());
    let mut ended = thread::scope(|scope| {
        let flow = &flow;
        for (number, pipe) in pipes.into_iter().enumerate() {
            scope.spawn(move || pipe.pump(flow, step, |bytes| watcher.output(number, bytes)));
        }
        let nap = Duration::ZERO;
        Supervisor {
            step,
            tree,
            flow,
            limits,
            started,
            interactive,
            nap,
            containers: Tracker::new(pid),
        }
        .run(&program, watcher)
    });
    announce(0);
    ended.lost_output = flow.lost();
    ended.inner = mailbox.collect();
    Ok(ended)
}

pub(super) fn spawn(
    program: &Program,
    stdin: Stdio,
    [stdout, stderr]: [PipeWriter; 2],
    leads_group: bool,
) -> Result<u32, QueryError> {
    Ok(program.spawn([stdin, stdout.into(), stderr.into()], leads_group)?.id())
}

struct Supervisor<'a> {
    step: &'a Step,
    tree: Tree,
    flow: &'a Flow,
    limits: Limits,
    started: Instant,
    interactive: bool,
    nap: Duration,
    containers: Tracker,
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
    fn run(&mut self, program: &Program, watcher: &impl Watcher) -> Ended {
        let mut ended = Ended { stopped: self.await_exit(watcher), ..Ended::default() };
        if let Some(Stopped::Timeout(_) | Stopped::Idle(_)) = ended.stopped {
            examine::run(program, &self.tree, watcher, self.step);
        }
        watcher.ending();
        if let Some(stopped) = ended.stopped {
            // SIGINT makes pytest say where it was, and write its report.
            let first = match stopped {
                Stopped::Cancelled(Signal::Terminate | Signal::Hangup) => Kill::TERM,
                _ => Kill::INT,
            };
            self.step.console.is_late.store(true, Relaxed);
            ended.survivors = self.end_tree(first, self.limits.kill_after);
        } else if !self.is_empty_within(LINGER) {
            ended.leftovers = self.tree.members();
            if !(self.limits.allow_daemons && self.tree.exit() == Some(Exit::Code(0))) {
                ended.survivors = self.end_tree(Kill::TERM, None);
            }
        }
        let may_stay = self.limits.allow_daemons && self.tree.exit() == Some(Exit::Code(0));
        if ended.stopped.is_some() || !may_stay {
            ended.containers = self.containers.stop(ended.stopped.is_some(), self.step);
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
    fn end_tree(&mut self, first: Kill, grace: Option<Duration>) -> Vec<Process> {
        self.containers.identify(&self.tree.members(), self.step);
        let Ok(()) = ending::in_stages(&mut Ending { supervisor: self, grace }, first);
        if self.tree.is_empty() { Vec::new() } else { self.tree.members() }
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
        self.containers.watch(|| self.tree.members());
    }
}

/// A supervised tree while it is being ended.
struct Ending<'s, 'a> {
    supervisor: &'s mut Supervisor<'a>,
    grace: Option<Duration>,
}

impl Targets for Ending<'_, '_> {
    type Error = Infallible;

    fn send(&mut self, signal: Kill) -> Result<(), Infallible> {
        let Supervisor { step, tree, interactive, .. } = &*self.supervisor;
        // The terminal has given a Ctrl-C to the command too.
        let has_it = *interactive && step.signals.received() == Some(Signal::Interrupt);
        if !(tree.is_empty() || signal == Kill::INT && has_it) {
            tree.signal(signal);
        }
        Ok(())
    }

    /// Background jobs ignore SIGINT, so after it only the command itself is waited for.
    fn is_awaited(&mut self, signal: Kill) -> Result<bool, Infallible> {
        let tree = &self.supervisor.tree;
        Ok(if signal == Kill::INT { tree.exit().is_none() } else { !tree.is_empty() })
    }

    fn patience(&self, signal: Kill, so_far: Duration) -> Duration {
        // A cancel cannot wait for a long grace.
        let until_kill = match (self.grace, self.supervisor.step.signals.received()) {
            (Some(grace), None) => grace,
            (grace, _) => grace.map_or(UNTIL_KILL, |grace| grace.min(UNTIL_KILL)),
        };
        match signal {
            Kill::INT => until_kill / 2,
            Kill::TERM => until_kill.saturating_sub(so_far),
            _ => UNTIL_GIVING_UP,
        }
    }

    fn pause(&mut self) -> Result<(), Infallible> {
        self.supervisor.pause();
        Ok(())
    }
}

//! Supervises commands in a second copy of the guard. A tree is all descendants of one process, so
//! commands that run side by side need a worker each.

use std::fs::File;
use std::io::{self, BufRead, BufReader, Write};
use std::os::unix::fs::FileExt;
use std::process::{Child, ChildStdout, Stdio};
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use ci_guards_core::{Fault, QueryError};
use ci_guards_step::Step;
use rustix::process::{Pid, Signal as Kill, kill_process};

use super::ended::{Ended, Limits, Stopped, Watcher};
use super::protocol::{self, Reply, Request, SERVE_FLAG};
use super::tree::Tree;
use crate::program::{Delegate, Program};
use crate::queries::workers;

const CHUNK: usize = 128 << 10;
/// While a command runs, so that a cancel does not wait for a flood to be read.
const EACH_TICK: u64 = 8 << 20;
/// After a cancel there are only seconds left, so only this much of the output's end is read.
const AFTER_CANCEL: u64 = 1 << 20;

/// A process that runs one command at a time, and appends all their output to a file.
#[derive(Debug)]
pub struct Worker {
    spool: File,
    /// The guard's descendants from before the worker, which are not the worker's leftovers.
    orphans: Tree,
    line: Mutex<Line>,
}

#[derive(Debug)]
struct Line {
    child: Child,
    replies: BufReader<ChildStdout>,
    loss: Option<QueryError>,
}

impl Worker {
    /// `spool` must be open for reading and appending. The guard's `main` must call
    /// [`super::serve_worker`] first.
    pub fn start(spool: &File, step: &Step) -> Result<Self, QueryError> {
        let failed = |error: io::Error| QueryError::new("a worker", Fault::Io, error.to_string());
        let orphans = Tree::adopt_orphans(step);
        let program = Program::new(std::env::current_exe().map_err(failed)?).args([SERVE_FLAG]);
        let streams = [Stdio::piped(), Stdio::piped(), spool.try_clone().map_err(failed)?.into()];
        let mut running = workers();
        // In a group of its own, it hears of a Ctrl-C only once, from the guard.
        let mut child = program.spawn(streams, true)?;
        running.push(child.id());
        let replies = child.stdout.take().ok_or_else(|| failed(io::Error::other("no pipe")))?;
        let line = Line { child, replies: BufReader::new(replies), loss: None };
        Ok(Self { spool: spool.try_clone().map_err(failed)?, orphans, line: Mutex::new(line) })
    }

    /// Starts a fork server, which then starts each command in the worker's place. It prints one
    /// line within `limit`: `ready`, or why it cannot serve. For each JSON line with `words`, `env`
    /// and the path for `output`, it then prints the pid of an orphan that leads its own group.
    pub fn start_server(
        &self,
        server: Program,
        limit: Duration,
        step: &Step,
    ) -> Result<(), QueryError> {
        step.trace(|| format!("run: {:.200}", server.shown()));
        self.exchange(&Request::StartServer(server, limit), step, &mut || false).map(drop)
    }

    /// Ends the fork server, so that the worker starts each command itself again.
    pub fn stop_server(&self, step: &Step) -> Result<(), QueryError> {
        self.exchange(&Request::StopServer, step, &mut || false).map(drop)
    }

    /// Why the worker has ended, if it has. It then runs no more commands.
    pub fn loss(&self) -> Option<QueryError> {
        self.line().loss.clone()
    }

    fn exchange(
        &self,
        request: &Request,
        step: &Step,
        meanwhile: &mut dyn FnMut() -> bool,
    ) -> Result<Ended, QueryError> {
        let mut line = self.line();
        if let Some(loss) = &line.loss {
            return Err(loss.clone());
        }
        let is_stopped_by_another = |reply: &Reply| {
            matches!(&reply.result, Ok(Ended { stopped: Some(Stopped::Cancelled(_)), .. }))
                && step.signals.received().is_none()
        };
        match line.ask(request, step, meanwhile) {
            Ok(reply) if !is_stopped_by_another(&reply) => {
                step.adopt(reply.notes);
                reply.result
            }
            lost => {
                let said =
                    lost.map_or_else(|error| error.to_string(), |_| "it got a signal".into());
                let fault = line.end().unwrap_or(Fault::Io);
                self.end_orphans(step);
                Err(line.loss.insert(QueryError::new("the worker", fault, said)).clone())
            }
        }
    }

    /// The guard adopts what a dead worker ran, which must not keep a GPU from the next command.
    fn end_orphans(&self, step: &Step) {
        self.orphans.kill_all();
        if let Some(survivor) = self.orphans.members().first() {
            step.warn(&format!("could not end {survivor}, which a dead worker left"));
        }
    }

    fn line(&self) -> MutexGuard<'_, Line> {
        self.line.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Delegate for Worker {
    fn supervise(
        &self,
        program: &Program,
        step: &Step,
        limits: Limits,
        watcher: &dyn Watcher,
    ) -> Result<Ended, QueryError> {
        let unreadable = |error: io::Error| {
            QueryError::new("a worker's output", Fault::Inaccessible, error.to_string())
        };
        let offset = self.spool.metadata().map_err(unreadable)?.len();
        let mut follower = Follower { spool: &self.spool, offset, watcher, step };
        let mut meanwhile = || {
            // The last reading meets any error again.
            let _ = follower.catch_up(EACH_TICK);
            watcher.wants_stop()
        };
        let mut ended =
            self.exchange(&Request::Run(program.clone(), limits), step, &mut meanwhile)?;
        follower.catch_up(u64::MAX).map_err(unreadable)?;
        if let Some(error) = &mut ended.lost_output {
            *error = format!("the disk of the temporary folder did not take it: {error}");
            step.warn(&format!("some of a command's output is lost, because {error}"));
        }
        Ok(ended)
    }
}

/// Shows a watcher what is added to the spool.
struct Follower<'a> {
    spool: &'a File,
    offset: u64,
    watcher: &'a dyn Watcher,
    step: &'a Step,
}

impl Follower<'_> {
    fn catch_up(&mut self, most: u64) -> io::Result<()> {
        let length = self.spool.metadata()?.len();
        // Its owner may have emptied it.
        self.offset = if length < self.offset { 0 } else { self.offset };
        let end = length.min(self.offset.saturating_add(most));
        let mut buffer = vec![0; CHUNK.min((end - self.offset) as usize)];
        while self.offset < end {
            if self.step.signals.received().is_some() {
                self.offset = self.offset.max(end.saturating_sub(AFTER_CANCEL));
            }
            let chunk = &mut buffer[..CHUNK.min((end - self.offset) as usize)];
            self.spool.read_exact_at(chunk, self.offset)?;
            self.watcher.output(0, chunk);
            self.offset += chunk.len() as u64;
        }
        Ok(())
    }
}

impl Line {
    /// A cancel is passed on to the worker, which then replies within the time that runners allow.
    /// `meanwhile` is called each tick, and returns whether the command is to be stopped.
    fn ask(
        &mut self,
        request: &Request,
        step: &Step,
        meanwhile: &mut dyn FnMut() -> bool,
    ) -> io::Result<Reply> {
        let pid = Pid::from_child(&self.child);
        let requests = self.child.stdin.as_mut().ok_or(io::ErrorKind::BrokenPipe)?;
        requests.write_all(&protocol::line(request)?)?;
        let (mut is_told, mut is_stopped) = (false, false);
        while !protocol::is_readable(self.replies.get_ref())? {
            let signal = step.signals.received().filter(|_| !is_told);
            if let Some(signal) = signal.and_then(|s| Kill::from_named_raw(s.number().into())) {
                kill_process(pid, signal)?;
                is_told = true;
            }
            if meanwhile() && !std::mem::replace(&mut is_stopped, true) {
                requests.write_all(&protocol::line(&Request::Stop)?)?;
            }
        }
        let mut reply = String::new();
        if self.replies.read_line(&mut reply)? == 0 {
            return Err(io::Error::other("it ended without a result"));
        }
        Ok(serde_json::from_str(&reply)?)
    }

    /// The worker exits when its requests end. Returns how, if that was not with exit code 0.
    fn end(&mut self) -> Option<Fault> {
        drop(self.child.stdin.take());
        let status = self.child.wait();
        workers().retain(|pid| *pid != self.child.id());
        match status {
            Ok(status) => (!status.success()).then(|| crate::ask::fault_of(status)),
            Err(_) => Some(Fault::Io),
        }
    }
}

impl Drop for Line {
    fn drop(&mut self) {
        if self.loss.is_none() {
            self.end();
        }
    }
}

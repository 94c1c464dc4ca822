//! A program that the guard talks to over its pipes, for as long as it needs it.

use std::process::{Child, ChildStderr, ChildStdin, ChildStdout, Stdio};
use std::time::{Duration, Instant};

use ci_guards_core::{Fault, QueryError};
use ci_guards_step::TICK;
use rustix::process::{Pid, Signal, kill_process_group};

use crate::program::Program;
use crate::queries::workers;

/// After SIGTERM, a peer has this long to take down what it started.
const UNTIL_KILL: Duration = Duration::from_secs(1);

/// It leads a process group, and is no part of any command's tree. Dropping it ends it.
#[derive(Debug)]
pub struct Peer(Child);

/// A peer's stdin, stdout and stderr.
pub type Pipes = (ChildStdin, ChildStdout, ChildStderr);

impl Program {
    /// Starts the program as a peer.
    pub fn converse(&self) -> Result<(Peer, Pipes), QueryError> {
        let mut running = workers();
        let mut child = self.spawn([(); 3].map(|()| Stdio::piped()), true)?;
        running.push(child.id());
        drop(running);
        let pipes = (child.stdin.take(), child.stdout.take(), child.stderr.take());
        match (Peer(child), pipes) {
            (peer, (Some(stdin), Some(stdout), Some(stderr))) => {
                Ok((peer, (stdin, stdout, stderr)))
            }
            _ => Err(QueryError::new(&self.name, Fault::Io, "no pipe")),
        }
    }
}

impl Peer {
    /// Waits this long at most for it to exit, and returns whether it has.
    pub fn exits_within(&mut self, limit: Duration) -> bool {
        let started = Instant::now();
        while matches!(self.0.try_wait(), Ok(None)) {
            if started.elapsed() >= limit {
                return false;
            }
            std::thread::sleep(TICK / 5);
        }
        true
    }
}

impl Drop for Peer {
    fn drop(&mut self) {
        for signal in [Signal::TERM, Signal::KILL] {
            if !self.exits_within(Duration::ZERO) {
                // It may have exited meanwhile.
                let _ = kill_process_group(Pid::from_child(&self.0), signal);
                self.exits_within(UNTIL_KILL);
            }
        }
        workers().retain(|pid| *pid != self.0.id());
    }
}

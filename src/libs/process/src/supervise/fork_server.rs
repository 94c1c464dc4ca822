//! A program that starts commands by forking itself, so that they share what it has loaded.

use std::io::{self, BufRead, BufReader, PipeWriter, Write};
use std::os::fd::AsRawFd;
use std::os::unix::ffi::OsStrExt;
use std::process::{Child, ChildStdout, Stdio};
use std::time::{Duration, Instant};

use ci_guards_core::{Fault, QueryError, text};
use ci_guards_step::Step;
use serde_json::json;

use super::protocol;
use super::tree::Tree;
use crate::program::Program;

const FORK_TIME: Duration = Duration::from_secs(60);

pub(super) struct ForkServer {
    child: Child,
    replies: BufReader<ChildStdout>,
}

impl ForkServer {
    pub(super) fn start(
        program: Program,
        limit: Duration,
        step: &Step,
    ) -> Result<Self, QueryError> {
        let tree = Tree::adopt_orphans(step);
        // Its stderr is a pipe, as that of each command will be: Python looks only once.
        let mut child = program.spawn([(); 3].map(|()| Stdio::piped()), false)?;
        let failed = |said: String| QueryError::new(&program.name, Fault::Io, said);
        let replies = child.stdout.take().ok_or_else(|| failed("it has no pipe".to_owned()))?;
        let mut server = Self { child, replies: BufReader::new(replies) };
        let refusal = match server.reply(limit, step) {
            Ok(greeting) if greeting == "ready" => return Ok(server),
            Ok(refusal) => refusal,
            Err(error) => error.to_string(),
        };
        // It may have started processes of its own.
        drop(server);
        tree.kill_all();
        Err(failed(refusal))
    }

    /// Returns the pid of the command, which this process has adopted.
    pub(super) fn fork(
        &mut self,
        program: &Program,
        output: &PipeWriter,
        step: &Step,
    ) -> io::Result<u32> {
        let words = std::iter::once(&program.program).chain(&program.arguments);
        let env = program.variables.iter();
        let env =
            env.map(|(name, value)| (name.as_bytes(), value.as_deref().map(OsStrExt::as_bytes)));
        let request = json!({
            "words": words.map(|word| word.as_bytes()).collect::<Vec<_>>(),
            "env": env.collect::<Vec<_>>(),
            "output": format!("/proc/{}/fd/{}", std::process::id(), output.as_raw_fd()),
        });
        let requests = self.child.stdin.as_mut().ok_or(io::ErrorKind::BrokenPipe)?;
        requests.write_all(&protocol::line(&request)?)?;
        let reply = self.reply(FORK_TIME, step)?;
        text::number(&reply).filter(|pid| *pid > 1).ok_or_else(|| io::Error::other(reply))
    }

    fn reply(&mut self, limit: Duration, step: &Step) -> io::Result<String> {
        let started = Instant::now();
        while !protocol::is_readable(self.replies.get_ref())? {
            if started.elapsed() >= limit || step.signals.received().is_some() {
                return Err(io::Error::other("it did not answer in time"));
            }
        }
        let mut reply = String::new();
        match self.replies.read_line(&mut reply)? {
            0 => Err(io::Error::other("it ended without an answer")),
            _ => Ok(reply.trim().to_owned()),
        }
    }
}

impl Drop for ForkServer {
    fn drop(&mut self) {
        // Either fails only if it has already been collected.
        let _ = self.child.kill().and_then(|()| self.child.wait());
    }
}

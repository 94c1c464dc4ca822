//! What a guard and its worker tell each other, as one JSON value a line.

use std::ffi::OsString;
use std::io;
use std::os::fd::AsFd;
use std::time::Duration;

use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::io::Errno;
use serde::{Deserialize, Serialize};

use super::ended::{Ended, Limits};
use crate::program::Program;
use ci_guards_core::QueryError;
use ci_guards_step::Notes;
use ci_guards_step::TICK;

pub(super) const SERVE_FLAG: &str = "--serve-worker";

#[derive(Serialize, Deserialize)]
pub(super) enum Request {
    Run(Invocation, Limits),
    StartServer(Invocation, Duration),
}

#[derive(Serialize, Deserialize)]
pub(super) struct Reply {
    pub(super) result: Result<Ended, QueryError>,
    pub(super) notes: Notes,
}

/// A program, as plain data.
#[derive(Serialize, Deserialize)]
pub(super) struct Invocation {
    name: String,
    program: OsString,
    arguments: Vec<OsString>,
    /// `None` removes the variable.
    env: Vec<(OsString, Option<OsString>)>,
}

impl Invocation {
    pub(super) fn of(program: &Program) -> Self {
        let command = &program.command;
        let env = command.get_envs().map(|(name, value)| (name.into(), value.map(Into::into)));
        Self {
            name: program.name.clone(),
            program: command.get_program().into(),
            arguments: command.get_args().map(Into::into).collect(),
            env: env.collect(),
        }
    }

    pub(super) fn into_program(self) -> Program {
        let mut program = Program::new(self.program).args(self.arguments).called(&self.name);
        for (name, value) in self.env {
            match value {
                Some(value) => program.command.env(name, value),
                None => program.command.env_remove(name),
            };
        }
        program
    }
}

pub(super) fn line(message: &impl Serialize) -> io::Result<Vec<u8>> {
    let mut line = serde_json::to_vec(message)?;
    line.push(b'\n');
    Ok(line)
}

/// Waits for one tick at most, so that the caller can check for a signal.
pub(super) fn is_readable(pipe: &impl AsFd) -> io::Result<bool> {
    let tick = Timespec { tv_sec: 0, tv_nsec: TICK.subsec_nanos().into() };
    match poll(&mut [PollFd::new(pipe, PollFlags::IN)], Some(&tick)) {
        Err(Errno::INTR) => Ok(false),
        ready => Ok(ready? > 0),
    }
}

//! What a guard and its worker tell each other, as one JSON value a line.

use std::io;
use std::os::fd::AsFd;
use std::time::Duration;

use ci_guards_core::QueryError;
use ci_guards_step::{Notes, TICK};
use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::io::Errno;
use serde::{Deserialize, Serialize};

use super::ended::{Ended, Limits};
use crate::program::Program;

pub(super) const SERVE_FLAG: &str = "--serve-worker";

#[derive(Serialize, Deserialize)]
pub(super) enum Request {
    Run(Program, Limits),
    StartServer(Program, Duration),
    StopServer,
    /// Ends the running command as a time-out does. It gets no reply of its own.
    Stop,
}

#[derive(Serialize, Deserialize)]
pub(super) struct Reply {
    pub(super) result: Result<Ended, QueryError>,
    pub(super) notes: Notes,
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

//! The guard's standard input, for the command. It is copied and not consumed, so that a
//! `while read` loop around the guard keeps its lines.

use std::fs::File;
use std::io::{self, Read, Seek};
use std::net::TcpStream;
use std::os::fd::AsFd;
use std::os::unix::fs::{FileExt, FileTypeExt};
use std::time::{Duration, Instant};

use ci_guards_core::{Halt, QueryError, files};
use ci_guards_step::{Call, Step};
use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::io::ioctl_fionread;
use rustix::pipe::{self, SpliceFlags};

const MOST_BYTES: u64 = 256 << 20;
/// The most that Linux lets a plain user keep in a pipe.
const PIPE_BYTES: usize = 1 << 20;
/// In a pipeline the writer starts beside the guard, so it gets a moment.
const QUIET: Duration = Duration::from_millis(100);
const LONGEST_WAIT: Duration = Duration::from_secs(2);

#[derive(Debug, Default)]
pub(crate) struct Input {
    pub(crate) bytes: Vec<u8>,
    /// The writer had not finished when the copy was made.
    is_open: bool,
    /// It had filled the pipe, and so was waiting to write more.
    was_full: bool,
}

fn unreadable(error: impl ToString) -> QueryError {
    files::unreadable("standard input".as_ref(), error)
}

fn too_large() -> io::Error {
    io::Error::other(format!(
        "it is larger than {} MiB; use a file in the shared folder",
        MOST_BYTES >> 20
    ))
}

impl Input {
    /// Reads to the end.
    pub(crate) fn consume(call: Call) -> Result<Self, Halt> {
        call.step.waiting_for("the end of standard input");
        let read = || {
            let mut bytes = Vec::new();
            let length = io::stdin().take(MOST_BYTES + 1).read_to_end(&mut bytes)?;
            if length as u64 > MOST_BYTES { Err(too_large()) } else { Ok(bytes) }
        };
        Ok(Self {
            bytes: call.in_thread("standard input", read)?.map_err(unreadable)?,
            ..Self::default()
        })
    }

    /// Copies what is waiting in a file, pipe or socket.
    pub(crate) fn peek(step: &Step, limit: Duration) -> Result<Self, Halt> {
        Ok(Call::within(step, limit + LONGEST_WAIT)
            .in_thread("standard input", peek)?
            .map_err(unreadable)?)
    }

    /// Whether the writer had more than the command was given.
    pub(crate) fn was_cut_off(&self) -> bool {
        let has_grown = || matches!(ioctl_fionread(io::stdin()), Ok(waiting) if waiting > self.bytes.len() as u64);
        self.is_open && (self.was_full || has_grown())
    }
}

fn peek() -> io::Result<Input> {
    let mut stdin = File::from(io::stdin().as_fd().try_clone_to_owned()?);
    let found = stdin.metadata()?;
    if found.is_file() {
        let offset = stdin.stream_position()?;
        let length =
            Some(found.len().saturating_sub(offset)).filter(|length| *length <= MOST_BYTES);
        let mut bytes = vec![0; length.ok_or_else(too_large)? as usize];
        stdin.read_exact_at(&mut bytes, offset)?;
        return Ok(Input { bytes, ..Input::default() });
    }
    let is_pipe = found.file_type().is_fifo();
    if !is_pipe && !found.file_type().is_socket() {
        return Ok(Input::default());
    }
    let (waiting, is_open) = settle(&stdin, is_pipe)?;
    let (mut bytes, mut was_full) = (vec![0; waiting], false);
    match (waiting, is_pipe) {
        (0, _) => {}
        (_, true) => {
            let (mut copy, into) = io::pipe()?;
            let room = pipe::fcntl_getpipe_size(&stdin)?;
            pipe::fcntl_setpipe_size(&into, room)?;
            bytes.truncate(pipe::tee(&stdin, &into, waiting, SpliceFlags::NONBLOCK)?);
            copy.read_exact(&mut bytes)?;
            // A pipe's pages need not be filled to their ends.
            was_full = waiting > room / 2;
        }
        // Only this type has `peek`, which is the same call for any socket.
        (_, false) => {
            let length = TcpStream::from(std::os::fd::OwnedFd::from(stdin)).peek(&mut bytes)?;
            bytes.truncate(length);
            was_full = waiting >= 1 << 16;
        }
    }
    Ok(Input { bytes, is_open, was_full })
}

/// Waits until the writer has finished or fallen silent. Returns how much waits, and whether the
/// writer is still there.
fn settle(stdin: &File, is_pipe: bool) -> io::Result<(usize, bool)> {
    let (started, mut grown, mut waiting) = (Instant::now(), Instant::now(), 0);
    loop {
        let mut hang_up = [PollFd::new(stdin, PollFlags::RDHUP)];
        let pause = Timespec { tv_sec: 0, tv_nsec: 10_000_000 };
        let is_open = rustix::io::retry_on_intr(|| poll(&mut hang_up, Some(&pause)))? == 0;
        let now_waiting = ioctl_fionread(stdin)? as usize;
        if now_waiting > std::mem::replace(&mut waiting, now_waiting) {
            grown = Instant::now();
            if is_pipe && is_open {
                // A pipe that cannot grow is found full later.
                let _ = pipe::fcntl_setpipe_size(stdin, PIPE_BYTES);
            }
        }
        if !is_open || grown.elapsed() >= QUIET || started.elapsed() >= LONGEST_WAIT {
            return Ok((waiting, is_open));
        }
    }
}

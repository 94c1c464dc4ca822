//! The guard's standard input, for the command. It is copied and not consumed, so that a
//! `while read` loop around the guard keeps its lines.

use std::fs::File;
use std::io::{self, Read, Seek};
use std::net::TcpStream;
use std::os::fd::AsFd;
use std::os::unix::fs::{FileExt, FileTypeExt, MetadataExt};
use std::path::Path;
use std::time::{Duration, Instant};

use ci_guards_core::{Halt, QueryError, files, text};
use ci_guards_process::proc::{self, Process};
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
    pub(crate) is_open: bool,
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

    /// For a command that read all of the copy: why that may not have been all of the input.
    pub(crate) fn shortfall(&self, step: &Step, limit: Duration) -> Result<Option<String>, Halt> {
        if !self.is_open {
            return Ok(None);
        }
        let has_more = || -> Result<bool, QueryError> {
            let waiting = ioctl_fionread(io::stdin()).map_err(unreadable)?;
            Ok(self.was_full || waiting > self.bytes.len() as u64)
        };
        let given = text::count(self.bytes.len(), "byte");
        let call = Call::within(step, limit.max(LONGEST_WAIT));
        if !has_more()? && call.in_thread("the writer of standard input", is_in_pipeline)?? {
            step.waiting_for("the writer of standard input, which the command read to its end");
            while is_open(io::stdin()).map_err(unreadable)? && !has_more()? {
                if call.is_over() {
                    return Ok(Some(format!(
                        "the command read to the end of standard input after {given}, and the writer has not finished"
                    )));
                }
                step.sleep(QUIET)?;
            }
        }
        Ok(has_more()?.then(|| {
            format!(
                "the command read to the end of standard input after {given}, and more came later"
            )
        }))
    }
}

/// Whether the writer runs beside the guard, and so will finish. A CI runner may hold its end
/// open for good: it is above the guard, or outside its container.
fn is_in_pipeline() -> Result<bool, QueryError> {
    let own = Path::new("/proc/self/fd/0");
    let pipe = files::link_target(own)?.or_missing(own)?;
    let writes = |process: &Process| -> Result<bool, QueryError> {
        for [link, target] in proc::open_files(process)?.seen().into_iter().flatten() {
            // The link's mode is that with which the file was opened.
            if target == pipe
                && files::link_metadata(&link)?.found().is_some_and(|it| it.mode() & 0o200 != 0)
            {
                return Ok(true);
            }
        }
        Ok(false)
    };
    let above = std::iter::successors(Process::find(std::process::id()), Process::parent);
    let above = Vec::from_iter(above.map(|process| process.pid));
    let mut writers = Vec::new();
    for process in Process::all()? {
        if writes(&process)? {
            writers.push(process.pid);
        }
    }
    Ok(!writers.is_empty() && !writers.iter().any(|pid| above.contains(pid)))
}

/// Gives the writer a moment to hang up.
fn is_open(stdin: impl AsFd) -> io::Result<bool> {
    let mut hang_up = [PollFd::new(&stdin, PollFlags::RDHUP)];
    let pause = Timespec { tv_sec: 0, tv_nsec: 10_000_000 };
    Ok(rustix::io::retry_on_intr(|| poll(&mut hang_up, Some(&pause)))? == 0)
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
        let is_open = is_open(stdin)?;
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

//! Stdout or stderr, written by a thread of its own. A reader that has stopped blocks only that
//! thread, and whoever sent the bytes decides how long to wait for them.

use std::io;
use std::sync::{Arc, Condvar, Mutex, MutexGuard, PoisonError, mpsc};
use std::thread;
use std::time::{Duration, Instant};

use ci_guards_core::duration;

use crate::signal::TICK;

/// Progress shows only between writes, so a slow reader needs small ones.
const PIECE: usize = 64 << 10;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Stream {
    Out,
    Err,
}

#[derive(Debug)]
pub struct Outlet {
    stream: Stream,
    shared: Arc<Shared>,
}

/// Bytes that were sent, and may not have been written yet.
#[derive(Debug)]
#[must_use]
pub struct Sent<'a> {
    outlet: &'a Outlet,
    /// The count of bytes at which these are through.
    end: u64,
    start: u64,
}

#[derive(Debug)]
struct Shared {
    state: Mutex<State>,
    changed: Condvar,
}

#[derive(Debug)]
struct State {
    writer: Option<mpsc::Sender<Arc<Vec<u8>>>>,
    sent: u64,
    finished: u64,
    /// The last error, and the count of bytes at the end of what it lost.
    failure: Option<(u64, io::Error)>,
    last_progress: Instant,
}

impl Outlet {
    pub(crate) fn new(stream: Stream) -> Self {
        let last_progress = Instant::now();
        let state = State { writer: None, sent: 0, finished: 0, failure: None, last_progress };
        let shared = Shared { state: Mutex::new(state), changed: Condvar::new() };
        Self { stream, shared: Arc::new(shared) }
    }

    /// Queues the bytes, and returns at once. The writer drops its `Arc` before they count as written.
    pub fn send(&self, bytes: Arc<Vec<u8>>) -> Sent<'_> {
        let mut state = self.shared.state();
        let (start, end) = (state.sent, state.sent + bytes.len() as u64);
        if state.finished == start {
            state.last_progress = Instant::now();
        }
        state.sent = end;
        if let Err(error) = self.queue(&mut state, bytes) {
            (state.finished, state.failure) = (end, Some((end, error)));
        }
        Sent { outlet: self, start, end }
    }

    /// How many bytes wait to be written.
    pub(crate) fn backlog(&self) -> u64 {
        let state = self.shared.state();
        state.sent - state.finished
    }

    fn queue(&self, state: &mut State, bytes: Arc<Vec<u8>>) -> io::Result<()> {
        let writer = match &mut state.writer {
            Some(writer) => writer,
            none => {
                let (sender, queue) = mpsc::channel();
                let (shared, stream) = (self.shared.clone(), self.stream);
                thread::Builder::new()
                    .spawn(move || queue.iter().for_each(|bytes| shared.write(stream, bytes)))?;
                none.insert(sender)
            }
        };
        writer.send(bytes).map_err(io::Error::other)
    }
}

impl Sent<'_> {
    /// Waits until the bytes are written, or until `gives_up` says so. That is given the time since
    /// the reader last took anything. Bytes that were given up on stay in the queue.
    pub(crate) fn wait(self, gives_up: impl Fn(Duration) -> bool) -> io::Result<()> {
        let shared = &self.outlet.shared;
        let mut state = shared.state();
        while state.finished < self.end {
            let stalled = state.last_progress.elapsed();
            if gives_up(stalled) {
                let stream = if self.outlet.stream == Stream::Out { "stdout" } else { "stderr" };
                let problem =
                    format!("nothing has read {stream} for {}", duration::display(stalled));
                return Err(io::Error::new(io::ErrorKind::TimedOut, problem));
            }
            state =
                shared.changed.wait_timeout(state, TICK).unwrap_or_else(PoisonError::into_inner).0;
        }
        match &state.failure {
            Some((lost_until, error)) if *lost_until > self.start => {
                Err(io::Error::new(error.kind(), error.to_string()))
            }
            _ => Ok(()),
        }
    }
}

impl Shared {
    fn write(&self, stream: Stream, bytes: Arc<Vec<u8>>) {
        let result = bytes.chunks(PIECE).try_for_each(|piece| {
            write_all(stream, piece).map(|()| self.state().last_progress = Instant::now())
        });
        let length = bytes.len() as u64;
        drop(bytes);
        let mut state = self.state();
        state.finished += length;
        if let Err(error) = result {
            state.failure = Some((state.finished, error));
        }
        drop(state);
        self.changed.notify_all();
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

#[cfg(unix)]
fn write_all(stream: Stream, mut bytes: &[u8]) -> io::Result<()> {
    use rustix::event::{PollFd, PollFlags, poll};
    use rustix::io::{Errno, retry_on_intr};
    use rustix::stdio::{stderr, stdout};

    let sink = if stream == Stream::Out { stdout() } else { stderr() };
    while !bytes.is_empty() {
        match retry_on_intr(|| rustix::io::write(sink, bytes)) {
            // Node leaves the pipes that it shares non-blocking.
            Err(Errno::AGAIN) => {
                retry_on_intr(|| poll(&mut [PollFd::new(&sink, PollFlags::OUT)], None))?;
            }
            written => bytes = &bytes[written?..],
        }
    }
    Ok(())
}

#[cfg(not(unix))]
fn write_all(stream: Stream, bytes: &[u8]) -> io::Result<()> {
    use std::io::Write;

    match stream {
        Stream::Out => anstream::stdout().write_all(bytes).and_then(|()| io::stdout().flush()),
        Stream::Err => anstream::stderr().write_all(bytes),
    }
}

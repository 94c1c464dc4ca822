//! Copies a command's output to the guard's own, byte for byte.

use std::io::{self, PipeReader};
use std::os::fd::BorrowedFd;
use std::process::Command;
use std::sync::OnceLock;
use std::sync::atomic::{AtomicBool, AtomicU64, AtomicUsize, Ordering::Relaxed};
use std::thread::{self, Thread};
use std::time::{Duration, Instant};

use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::io::Errno;
use rustix::stdio::{stderr, stdout};

use crate::Step;

/// Four times the default: fewer wake-ups, and still small enough for the processor's cache.
const PIPE_BYTES: usize = 256 * 1024;
const POLL: Timespec = Timespec { tv_sec: 0, tv_nsec: 20_000_000 };

pub(super) struct Pipe {
    source: PipeReader,
    sink: BorrowedFd<'static>,
    /// Whether the guard's own words go to the same place.
    shared: bool,
}

/// Where both streams go to one place they share a pipe, which keeps their order.
pub(super) fn connect(command: &mut Command, all_to_stderr: bool) -> io::Result<Vec<Pipe>> {
    let pipe = |sink, shared| -> io::Result<_> {
        let (source, writer) = io::pipe()?;
        // Only speed depends on it.
        let _ = rustix::pipe::fcntl_setpipe_size(&source, PIPE_BYTES);
        rustix::io::ioctl_fionbio(&source, true)?;
        Ok((Pipe { source, sink, shared }, writer))
    };
    let identity = |fd| rustix::fs::fstat(fd).map(|stat| (stat.st_dev, stat.st_ino));
    let (errors, error_writer) = pipe(stderr(), true)?;
    if all_to_stderr || identity(stdout())? == identity(stderr())? {
        command.stdout(error_writer.try_clone()?).stderr(error_writer);
        return Ok(vec![errors]);
    }
    let (output, output_writer) = pipe(stdout(), false)?;
    command.stdout(output_writer).stderr(error_writer);
    Ok(vec![output, errors])
}

impl Pipe {
    pub(super) fn pump(self, flow: &Flow, step: &Step, see: impl Fn(&[u8])) {
        let mut buffer = vec![0; PIPE_BYTES];
        // Once the command has ended, what it wrote is in the pipe. A daemon may write for ever.
        let mut still_due = 4 * PIPE_BYTES;
        while still_due > 0 {
            let finishing = flow.finishing.load(Relaxed);
            let bytes = match rustix::io::read(&self.source, &mut buffer[..]) {
                Ok(0) => break,
                Ok(length) => &buffer[..length],
                Err(Errno::AGAIN) if finishing => break,
                Err(Errno::AGAIN | Errno::INTR) => {
                    let _ = poll(&mut [PollFd::new(&self.source, PollFlags::IN)], Some(&POLL));
                    continue;
                }
                Err(error) => {
                    flow.lose(error);
                    break;
                }
            };
            flow.while_busy(|| {
                write_all(self.sink, bytes).unwrap_or_else(|error| flow.lose(error))
            });
            if self.shared {
                step.mid_line.store(!bytes.ends_with(b"\n"), Relaxed);
            }
            see(bytes);
            still_due = still_due.saturating_sub(if finishing { bytes.len() } else { 0 });
        }
        flow.open.fetch_sub(1, Relaxed);
        flow.supervisor.unpark();
    }
}

fn write_all(sink: BorrowedFd, mut bytes: &[u8]) -> Result<(), Errno> {
    while !bytes.is_empty() {
        match rustix::io::write(sink, bytes) {
            Ok(written) => bytes = &bytes[written..],
            // Node leaves the pipes that it shares non-blocking.
            Err(Errno::AGAIN | Errno::INTR) => {
                let _ = poll(&mut [PollFd::new(&sink, PollFlags::OUT)], None);
            }
            Err(error) => return Err(error),
        }
    }
    Ok(())
}

/// What the pumps and the supervisor tell each other.
pub(super) struct Flow {
    started: Instant,
    last_output_millis: AtomicU64,
    writing: AtomicUsize,
    open: AtomicUsize,
    finishing: AtomicBool,
    lost: OnceLock<Errno>,
    supervisor: Thread,
}

impl Flow {
    pub(super) fn new(pipes: usize) -> Self {
        Self {
            started: Instant::now(),
            last_output_millis: AtomicU64::new(0),
            writing: AtomicUsize::new(0),
            open: AtomicUsize::new(pipes),
            finishing: AtomicBool::new(false),
            lost: OnceLock::new(),
            supervisor: thread::current(),
        }
    }

    /// A command that is held up by a slow reader of the log is not silent.
    pub(super) fn silence(&self) -> Duration {
        if self.writing.load(Relaxed) > 0 {
            return Duration::ZERO;
        }
        self.started
            .elapsed()
            .saturating_sub(Duration::from_millis(self.last_output_millis.load(Relaxed)))
    }

    pub(super) fn is_closed(&self) -> bool {
        self.open.load(Relaxed) == 0
    }

    pub(super) fn finish(&self) {
        self.finishing.store(true, Relaxed);
    }

    pub(super) fn lost(&self) -> Option<String> {
        self.lost.get().map(ToString::to_string)
    }

    fn lose(&self, error: Errno) {
        self.lost.get_or_init(|| error);
    }

    fn while_busy(&self, write: impl FnOnce()) {
        self.writing.fetch_add(1, Relaxed);
        write();
        let now = self.started.elapsed().as_millis().try_into().unwrap_or(u64::MAX);
        self.last_output_millis.store(now, Relaxed);
        self.writing.fetch_sub(1, Relaxed);
    }
}

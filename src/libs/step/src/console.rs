//! The guard's stdout and stderr, and how long it waits for their readers.

use std::io::{self, IsTerminal};
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, Mutex, PoisonError};
use std::time::{Duration, Instant};

use anstream::{AutoStream, ColorChoice};
use ci_guards_ci::Platform;
use ci_guards_core::{duration, text};

use crate::outlet::{Outlet, Sent, Stream};
use crate::signal::Signals;

/// A line of progress is waited for only so that it keeps its place among other output.
const FOR_PROGRESS: Duration = Duration::from_millis(100);
const FOR_RESULT: Duration = Duration::from_secs(10);
const FOR_COMMAND: Duration = Duration::from_secs(60);
/// After a cancel or a time-out.
const WHEN_LATE: Duration = Duration::from_secs(1);
/// Shortens the waits for a result and for a command's output, in tests.
const LIMIT_VARIABLE: &str = "CI_GUARDS_STALL_LIMIT";
/// Above this, further lines of progress are dropped.
const MOST_BACKLOG: u64 = 8 << 20;

/// What is being written, which decides how long a reader may take nothing.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Content {
    Progress,
    Result,
    CommandOutput,
}

#[derive(Debug)]
pub struct Console {
    out: Outlet,
    err: Outlet,
    signals: Signals,
    /// A person is watching, who may be paging through the output.
    is_attended: bool,
    test_limit: Option<Duration>,
    /// The guard's own deadline, if it has one.
    deadline: Mutex<Option<Instant>>,
    /// The command that ran last has timed out.
    pub is_late: AtomicBool,
}

impl Console {
    pub(crate) fn new(signals: Signals) -> Self {
        #[expect(clippy::disallowed_methods, reason = "only the tests set it")]
        let test_limit =
            text::variable(LIMIT_VARIABLE).and_then(|text| duration::parse(&text).ok());
        Self {
            out: Outlet::new(Stream::Out),
            err: Outlet::new(Stream::Err),
            signals,
            // Buildkite runs each job in a pseudo-terminal.
            is_attended: io::stderr().is_terminal()
                && io::stdin().is_terminal()
                && Platform::detect() == Platform::Local,
            test_limit,
            deadline: Mutex::new(None),
            is_late: AtomicBool::new(false),
        }
    }

    pub fn outlet(&self, stream: Stream) -> &Outlet {
        if stream == Stream::Out { &self.out } else { &self.err }
    }

    /// The latest of the deadlines counts.
    pub(crate) fn extend_deadline(&self, until: Instant) {
        let mut deadline = self.deadline.lock().unwrap_or_else(PoisonError::into_inner);
        *deadline = deadline.max(Some(until));
    }

    pub(crate) fn write(&self, stream: Stream, bytes: Vec<u8>, content: Content) -> io::Result<()> {
        let outlet = self.outlet(stream);
        if bytes.is_empty() || content == Content::Progress && outlet.backlog() > MOST_BACKLOG {
            return Ok(());
        }
        self.wait(outlet.send(Arc::new(bytes)), content)
    }

    /// Writes the guard's own text, without its colours where they are not wanted.
    pub(crate) fn write_text(
        &self,
        stream: Stream,
        safe: &str,
        content: Content,
    ) -> io::Result<()> {
        let choice = match stream {
            Stream::Out => AutoStream::choice(&io::stdout()),
            Stream::Err => AutoStream::choice(&io::stderr()),
        };
        let text =
            if choice == ColorChoice::Never { without_colours(safe) } else { safe.to_owned() };
        self.write(stream, text.into_bytes(), content)
    }

    /// Waits for as long as the reader keeps taking bytes, unless the guard has been cancelled.
    pub fn wait(&self, sent: Sent, content: Content) -> io::Result<()> {
        let started = Instant::now();
        sent.wait(|stalled| {
            let longest = stalled.max(started.elapsed());
            match content {
                Content::Progress => longest >= FOR_PROGRESS,
                _ if self.signals.received().is_some() => longest >= WHEN_LATE,
                _ => self.stall_limit(content).is_some_and(|limit| stalled >= limit),
            }
        })
    }

    fn stall_limit(&self, content: Content) -> Option<Duration> {
        let deadline = *self.deadline.lock().unwrap_or_else(PoisonError::into_inner);
        match content {
            _ if self.is_late.load(Relaxed) => Some(WHEN_LATE),
            _ if self.is_attended => None,
            Content::CommandOutput => self.test_limit.or(Some(FOR_COMMAND)),
            _ if deadline.is_some_and(|at| Instant::now() >= at) => Some(WHEN_LATE),
            _ => self.test_limit.or(Some(FOR_RESULT)),
        }
    }
}

/// Safe text has no escape sequences but the colours, each of which ends in `m`.
fn without_colours(safe: &str) -> String {
    let mut pieces = safe.split('\x1b');
    let first = pieces.next();
    let rest = pieces.map(|piece| piece.split_once('m').map_or(piece, |(_, rest)| rest));
    first.into_iter().chain(rest).collect()
}

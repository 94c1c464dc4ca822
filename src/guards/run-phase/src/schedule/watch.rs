//! Connects a slot's process to its shift, and ends a process that must not go on.

use std::io::BufReader;
use std::net::Shutdown;
use std::os::fd::OwnedFd;
use std::os::unix::net::{UnixListener, UnixStream};
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, Mutex, OnceLock};
use std::thread;
use std::time::{Duration, Instant};

use ci_guards_core::parallel::lock;
use ci_guards_core::{State, Verdict};
use ci_guards_diagnose::Reason;
use rustix::event::{PollFd, PollFlags, Timespec, poll};

use super::board::Board;
use super::shift::{POLL, Shift};
use super::stray;
use crate::attempt::Overseer;

/// After one rank has left, the others and their launcher get this long to end by themselves.
const GRACE: Duration = Duration::from_secs(5);
/// The last rank gets this long, and twice what the first one took, to start its session.
const JOINING: Duration = Duration::from_secs(20);
/// A poisoned process often hangs on its way out. It gets this long, or one test's time.
const LEAVING: Duration = Duration::from_secs(30);
const BETWEEN_LOOKS: Duration = Duration::from_millis(50);
/// Once a session has joined, only time limits are watched. There may be hundreds of slots.
const AT_EASE: Duration = Duration::from_millis(100);

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Cut {
    TestTimeout(Duration),
    /// The process is of no further use.
    Other,
}

pub(super) struct Watch<'w, 'a> {
    shift: &'w Shift<'w, 'a>,
    board: &'w Mutex<Board<'a>>,
    test_timeout: Option<Duration>,
    has_joined: AtomicBool,
    /// There is a sign of a pytest, which is a stray one if none has joined.
    has_sign: AtomicBool,
    cut: OnceLock<Cut>,
}

impl Overseer for Watch<'_, '_> {
    fn see(&self, output: &[u8]) {
        if !self.has_joined.load(Relaxed) && stray::shows_in(output) {
            self.has_sign.store(true, Relaxed);
        }
    }

    fn wants_stop(&self) -> bool {
        self.cut.get().is_some()
    }
}

impl<'w, 'a> Watch<'w, 'a> {
    pub(super) fn new(
        shift: &'w Shift<'w, 'a>,
        board: &'w Mutex<Board<'a>>,
        test_timeout: Option<Duration>,
    ) -> Self {
        let (has_joined, has_sign, cut) = Default::default();
        Self { shift, board, test_timeout, has_joined, has_sign, cut }
    }

    /// Serves the ranks that connect while `run` runs the process.
    pub(super) fn during<T>(
        &self,
        listener: &UnixListener,
        run: impl FnOnce() -> T,
    ) -> (T, Option<Cut>) {
        let is_over = AtomicBool::new(false);
        let ended = thread::scope(|scope| {
            scope.spawn(|| self.watch(listener, &is_over));
            let ended = run();
            is_over.store(true, Relaxed);
            // This only wakes the watch sooner. Connections that wait can still be accepted.
            if let Ok(copy) = listener.try_clone() {
                let _ = UnixStream::from(OwnedFd::from(copy)).shutdown(Shutdown::Read);
            }
            ended
        });
        (ended, self.cut.get().copied())
    }

    fn watch(&self, listener: &UnixListener, is_over: &AtomicBool) {
        let mut looked = Instant::now();
        thread::scope(|scope| {
            let mut connections = Vec::new();
            loop {
                // pytest connects before it prints, so a sign counts only after the next accept.
                let (was_over, had_sign) = (is_over.load(Relaxed), self.has_sign.load(Relaxed));
                while let Ok((connection, _)) = listener.accept() {
                    let connection = Arc::new(connection);
                    connections.push(connection.clone());
                    scope.spawn(move || {
                        self.shift.serve(BufReader::new(&*connection), &*connection);
                        let _ = connection.shutdown(Shutdown::Both);
                    });
                }
                if was_over {
                    break;
                }
                self.has_joined.store(!connections.is_empty(), Relaxed);
                if connections.is_empty() && had_sign {
                    lock(self.board).abort(stray::verdict());
                } else if connections.is_empty() && looked.elapsed() >= BETWEEN_LOOKS {
                    self.look_for_stray();
                    looked = Instant::now();
                }
                if let Some(cut) = self.reason_to_cut() {
                    self.cut.get_or_init(|| cut);
                }
                let pause = if connections.is_empty() { POLL } else { AT_EASE };
                let tick = Timespec { tv_sec: 0, tv_nsec: pause.subsec_nanos().into() };
                // The next accept meets any error again.
                let _ = poll(&mut [PollFd::new(listener, PollFlags::IN)], Some(&tick));
            }
            self.shift.talk().broken.get_or_insert_with(Instant::now);
            // What was sent is still read. A process that no signal ended holds nothing up.
            connections.iter().for_each(|connection| drop(connection.shutdown(Shutdown::Read)));
        });
    }

    /// All slots run the same command, so one of them looks. Once tests run, they may start pytest.
    fn look_for_stray(&self) {
        let is_early = || lock(self.board).collected.is_none();
        if self.shift.slot == 0 && is_early() && stray::is_running() && is_early() {
            self.has_sign.store(true, Relaxed);
        }
    }

    fn reason_to_cut(&self) -> Option<Cut> {
        let mut talk = self.shift.talk();
        let is_overdue =
            |limit: &Duration| talk.turn.as_ref().is_some_and(|it| it.since.elapsed() >= *limit);
        let has_waited =
            |first: Instant| first.elapsed() > JOINING + 2 * (first - self.shift.started);
        let leaving = self.test_timeout.map_or(LEAVING, |limit| limit.min(LEAVING));
        let cut = if let Some(limit) = self.test_timeout.filter(is_overdue) {
            if talk.broken.is_some() { Cut::Other } else { Cut::TestTimeout(limit) }
        } else if talk.joined < self.shift.ranks && talk.first_collected.is_some_and(has_waited) {
            let message =
                format!("--ranks is {}, and {} started pytest", self.shift.ranks, talk.joined);
            let verdict = Verdict::new(State::QueryFailed, Reason::NoEvidence.name(), message);
            lock(self.board).halt(verdict.advise("check that each rank runs pytest, on this host"));
            Cut::Other
        } else if self.shift.ranks > 1 && talk.broken.is_some_and(|since| since.elapsed() > GRACE)
            || talk.is_spent && talk.dismissed.is_some_and(|since| since.elapsed() > leaving)
            || lock(self.board).is_aborted
        {
            Cut::Other
        } else {
            return None;
        };
        talk.broken.get_or_insert_with(Instant::now);
        Some(cut)
    }
}

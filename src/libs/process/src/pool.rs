//! Runs commands side by side. Each slot of a [`Pool`] takes items from one queue, runs them on a
//! [`Bench`], and shows each one's output in one piece.

use std::collections::VecDeque;
use std::fs::File;
use std::io::{self, Write};
use std::os::fd::AsRawFd;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, Mutex};
use std::time::Instant;

use ci_guards_core::parallel::{self, lock};
use ci_guards_core::{QueryError, files, text};
use ci_guards_step::Step;

use crate::program::Program;
use crate::supervise::Worker;

const CHUNK: usize = 128 << 10;
/// After a cancel there are only seconds left, so only this much of an item's end is shown.
const AFTER_CANCEL: u64 = 16 << 20;

/// The items that wait. None is given out after a cancel, the deadline or [`Self::close`].
pub struct Pool<'a, I> {
    step: &'a Step,
    deadline: Option<Instant>,
    is_closed: AtomicBool,
    waiting: Mutex<VecDeque<I>>,
}

impl<'a, I: Send> Pool<'a, I> {
    /// A pool without items.
    pub fn new(deadline: Option<Instant>, step: &'a Step) -> Self {
        Self { step, deadline, is_closed: AtomicBool::new(false), waiting: Mutex::default() }
    }

    /// Calls `work` for all slots at once, and each takes items with [`Self::next`]. Returns their
    /// results, and the items that no slot took.
    pub fn run<S: Send, T: Send>(
        &self,
        items: Vec<I>,
        slots: Vec<S>,
        work: impl Fn(S) -> Vec<T> + Sync,
    ) -> (Vec<T>, Vec<I>) {
        *lock(&self.waiting) = items.into();
        let slots: Vec<_> = slots.into_iter().map(|slot| Mutex::new(Some(slot))).collect();
        let results = parallel::map(&slots, slots.len(), |slot| lock(slot).take().map(&work));
        (results.into_iter().flatten().flatten().collect(), lock(&self.waiting).drain(..).collect())
    }

    /// Whether [`Self::next`] would give an item now.
    pub fn is_open(&self) -> bool {
        self.may_start() && !lock(&self.waiting).is_empty()
    }

    /// Takes the next item.
    pub fn next(&self) -> Option<I> {
        self.may_start().then(|| lock(&self.waiting).pop_front()).flatten()
    }

    /// Gives out no more items, in later runs either.
    pub fn close(&self) {
        self.is_closed.store(true, Relaxed);
    }

    fn may_start(&self) -> bool {
        let has_time = self.deadline.is_none_or(|deadline| Instant::now() < deadline);
        has_time && !self.is_closed.load(Relaxed) && self.step.checkpoint().is_ok()
    }
}

/// A worker, and the spool that takes its commands' output.
pub struct Bench {
    worker: Arc<Worker>,
    spool: Spool,
}

impl Bench {
    /// The spool is in `folder`. The guard's `main` must call [`crate::supervise::serve_worker`].
    pub fn start(folder: &Path, step: &Step) -> Result<Self, QueryError> {
        let spool = Spool::new(folder)?;
        Ok(Self { worker: Arc::new(Worker::start(&spool.0, step)?), spool })
    }

    /// The process that supervises the commands.
    pub fn worker(&self) -> &Worker {
        &self.worker
    }

    /// Makes [`Program::supervise`] run the program here.
    pub fn assign(&self, program: Program) -> Program {
        program.in_worker(self.worker.clone())
    }

    /// What its commands have printed.
    pub fn spool(&self) -> &Spool {
        &self.spool
    }
}

/// A nameless file that keeps output until it can be shown in one piece.
pub struct Spool(File);

impl Spool {
    /// An empty one, on the disk of `folder`.
    pub fn new(folder: &Path) -> Result<Self, QueryError> {
        let file = tempfile::Builder::new().append(true).tempfile_in(folder);
        Ok(Self(file.map_err(|error| files::unreadable(folder, error))?.into_file()))
    }

    /// A name by which a command can append to it.
    pub fn path(&self) -> PathBuf {
        format!("/proc/{}/fd/{}", std::process::id(), self.0.as_raw_fd()).into()
    }

    /// Adds output that has come from elsewhere.
    pub fn append(&self, bytes: &[u8]) -> io::Result<()> {
        (&self.0).write_all(bytes)
    }

    /// Calls `show` while no other spool shows anything, and then empties this one.
    pub fn drain(
        &self,
        step: &Step,
        show: impl FnOnce(Output) -> io::Result<()>,
    ) -> io::Result<()> {
        static TURN: Mutex<()> = Mutex::new(());
        let _turn = lock(&TURN);
        let shown = show(Output { spool: &self.0, step });
        self.0.set_len(0).and(shown)
    }
}

/// The content of a spool.
pub struct Output<'a> {
    spool: &'a File,
    step: &'a Step,
}

impl Output<'_> {
    /// Passes it on to the step's log, and ends its last line.
    pub fn relay(&self) -> io::Result<()> {
        self.copy(|chunk| self.step.relay(chunk)).and_then(|()| self.step.end_line())
    }

    /// Gives it to `take` in pieces. What a child in the background adds meanwhile is left out.
    pub fn copy(&self, mut take: impl FnMut(&[u8]) -> io::Result<()>) -> io::Result<()> {
        let (mut offset, length) = (0, self.spool.metadata()?.len());
        let mut buffer = vec![0; CHUNK.min(length as usize)];
        while offset < length {
            if length - offset > AFTER_CANCEL && self.step.checkpoint().is_err() {
                let skipped = text::size(length - AFTER_CANCEL - offset);
                take(format!("\n[{skipped} left out after the cancel]\n").as_bytes())?;
                offset = length - AFTER_CANCEL;
            }
            let chunk = &mut buffer[..CHUNK.min((length - offset) as usize)];
            self.spool.read_exact_at(chunk, offset)?;
            take(chunk)?;
            offset += chunk.len() as u64;
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_item_is_taken_once_or_handed_back() {
        let step = Step::for_test();
        let run = |pool: &Pool<u8>, slots, last| {
            let take = || {
                let item = pool.next();
                if item == Some(last) {
                    pool.close();
                }
                item
            };
            let work = |()| std::iter::from_fn(take).collect();
            let (mut taken, left) = pool.run(vec![1, 2, 3], vec![(); slots], work);
            taken.sort_unstable();
            assert!(!pool.is_open());
            (taken, left)
        };
        let (pool, untouched) = (Pool::new(None, &step), (vec![], vec![1, 2, 3]));
        assert_eq!(run(&pool, 2, 0), (vec![1, 2, 3], vec![]));
        assert_eq!(run(&pool, 0, 0), untouched);
        assert_eq!(run(&pool, 1, 2), (vec![1, 2], vec![3]));
        assert_eq!(run(&pool, 1, 0), untouched);
        assert_eq!(run(&Pool::new(Some(Instant::now()), &step), 1, 0), untouched);
    }
}

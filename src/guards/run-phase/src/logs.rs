//! The `--log` files of one run.

use std::collections::HashMap;
use std::fs::{self, File};
use std::io;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, PoisonError};

use ci_guards_core::{Fault, QueryError};
use ci_guards_step::Step;
use rustix::fs::{Mode, OFlags};

/// Phases and items that name the same log add to it. A pipe is kept open, since closing ends it.
#[derive(Default)]
pub(crate) struct Logs(Mutex<HashMap<PathBuf, Option<Arc<File>>>>);

impl Logs {
    pub(crate) fn open(&self, path: &Path) -> io::Result<Arc<File>> {
        let mut known = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        let start = match known.get(path) {
            Some(Some(pipe)) => return Ok(pipe.clone()),
            Some(None) => OFlags::empty(),
            None => OFlags::TRUNC,
        };
        path.parent().map_or(Ok(()), fs::create_dir_all)?;
        // A FIFO that nobody reads is then an error, and not a wait.
        let flags = OFlags::WRONLY | OFlags::CREATE | OFlags::CLOEXEC | OFlags::NONBLOCK;
        let log = File::from(rustix::fs::open(path, flags | start, Mode::from_raw_mode(0o666))?);
        rustix::fs::fcntl_setfl(&log, OFlags::APPEND)?;
        let (is_pipe, log) = (!log.metadata()?.is_file(), Arc::new(log));
        known.insert(path.to_owned(), is_pipe.then(|| log.clone()));
        Ok(log)
    }
}

pub(crate) fn note_failure(error: &io::Error, step: &Step) {
    let error = QueryError::new("the --log file", Fault::Unwritable, error.to_string());
    step.degrade("whether the log file is complete", &error, "the step's own log has everything");
}

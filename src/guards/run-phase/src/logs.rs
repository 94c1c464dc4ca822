//! The `--log` files of one run.

use std::collections::HashMap;
use std::fs::{self, File};
use std::io;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, PoisonError};

use ci_guards_core::{Fault, QueryError, Verdict};
use ci_guards_step::Step;
use rustix::fs::{Mode, OFlags};

use crate::paths::{self, LOG, Roles};
use crate::verdict::unusable;

/// Phases and items that name the same log add to it.
#[derive(Default)]
pub(crate) struct Logs {
    /// A pipe is kept open, since closing ends it.
    known: Mutex<HashMap<PathBuf, Option<Arc<File>>>>,
    of_settings: Roles,
    of_items: Roles,
}

impl Logs {
    pub(crate) fn new(of_settings: Roles) -> Self {
        Self { of_settings, ..Self::default() }
    }

    /// Keeps logs from replacing the items of the phase that starts now.
    pub(crate) fn protect<'a>(&mut self, items: impl IntoIterator<Item = &'a Path>) {
        self.of_items = Roles::default();
        for item in items {
            self.of_items.give("an item", item);
        }
    }

    pub(crate) fn open(&self, path: Option<&Path>) -> Result<Option<Arc<File>>, Verdict> {
        let Some(path) = path else { return Ok(None) };
        let is_free = self.of_settings.check(LOG, path).and(self.of_items.check(LOG, path));
        is_free.map_err(Verdict::usage)?;
        self.open_free(path).map(Some).map_err(|error| unusable("the log", path, &error))
    }

    fn open_free(&self, path: &Path) -> io::Result<Arc<File>> {
        path.parent().map_or(Ok(()), fs::create_dir_all)?;
        let key = paths::resolved(path);
        let mut known = self.known.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some(Some(pipe)) = known.get(&key) {
            return Ok(pipe.clone());
        }
        // A FIFO that nobody reads is then an error, and not a wait.
        let flags = OFlags::WRONLY | OFlags::CREATE | OFlags::CLOEXEC | OFlags::NONBLOCK;
        let log = Arc::new(File::from(rustix::fs::open(path, flags, Mode::from_raw_mode(0o666))?));
        rustix::fs::fcntl_setfl(&log, OFlags::APPEND)?;
        let found = log.metadata()?;
        let is_new = known.insert(key, (!found.is_file()).then(|| log.clone())).is_none();
        if is_new && found.is_file() && !paths::is_own_output(&found) {
            log.set_len(0)?;
        }
        Ok(log)
    }
}

pub(crate) fn note_failure(error: &io::Error, step: &Step) {
    let error = QueryError::new("the --log file", Fault::Unwritable, error.to_string());
    step.degrade("whether the log file is complete", &error, "the step's own log has everything");
}

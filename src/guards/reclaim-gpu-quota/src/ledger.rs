//! The deletions of one CI attempt, and the lock with which recoveries on a runner take turns.

use std::fs::{self, File, TryLockError};
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::time::Duration;

use ci_guards_step::{Fault, Halt, QueryError, Step, Wait, text};
use serde::{Deserialize, Serialize};

pub(crate) const BUDGET: usize = 3;
const ATTEMPT: [&str; 4] =
    ["GITHUB_RUN_ID", "GITHUB_RUN_ATTEMPT", "BUILD_BUILDID", "SYSTEM_JOBATTEMPT"];

/// The state file. A later release must still read this form.
#[derive(Debug, Serialize, Deserialize)]
struct State {
    version: u32,
    deletions: Vec<Entry>,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub(crate) struct Entry {
    pub(crate) id: String,
    /// Its outcome is known.
    pub(crate) settled: bool,
}

#[derive(Debug)]
pub(crate) struct Ledger {
    /// Outside CI, and without `--state-dir`, the budget is this call's alone.
    path: Option<PathBuf>,
    pub(crate) entries: Vec<Entry>,
}

fn inaccessible(path: &Path, error: impl ToString) -> QueryError {
    QueryError::new(path.display().to_string(), Fault::Inaccessible, error.to_string())
}

impl Ledger {
    pub(crate) fn new(folder: Option<&Path>) -> Self {
        let attempt: String = ATTEMPT
            .into_iter()
            .filter_map(text::variable)
            .map(|part| format!("-{}", part.replace('/', "_")))
            .collect();
        let of_job = ["RUNNER_TEMP", "AGENT_TEMPDIRECTORY"]
            .into_iter()
            .find_map(text::variable)
            .map(PathBuf::from);
        let folder = folder
            .map(Path::to_owned)
            .or(of_job)
            .or((!attempt.is_empty()).then(std::env::temp_dir));
        Self {
            path: folder.map(|folder| folder.join(format!("reclaim-gpu-quota{attempt}.json"))),
            entries: Vec::new(),
        }
    }

    /// A file that cannot be read is not an unspent budget.
    pub(crate) fn load(&mut self) -> Result<(), QueryError> {
        let Some(path) = &self.path else { return Ok(()) };
        match text::read_limited(path, 1).map(|bytes| serde_json::from_slice::<State>(&bytes)) {
            Ok(Ok(State { version: 1, deletions })) => self.entries = deletions,
            Ok(_) => return Err(inaccessible(path, "it is no state file of this release")),
            Err(error) if error.kind() == io::ErrorKind::NotFound => {}
            Err(error) => return Err(inaccessible(path, error)),
        }
        Ok(())
    }

    pub(crate) fn save(&self) -> Result<(), QueryError> {
        let Some(path) = &self.path else { return Ok(()) };
        let write = || -> io::Result<()> {
            let folder = path.parent().unwrap_or(path);
            fs::create_dir_all(folder)?;
            let mut draft = tempfile::NamedTempFile::new_in(folder)?;
            draft.write_all(&serde_json::to_vec(&State {
                version: 1,
                deletions: self.entries.clone(),
            })?)?;
            draft.persist(path).map(drop).map_err(|failed| failed.error)
        };
        write().map_err(|error| inaccessible(path, error))
    }

    pub(crate) fn left(&self) -> usize {
        BUDGET.saturating_sub(self.entries.len())
    }
}

/// Returns the lock, and whether another recovery had it.
pub(crate) fn take_turn(timeout: Duration, step: &Step) -> Result<(File, bool), Halt> {
    let path = std::env::temp_dir().join("reclaim-gpu-quota.lock");
    // It may be another user's file, and reading is enough for a lock.
    let file = File::open(&path).or_else(|_| File::options().append(true).create(true).open(&path));
    let file = file.map_err(|error| inaccessible(&path, error))?;
    let (mut wait, mut has_waited) = (Wait::new(step, timeout, Duration::from_secs(1)), false);
    loop {
        match file.try_lock() {
            Ok(()) => return Ok((file, has_waited)),
            Err(TryLockError::Error(error)) => return Err(inaccessible(&path, error).into()),
            Err(TryLockError::WouldBlock) if wait.is_over() => {
                return Err(QueryError::new(
                    "another recovery on this runner",
                    Fault::TimedOut(timeout),
                    "",
                )
                .into());
            }
            Err(TryLockError::WouldBlock) if !std::mem::replace(&mut has_waited, true) => {
                step.say("another recovery on this runner goes first")
            }
            Err(TryLockError::WouldBlock) => wait.pause()?,
        }
    }
}

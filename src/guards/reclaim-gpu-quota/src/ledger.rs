//! The deletions of one CI attempt, and the lock with which recoveries on a runner take turns.

use std::fs::{self, File};
use std::ops::ControlFlow;
use std::path::{Path, PathBuf};
use std::time::Duration;

use ci_guards_ci::Platform;
use ci_guards_core::{Answer, Fault, Halt, QueryError, files};
use ci_guards_step::Step;
use ci_guards_step::lock::{self, Locked};
use serde::{Deserialize, Serialize};

pub(crate) const BUDGET: usize = 3;

/// The state file. A later release must still read this form.
#[derive(Debug, Serialize, Deserialize)]
struct State {
    version: u32,
    deletions: Vec<Entry>,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub(crate) struct Entry {
    pub(crate) id: String,
    /// Tells the machine from a later one of the same name.
    #[serde(default)]
    pub(crate) identity: Option<String>,
    /// Its outcome is known.
    pub(crate) settled: bool,
}

#[derive(Debug)]
pub(crate) struct Ledger {
    /// Outside CI, and without `--state-dir`, the budget is this call's alone.
    path: Option<PathBuf>,
    pub(crate) entries: Vec<Entry>,
}

impl Ledger {
    pub(crate) fn new(folder: Option<&Path>) -> Self {
        let jobs = Platform::KNOWN.map(|known| known.job());
        let parts = jobs.into_iter().flat_map(|job| [job.run, job.attempt]).flatten();
        let attempt: String = parts.map(|part| format!("-{}", part.replace('/', "_"))).collect();
        let folder = folder
            .map(Path::to_owned)
            .or_else(|| Platform::any(|known| known.temp_folder()))
            .or((!attempt.is_empty()).then(std::env::temp_dir));
        Self {
            path: folder.map(|folder| folder.join(format!("reclaim-gpu-quota{attempt}.json"))),
            entries: Vec::new(),
        }
    }

    /// A file that cannot be read is not an unspent budget.
    pub(crate) fn load(&mut self) -> Result<(), QueryError> {
        let Some(path) = &self.path else { return Ok(()) };
        let Answer::Found(text) = files::read_text(path, 1)? else { return Ok(()) };
        match serde_json::from_str(&text).map_err(|error| files::unreadable(path, error))? {
            State { version: 1, deletions } => self.entries = deletions,
            _ => return Err(files::unreadable(path, "it is the state file of a later release")),
        }
        Ok(())
    }

    pub(crate) fn save(&self) -> Result<(), QueryError> {
        let Some(path) = &self.path else { return Ok(()) };
        fs::create_dir_all(path.parent().unwrap_or(path)).map_err(|error| {
            QueryError::new(path.display().to_string(), Fault::Unwritable, error.to_string())
        })?;
        let state = State { version: 1, deletions: self.entries.clone() };
        files::write_with(path, |file| Ok(serde_json::to_writer(file, &state)?))
    }

    pub(crate) fn left(&self) -> usize {
        BUDGET.saturating_sub(self.entries.len())
    }
}

/// Returns the lock, and whether another recovery had it.
pub(crate) fn take_turn(timeout: Duration, step: &Step) -> Result<(File, bool), Halt> {
    let path = std::env::temp_dir().join("reclaim-gpu-quota.lock");
    let mut has_waited = false;
    let locked = lock::take(&path, timeout, step, |_| {
        if !std::mem::replace(&mut has_waited, true) {
            step.say(
                "another reclaim-gpu-quota on this runner is freeing quota, so this one waits",
            );
            step.waiting_for("the other reclaim-gpu-quota");
        }
        ControlFlow::Continue(())
    })?;
    match locked {
        Locked::Ours(file) => Ok((file, has_waited)),
        Locked::Declined(_) | Locked::TimedOut(_) => {
            let fault = Fault::TimedOut(timeout);
            Err(QueryError::new("another reclaim-gpu-quota on this runner", fault, "").into())
        }
    }
}

//! What a supervised command is given, who watches it, and how it ended.

use std::time::Duration;

use ci_guards_core::{QueryError, Signal};
use ci_guards_step::{InnerResult, Step};
use serde::{Deserialize, Serialize};

use super::tree::{Exit, Tree};
use crate::containers::Started;
use crate::proc::Process;

/// The limits of a supervised command.
#[derive(Debug, Clone, Copy, Default, Serialize, Deserialize)]
pub struct Limits {
    /// The longest that it may run.
    pub timeout: Option<Duration>,
    /// The longest that it may print nothing.
    pub idle_timeout: Option<Duration>,
    /// Leave running what a successful command started in the background.
    pub allow_daemons: bool,
    /// The time from the first signal of a time-out to SIGKILL, if not 4 s.
    pub kill_after: Option<Duration>,
}

/// Observes a supervised command while it runs.
pub trait Watcher: Sync {
    /// Sees all output. `pipe` is 0, or 1 for a stderr that goes somewhere else than stdout.
    fn output(&self, pipe: usize, bytes: &[u8]);

    /// Called every few dozen milliseconds while the command runs.
    fn tick(&self, silence: Duration, tree: &Tree);

    /// The command has exited or is about to be ended. Queries must stop now: while one runs, the
    /// guard cannot tell that it has no other children.
    fn ending(&self);

    /// Once this is true, the command is ended as at a time-out.
    fn wants_stop(&self) -> bool {
        false
    }

    /// Shows what was found out about the command, beside its output.
    fn tell(&self, title: &str, words: &str, step: &Step) {
        step.say_quoting(title, words);
    }
}

/// Why the guard ended the command.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub enum Stopped {
    /// It ran for longer than this.
    Timeout(Duration),
    /// It printed nothing for this long.
    Idle(Duration),
    /// This signal cancelled the step.
    Cancelled(Signal),
}

/// How a supervised command ended.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Ended {
    /// `None` if the command could not be ended.
    pub exit: Option<Exit>,
    /// Why the guard ended it. `None` if it exited by itself.
    pub stopped: Option<Stopped>,
    /// What was still running after the command had exited by itself.
    pub leftovers: Vec<Process>,
    /// What no signal ended.
    pub survivors: Vec<Process>,
    /// The containers that it made, unless it may leave them running.
    pub containers: Vec<Started>,
    /// The peak memory of its largest single process.
    pub largest_rss_bytes: u64,
    /// The results of the guards that ran inside it. If one may be lost, the guard must not be green.
    pub inner: Result<Vec<InnerResult>, QueryError>,
    /// Why some of its output did not get through.
    pub lost_output: Option<String>,
}

impl Default for Ended {
    fn default() -> Self {
        Self {
            exit: None,
            stopped: None,
            leftovers: Vec::new(),
            survivors: Vec::new(),
            containers: Vec::new(),
            largest_rss_bytes: 0,
            inner: Ok(Vec::new()),
            lost_output: None,
        }
    }
}

impl Ended {
    /// The inner guards' results, or none where [`Self::inner`] says why they are not known.
    pub fn inner_results(&self) -> &[InnerResult] {
        match &self.inner {
            Ok(results) => results,
            Err(_) => &[],
        }
    }
}

/// For a command whose output is read from its worker's spool.
pub struct Unwatched;

impl Watcher for Unwatched {
    fn output(&self, _: usize, _: &[u8]) {}

    fn tick(&self, _: Duration, _: &Tree) {}

    fn ending(&self) {}
}

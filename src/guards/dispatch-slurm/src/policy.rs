//! The part of a job's description that decisions depend on.

use std::time::Duration;

#[derive(Debug, Default, Clone, Copy, PartialEq, Eq)]
pub(crate) enum JobKind {
    #[default]
    Run,
    Hold,
}

/// A way for a job to end that the command did not cause.
#[derive(Debug, Clone, Copy, PartialEq, Eq, clap::ValueEnum)]
pub(crate) enum Interruption {
    Preempted,
    NodeFailure,
}

#[derive(Debug, Default, Clone)]
pub(crate) struct Policy {
    pub(crate) kind: JobKind,
    /// The job's time limit.
    pub(crate) time: Duration,
    pub(crate) timeout: Duration,
    pub(crate) interval: Duration,
    pub(crate) queue_timeout: Duration,
    pub(crate) reservation: Option<String>,
    pub(crate) spill_cap: usize,
    pub(crate) retries: u32,
    pub(crate) retry_on: Vec<Interruption>,
    /// The script asks that the scheduler may run its job again.
    pub(crate) may_requeue: bool,
    pub(crate) bad_node_exit: Option<i32>,
    /// One node is only the default, and gives way if the tasks do not fit on it.
    pub(crate) may_widen: bool,
}

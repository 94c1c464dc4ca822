//! The deadlines of a clean-up, and the proof that a job has left the queue.

use std::time::{Duration, Instant};

use ci_guards_core::{QueryError, Signal};
use ci_guards_slurm::{Job, JobId, Ledger, Target};
use ci_guards_step::Wait;

use crate::cluster::{Cluster, unless_signalled};

/// Runners send a second signal 7.5 s after the first. These count from the first.
const UNTIL_CANCELLED: Duration = Duration::from_secs(4);
const UNTIL_CONFIRMED: Duration = Duration::from_millis(4500);
const UNTIL_DELIVERED: Duration = Duration::from_millis(6500);
const FOR_SCANCEL: Duration = Duration::from_secs(1);

/// The jobs that are still in the queue, unless it could not be read.
pub(crate) type Left = Result<Vec<Job>, QueryError>;

/// What is left when the guard ends.
#[derive(Debug)]
pub(crate) struct Remains {
    pub(crate) jobs: Left,
    /// Why a log or a fetched file did not arrive.
    pub(crate) undelivered: Option<String>,
    /// Where the user finds it instead.
    pub(crate) kept: Option<String>,
    /// The end of a failed job's output.
    pub(crate) tail: String,
}

/// The stages of a clean-up after a signal, each with its own deadline.
pub(crate) struct Hurry<'a> {
    pub(crate) cancelling: Cluster<'a>,
    pub(crate) confirming: Cluster<'a>,
    pub(crate) delivering: Cluster<'a>,
}

impl<'a> Hurry<'a> {
    pub(crate) fn since(cluster: &Cluster<'a>, signalled: Instant) -> Self {
        Self {
            cancelling: cluster
                .until((signalled + UNTIL_CANCELLED).max(Instant::now() + FOR_SCANCEL)),
            confirming: cluster.until(signalled + UNTIL_CONFIRMED),
            delivering: cluster.until(signalled + UNTIL_DELIVERED),
        }
    }
}

/// No wait inside `Step::clean_up` sees a signal, so this only satisfies the types.
pub(crate) fn interrupted(signal: Signal) -> QueryError {
    QueryError::new("the clean-up", ci_guards_core::Fault::Killed(signal.number().into()), "")
}

pub(crate) fn confirm(cluster: &Cluster, takes: &dyn Fn(&Job) -> bool) -> Result<Left, Signal> {
    let target = Target { user: cluster.user, takes, needs_comments: true, dry_run: false };
    let (mut ledger, mut wait) = (
        Ledger::default(),
        Wait::new(cluster.step, cluster.patience(), Duration::from_millis(500)),
    );
    let ended = unless_signalled(cluster.slurm.cancel_until_gone(&target, &mut ledger, &mut wait))?;
    Ok(ended.map(|_| ledger.remaining().into_iter().flatten().cloned().collect()))
}

/// Cancels a job that the user named, and what is part of it.
pub(crate) fn named_job(cluster: &Cluster, id: JobId) -> Result<Left, Signal> {
    confirm(cluster, &|row| row.id == id || row.parent_id() == id)
}

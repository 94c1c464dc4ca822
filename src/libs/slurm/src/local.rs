//! Shorthands for the scheduler of this machine. Each calls the [`Slurm`] method of its name.

use ci_guards_core::{Answer, Halt};
use ci_guards_process::Program;
use ci_guards_step::Call;

use crate::{Job, JobId, Jobs, Node, Reservation, Show, Slurm, User};

/// Cancels jobs. Success proves nothing: only a later listing shows whether they went.
pub fn cancel(ids: &[JobId], call: Call) -> Result<(), Halt> {
    Slurm::here().cancel(ids, call)
}

/// Like [`cancel`], for ids among `listed`, and reaches array tasks whose array's own row has gone.
pub fn cancel_listed<'a>(
    ids: &[JobId],
    listed: impl IntoIterator<Item = &'a Job>,
    call: Call,
) -> Result<(), Halt> {
    Slurm::here().cancel_listed(ids, listed, call)
}

/// Lets a held job start. Only a later listing shows whether it may.
pub fn release(id: JobId, call: Call) -> Result<(), Halt> {
    Slurm::here().release(id, call)
}

/// Refuses a `SLURM_CLUSTERS` with several clusters: `scancel` would cancel an id on each of them.
pub fn check_one_cluster() -> Result<(), String> {
    Slurm::here().check_one_cluster("SLURM_CLUSTERS")
}

/// All of the user's jobs that are waiting or still hold a node.
pub fn jobs(user: &User, call: Call) -> Result<Answer<Jobs>, Halt> {
    Slurm::here().jobs(user, call)
}

/// The user's jobs, with their comments, start times and partitions.
pub fn jobs_in_detail(user: &User, show: Show, call: Call) -> Result<Answer<Jobs>, Halt> {
    Slurm::here().jobs_in_detail(user, show, call)
}

/// All reservations.
pub fn reservations(call: Call) -> Result<Vec<Reservation>, Halt> {
    Slurm::here().reservations(call)
}

/// The reservation of this name.
pub fn reservation(name: &str, call: Call) -> Result<Answer<Reservation>, Halt> {
    Slurm::here().reservation(name, call)
}

/// All nodes. The reply counts only if it has each of `expected`.
pub fn nodes(expected: &[String], call: Call) -> Result<Vec<Node>, Halt> {
    Slurm::here().nodes(expected, call)
}

/// `sbatch` is that program with its arguments, among them `--parsable`.
pub fn submit(sbatch: Program, call: Call) -> Result<JobId, Halt> {
    let (name, value) = crate::submit::NO_REQUEUE;
    let reply = sbatch.without_env(crate::submit::is_unwanted).env(name, value).ask(call)?;
    Ok(crate::submit::read_reply(&reply.stdout, &reply.stderr, call.step)?.id)
}

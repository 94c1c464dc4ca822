//! Cancels jobs until a listing shows them gone.

use ci_guards_slurm::{self as slurm, Job, JobId, Show, User};
use ci_guards_step::{Halt, Wait};

/// Returns those that outlived the deadline.
pub(crate) fn until_gone(
    user: &User,
    wait: &mut Wait,
    is_target: impl Fn(&Job) -> bool,
) -> Result<Vec<Job>, Halt> {
    let mut has_tried = false;
    loop {
        let listing = wait.retry(|call| slurm::jobs_in_detail(user, Show::Live, call))?;
        let left: Vec<_> = listing
            .items()
            .iter()
            .filter(|job| !job.has_ended() && is_target(job))
            .cloned()
            .collect();
        if left.is_empty() || wait.is_spent() || wait.is_over() && has_tried {
            return Ok(left);
        }
        let ids = to_cancel(left, has_tried);
        has_tried = true;
        match wait.act(|call| slurm::cancel_listed(&ids, listing.items(), call)) {
            Err(Halt::Query(error)) if !error.fault.is_permanent() => wait.note(&error),
            done => done?,
        }
        wait.pause()?;
    }
}

/// Waiting jobs go first, or they would start on the nodes that the others free.
fn to_cancel(mut left: Vec<Job>, has_tried: bool) -> Vec<JobId> {
    left.sort_by_key(|job| !job.is_pending());
    left.iter().filter(|job| !has_tried || !job.is_completing()).map(Job::cancel_id).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn waiting_jobs_go_first_and_a_completing_one_only_once() {
        let jobs = [(1, "RUNNING"), (2, "COMPLETING"), (3, "PENDING")]
            .map(|(id, state)| Job::new(id, "ci", state));
        assert_eq!(to_cancel(jobs.to_vec(), false), [3, 1, 2]);
        assert_eq!(to_cancel(jobs.to_vec(), true), [3, 1]);
    }
}

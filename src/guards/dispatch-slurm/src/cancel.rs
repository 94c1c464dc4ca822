//! Cancels jobs until a listing shows them gone.

use ci_guards_slurm::{self as slurm, Job, Show, User};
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
        let mut left: Vec<_> = listing
            .items()
            .iter()
            .filter(|job| !job.has_ended() && is_target(job))
            .cloned()
            .collect();
        if left.is_empty() || wait.is_spent() || wait.is_over() && has_tried {
            return Ok(left);
        }
        // Waiting jobs go first, or they would start on the nodes that the others free.
        left.sort_by_key(|job| !job.is_pending());
        let ids: Vec<_> = left
            .iter()
            .filter(|job| !has_tried || !job.is_completing())
            .map(Job::cancel_id)
            .collect();
        has_tried = true;
        match wait.act(|call| slurm::cancel(&ids, call)) {
            Err(Halt::Query(error)) if !error.fault.is_permanent() => wait.note(&error),
            done => done?,
        }
        wait.pause()?;
    }
}

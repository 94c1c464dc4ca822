//! Waits for a phase's lease.

use ci_guards_core::{State, Verdict, duration};
use ci_guards_diagnose::Reason;
use ci_guards_machine::lease::{self, Lease, Turn};
use ci_guards_step::Step;

use crate::launch::Deadline;
use crate::plan;
use crate::verdict::halted;

/// `held` are the leases that earlier phases kept.
pub(crate) fn take(
    wanted: &plan::Lease,
    phase: &str,
    deadline: Deadline,
    held: &[Lease],
    step: &Step,
) -> Result<Lease, Verdict> {
    let timeout = deadline.cap(wanted.timeout);
    let turn = lease::take(&wanted.path, phase, timeout, held, step).map_err(|halt| {
        let advice =
            "put the lease on a local disk, in a folder that exists and that every runner can read";
        halted(&halt, Reason::Infrastructure, "nothing was started", advice)
    })?;
    let mut lease = match turn {
        Turn::Ours(lease) => lease,
        Turn::StillHeld { by } => {
            let (waited, path) = (duration::display(timeout), wanted.path.display());
            let message = format!("after {waited}, the lease {path} is still held by {by}");
            return Err(Verdict::new(State::Failed, Reason::Timeout.name(), message)
                .advise("check the job that holds the lease, or raise --lease-timeout"));
        }
    };
    match wanted.is_kept.then(|| lease.keep_for_job()) {
        None | Some(Ok(true)) => {}
        Some(Ok(false)) => {
            step.say("this is not a CI job, so the lease is kept only until run-phase exits");
        }
        Some(Err(error)) => {
            step.warn(&format!("later steps will have to wait for the lease again: {error}"));
        }
    }
    Ok(lease)
}

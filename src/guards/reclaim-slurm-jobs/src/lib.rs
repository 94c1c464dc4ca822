//! Cancels a CI run's Slurm jobs, and succeeds only once the queue shows them gone.

mod args;
mod pattern;
mod report;

pub use args::{Args, spec};
use ci_guards_core::Halt;
use ci_guards_slurm::{Cancelled, Job, Ledger, Owner, Target, User};
use ci_guards_step::{Report, Step, Wait};

use pattern::Selection;

/// Runs the guard.
pub fn run(args: Args, step: &Step) -> Report {
    let selection = match args.selection() {
        Ok(selection) => selection,
        Err(problem) => return Report::usage(problem),
    };
    if let Selection::Named(pattern) = &selection {
        pattern.risks().iter().for_each(|risk| step.warn(risk));
    }
    let (owner, mut ledger) = (Owner::if_in_ci(), Ledger::default());
    let mut arrays = Vec::new();
    let cancelled = reclaim(&args, &selection, owner.as_ref(), step, &mut ledger, &mut arrays);
    if let Err(Halt::Usage(problem)) = cancelled {
        return Report::usage(problem);
    }
    let missed = ledger.spared().iter().filter(|job| selection.misses(job, owner.as_ref()));
    report::of(&cancelled, &ledger, &Vec::from_iter(missed.chain(&arrays)), &selection, &args)
}

/// `arrays` gets those that were named by number, and whose tasks the scheduler does not tell.
fn reclaim(
    args: &Args,
    selection: &Selection,
    owner: Option<&Owner>,
    step: &Step,
    ledger: &mut Ledger,
    arrays: &mut Vec<Job>,
) -> Result<Cancelled, Halt> {
    let mut wait = Wait::new(step, args.timeout, args.interval);
    let slurm = args.access.connect(&mut wait)?;
    if let Selection::Numbered { cluster: Some(name), .. } = selection {
        slurm.use_cluster(name);
    }
    step.waiting_for("the user's name");
    let user = wait.retry(|call| User::find(&slurm, args.user.as_deref(), call))?;

    let target = Target {
        user: &user,
        takes: &|job| selection.takes(job, owner),
        needs_comments: owner.is_some(),
        dry_run: args.dry_run,
    };
    step.waiting_for("squeue to answer");
    let cancelled = slurm.cancel_until_gone(&target, ledger, &mut wait)?;
    if let Selection::Numbered { ids, .. } = selection
        && cancelled != Cancelled::Survived
    {
        let mut unseen = ids.clone();
        for job in ledger.gone().into_iter().chain(ledger.remaining().into_iter().flatten()) {
            unseen.remove(&job.id);
            unseen.remove(&job.parent_id());
        }
        let unseen = Vec::from_iter(unseen);
        if !unseen.is_empty() {
            *arrays = wait.retry(|call| slurm.unlisted_arrays(&user, &unseen, call))?;
        }
    }
    Ok(cancelled)
}

//! Cancels a CI run's Slurm jobs, and succeeds only once the queue shows them gone.

mod args;
mod ledger;
mod pattern;
mod report;

use ci_guards_slurm::{self as slurm, User};
use ci_guards_step::{Halt, Report, Step, Wait};

pub use args::{Args, spec};
use ledger::{Ledger, Next, Outcome, Time};
use pattern::Selection;

pub fn run(args: Args, step: &Step) -> Report {
    let pattern = match slurm::check_one_cluster().and_then(|()| args.selection()) {
        Ok(pattern) => pattern,
        Err(problem) => return Report::usage(problem),
    };
    if let Selection::Named(pattern) = &pattern {
        pattern.risks().iter().for_each(|risk| step.warn(risk));
    }
    let mut ledger = Ledger::default();
    let outcome = reclaim(&args, &pattern, step, &mut ledger);
    report::of(&outcome, &ledger, &pattern, &args)
}

fn reclaim(
    args: &Args,
    pattern: &Selection,
    step: &Step,
    ledger: &mut Ledger,
) -> Result<Outcome, Halt> {
    let mut wait = Wait::new(step, args.timeout, args.interval);
    step.waiting_for("the user's name");
    let user = wait.retry(|call| User::find(args.user.as_deref(), call))?;
    step.waiting_for("squeue to answer");
    loop {
        let queue = wait.retry(|call| match pattern {
            Selection::Named(_) => slurm::jobs(&user, call),
            Selection::DispatchedBy(_) => slurm::jobs_in_detail(&user, slurm::Show::Live, call),
        })?;
        let arrivals = ledger.observe(queue, pattern);
        let time = match (wait.is_spent(), wait.is_over()) {
            (true, _) => Time::Spent,
            (_, true) => Time::Over,
            _ => Time::Left,
        };
        let ids = match ledger.decide(args.dry_run, time) {
            Next::Stop(outcome) => return Ok(outcome),
            Next::Cancel(ids) => ids,
        };
        if !arrivals.is_empty() {
            step.say(&report::cancelling(&arrivals));
            wait.hurry();
        }
        step.waiting_for("the cancelled jobs to leave the queue");
        if !ids.is_empty() {
            // Accepted or refused, only the next listing settles it.
            let listed = ledger.remaining().into_iter().flatten();
            let refusal = match wait.act(|call| slurm::cancel_listed(&ids, listed, call)) {
                Ok(()) => None,
                Err(Halt::Query(error)) if !error.fault.is_permanent() => Some(error),
                Err(halt) => return Err(halt),
            };
            if let Some(refusal) = &refusal {
                wait.note(refusal);
            }
            ledger.record_cancel(&ids, refusal);
        }
        wait.pause()?;
    }
}

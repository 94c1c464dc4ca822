//! Cancels jobs, until a listing shows them gone.

use std::collections::HashSet;

use ci_guards_core::{Halt, text};
use ci_guards_step::{Call, Wait};

use crate::ledger::{Next, Time};
use crate::{Cancelled, Job, JobId, Ledger, Show, Slurm, User};

/// Well inside Linux's usual 2 MiB for a command line.
const MOST_IDS_A_CALL: usize = 50_000;

/// The jobs to cancel.
pub struct Target<'a> {
    /// Whose jobs are listed.
    pub user: &'a User,
    /// Picks jobs from each listing.
    pub takes: &'a dyn Fn(&Job) -> bool,
    /// Whether `takes` reads a job's comment.
    pub needs_comments: bool,
    /// List once, and cancel nothing.
    pub dry_run: bool,
}

impl Slurm {
    /// Lists and cancels until the jobs are gone or the deadline has passed. The ledger keeps what
    /// was seen, also after an error.
    pub fn cancel_until_gone(
        &self,
        target: &Target,
        ledger: &mut Ledger,
        wait: &mut Wait,
    ) -> Result<Cancelled, Halt> {
        loop {
            let queue = wait.retry(|call| match target.needs_comments {
                true => self.jobs_in_detail(target.user, Show::Live, call),
                false => self.jobs(target.user, call),
            })?;
            let arrivals = ledger.observe(queue.filter(|job| !job.has_ended()), target.takes);
            let time = match (wait.is_spent(), wait.is_over()) {
                (true, _) => Time::Spent,
                (_, true) => Time::Over,
                _ => Time::Left,
            };
            let ids = match ledger.decide(target.dry_run, time) {
                Next::Stop(cancelled) => return Ok(cancelled),
                Next::Cancel(ids) => ids,
            };
            if !arrivals.is_empty() {
                wait.step().say(&cancelling(&arrivals));
                wait.hurry();
            }
            wait.step().waiting_for("the cancelled jobs to leave the queue");
            if !ids.is_empty() {
                // Accepted or refused, only the next listing settles it.
                let listed = ledger.remaining().into_iter().flatten();
                let refusal = match wait.act(|call| self.cancel_listed(&ids, listed, call)) {
                    Ok(()) => None,
                    Err(Halt::Query(error)) if !error.fault.is_permanent() => Some(error),
                    Err(halt) => return Err(halt),
                };
                refusal.iter().for_each(|refusal| wait.note(refusal));
                ledger.record_cancel(&ids, refusal);
            }
            wait.pause()?;
        }
    }

    /// Cancels jobs once. Success proves nothing: only a later listing shows whether they went.
    pub fn cancel(&self, ids: &[JobId], call: Call) -> Result<(), Halt> {
        for ids in ids.chunks(MOST_IDS_A_CALL) {
            self.ask("scancel", ids.iter().map(ToString::to_string), call)?;
        }
        Ok(())
    }

    /// Cancels the user's jobs of exactly this name, with no need for a listing.
    pub fn cancel_named(&self, user: &User, name: &str, call: Call) -> Result<(), Halt> {
        let filters = [format!("--user={}", user.name()), format!("--name={name}")];
        self.ask("scancel", filters, call).map(drop)
    }

    /// Like [`Self::cancel`], for ids among `listed`. It also reaches array tasks whose array's own
    /// row has gone.
    pub fn cancel_listed<'a>(
        &self,
        ids: &[JobId],
        listed: impl IntoIterator<Item = &'a Job>,
        call: Call,
    ) -> Result<(), Halt> {
        let wanted: HashSet<_> = ids.iter().collect();
        let is_wanted = |id| wanted.contains(&id);
        let tasks = listed.into_iter().filter(|job| is_wanted(job.id));
        let labels: Vec<_> = tasks.filter_map(|job| job.task_label_beside(is_wanted)).collect();
        // Apart, because a `scancel` that rejects one word cancels nothing.
        let by_number = self.cancel(ids, call);
        for labels in labels.chunks(MOST_IDS_A_CALL) {
            self.ask("scancel", labels, call)?;
        }
        by_number
    }
}

fn cancelling(jobs: &[Job]) -> String {
    let ids: Vec<_> = jobs.iter().map(|job| job.id.to_string()).collect();
    format!("cancelling {}: {}", text::count(jobs.len(), "job"), text::excerpt(&ids.join(" "), 400))
}

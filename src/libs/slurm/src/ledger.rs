//! What the listings have shown so far, and what follows from it. Nothing here asks or waits.

use std::collections::{BTreeMap, BTreeSet};

use ci_guards_core::{Answer, QueryError};

use crate::{Job, JobId, Jobs};

/// How cancelling ended, if the last listing succeeded.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Cancelled {
    /// No listing had a job to cancel.
    NoneMatched,
    /// The last listing had none of the jobs.
    Gone,
    /// Some were still listed at the deadline.
    Survived,
    /// A dry run found some.
    WouldCancel,
}

#[derive(Debug, PartialEq, Eq)]
pub(crate) enum Next {
    Stop(Cancelled),
    /// Cancel these, which may be none, and poll again.
    Cancel(Vec<JobId>),
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Time {
    Left,
    /// Past the deadline, with room for one more cancel.
    Over,
    Spent,
}

/// The jobs that are being cancelled, as the listings have shown them.
#[derive(Debug, Default)]
pub struct Ledger {
    /// Every job of ours that a listing showed, as it was last seen.
    seen: BTreeMap<JobId, Job>,
    /// Those in the latest listing; `None` before the first.
    present: Option<BTreeSet<JobId>>,
    spared: Vec<Job>,
    tried: BTreeSet<JobId>,
    last_refusal: Option<QueryError>,
}

impl Ledger {
    /// Takes in a listing, and returns the jobs of ours that are new in it.
    pub(crate) fn observe(
        &mut self,
        queue: Answer<Jobs>,
        takes: &dyn Fn(&Job) -> bool,
    ) -> Vec<Job> {
        // A job stays ours if it is renamed, and so does whatever its cancel takes along.
        let ours = queue.items().iter().filter(|job| takes(job));
        let targets: BTreeSet<_> = ours.chain(self.seen.values()).map(Job::cancel_id).collect();
        let is_ours = |job: &Job| targets.contains(&job.id) || targets.contains(&job.parent_id());
        let (mut ours, spared): (Vec<_>, _) = queue.items().iter().cloned().partition(is_ours);

        (self.present, self.spared) = (Some(ours.iter().map(|job| job.id).collect()), spared);
        ours.retain(|job| self.seen.insert(job.id, job.clone()).is_none());
        ours
    }

    pub(crate) fn decide(&self, dry_run: bool, time: Time) -> Next {
        let Some(remaining) = self.remaining() else {
            return Next::Cancel(Vec::new());
        };
        let untried = |job: &Job| !self.tried.contains(&job.cancel_id());
        Next::Stop(match (remaining.as_slice(), time) {
            ([], _) if self.seen.is_empty() => Cancelled::NoneMatched,
            ([], _) => Cancelled::Gone,
            _ if dry_run => Cancelled::WouldCancel,
            (_, Time::Spent) => Cancelled::Survived,
            (jobs, Time::Over) if !jobs.iter().any(|job| untried(job)) => Cancelled::Survived,
            (jobs, _) => return Next::Cancel(self.due(jobs)),
        })
    }

    /// Waiting jobs come first. Otherwise they start on the nodes that the running ones free, miss
    /// the SIGTERM while they launch, and hold those nodes for `KillWait`.
    fn due(&self, jobs: &[&Job]) -> Vec<JobId> {
        // Asking again does not hurry a job that is already ending.
        let due = jobs
            .iter()
            .filter(|job| !job.is_completing() || !self.tried.contains(&job.cancel_id()));
        let ordered: BTreeSet<_> = due.map(|job| (!job.is_pending(), job.cancel_id())).collect();
        let mut listed = BTreeSet::new();
        ordered.into_iter().map(|(_, id)| id).filter(|id| listed.insert(*id)).collect()
    }

    pub(crate) fn record_cancel(&mut self, ids: &[JobId], refusal: Option<QueryError>) {
        self.tried.extend(ids);
        self.last_refusal = refusal;
    }

    /// Our jobs in the latest listing, or `None` if there never was one.
    pub fn remaining(&self) -> Option<Vec<&Job>> {
        Some(self.present.as_ref()?.iter().filter_map(|id| self.seen.get(id)).collect())
    }

    /// Those that an earlier listing had, and the latest did not.
    pub fn gone(&self) -> Vec<&Job> {
        let left = |job: &&Job| self.present.as_ref().is_some_and(|ids| !ids.contains(&job.id));
        self.seen.values().filter(left).collect()
    }

    /// The other jobs in the latest listing.
    pub fn spared(&self) -> &[Job] {
        &self.spared
    }

    /// Why the last `scancel` failed, if it did.
    pub fn last_refusal(&self) -> Option<&QueryError> {
        self.last_refusal.as_ref()
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{JobState, PartOf};

    fn look(ledger: &mut Ledger, jobs: &[Job]) {
        ledger.observe(Answer::from_complete(jobs.to_vec()), &|job| job.name.starts_with("ci-"));
    }

    fn after(jobs: &[Job]) -> Ledger {
        let mut ledger = Ledger::default();
        look(&mut ledger, jobs);
        ledger
    }

    fn running(id: JobId, name: &str) -> Job {
        Job::new(id, name, JobState::Running)
    }

    fn part(id: JobId, name: &str, of: PartOf) -> Job {
        let mut job = running(id, name);
        job.part_of = Some(of);
        job
    }

    #[test]
    fn gone_are_those_that_the_latest_listing_lacks() {
        let mut ledger = after(&[running(1, "ci-a-1"), running(2, "ci-b-1")]);
        look(&mut ledger, &[running(2, "ci-b-1")]);
        assert_eq!(ledger.gone(), [&running(1, "ci-a-1")]);
    }

    #[test]
    fn nothing_is_concluded_before_a_listing() {
        assert_eq!(Ledger::default().decide(false, Time::Spent), Next::Cancel(vec![]));
    }

    #[test]
    fn empty_is_only_for_a_queue_that_never_showed_a_match() {
        let mut ledger = after(&[running(1, "other")]);
        assert_eq!(ledger.decide(true, Time::Left), Next::Stop(Cancelled::NoneMatched));
        look(&mut ledger, &[running(2, "ci-a-1")]);
        assert_eq!(ledger.decide(true, Time::Left), Next::Stop(Cancelled::WouldCancel));
        look(&mut ledger, &[]);
        assert_eq!(ledger.decide(false, Time::Spent), Next::Stop(Cancelled::Gone));
    }

    #[test]
    fn a_job_first_seen_at_the_deadline_still_gets_one_cancel() {
        let mut ledger = after(&[running(2, "ci-a-1")]);
        assert_eq!(ledger.decide(false, Time::Over), Next::Cancel(vec![2]));
        assert_eq!(ledger.decide(false, Time::Spent), Next::Stop(Cancelled::Survived));
        ledger.record_cancel(&[2], None);
        assert_eq!(ledger.decide(false, Time::Left), Next::Cancel(vec![2]));
        assert_eq!(ledger.decide(false, Time::Over), Next::Stop(Cancelled::Survived));
    }

    #[test]
    fn a_completing_job_is_cancelled_once() {
        let mut ledger = after(&[Job::new(2, "ci-a-1", JobState::Completing)]);
        assert_eq!(ledger.decide(false, Time::Left), Next::Cancel(vec![2]));
        ledger.record_cancel(&[2], None);
        assert_eq!(ledger.decide(false, Time::Left), Next::Cancel(vec![]));
    }

    #[test]
    fn waiting_jobs_are_cancelled_before_running_ones() {
        let ledger = after(&[running(2, "ci-a-1"), Job::new(3, "ci-b-1", JobState::Pending)]);
        assert_eq!(ledger.decide(false, Time::Left), Next::Cancel(vec![3, 2]));
    }

    #[test]
    fn a_renamed_job_is_not_gone() {
        let mut ledger = after(&[running(2, "ci-a-1")]);
        look(&mut ledger, &[running(2, "renamed")]);
        assert_eq!(ledger.decide(false, Time::Left), Next::Cancel(vec![2]));
    }

    #[test]
    fn what_a_cancel_takes_along_is_waited_for() {
        let (het, array) = (PartOf::Heterogeneous(5), PartOf::Array(7));
        let ledger = after(&[part(5, "leader", het), part(6, "ci-a-1", het)]);
        assert_eq!(ledger.decide(false, Time::Left), Next::Cancel(vec![5]));
        assert_eq!(ledger.remaining().unwrap().len(), 2);

        let whole = after(&[part(7, "ci-a-1", array), part(8, "renamed", array)]);
        assert_eq!(whole.decide(false, Time::Left), Next::Cancel(vec![7, 8]));
        let one_task = after(&[part(7, "other", array), part(8, "ci-a-1", array)]);
        assert_eq!(one_task.decide(false, Time::Left), Next::Cancel(vec![8]));
    }
}

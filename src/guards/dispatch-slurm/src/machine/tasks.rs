//! What the listings have shown of a job or array that another tool submitted. Nothing here asks or waits.

use std::collections::BTreeMap;
use std::time::Duration;

use ci_guards_core::{State, Verdict};
use ci_guards_slurm::{Job, JobId, JobState, PartOf};

use super::verdict;

#[derive(Debug, Default)]
pub(crate) struct Tasks {
    pub(crate) id: JobId,
    /// Each task as it was last seen. One row stands for all that wait.
    pub(crate) rows: BTreeMap<JobId, Job>,
    /// The latest listing had none that is live.
    is_over: bool,
    pub(super) has_started: bool,
    listed_at: Option<Duration>,
    /// The longest time in which a task could end unseen.
    pub(super) longest_gap: Duration,
}

impl Tasks {
    pub(super) fn new(id: JobId) -> Self {
        Self { id, ..Self::default() }
    }

    pub(super) fn observe(&mut self, queue: &[Job], now: Duration) {
        let ours: Vec<_> =
            queue.iter().filter(|row| row.id == self.id || row.parent_id() == self.id).collect();
        self.is_over = ours.iter().all(|row| row.has_ended());
        self.has_started |= ours.iter().any(|row| !row.is_pending() && !row.nodes.is_empty());
        self.rows.extend(ours.into_iter().map(|row| (row.id, row.clone())));
        self.longest_gap = self.longest_gap.max(now - self.listed_at.replace(now).unwrap_or(now));
    }

    /// Accounting may lag, so it only fills in what the queue did not show to its end.
    pub(super) fn add_accounted(&mut self, accounted: Vec<Job>) {
        for row in accounted {
            let known = self.rows.entry(row.id).or_insert_with(|| row.clone());
            if !known.has_ended() {
                known.state = row.state;
            }
        }
    }

    pub(crate) fn is_over(&self) -> bool {
        self.is_over
    }

    pub(super) fn is_array(&self) -> bool {
        self.rows.values().any(|row| row.part_of == Some(PartOf::Array(self.id)))
    }

    /// Whether the end of a task that was seen, or of the job itself, is unknown.
    pub(super) fn lacks_an_end(&self) -> bool {
        self.rows.is_empty() || self.rows.values().any(|row| !row.has_ended())
    }

    /// If all parts wait, the one with the best prospects: a cancel would take them all.
    pub(super) fn waiting(&self) -> Option<&Job> {
        let best = self.rows.values().min_by_key(|row| verdict::is_blocked(row));
        best.filter(|_| self.rows.values().all(Job::is_pending))
    }

    fn failures(&self) -> impl Iterator<Item = &Job> {
        self.rows.values().filter(|row| row.has_ended() && row.state != JobState::Completed)
    }

    pub(crate) fn first_failure(&self) -> Option<&Job> {
        self.failures().next()
    }

    /// `is_whole`: no task can have been forgotten before a listing showed it.
    pub(super) fn verdict(&self, is_whole: bool, exit_code: Option<i32>) -> Verdict {
        let (id, count) = (self.id, self.rows.len());
        if let Some(row) = self.first_failure() {
            let how = exit_code
                .map_or(format!("is {}", row.state), |code| format!("exited with code {code}"));
            let mut first = verdict::bad_end(row).unwrap_or_else(|| {
                verdict::failed("command-failed", format!("job {} {how}", row.id))
            });
            if count > 1 {
                let failures = self.failures().count();
                let task = row.task.map(|index| format!("task {index}: ")).unwrap_or_default();
                first.message.insert_str(
                    0,
                    &format!("{failures} of the {count} parts of job {id} failed; {task}"),
                );
            }
            return first;
        }
        let (state, reason, what) = match count {
            0 => (
                State::QueryFailed,
                "unknown-job",
                "is not one of this user's jobs, or ended too long ago",
            ),
            _ if self.lacks_an_end() || !is_whole => (
                State::QueryFailed,
                "end-unknown",
                "has ended, but the scheduler no longer has the final state of all its tasks",
            ),
            _ => (State::Ok, "completed", "exited 0"),
        };
        let parts = (state == State::Ok && count > 1).then(|| format!("all {count} parts of "));
        Verdict::new(state, reason, format!("{}job {id} {what}", parts.unwrap_or_default()))
    }
}

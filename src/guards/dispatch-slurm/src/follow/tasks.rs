//! What the listings have shown of a job or array that another tool submitted. Nothing here asks or waits.

use std::collections::BTreeMap;
use std::time::Duration;

use ci_guards_core::State;
use ci_guards_slurm::{Job, JobId, PartOf};

use crate::machine::{JobVerdict, verdict};

#[derive(Debug)]
pub(super) struct Tasks {
    id: JobId,
    /// Each task as it was last seen. One row stands for all that wait.
    pub(super) rows: BTreeMap<JobId, Job>,
    /// The latest listing had none that is live.
    is_over: bool,
    listed_at: Option<Duration>,
    /// The longest time in which a task could end unseen.
    pub(super) longest_gap: Duration,
}

impl Tasks {
    pub(super) fn new(id: JobId) -> Self {
        Self {
            id,
            rows: BTreeMap::new(),
            is_over: false,
            listed_at: None,
            longest_gap: Duration::ZERO,
        }
    }

    pub(super) fn observe(&mut self, queue: &[Job], now: Duration) {
        let ours: Vec<_> =
            queue.iter().filter(|row| row.id == self.id || row.parent_id() == self.id).collect();
        self.is_over = ours.iter().all(|row| row.has_ended());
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

    pub(super) fn is_over(&self) -> bool {
        self.is_over
    }

    pub(super) fn is_array(&self) -> bool {
        self.rows.values().any(|row| row.part_of == Some(PartOf::Array(self.id)))
    }

    /// Whether the end of a task that was seen, or of the job itself, is unknown.
    pub(super) fn lacks_an_end(&self) -> bool {
        self.rows.is_empty() || self.rows.values().any(|row| !row.has_ended())
    }

    /// The job's row, if no part of it has started.
    pub(super) fn waiting(&self) -> Option<&Job> {
        self.rows
            .values()
            .next()
            .filter(|_| !self.is_over && self.rows.values().all(Job::is_pending))
    }

    pub(super) fn first_failure(&self) -> Option<&Job> {
        self.rows.values().find(|row| row.has_ended() && row.state != "COMPLETED")
    }

    /// `is_whole`: no task can have been forgotten before a listing showed it.
    pub(super) fn verdict(&self, is_whole: bool, exit_code: Option<i32>) -> JobVerdict {
        let (id, count) = (self.id, self.rows.len());
        let failures =
            self.rows.values().filter(|row| row.has_ended() && row.state != "COMPLETED").count();
        let unknown = |reason, what: &str| {
            JobVerdict::new(State::QueryFailed, reason, format!("job {id} {what}"))
        };
        if let Some(row) = self.first_failure() {
            let how = exit_code
                .map_or(format!("is {}", row.state), |code| format!("exited with code {code}"));
            let first = verdict::bad_end(row).unwrap_or_else(|| {
                JobVerdict::failed("command-failed", format!("job {} {how}", row.id))
            });
            let message = match count {
                1 => first.message.clone(),
                _ => {
                    format!("{failures} of the {count} parts of job {id} failed; {}", first.message)
                }
            };
            return JobVerdict { message, exit_code, ..first };
        }
        match (count, self.lacks_an_end() || !is_whole) {
            (0, _) => {
                unknown("unknown-job", "is not one of this user's jobs, or ended too long ago")
            }
            (_, true) => unknown(
                "end-unknown",
                "has ended, but the scheduler no longer has the final state of all its tasks",
            ),
            (_, false) => {
                let what = if count == 1 {
                    format!("job {id}")
                } else {
                    format!("all {count} parts of job {id}")
                };
                JobVerdict {
                    exit_code: Some(0),
                    ..JobVerdict::new(State::Ok, "completed", format!("{what} exited 0"))
                }
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn rows(states: &[(JobId, &str)]) -> Vec<Job> {
        let task = |&(id, state): &(JobId, &str)| {
            let mut row = Job::new(id, "a", state);
            row.part_of = (id < 50).then_some(PartOf::Array(8));
            row
        };
        states.iter().map(task).collect()
    }

    #[test]
    fn green_needs_the_end_of_every_task() {
        type Listing = &'static [(JobId, &'static str)];
        let table: [(&[Listing], Listing, bool, &str); 9] = [
            (
                &[&[(8, "PENDING")], &[(8, "COMPLETED"), (9, "COMPLETED"), (50, "FAILED")]],
                &[],
                true,
                "completed",
            ),
            (&[&[(8, "COMPLETED")]], &[], false, "end-unknown"),
            (&[&[(50, "COMPLETED")]], &[], true, "unknown-job"),
            (&[&[(8, "RUNNING"), (9, "FAILED")], &[(8, "COMPLETED")]], &[], true, "command-failed"),
            (&[&[(8, "COMPLETED"), (9, "TIMEOUT")]], &[(9, "COMPLETED")], true, "timeout"),
            (&[&[(8, "RUNNING"), (9, "RUNNING")], &[(8, "COMPLETED")]], &[], true, "end-unknown"),
            (
                &[&[(8, "RUNNING"), (9, "RUNNING")], &[(8, "COMPLETED")]],
                &[(9, "COMPLETED")],
                true,
                "completed",
            ),
            (&[&[(8, "COMPLETED")]], &[(8, "RUNNING"), (10, "FAILED")], true, "command-failed"),
            (&[&[]], &[(8, "RUNNING")], true, "end-unknown"),
        ];
        for (listings, accounted, is_whole, reason) in table {
            let mut tasks = Tasks::new(8);
            for listing in listings {
                assert!(!tasks.is_over());
                tasks.observe(&rows(listing), Duration::ZERO);
            }
            tasks.add_accounted(rows(accounted));
            assert_eq!(
                (tasks.is_over(), &*tasks.verdict(is_whole, None).reason),
                (true, reason),
                "{listings:?}"
            );
        }
    }

    #[test]
    fn the_verdict_counts_the_parts_and_has_the_exit_code() {
        let table: [(&[_], i32, &str); 4] = [
            (&[(8, "COMPLETED")], 0, "job 8 exited 0"),
            (&[(8, "COMPLETED"), (9, "COMPLETED")], 0, "all 2 parts of job 8 exited 0"),
            (&[(8, "FAILED")], 3, "job 8 exited with code 3"),
            (
                &[(8, "COMPLETED"), (9, "FAILED"), (10, "FAILED"), (11, "RUNNING")],
                3,
                "2 of the 4 parts of job 8 failed; job 9 exited with code 3",
            ),
        ];
        for (listing, code, message) in table {
            let mut tasks = Tasks::new(8);
            assert!(!tasks.is_array());
            tasks.observe(&rows(listing), Duration::ZERO);
            let verdict = tasks.verdict(true, (code != 0).then_some(code));
            assert_eq!((verdict.exit_code, &*verdict.message), (Some(code), message));
        }
    }

    #[test]
    fn the_queue_timeout_ends_with_the_first_start_and_gaps_are_measured() {
        let mut tasks = Tasks::new(8);
        tasks.observe(&rows(&[(8, "PENDING")]), Duration::from_secs(20));
        assert!(tasks.waiting().is_some() && tasks.is_array());
        tasks.observe(&rows(&[(8, "PENDING"), (9, "RUNNING")]), Duration::from_secs(27));
        tasks.observe(&rows(&[(8, "PENDING")]), Duration::from_secs(28));
        assert_eq!((tasks.waiting(), tasks.longest_gap.as_secs()), (None, 7));
    }
}

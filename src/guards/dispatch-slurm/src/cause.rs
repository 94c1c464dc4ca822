//! The family of a failure, from the job's state or else from the end of the log.

use ci_guards_core::State;
use ci_guards_diagnose::{Cause, diagnose};
use ci_guards_step::Report;

use crate::machine::JobVerdict;

/// How much of a log's end is searched.
pub(crate) const TAIL_BYTES: usize = 1 << 20;

/// A job's state, the guard's reason for it, and its family.
const OF_SCHEDULER: [(&str, &str, &str); 8] = [
    ("TIMEOUT", "timeout", "slurm-time-limit"),
    ("DEADLINE", "timeout", "slurm-time-limit"),
    ("OUT_OF_MEMORY", "host-oom", "slurm-memory"),
    ("NODE_FAIL", "node-failure", "slurm-node"),
    ("BOOT_FAIL", "node-failure", "slurm-node"),
    ("PREEMPTED", "preempted", "slurm-preempted"),
    ("CANCELLED", "job-cancelled", "slurm-cancelled"),
    ("PENDING", "requeued", "slurm-cancelled"),
];

#[derive(Debug, Default)]
pub(crate) struct Found {
    cause: Option<Cause>,
    /// The line of the log that shows it.
    line: Option<String>,
}

impl Found {
    pub(crate) fn of(verdict: &JobVerdict, job_state: Option<&str>, tail: &str) -> Self {
        let is_this_end = |(state, reason, _): &&(&str, &str, &str)| {
            job_state == Some(state) && verdict.reason == *reason
        };
        match OF_SCHEDULER.iter().find(is_this_end) {
            _ if verdict.state != State::Failed => Self::default(),
            Some((.., family)) => Self { cause: Cause::named(family), line: None },
            None => diagnose(tail).map_or_else(Self::default, |found| Self {
                line: found.cause.and(Some(found.line)),
                cause: found.cause,
            }),
        }
    }

    pub(crate) fn add_to(self, mut report: Report) -> Report {
        if let Some((cause, line)) = self.cause.zip(self.line) {
            report = report.quote(cause.what(), &line).advise(cause.advice());
        }
        let name = self.cause.map(Cause::name);
        report.field("cause", name).output("cause", name.unwrap_or(""))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_schedulers_end_comes_before_the_log_and_a_pass_has_no_cause() {
        let log = "OSError: [Errno 28] No space left on device\n";
        let name = |verdict: &JobVerdict, state| {
            Found::of(verdict, Some(state), log).cause.map(Cause::name)
        };
        for (state, reason, family) in OF_SCHEDULER {
            let verdict = JobVerdict::failed(reason, String::new());
            assert_eq!(
                [name(&verdict, state), name(&verdict, "FAILED")],
                [Some(family), Some("disk-full")]
            );
        }
        assert_eq!(
            name(&JobVerdict::new(State::Ok, "completed", String::new()), "COMPLETED"),
            None
        );
    }
}

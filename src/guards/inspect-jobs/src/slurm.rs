//! What `squeue` and `sacct` say about the job that a `slurm-ID.out` names.

use ci_guards_core::{Answer, Fault, QueryError, text};

const BAD_STATES: [&str; 10] = [
    "FAILED",
    "TIMEOUT",
    "OUT_OF_MEMORY",
    "CANCELLED",
    "NODE_FAIL",
    "PREEMPTED",
    "BOOT_FAIL",
    "DEADLINE",
    "LAUNCH_FAILED",
    "SPECIAL_EXIT",
];
const UNFINISHED_STATES: [&str; 17] = [
    "PENDING",
    "RUNNING",
    "SUSPENDED",
    "COMPLETING",
    "CONFIGURING",
    "EXPEDITING",
    "POWER_UP_NODE",
    "RECONFIG_FAIL",
    "REQUEUED",
    "REQUEUE_FED",
    "REQUEUE_HOLD",
    "RESIZING",
    "RESV_DEL_HOLD",
    "REVOKED",
    "SIGNALING",
    "STAGE_OUT",
    "STOPPED",
];
pub(crate) const COMPLETED: &str = "COMPLETED";

pub(crate) fn is_bad(state: &str) -> bool {
    BAD_STATES.contains(&state)
}

/// The worst of several states: a bad one, or else an unfinished one.
pub(crate) fn worst(states: impl Iterator<Item = &'static str>) -> Option<&'static str> {
    states.min_by_key(|state| (!is_bad(state), *state == COMPLETED))
}

#[derive(Debug)]
pub(crate) struct SlurmJob {
    /// The number, which the tasks of an array share.
    pub(crate) number: Option<u64>,
    /// Empty if Slurm has forgotten the job.
    pub(crate) state: Result<Answer<&'static str>, QueryError>,
}

impl SlurmJob {
    pub(crate) fn new(id: &str) -> Self {
        let silence = QueryError::new("squeue", Fault::Unreachable, "");
        Self { number: id.split('_').next().and_then(text::number), state: Err(silence) }
    }

    /// `record` is the tool's status, or `unknown` if it denies knowing the job, and its output.
    pub(crate) fn take(&mut self, tool: &str, record: &str) {
        let (status, output) = record.split_once(' ').unwrap_or((record, ""));
        let error = |fault| Err(QueryError::new(tool, fault, output));
        let known = || BAD_STATES.into_iter().chain(UNFINISHED_STATES).chain([COMPLETED]);
        // A site's wrapper may print notices too, and sacct adds who cancelled a job.
        let states = output
            .lines()
            .filter_map(|line| known().find(|state| line.split(' ').next() == Some(state)));
        let reply = match (tool, status, worst(states)) {
            (_, "0", Some(state)) => Ok(Answer::Found(state)),
            (_, "0", None) if !output.trim().is_empty() => {
                error(Fault::Unreadable("it names no state".to_owned()))
            }
            ("squeue", "0", None) => error(Fault::Withheld("it hides the job".to_owned())),
            ("squeue", "127", _) => error(Fault::Missing),
            (_, "0" | "127" | "unknown", _) => Ok(Answer::Empty),
            // The commands are installed on a host that belongs to no cluster.
            _ if output.contains("Could not establish a configuration source") => {
                error(Fault::Unavailable("no cluster is configured".to_owned()))
            }
            _ => error(text::number(status).map_or(Fault::Io, Fault::Exit)),
        };
        // sacct's "nothing" does not make up for squeue's failure.
        if tool == "squeue" || reply != Ok(Answer::Empty) {
            self.state = reply;
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_job_is_unknown_only_if_both_tools_say_so() {
        let table = [
            ("0 RUNNING", None, "RUNNING"),
            ("0 Maintenance today\nCOMPLETED\nFAILED\nRUNNING", None, "FAILED"),
            ("0 COMPLETED\nPENDING", None, "PENDING"),
            ("0 COMPLE", None, "unreadable-reply"),
            ("unknown Invalid job id", Some("0 CANCELLED by 7"), "CANCELLED"),
            ("unknown Invalid job id", Some("0 "), "forgotten"),
            ("unknown Invalid job id", Some("127 "), "forgotten"),
            ("unknown Invalid job id", Some("1 no slurmdbd"), "query-error"),
            ("1 Unable to contact", Some("unknown disabled"), "query-error"),
            ("1 Unable to contact", Some("0 FAILED"), "FAILED"),
            ("1 COMPLETED", Some("0 "), "query-error"),
            ("0 ", Some("0 "), "partial-reply"),
            ("127 ", Some("127 "), "command-missing"),
            ("1 fatal: Could not establish a configuration source", Some("127 "), "unavailable"),
        ];
        for (squeue, sacct, expected) in table {
            let mut job = SlurmJob::new("12_3");
            job.take("squeue", squeue);
            sacct.into_iter().for_each(|sacct| job.take("sacct", sacct));
            let state = job.state.map_or_else(
                |error| error.fault.reason(),
                |state| state.found().unwrap_or("forgotten"),
            );
            assert_eq!((job.number, state), (Some(12), expected), "{squeue} {sacct:?}");
        }
    }
}

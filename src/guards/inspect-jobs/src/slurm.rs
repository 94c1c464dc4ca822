//! What `squeue` and `sacct` say about the job that a `slurm-ID.out` names.

use ci_guards_core::{Answer, Fault, QueryError, text};
use ci_guards_slurm::JobState;

/// The worst of several states: a bad one, or else one that is not known to have passed.
pub(crate) fn worst(states: impl Iterator<Item = JobState>) -> Option<JobState> {
    states.min_by_key(|state| {
        (!state.is_bad(), !matches!(state, JobState::Unknown(_)), *state == JobState::Completed)
    })
}

#[derive(Debug)]
pub(crate) struct SlurmJob {
    /// The number, which the tasks of an array share.
    pub(crate) number: Option<u64>,
    /// Empty if Slurm has forgotten the job.
    pub(crate) state: Result<Answer<JobState>, QueryError>,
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
        // A site's wrapper may print notices too, which are not one word in capitals.
        let is_notice = |state: &JobState| {
            matches!(state, JobState::Unknown(line)
                if line.is_empty() || line.contains(|c: char| !c.is_ascii_uppercase() && c != '_'))
        };
        let states = output.lines().map(JobState::read).filter(|state| !is_notice(state));
        let reply = match (tool, status, worst(states)) {
            (_, "0", Some(JobState::Unknown(word))) => {
                error(Fault::Unreadable(format!("{word} is no known state")))
            }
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
    use JobState::{Cancelled, Completed, Failed, Pending, Running};

    use super::*;

    #[test]
    fn a_job_is_unknown_only_if_both_tools_say_so() {
        let table: [(&str, Option<&str>, &str); 15] = [
            (&*format!("0 {Running}"), None, Running.word()),
            (
                &*format!("0 Maintenance today\n{Completed}\n{Failed}\n{Running}"),
                None,
                Failed.word(),
            ),
            (&*format!("0 {Completed}\n{Pending}"), None, Pending.word()),
            (&*format!("0 {Completed}\nSHELVED"), None, "unreadable-reply"),
            ("0 COMPLE", None, "unreadable-reply"),
            ("unknown Invalid job id", Some(&*format!("0 {Cancelled} by 7")), Cancelled.word()),
            ("unknown Invalid job id", Some("0 "), "forgotten"),
            ("unknown Invalid job id", Some("127 "), "forgotten"),
            ("unknown Invalid job id", Some("1 no slurmdbd"), "query-error"),
            ("1 Unable to contact", Some("unknown disabled"), "query-error"),
            ("1 Unable to contact", Some(&*format!("0 {Failed}")), Failed.word()),
            (&*format!("1 {Completed}"), Some("0 "), "query-error"),
            ("0 ", Some("0 "), "partial-reply"),
            ("127 ", Some("127 "), "command-missing"),
            ("1 fatal: Could not establish a configuration source", Some("127 "), "unavailable"),
        ];
        for (squeue, sacct, expected) in table {
            let mut job = SlurmJob::new("12_3");
            job.take("squeue", squeue);
            sacct.into_iter().for_each(|sacct| job.take("sacct", sacct));
            let state = match &job.state {
                Ok(Answer::Found(state)) => state.word(),
                Ok(Answer::Empty) => "forgotten",
                Err(error) => error.fault.reason(),
            };
            assert_eq!((job.number, state), (Some(12), expected), "{squeue} {sacct:?}");
        }
    }
}

//! `sbatch`. A failed call may still have queued the job.

use ci_guards_core::{Fault, Halt, QueryError, text};
use ci_guards_process::Program;
use ci_guards_step::{Call, Step};

use crate::{JobId, JobNumber, Slurm, client};

/// Defaults that would hide the job, multiply it, or send its log elsewhere.
const UNWANTED: [&str; 10] = [
    "SBATCH_JOB_NAME",
    "SBATCH_ARRAY_INX",
    "SBATCH_CLUSTERS",
    "SBATCH_WAIT",
    "SBATCH_REQUEUE",
    "SBATCH_ERROR",
    "SPUR_ERROR",
    "SBATCH_INPUT",
    "SBATCH_DEBUG",
    "SBATCH_IGNORE_PBS",
];
/// Spur would refuse the flag. `--requeue` overrides this.
const NO_REQUEUE: (&str, &str) = ("SBATCH_NO_REQUEUE", "1");

const TRANSIENT: [&str; 12] = [
    "timed out",
    "unable to contact",
    "zero bytes",
    "connect",
    "raft leader",
    "transport",
    "temporarily",
    "try again",
    "unexpected message",
    "communication",
    "authentication",
    "standby",
];

impl Slurm {
    /// Runs an `sbatch` that has `--parsable`. The id proves nothing until the job's row is listed.
    pub fn submit(&self, sbatch: Program, call: Call) -> Result<JobNumber, Halt> {
        let sbatch = self.aim(sbatch.env(NO_REQUEUE.0, NO_REQUEUE.1), is_unwanted);
        let reply = self.host().run(&sbatch, call)?;
        Ok(read_reply(&reply.stdout, &reply.stderr, call.step)?)
    }

    /// Lets a held job start. Only a later listing shows whether it may.
    pub fn release(&self, id: JobId, call: Call) -> Result<(), Halt> {
        self.ask("scontrol", ["release", &id.to_string()], call).map(drop)
    }
}

fn is_unwanted(variable: &str) -> bool {
    client::changes_the_reply(variable) || UNWANTED.contains(&variable)
}

fn read_reply(stdout: &[u8], stderr: &str, step: &Step) -> Result<JobNumber, QueryError> {
    // A site's plugin may have something to say.
    stderr.lines().take(5).for_each(|line| step.say(&text::excerpt(line, 500)));
    let printed = String::from_utf8_lossy(stdout);
    let mut whole_lines = printed.split_inclusive('\n').filter(|line| line.ends_with('\n'));
    whole_lines.find_map(JobNumber::read).ok_or_else(|| {
        QueryError::new("sbatch", Fault::Unreadable("it names no job".to_owned()), &printed)
    })
}

/// Whether the scheduler or the site said no to the job, so that sending it again is pointless.
pub fn is_refusal(error: &QueryError) -> bool {
    let said = error.said.to_lowercase();
    // A site's custom message may be anything, so Slurm's closing line counts if there is one.
    let closing =
        ["submission failed", "cli_filter plugin"].iter().find_map(|start| said.rfind(start));
    let cause = &said[closing.unwrap_or(0)..];
    matches!(error.fault, Fault::Exit(_))
        && !cause.is_empty()
        && !TRANSIENT.iter().any(|sign| cause.contains(sign))
}

/// Whether a refusal is for the number of queued jobs, and so ends when other jobs do.
pub fn is_submit_limit(error: &QueryError) -> bool {
    ["MaxSubmitJob", "GrpSubmitJob"].iter().any(|limit| error.said.contains(limit))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_outage_is_no_refusal_and_only_a_count_of_jobs_is_a_limit() {
        let policy =
            "Batch job submission failed: Job violates accounting/QOS policy (job submit limit)";
        let table = [
            (
                "Batch job submission failed: Requested node configuration is not available",
                true,
                false,
            ),
            ("sbatch: unrecognized option '--x'", true, false),
            ("Name a project first.", true, false),
            (
                "Connect to the portal\nsbatch: error: cli_filter plugin terminated with error",
                true,
                false,
            ),
            ("Try again with -A\nBatch job submission failed: Unspecified error", true, false),
            (&format!("QOSMaxWallDurationPerJobLimit\n{policy}"), true, false),
            (&format!("QOSMaxSubmitJobPerUserLimit\n{policy}"), true, true),
            (&format!("AssocGrpSubmitJobsLimit\n{policy}"), true, true),
            ("Batch job submission failed: Socket timed out on send/recv operation", false, false),
            ("job submission failed: not the Raft leader", false, false),
            ("", false, false),
        ];
        for (said, refusal, limit) in table {
            let error = QueryError::new("sbatch", Fault::Exit(1), said);
            assert_eq!((is_refusal(&error), is_submit_limit(&error)), (refusal, limit), "{said}");
        }
    }

    #[test]
    fn the_id_is_the_first_whole_line_that_is_one() {
        let read = |reply: &str| read_reply(reply.as_bytes(), "", &Step::for_test());
        let on_west = JobNumber { id: 12, cluster: Some("west".to_owned()) };
        assert_eq!(read("Welcome\n12;west\n40 hours are left\n"), Ok(on_west));
        assert!(["12", "", "job 12\n"].iter().all(|reply| read(reply).is_err()));
    }
}

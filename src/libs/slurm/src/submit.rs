//! `sbatch`. A failed call may still have queued the job.

use ci_guards_step::{Call, Fault, Halt, Program, QueryError, text};

use crate::{JobId, client};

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

/// `sbatch` is that program with its arguments, among them `--parsable`.
pub fn submit(sbatch: Program, call: Call) -> Result<JobId, Halt> {
    let sbatch =
        sbatch.without_env(|name| client::changes_the_reply(name) || UNWANTED.contains(&name));
    // Spur would refuse the flag.
    let reply = sbatch.env("SBATCH_NO_REQUEUE", "1").ask(call)?;
    // A site's plugin may have something to say.
    reply.stderr.lines().take(5).for_each(|line| call.step.say(&text::excerpt(line, 500)));
    let printed = String::from_utf8_lossy(&reply.stdout);
    let last = printed.lines().last().filter(|_| printed.ends_with('\n'));
    let id = last.and_then(|line| text::number(line.split(';').next()?));
    id.ok_or_else(|| {
        QueryError::new("sbatch", Fault::Unreadable("it names no job".to_owned()), &printed).into()
    })
}

/// Whether the scheduler understood the job and said no, so that sending it again is pointless.
pub fn is_refusal(error: &QueryError) -> bool {
    let said = error.said.to_lowercase();
    let has_any = |signs: &[&str]| signs.iter().any(|sign| said.contains(sign));
    let may_pass = [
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
    let is_no = [
        "submission failed",
        "invalid",
        "unrecognized",
        "unexpected argument",
        "requires an argument",
        "ambiguous",
    ];
    matches!(error.fault, Fault::Exit(_)) && has_any(&is_no) && !has_any(&may_pass)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_outage_is_no_refusal() {
        let table = [
            ("Batch job submission failed: Requested node configuration is not available", true),
            ("sbatch: unrecognized option '--x'", true),
            ("Batch job submission failed: Socket timed out on send/recv operation", false),
            ("job submission failed: not the Raft leader", false),
            ("", false),
        ];
        for (said, expected) in table {
            assert_eq!(
                is_refusal(&QueryError::new("sbatch", Fault::Exit(1), said)),
                expected,
                "{said}"
            );
        }
    }
}

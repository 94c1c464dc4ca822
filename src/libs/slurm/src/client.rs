//! Runs the scheduler's commands, shielded from the caller's settings for them.

use std::collections::HashSet;

use ci_guards_step::{Call, Fault, Halt, Program, QueryError};

use crate::{Job, JobId};

/// Well inside Linux's usual 2 MiB for a command line.
const MOST_IDS_A_CALL: usize = 50_000;

/// Cancels jobs. Success proves nothing: only a later listing shows whether they went.
pub fn cancel(ids: &[JobId], call: Call) -> Result<(), Halt> {
    for ids in ids.chunks(MOST_IDS_A_CALL) {
        ask("scancel", ids.iter().map(ToString::to_string), call)?;
    }
    Ok(())
}

/// Like [`cancel`], for ids among `listed`, and reaches array tasks whose array's own row has gone.
pub fn cancel_listed<'a>(
    ids: &[JobId],
    listed: impl IntoIterator<Item = &'a Job>,
    call: Call,
) -> Result<(), Halt> {
    let wanted: HashSet<_> = ids.iter().collect();
    let is_wanted = |id| wanted.contains(&id);
    let tasks = listed.into_iter().filter(|job| is_wanted(job.id));
    let labels: Vec<_> = tasks.filter_map(|job| job.task_label_beside(is_wanted)).collect();
    // Apart, because a `scancel` that rejects one word cancels nothing.
    let by_number = cancel(ids, call);
    for labels in labels.chunks(MOST_IDS_A_CALL) {
        ask("scancel", labels, call)?;
    }
    by_number
}

/// Lets a held job start. Only a later listing shows whether it may.
pub fn release(id: JobId, call: Call) -> Result<(), Halt> {
    ask("scontrol", ["release", &id.to_string()], call).map(drop)
}

/// Refuses a `SLURM_CLUSTERS` with several clusters: `scancel` would cancel an id on each of them.
pub fn check_one_cluster() -> Result<(), String> {
    match std::env::var("SLURM_CLUSTERS") {
        Ok(names) if names.contains(',') || names.eq_ignore_ascii_case("all") => Err(format!(
            "SLURM_CLUSTERS={names} names several clusters, where one id can be different jobs; \
             run once for each cluster"
        )),
        _ => Ok(()),
    }
}

/// The command's stdout, provided that it exited 0 and reported no error.
pub(crate) fn ask(
    command: &str,
    args: impl IntoIterator<Item = impl Into<String>>,
    call: Call,
) -> Result<String, Halt> {
    let reply = Program::new(command)
        .args(args.into_iter().map(Into::into))
        .without_env(changes_the_reply)
        // Hidden partitions. Spur ignores the variable, and would refuse `--all`.
        .env("SQUEUE_ALL", "1")
        .env("SCONTROL_ALL", "1")
        .ask(call)?;
    let remarks: Vec<_> = reply.stderr.lines().filter(|line| !line.trim().is_empty()).collect();
    if !remarks.iter().all(|line| is_warning(line)) {
        return Err(QueryError::new(command, Fault::Complained, &reply.stderr).into());
    }
    for remark in remarks.iter().take(3) {
        call.step.warn(&ci_guards_step::text::excerpt(remark, 500));
    }
    Ok(String::from_utf8_lossy(&reply.stdout).into_owned())
}

/// Filters, prompts and log levels. What names the cluster, such as `SLURM_CONF`, stays.
pub(crate) fn changes_the_reply(variable: &str) -> bool {
    ["SQUEUE_", "SCANCEL_", "SCONTROL_"].iter().any(|prefix| variable.starts_with(prefix))
        || [
            "SLURM_DEBUG_FLAGS",
            "SLURM_JSON",
            "SLURM_TIME_FORMAT",
            "SLURM_YAML",
            "RUST_LOG",
            "RUST_BACKTRACE",
        ]
        .contains(&variable)
}

/// Only a line that calls itself a warning is harmless. Any other may mean a partial reply.
fn is_warning(line: &str) -> bool {
    let line = line.to_lowercase();
    let labelled = line.contains("warning:") || line.split_whitespace().any(|word| word == "warn");
    labelled && !["error", "fatal", "fail", "unable"].iter().any(|word| line.contains(word))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_labelled_warnings_are_harmless() {
        let table = [
            ("bash: warning: setlocale: LC_ALL: cannot change locale (de_DE)", true),
            ("Warning: Permanently added 'login1' to the list of known hosts.", true),
            (" WARN the token expires tomorrow", true),
            ("squeue: error: Invalid user: warning:", false),
            ("warning: failed to reach one controller", false),
            ("slurm_load_jobs: Socket timed out", false),
        ];
        for (line, harmless) in table {
            assert_eq!(is_warning(line), harmless, "{line}");
        }
    }
}

//! Builds the report of `sweep`.

use ci_guards_core::{Halt, QueryError, State, text};
use ci_guards_slurm::{Job, JobId};
use ci_guards_step::{Report, Table};
use serde_json::{Value, json};

/// Whether a run has finished.
pub(super) type Finished = Result<bool, QueryError>;

pub(super) struct Swept<'a> {
    /// This repository's jobs, each with its run.
    pub(super) jobs: Vec<(&'a Job, u64, &'a Finished)>,
    pub(super) orphans: &'a [JobId],
    /// The orphans that the last listing still had.
    pub(super) left: Result<Vec<Job>, Halt>,
    pub(super) removed: Vec<String>,
    pub(super) dry_run: bool,
}

pub(super) fn of(Swept { jobs, orphans, left, removed, dry_run }: &Swept) -> Report {
    let is_gone =
        |id: &JobId| !dry_run && matches!(left, Ok(left) if left.iter().all(|job| job.id != *id));
    let cancelled: Vec<_> = orphans.iter().copied().filter(is_gone).collect();
    let outcome = |job: &Job, finished: &Finished| match finished {
        Err(_) => "kept: its run is unknown",
        Ok(false) => "kept: its run is active",
        Ok(true) if *dry_run => "would be cancelled",
        Ok(true) if is_gone(&job.id) => "cancelled",
        Ok(true) => "not seen gone",
    };
    let (named, folders) =
        (text::count(orphans.len(), "orphaned job"), text::count(removed.len(), "folder"));
    let unknown = jobs.iter().find_map(|(_, run, finished)| Some((run, finished.as_ref().err()?)));
    let report = match (left, unknown) {
        (Err(halt), _) => {
            Report::halted(halt, &format!("could not confirm the cancellation of {named}"))
        }
        (_, Some((run, error))) => {
            let message = format!(
                "could not tell whether run {run} has finished, so its jobs stay; {} cancelled",
                cancelled.len()
            );
            Report::new(State::QueryFailed, "run-unknown", message)
                .quote("error output", &error.in_full())
                .advise("the token must be allowed to read this repository's runs. If the run was deleted, cancel its jobs by hand")
        }
        (Ok(left), _) if !left.is_empty() => Report::new(
            State::Failed,
            "jobs-survived",
            format!("{} of {named} still in the queue", left.len()),
        ),
        _ if orphans.is_empty() && removed.is_empty() => Report::new(
            State::ConfirmedEmpty,
            "no-orphan",
            "no job of this repository on this cluster has outlived its run",
        ),
        _ if *dry_run => Report::new(
            State::Ok,
            "would-cancel",
            format!("dry run: would cancel {named}, and remove {folders}"),
        ),
        _ => Report::new(
            State::Ok,
            "swept",
            format!("{named} cancelled and confirmed gone, and {folders} removed"),
        ),
    };
    let rows = jobs.iter().map(|(job, run, finished)| {
        [job.id.to_string(), job.name.clone(), run.to_string(), outcome(job, finished).to_owned()]
    });
    let objects = jobs.iter().map(|(job, run, finished)| {
        json!({ "id": job.id, "name": job.name, "run": run, "outcome": outcome(job, finished) })
    });
    report
        .table(Table::new(["ID", "NAME", "RUN", "OUTCOME"], rows))
        .quote("folders", &text::excerpt(&removed.join("\n"), 2000))
        .output(
            "cancelled",
            cancelled.iter().map(ToString::to_string).collect::<Vec<_>>().join(" "),
        )
        .field("cancelled", cancelled)
        .field("jobs", objects.collect::<Value>())
        .field("folders", removed.clone())
        .field("dry_run", *dry_run)
}

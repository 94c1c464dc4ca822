//! Builds the report.

use std::collections::BTreeSet;

use ci_guards_core::text::{count, shell_word};
use ci_guards_core::{Fault, Halt, State, duration};
use ci_guards_slurm::{Cancelled, Job, JobId, Ledger};
use ci_guards_step::{Report, Table};
use serde_json::json;

use crate::args::Args;
use crate::pattern::Selection;

/// `missed` are the run's jobs that the selection did not take.
pub(crate) fn of(
    outcome: &Result<Cancelled, Halt>,
    ledger: &Ledger,
    missed: &[&Job],
    pattern: &Selection,
    args: &Args,
) -> Report {
    let (gone, remaining) = (ledger.gone(), ledger.remaining());
    let left = remaining.as_deref().unwrap_or(&[]);
    let named = |jobs: &[&Job]| format!("{} {pattern}", count(jobs.len(), "job"));

    let report = match outcome {
        Ok(_) if !missed.is_empty() && matches!(pattern, Selection::Numbered { .. }) => {
            let message = format!(
                "the queue still has {}, and the scheduler does not say which jobs are the tasks",
                count(missed.len(), "array")
            );
            Report::new(State::Failed, "jobs-left", message)
                .table(table(missed))
                .advise("on Spur, give each array a name of its own, and cancel it with --name")
        }
        Ok(Cancelled::NoneMatched | Cancelled::Gone) if !missed.is_empty() && !args.dry_run => {
            let message = format!(
                "{} cancelled, but the queue still has {} that dispatch-slurm submitted for this run",
                named(&gone),
                count(missed.len(), "job")
            );
            Report::new(State::Failed, "jobs-left", message).table(table(missed)).advise(
                "a name cancels a dispatched job only if it matches, and only in the CI job that \
                 submitted it. Clean up with --this-job in each CI job that dispatches",
            )
        }
        Ok(Cancelled::NoneMatched) => {
            let message = format!("the scheduler answered, and has no job {pattern}");
            Report::new(State::ConfirmedEmpty, "no-match", message)
        }
        Ok(Cancelled::Gone) => {
            let message = format!("{} cancelled and confirmed gone", named(&gone));
            let rows = gone.iter().map(|job| [job.id.to_string(), job.name.clone()]);
            Report::new(State::Ok, "reclaimed", message).table(Table::new(["ID", "NAME"], rows))
        }
        Ok(Cancelled::WouldCancel) => {
            let message = format!("dry run: would cancel {}", named(left));
            Report::new(State::Ok, "would-cancel", message).table(table(left))
        }
        Ok(Cancelled::Survived) => {
            let timeout = duration::display(args.timeout);
            let message = format!("{} still in the queue after {timeout}", named(left));
            survivors(Report::new(State::Failed, "jobs-survived", message), left, ledger)
        }
        Err(halt) if left.is_empty() => {
            let unknown = format!("could not tell whether jobs {pattern} are in the queue");
            let report = with_remedy(Report::halted(halt, &unknown), halt);
            report.advise_command(
                "jobs may still be in the queue; run this again:",
                rerun(pattern, args),
            )
        }
        Err(halt) => {
            let report = Report::halted(
                halt,
                &format!("could not confirm the cancellation of {}", named(left)),
            );
            survivors(with_remedy(report, halt), left, ledger)
        }
    };

    let ids = |jobs: &[&Job]| jobs.iter().map(|job| job.id).collect::<Vec<_>>();
    let remaining = remaining.as_deref().map(ids);
    report
        .output("cancelled", joined(ids(&gone)))
        .output("remaining", remaining.clone().map_or_else(|| "unknown".to_owned(), joined))
        .field("cancelled", ids(&gone))
        .field("remaining", remaining)
        .field("left", ids(missed))
        .field("jobs", json!([&gone[..], left].concat()))
        .field("dry_run", args.dry_run)
}

fn survivors(mut report: Report, jobs: &[&Job], ledger: &Ledger) -> Report {
    report = report.table(table(jobs));
    if let Some(refusal) = ledger.last_refusal() {
        let words = if refusal.said.is_empty() { "(nothing)" } else { &refusal.said };
        report = report.quote(&refusal.to_string(), words);
    }
    if jobs.iter().any(|job| job.is_completing()) {
        report = report.advise(
            "a COMPLETING job is waiting for its processes or its epilog to end: raise --timeout \
             above the cluster's KillWait, and if it stays, ask an administrator to check its node",
        );
    }
    let ids: BTreeSet<_> = jobs.iter().map(|job| job.cancel_id()).collect();
    let labels = jobs.iter().filter_map(|job| job.task_label_beside(|id| ids.contains(&id)));
    let labels: String = labels.map(|label| format!(" {label}")).collect();
    report.advise_command("finish by hand:", format!("scancel {}{labels}", joined(ids)))
}

fn with_remedy(report: Report, halt: &Halt) -> Report {
    let Halt::Query(error) = halt else { return report };
    report.advise(match error.fault {
        _ if error.asked.starts_with("ssh") => "check the login host with `ssh HOST true`",
        Fault::Complained => {
            "if that line is only a notice from your site, allow it with --squeue-notice"
        }
        Fault::Missing => "run this step on a submit host, with the scheduler's commands on PATH",
        Fault::Withheld(_) => "run this step as the user who owns the jobs",
        _ if error.asked.split(' ').next() == Some("id") || error.said.contains("Invalid user") => {
            "check the user's name, and this host's directory service"
        }
        _ => "check the controller with `scontrol ping`, and SLURM_CONF or SPUR_CONTROLLER_ADDR",
    })
}

fn rerun(pattern: &Selection, args: &Args) -> String {
    let mut words = vec!["reclaim-slurm-jobs".to_owned()];
    words.extend(pattern.flags());
    words.extend(args.access.login().map(|host| format!("--login={host}")));
    words.extend(args.user.iter().map(|user| format!("--user={}", shell_word(user))));
    words.extend(args.dry_run.then(|| "--dry-run".to_owned()));
    words.join(" ")
}

fn table(jobs: &[&Job]) -> Table {
    let row = |job: &&Job| {
        let Job { id, state, nodes, reason, name, .. } = (*job).clone();
        [id.to_string(), state.to_string(), nodes, reason, name]
    };
    Table::new(["ID", "STATE", "NODES", "REASON", "NAME"], jobs.iter().map(row))
}

fn joined(ids: impl IntoIterator<Item = JobId>) -> String {
    ids.into_iter().map(|id| id.to_string()).collect::<Vec<_>>().join(" ")
}

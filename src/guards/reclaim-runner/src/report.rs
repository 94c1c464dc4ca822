//! From the findings to the report.

use ci_guards_core::text::count;
use ci_guards_core::{Halt, State};
use ci_guards_step::{Report, Table};
use serde_json::json;

use crate::findings::{Findings, Item, Reason};

impl Reason {
    fn word(self) -> &'static str {
        match self {
            Self::Survivor | Self::Undeletable => "survived",
            Self::GpuUnhealthy => "gpu-unhealthy",
            Self::TooFewGpus => "too-few-gpus",
            Self::Busy | Self::Leaked => "busy",
            Self::DiskFull => "disk-full",
            Self::NoEngine => "no-engine",
            Self::RootOwned => "root-owned",
        }
    }

    fn advice(self) -> &'static str {
        match self {
            Self::Survivor => {
                "a process in state D is stuck in the kernel, and usually needs a reboot"
            }
            Self::Undeletable => "give the cache's files to the runner's user, as --workspace does",
            Self::GpuUnhealthy => "take the runner out of service, and reset the GPU or reboot",
            Self::TooFewGpus => {
                "check which GPUs the driver lists, and variables such as CUDA_VISIBLE_DEVICES"
            }
            Self::Busy => {
                "on a shared host, set CUDA_VISIBLE_DEVICES to this runner's GPUs; on a dedicated host, use clean --whole-host"
            }
            Self::Leaked => "only a GPU reset or a reboot frees memory that no process holds",
            Self::DiskFull => {
                "clean --prune-below frees disk from the caches and images that you allow"
            }
            Self::NoEngine => "put the engine's client on the runner's PATH",
            Self::RootOwned => {
                "allow the runner's user sudo without a password, or name a local image with --helper-image"
            }
        }
    }
}

pub(crate) fn of_check(findings: &Findings) -> Report {
    complete(findings, Report::new(State::Ok, "fit", "the runner is fit"), "removed")
}

/// `has_proof` is whether this job's id and start were known.
pub(crate) fn of_clean(findings: &Findings, is_dry_run: bool, has_proof: bool) -> Report {
    let leftovers = count(findings.removed.len(), "leftover");
    let none =
        if has_proof { "there is no leftover" } else { "nothing is proven to be a leftover" };
    let good = match (findings.removed.is_empty(), is_dry_run) {
        (true, true) => Report::new(State::ConfirmedEmpty, "no-leftovers", none),
        (true, false) => Report::new(
            State::ConfirmedEmpty,
            "no-leftovers",
            format!("{none}, and the runner is fit"),
        ),
        (false, true) => Report::new(State::Ok, "dry-run", format!("would remove {leftovers}")),
        (false, false) => {
            Report::new(State::Ok, "cleaned", format!("removed {leftovers}, and the runner is fit"))
        }
    };
    let (removed, planned) = if is_dry_run {
        (&[][..], &findings.removed[..])
    } else {
        (&findings.removed[..], &[][..])
    };
    complete(findings, good, if is_dry_run { "would go" } else { "removed" })
        .field("removed", json!(removed))
        .field("would_remove", json!(planned))
        .field("survivors", json!(findings.survivors))
        .output("removed", removed.len().to_string())
}

/// The reason and the message of a runner that is not known to be fit.
pub(crate) fn cause(findings: &Findings) -> (&'static str, String) {
    let failures = findings
        .failures
        .iter()
        .map(|failure| format!("could not determine {}: {}", failure.question, failure.halt));
    let all: Vec<_> =
        failures.chain(findings.problems.iter().map(|problem| problem.message.clone())).collect();
    let reason =
        match (findings.failures.first().map(|failure| &failure.halt), findings.problems.first()) {
            (Some(Halt::Query(error)), _) => error.fault.reason(),
            (None, Some(problem)) => problem.reason.word(),
            _ => "cancelled",
        };
    (reason, all.join("; "))
}

fn complete(findings: &Findings, good: Report, verb: &str) -> Report {
    let (reason, message) = cause(findings);
    let mut report = match findings.failures.first() {
        Some(failure) if matches!(failure.halt, Halt::Signal(_)) => {
            Report::halted(&failure.halt, &format!("could not determine {}", failure.question))
        }
        Some(_) => Report::new(State::QueryFailed, reason, message),
        None if findings.problems.is_empty() => good,
        None => Report::new(State::Failed, reason, format!("the runner is not fit: {message}")),
    };
    let item_row = |item: &Item, state: &str| {
        let pid =
            if item.kind == "process" { format!(" (pid {})", item.id) } else { String::new() };
        [format!("{} {}{pid}", item.kind, item.name), state.to_owned(), item.why.clone()]
    };
    let survivors = findings.survivors.iter().map(|item| item_row(item, "survived"));
    let removed = findings.removed.iter().map(|item| item_row(item, verb));
    report = report.table(Table::new(
        ["what", "state", "detail"],
        findings.rows.iter().cloned().chain(survivors).chain(removed),
    ));
    for failure in &findings.failures {
        if let Halt::Query(error) = &failure.halt {
            report = report.quote(&format!("error output from {}", error.asked), &error.said);
        }
    }
    if findings.failures.iter().any(|failure| failure.is_service) {
        report = report.advise(
            "check that the GPU driver and the container engine respond to this runner's user",
        );
    }
    let mut advice: Vec<_> =
        findings.problems.iter().map(|problem| problem.reason.advice()).collect();
    advice.dedup();
    let problems: Vec<_> = findings
        .problems
        .iter()
        .map(|problem| json!({"reason": problem.reason.word(), "message": problem.message}))
        .collect();
    advice
        .into_iter()
        .fold(report, Report::advise)
        .field("problems", problems)
        .field("gpus", findings.gpus.clone())
        .field("disks", findings.disks.clone())
        .field("holders", json!(findings.holders))
}

//! Shows each job, and turns them into a state.

use ci_guards_step::{Halt, Report, State, Table, text};
use serde_json::{Value, json};

use crate::Args;
use crate::records::{Check, Collected, File, Job, Kind};
use crate::verdict::{self, Verdict};

pub(crate) fn of(args: &Args, collected: &Collected, failure: Option<Halt>) -> Report {
    let judged: Vec<_> = collected.jobs.iter().map(|job| (job, verdict::of(job))).collect();
    let failed: Vec<_> = judged
        .iter()
        .filter_map(|(job, verdict)| {
            if let Verdict::Failed(reason, line) = verdict {
                Some((job, *reason, line))
            } else {
                None
            }
        })
        .collect();
    let unreadable: Vec<_> = collected.jobs.iter().flat_map(|job| job.errors.clone()).collect();
    let broken =
        collected.jobs.iter().flat_map(|job| &job.environments).find(|check| check.has_failed());
    let jobs = text::count(judged.len(), "job");

    let report = match (failure, failed.first(), broken) {
        (Some(halt), ..) => Report::halted(
            &halt,
            &format!("could not inspect {} in full; {jobs} arrived", args.folder),
        ),
        _ if !unreadable.is_empty() => Report::new(
            State::QueryFailed,
            "partial-reply",
            text::excerpt(&unreadable.join("; "), 1000),
        ),
        (_, Some((job, reason, line)), _) => Report::new(
            State::Failed,
            reason,
            format!("{} of {jobs} failed. {}: {line}", failed.len(), job.name),
        ),
        (.., Some(check)) => Report::new(
            State::Failed,
            "broken-environment",
            format!("the environment {} does not work", check.path),
        ),
        _ if collected.probe.as_ref().is_some_and(Check::has_failed) => {
            Report::new(State::Failed, "probe-failed", "the probe failed")
        }
        _ if judged.is_empty() => Report::new(
            State::ConfirmedEmpty,
            "no-job",
            format!("{} was read, and holds no job", args.folder),
        ),
        _ => Report::new(State::Ok, "no-fault", format!("{jobs} read, and no fault seen")),
    };
    let report = collected.jobs.iter().fold(report, |report, job| show(report, job, args.tail));
    let report = collected
        .probe
        .iter()
        .fold(report, |report, probe| report.quote("the probe", &probe.words()));
    let rows = judged.iter().map(|(job, verdict)| {
        let why = if let Verdict::Failed(reason, line) = verdict {
            format!("{reason}: {}", text::excerpt(line, 120))
        } else {
            String::new()
        };
        [job.name.clone(), verdict.name().to_owned(), job.slurm.clone().unwrap_or_default(), why]
    });
    report
        .table(Table::new(["JOB", "VERDICT", "SLURM", "WHY"], rows))
        .output("failed", failed.len().to_string())
        .field("jobs", judged.iter().map(|(job, verdict)| object(job, verdict)).collect::<Value>())
        .field("probe", collected.probe.as_ref().map(check_object))
}

fn show(mut report: Report, job: &Job, tail: usize) -> Report {
    let named = |file: &File| {
        file.bytes.map_or_else(
            || text::line(&file.path),
            |bytes| format!("{} ({bytes} bytes)", text::line(&file.path)),
        )
    };
    let mut listed: Vec<_> = job.files.iter().take(50).map(named).collect();
    listed.extend((job.files.len() > 50).then(|| format!("and {} more", job.files.len() - 50)));
    report = report.quote(&format!("{}: files", job.name), &listed.join("\n"));
    for file in &job.files {
        let content = file.text();
        report = match (file.kind, verdict::parsed(file)) {
            (Kind::Log, _) => {
                let lines: Vec<_> = content
                    .lines()
                    .map(|line| text::excerpt(line.rsplit('\r').next().unwrap_or(line), 400))
                    .collect();
                report
                    .quote(
                        &format!("{}: its end", file.path),
                        &lines[lines.len().saturating_sub(tail)..].join("\n"),
                    )
                    .quote(
                        &format!("{}: the fault", file.path),
                        &verdict::fault_in(&content).unwrap_or_default(),
                    )
            }
            (Kind::Json, Ok(result)) => {
                report.quote(&file.path, &text::excerpt(&format!("{result:#}"), 8000))
            }
            (Kind::Json, Err(error)) => report.quote(
                &format!("{}: invalid JSON", file.path),
                &format!("{}\n({error})", text::excerpt(&content, 2000)),
            ),
            _ => report,
        };
    }
    job.environments.iter().fold(report, |report, check| report.quote(&check.path, &check.words()))
}

fn check_object(check: &Check) -> Value {
    json!({ "path": check.path, "works": check.status.map(|status| status == 0), "output": check.words() })
}

fn object(job: &Job, verdict: &Verdict) -> Value {
    let (reason, line) = if let Verdict::Failed(reason, line) = verdict {
        (Some(*reason), Some(line))
    } else {
        (None, None)
    };
    json!({
        "name": job.name,
        "verdict": verdict.name(),
        "reason": reason,
        "line": line,
        "slurm_state": job.slurm,
        "files": job.files.iter().map(|file| json!({ "path": file.path, "bytes": file.bytes })).collect::<Value>(),
        "environments": job.environments.iter().map(check_object).collect::<Value>(),
    })
}

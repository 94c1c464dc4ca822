//! `sweep`: cancels the jobs whose CI run is confirmed finished.

mod runs;

use std::collections::BTreeMap;
use std::time::Duration;

use ci_guards_slurm::{self as slurm, Job, JobId, Show, Tag, User};
use ci_guards_step::{Halt, QueryError, Report, State, Step, Table, Wait, text};
use regex::bytes::{Regex, RegexBuilder};
use serde_json::{Value, json};

use self::runs::{Run, Runs};
use crate::args::SweepArgs;
use crate::cancel;

const PAUSE: Duration = Duration::from_secs(2);

/// Whether a job's run has finished.
type Fate = Result<bool, QueryError>;

pub(crate) fn run(args: &SweepArgs, timeout: Duration, step: &Step) -> Result<Report, String> {
    let patterns =
        args.pattern.iter().map(|pattern| compile(pattern)).collect::<Result<Vec<_>, _>>()?;
    let runs = Runs::of_this_repository(args.ca_file.as_deref())?;
    let mut wait = Wait::new(step, timeout, PAUSE);
    step.waiting_for("the scheduler and the CI system to answer");
    let judged = wait.retry(|call| User::find(None, call)).and_then(|user| {
        // The jobs come first. In the other order, a run that was started again in between would lose its new jobs.
        let jobs = wait.retry(|call| slurm::jobs_in_detail(&user, Show::Live, call))?;
        Ok((user, judge(jobs.items(), &patterns, &runs, &wait)?))
    });
    let (user, jobs) = match judged {
        Ok(judged) => judged,
        Err(halt) => return Ok(Report::halted(&halt, "nothing was cancelled")),
    };

    let orphans: Vec<_> =
        jobs.iter().filter(|(.., fate)| *fate == Ok(true)).map(|(job, ..)| job.id).collect();
    let left = if orphans.is_empty() || args.dry_run {
        Ok(Vec::new())
    } else {
        step.waiting_for("the orphans to leave the queue");
        let is_orphan = |job: &Job| orphans.contains(&job.id) || orphans.contains(&job.parent_id());
        cancel::until_gone(&user, &mut Wait::new(step, timeout, PAUSE), is_orphan)
    };
    Ok(report(&jobs, &orphans, &left, args.dry_run))
}

fn compile(pattern: &str) -> Result<Regex, String> {
    match RegexBuilder::new(&format!("^(?:{pattern})$")).unicode(false).build() {
        Ok(regex) if regex.captures_len() > 1 => Ok(regex),
        Ok(_) => Err(format!(r"--pattern {pattern} captures no run id: put `(\d+)` in its place")),
        Err(error) => Err(format!("--pattern: {error}")),
    }
}

fn run_of(job: &Job, patterns: &[Regex], runs: &Runs) -> Option<Run> {
    if let Some(tag) = Tag::of(job) {
        return runs.run_of(&tag.owner?);
    }
    let id = patterns.iter().find_map(|pattern| {
        let groups = pattern.captures(job.name.as_bytes())?;
        text::number(&text::decode(groups.name("run").or(groups.get(1))?.as_bytes()))
    });
    id.map(|id| Run { id, attempt: None, job: String::new() })
}

fn judge(
    jobs: &[Job],
    patterns: &[Regex],
    runs: &Runs,
    wait: &Wait,
) -> Result<Vec<(Job, Run, Fate)>, Halt> {
    let (mut fates, mut judged) = (BTreeMap::new(), Vec::new());
    for job in jobs {
        let Some(run) = run_of(job, patterns, runs) else { continue };
        if !fates.contains_key(&run) {
            // One run that gives no answer must leave time for the others.
            let fate = match runs.has_finished(&run, &mut wait.clone().tries(4)) {
                Err(Halt::Query(error)) => Err(error),
                answer => Ok(answer?),
            };
            fates.insert(run.clone(), fate);
        }
        judged.extend(fates.get(&run).map(|fate| (job.clone(), run.clone(), fate.clone())));
    }
    Ok(judged)
}

fn report(
    jobs: &[(Job, Run, Fate)],
    orphans: &[JobId],
    left: &Result<Vec<Job>, Halt>,
    dry_run: bool,
) -> Report {
    let is_gone = |id: &JobId| {
        !dry_run && left.as_ref().is_ok_and(|left| left.iter().all(|job| job.id != *id))
    };
    let cancelled: Vec<_> = orphans.iter().copied().filter(is_gone).collect();
    let outcome = |job: &Job, fate: &Fate| match fate {
        Err(_) => "kept: its run is unknown",
        Ok(false) => "kept: its run is active",
        Ok(true) if dry_run => "would be cancelled",
        Ok(true) if is_gone(&job.id) => "cancelled",
        Ok(true) => "not seen gone",
    };
    let named = text::count(orphans.len(), "orphaned job");
    let unknown =
        jobs.iter().find_map(
            |(_, run, fate)| if let Err(error) = fate { Some((run.id, error)) } else { None },
        );
    let report = match (left, unknown) {
        (Err(halt), _) => Report::halted(halt, &format!("{named} not seen gone")),
        (_, Some((run, error))) => {
            let message = format!(
                "could not tell whether run {run} has finished, so its jobs stay; {} cancelled",
                cancelled.len()
            );
            Report::new(State::QueryFailed, "run-unknown", message)
                .quote("what came back", &error.in_full())
                .advise("the token must be allowed to read this repository's runs. The jobs of a deleted run are cancelled by hand")
        }
        (Ok(left), _) if !left.is_empty() => Report::new(
            State::Failed,
            "jobs-survived",
            format!("{} of {named} still in the queue", left.len()),
        ),
        _ if orphans.is_empty() => Report::new(
            State::ConfirmedEmpty,
            "no-orphan",
            "no job of this repository has outlived its run",
        ),
        _ if dry_run => {
            Report::new(State::Ok, "would-cancel", format!("dry run: would cancel {named}"))
        }
        _ => Report::new(State::Ok, "swept", format!("{named} cancelled, and seen gone")),
    };
    let rows = jobs.iter().map(|(job, run, fate)| {
        [job.id.to_string(), job.name.clone(), run.id.to_string(), outcome(job, fate).to_owned()]
    });
    let objects = jobs.iter().map(|(job, run, fate)| json!({ "id": job.id, "name": job.name, "run": run.id, "outcome": outcome(job, fate) }));
    report
        .table(Table::new(["ID", "NAME", "RUN", "OUTCOME"], rows))
        .output(
            "cancelled",
            cancelled.iter().map(ToString::to_string).collect::<Vec<_>>().join(" "),
        )
        .field("cancelled", cancelled)
        .field("jobs", objects.collect::<Value>())
        .field("dry_run", dry_run)
}

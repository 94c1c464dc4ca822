//! Shows the most recent job folders, here or over one ssh connection, and why each job failed.

mod args;
mod claim;
#[cfg(fuzzing)]
pub mod fuzz;
mod job;
mod logs;
mod rank;
mod records;
mod report;
mod results;
mod save;
mod script;
mod slurm;
mod verdict;

use std::time::{Duration, SystemTime};

pub use args::{Args, spec};
use ci_guards_core::{Answer, Fault, Halt, QueryError};
use ci_guards_ssh::{Client, Destination, Outcome, check_host};
use ci_guards_step::{Call, Report, Step, Wait};

use crate::records::Collected;
use crate::verdict::Judged;

/// Runs the guard.
pub fn run(args: Args, step: &Step) -> Report {
    let (host, folder) = Destination::split_place(&args.folder);
    let is_one_name = |name: &str| !name.contains('/') && !["", ".."].contains(&name);
    if args.folder.is_empty()
        || !args.job.iter().all(|name| is_one_name(name.trim_end_matches('/')))
    {
        return Report::usage("give the folder, and as --job the name of one entry in it");
    }
    let wait = Wait::new(step, args.timeout, Duration::from_secs(1));
    let until_deadline = || Call::within(step, wait.left().max(Duration::from_millis(500)));
    let mark = format!("{:032x}", fastrand::u128(..));
    let script = script::collecting(&args, folder, host.is_some(), &mark);

    let started = SystemTime::now();
    step.waiting_for(&args.folder);
    let outcome = match host {
        None => ci_guards_ssh::run_here(&script, until_deadline()),
        Some(host) => {
            if let Err(problem) = check_host(host) {
                return Report::usage(problem);
            }
            match Client::within(&args.ssh, until_deadline()) {
                Ok(client) => (wait.clone().tries(2).retry(|call| client.prepare(host, call)))
                    .and_then(|_| client.run(host, &script, until_deadline())),
                Err(Halt::Usage(problem)) => return Report::usage(problem),
                Err(halt) => Err(halt),
            }
        }
    };
    step.done_waiting();
    let (output, halt) = match outcome {
        Ok(Outcome::Whole { status: 0, output }) => (output, None),
        Ok(Outcome::Whole { output, .. }) => {
            let said = String::from_utf8_lossy(&output);
            let said = said.rsplit(&format!("{mark} stop")).next().unwrap_or("").replace(&mark, "");
            (Vec::new(), Some(QueryError::new(&args.folder, Fault::Inaccessible, said).into()))
        }
        Ok(Outcome::Lost { output, error }) => (output, Some(error.into())),
        Ok(Outcome::NotRun { error, .. }) => (Vec::new(), Some(error.into())),
        Err(halt) => (Vec::new(), Some(halt)),
    };

    let collected = Collected::parse(&output, &mark);
    let judged: Vec<_> = collected.jobs.iter().map(verdict::of).collect();
    degrade(&collected, &judged, step);
    let jobs = Answer::from_complete(judged)
        .filter(|judged| !judged.job.is_loose_text() || judged.verdict.failure().is_some());
    let originals = save::Originals::new(&output, &mark, started);
    let unsaved =
        args.save.as_ref().and_then(|folder| save::all(jobs.items(), folder, &originals).err());
    report::of(&args, &collected, &jobs, halt.or(unsaved.map(Halt::from)))
}

/// Warns of failed queries that did not decide a verdict, once per kind and job.
fn degrade(collected: &Collected, jobs: &[Judged], step: &Step) {
    for Judged { job, doubts, .. } in jobs {
        let mut doubts: Vec<_> = doubts.iter().collect();
        doubts.dedup_by_key(|doubt| doubt.fault.reason());
        for doubt in doubts {
            step.degrade(
                &format!("everything about {}", job.name),
                doubt,
                "it is judged by what could be read",
            );
        }
    }
    if !collected.skipped.is_empty() {
        let skipped = Fault::Withheld("some files were skipped".to_owned());
        let error = QueryError::new("the listing", skipped, collected.skipped.join("; "));
        step.degrade("whether there are more logs", &error, "the jobs are judged without them");
    }
    let environments = collected.jobs.iter().flat_map(|job| &job.environments);
    for check in environments.chain(&collected.probe).filter(|check| check.works().is_none()) {
        let name = if check.path.is_empty() { "the probe's Python" } else { &check.path };
        let error =
            QueryError::new(name, Fault::Unavailable("no answer".to_owned()), check.words());
        step.degrade(&format!("whether {name} works"), &error, "it does not count as a failure");
    }
}

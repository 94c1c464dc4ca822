//! Removes what finished jobs of this runner left, confirms that, and then checks.

mod choose;
mod containers;
mod folders;
mod processes;
mod prune;
mod view;
mod walk;
pub(crate) mod workspace;

use std::time::SystemTime;

use ci_guards_core::{Fault, Halt, QueryError};
use ci_guards_process::Program;
use ci_guards_process::proc::Process;
use ci_guards_step::{Report, Step};

use crate::args::CleanArgs;
use crate::engine;
use crate::findings::{Findings, Reason};
use crate::job::{self, Job};
use crate::place::Place;
use crate::processes::{LISTENERS, Traits};
use crate::{check, report, start};
use choose::Rules;
use folders::Folders;

pub(crate) fn run(args: &CleanArgs, step: &Step) -> Report {
    let mut findings = Findings::new(step, args.check.timeout);
    let (workspaces, caches) = (args.workspace.clone(), args.cache.clone());
    let resolve = move || Folders::resolve(&workspaces, &caches);
    let folders = match findings.call().in_thread("the file system", resolve).flatten() {
        Err(Halt::Usage(refusal)) => return Report::usage(refusal),
        folders => findings.record("where the given folders lead", folders, false),
    };
    let folders = folders.unwrap_or_default();
    let mut has_proof = false;
    if let Some(place) = findings.read("which process tree and container this runs in", Place::here)
    {
        let worker = place.worker.clone();
        let start = findings.read("when this job began", move || start::of_job(worker.as_ref()));
        let job = start.and_then(|start| this_job(args, &place, start, &mut findings));
        has_proof = job.is_some();
        let prune_before = start.flatten().or(job::is_outside_ci().then(SystemTime::now));
        clean(args, &folders, &place, job.as_ref(), prune_before, &mut findings);
    }
    let report = report::of_clean(&findings, args.dry_run, has_proof);
    if let Some(script) =
        args.on_unfit.as_ref().filter(|_| findings.is_host_at_fault() && !args.dry_run)
    {
        on_unfit(script, &findings);
    }
    report
}

fn this_job(
    args: &CleanArgs,
    place: &Place,
    start: Option<SystemTime>,
    findings: &mut Findings,
) -> Option<Job> {
    if place.is_boxed_in() {
        let fault = Fault::Withheld("it shows only this container's processes".to_owned());
        findings.step.degrade(
            "which processes the host has",
            &QueryError::new("/proc", fault, ""),
            "they are left running; a job hook can end them",
        );
    }
    let worker = place.worker.clone();
    match findings.read("which job this is", move || Job::here(worker.as_ref(), start))? {
        Ok(job) => return Some(job),
        // `--this-job` asks for nothing but this job's processes, and none of them can be told.
        Err(unknown) if args.this_job && job::is_untracked() => {
            return findings.record("which job this is", Err(unknown.into()), false);
        }
        Err(unknown) => findings.step.degrade(
            "which job this is",
            &unknown,
            "nothing is proven to be a leftover",
        ),
    }
    None
}

fn clean(
    args: &CleanArgs,
    folders: &Folders,
    place: &Place,
    job: Option<&Job>,
    prune_before: Option<SystemTime>,
    findings: &mut Findings,
) {
    let mut engines = engine::survey(findings);
    if engines.answered.is_empty()
        && !engines.has_unanswered
        && (args.prune_images || !args.container.is_empty())
    {
        findings.unfit(
            Reason::NoEngine,
            "a flag needs a container engine, and neither docker nor podman is on PATH",
        );
    }
    // Without this list, the runner's own container is not known.
    let worker = place.worker.clone();
    if let Some(seen) = processes::scan(args, &[], findings)
        && let Some(last_tick) =
            findings.read("when this job began", move || start::last_tick(worker.as_ref()))
    {
        let earlier = seen.iter().filter(|(process, _)| process.start_ticks() <= last_tick);
        let is_runner = |(process, _): &&(Process, Traits)| LISTENERS.contains(&&*process.name);
        let mut rules = Rules {
            job,
            prune_before,
            place,
            this_job: args.this_job,
            whole_host: args.whole_host,
            named: &args.container,
            keep: &args.keep,
            runner_containers: seen
                .iter()
                .filter(is_runner)
                .filter_map(|(_, traits)| traits.group.container.clone())
                .collect(),
            foreign_containers: Vec::new(),
            earlier_ids: earlier.filter_map(|(_, one)| one.stamp.as_ref()?.id.clone()).collect(),
            former_ids: job
                .and_then(|job| processes::former_ids(&seen, job, findings))
                .unwrap_or_default(),
            clients_containers: Vec::new(),
        };
        rules.clients_containers =
            processes::containers_of_clients(&seen, &rules, &engines, findings).unwrap_or_default();
        // Containers go first, because an engine can restart a process that was killed.
        rules.foreign_containers = containers::remove(args, &rules, &mut engines, findings);
        processes::end(args, &rules, &engines, seen, findings);
        for folder in &folders.workspaces {
            workspace::give_back(folder, args, place, &engines, findings);
        }
        prune::run(args, &folders.caches, &rules, &engines, findings);
    }
    if !args.dry_run {
        check::run(&args.check, place, &engines, findings);
    }
    if let Some(pid) =
        findings.holders.iter().find(|holder| holder.is_unreadable).and_then(|holder| holder.pid)
    {
        let error = QueryError::new(
            format!("/proc/{pid}/environ"),
            Fault::Inaccessible,
            "The process is another user's.",
        );
        findings.record::<()>("whether a GPU's holder is a leftover", Err(error.into()), false);
    }
}

fn on_unfit(script: &str, findings: &Findings) {
    let (reason, message) = report::cause(findings);
    let script = Program::script(&script.replace("\r\n", "\n")).called("the --on-unfit script");
    match script
        .env("CI_GUARDS_REASON", reason)
        .env("CI_GUARDS_MESSAGE", message)
        .ask(findings.call())
    {
        Ok(reply) => findings.step.say_quoting(
            "ran the --on-unfit script",
            &format!("{}{}", String::from_utf8_lossy(&reply.stdout), reply.stderr),
        ),
        Err(Halt::Query(error)) => findings.step.degrade(
            "whether the runner was taken out of service",
            &error,
            "it may take further jobs",
        ),
        Err(_) => {}
    }
}

//! Stops and removes containers, until a listing shows them gone.

use std::time::Duration;

use ci_guards_core::text::count;
use ci_guards_core::{Fault, Halt, QueryError};
use ci_guards_step::{Call, Wait};

use super::choose::Rules;
use super::view;
use crate::args::CleanArgs;
use crate::engine::{Container, Engine, Engines};
use crate::findings::{Findings, Item, Reason};

/// Returns the ids of those that may be someone else's, and leaves in `engines` what the last
/// listing showed.
pub(super) fn remove(
    args: &CleanArgs,
    rules: &Rules,
    engines: &mut Engines,
    findings: &mut Findings,
) -> Vec<String> {
    let mut foreign = Vec::new();
    for engine in &mut engines.answered {
        let (listed, job, place) = (engine.clone(), rules.job.cloned(), rules.place.clone());
        let Some((view, containers)) = findings.read("what the containers mount", move || {
            view::of_engine(&listed, job.as_ref(), &place)
        }) else {
            foreign.extend(engine.containers.iter().map(|container| container.id.clone()));
            continue;
        };
        for container in &containers {
            let Some(sign) = view.other_owner(container) else { continue };
            foreign.push(container.id.clone());
            if view.is_tied_to(container) && rules.container(container, &view).is_none() {
                findings.row(format!("container {}", container.name), "kept", sign);
            }
        }
        if view.work.is_empty() && rules.job.is_some() && !containers.is_empty() {
            let fault = Fault::Unavailable("its path on the engine's host is not known".to_owned());
            findings.step.degrade(
                "which containers mount the work folder",
                &QueryError::new("the work folder", fault, ""),
                "containers are not matched by their mounts",
            );
        }
        // These runners have no label or work folder, so nothing proves whose such a container is.
        let untracked = rules.job.filter(|_| rules.this_job && crate::job::is_untracked());
        let may_be_ours = |one: &&Container| {
            untracked.is_some_and(|job| one.started.is_some_and(|at| at >= job.start))
                && rules.is_unexplained(one, &view)
        };
        if let Some(container) = containers.iter().find(may_be_ours) {
            let why = format!(
                "{} was started during this job; name it with --container, or spare it with --keep",
                container.name
            );
            let error = QueryError::new("the container's owner", Fault::Unavailable(why), "");
            findings.record::<()>("which containers this job left", Err(error.into()), false);
        }
        let item = |container: &Container| {
            let why = rules.container(container, &view)?.to_owned();
            Some(Item {
                kind: "container",
                id: container.id.clone(),
                name: container.name.clone(),
                why,
            })
        };
        let doomed: Vec<_> = containers.iter().filter_map(item).collect();
        if args.dry_run || doomed.is_empty() {
            findings.removed.extend(doomed);
            continue;
        }
        let result = until_gone(engine, &doomed, args.grace, findings);
        let Some(refusal) = findings.record("whether the containers are gone", result, true) else {
            continue;
        };
        for item in doomed {
            if engine.containers.iter().any(|container| container.id == item.id) {
                let words = refusal
                    .iter()
                    .map(|refusal| format!(": {}", refusal.in_full()))
                    .collect::<String>();
                findings.unfit(
                    Reason::Survivor,
                    format!("the container {} is still there{words}", item.name),
                );
                findings.survivors.push(item);
            } else {
                findings.removed.push(item);
            }
        }
    }
    foreign
}

/// Returns the engine's last refusal.
fn until_gone(
    engine: &mut Engine,
    doomed: &[Item],
    grace: Duration,
    findings: &Findings,
) -> Result<Option<QueryError>, Halt> {
    let (client, step) = (engine.client, findings.step);
    let mut ids: Vec<_> = doomed.iter().map(|item| item.id.as_str()).collect();
    step.say(&format!("removing {}", count(ids.len(), "container")));
    step.waiting_for("the containers to stop");
    let seconds = grace.as_secs_f64().ceil().to_string();
    client.act(
        [&["stop", "-t", &seconds], &ids[..]].concat(),
        Call::within(step, grace + findings.timeout),
    )?;
    let mut wait = Wait::new(step, findings.timeout, Duration::from_secs(2));
    loop {
        let refusal = wait
            .act(|call| client.act([&["rm", "--force", "--volumes"], &ids[..]].concat(), call))?;
        *engine = findings.retry(&client.question(), |call| client.again(call))?;
        ids.retain(|id| engine.containers.iter().any(|container| container.id == *id));
        if ids.is_empty() || wait.is_over() {
            return Ok(refusal);
        }
        refusal.iter().for_each(|refusal| wait.note(refusal));
        wait.pause()?;
    }
}

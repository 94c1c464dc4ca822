//! Stops and removes containers, until a listing shows them gone.

use std::path::PathBuf;
use std::time::Duration;

use ci_guards_ci::Platform;
use ci_guards_core::text::count;
use ci_guards_core::{Answer, Fault, Halt, QueryError, files};
use ci_guards_step::{Call, Wait};

use super::choose::{Rules, View};
use crate::args::CleanArgs;
use crate::engine::{Container, Engine, Engines};
use crate::findings::{Findings, Item, Reason};
use crate::job::Job;
use crate::place::Place;

/// Leaves in `engines` what the last listing showed.
pub(super) fn remove(
    args: &CleanArgs,
    rules: &Rules,
    engines: &mut Engines,
    findings: &mut Findings,
) {
    for engine in &mut engines.answered {
        let (listed, job, place) = (engine.clone(), rules.job.cloned(), rules.place.clone());
        let Some((view, containers)) =
            findings.read("what the containers mount", move || view(listed, job.as_ref(), &place))
        else {
            continue;
        };
        if view.work.is_empty() && rules.job.is_some() && !containers.is_empty() {
            let fault = Fault::Unavailable("its path on the engine's host is not known".to_owned());
            findings.step.degrade(
                "which containers mount the work folder",
                &QueryError::new("the work folder", fault, ""),
                "containers are not matched by their mounts",
            );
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
        let refusal = wait.act(|call| client.act([&["rm", "--force"], &ids[..]].concat(), call))?;
        let listed = findings.retry(&client.question(), |call| client.engine(call))?;
        *engine = listed.ok_or_else(|| QueryError::new(client.0, Fault::Missing, ""))?;
        ids.retain(|id| engine.containers.iter().any(|container| container.id == *id));
        if ids.is_empty() || wait.is_over() {
            return Ok(refusal);
        }
        refusal.iter().for_each(|refusal| wait.note(refusal));
        wait.pause()?;
    }
}

/// How the engine's host sees this runner, and the containers with links in their mounts resolved.
fn view(
    engine: Engine,
    job: Option<&Job>,
    place: &Place,
) -> Result<(View, Vec<Container>), QueryError> {
    let work =
        job.map_or_else(|| Vec::from_iter(crate::job::work_folder()), |job| job.work.clone());
    // Agents in containers have the same path, and so the same label.
    let label = job
        .filter(|job| job.platform == Platform::GitHub || place.container.is_none())
        .and_then(|job| job.label.clone());
    if !shares_paths(&engine, place)? {
        let work = work.iter().filter_map(|folder| host_path(folder, &engine, place)).collect();
        return Ok((View { work, label }, engine.containers));
    }
    let mut containers = engine.containers;
    for mount in containers.iter_mut().flat_map(|container| &mut container.mounts) {
        match files::real_path(&mount.source) {
            Ok(Answer::Found(real)) if mount.source.is_absolute() => mount.source = real,
            // The checkout is gone, or root has closed it. The path that the engine reports is used.
            _ => {}
        }
    }
    Ok((View { work, label }, containers))
}

/// Whether a path means the same to the guard and to the engine.
pub(super) fn shares_paths(engine: &Engine, place: &Place) -> Result<bool, QueryError> {
    let is_beside_it =
        || Ok(own_container(engine, place).is_none() && files::is_folder(&engine.storage)?);
    if engine.client.is_remote() {
        Ok(false)
    } else if place.container.is_none() {
        Ok(true)
    } else {
        is_beside_it()
    }
}

/// A path of the guard's container, on the engine's host.
pub(super) fn host_path(path: &std::path::Path, engine: &Engine, place: &Place) -> Option<PathBuf> {
    let mounts = own_container(engine, place)?
        .mounts
        .iter()
        .filter(|mount| path.starts_with(&mount.destination));
    let mount = mounts
        .max_by_key(|mount| mount.destination.as_os_str().len())
        .filter(|mount| mount.source.is_absolute())?;
    Some(mount.source.iter().chain(path.iter().skip(mount.destination.iter().count())).collect())
}

fn own_container<'a>(engine: &'a Engine, place: &Place) -> Option<&'a Container> {
    engine.containers.iter().find(|container| Some(&container.id) == place.container.as_ref())
}

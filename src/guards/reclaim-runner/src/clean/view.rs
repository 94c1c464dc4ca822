//! What the paths in an engine's replies mean to this runner.

use std::collections::HashSet;
use std::path::{Path, PathBuf};

use ci_guards_ci::Platform;
use ci_guards_core::{Answer, QueryError, files};

use super::choose::View;
use super::folders::is_work_folder;
use crate::engine::{Container, Engine, Mount};
use crate::job::{self, Job};
use crate::place::Place;

/// How the engine's host sees this runner, and the containers with the links in their paths resolved.
/// Mounts of a tool cache are left out: runners and services share it, so it tells nothing.
pub(super) fn of_engine(
    engine: &Engine,
    job: Option<&Job>,
    place: &Place,
) -> Result<(View, Vec<Container>), QueryError> {
    let own_work = job.map_or_else(|| Vec::from_iter(job::work_folder()), |job| job.work.clone());
    // Agents in containers, or on several hosts, have the same path and so the same label.
    let is_alone = place.container.is_none() && !engine.is_remote;
    let label = job
        .filter(|job| job.platform == Platform::GitHub || is_alone)
        .and_then(|job| job.label.clone());
    let paths = Paths::of(engine, place)?;
    let on_host = |folders: &[PathBuf]| -> Vec<_> {
        folders.iter().filter_map(|folder| paths.on_host(folder)).collect()
    };
    let work = on_host(&own_work);
    let mut tools = job::tool_caches();
    tools.extend(own_work.iter().map(|work| work.join("_tool")));
    tools.extend(tools.clone().iter().map(|folder| real(folder)));
    tools.retain(|folder| !own_work.iter().any(|work| work.starts_with(folder)));
    let tools = on_host(&tools);
    let is_tool_cache = |path: &PathBuf| {
        path.iter().any(|part| part == "_tool") || tools.iter().any(|tools| path.starts_with(tools))
    };

    let ours = if work.is_empty() { &own_work } else { &work };
    let (mut containers, mut neighbours) = (engine.containers.clone(), HashSet::new());
    for container in &mut containers {
        container.mounts.retain_mut(|mount| {
            let both = [mount.source.clone(), paths.resolve(&mount.source)];
            if both.iter().any(is_tool_cache) {
                return false;
            }
            if both.iter().any(|path| paths.is_another_runners(path, ours)) {
                neighbours.insert(container.id.clone());
            }
            [_, mount.source] = both;
            true
        });
        if let Some(folder) = container.config.labels.get_mut(Container::COMPOSE_FOLDER) {
            *folder = paths.resolve(folder.as_ref()).display().to_string();
        }
    }
    let mut view = View { work, own_work, label, former_labels: Vec::new(), neighbours };
    view.former_labels = view.labels_of_job_containers(&containers);
    Ok((view, containers))
}

/// Translates between the guard's paths and those of an engine's host.
pub(super) struct Paths<'a> {
    engine: &'a Engine,
    /// The mounts of the guard's container. `None` if a path means the same to both.
    through: Option<&'a [Mount]>,
}

impl<'a> Paths<'a> {
    pub(super) fn of(engine: &'a Engine, place: &Place) -> Result<Self, QueryError> {
        let own = engine.containers.iter().find(|one| Some(&one.id) == place.container.as_ref());
        let are_same = !engine.is_remote
            && own.is_none()
            && (place.container.is_none() || files::is_folder(&engine.storage)?);
        let mounts = own.map_or(&[][..], |own| &own.mounts);
        Ok(Self { engine, through: (!are_same).then_some(mounts) })
    }

    /// A path of the guard's, on the engine's host.
    pub(super) fn on_host(&self, path: &Path) -> Option<PathBuf> {
        let Some(mounts) = self.through else { return Some(path.to_owned()) };
        let mount = (mounts.iter().filter(|mount| path.starts_with(&mount.destination)))
            .max_by_key(|mount| mount.destination.as_os_str().len())
            .filter(|mount| mount.source.is_absolute())?;
        let below = path.iter().skip(mount.destination.iter().count());
        Some(mount.source.iter().chain(below).collect())
    }

    /// A path of the engine's host without links, as far as the guard can see them.
    pub(super) fn resolve(&self, path: &Path) -> PathBuf {
        if self.through.is_none() { real(path) } else { path.to_owned() }
    }

    /// Whether the path is in a work folder other than `ours`, or is the folder of such a runner.
    fn is_another_runners(&self, path: &Path, ours: &[PathBuf]) -> bool {
        let is_in_ours = ours.iter().any(|work| path.starts_with(work));
        // Jobs often mount these, and only root can look into them.
        let closed = ["/root", "/etc", "/run", "/var/run", "/sys", "/proc"];
        let may_be_closed = is_in_ours
            || path.starts_with(&self.engine.storage)
            || closed.iter().any(|top| path.starts_with(top));
        let is_named = |folder: &Path| !is_in_ours && folder.ends_with("_work");
        let is_marked = |folder: &Path| {
            self.through.is_none()
                && match is_work_folder(folder) {
                    Ok(is_one) => is_one,
                    Err(_) => !may_be_closed,
                }
        };
        let is_other = |folder: &&Path| !ours.iter().any(|work| work.starts_with(folder));
        path.is_absolute()
            && (path
                .ancestors()
                .filter(is_other)
                .any(|folder| is_named(folder) || is_marked(folder))
                || is_other(&path) && !is_in_ours && is_marked(&path.join("_work")))
    }
}

/// A checkout may be gone, or root may have closed it. The rest of the path then stays as it is.
fn real(path: &Path) -> PathBuf {
    let resolved = |top: &Path| match files::real_path(top) {
        Ok(Answer::Found(real)) => {
            Some(real.iter().chain(path.iter().skip(top.iter().count())).collect())
        }
        _ => None,
    };
    let mut tops = path.ancestors().filter(|top| top.is_absolute());
    tops.find_map(resolved).unwrap_or_else(|| path.to_owned())
}

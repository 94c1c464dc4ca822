//! The folders that dispatchers have left behind.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use ci_guards_core::{Answer, Halt, Signal, text};
use ci_guards_slurm::{Job, Tag};

use crate::cluster::{Cluster, unless_signalled};
use crate::run::folder::{CLUSTER, OWNER, PREFIX, place};

/// Each folder in the shared folder or named by a job's tag, with the tag of its dispatcher.
pub(super) fn find(
    cluster: &Cluster,
    shared_dir: Option<&Path>,
    jobs: &[Job],
) -> Result<Vec<(PathBuf, Tag)>, Signal> {
    let mut paths: BTreeSet<PathBuf> =
        jobs.iter().filter_map(|job| Some(Tag::of(job)?.folder?.into())).collect();
    let shared = place::shared_dir(cluster, shared_dir);
    paths.extend(or_kept(cluster, in_shared(cluster, shared))?.into_iter().flatten());
    let mut found: Vec<(PathBuf, Tag)> = Vec::new();
    for path in paths {
        let owner =
            or_kept(cluster, cluster.host().read_whole(&path.join(OWNER), 1, cluster.call()))?;
        let tag = owner
            .and_then(Answer::found)
            .and_then(|owner| Tag::in_comment(&String::from_utf8_lossy(&owner)));
        // A tag is only a claim. The folder's own name and file must agree with it.
        let is_its_own = |tag: &Tag| path.ends_with(format!("{PREFIX}{}", tag.token));
        if let Some(tag) = tag.filter(|tag| {
            is_its_own(tag) && found.iter().all(|(_, other)| other.token != tag.token)
        }) {
            found.push((path, tag));
        }
    }
    Ok(found)
}

fn in_shared(cluster: &Cluster, shared: &Path) -> Result<Vec<PathBuf>, Halt> {
    let mut paths = Vec::new();
    for parent in [shared.to_owned()].into_iter().chain(place::beyond_git_clean(cluster, shared)?) {
        let names = cluster.host().list(&parent, cluster.call())?.found().into_iter().flatten();
        paths.extend(names.filter(|name| name.starts_with(PREFIX)).map(|name| parent.join(name)));
    }
    Ok(paths)
}

/// A folder that cannot be read must not keep the orphaned jobs from being cancelled.
fn or_kept<T>(cluster: &Cluster, read: Result<T, Halt>) -> Result<Option<T>, Signal> {
    Ok(match unless_signalled(read)? {
        Ok(found) => Some(found),
        Err(error) => {
            cluster.step.degrade("whose folder this is", &error, "keeping it");
            None
        }
    })
}

/// Whether a job of this dispatcher's is among `jobs`.
pub(super) fn is_in_use(owner: &Tag, jobs: &[Job]) -> bool {
    jobs.iter().any(|job| job.name.contains(&owner.token) || job.comment.contains(&owner.token))
}

/// Whether a job may still wait or work in this folder on another cluster, which shares the disk.
pub(super) fn may_run_elsewhere(cluster: &Cluster, path: &Path) -> Result<bool, Signal> {
    let doubt = cluster.aside("on which cluster a folder's job runs", "keeping it", |call| {
        let host = cluster.host();
        let names = host.list(path, call)?.found().into_iter().flatten();
        let (mut has_open_submit, mut is_here) = (false, false);
        for attempt in names.filter(|name| text::number::<usize>(name).is_some()) {
            let attempt = path.join(attempt);
            let records = host.list(&attempt, call)?.found().unwrap_or_default();
            if records.iter().any(|name| name == "end") {
                continue;
            }
            has_open_submit = true;
            if let Answer::Found(name) = host.read_whole(&attempt.join(CLUSTER), 1, call)? {
                let name = String::from_utf8_lossy(name.trim_ascii());
                if !name.eq_ignore_ascii_case(&cluster.slurm.cluster_name(call)?) {
                    return Ok(Some(format!("its job may still run on {name}. Sweep there too")));
                }
                is_here = true;
            }
        }
        let unknown =
            "it names no cluster. Remove it once no cluster that shares the disk has its job";
        Ok((has_open_submit && !is_here).then(|| unknown.to_owned()))
    })?;
    if let Some(Some(why)) = &doubt {
        cluster.step.warn(&format!("{} stays: {why}", cluster.show(path)));
    }
    Ok(doubt != Some(None))
}

/// Returns whether a listing confirmed that the folder is gone.
pub(super) fn remove(cluster: &Cluster, path: &Path) -> Result<bool, Signal> {
    let removed =
        cluster.on_host(|host, call| host.remove(path, call).and_then(|()| host.list(path, call)));
    Ok(match unless_signalled(removed)? {
        Ok(left) => !left.is_found(),
        Err(error) => {
            cluster.step.warn(&format!(
                "could not remove {}: {}",
                cluster.show(path),
                error.in_full()
            ));
            false
        }
    })
}

//! That the workspace and the engine have bytes and inodes left.

use std::path::{Path, PathBuf};

use ci_guards_ci::Platform;
use ci_guards_core::text::size;
use ci_guards_core::{Fault, QueryError, files};
use ci_guards_machine::disk::{self, Size, Space};
use serde_json::json;

use crate::engine::{Engine, Engines};
use crate::findings::{Findings, Reason};

/// A checkout needs about this many files. A very small file system needs only a hundredth free.
const FEWEST_INODES: u64 = 1000;

pub(super) fn check(wanted: Option<Size>, engines: &Engines, findings: &mut Findings) {
    let workspace = Platform::any(|known| known.checkout()).or_else(crate::job::work_folder);
    let workspace = workspace.unwrap_or_else(|| PathBuf::from("."));
    if let Some((folder, space)) =
        findings.read("how full the workspace's disk is", move || nearest(&workspace))
    {
        judge("the workspace", &folder, space, wanted, findings);
    }
    for engine in &engines.answered {
        let mut folders = vec![(engine.client.0.to_owned(), &engine.storage)];
        if engine.image_store != engine.storage {
            folders.push((format!("{}'s images", engine.client.0), &engine.image_store));
        }
        for (user, folder) in folders {
            if let Some(space) = of_engine(engine, folder, findings) {
                judge(&user, folder, space, wanted, findings);
            }
        }
    }
}

/// `None` if this folder of the engine is not visible from here, which is recorded.
pub(crate) fn of_engine(engine: &Engine, folder: &Path, findings: &mut Findings) -> Option<Space> {
    let question = format!("how full {}'s disk is", engine.client.0);
    let (storage, is_remote) = (folder.to_owned(), engine.is_remote);
    let space = findings.read(&question, move || {
        (!is_remote && files::is_folder(&storage)?).then(|| space(&storage)).transpose()
    })?;
    if space.is_none() {
        let fault =
            Fault::Unavailable("it is on another machine, or outside this container".to_owned());
        findings.step.degrade(
            &question,
            &QueryError::new(folder.display().to_string(), fault, ""),
            "it is not checked",
        );
    }
    space
}

pub(crate) fn space(folder: &Path) -> Result<Space, QueryError> {
    disk::space(folder).map_err(|error| files::unreadable(folder, error))
}

/// Before its first checkout, the workspace does not exist.
fn nearest(path: &Path) -> Result<(PathBuf, Space), QueryError> {
    match path.parent() {
        Some(parent) if !files::metadata(path)?.is_found() => nearest(parent),
        _ => Ok((path.to_owned(), space(path)?)),
    }
}

fn judge(user: &str, folder: &Path, space: Space, wanted: Option<Size>, findings: &mut Findings) {
    let Space { free_bytes, free_inodes, total_inodes, .. } = space;
    let (free, place) = (size(free_bytes), folder.display());
    let lack = match wanted {
        Some(Size(wanted)) if free_bytes < wanted => {
            Some(format!("has {free} free, and needs {}", size(wanted)))
        }
        _ if free_bytes == 0 => Some("is full".to_owned()),
        _ if free_inodes < FEWEST_INODES.min(total_inodes.div_ceil(100)) => {
            Some(format!("has {free_inodes} inodes free"))
        }
        _ => None,
    };
    let state = if lack.is_some() { "full" } else { "fit" };
    let inodes =
        if total_inodes == 0 { String::new() } else { format!(" and {free_inodes} inodes") };
    findings.row(format!("disk of {user}"), state, format!("{free}{inodes} free in {place}"));
    findings.disks.push(json!({
        "of": user.trim_start_matches("the "), "path": place.to_string(), "state": state,
        "free_bytes": free_bytes, "free_inodes": (total_inodes > 0).then_some(free_inodes),
    }));
    if let Some(lack) = lack {
        findings.unfit(Reason::DiskFull, format!("the disk of {user}, {place}, {lack}"));
    }
}

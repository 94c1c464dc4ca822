//! Where a dispatcher's folder lies.

use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use ci_guards_core::{Answer, Halt, QueryError, files};

use crate::cluster::Cluster;

/// The folder that `--shared-dir` names. A login starts in the home folder.
pub(crate) fn shared_dir<'p>(cluster: &Cluster, given: Option<&'p Path>) -> &'p Path {
    let path = given.unwrap_or(Path::new("."));
    match path.strip_prefix("~") {
        Ok(rest) if cluster.host().login().is_some() => {
            if rest.as_os_str().is_empty() {
                Path::new(".")
            } else {
                rest
            }
        }
        _ => path,
    }
}

/// The checkout's git folder, if `shared` is in this checkout and on the same disk. That is the one
/// place in a checkout that `git clean` never touches.
pub(crate) fn beyond_git_clean(cluster: &Cluster, shared: &Path) -> Result<Option<PathBuf>, Halt> {
    if cluster.host().login().is_some() {
        return Ok(None);
    }
    let shared = shared.to_owned();
    match cluster.call().in_thread("the checkout", move || git_folder(&shared))? {
        Ok(found) => Ok(found),
        Err(error) => {
            cluster.step.degrade(
                "where the git folder is",
                &error,
                "using the shared folder itself",
            );
            Ok(None)
        }
    }
}

fn git_folder(shared: &Path) -> Result<Option<PathBuf>, QueryError> {
    let real = |path: &Path| files::real_path(path)?.or_missing(path);
    let device = |path: &Path| Ok::<_, QueryError>(files::metadata(path)?.or_missing(path)?.dev());
    let (here, Answer::Found(shared)) = (real(Path::new("."))?, files::real_path(shared)?) else {
        return Ok(None);
    };
    for top in here.ancestors() {
        let mut git = top.join(".git");
        let Answer::Found(found) = files::metadata(&git)? else { continue };
        // In a worktree or a submodule, it is a file that names the folder.
        if found.is_file() {
            let pointer = files::read_text(&git, 1)?.or_missing(&git)?;
            git = real(&top.join(pointer.trim_start_matches("gitdir:").trim()))?;
        }
        let is_usable = shared.starts_with(top)
            && device(&git)? == device(&shared)?
            && rustix::fs::access(&git, rustix::fs::Access::WRITE_OK).is_ok();
        return Ok(is_usable.then_some(git));
    }
    Ok(None)
}

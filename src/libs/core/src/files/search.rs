//! The search of PATH.

use std::env::{self, consts::EXE_SUFFIX};
use std::ffi::{OsStr, OsString};
use std::path::{Path, PathBuf};

use super::read::is_file;
use crate::{Answer, QueryError};

/// The program that the system would start for `name`. If none is found and a place could not be
/// looked at, such as a closed folder or a dead link, that is an error: it may be there.
pub fn find_program(name: impl AsRef<OsStr>) -> Result<Answer<PathBuf>, QueryError> {
    search(Path::new(&name), &env::var_os("PATH").unwrap_or_default())
}

pub(super) fn search(name: &Path, path: &OsString) -> Result<Answer<PathBuf>, QueryError> {
    let is_bare = name.components().count() == 1 && name.is_relative();
    let folders = if is_bare { env::split_paths(path).collect() } else { vec![PathBuf::new()] };
    let mut first_error = None;
    for folder in folders {
        let mut candidate = folder.join(name).into_os_string();
        if name.extension().is_none() {
            candidate.push(EXE_SUFFIX);
        }
        match is_file(candidate.as_ref()) {
            Ok(true) if may_run(candidate.as_ref()) => return Ok(Answer::Found(candidate.into())),
            Ok(_) => {}
            Err(error) => first_error = first_error.or(Some(error)),
        }
    }
    first_error.map_or(Ok(Answer::Empty), Err)
}

#[cfg(unix)]
fn may_run(file: &Path) -> bool {
    rustix::fs::access(file, rustix::fs::Access::EXEC_OK).is_ok()
}

#[cfg(not(unix))]
fn may_run(_: &Path) -> bool {
    true
}

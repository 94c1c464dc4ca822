//! Gives each file one role, so that nothing the guard writes replaces something that it needs.

use std::collections::HashMap;
use std::fs::Metadata;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use ci_guards_core::{Answer, files};
use rustix::stdio::{stderr, stdout};

pub(crate) const LOG: &str = "--log";

/// By [`resolved`] path.
#[derive(Clone, Default)]
pub(crate) struct Roles(HashMap<PathBuf, &'static str>);

impl Roles {
    /// Returns whether the file had this role already.
    pub(crate) fn give(&mut self, role: &'static str, path: &Path) -> bool {
        self.0.insert(resolved(path), role) == Some(role)
    }

    /// A device or a pipe, such as /dev/null, may have several roles.
    pub(crate) fn check(&self, role: &str, path: &Path) -> Result<(), String> {
        let is_special = || matches!(files::metadata(path), Ok(Answer::Found(it)) if !it.is_file());
        match self.0.get(&resolved(path)) {
            Some(other) if *other != role && !is_special() => {
                Err(format!("{role} names {}, which is also {other}", path.display()))
            }
            _ => Ok(()),
        }
    }
}

/// The same for every spelling of a path, whether or not the file exists yet.
pub(crate) fn resolved(path: &Path) -> PathBuf {
    match (files::real_path(path), path.parent().zip(path.file_name())) {
        (Ok(Answer::Found(real)), _) => real,
        (_, Some((folder, name))) => resolved(folder).join(name),
        _ => path.to_owned(),
    }
}

/// Whether the guard's stdout or stderr goes to this file, whose content is then the caller's.
pub(crate) fn is_own_output(file: &Metadata) -> bool {
    let streams = [stdout(), stderr()].map(rustix::fs::fstat);
    streams
        .iter()
        .any(|it| matches!(it, Ok(it) if (it.st_dev, it.st_ino) == (file.dev(), file.ino())))
}

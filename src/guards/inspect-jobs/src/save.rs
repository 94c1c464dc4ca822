//! `--save`: keeps what arrived, and writes nothing outside its folder.

use std::io::{self, Write};
use std::path::{Component, Path};

use ci_guards_step::{Fault, QueryError};

use crate::records::{Collected, File, Kind};

pub(crate) fn all(collected: &Collected, folder: &Path) -> Result<(), QueryError> {
    let mut files = collected
        .jobs
        .iter()
        .flat_map(|job| &job.files)
        .filter(|file| matches!(file.kind, Kind::Log | Kind::Json));
    let saved =
        std::fs::create_dir_all(folder).and_then(|()| files.try_for_each(|file| one(file, folder)));
    saved.map_err(|error| {
        QueryError::new(
            format!("--save {}", folder.display()),
            Fault::Unavailable("a file was not written".to_owned()),
            error.to_string(),
        )
    })
}

/// The path is the host's word, and the folder may already hold links.
fn one(file: &File, folder: &Path) -> io::Result<()> {
    let mut path = folder.to_owned();
    for part in Path::new(&file.path).components() {
        let Component::Normal(name) = part else {
            return Err(io::Error::other(format!("{} leads out of it", file.path)));
        };
        std::fs::create_dir_all(&path)?;
        // An artifact's file name may hold none of these.
        path.push(
            name.to_string_lossy().replace(|c: char| c.is_control() || "\":<>|*?".contains(c), "_"),
        );
        if path.is_symlink() {
            return Err(io::Error::other(format!("{} is a link", path.display())));
        }
    }
    std::fs::File::create(path)?.write_all(&file.content)
}

//! `--save`: keeps what arrived, and writes nothing outside its folder.

use std::collections::HashSet;
use std::path::{Component, Path, PathBuf};

use ci_guards_core::{Answer, Fault, QueryError, files};

use crate::job::{File, FileKind};
use crate::verdict::Judged;

pub(crate) fn all(jobs: &[Judged], folder: &Path) -> Result<(), QueryError> {
    let mut taken = HashSet::new();
    let mut save = |file: &File| {
        let mut path = path_for(file, folder)?;
        // Half a result must not pass for the result.
        if file.error.is_some() || file.kind == FileKind::Json && file.is_cut() {
            path.as_mut_os_string().push(".partial");
        }
        while !taken.insert(path.clone()) {
            path.as_mut_os_string().push("_");
        }
        refuse_link(&path)?;
        files::write_with(&path, |copy| ci_guards_ci::secrets::copy_masked(&file.content[..], copy))
    };
    let wanted = jobs.iter().flat_map(Judged::shown_files).map(|(file, _)| file);
    let mut wanted = wanted.filter(|file| file.error.is_none() || !file.content.is_empty());
    make_folder(folder).and_then(|()| wanted.try_for_each(&mut save)).map_err(|error| {
        let unsaved = Fault::Unavailable("a file was not written".to_owned());
        QueryError::new(format!("--save {}", folder.display()), unsaved, error.in_full())
    })
}

/// Makes the folders on the way. The path comes from the host, and the folder may already hold links.
fn path_for(file: &File, folder: &Path) -> Result<PathBuf, QueryError> {
    let mut path = folder.to_owned();
    for part in Path::new(&file.path).components() {
        let Component::Normal(name) = part else {
            return Err(QueryError::new(
                &file.path,
                Fault::Unwritable,
                "it leads out of the folder",
            ));
        };
        if path != folder {
            refuse_link(&path)?;
            make_folder(&path)?;
        }
        // An artifact's file name may hold none of these.
        path.push(
            name.to_string_lossy().replace(|c: char| c.is_control() || "\":<>|*?".contains(c), "_"),
        );
    }
    Ok(path)
}

fn refuse_link(path: &Path) -> Result<(), QueryError> {
    match files::link_metadata(path)? {
        Answer::Found(found) if found.is_symlink() => Err(unwritable(path, "it is a link")),
        _ => Ok(()),
    }
}

fn make_folder(path: &Path) -> Result<(), QueryError> {
    std::fs::create_dir_all(path).map_err(|error| unwritable(path, error))
}

fn unwritable(path: &Path, cause: impl ToString) -> QueryError {
    QueryError::new(path.display().to_string(), Fault::Unwritable, cause.to_string())
}

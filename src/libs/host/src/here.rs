//! This machine. Each file operation runs on a thread that is left behind if it hangs.

use std::fs::{self, DirBuilder, Permissions};
use std::io::{self, ErrorKind, Read, Seek, SeekFrom, Write};
use std::os::unix::fs::{DirBuilderExt, MetadataExt, PermissionsExt};
use std::path::{Path, PathBuf};

use ci_guards_core::{Answer, Fault, Halt, QueryError, files};
use ci_guards_process::{Program, Reply};
use ci_guards_step::Call;

use crate::{Host, Part, Variables};

/// The machine that the guard runs on.
#[derive(Debug, Clone, Copy)]
pub struct Here;

impl Here {
    /// This process's environment.
    pub fn environment() -> Variables {
        let text = |word: std::ffi::OsString| word.to_string_lossy().into_owned();
        std::env::vars_os().map(|(name, value)| (text(name), text(value))).collect()
    }
}

fn bounded<T: Send + 'static>(
    path: &Path,
    call: Call,
    work: impl FnOnce(&Path) -> Result<T, QueryError> + Send + 'static,
) -> Result<T, Halt> {
    let owned = path.to_owned();
    Ok(call.in_thread(&path.to_string_lossy(), move || work(&owned))??)
}

fn unwritable(path: &Path, error: &io::Error) -> QueryError {
    QueryError::new(path.to_string_lossy(), Fault::Unwritable, error.to_string())
}

impl Host for Here {
    fn login(&self) -> Option<&str> {
        None
    }

    fn variables(&self, _: Call) -> Result<Variables, Halt> {
        Ok(Self::environment())
    }

    fn run(&self, command: &Program, call: Call) -> Result<Reply, Halt> {
        command.clone().ask(call)
    }

    fn read(&self, path: &Path, offset: u64, most: u64, call: Call) -> Result<Answer<Part>, Halt> {
        // Opening the file again each time makes NFS show what was added.
        bounded(path, call, move |path| {
            let Answer::Found(mut file) = files::open(path)? else { return Ok(Answer::Empty) };
            let mut read = || {
                let (size, mut bytes) = (file.metadata()?.len(), Vec::new());
                file.seek(SeekFrom::Start(offset))?;
                (&file).take(most.min(size.saturating_sub(offset))).read_to_end(&mut bytes)?;
                Ok(Answer::Found(Part { bytes, size }))
            };
            read().map_err(|error: io::Error| files::unreadable(path, error))
        })
    }

    fn list(&self, folder: &Path, call: Call) -> Result<Answer<Vec<String>>, Halt> {
        let name = |entry: &files::Entry| entry.name.to_string_lossy().into_owned();
        Ok(bounded(folder, call, files::list)?.map(|entries| entries.iter().map(name).collect()))
    }

    fn write(&self, path: &Path, content: &[u8], mode: u32, call: Call) -> Result<(), Halt> {
        let content = content.to_vec();
        bounded(path, call, move |path| {
            files::write_with(path, |file| {
                file.set_permissions(Permissions::from_mode(mode))?;
                file.write_all(&content)
            })
        })
    }

    fn make_folder(&self, path: &Path, call: Call) -> Result<bool, Halt> {
        bounded(path, call, |path| match DirBuilder::new().mode(0o700).create(path) {
            Ok(()) => Ok(true),
            Err(error) if error.kind() == ErrorKind::AlreadyExists => Ok(false),
            Err(error) => Err(unwritable(path, &error)),
        })
    }

    fn ensure_folder(&self, path: &Path, call: Call) -> Result<PathBuf, Halt> {
        bounded(path, call, |path| {
            fs::create_dir_all(path).map_err(|error| unwritable(path, &error))?;
            files::real_path(path)?.or_missing(path)
        })
    }

    fn remove(&self, path: &Path, call: Call) -> Result<(), Halt> {
        bounded(path, call, |path| remove(path, None))
    }
}

/// Opens read-only folders on the way, and enters no file system but that of `device`.
fn remove(path: &Path, device: Option<u64>) -> Result<(), QueryError> {
    let Answer::Found(found) = files::link_metadata(path)? else { return Ok(()) };
    if !found.is_dir() {
        return fs::remove_file(path).map_err(|error| unwritable(path, &error));
    }
    if device.is_some_and(|device| device != found.dev()) {
        return Err(unwritable(path, &io::Error::other("another file system is mounted there")));
    }
    if found.mode() & 0o700 != 0o700 {
        // If this is refused, the removal says so.
        let _ = fs::set_permissions(path, Permissions::from_mode(0o700));
    }
    for entry in files::list(path)?.found().into_iter().flatten() {
        remove(&path.join(entry.name), Some(found.dev()))?;
    }
    fs::remove_dir(path).map_err(|error| unwritable(path, &error))
}

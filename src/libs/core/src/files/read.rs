//! Reads files and folders.

use std::ffi::OsString;
use std::fs::{self, File, FileType, Metadata};
use std::io::{self, ErrorKind, Read};
use std::path::{Path, PathBuf};

use crate::{Answer, Fault, QueryError, encoding};

/// One name in a folder.
#[derive(Debug, Clone)]
pub struct Entry {
    /// The name, without its folder.
    pub name: OsString,
    /// What the name itself is. A link is not followed.
    pub kind: FileType,
}

/// What is at `path`, through any links.
pub fn metadata(path: &Path) -> Result<Answer<Metadata>, QueryError> {
    answer(path, fs::metadata(or_here(path)))
}

/// What is at `path`, which may itself be a link.
pub fn link_metadata(path: &Path) -> Result<Answer<Metadata>, QueryError> {
    answer(path, fs::symlink_metadata(or_here(path)))
}

/// Whether `path` leads to a regular file.
pub fn is_file(path: &Path) -> Result<bool, QueryError> {
    Ok(metadata(path)?.found().is_some_and(|found| found.is_file()))
}

/// Whether `path` leads to a folder.
pub fn is_folder(path: &Path) -> Result<bool, QueryError> {
    Ok(metadata(path)?.found().is_some_and(|found| found.is_dir()))
}

/// The absolute path without links.
pub fn real_path(path: &Path) -> Result<Answer<PathBuf>, QueryError> {
    answer(path, fs::canonicalize(or_here(path)))
}

/// What the link at `path` holds.
pub fn link_target(path: &Path) -> Result<Answer<PathBuf>, QueryError> {
    answer(path, fs::read_link(path))
}

/// Opens a regular file for reading. A pipe or device is an error: it could block, or never end.
pub fn open(path: &Path) -> Result<Answer<File>, QueryError> {
    answer(path, open_regular(path).map(|(file, _)| file))
}

/// A regular file of at most `most_mib` MiB. An empty file is found.
pub fn read(path: &Path, most_mib: u64) -> Result<Answer<Vec<u8>>, QueryError> {
    answer(path, read_regular(path, most_mib))
}

/// As [`read`], decoded by [`encoding::text`].
pub fn read_text(path: &Path, most_mib: u64) -> Result<Answer<String>, QueryError> {
    Ok(read(path, most_mib)?.map(|bytes| encoding::text(&bytes).into_owned()))
}

/// The entries of a folder, in no order. A folder with no entries is found.
pub fn list(folder: &Path) -> Result<Answer<Vec<Entry>>, QueryError> {
    let entries = match fs::read_dir(or_here(folder)) {
        Err(error) if error.kind() == ErrorKind::NotADirectory && metadata(folder)?.is_found() => {
            return Err(unreadable(folder, error));
        }
        opened => answer(folder, opened)?,
    };
    let Answer::Found(entries) = entries else { return Ok(Answer::Empty) };
    let mut found = Vec::new();
    for entry in entries {
        let entry = entry.map_err(|error| unreadable(folder, error))?;
        match entry.file_type() {
            Ok(kind) => found.push(Entry { name: entry.file_name(), kind }),
            // It was removed while the folder was being listed.
            Err(error) if error.kind() == ErrorKind::NotFound => {}
            Err(error) => return Err(unreadable(&entry.path(), error)),
        }
    }
    Ok(Answer::Found(found))
}

/// The error for a file that is there and cannot be used, such as one that does not parse.
pub fn unreadable(path: &Path, cause: impl ToString) -> QueryError {
    QueryError::new(or_here(path).display().to_string(), Fault::Inaccessible, cause.to_string())
}

impl<T> Answer<T> {
    /// For a file or folder that has to be there.
    pub fn or_missing(self, path: &Path) -> Result<T, QueryError> {
        self.found().ok_or_else(|| unreadable(path, "No such file or directory"))
    }
}

/// As [`read`], for a caller that tells one error from another.
pub fn read_regular(path: &Path, most_mib: u64) -> io::Result<Vec<u8>> {
    let (file, metadata) = open_regular(path)?;
    let most = most_mib << 20;
    let mut bytes = Vec::new();
    // The files of /proc and sysfs do not tell their size, and any file may grow.
    if metadata.len() <= most {
        bytes.reserve(metadata.len() as usize + 1);
        if file.take(most + 1).read_to_end(&mut bytes)? as u64 <= most {
            return Ok(bytes);
        }
    }
    Err(io::Error::other(format!("it is larger than {most_mib} MiB")))
}

fn open_regular(path: &Path) -> io::Result<(File, Metadata)> {
    let file = without_blocking().read(true).open(path)?;
    match file.metadata()? {
        metadata if metadata.is_file() => Ok((file, metadata)),
        _ => Err(io::Error::other("it is not a regular file")),
    }
}

/// Opening a FIFO otherwise waits for its other end. Regular files ignore the flag.
pub fn without_blocking() -> fs::OpenOptions {
    #[cfg_attr(not(unix), expect(unused_mut))]
    let mut options = File::options();
    #[cfg(unix)]
    std::os::unix::fs::OpenOptionsExt::custom_flags(&mut options, libc::O_NONBLOCK);
    options
}

fn answer<T>(path: &Path, result: io::Result<T>) -> Result<Answer<T>, QueryError> {
    match result {
        Ok(found) => Ok(Answer::Found(found)),
        Err(error) if is_absent(&error) => match dead_link(path) {
            Some(problem) => Err(unreadable(path, problem)),
            None => Ok(Answer::Empty),
        },
        Err(error) => Err(unreadable(path, error)),
    }
}

/// A name below a regular file is as surely absent as any other.
fn is_absent(error: &io::Error) -> bool {
    matches!(error.kind(), ErrorKind::NotFound | ErrorKind::NotADirectory)
}

/// The system says "no such file" for a link that leads nowhere too, in any part of the path.
fn dead_link(path: &Path) -> Option<String> {
    // A closing slash would make the system follow the link.
    let path: PathBuf = path.components().collect();
    let last_there = path.ancestors().find(|part| fs::symlink_metadata(part).is_ok())?;
    let target = fs::read_link(last_there).ok().filter(|_| fs::metadata(last_there).is_err())?;
    Some(format!(
        "{} is a link to {}, which does not exist",
        last_there.display(),
        target.display()
    ))
}

pub(super) fn or_here(path: &Path) -> &Path {
    if path.as_os_str().is_empty() { Path::new(".") } else { path }
}

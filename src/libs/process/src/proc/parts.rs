//! The parts of another process's folder in /proc.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::{fs, io};

use ci_guards_core::{QueryError, files};
use procfs_core::FromBufRead;
use procfs_core::process::Status;
use rustix::io::Errno;

use super::process::Process;

/// A part of a process's folder in /proc.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Sight<T> {
    /// The part was read.
    Seen(T),
    /// The process is another user's.
    Refused,
    /// The process has ended.
    Gone,
}

impl<T> Sight<T> {
    /// The part, for a caller to whom a refused part and a missing one are the same.
    pub fn seen(self) -> Option<T> {
        if let Self::Seen(part) = self { Some(part) } else { None }
    }
}

/// Whether it is the process that a GitHub runner or an Azure agent starts for each job.
pub fn is_worker(process: &Process) -> bool {
    ci_guards_ci::Platform::KNOWN.iter().any(|known| known.worker_name() == Some(&process.name))
}

/// A file of the process, such as `environ`. That read can hang if the process is stuck in a driver.
#[expect(clippy::disallowed_methods, reason = "a refusal is an answer here")]
pub fn read(process: &Process, file: &str) -> Result<Sight<Vec<u8>>, QueryError> {
    let path = folder(process)?.join(file);
    sight(&path, fs::read(&path))
}

/// The target of one of its links, such as `exe` or `fd/0`.
#[expect(clippy::disallowed_methods, reason = "a refusal is an answer here")]
pub fn link(process: &Process, name: &str) -> Result<Sight<PathBuf>, QueryError> {
    let path = folder(process)?.join(name);
    sight(&path, fs::read_link(&path))
}

/// The links in /proc to its working folder and its open files, each with its target.
#[expect(clippy::disallowed_methods, reason = "a refusal is an answer here")]
pub fn open_files(process: &Process) -> Result<Sight<Vec<[PathBuf; 2]>>, QueryError> {
    let folder = folder(process)?;
    let list = || {
        let mut links = vec![folder.join("cwd")];
        for entry in fs::read_dir(folder.join("fd"))? {
            links.push(entry?.path());
        }
        let mut open = Vec::new();
        for link in links {
            match fs::read_link(&link) {
                // It was closed meanwhile.
                Err(error) if error.kind() == io::ErrorKind::NotFound => {}
                target => open.push([link, target?]),
            }
        }
        Ok(open)
    };
    sight(&folder, list())
}

/// The value of a variable in the content of `environ`. An empty one counts as unset.
pub fn variable<'a>(environ: &'a [u8], name: &str) -> Option<&'a OsStr> {
    let mut entries = environ.split(|byte| *byte == 0);
    let value =
        entries.find_map(|entry| entry.strip_prefix(name.as_bytes())?.strip_prefix(b"="))?;
    (!value.is_empty()).then(|| OsStr::from_bytes(value))
}

/// The real user id of the process, if it can be seen.
pub fn user_id(process: &Process) -> Result<Option<u32>, QueryError> {
    let parse = |bytes: Vec<u8>| Status::from_buf_read(String::from_utf8_lossy(&bytes).as_bytes());
    let status = read(process, "status")?.seen().map(parse).transpose();
    let unreadable = |error| files::unreadable(format!("/proc/{}", process.pid).as_ref(), error);
    Ok(status.map_err(unreadable)?.map(|status| status.ruid))
}

/// Once the main thread has exited, only the other threads' folders have content.
fn folder(process: &Process) -> Result<PathBuf, QueryError> {
    let (pid, own) = (process.pid.to_string(), PathBuf::from(format!("/proc/{}", process.pid)));
    if process.state != 'Z' {
        return Ok(own);
    }
    let mut threads = files::list(&own.join("task"))?.found().into_iter().flatten();
    Ok(threads
        .find(|thread| thread.name != *pid)
        .map_or(own.clone(), |thread| own.join("task").join(thread.name)))
}

fn sight<T>(path: &Path, result: io::Result<T>) -> Result<Sight<T>, QueryError> {
    result.map(Sight::Seen).or_else(|error| match Errno::from_io_error(&error) {
        Some(Errno::NOENT | Errno::SRCH) => Ok(Sight::Gone),
        Some(Errno::ACCESS | Errno::PERM) => Ok(Sight::Refused),
        _ => Err(files::unreadable(path, error)),
    })
}

//! File locks by `flock`, which scripts and other users' runners can share.

use std::fs::{File, TryLockError};
use std::io::{self, ErrorKind};
use std::ops::ControlFlow;
use std::path::Path;
use std::time::{Duration, Instant};

use ci_guards_core::Halt;
use ci_guards_core::files::{unreadable, without_blocking};

use crate::Step;

const POLL: Duration = Duration::from_millis(100);

/// How a wait for a lock ended. Each holds the open lock file.
#[derive(Debug)]
pub enum Locked {
    /// The lock is held until the file is closed.
    Ours(File),
    /// The caller chose not to wait.
    Declined(File),
    /// Another process still held the lock at the deadline.
    TimedOut(File),
}

/// Waits for the lock at `path`, which is made if need be. `when_held` is called each time that
/// another process has it, and may end the wait.
pub fn take(
    path: &Path,
    timeout: Duration,
    step: &Step,
    mut when_held: impl FnMut(&File) -> ControlFlow<()>,
) -> Result<Locked, Halt> {
    let started = Instant::now();
    loop {
        let file = open_or_make(path).map_err(|error| unreadable(path, error))?;
        match file.try_lock() {
            Ok(()) if is_still_at(&file, path)? => return Ok(Locked::Ours(file)),
            Ok(()) => {}
            Err(TryLockError::Error(error)) => return Err(unreadable(path, error).into()),
            Err(TryLockError::WouldBlock) if when_held(&file).is_break() => {
                return Ok(Locked::Declined(file));
            }
            Err(TryLockError::WouldBlock) => {}
        }
        if started.elapsed() >= timeout {
            return Ok(Locked::TimedOut(file));
        }
        step.sleep(POLL)?;
    }
}

/// Opens or makes a lock file. `flock` needs no write access, so another user's file serves too.
fn open_or_make(path: &Path) -> io::Result<File> {
    let open = |write| without_blocking().read(true).write(write).open(path);
    match open(true) {
        Err(error) if error.kind() == ErrorKind::NotFound => {}
        opened => return opened.or_else(|_| open(false)),
    }
    match without_blocking().read(true).write(true).create_new(true).open(path) {
        Err(error) if error.kind() == ErrorKind::AlreadyExists => open(false),
        made => {
            let file = made?;
            // Other users' runners must be able to open it, whatever this one's umask is.
            #[cfg(unix)]
            file.set_permissions(std::os::unix::fs::PermissionsExt::from_mode(0o644))?;
            Ok(file)
        }
    }
}

/// The last holder may have removed the file, and a lock on that excludes nobody.
#[cfg(unix)]
fn is_still_at(file: &File, path: &Path) -> Result<bool, ci_guards_core::QueryError> {
    use std::os::unix::fs::MetadataExt;
    let held = file.metadata().map_err(|error| unreadable(path, error))?;
    let now = ci_guards_core::files::metadata(path)?.found();
    Ok(now.is_some_and(|now| (now.dev(), now.ino()) == (held.dev(), held.ino())))
}

/// Windows removes no file that is open.
#[cfg(not(unix))]
fn is_still_at(_: &File, _: &Path) -> Result<bool, ci_guards_core::QueryError> {
    Ok(true)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_lock_is_held_until_it_is_given_back() {
        let (root, step) = (tempfile::tempdir().unwrap(), Step::for_test());
        let take = |flow| take(&root.path().join("lock"), Duration::ZERO, &step, |_| flow).unwrap();
        let Locked::Ours(first) = take(ControlFlow::Continue(())) else {
            panic!("nobody holds it")
        };
        assert!(matches!(take(ControlFlow::Continue(())), Locked::TimedOut(_)));
        assert!(matches!(take(ControlFlow::Break(())), Locked::Declined(_)));
        first.unlock().unwrap();
        assert!(matches!(take(ControlFlow::Continue(())), Locked::Ours(_)));
    }
}

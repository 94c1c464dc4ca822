//! Who holds a lease. This only feeds messages, so errors are ignored.

#![expect(clippy::disallowed_methods, reason = "no decision rests on these reads")]

use std::fs::File;
use std::os::unix::fs::{FileExt, MetadataExt};

use ci_guards_ci::Platform;
use ci_guards_process::proc::Process;
use procfs_core::{LockType, Locks};

const MARK: &str = "ci-guards lease: ";

/// Writes the holder's name into the file, unless the file holds anything else.
pub(super) fn sign(file: &File, phase: &str) {
    unsign(file);
    if file.metadata().is_ok_and(|file| file.is_file() && file.len() == 0) {
        let job = Platform::KNOWN
            .iter()
            .flat_map(|known| known.job_titles())
            .map(|title| format!(", {title}"));
        let _ = file.write_all_at(
            format!("{MARK}phase {phase}{}\n", job.collect::<String>()).as_bytes(),
            0,
        );
    }
}

pub(super) fn unsign(file: &File) {
    if signature(file).is_some() {
        let _ = file.set_len(0);
    }
}

pub(super) fn describe(file: &File) -> String {
    let process = holding_process(file);
    // A holder that was killed left its name behind, and the next one may be a script.
    let is_guard = process.as_ref().is_none_or(|process| process.name.starts_with("run-phase"));
    match (signature(file).filter(|_| is_guard), process) {
        (Some(name), Some(process)) => format!("{process}: {name}"),
        (Some(name), None) => format!("a process last recorded as {name}"),
        (None, Some(process)) => process.to_string(),
        (None, None) => "a process that left no name, and that cannot be seen from here".to_owned(),
    }
}

fn signature(file: &File) -> Option<String> {
    let mut buffer = [0; 1024];
    let is_regular = file.metadata().is_ok_and(|file| file.is_file());
    let length = if is_regular { file.read_at(&mut buffer, 0).unwrap_or(0) } else { 0 };
    Some(String::from_utf8_lossy(&buffer[..length]).strip_prefix(MARK)?.trim().to_owned())
}

fn holding_process(file: &File) -> Option<Process> {
    let file = file.metadata().ok()?;
    let Locks(locks) = crate::procfs::read("/proc/locks".as_ref()).ok()?.found()?;
    // A holder is listed before those that wait for it.
    let lock = locks.into_iter().find(|lock| {
        lock.lock_type == LockType::FLock
            && (rustix::fs::makedev(lock.devmaj, lock.devmin), lock.inode)
                == (file.dev(), file.ino())
    })?;
    Process::find(lock.pid?.cast_unsigned())
}

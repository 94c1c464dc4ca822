//! When a file came onto this machine, which tells a job's own results from an earlier job's.

use std::fs::Metadata;
use std::os::unix::fs::MetadataExt;
use std::time::{Duration, SystemTime};

/// When this content came onto the disk. A download or `tar` may keep an old mtime, but makes a
/// new file. `chmod`, `chown` and `mv` renew only the ctime, which no program can set.
pub fn arrived(file: &Metadata) -> SystemTime {
    let since_epoch = Duration::new(file.ctime().max(0) as u64, file.ctime_nsec() as u32);
    let changed = SystemTime::UNIX_EPOCH + since_epoch;
    match (file.created(), file.modified()) {
        (Ok(born), Ok(modified)) => born.max(modified).min(changed),
        // Not every disk keeps birth times.
        _ => changed,
    }
}

//! When a file was made.

use std::path::Path;
use std::time::SystemTime;

/// `None` if the disk or the kernel does not tell. With musl, the standard library never asks.
#[cfg(target_os = "linux")]
pub(crate) fn of(path: &Path) -> Option<SystemTime> {
    use rustix::fs::{AtFlags, CWD, StatxFlags, statx};
    let Ok(file) = statx(CWD, path, AtFlags::empty(), StatxFlags::BTIME) else { return None };
    let (seconds, nanos) = (file.stx_btime.tv_sec, file.stx_btime.tv_nsec);
    (file.stx_mask & StatxFlags::BTIME.bits() != 0 && seconds > 0)
        .then(|| SystemTime::UNIX_EPOCH + std::time::Duration::new(seconds.cast_unsigned(), nanos))
}

/// `None` if the disk does not tell.
#[cfg(not(target_os = "linux"))]
#[expect(clippy::disallowed_methods, reason = "the callers have other times")]
pub(crate) fn of(path: &Path) -> Option<SystemTime> {
    path.metadata().and_then(|file| file.created()).ok()
}

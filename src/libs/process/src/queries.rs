//! The children that are no part of a wrapped command.

use std::sync::{Mutex, MutexGuard, PoisonError};

/// The pids of the queries under way. They are no part of a wrapped command's process tree.
pub(crate) fn queries() -> MutexGuard<'static, Vec<u32>> {
    static QUERIES: Mutex<Vec<u32>> = Mutex::new(Vec::new());
    QUERIES.lock().unwrap_or_else(PoisonError::into_inner)
}

/// The pids of the workers, which can outlast any command. To hold both locks, take [`queries`] first.
#[cfg(target_os = "linux")]
pub(crate) fn workers() -> MutexGuard<'static, Vec<u32>> {
    static WORKERS: Mutex<Vec<u32>> = Mutex::new(Vec::new());
    WORKERS.lock().unwrap_or_else(PoisonError::into_inner)
}

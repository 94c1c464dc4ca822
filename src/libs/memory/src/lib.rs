//! The kernel's OOM counters and memory limits, for cgroup v1 and v2. A file that is missing or
//! cannot be read is unknown, never zero.

mod cgroup;
mod counters;

use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, PoisonError};

use ci_guards_core::QueryError;
use ci_guards_machine::procfs;
use procfs_core::process::Status;

use cgroup::Cgroup;
use counters::{Reading, value};

/// The memory controller of this process, and the machine's memory.
#[derive(Debug, Clone)]
pub struct Kernel {
    proc: PathBuf,
    cgroup: Result<Option<Cgroup>, QueryError>,
    first_failure: Arc<Mutex<Option<QueryError>>>,
}

/// A reading of the OOM kill counters. They never reset, so two readings are compared.
#[derive(Debug, Clone, Copy, Default)]
pub struct Kills {
    own: Option<u64>,
    host: Option<u64>,
}

/// Whether the OOM killer acted between two readings.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
pub enum Oom {
    /// This many processes were killed in the guard's own cgroup.
    Killed(u64),
    /// Somewhere on the host: in a container of the command's, or in another job.
    Elsewhere,
    /// No readable counter rose.
    #[default]
    None,
    /// No counter could be read.
    Unknown,
}

impl Kills {
    /// What the OOM killer did between `before` and this reading.
    pub fn since(self, before: Self) -> Oom {
        let rise = |now: Option<u64>, before: Option<u64>| Some(now?.saturating_sub(before?));
        match (rise(self.own, before.own), rise(self.host, before.host)) {
            (Some(kills @ 1..), _) => Oom::Killed(kills),
            (_, Some(1..)) => Oom::Elsewhere,
            (None, None) => Oom::Unknown,
            _ => Oom::None,
        }
    }
}

impl Kernel {
    /// `proc` is where procfs is mounted.
    pub fn new(proc: &Path) -> Self {
        Self { proc: proc.to_owned(), cgroup: Cgroup::find(proc), first_failure: Arc::default() }
    }

    /// The OOM kills so far.
    pub fn kills(&self) -> Kills {
        let host = value(&self.proc.join("vmstat"), "oom_kill");
        Kills { own: self.or_unknown(self.of_cgroup(Cgroup::kills)), host: self.or_unknown(host) }
    }

    /// The lower of the cgroup's limit and the machine's memory, in bytes.
    pub fn memory_limit(&self) -> Result<Option<u64>, QueryError> {
        self.lower(Cgroup::memory_limit, "MemTotal:")
    }

    /// As [`Self::memory_limit`], with a failure kept for [`Self::take_failure`].
    pub fn limit_bytes(&self) -> Option<u64> {
        self.or_unknown(self.memory_limit())
    }

    /// How much swap this process may use.
    pub fn swap_limit_bytes(&self) -> Option<u64> {
        self.or_unknown(self.lower(Cgroup::swap_limit, "SwapTotal:"))
    }

    /// How much of a process is in swap.
    #[expect(clippy::disallowed_methods, reason = "the read fails whenever a process just ended")]
    pub fn swap_of(&self, pid: u32) -> Option<u64> {
        let status = procfs::read::<Status>(&self.proc.join(format!("{pid}/status")));
        Some(status.ok()?.found()?.vmswap? * 1024)
    }

    /// The first failed read that has made a value unknown.
    pub fn take_failure(&self) -> Option<QueryError> {
        self.first_failure.lock().unwrap_or_else(PoisonError::into_inner).take()
    }

    fn or_unknown(&self, reading: Reading) -> Option<u64> {
        reading.unwrap_or_else(|error| {
            self.first_failure.lock().unwrap_or_else(PoisonError::into_inner).get_or_insert(error);
            None
        })
    }

    fn of_cgroup(&self, read: fn(&Cgroup) -> Reading) -> Reading {
        self.cgroup.as_ref().map_err(Clone::clone)?.as_ref().map_or(Ok(None), read)
    }

    fn lower(&self, own: fn(&Cgroup) -> Reading, machine: &str) -> Reading {
        let kibibytes = value(&self.proc.join("meminfo"), machine)?;
        Ok(self.of_cgroup(own)?.into_iter().chain(kibibytes.map(|n| n.saturating_mul(1024))).min())
    }
}

#[cfg(test)]
mod tests;

//! A process of this machine, as /proc shows it.

use std::collections::HashMap;
use std::path::Path;
use std::{fmt, io};

use ci_guards_core::{Answer, QueryError, files, text};
use procfs_core::FromRead;
use procfs_core::process::Stat;
use rustix::io::Errno;
use rustix::process::Signal;

/// A snapshot of one process.
#[derive(Debug, Clone, Default, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
pub struct Process {
    /// Its process id.
    pub pid: u32,
    /// The kernel's name for it.
    pub name: String,
    /// Its resident memory.
    pub rss_bytes: u64,
    /// Its process group.
    pub group: u32,
    /// The letter that `ps` shows.
    pub state: char,
    parent: u32,
    /// With the pid, this tells a process from a later one.
    start_ticks: u64,
    ignored_signals: u64,
}

impl Process {
    /// Empty for a process that has ended, or that `hidepid` hides.
    pub fn read(pid: u32) -> Result<Answer<Self>, QueryError> {
        let path = format!("/proc/{pid}/stat");
        let is_out_of_sight = |error: &io::Error| {
            matches!(
                Errno::from_io_error(error),
                Some(Errno::NOENT | Errno::SRCH | Errno::PERM | Errno::ACCESS)
            )
        };
        let stat = match files::read_regular(path.as_ref(), 1) {
            Err(error) if is_out_of_sight(&error) => return Ok(Answer::Empty),
            stat => stat.map_err(|error| files::unreadable(path.as_ref(), error))?,
        };
        Stat::from_read(&stat[..])
            .map(Self::of)
            .map_err(|error| files::unreadable(path.as_ref(), error))
    }

    /// As [`Self::read`], for a caller that only describes the process.
    #[expect(clippy::disallowed_methods, reason = "a failure only leaves less to say")]
    pub fn find(pid: u32) -> Option<Self> {
        Self::read(pid).ok()?.found()
    }

    /// Every living process that this user may see.
    pub fn all() -> Result<Vec<Self>, QueryError> {
        let proc = Path::new("/proc");
        let mut all = Vec::new();
        for entry in files::list(proc)?.or_missing(proc)? {
            if let Some(pid) = entry.name.to_str().and_then(text::number) {
                all.extend(Self::read(pid)?.found());
            }
        }
        // It is then not mounted, or belongs to another pid namespace.
        if files::link_target(&proc.join("self"))?.found()
            != Some(std::process::id().to_string().into())
        {
            return Err(files::unreadable(proc, "it does not show this process"));
        }
        Ok(all)
    }

    /// Its parent, if that can be read.
    pub fn parent(&self) -> Option<Self> {
        Self::find(self.parent)
    }

    /// The pid of its parent.
    pub fn parent_pid(&self) -> u32 {
        self.parent
    }

    /// When it started, in clock ticks since the boot.
    pub fn start_ticks(&self) -> u64 {
        self.start_ticks
    }

    /// Whether both are the same process, and not two that had the same pid.
    pub fn is_same(&self, other: &Self) -> bool {
        (self.pid, self.start_ticks) == (other.pid, other.start_ticks)
    }

    /// Those of `all` that descend from one of `roots`, parents first.
    pub fn below(all: Vec<Self>, roots: &[u32]) -> Vec<Self> {
        let mut children: HashMap<u32, Vec<Self>> = HashMap::new();
        all.into_iter().for_each(|one| children.entry(one.parent).or_default().push(one));
        let mut found: Vec<_> =
            roots.iter().filter_map(|root| children.remove(root)).flatten().collect();
        let mut next = 0;
        while let Some(pid) = found.get(next).map(|parent| parent.pid) {
            found.extend(children.remove(&pid).unwrap_or_default());
            next += 1;
        }
        found
    }

    /// One that is known to exist, and that /proc does not show. Its pid may be unknown, and 0.
    pub(crate) fn hidden(pid: u32, name: &str) -> Self {
        Self { pid, name: name.to_owned(), group: pid, state: '?', ..Self::default() }
    }

    /// The process as it is now, or `None` if it has ended.
    pub(super) fn now(&self) -> Result<Option<Self>, QueryError> {
        Ok(Self::read(self.pid)?.found().filter(|now| now.is_same(self)))
    }

    pub(super) fn ignores(&self, signal: Signal) -> bool {
        self.ignored_signals & 1 << (signal.as_raw() - 1) != 0
    }

    fn of(stat: Stat) -> Answer<Self> {
        // A main thread that has exited shows as a zombie while the other threads run.
        let has_ended = matches!(stat.state, 'Z' | 'X') && stat.num_threads <= 1;
        // The kernel prints -1 for the group of a process that is being released.
        if has_ended || stat.pgrp == -1 {
            return Answer::Empty;
        }
        Answer::Found(Self {
            pid: stat.pid.cast_unsigned(),
            name: stat.comm,
            rss_bytes: stat.rss * rustix::param::page_size() as u64,
            group: stat.pgrp.cast_unsigned(),
            state: stat.state,
            parent: stat.ppid.cast_unsigned(),
            start_ticks: stat.starttime,
            ignored_signals: stat.sigignore,
        })
    }
}

/// Shows no arguments: they may hold another job's secrets.
impl fmt::Display for Process {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let stuck = if self.state == 'D' { ", stuck in the kernel" } else { "" };
        f.write_str(&text::line(&self.name))?;
        if self.pid == 0 { Ok(()) } else { write!(f, " (pid {}{stuck})", self.pid) }
    }
}

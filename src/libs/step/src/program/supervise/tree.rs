//! Every process that a command started. The guard adopts orphans, so none can leave the tree by
//! forking twice or starting a session.

use std::collections::HashMap;
use std::os::unix::process::ExitStatusExt;
use std::process::ExitStatus;
use std::{fmt, fs};

use rustix::io::Errno;
use rustix::process::{self, Pid, Signal, WaitId, WaitIdOptions};

use super::Exit;
use crate::program::queries;
use crate::{Step, text};

#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct Process {
    pub pid: u32,
    pub name: String,
    pub rss_bytes: u64,
    parent: u32,
    /// With the pid, this tells a process from a later one.
    start_ticks: u64,
    state: char,
}

impl Process {
    /// `None` for a process that has ended or is hidden.
    pub fn find(pid: u32) -> Option<Self> {
        let Ok(stat) = fs::read(format!("/proc/{pid}/stat")) else { return None };
        let stat = String::from_utf8_lossy(&stat);
        // The name can hold anything, brackets too.
        let (name, rest) = stat.split_once('(')?.1.rsplit_once(") ")?;
        let fields: Vec<_> = rest.split(' ').collect();
        let number = |field: usize| text::number::<u64>(fields.get(field - 3)?);
        let state = rest.chars().next()?;
        // A main thread that has exited shows as a zombie while the other threads run.
        (!matches!(state, 'Z' | 'X') || number(20)? > 1).then_some(Self {
            pid,
            name: name.to_owned(),
            rss_bytes: number(24)? * rustix::param::page_size() as u64,
            parent: number(4)? as u32,
            start_ticks: number(22)?,
            state,
        })
    }

    pub fn parent(&self) -> Option<Self> {
        Self::find(self.parent)
    }

    pub fn is_same(&self, other: &Self) -> bool {
        (self.pid, self.start_ticks) == (other.pid, other.start_ticks)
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

#[derive(Debug, Default)]
pub struct Tree {
    root: u32,
    /// The guard's descendants from before the command, which are none of its business.
    earlier: Vec<Process>,
    exit: Option<Exit>,
    largest_rss_bytes: u64,
}

impl Tree {
    pub(super) fn adopt_orphans(step: &Step) -> Self {
        // qemu's user mode refuses this, as in a container for another architecture.
        if let Err(error) = process::set_child_subreaper(Some(process::getpid())) {
            step.warn(&format!("this system lets the guard adopt no orphans ({error}), so a process that outlives its parent is not ended"));
        }
        let mut tree = Self::default();
        if has_children() {
            tree.earlier = tree.members();
        }
        tree
    }

    pub(super) fn set_root(&mut self, pid: u32) {
        self.root = pid;
    }

    pub(super) fn exit(&self) -> Option<Exit> {
        self.exit
    }

    pub(super) fn largest_rss_bytes(&self) -> u64 {
        self.largest_rss_bytes
    }

    /// The living processes, parents first.
    pub fn members(&self) -> Vec<Process> {
        let queries = queries();
        let mut children: HashMap<u32, Vec<Process>> = HashMap::new();
        // An entry that cannot be read belongs to a process that has just ended.
        for entry in fs::read_dir("/proc").into_iter().flatten().flatten() {
            if let Ok(pid) = entry.file_name().to_string_lossy().parse()
                && let Some(found) = Process::find(pid)
                && !queries.contains(&pid)
                && !self.earlier.iter().any(|earlier| earlier.is_same(&found))
            {
                children.entry(found.parent).or_default().push(found);
            }
        }
        let mut members = children.remove(&std::process::id()).unwrap_or_default();
        let mut next = 0;
        while let Some(pid) = members.get(next).map(|member| member.pid) {
            members.extend(children.remove(&pid).unwrap_or_default());
            next += 1;
        }
        // `hidepid` hides what sudo runs, and /proc may be missing. The kernel still tells of children.
        let hidden = |pid, name: &str| Process {
            pid,
            name: name.to_owned(),
            rss_bytes: 0,
            parent: 0,
            start_ticks: 0,
            state: '?',
        };
        if self.root != 0 && self.exit.is_none() && !members.iter().any(|m| m.pid == self.root) {
            members.push(hidden(self.root, "the command"));
        } else if self.exit.is_some()
            && members.is_empty()
            && self.earlier.is_empty()
            && queries.is_empty()
            && has_children()
        {
            members.push(hidden(0, "a process that /proc does not show"));
        }
        members
    }

    pub(super) fn is_empty(&self) -> bool {
        self.exit.is_some()
            && (!has_children() || queries().is_empty() && self.members().is_empty())
    }

    pub(super) fn signal(&self, signal: Signal) {
        for member in self.members() {
            if let Some(pid) = Pid::from_raw(member.pid.cast_signed()) {
                // A refusal shows later, as a survivor.
                let _ = process::kill_process(pid, signal);
                if member.state == 'T' {
                    let _ = process::kill_process(pid, Signal::CONT);
                }
            }
        }
    }

    /// Collects the command and the adopted orphans, which would otherwise linger as zombies.
    pub(super) fn reap(&mut self) {
        let queries = queries();
        // A query's exit status belongs to whoever asked.
        let wanted = if queries.is_empty() { -1 } else { self.root.cast_signed() };
        while let Some((pid, status, rss_bytes)) = wait_without_blocking(wanted) {
            self.largest_rss_bytes = self.largest_rss_bytes.max(rss_bytes);
            if pid == self.root && self.exit.is_none() {
                self.exit = status.code().map(Exit::Code).or(status.signal().map(Exit::Signal));
            }
        }
    }
}

fn has_children() -> bool {
    let peek = WaitIdOptions::EXITED | WaitIdOptions::NOHANG | WaitIdOptions::NOWAIT;
    !matches!(process::waitid(WaitId::All, peek), Err(Errno::CHILD))
}

#[expect(unsafe_code, reason = "only wait4 gives a child's peak memory, and rustix lacks it")]
fn wait_without_blocking(pid: i32) -> Option<(u32, ExitStatus, u64)> {
    let mut status = 0;
    // SAFETY: `rusage` is plain numbers, for which zero is valid, and both pointers outlive the call.
    let (ended, usage) = unsafe {
        let mut usage: libc::rusage = std::mem::zeroed();
        (libc::wait4(pid, &mut status, libc::WNOHANG, &mut usage), usage)
    };
    (ended > 0).then(|| {
        (ended.cast_unsigned(), ExitStatus::from_raw(status), usage.ru_maxrss as u64 * 1024)
    })
}

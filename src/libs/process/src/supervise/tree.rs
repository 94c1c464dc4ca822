//! Every process that a command started. The guard adopts orphans, so none can leave the tree by
//! forking twice or starting a session.

use std::convert::Infallible;
use std::os::unix::process::ExitStatusExt;
use std::process::ExitStatus;
use std::sync::OnceLock;
use std::time::Duration;

use ci_guards_core::QueryError;
use ci_guards_step::{Step, TICK};
use rustix::io::Errno;
use rustix::process::{self, Pid, Signal, WaitId, WaitIdOptions};

use crate::proc::Process;
use crate::proc::ending::{self, Targets};
use crate::queries::{queries, workers};

/// How a process ended.
#[derive(Debug, Clone, Copy, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
pub enum Exit {
    /// It exited with this code.
    Code(i32),
    /// This signal killed it.
    Signal(i32),
}

/// A command and all of its descendants.
#[derive(Debug, Default)]
pub struct Tree {
    root: u32,
    /// The command's process group, unless it shares the guard's.
    group: Option<Pid>,
    /// Why /proc could not be listed, the first time that it could not.
    blindness: OnceLock<QueryError>,
    /// The guard's descendants from before the command, which are none of its business.
    earlier: Vec<Process>,
    exit: Option<Exit>,
    largest_rss_bytes: u64,
}

impl Tree {
    pub(super) fn adopt_orphans(step: &Step) -> Self {
        // qemu's user mode refuses this, as in a container for another architecture.
        if let Err(error) = process::set_child_subreaper(Some(process::getpid())) {
            step.warn(&format!("this system does not let the guard adopt orphaned processes ({error}), so a process that outlives its parent is not ended"));
        }
        let mut tree = Self::default();
        if has_children() {
            tree.earlier = tree.members();
        }
        tree
    }

    pub(super) fn set_root(&mut self, pid: u32, leads_group: bool) {
        self.root = pid;
        self.group = Pid::from_raw(pid.cast_signed()).filter(|_| leads_group);
    }

    pub(super) fn blindness(&self) -> Option<&QueryError> {
        self.blindness.get()
    }

    pub(super) fn exit(&self) -> Option<Exit> {
        self.exit
    }

    pub(super) fn largest_rss_bytes(&self) -> u64 {
        self.largest_rss_bytes
    }

    /// The living processes, parents first.
    pub fn members(&self) -> Vec<Process> {
        let (queries, workers) = (queries(), workers());
        let outsiders = [&queries[..], &workers[..]].concat();
        let mut all = Process::all().unwrap_or_else(|error| {
            self.blindness.get_or_init(|| error);
            Vec::new()
        });
        all.retain(|one| {
            !outsiders.contains(&one.pid) && !self.earlier.iter().any(|old| old.is_same(one))
        });
        let mut members = Process::below(all, &[std::process::id()]);
        // `hidepid` hides what sudo runs, and /proc may be missing. The kernel still tells of children.
        let has_unseen = || {
            self.earlier.is_empty() && outsiders.is_empty() && has_children()
                || self.blindness().is_some() && self.group.is_some_and(has_members)
        };
        if self.root != 0 && self.exit.is_none() && !members.iter().any(|m| m.pid == self.root) {
            members.push(Process::hidden(self.root, "the command"));
        } else if self.exit.is_some() && members.is_empty() && has_unseen() {
            members.push(Process::hidden(0, "a process that /proc does not show"));
        }
        members
    }

    pub(super) fn is_empty(&self) -> bool {
        self.exit.is_some()
            && (!has_children() || queries().is_empty() && self.members().is_empty())
    }

    /// Signals each process once. A refusal shows later, as a survivor.
    pub(super) fn signal(&self, signal: Signal) {
        let members = self.members();
        // The group needs no /proc. An empty one is left alone, since its number may be reused.
        let group =
            self.group.filter(|_| members.iter().any(|m| [0, self.root].contains(&m.group)));
        if let Some(group) = group {
            let _ = process::kill_process_group(group, signal);
            let _ = process::kill_process_group(group, Signal::CONT);
        }
        for member in members.iter().filter(|member| group.is_none() || member.group != self.root) {
            if let Some(pid) = Pid::from_raw(member.pid.cast_signed()) {
                let _ = process::kill_process(pid, signal);
                if member.state == 'T' {
                    let _ = process::kill_process(pid, Signal::CONT);
                }
            }
        }
    }

    /// Kills every member at once, and waits a moment for them to die.
    pub(super) fn kill_all(&self) {
        let Ok(()) = ending::in_stages(&mut Doomed(self), Signal::KILL);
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

struct Doomed<'a>(&'a Tree);

impl Targets for Doomed<'_> {
    type Error = Infallible;

    fn send(&mut self, signal: Signal) -> Result<(), Infallible> {
        self.0.signal(signal);
        Ok(())
    }

    fn is_awaited(&mut self, _: Signal) -> Result<bool, Infallible> {
        Ok(!self.0.members().is_empty())
    }

    fn patience(&self, _: Signal, _: Duration) -> Duration {
        Duration::from_secs(2)
    }

    fn pause(&mut self) -> Result<(), Infallible> {
        std::thread::sleep(TICK);
        Ok(())
    }
}

fn has_members(group: Pid) -> bool {
    process::test_kill_process_group(group) != Err(Errno::SRCH)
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

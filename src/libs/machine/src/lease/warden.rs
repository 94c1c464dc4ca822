//! Ends the command of a guard that is killed while it holds a lease. The warden is this program
//! again, with a pipe from the guard as its stdin and the lease as its stdout.

use std::collections::BTreeSet;
use std::fs::File;
use std::io::{self, BufRead, PipeWriter, Write};
use std::os::fd::OwnedFd;
use std::process::ExitCode;
use std::sync::Arc;
use std::time::Duration;
use std::{env, thread};

use ci_guards_core::{Answer, QueryError, files, text};
use ci_guards_process::Program;
use ci_guards_process::proc::Process;
use rustix::fs::{FlockOperation, flock};
use rustix::process::{Pid, Signal, kill_process, kill_process_group};

const FLAG: &str = "--serve-warden";
const DISMISSAL: &str = "dismissed";

pub(super) struct Warden {
    /// Takes the pid of each command while it runs.
    pub(super) pipe: Arc<PipeWriter>,
    /// In a command's environment, this finds the processes that have left its group.
    pub(super) token: String,
}

impl Warden {
    pub(super) fn start(lease: &File) -> io::Result<Self> {
        let (reader, writer) = io::pipe()?;
        let token = format!("holder-{:032x}", fastrand::u128(..));
        let warden = Program::new(env::current_exe()?).args([FLAG, &token]);
        warden
            .detach(OwnedFd::from(reader).into(), lease.try_clone()?)
            .map_err(|error| io::Error::other(error.said))?;
        Ok(Self { pipe: Arc::new(writer), token })
    }
}

impl Drop for Warden {
    fn drop(&mut self) {
        // It fails only if the warden has gone already.
        let _ = writeln!(&*self.pipe, "{DISMISSAL}");
    }
}

/// Runs the warden, if this process was started as one.
pub(super) fn serve() -> Option<ExitCode> {
    let mut arguments = env::args_os().skip(1);
    arguments.next().filter(|flag| flag == FLAG)?;
    let token = arguments.next()?;
    let mut command = 0;
    for line in io::stdin().lock().lines() {
        match line {
            Ok(line) if line != DISMISSAL => command = text::number(&line).unwrap_or(0),
            _ => return Some(ExitCode::SUCCESS),
        }
    }
    // The commands share the lock, so it lasts for as long as they do if they cannot be found.
    let ended = end_all(command, token.as_encoded_bytes());
    let is_free = ended.is_ok() && flock(io::stdout(), FlockOperation::Unlock).is_ok();
    Some(if is_free { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}

/// Returns only when no process is left, however long one is stuck.
fn end_all(command: u32, token: &[u8]) -> Result<(), QueryError> {
    let as_pid = |pid: u32| Pid::from_raw(pid.cast_signed());
    let mut known: Vec<Process> = Vec::new();
    loop {
        let all = Process::all().inspect_err(|_| {
            // The group can be ended without /proc.
            let _ = as_pid(command).map(|group| kill_process_group(group, Signal::KILL));
        })?;
        let is_ours = |one: &&Process| {
            command != 0 && [one.pid, one.group].contains(&command)
                || known.iter().any(|old| old.is_same(one))
                || carries(one.pid, token)
        };
        let mut ours: Vec<_> = all.iter().filter(is_ours).cloned().collect();
        ours.extend(Process::below(all, &Vec::from_iter(ours.iter().map(|one| one.pid))));
        if ours.is_empty() {
            return Ok(());
        }
        for pid in
            BTreeSet::from_iter(ours.iter().map(|one| one.pid)).into_iter().filter_map(as_pid)
        {
            // One that may not be killed is found again, and keeps the lease.
            let _ = kill_process(pid, Signal::KILL);
        }
        known = ours;
        thread::sleep(Duration::from_millis(50));
    }
}

/// Another user's environment cannot be read, and nor could that process be killed.
fn carries(pid: u32, token: &[u8]) -> bool {
    let environment = files::read(format!("/proc/{pid}/environ").as_ref(), 16);
    matches!(environment, Ok(Answer::Found(bytes)) if memchr::memmem::find(&bytes, token).is_some())
}

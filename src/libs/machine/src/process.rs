//! What /proc tells of other processes, and how to end them in stages.

use std::ffi::OsStr;
use std::os::fd::OwnedFd;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};
use std::{fs, io};

use ci_guards_core::{Halt, QueryError, files};
use ci_guards_process::supervise::Process;
use ci_guards_step::Step;
use rustix::io::Errno;
use rustix::process::{Pid, PidfdFlags, Signal, kill_process, pidfd_open, pidfd_send_signal};

const POLL: Duration = Duration::from_millis(10);
/// Unmapping hundreds of gigabytes takes a killed process a few seconds.
const LEAST_AFTER_KILL: Duration = Duration::from_secs(3);

/// A part of a process's folder in /proc.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Sight<T> {
    /// The part was read.
    Seen(T),
    /// The process is another user's.
    Refused,
    /// The process has ended.
    Gone,
}

impl<T> Sight<T> {
    /// The part, for a caller to whom a refused part and a missing one are the same.
    pub fn seen(self) -> Option<T> {
        if let Self::Seen(part) = self { Some(part) } else { None }
    }
}

/// Whether it is the process that a GitHub runner or an Azure agent starts for each job.
pub fn is_worker(process: &Process) -> bool {
    ci_guards_ci::Platform::KNOWN.iter().any(|known| known.worker_name() == Some(&process.name))
}

/// A file of the process, such as `environ`. That read can hang if the process is stuck in a driver.
#[expect(clippy::disallowed_methods, reason = "a refusal is an answer here")]
pub fn read(process: &Process, file: &str) -> Result<Sight<Vec<u8>>, QueryError> {
    let path = folder(process)?.join(file);
    sight(&path, fs::read(&path))
}

/// The target of one of its links, such as `exe` or `fd/0`.
#[expect(clippy::disallowed_methods, reason = "a refusal is an answer here")]
pub fn link(process: &Process, name: &str) -> Result<Sight<PathBuf>, QueryError> {
    let path = folder(process)?.join(name);
    sight(&path, fs::read_link(&path))
}

/// The links in /proc to its working folder and its open files, each with its target.
#[expect(clippy::disallowed_methods, reason = "a refusal is an answer here")]
pub fn open_files(process: &Process) -> Result<Sight<Vec<[PathBuf; 2]>>, QueryError> {
    let folder = folder(process)?;
    let list = || {
        let mut links = vec![folder.join("cwd")];
        for entry in fs::read_dir(folder.join("fd"))? {
            links.push(entry?.path());
        }
        let mut open = Vec::new();
        for link in links {
            match fs::read_link(&link) {
                // It was closed meanwhile.
                Err(error) if error.kind() == io::ErrorKind::NotFound => {}
                target => open.push([link, target?]),
            }
        }
        Ok(open)
    };
    sight(&folder, list())
}

/// The value of a variable in the content of `environ`. An empty one counts as unset.
pub fn variable<'a>(environ: &'a [u8], name: &str) -> Option<&'a OsStr> {
    let mut entries = environ.split(|byte| *byte == 0);
    let value =
        entries.find_map(|entry| entry.strip_prefix(name.as_bytes())?.strip_prefix(b"="))?;
    (!value.is_empty()).then(|| OsStr::from_bytes(value))
}

/// The first word after `key` in the process's `status`.
pub fn status(process: &Process, key: &str) -> Result<Option<String>, QueryError> {
    let word = |status: Vec<u8>| {
        let status = String::from_utf8_lossy(&status);
        let rest = status.lines().find_map(|line| line.strip_prefix(key)?.strip_prefix(':'))?;
        rest.split_whitespace().next().map(str::to_owned)
    };
    Ok(read(process, "status")?.seen().and_then(word))
}

/// Once the main thread has exited, only the other threads' folders have content.
fn folder(process: &Process) -> Result<PathBuf, QueryError> {
    let (pid, own) = (process.pid.to_string(), PathBuf::from(format!("/proc/{}", process.pid)));
    if process.state != 'Z' {
        return Ok(own);
    }
    let mut threads = files::list(&own.join("task"))?.found().into_iter().flatten();
    Ok(threads
        .find(|thread| thread.name != *pid)
        .map_or(own.clone(), |thread| own.join("task").join(thread.name)))
}

fn sight<T>(path: &Path, result: io::Result<T>) -> Result<Sight<T>, QueryError> {
    result.map(Sight::Seen).or_else(|error| match Errno::from_io_error(&error) {
        Some(Errno::NOENT | Errno::SRCH) => Ok(Sight::Gone),
        Some(Errno::ACCESS | Errno::PERM) => Ok(Sight::Refused),
        _ => Err(files::unreadable(path, error)),
    })
}

/// Sends SIGINT, SIGTERM and SIGKILL, `grace` apart, to those that still run. It returns the
/// survivors, as they are now. A later process with the same pid gets no signal.
pub fn end(processes: &[Process], grace: Duration, step: &Step) -> Result<Vec<Process>, Halt> {
    let targets: Vec<_> = processes.iter().filter_map(Target::new).collect();
    let stages =
        [(Signal::INT, grace), (Signal::TERM, grace), (Signal::KILL, grace.max(LEAST_AFTER_KILL))];
    for (signal, patience) in stages {
        step.checkpoint()?;
        let mut awaited = Vec::new();
        for target in &targets {
            if target.signal(signal)? {
                awaited.push(target);
            }
        }
        let give_up = Instant::now() + patience;
        while let Some(target) = awaited.last().filter(|_| Instant::now() < give_up) {
            match target.now()? {
                Some(_) => step.sleep(POLL)?,
                None => drop(awaited.pop()),
            }
        }
    }
    Ok(targets.iter().filter_map(|target| target.now().transpose()).collect::<Result<_, _>>()?)
}

struct Target<'a> {
    process: &'a Process,
    pid: Pid,
    /// `None` before Linux 5.3, where only the start time tells the process from a later one.
    pidfd: Option<OwnedFd>,
}

impl<'a> Target<'a> {
    #[expect(clippy::disallowed_methods, reason = "without a pidfd the start time is compared")]
    fn new(process: &'a Process) -> Option<Self> {
        let pid = Pid::from_raw(process.pid.cast_signed())?;
        Some(Self { process, pid, pidfd: pidfd_open(pid, PidfdFlags::empty()).ok() })
    }

    /// If the process is still the same after its pidfd was opened, that pidfd is its own.
    fn now(&self) -> Result<Option<Process>, QueryError> {
        Ok(Process::read(self.process.pid)?.found().filter(|now| now.is_same(self.process)))
    }

    /// Whether the signal can have an effect. A shell's background jobs ignore SIGINT.
    fn signal(&self, signal: Signal) -> Result<bool, QueryError> {
        let Some(now) = self.now()? else { return Ok(false) };
        let send = |signal| match &self.pidfd {
            Some(pidfd) => pidfd_send_signal(pidfd, signal).is_ok(),
            None => kill_process(self.pid, signal).is_ok(),
        };
        let bit = 1 << (signal.as_raw() - 1);
        let mask = status(&now, "SigIgn")?.map(|mask| u64::from_str_radix(&mask, 16));
        let is_ignored = matches!(mask, Some(Ok(mask)) if mask & bit != 0);
        Ok(send(signal) && (now.state != 'T' || send(Signal::CONT)) && !is_ignored)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    #[expect(clippy::disallowed_methods, reason = "the test ends its own children")]
    fn a_later_process_with_the_same_pid_gets_no_signal() {
        let start = || std::process::Command::new("sleep").arg("60").spawn().unwrap();
        let mut first = start();
        // Start times are in ticks of 10 ms.
        std::thread::sleep(Duration::from_millis(30));
        let mut later = start();
        let mut stale = Process::find(first.id()).unwrap();
        stale.pid = later.id();
        let end_all =
            |processes: &[Process]| end(processes, Duration::from_secs(30), &Step::for_test());

        assert_eq!(end_all(&[stale]), Ok(Vec::new()));
        assert_eq!(later.try_wait().unwrap(), None);
        assert_eq!(
            end_all(&[&first, &later].map(|child| Process::find(child.id()).unwrap())),
            Ok(Vec::new())
        );
        assert!(!first.wait().unwrap().success() && !later.wait().unwrap().success());
    }
}

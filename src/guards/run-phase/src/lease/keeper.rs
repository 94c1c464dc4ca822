//! Holds a lease between the steps of a CI job. The keeper is this program again, with the lease as
//! its stdin and a locked marker file in the job's temporary folder as its stdout.
//!
//! It ends when the runner kills the job's processes, when the runner empties that folder, or when
//! the runner's worker process is gone.

use std::fs::{File, TryLockError};
use std::hash::{DefaultHasher, Hash, Hasher};
use std::path::PathBuf;
use std::process::ExitCode;
use std::time::Duration;
use std::{env, io, iter, thread};

use ci_guards_step::Program;
use ci_guards_step::supervise::Process;
use ci_guards_step::text::number;

const FLAG: &str = "--serve-lease";

/// Where the keeper of this job would have its marker. `None` outside a job.
fn marker(id: &str) -> Option<PathBuf> {
    let set = |name| env::var_os(name).filter(|value| !value.is_empty());
    let folder = set("RUNNER_TEMP").or_else(|| set("AGENT_TEMPDIRECTORY"))?;
    let mut job = DefaultHasher::new();
    ["RUNNER_TRACKING_ID", "VSTS_PROCESS_LOOKUP_ID", "GITHUB_RUN_ID", "GITHUB_JOB", "SYSTEM_JOBID"]
        .map(set)
        .hash(&mut job);
    Some(PathBuf::from(folder).join(format!("ci-guards-lease-{id}-{:x}", job.finish())))
}

pub(super) fn holds(id: &str) -> bool {
    let is_locked =
        |marker: File| matches!(marker.try_lock_shared(), Err(TryLockError::WouldBlock));
    marker(id).is_some_and(|path| File::open(path).is_ok_and(is_locked))
}

pub(super) fn start(lease: &File, id: &str) -> io::Result<bool> {
    let Some(path) = marker(id) else { return Ok(false) };
    let marker = File::create(path)?;
    marker.lock()?;
    let mut ancestors = iter::successors(Process::find(std::process::id()), Process::parent);
    let worker = ancestors
        .find(|process| ["Runner.Worker", "Agent.Worker"].contains(&process.name.as_str()));
    let arguments =
        [FLAG.to_owned()].into_iter().chain(worker.map(|worker| worker.pid.to_string()));
    let keeper = Program::new(env::current_exe()?).args(arguments);
    keeper.detach(lease.try_clone()?, marker).map_err(|error| io::Error::other(error.said))?;
    Ok(true)
}

/// Is the keeper, if this process was started as one.
pub(crate) fn serve() -> Option<ExitCode> {
    let mut arguments = env::args_os().skip(1);
    arguments.next().filter(|flag| flag == FLAG)?;
    let worker = arguments.next().and_then(|pid| Process::find(number(pid.to_str()?)?));
    let worker_lives = || {
        worker
            .as_ref()
            .is_none_or(|worker| Process::find(worker.pid).is_some_and(|now| now.is_same(worker)))
    };
    while rustix::fs::fstat(io::stdout()).is_ok_and(|marker| marker.st_nlink > 0) && worker_lives()
    {
        thread::sleep(Duration::from_millis(200));
    }
    Some(ExitCode::SUCCESS)
}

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

use ci_guards_ci::Platform;
use ci_guards_core::text::number;
use ci_guards_core::{QueryError, files};
use ci_guards_process::Program;
use ci_guards_process::proc::Process;

const FLAG: &str = "--serve-lease";

/// Where the keeper of this job would have its marker. `None` outside a job.
fn marker(id: &str) -> Option<PathBuf> {
    let folder = Platform::any(|known| known.temp_folder())?;
    let mut job = DefaultHasher::new();
    Platform::KNOWN.map(|known| known.job()).hash(&mut job);
    Some(folder.join(format!("ci-guards-lease-{id}-{:x}", job.finish())))
}

pub(super) fn holds(id: &str) -> Result<bool, QueryError> {
    let Some(path) = marker(id) else { return Ok(false) };
    match files::open(&path)?.found().map(|marker| marker.try_lock_shared()) {
        Some(Err(TryLockError::WouldBlock)) => Ok(true),
        Some(Err(TryLockError::Error(error))) => Err(files::unreadable(&path, error)),
        Some(Ok(())) | None => Ok(false),
    }
}

pub(super) fn start(lease: &File, id: &str) -> io::Result<bool> {
    let Some(path) = marker(id) else { return Ok(false) };
    let marker = File::create(path)?;
    marker.lock()?;
    let mut ancestors = iter::successors(Process::find(std::process::id()), Process::parent);
    let worker = ancestors.find(ci_guards_process::proc::is_worker);
    let arguments =
        [FLAG.to_owned()].into_iter().chain(worker.map(|worker| worker.pid.to_string()));
    let keeper = Program::new(env::current_exe()?).args(arguments);
    keeper.detach(lease.try_clone()?, marker).map_err(|error| io::Error::other(error.said))?;
    Ok(true)
}

/// Runs the keeper, if this process was started as one.
pub(super) fn serve() -> Option<ExitCode> {
    let mut arguments = env::args_os().skip(1);
    arguments.next().filter(|flag| flag == FLAG)?;
    let worker = arguments.next().and_then(|pid| Process::find(number(pid.to_str()?)?));
    let worker_lives = || {
        worker.as_ref().is_none_or(|worker| match Process::read(worker.pid) {
            Ok(now) => now.found().is_some_and(|now| now.is_same(worker)),
            Err(_) => true,
        })
    };
    // A marker that cannot be asked about may well be there, and the lease stays.
    let is_removed =
        || matches!(rustix::fs::fstat(io::stdout()), Ok(marker) if marker.st_nlink == 0);
    while !is_removed() && worker_lives() {
        thread::sleep(Duration::from_millis(200));
    }
    Some(ExitCode::SUCCESS)
}

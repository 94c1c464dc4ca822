//! A host-wide lock, so that jobs take turns on a GPU. It is a plain `flock`, which scripts share.

mod holder;
mod keeper;
mod warden;

use std::fs::File;
use std::io;
use std::ops::ControlFlow;
use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::process::ExitCode;
use std::time::{Duration, Instant};

use ci_guards_core::{Halt, QueryError, duration, files, text};
use ci_guards_process::Program;
use ci_guards_step::Step;
use ci_guards_step::lock::{self, Locked};
use rustix::io::{FdFlags, fcntl_setfd};

use warden::Warden;

/// Lists the leases that the guards around a command hold, so that one inside does not wait for them.
const VARIABLE: &str = "CI_GUARDS_LEASES";

/// A lease that this job has. Dropping it gives it up.
pub struct Lease {
    /// `None` if an outer guard or the job's keeper holds it for this one.
    held: Option<(File, Warden)>,
    /// The file's device and inode.
    id: String,
}

/// How a wait for a lease ended.
pub enum Turn {
    /// This job has the lease.
    Ours(Lease),
    /// The wait timed out, and `by` describes the holder.
    StillHeld { by: String },
}

/// Waits for the lease. `held` has those that this very guard kept from earlier phases.
pub fn take(
    path: &Path,
    phase: &str,
    timeout: Duration,
    held: &[Lease],
    step: &Step,
) -> Result<Turn, Halt> {
    let failed = |error: io::Error| files::unreadable(path, error);
    let outer = text::variable(VARIABLE).unwrap_or_default();
    let is_this_jobs = |file: &File| -> Result<bool, QueryError> {
        let id = identity(file).map_err(failed)?;
        Ok(held.iter().any(|lease| lease.id == id)
            || outer.split(' ').any(|one| one == id)
            || keeper::holds(&id)?)
    };
    let (started, mut announced) = (Instant::now(), None);
    let locked = lock::take(path, timeout, step, |file| {
        match is_this_jobs(file) {
            Ok(true) => return ControlFlow::Break(()),
            Ok(false) => {}
            Err(error) => step.degrade("whether this job holds the lease", &error, "it waits"),
        }
        let by = holder::describe(file);
        if announced.as_ref() != Some(&by) && started.elapsed() < timeout {
            step.say(&format!("waiting for the lease {}, held by {by}", path.display()));
            step.waiting_for(&format!("the lease, held by {by}"));
            announced = Some(by);
        }
        ControlFlow::Continue(())
    })?;
    Ok(match locked {
        Locked::Ours(file) => {
            if announced.is_some() {
                step.say(&format!("got the lease after {}", duration::display(started.elapsed())));
            }
            let (id, warden) =
                (identity(&file).map_err(failed)?, Warden::start(&file).map_err(failed)?);
            holder::sign(&file, phase);
            // As under flock(1), commands inherit the lock. That holds even if the warden is killed too.
            fcntl_setfd(&file, FdFlags::empty()).map_err(|error| failed(error.into()))?;
            Turn::Ours(Lease { held: Some((file, warden)), id })
        }
        Locked::Declined(file) => {
            step.say(&format!("this job already holds the lease {}", path.display()));
            Turn::Ours(Lease { held: None, id: identity(&file).map_err(failed)? })
        }
        Locked::TimedOut(file) => Turn::StillHeld { by: holder::describe(&file) },
    })
}

/// A lease starts copies of the guard. A guard that takes one calls this first in `main`, and exits
/// with the code if there is one.
pub fn serve() -> Option<ExitCode> {
    keeper::serve().or_else(warden::serve)
}

/// Puts a command under the leases.
pub fn cover(mut program: Program, leases: &[Lease]) -> Program {
    if leases.is_empty() {
        return program;
    }
    let mut words = Vec::from_iter(text::variable(VARIABLE));
    for lease in leases {
        words.push(lease.id.clone());
        if let Some((_, warden)) = &lease.held {
            words.push(warden.token.clone());
            program = program.announced_to(warden.pipe.clone());
        }
    }
    program.env(VARIABLE, words.join(" "))
}

impl Lease {
    /// Hands the lease to a process that lasts until the CI job ends. `false` outside a job.
    pub fn keep_for_job(&mut self) -> io::Result<bool> {
        let Some((file, _)) = &self.held else { return Ok(true) };
        let kept = keeper::start(file, &self.id)?;
        if kept {
            // Closing without unlocking leaves the lock with the keeper.
            self.held = None;
        }
        Ok(kept)
    }
}

impl Drop for Lease {
    fn drop(&mut self) {
        if let Some((file, _)) = &self.held {
            holder::unsign(file);
            // Closing is not enough: a daemon that a command left has the file open too.
            let _ = file.unlock();
        }
    }
}

fn identity(file: &File) -> io::Result<String> {
    file.metadata().map(|file| format!("{}-{}", file.dev(), file.ino()))
}

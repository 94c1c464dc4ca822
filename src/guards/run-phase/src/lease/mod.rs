//! A host-wide lock, so that jobs take turns on a GPU. It is a plain `flock`, which scripts share.

mod holder;
pub(crate) mod keeper;

use std::fs::{self, File, OpenOptions, TryLockError};
use std::io;
use std::os::unix::fs::{MetadataExt, OpenOptionsExt};
use std::path::Path;
use std::time::{Duration, Instant};

use ci_guards_step::{Fault, Halt, QueryError, Step, duration};

/// Lists the leases that the guards around a command hold, so that one inside does not wait for them.
pub(crate) const VARIABLE: &str = "CI_GUARDS_LEASES";
const POLL: Duration = Duration::from_millis(100);

pub(crate) struct Lease {
    /// `None` if an outer guard or an earlier step holds it for this one.
    file: Option<File>,
    /// The file's device and inode.
    pub(crate) id: String,
}

pub(crate) enum Turn {
    Ours(Lease),
    StillHeld { by: String },
}

/// Waits for the lease. `held` has those that this very guard kept from earlier phases.
pub(crate) fn take(
    path: &Path,
    phase: &str,
    timeout: Duration,
    held: &[Lease],
    step: &Step,
) -> Result<Turn, Halt> {
    let failed = |error: io::Error| {
        QueryError::new(
            format!("the lease {}", path.display()),
            Fault::Inaccessible,
            error.to_string(),
        )
    };
    let (started, mut announced) = (Instant::now(), None);
    let outer = std::env::var(VARIABLE).unwrap_or_else(|_| String::new());
    loop {
        let file = open(path).map_err(failed)?;
        let id = identity(&file.metadata().map_err(failed)?);
        match file.try_lock() {
            // The last holder may have removed the file, and a lock on that excludes nobody.
            Ok(()) if !fs::metadata(path).is_ok_and(|now| identity(&now) == id) => {}
            Ok(()) => {
                if announced.is_some() {
                    step.say(&format!(
                        "got the lease after {}",
                        duration::display(started.elapsed())
                    ));
                }
                holder::sign(&file, phase);
                return Ok(Turn::Ours(Lease { file: Some(file), id }));
            }
            Err(TryLockError::Error(error)) => return Err(failed(error).into()),
            Err(TryLockError::WouldBlock) => {
                if held.iter().any(|lease| lease.id == id)
                    || outer.split(' ').any(|one| one == id)
                    || keeper::holds(&id)
                {
                    step.say(&format!("this job already holds the lease {}", path.display()));
                    return Ok(Turn::Ours(Lease { file: None, id }));
                }
                let by = holder::describe(&file);
                if started.elapsed() >= timeout {
                    return Ok(Turn::StillHeld { by });
                }
                if announced.as_ref() != Some(&by) {
                    step.say(&format!("waiting for the lease {}, held by {by}", path.display()));
                    step.waiting_for(&format!("the lease, held by {by}"));
                    announced = Some(by);
                }
            }
        }
        step.sleep(POLL)?;
    }
}

impl Lease {
    /// Hands the lease to a process that lasts until the CI job ends. `false` outside a job.
    pub(crate) fn keep_for_job(&mut self) -> io::Result<bool> {
        let Some(file) = &self.file else { return Ok(true) };
        let kept = keeper::start(file, &self.id)?;
        if kept {
            // Closing without unlocking leaves the lock with the keeper.
            self.file = None;
        }
        Ok(kept)
    }
}

impl Drop for Lease {
    fn drop(&mut self) {
        self.file.iter().for_each(holder::unsign);
    }
}

fn identity(file: &fs::Metadata) -> String {
    format!("{}-{}", file.dev(), file.ino())
}

/// `flock` needs no write access, so another user's file serves as well.
fn open(path: &Path) -> io::Result<File> {
    let mut options = OpenOptions::new();
    options.read(true).custom_flags(rustix::fs::OFlags::NONBLOCK.bits().cast_signed());
    match options.clone().write(true).open(path) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => create(path, &options),
        Err(_) => options.open(path),
        opened => opened,
    }
}

fn create(path: &Path, options: &OpenOptions) -> io::Result<File> {
    match options.clone().write(true).create_new(true).open(path) {
        Err(error) if error.kind() == io::ErrorKind::AlreadyExists => options.open(path),
        Err(error) => Err(error),
        Ok(file) => {
            // Other users' runners must be able to open it, whatever this one's umask is.
            rustix::fs::fchmod(&file, rustix::fs::Mode::from_raw_mode(0o644))?;
            Ok(file)
        }
    }
}

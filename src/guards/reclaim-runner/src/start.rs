//! When this job began. An estimate may be too early, which only spares more, and never too late.

use std::time::{Duration, SystemTime};

use ci_guards_ci::Platform;
use ci_guards_core::QueryError;
use ci_guards_process::proc::{Process, present_tick, start_time};

/// `None` if nothing tells it. A runner starts one `worker` for each job.
pub(crate) fn of_job(worker: Option<&Process>) -> Result<Option<SystemTime>, QueryError> {
    if let Some(worker) = worker {
        return start_time(worker).map(Some);
    }
    Platform::any(|known| known.job_start().transpose()).transpose()
}

/// The last tick since the boot in which an earlier job can have started a process. Without the
/// worker it is this step's start, because an earlier estimate would spare the last job's processes.
pub(crate) fn last_tick(worker: Option<&Process>) -> Result<u64, QueryError> {
    /// A file's time lags by a tick of the kernel, and no further job begins this soon.
    const SLACK: Duration = Duration::from_millis(30);
    if let Some(worker) = worker {
        return Ok(worker.start_ticks());
    }
    let step = Platform::any(|known| known.step_start().transpose()).transpose()?;
    let age = match step.map(|start| start.elapsed()) {
        Some(Ok(age)) => age.saturating_sub(SLACK).as_millis() as u64,
        _ => 0,
    };
    Ok(present_tick()?.saturating_sub(age * rustix::param::clock_ticks_per_second() / 1000))
}

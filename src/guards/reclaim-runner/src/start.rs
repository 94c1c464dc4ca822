//! When this job began. An estimate may be too early, which only spares more, and never too late.

use std::path::Path;
use std::thread;
use std::time::{Duration, SystemTime};

use ci_guards_ci::Platform;
use ci_guards_core::text::number;
use ci_guards_core::{QueryError, files};
use ci_guards_process::proc::Process;

/// `None` if nothing tells it. A runner starts one `worker` for each job.
pub(crate) fn of_job(worker: Option<&Process>) -> Result<Option<SystemTime>, QueryError> {
    if let Some(worker) = worker {
        return of_process(worker);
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

fn of_process(process: &Process) -> Result<Option<SystemTime>, QueryError> {
    let now = SystemTime::now();
    let ticks = present_tick()?.saturating_sub(process.start_ticks()) + 1;
    Ok(now
        .checked_sub(Duration::from_millis(ticks * 1000 / rustix::param::clock_ticks_per_second())))
}

/// /proc counts in ticks since the boot. A new thread's start is the present in those ticks, even
/// where a container fakes the uptime.
fn present_tick() -> Result<u64, QueryError> {
    let read_own = || {
        let link = Path::new("/proc/thread-self");
        let target = files::link_target(link)?.or_missing(link)?;
        let id = target.file_name().and_then(|id| number(id.to_str()?));
        Process::read(id.unwrap_or(0))?.or_missing(link)
    };
    let thread =
        thread::spawn(read_own).join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))?;
    Ok(thread.start_ticks())
}

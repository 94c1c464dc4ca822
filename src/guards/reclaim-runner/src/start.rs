//! When this job began. An estimate may be too early, which only spares more, and never too late.

use std::path::Path;
use std::thread;
use std::time::{Duration, SystemTime};

use ci_guards_ci::Platform;
use ci_guards_core::text::number;
use ci_guards_core::{QueryError, files};
use ci_guards_process::supervise::Process;

/// `None` if nothing tells it. A runner starts one `worker` for each job.
pub(crate) fn of_job(worker: Option<&Process>) -> Result<Option<SystemTime>, QueryError> {
    if let Some(worker) = worker {
        return of_process(worker);
    }
    Platform::any(|known| known.job_start().transpose()).transpose()
}

/// /proc counts in ticks since the boot. A new thread's start is the present in those ticks, even
/// where a container fakes the uptime.
fn of_process(process: &Process) -> Result<Option<SystemTime>, QueryError> {
    let now = SystemTime::now();
    let read_own = || {
        let link = Path::new("/proc/thread-self");
        let target = files::link_target(link)?.or_missing(link)?;
        let id = target.file_name().and_then(|id| number(id.to_str()?));
        Process::read(id.unwrap_or(0))?.or_missing(link)
    };
    let thread =
        thread::spawn(read_own).join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))?;
    let ticks = thread.start_ticks().saturating_sub(process.start_ticks()) + 1;
    Ok(now
        .checked_sub(Duration::from_millis(ticks * 1000 / rustix::param::clock_ticks_per_second())))
}

//! When this job began. An estimate may be too early, which only spares more, and never too late.

use std::path::Path;
use std::thread;
use std::time::{Duration, SystemTime};

use ci_guards_ci::{self as ci, azure, github};
use ci_guards_core::text::number;
use ci_guards_core::{Fault, QueryError, files};
use ci_guards_process::supervise::Process;

/// `None` if nothing tells it. A runner starts one `worker` for each job.
pub(crate) fn of_job(worker: Option<&Process>) -> Result<Option<SystemTime>, QueryError> {
    if let Some(worker) = worker {
        return of_process(worker);
    }
    if let Some(event) = github::EVENT_PATH.path()
        && !files::metadata(&event)?.is_found()
    {
        return Ok(None);
    }
    let unreadable = |error: std::io::Error| {
        QueryError::new("this job's start", Fault::Inaccessible, error.to_string())
    };
    if let Some(start) = ci::job_start().map_err(unreadable)? {
        return Ok(Some(start));
    }
    // On Azure, the run and the agent's temporary folder are both older than the job.
    let run = azure::PIPELINE_START.text().and_then(|text| number::<jiff::Timestamp>(&text));
    let folder = azure::AGENT_TEMP.path().map(|folder| files::metadata(&folder)).transpose()?;
    #[expect(clippy::disallowed_methods, reason = "not every system has birth times")]
    let folder = folder.and_then(|folder| folder.found()?.created().ok());
    Ok(run.map(SystemTime::from).max(folder))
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

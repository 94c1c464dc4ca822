//! The clock of /proc.

use std::path::Path;
use std::thread;
use std::time::{Duration, SystemTime};

use ci_guards_core::text::number;
use ci_guards_core::{QueryError, files};

use super::process::Process;

/// When the process began. This may be too early by two ticks, and is never too late.
pub fn start_time(process: &Process) -> Result<SystemTime, QueryError> {
    let now = SystemTime::now();
    let ticks = present_tick()?.saturating_sub(process.start_ticks()) + 1;
    let age = Duration::from_millis(ticks * 1000 / rustix::param::clock_ticks_per_second());
    Ok(now.checked_sub(age).unwrap_or(SystemTime::UNIX_EPOCH))
}

/// /proc counts in ticks since the boot. A new thread's start is the present in those ticks, even
/// where a container fakes the uptime.
pub fn present_tick() -> Result<u64, QueryError> {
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

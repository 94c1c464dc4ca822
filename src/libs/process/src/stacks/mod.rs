//! Where each process of a tree is, with equal stacks shown once.

mod format;
mod python;
mod tools;

use std::time::Duration;

use ci_guards_core::parallel;
use ci_guards_step::{Call, Step};

use crate::proc::{self, Process};

/// For all processes together.
const DEBUGGER_TIME: Duration = Duration::from_secs(10);
const PYTHON_TIME: Duration = Duration::from_secs(3);
/// A read of /proc can hang on a process that is stuck in a driver.
const PROC_TIME: Duration = Duration::from_secs(1);
const DEBUGGERS_AT_ONCE: usize = 8;
const MOST_PROCESSES: usize = 512;
const RANKS: [&str; 6] =
    ["RANK", "OMPI_COMM_WORLD_RANK", "PMIX_RANK", "PMI_RANK", "PALS_RANKID", "SLURM_PROCID"];

/// It takes 15 s at most, and returns at once after a cancel.
pub(crate) fn of(processes: &[Process], step: &Step) -> String {
    let (shown, left_out) = processes.split_at(processes.len().min(MOST_PROCESSES));
    let (copy, call) = (shown.to_vec(), Call::within(step, PROC_TIME));
    #[expect(clippy::disallowed_methods, reason = "the stacks are shown without it")]
    let ranks =
        call.in_thread("/proc", move || Vec::from_iter(copy.iter().map(rank))).unwrap_or_default();
    let (copy, call) = (shown.to_vec(), Call::within(step, PYTHON_TIME + PROC_TIME));
    #[expect(clippy::disallowed_methods, reason = "a debugger may still get a stack")]
    let own =
        call.in_thread("/proc", move || python::stacks(&copy, PYTHON_TIME)).unwrap_or_default();

    let (tools, call) = (tools::Tools::find(), Call::within(step, DEBUGGER_TIME));
    let native = parallel::map(shown, DEBUGGERS_AT_ONCE, |process| tools.stack(process, call));
    let describe = |(at, (process, native)): (usize, (&Process, Result<String, String>))| {
        let rank = ranks.get(at).and_then(Option::as_ref);
        let name = rank.map_or(process.to_string(), |rank| format!("rank {rank}: {process}"));
        let own = own.get(&process.pid).map(|dump| format::python(dump));
        let stack = match (own, native) {
            (Some(own), Ok(native)) => own + &native,
            (Some(stack), Err(_)) | (None, Ok(stack)) => stack,
            (None, Err(why)) => format!("  {why}\n"),
        };
        (name, stack)
    };
    let mut text = format::grouped(shown.iter().zip(native).enumerate().map(describe));
    if !left_out.is_empty() {
        text += &format!("and {} more processes\n", left_out.len());
    }
    text
}

#[expect(clippy::disallowed_methods, reason = "the process is then named without a rank")]
fn rank(process: &Process) -> Option<u32> {
    let environ = proc::read(process, "environ").ok()?.seen()?;
    let rank = RANKS.iter().find_map(|name| proc::variable(&environ, name))?;
    ci_guards_core::text::number(rank.to_str()?)
}

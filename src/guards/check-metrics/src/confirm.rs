//! Runs the user's script that measures again.

use std::time::{Duration, SystemTime};

use ci_guards_core::{Fault, Halt, QueryError};
use ci_guards_process::Program;
use ci_guards_process::supervise::{Exit, Limits, Stopped, Unwatched};
use ci_guards_step::Step;

use crate::args::MetricRules;

const NAME: &str = "the --confirm script";
/// File times move in steps that are shorter than this.
const CLOCK_STEP: Duration = Duration::from_millis(20);

/// Returns a moment that only the files which the script wrote are newer than.
pub(crate) fn run(
    script: &str,
    rules: &MetricRules,
    timeout: Duration,
    step: &Step,
) -> Result<SystemTime, Halt> {
    let before = SystemTime::now();
    step.sleep(CLOCK_STEP)?;
    let mut program = Program::script(script).called(NAME);
    if let Some(folder) = &rules.confirm_in {
        program = program.current_dir(folder);
    }
    let ended = program.supervise(
        step,
        Limits { timeout: Some(timeout), ..Limits::default() },
        &Unwatched,
    )?;
    let fault = match (ended.stopped, ended.exit) {
        (Some(Stopped::Cancelled(signal)), _) => return Err(signal.into()),
        (Some(_), _) | (_, None) => Fault::TimedOut(timeout),
        (_, Some(Exit::Code(0))) if step.end_line().is_err() => Fault::Io,
        (_, Some(Exit::Code(0))) => return Ok(before),
        (_, Some(Exit::Code(code))) => Fault::Exit(code),
        (_, Some(Exit::Signal(signal))) => Fault::Killed(signal),
    };
    Err(QueryError::new(NAME, fault, "").into())
}

//! Runs a program under supervision, and keeps the end of its output.

use std::sync::{Mutex, PoisonError};
use std::time::Duration;

use ci_guards_core::{Fault, Halt, QueryError, text};
use ci_guards_process::Program;
use ci_guards_process::supervise::{Exit, Limits, Tree, Watcher};
use ci_guards_ssh::Client;
use ci_guards_step::Step;

use super::task::Task;

const KEPT_BYTES: usize = 16 << 10;

/// How one run of the command ended.
#[derive(Debug)]
pub(super) struct End {
    /// As in a shell, 128+n after a signal.
    pub(super) code: i32,
    pub(super) last_output: String,
}

/// The end of a command's output.
#[derive(Default)]
struct Tail(Mutex<Vec<u8>>);

impl Watcher for Tail {
    fn output(&self, _: usize, bytes: &[u8]) {
        let mut kept = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        kept.extend(&bytes[bytes.len().saturating_sub(KEPT_BYTES + 1)..]);
        let start = text::tail_start(&kept, kept.len().saturating_sub(KEPT_BYTES));
        kept.drain(..start);
    }

    fn tick(&self, _: Duration, _: &Tree) {}

    fn ending(&self) {}
}

/// Runs a task whose output passes through as it comes.
pub(super) fn directly(task: &Task, step: &Step) -> Result<End, Halt> {
    supervised(Program::new(&task.words[0]).args(&task.words[1..]), task, step)
}

pub(super) fn supervised(program: Program, task: &Task, step: &Step) -> Result<End, Halt> {
    let program = Client::without_secrets(program.env("PATH", task.path_variable()));
    // Such as a tunnel for the next step.
    let (tail, limits) = (Tail::default(), Limits { allow_daemons: true, ..Limits::default() });
    let ended = program.supervise(step, limits, &tail)?;
    step.checkpoint()?;
    if let Some(cause) = ended.lost_output {
        return Err(lost_output(cause).into());
    }
    let code = match ended.exit {
        Some(Exit::Code(code)) => code,
        Some(Exit::Signal(signal)) => 128 + signal,
        None => {
            return Err(QueryError::new("the command", Fault::Io, "it could not be ended").into());
        }
    };
    let kept = tail.0.into_inner().unwrap_or_else(PoisonError::into_inner);
    Ok(End { code, last_output: String::from_utf8_lossy(&kept).into_owned() })
}

pub(super) fn lost_output(cause: impl ToString) -> QueryError {
    QueryError::new("the command's output", Fault::Unwritable, cause.to_string())
}

//! Runs the command for several hosts at once, and shows each one's output when it ends.

use std::path::Path;

use ci_guards_core::{Fault, Halt, QueryError, files};
use ci_guards_process::Program;
use ci_guards_process::pool::{Bench, Pool};
use ci_guards_step::Step;

use super::launch::{self, End, lost_output};
use super::task::Task;

/// Below the limit of an sshd that all hosts may share.
const AT_ONCE: usize = 8;
/// A child in the background, such as a tunnel, would die of writing to a pipe once the guard has gone.
const WITHOUT_PIPE: &str = r#"exec >>"$1" 2>&1; shift; exec "$@""#;

/// The ends are in the order of `tasks`.
pub(super) fn run(tasks: &[Task], folder: &Path, step: &Step) -> Result<Vec<End>, Halt> {
    // The shell would report this as the command's own exit 127.
    let program = &tasks[0].words[0];
    if !files::find_program(program)?.is_found() {
        return Err(QueryError::new(program.to_string_lossy(), Fault::Missing, "").into());
    }
    let pool = Pool::<&Task>::new(None, step);
    let (mut ends, _) = pool.run(tasks.iter().collect(), vec![(); AT_ONCE], |()| {
        let own = std::iter::from_fn(|| pool.next());
        own.map(|task| (task.index, run_one(task, folder, step))).collect()
    });
    // Only a cancel leaves a task out.
    step.checkpoint()?;
    ends.sort_by_key(|(index, _)| *index);
    ends.into_iter().map(|(_, end)| end).collect()
}

/// Each task has a bench of its own, since a child that it leaves may go on writing to the spool.
fn run_one(task: &Task, folder: &Path, step: &Step) -> Result<End, Halt> {
    let bench = Bench::start(folder, step)?;
    let shell = Program::new("sh").args(["-c", WITHOUT_PIPE, "sh"]).args([bench.spool().path()]);
    let end = launch::supervised(bench.assign(shell.args(&task.words)), task, step);
    // After a cancel, the output of a command that was stopped tells where it was.
    let shown = bench.spool().drain(step, |output| {
        step.relay(format!("{}:\n", task.host.unwrap_or("")).as_bytes())?;
        output.relay()
    });
    end.and_then(|end| Ok(shown.map(|()| end).map_err(lost_output)?))
}

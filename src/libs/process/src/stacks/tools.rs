//! Gets a process's stack from py-spy or gdb, where one is installed.

use ci_guards_core::{Answer, files, text};
use ci_guards_step::Call;

use super::format;
use crate::proc::{self, Process};
use crate::program::Program;

/// These only wait for another process or for time, and a debugger takes a while for each.
const WAITERS: &str = "bash sh dash zsh sleep tee cat tail head grep sed timeout time xargs make flock env \
                       nohup stdbuf script uv run-phase";
/// gdb reads no debug information, runs no script, downloads nothing and shows no argument.
const GDB_SETTINGS: [&str; 4] = [
    "set debuginfod enabled off",
    "set auto-load off",
    "set print frame-arguments none",
    "set width 0",
];

pub(super) struct Tools {
    has_py_spy: bool,
    has_gdb: bool,
}

impl Tools {
    pub(super) fn find() -> Self {
        let has = |name| matches!(files::find_program(name), Ok(Answer::Found(_)));
        Self { has_py_spy: has("py-spy"), has_gdb: has("gdb") }
    }

    /// An error says why there is none.
    pub(super) fn stack(&self, process: &Process, call: Call) -> Result<String, String> {
        #[expect(clippy::disallowed_methods, reason = "its name then stands for its program")]
        let exe = proc::link(process, "exe").ok().and_then(proc::Sight::seen);
        let program =
            exe.as_ref().and_then(|exe| exe.file_name()?.to_str()).unwrap_or(&process.name);
        if WAITERS.split(' ').any(|waiter| waiter == program) {
            return Err("is a shell or a small tool, so its stack is left out".to_owned());
        } else if process.state == 'D' {
            return Err("no stack: a debugger cannot stop it".to_owned());
        }
        let (is_python, pid) = (program.starts_with("python"), process.pid.to_string());
        let mut stack =
            Err(format!("no stack: install {}", if is_python { "py-spy" } else { "gdb" }));
        for native in [&["--native"][..], &[]] {
            if is_python && self.has_py_spy && stack.is_err() {
                let py_spy = Program::new("py-spy").args(["dump", "--pid", &pid]).args(native);
                stack = run(py_spy, call, format::py_spy);
            }
        }
        if self.has_gdb && stack.is_err() {
            // Below the innermost frames of a Python there is only the interpreter.
            let backtrace =
                format!("thread apply all backtrace {}", if is_python { 8 } else { 32 });
            let gdb = Program::new("gdb").args(["-nx", "-batch", "-readnever"]);
            let gdb = gdb.args(GDB_SETTINGS.iter().flat_map(|setting| ["-iex", setting]));
            stack = run(
                gdb.args(["-p", &pid, "-ex", &backtrace]).unset(["DEBUGINFOD_URLS"]),
                call,
                format::gdb,
            );
        }
        stack
    }
}

fn run(tool: Program, call: Call, format: fn(&str) -> String) -> Result<String, String> {
    let name = tool.name.clone();
    if call.is_over() {
        return Err("no stack: the time for debuggers ran out".to_owned());
    }
    let attempt = tool.attempt(b"", call).map_err(|halt| format!("no stack: {halt}"))?;
    let stack = format(&String::from_utf8_lossy(&attempt.stdout));
    if !stack.is_empty() {
        return Ok(stack);
    }
    let said = attempt.stderr.lines().find(|line| !line.trim().is_empty());
    Err(match (said, attempt.fault) {
        (Some(said), _) => format!("no stack: {name} said: {}", text::excerpt(said, 200)),
        (None, Some(fault)) => format!("no stack: {name} {fault}"),
        (None, None) => format!("no stack: {name} printed none"),
    })
}

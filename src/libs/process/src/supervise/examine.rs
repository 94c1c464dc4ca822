//! Shows where a command is stuck, before a time-out destroys the evidence.

use std::time::Duration;

use ci_guards_core::text;
use ci_guards_step::{Call, Step};

use super::ended::Watcher;
use super::tree::Tree;
use crate::program::Program;
use crate::stacks;

const SCRIPT_TIME: Duration = Duration::from_secs(60);
const MOST_SCRIPT_OUTPUT: usize = 256 << 10;

/// Does nothing unless [`Program::examined`] asked for it. A cancel ends it at once.
pub(super) fn run(program: &Program, tree: &Tree, watcher: &dyn Watcher, step: &Step) {
    let Some(examination) = &program.examination else { return };
    let members = tree.members();
    let stacks = stacks::of(&members, step);
    if step.signals.received().is_some() {
        return;
    }
    watcher.tell("the time is up, and this is where the processes are:", &stacks, step);

    let Some(script) = &examination.script else { return };
    let pids: Vec<_> = members.iter().map(|member| member.pid.to_string()).collect();
    let script = Program::script(&format!("exec 2>&1; {script}")).called("the --on-timeout script");
    let script = Program { variables: program.variables.clone(), ..script };
    let name = script.name.clone();
    let script = script.env("CI_GUARDS_PIDS", pids.join(" "));
    match script.attempt(b"", Call::within(step, SCRIPT_TIME)) {
        Ok(attempt) => {
            let output = String::from_utf8_lossy(&attempt.stdout) + attempt.stderr.as_str();
            if !output.trim().is_empty() {
                let output = text::excerpt(&output, MOST_SCRIPT_OUTPUT);
                watcher.tell(&format!("{name} printed:"), &output, step);
            }
            attempt.fault.iter().for_each(|fault| step.warn(&format!("{name} {fault}")));
        }
        Err(halt) if step.signals.received().is_none() => step.warn(&halt.to_string()),
        Err(_) => {}
    }
}

//! Finds a pytest that runs without the plugin, and so would run the whole suite in each slot.

use std::sync::LazyLock;

use ci_guards_core::{State, Verdict};
use ci_guards_diagnose::Reason;
use ci_guards_process::proc::{self, Process};
use regex::bytes::Regex;

use crate::plugin;

/// A pytest in a container or on another host shows only in the output.
#[expect(clippy::unwrap_used, reason = "the pattern is fixed, and a test uses it")]
static SIGN: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r"(?m-u)= test session starts =|[.FEsxX] +\[ *\d+%\]\r?$").unwrap()
});

pub(super) fn verdict() -> Verdict {
    let message = "the command started no pytest that runs tests and that the plugin could reach";
    Verdict::new(State::QueryFailed, Reason::NoEvidence.name(), message)
        .advise("let the command keep PYTHONPATH, PYTEST_PLUGINS and CI_GUARDS_PYTEST, as in PYTHONPATH=src:$PYTHONPATH")
        .advise("run run-phase inside a container or tox, and not around it; for other runners, use --each")
        .advise("in place of pytest's --collect-only, use --list")
}

pub(super) fn shows_in(output: &[u8]) -> bool {
    SIGN.is_match(output)
}

/// A look that fails finds nothing. The command's end then shows that no pytest was reached.
pub(super) fn is_running() -> bool {
    let tree = Process::all().map(|all| Process::below(all, &[std::process::id()]));
    matches!(tree, Ok(tree) if tree.iter().any(is_stray))
}

fn is_stray(process: &Process) -> bool {
    let read = |file| proc::read(process, file).into_iter().find_map(|sight| sight.seen());
    read("cmdline").is_some_and(|words| is_pytest(&words))
        && read("environ").is_some_and(|all| !all.is_empty() && !plugin::takes_tests(&all))
}

/// Python, with pytest's script or module.
fn is_pytest(command_line: &[u8]) -> bool {
    let mut names = command_line
        .split(|byte| *byte == 0)
        .flat_map(|word| word.rsplit(|byte| *byte == b'/').next());
    names.next().is_some_and(|program| program.starts_with(b"python"))
        && names.find(|word| !word.starts_with(b"-")).is_some_and(|name| name == b"pytest")
        && !command_line.windows(9).any(|word| word == b"--version")
}

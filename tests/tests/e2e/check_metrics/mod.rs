//! check-metrics. `tests/fixtures/metrics/record` made the files that these tests replay.

mod formats;
mod history;
mod limits;
mod sweep;

use std::process::Command;

use ci_guards_tests::{Run, Sandbox, Start, guard, read, repo};

fn recorded(name: &str) -> String {
    read(repo().join(format!("tests/fixtures/metrics/{name}.json")))
}

/// The words are separated by spaces, and `~` is a space within one.
fn check_metrics(sandbox: &Sandbox, words: &str) -> Command {
    let mut command = guard("check-metrics");
    command.args(words.split(' ').map(|word| word.replace('~', " ")));
    command.arg("--json").current_dir(sandbox.root());
    command
}

/// Checks the file `new`, with the file `old` beside it.
fn check(new: &str, old: &str, flags: &str) -> Run {
    let sandbox = Sandbox::default();
    sandbox.write("new", new);
    sandbox.write("old", old);
    check_metrics(&sandbox, &format!("new {flags}")).run()
}

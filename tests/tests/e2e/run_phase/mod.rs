//! run-phase around real pytest, unittest, cargo and nextest, and recorded ctest, GoogleTest and go.

mod adversity;
mod containers;
mod demands;
mod diagnosis;
mod each;
mod generated;
mod gpus;
mod lease;
mod nodes;
mod paths;
mod phases;
mod plugin;
mod pool;
mod pytest;
mod python;
mod quarantine;
mod ranks;
mod reports;
mod retries;
mod runners;
mod running;
mod schedule;
mod services;
mod shards;
mod sizes;
mod stacks;
mod sweep;
mod wrappers;

use std::process::Command;

use ci_guards_tests::{Run, Sandbox, Start, guard};
use serde_json::{Value, json};

const GUARD: &str = "run-phase";
/// A script that prints what a passing pytest does.
const PASS: &str = "echo '== 2 passed in 0.01s =='";

/// The exit code, the reason, and the counts of passed, failed, skipped and flaky tests.
type Expected = (i32, &'static str, Option<[u64; 4]>);

const NO_EVIDENCE: Expected = (4, "no-evidence", None);

const fn passed(passed: u64, skipped: u64) -> Expected {
    (0, "tests-passed", Some([passed, 0, skipped, 0]))
}

const fn failed(passed: u64, failed: u64) -> Expected {
    (1, "tests-failed", Some([passed, failed, 0, 0]))
}

const fn no_tests(skipped: u64) -> Expected {
    (3, "no-tests", Some([0, 0, skipped, 0]))
}

#[track_caller]
fn expect(run: &Run, (code, reason, counts): Expected) -> Value {
    let result = run.expect_result(code, reason).json();
    if let Some(counts) = counts {
        let seen = ["passed", "failed", "skipped", "flaky"].map(|name| &result[name]);
        assert!(json!(seen) == json!(counts), "expected the counts {counts:?} from {run}");
    }
    result
}

/// One field of each process of the first phase.
fn column(result: &Value, field: &str) -> Value {
    result["phases"][0]["processes"]
        .as_array()
        .unwrap()
        .iter()
        .map(|process| process[field].clone())
        .collect()
}

fn in_folder(sandbox: &Sandbox) -> Command {
    let mut command = guard(GUARD);
    command.current_dir(sandbox.root());
    command
}

/// Wraps a bash script, with the result as JSON.
fn phase(sandbox: &Sandbox, flags: &[&str], script: &str) -> Command {
    let mut command = in_folder(sandbox);
    command.arg("--json").args(flags).args(["--", "bash", "-c", script]);
    command
}

fn run_script(flags: &[&str], script: &str) -> Run {
    phase(&Sandbox::default(), flags, script).run()
}

/// Without `--json`, stdout and stderr are two pipes. Both ways must give the same exit code.
#[track_caller]
fn expect_on_both_pipes(command: &Command, code: i32) {
    let mut apart = Command::new(command.get_program());
    apart
        .args(command.get_args().filter(|word| *word != "--json"))
        .current_dir(command.get_current_dir().unwrap());
    apart.env_clear().envs(command.get_envs().map(|(name, value)| (name, value.unwrap())));
    apart.run().expect_exit(code);
}

/// Runs the guard with its stderr in the file `stderr`, where its command can wait for a line.
fn run_watched(guard: &Command) -> Run {
    let mut shell = Command::new("bash");
    shell.args(["-c", r#""$@" 2>stderr; code=$?; cat stderr >&2; exit $code"#, "-"]);
    shell.arg(guard.get_program()).args(guard.get_args());
    shell.env_clear().envs(guard.get_envs().map(|(name, value)| (name, value.unwrap())));
    shell.current_dir(guard.get_current_dir().unwrap()).run()
}

//! The fault sweep, over git and the probes.

use ci_guards_tests::git::{Remote, in_repository};
use ci_guards_tests::sweep::{Case, Fault, require, sweep};
use ci_guards_tests::{Run, Start, guard};
use serde_json::json;

use super::{GUARD, Job, SETTINGS, System, local};

/// Only a hang needs a short deadline, and the others must not miss one on a busy machine.
fn run(case: &Case, mut command: std::process::Command) -> Run {
    let seconds = if case.plan.is_some_and(|plan| plan.fault == Fault::Hang) { 4 } else { 60 };
    let run = case.inject(command.arg(format!("--timeout={seconds}"))).run();
    run.expect_within(seconds);
    run
}

#[test]
fn no_fault_in_git_shortens_the_list_of_changes() {
    let remote = Remote::new(SETTINGS);
    remote.open_pull_request("change README.md docs/a.txt tools/x.sh; change src/z.py");
    let template = Job::pull_request(System::GitHub, &remote);
    sweep(&["git"], |case| {
        in_repository(
            &template.folder,
            &format!("cp -a . '{}'", case.sandbox.path("checkout").display()),
        );
        let job =
            Job { folder: case.sandbox.path("checkout"), variables: template.variables.clone() };
        let run = run(case, job.command(&["changes"]));
        let is_whole = run.code == 0 && run.json()["files"] == json!(["src/z.py", "tools/x.sh"]);
        require(
            is_whole || run.code == 4 && case.plan.is_some(),
            "the list is whole, or there is none",
            &run,
        )
    });
}

#[test]
fn no_fault_in_git_skips_a_tier() {
    let remote = Remote::new(SETTINGS);
    // Each tier is started by one source alone: the commits, and the work tree.
    let settings =
        remote.sandbox.write("two.yml", "version: 1\ntiers: {a: {paths: src}, b: {paths: tools}}");
    let clone = remote.full_clone();
    in_repository(&clone, "change README.md src/z.py; echo x >>docs/a.txt; echo x >>tools/x.sh");
    sweep(&["git"], |case| {
        let run = run(case, local(&clone, &["--config", settings.to_str().unwrap()]));
        require(
            run.code == 0 && run.json()["matrix"] == json!(["a", "b"]),
            "a failed query skips nothing",
            &run,
        )
    });
}

#[test]
fn no_fault_in_a_probe_is_a_pass_or_a_skip() {
    sweep(&["python3"], |case| {
        let mut command = guard(GUARD);
        command.args(["require", "--allow-skip", "--python-import=json"]);
        let run = run(case, command);
        let answered = case.plan.is_none();
        require(run.code == if answered { 0 } else { 4 }, "only an answer decides", &run)
    });
}

//! As a GitHub action, as an Azure task, and around another guard.

use ci_guards_tests::act::Act;
use ci_guards_tests::azure::{self, Task};
use ci_guards_tests::{Sandbox, Start, bin_dir, command, github, is_alive, isolated, read};
use rustix::process::Signal;

use super::{GUARD, PASS, expect, in_folder, no_tests, passed, phase};

const FAILING: &str = "def test_ok(): pass\ndef test_bad():\n    assert 0, 'x | y'\n";
const SLEEPING: &str = "(setsid sleep 600 & echo $! >pid); echo started; sleep 600";

#[test]
fn the_action_is_green_only_with_evidence() {
    isolated(|| {
        let act = Act::default();
        let run = |script: &str| {
            act.job("run-phase.yml", "phase").arg(format!("--env=SCRIPT={script}")).run()
        };
        run("pytest").expect_exit(0).expect_text("seen: ok tests-passed 1 0");
        run("pytest -k nothing").expect_exit(1).expect_text("seen: confirmed-empty no-tests 0 5");
        run("true").expect_exit(1).expect_text("seen: query-failed no-evidence unknown 0");
        run("false | pytest").expect_exit(1).expect_text("seen: failed command-failed 1 1");
        act.job("run-phase.yml", "each").run().expect_exit(0).expect_text("2 passed");
    });
}

#[test]
fn a_cancel_reaches_the_guard_through_the_actions_own_step() {
    let (sandbox, step) = (Sandbox::default(), github::Step::default());
    let action = ci_guards_tests::repo().join("actions/run-phase");
    let line = read(action.join("action.yml")).rsplit_once("      run: ").unwrap().1.to_owned();
    let mut shell = command("bash");
    shell
        .current_dir(sandbox.root())
        .args(["--noprofile", "--norc", "-eo", "pipefail"])
        .arg(sandbox.write("step", line));
    shell
        .env("GITHUB_ACTION_PATH", action)
        .env("CI_GUARDS_BIN_DIR", bin_dir())
        .env("CI_GUARDS_INPUT_RUN", SLEEPING);
    let shell = step.apply(&mut shell).start();
    shell.await_text("started").signal(Signal::INT);
    shell.finish().expect_exit(130);
    assert!(step.outputs()["reason"] == "cancelled" && !is_alive(&read(sandbox.path("pid"))));
}

#[test]
fn failures_are_annotated_from_the_top_of_the_checkout_and_listed_in_the_summary() {
    let (sandbox, step) = (Sandbox::default(), github::Step::default());
    sandbox.write("py/test_x.py", FAILING);
    let mut guard = in_folder(&sandbox);
    guard.args(["--working-directory=py", "--", "pytest"]).env("GITHUB_WORKSPACE", sandbox.root());
    let run = step.apply(&mut guard).run();
    run.expect_exit(1).expect_text(
        "\n::error file=py/test_x.py,line=3,title=test_x.py%3A%3Atest_bad::AssertionError: x | y%0Aassert 0\n",
    );
    assert!(github::commands(&run)[0].1.starts_with("tests: 1 failed, 1 passed"));
    let summary = step.summary();
    assert!(summary.contains("  test_x.py:3  AssertionError: x | y\n```"), "{summary}");
    assert!(
        summary.contains("| tests | tests-failed | 1 | 1 | 0 |") && summary.contains('█'),
        "{summary}"
    );
}

#[test]
fn the_task_publishes_reports_keeps_secrets_and_passes_a_cancel_on() {
    let task = Task::staged("RunPhase", GUARD);
    let node = |inputs: &[(&str, &str)]| {
        task.apply(command("node").current_dir(task.sandbox.root()), inputs).start()
    };
    task.sandbox.write("test_a.py", FAILING);
    task.sandbox.write("test_b.py", "def test_other(): pass");

    let inputs = [
        ("name", "gpu;1]"),
        ("each", "test_*.py"),
        ("junit", "a,b.xml"),
        ("run", "env\npytest --junitxml=a,b.xml {}"),
    ];
    let run = node(&inputs).finish();
    let log =
        azure::Log::of(run.expect_exit(1).expect_no_text(azure::SECRET).expect_no_text("INPUT_"));
    assert_eq!(
        ["reason", "passed", "exitCode"].map(|name| log.outputs[name].as_str()),
        ["tests-failed", "2", "1"]
    );
    assert_eq!(log.places, ["test_a.py:3"]);
    let runs: Vec<_> = log
        .test_runs
        .iter()
        .map(|(title, xml)| (title.as_str(), xml.contains("test_bad")))
        .collect();
    assert_eq!(runs, [("gpu;1]: test_a.py", true), ("gpu;1]: test_b.py", false)]);

    for (script, code, state) in [
        ("pytest test_b.py", 0, "ok"),
        ("pytest -k $(echo nothing)", 3, "confirmed-empty"),
        ("true", 4, "query-failed"),
    ] {
        assert_eq!(
            azure::Log::of(node(&[("run", script)]).finish().expect_exit(code)).outputs["state"],
            state
        );
    }

    let running = node(&[("run", SLEEPING)]);
    running.await_text("started").signal(Signal::INT);
    assert_eq!(azure::Log::of(running.finish().expect_exit(130)).outputs["reason"], "cancelled");
    assert!(!is_alive(&read(task.sandbox.path("pid"))));
}

#[test]
fn an_inner_guard_writes_no_outputs_and_its_result_reaches_the_outer() {
    let (sandbox, step) = (Sandbox::default(), github::Step::default());
    sandbox.write("r.xml", "<testsuite><testcase name='a'/></testsuite>");
    let run = |flags: &[&str], script: &str| {
        let mut guard = phase(&sandbox, flags, &format!("PATH=$BIN:$PATH; {script}"));
        step.apply(&mut guard).env("BIN", bin_dir()).run()
    };
    expect(&run(&[], "run-phase --report-only --junit r.xml"), passed(1, 0));
    assert_eq!(read(step.0.path("GITHUB_OUTPUT")).matches("state=").count(), 1);
    expect(&run(&[], &format!("run-phase -- {PASS}")), passed(2, 0));
    expect(&run(&[], "run-phase -- echo no tests ran in 0.01s"), no_tests(0));
    run(&[], &format!("{PASS}; run-phase -- echo no tests ran in 0.01s")).expect_exit(1);
    run(&[], &format!("run-phase -- true || {PASS}")).expect_result(4, "no-evidence");
    let failing = "run-phase --report-only --junit r.xml; echo '== 1 failed in 0.01s =='";
    run(&[], failing).expect_result(1, "tests-failed");
    run(&["--no-tests"], "run-phase --timeout 0.1 -- sleep 60").expect_result(1, "timeout");
    run(&["--no-tests"], "PATH=$BIN reclaim-slurm-jobs ci- -1").expect_result(4, "command-missing");
}

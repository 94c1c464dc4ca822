//! A tier's prerequisites.

use std::process::Command;

use ci_guards_tests::gpu_host::{GpuHost, Interface};
use ci_guards_tests::{Sandbox, Start, github, guard, isolated};
use serde_json::{Value, json};

use super::GUARD;

fn require(sandbox: &Sandbox, words: &[&str]) -> Command {
    let mut command = guard(GUARD);
    command.current_dir(sandbox.root()).arg("require").args(words);
    command
}

fn tier_with(requires: &str) -> Sandbox {
    let sandbox = Sandbox::default();
    sandbox.write(
        ".ci-guards.yml",
        format!("version: 1\ntiers:\n  e2e:\n    requires: {{{requires}}}"),
    );
    sandbox
}

#[test]
fn it_checks_all_and_reports_all() {
    let sandbox = tier_with(
        "commands: [git, no-srun], python: [pytest, needs_more], writable: [., no/dir], memory: 1MiB",
    );
    sandbox.write("needs_more.py", "print('noise')\nimport no_such_module");
    let mut command = require(
        &sandbox,
        &[
            "e2e",
            "--json",
            "--memory=999T",
            "--env=SET",
            "--env=EMPTY",
            "--env=MACRO",
            "--env=UNSET",
        ],
    );
    let run = command.envs([("SET", "s3cret"), ("EMPTY", ""), ("MACRO", "$(MACRO)")]).run();
    let result = run.expect_result(1, "requirements-missing").expect_no_text("s3cret").json();
    let results: Value =
        result["checks"].as_array().unwrap().iter().map(|check| check["result"].clone()).collect();
    let (ok, missing) = ("ok", "missing");
    assert_eq!(
        results,
        json!([ok, missing, ok, missing, ok, missing, missing, ok, missing, missing, missing])
    );
    run.expect_text("not found on PATH=/").expect_text("/.tools/python/bin/python3 (Python 3.");
    run.expect_text("says ModuleNotFoundError: No module named 'no_such_module'");
    assert!(run.stderr.ends_with("\nRESULT: FAIL\n"));

    require(&sandbox, &["--free-disk=1K", "--memory=1M", "--python=python"])
        .run()
        .expect_exit(0)
        .expect_text("\nRESULT: PASS\n");
    require(&sandbox, &["--free-disk=999T"]).run().expect_exit(1).expect_text(" free in /tmp/");
    require(&sandbox, &["--python=no-python", "--python-import=os"])
        .run()
        .expect_exit(1)
        .expect_text("the interpreter no-python");
    for (words, message) in [
        (&[][..], "nothing to check"),
        (&["e2"], "did you mean `e2e`?"),
        (&["--command="], "is empty"),
    ] {
        require(&sandbox, words).run().expect_exit(2).expect_text(message);
    }
}

#[test]
fn a_skip_must_be_asked_for_and_is_never_silent() {
    let (sandbox, step) = (tier_with("commands: no-srun"), github::Step::default());
    let run = step.apply(&mut require(&sandbox, &["e2e", "--allow-skip"])).run();
    assert!(
        run.expect_exit(3)
            .expect_text("::warning::e2e is skipped")
            .stdout
            .ends_with("\nRESULT: PASS (SKIPPED: e2e)\n")
    );
    assert_eq!(step.outputs()["run"], "false");
    let run = step.apply(&mut require(&sandbox, &["e2e"])).run();
    assert!(!run.expect_exit(1).log().contains("ignored in CI"));
    assert!(!step.outputs().contains_key("run"));

    let by_variable = |ci: &[(&str, &str)]| {
        require(&sandbox, &["e2e", "--ci=none"])
            .env("CI_GUARDS_ALLOW_SKIP", "1")
            .envs(ci.to_vec())
            .run()
    };
    by_variable(&[]).expect_exit(3);
    for ci in ["GITHUB_ACTIONS", "TF_BUILD", "CI"] {
        by_variable(&[(ci, "true")]).expect_exit(1).expect_text("ignored in CI");
    }
}

#[test]
fn without_settings_a_tiers_name_labels_the_flags_and_is_no_check_itself() {
    let sandbox = Sandbox::default();
    require(&sandbox, &["e2e", "--command=sh"]).run().expect_exit(0);
    require(&sandbox, &["e2e"]).run().expect_exit(2);
}

#[test]
fn a_probe_that_does_not_answer_is_never_a_skip() {
    let sandbox = Sandbox::default();
    sandbox.write("hangs.py", "import time; time.sleep(600)");
    sandbox.write("crashes.py", "import os; os.abort()");
    sandbox.write("quits.py", "import os; os._exit(0)");
    for module in ["hangs", "crashes", "quits"] {
        let run = require(
            &sandbox,
            &[
                "--allow-skip",
                "--empty-ok",
                "--timeout=3",
                "--command=no-srun",
                "--python-import",
                module,
            ],
        )
        .run();
        run.expect_exit(4).expect_within(3).expect_text("command no-srun").expect_no_text("PASS");
    }
}

#[test]
fn too_few_gpus_can_be_a_skip_and_a_dead_driver_cannot() {
    isolated(|| {
        for interface in Interface::usable() {
            let host = GpuHost::new(interface);
            host.plug_in_card();
            for (description, gpus, code) in [
                ("works\n0 -1", "1", 0),
                ("works\n0 -1", "2", 3),
                ("mismatch", "1", 4),
                ("unloaded", "1", 4),
            ] {
                host.describe(description);
                host.guard(GUARD)
                    .args(["require", "--allow-skip", "--gpus", gpus])
                    .run()
                    .expect_exit(code);
            }
        }
    });
}

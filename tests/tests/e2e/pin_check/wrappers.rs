//! The action, the task and the pre-commit hook.

use ci_guards_tests::act::Act;
use ci_guards_tests::azure::{Log, Task};
use ci_guards_tests::git::in_repository;
use ci_guards_tests::{Start, bin_dir, command, isolated};

use super::{GUARD, WORKFLOW, repository, with_steps};

#[test]
fn the_action_is_red_for_findings_and_for_no_pipeline() {
    isolated(|| {
        let act = Act::default();
        let run = act.workflow("pin-check.yml").arg("workflow_dispatch").run();
        run.expect_exit(0).expect_text("| seen failure confirmed-empty failure 1");
    });
}

#[test]
fn the_task_annotates_each_finding() {
    let (task, sandbox) = (
        Task::staged("PinCheck", GUARD),
        repository(&[("ci/a.yml", "jobs:\n- job: a\n  container: a:1")]),
    );
    let run = |inputs| task.apply(command("node").current_dir(sandbox.root()), inputs).run();
    let log = Log::of(run(&[("audit", "true")]).expect_exit(1));
    assert_eq!((&log.places[..], &*log.outputs["findings"]), (&["ci/a.yml:3".to_owned()][..], "1"));
    assert!(log.summaries[0].contains("unpinned-image"));
    sandbox.write(".ci-guards.yml", "version: 1\npin-check: {allow: a}");
    assert_eq!(Log::of(run(&[("audit", "false")]).expect_exit(0)).outputs["state"], "ok");
}

#[test]
fn the_hook_runs_under_pre_commit() {
    let sandbox =
        repository(&[(&format!("project/{WORKFLOW}"), &with_steps("    - uses: a/b@v1"))]);
    let hooks = sandbox
        .copy_from_repo("hooks", &[".pre-commit-hooks.yaml", "scripts", "Cargo.toml", "src"]);
    in_repository(&hooks, "git init -q; change README.md");
    let run = |script: &str| {
        in_repository(&sandbox.path("project"), &format!("{script}; git add -A"));
        let mut pre_commit = command("pre-commit");
        pre_commit.current_dir(sandbox.path("project")).arg("try-repo").arg(&hooks);
        pre_commit.env("HOME", sandbox.folder("home")).env("CI_GUARDS_BIN_DIR", bin_dir()).run()
    };
    run("git init -q").expect_exit(1).expect_text("ci.yml:5:13: unpinned-action");
    run(&format!("sed -i s/v1/{}/ {WORKFLOW}", super::SHA)).expect_exit(0).expect_text("Passed");
}

//! Skips on request, and passes that must not outlive their plan.

use ci_guards_tests::git::Remote;
use ci_guards_tests::{Start, command, guard};
use serde_json::json;

use super::gates::{event, verdict};
use super::{BOTH, GUARD, Job, System, expect_tiers};

const SKIPPABLE: &str = "version: 1
filter-pushes: true
tiers:
  gpu: {paths: src, labels: force, skip-label: skip-gpu, skip-text: '[skip gpu]'}
";
const ASK: &str = "git commit -q --amend -m 'Tidy up' -m 'Not yet [Skip\u{a0}GPU]'";

#[test]
fn a_skip_by_label_passes_and_one_by_text_does_not() {
    let remote = Remote::new(SKIPPABLE);
    let asked = format!("change src/a.py; {ASK}");
    let table: [(&str, &[&str], i32, &str); 7] = [
        ("change src/a.py", &["Skip-GPU"], 0, "none-planned"),
        ("change src/a.py", &["skip-gpu", "force"], 0, "as-planned"),
        (&asked, &[], 1, "skipped-by-request"),
        (&asked, &["skip-gpu"], 0, "none-planned"),
        (&asked, &["force"], 0, "as-planned"),
        (&format!("{asked}; change README.md"), &[], 0, "as-planned"),
        (&format!("change README.md; {ASK}"), &[], 0, "none-planned"),
    ];
    for (script, labels, code, reason) in table {
        remote.open_pull_request(script);
        let payload = event(&remote, "synchronize", labels, "NONE");
        let job =
            Job::github(remote.shallow_checkout("refs/pull/1/merge"), "pull_request", &payload);
        let plan = job.command(&[]).run().json();
        verdict(&plan).expect_result(code, reason);
        let failed =
            [format!("--plan={plan}"), r#"--needs={"gpu":{"result":"failure"}}"#.to_owned()];
        guard(GUARD)
            .args(["verdict", "--json"])
            .args(failed)
            .run()
            .expect_result(1, "jobs-did-not-pass");
    }
    remote.open_pull_request(&asked);
    let azure = Job::pull_request(System::Azure, &remote).command(&[]).run();
    verdict(&expect_tiers(&azure, &[])).expect_result(1, "skipped-by-request");
}

#[test]
fn no_request_counts_on_the_default_branch_or_in_its_queue_and_a_later_push_catches_up() {
    let remote = Remote::new(SKIPPABLE);
    let queue = "gh-readonly-queue/main/pr-1-0a1b";
    remote.run(&format!(
        "git checkout -qb side; change src/a.py; {ASK}; git branch {queue}; git checkout -q main"
    ));
    let push = |system, branch: &str| {
        let before = remote.id(&format!("{branch}~1"));
        let job = Job::push(system, &remote, &format!("refs/heads/{branch}"), &before);
        job.command(&["--label=skip-gpu"]).run()
    };
    for system in BOTH {
        verdict(&expect_tiers(&push(system, "side"), &[])).expect_result(1, "skipped-by-request");
        expect_tiers(&push(system, queue), &["gpu"]);
    }
    remote.run("git merge -q side; git checkout -q side; change README.md; git checkout -q main");
    for system in BOTH {
        expect_tiers(&push(system, "main"), &["gpu"]);
    }
    expect_tiers(push(System::GitHub, "side").expect_text("the last push"), &["gpu"]);
}

#[test]
fn a_fork_is_not_green_before_the_run_on_its_copy() {
    let remote = Remote::new(
        "version: 1\npull-request-branches: pull-request/*\ntiers: {gpu: {paths: src, forks: false, labels: force}}",
    );
    for (file, code, reason) in [("src/a.py", 1, "awaiting-copy"), ("README.md", 0, "none-planned")]
    {
        remote.open_pull_request(&format!("change {file}"));
        let payload = event(&remote, "opened", &["force"], "NONE");
        let github = Job::github(remote.folder(), "pull_request", &payload);
        let azure =
            Job::pull_request(System::Azure, &remote).with("SYSTEM_PULLREQUEST_ISFORK", "True");
        for job in [github, azure] {
            verdict(&expect_tiers(&job.command(&[]).run(), &[])).expect_result(code, reason);
        }
    }
    let init = guard(GUARD).current_dir(remote.folder()).arg("init").run();
    init.expect_text(r#"branches: [main, "pull-request/*"]"#).expect_text("!= github.repository");
    let workflow = init.stdout.split_once("ci.yml:\n").unwrap().1;
    let workflow = workflow.split_inclusive("toJSON(needs) }}").next().unwrap();
    let saved = remote.sandbox.write("ci.yml", workflow.replace("<sha>", &"a".repeat(40)));
    command("actionlint").arg(saved).run().expect_exit(0);
}

#[test]
fn a_moved_pull_request_is_compared_with_its_new_base_and_not_with_the_old_test_merge() {
    let remote = Remote::new("version: 1\ntiers: {gpu: {paths: src}}");
    remote.run(
        "git checkout -qb parent; change src/a.py; git checkout -qb topic; change README.md
         git checkout -q --detach parent; git merge -q --no-ff -m merge topic",
    );
    let mut payload = event(&remote, "edited", &[], "NONE");
    payload["changes"] = json!({ "base": { "ref": { "from": "parent" } } });
    let job = Job::github(remote.folder(), "pull_request", &payload);
    expect_tiers(&job.command(&[]).run(), &["gpu"]);
}

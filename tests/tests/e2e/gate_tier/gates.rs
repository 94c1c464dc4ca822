//! Label gates, base branches, mirror branches and merge queues.

use std::path::{Path, PathBuf};

use ci_guards_tests::act::Act;
use ci_guards_tests::git::Remote;
use ci_guards_tests::{Run, Start, command, guard, isolated};
use serde_json::{Value, json};

use super::{BOTH, GUARD, Job, System, expect_tiers, local, pull_request_payload};

const GATED: &str = "version: 1
tiers:
  kept: {paths: src, needs-label: 'ci: run', fresh-label: false}
  fresh: {paths: src, needs-label: 'ci: run', fresh-label: true, trusted: [owner, Member], labels: force}
";

/// The event `action`, on a fork's pull request with these labels. `labeled` adds the last one.
pub(super) fn event(remote: &Remote, action: &str, labels: &[&str], author: &str) -> Value {
    let mut payload = pull_request_payload(remote);
    let labels: Vec<_> = labels.iter().map(|name| json!({ "name": name })).collect();
    (payload["action"], payload["label"]) = (json!(action), json!(labels.last()));
    let request = &mut payload["pull_request"];
    (request["labels"], request["author_association"]) = (json!(labels), json!(author));
    request["head"]["repo"]["full_name"] = json!("fork/project");
    payload
}

/// The verdict on a run whose jobs did as planned.
pub(super) fn verdict(plan: &Value) -> Run {
    let result =
        |tier: &Value| json!({ "result": if tier["run"] == true { "success" } else { "skipped" } });
    let tiers = plan["tiers"].as_object().unwrap();
    let needs: Value = tiers.iter().map(|(name, tier)| (name.clone(), result(tier))).collect();
    let flags = [format!("--plan={plan}"), format!("--needs={needs}")];
    guard(GUARD).args(["verdict", "--json", "--empty-ok"]).args(flags).run()
}

#[test]
fn a_tier_waits_for_its_label_and_the_verdict_is_red_until_then() {
    let remote = Remote::new(GATED);
    remote.open_pull_request("change src/a.py");
    let plan = |action, labels: &[&str], author| {
        let payload = event(&remote, action, labels, author);
        Job::github(remote.folder(), "pull_request", &payload).command(&[]).run()
    };
    let both = &["kept", "fresh"];
    let table: [(&str, &[&str], &str, &[&str]); 8] = [
        ("opened", &[], "NONE", &[]),
        ("opened", &[], "COLLABORATOR", &[]),
        ("labeled", &["CI: Run"], "NONE", both),
        ("synchronize", &["ci: run"], "NONE", &["kept"]),
        ("labeled", &["ci: run", "bug"], "NONE", &["kept"]),
        ("labeled", &["force"], "NONE", &["fresh"]),
        ("synchronize", &["force"], "NONE", &[]),
        ("synchronize", &[], "MEMBER", &["fresh"]),
    ];
    for (action, labels, author, tiers) in table {
        let verdict = verdict(&expect_tiers(&plan(action, labels, author), tiers));
        match tiers == both {
            true => verdict.expect_result(0, "as-planned"),
            false => {
                verdict.expect_result(1, "awaiting-label").expect_text("adds the label ci: run")
            }
        };
    }

    let azure = Job::pull_request(System::Azure, &remote);
    verdict(&expect_tiers(&azure.command(&[]).run(), &[]))
        .expect_exit(1)
        .expect_text("does not show");
    expect_tiers(&azure.command(&["--label=ci: run"]).run(), both);
    expect_tiers(
        &Job::github(remote.folder(), "issue_comment", &json!({})).command(&[]).run(),
        &[],
    );
    expect_tiers(&local(&remote.folder(), &["--event=push"]).run(), both);
    remote.open_pull_request("change tools/x.sh");
    verdict(&expect_tiers(&plan("opened", &[], "NONE"), &[])).expect_result(0, "none-planned");
}

#[test]
fn by_default_a_label_approves_one_commit_of_a_fork_and_all_of_a_branch() {
    let remote = Remote::new("version: 1\ntiers: {gpu: {paths: src, needs-label: run}}");
    remote.open_pull_request("change src/a.py");
    let table: [(&str, &str, &[&str]); 3] = [
        ("labeled", "fork/project", &["gpu"]),
        ("synchronize", "fork/project", &[]),
        ("synchronize", "org/project", &["gpu"]),
    ];
    for (action, repository, tiers) in table {
        let mut payload = event(&remote, action, &["run"], "NONE");
        payload["pull_request"]["head"]["repo"]["full_name"] = json!(repository);
        let job = Job::github(remote.folder(), "pull_request", &payload);
        expect_tiers(&job.command(&[]).run(), tiers);
    }
}

/// What `init` prints, with these edits, and shell in place of the checkout action.
fn workflow_from_init(remote: &Remote, edits: &[(&str, &str)]) -> PathBuf {
    const END: &str = "toJSON(needs) }}";
    let printed = guard(GUARD).current_dir(remote.folder()).arg("init").run().stdout;
    let checkout = "run: git init -q; git remote add origin \"$REMOTE\"; \
                    git fetch -q --depth=1 origin refs/pull/1/merge; git checkout -q FETCH_HEAD";
    let text = &printed[printed.find("name: CI").unwrap()..printed.find(END).unwrap() + END.len()];
    let text = edits.iter().fold(text.to_owned(), |text, (old, new)| text.replace(old, new));
    let text = text
        .replace("uses: actions/checkout@<sha>", checkout)
        .replace("<sha>", "0123456789abcdef0123456789abcdef01234567");
    remote.sandbox.write("ci.yml", text)
}

fn under_act(act: &Act, workflow: &Path, remote: &Remote, payload: &Value) -> Run {
    let mut act = act.in_checkout(&remote.folder(), workflow);
    act.args(["pull_request", "--eventpath"])
        .arg(remote.sandbox.write("event.json", payload.to_string()));
    act.arg(format!("--env=REMOTE=file://{}", remote.folder().display()));
    act.arg(format!("--env=STORE={}", remote.sandbox.folder("store").display())).run()
}

#[test]
fn the_verdict_needs_the_merge_of_a_sharded_tier() {
    isolated(|| {
        let remote = Remote::new("version: 1\ntiers: {gpu: {shards: 2}}");
        remote.open_pull_request("change tests/test_{a,b,c}.py");
        let plan = expect_tiers(&local(&remote.folder(), &["--head=topic"]).run(), &["gpu"]);
        verdict(&plan).expect_exit(1).expect_text("gpu_merge (missing from the list)");

        // Shell stands in for the artifact actions, and `env` takes their inputs.
        let act = Act::default();
        let run = |records: &str| {
            let download = format!("run: cp \"$STORE\"/{records} .\n        env:");
            let edits = [
                ("run: pytest {}", "no-tests: true\n          run: test -f {}"),
                (
                    "uses: actions/upload-artifact@<sha>\n        if: ${{ !cancelled() }}\n        with:",
                    "run: cp shard-*.json \"$STORE\"\n        env:",
                ),
                ("uses: actions/download-artifact@<sha>\n        with:", &download),
            ];
            under_act(
                &act,
                &workflow_from_init(&remote, &edits),
                &remote,
                &pull_request_payload(&remote),
            )
        };
        run("*").expect_exit(0).expect_text("2 planned jobs passed");
        run("shard-1.json").expect_exit(1).expect_text("did not pass: gpu_merge (failed)");
    });
}

#[test]
fn the_workflow_from_init_gates_on_the_label_under_act() {
    isolated(|| {
        let remote = Remote::new(
            "version: 1\ntiers: {gpu: {paths: src, needs-label: 'ci: run', fresh-label: true, skip-label: skip}}",
        );
        let (act, workflow) = (
            Act::default(),
            workflow_from_init(
                &remote,
                &[("run: pytest", "no-tests: true\n          run: echo ran gpu")],
            ),
        );
        command("actionlint").arg(&workflow).run().expect_exit(0);
        let run = |action, labels: &[&str]| {
            under_act(&act, &workflow, &remote, &event(&remote, action, labels, "NONE"))
        };
        remote.open_pull_request("change src/a.py");
        run("opened", &[]).expect_exit(1).expect_text("awaiting-label").expect_no_text("| ran gpu");
        run("labeled", &["ci: run"])
            .expect_exit(0)
            .expect_text("| ran gpu")
            .expect_text("| RESULT: PASS\n");
        run("labeled", &["ci: run", "bug"]).expect_exit(0).expect_no_text("Job succeeded");
        run("edited", &[]).expect_exit(0).expect_no_text("Job succeeded");
        run("labeled", &["skip"]).expect_exit(0).expect_text("(SKIPPED: gpu)");
        for (action, key, value) in [
            ("edited", "changes", json!({ "base": { "ref": { "from": "parent" } } })),
            ("unlabeled", "label", json!({ "name": "skip" })),
        ] {
            let mut payload = event(&remote, action, &[], "NONE");
            payload[key] = value;
            under_act(&act, &workflow, &remote, &payload)
                .expect_exit(1)
                .expect_text("awaiting-label");
        }
        remote.open_pull_request("change src/a.py; change src/b.py");
        run("synchronize", &["ci: run"])
            .expect_exit(1)
            .expect_text("add it again")
            .expect_no_text("| ran gpu");
        remote.open_pull_request("change README.md");
        run("opened", &[]).expect_exit(0).expect_text("(SKIPPED: gpu)").expect_no_text("| ran gpu");
    });
}

#[test]
fn targets_filter_by_the_base_branch_and_a_mirror_branch_is_a_pull_request() {
    let remote = Remote::new(
        "version: 1
pull-request-branches: pull-request/*
tiers:
  gpu: {paths: src, targets: main, branches: main, events: pull_request}
  tools: {paths: tools}
  release: {targets: 'release/*'}",
    );
    remote.open_pull_request("change src/a.py; change README.md; git branch pull-request/7");
    remote.run("change tools/x.sh");
    for system in BOTH {
        let request = Job::pull_request(system, &remote);
        expect_tiers(
            request.command(&[]).run().expect_text("main is not in its `targets`"),
            &["gpu"],
        );
        expect_tiers(&request.command(&["--branch=release/2"]).run(), &["release"]);
        let push = Job::push(system, &remote, "refs/heads/pull-request/7", &remote.id("topic~1"));
        assert_eq!(expect_tiers(&push.command(&[]).run(), &["gpu"])["event"], "pull_request");
        assert_eq!(
            push.command(&["changes"]).run().json()["files"],
            json!(["README.md", "src/a.py"])
        );
    }
}

#[test]
fn a_merge_queue_is_compared_with_its_base_branch() {
    let remote = Remote::new("version: 1\ntiers: {gpu: {paths: src}, tools: {paths: tools}}");
    remote.run("git checkout -qb queue; change src/a.py; change README.md; git checkout -q main");
    let group = json!({ "base_ref": "refs/heads/main", "base_sha": remote.id("queue~1"), "head_sha": remote.id("queue") });
    let payload = json!({ "merge_group": group });
    let plan = || {
        Job::github(remote.shallow_checkout("queue"), "merge_group", &payload).command(&[]).run()
    };
    expect_tiers(&plan(), &["gpu"]);
    let entry = "refs/heads/gh-readonly-queue/main/pr-12-0a1b";
    remote.run(&format!("git update-ref {entry} queue"));
    for system in BOTH {
        let push = Job::push(system, &remote, entry, &remote.id("queue~1"));
        assert_eq!(expect_tiers(&push.command(&[]).run(), &["gpu"])["event"], "merge_queue");
    }
    remote.run("git merge -q queue");
    expect_tiers(plan().expect_text("the base already has this commit"), &["gpu", "tools"]);
}

#[test]
fn no_azure_run_of_a_pull_requests_ref_is_known_to_be_no_forks() {
    let remote = Remote::new("version: 1\ntiers: {gpu: {forks: false}}");
    for reason in ["Manual", "ResourceTrigger", "IndividualCI"] {
        let job = |is_fork| {
            Job::azure(remote.folder(), reason, "refs/pull/1/merge")
                .with("SYSTEM_PULLREQUEST_ISFORK", is_fork)
        };
        job("False").command(&[]).run().expect_exit(4).expect_text("forks: false");
        expect_tiers(&job("True").command(&[]).run(), &[]);
    }
}

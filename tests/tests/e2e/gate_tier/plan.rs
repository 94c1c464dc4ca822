//! Which tiers run.

use ci_guards_tests::git::{Remote, in_repository};
use ci_guards_tests::{Sandbox, Start, azure, github};
use serde_json::{Value, json};

use super::{BOTH, GUARD, Job, SETTINGS, System, expect_tiers, local, pull_request_payload};

const ALL: &[&str] = &["unit", "e2e"];

#[test]
fn paths_decide_a_pull_request_and_the_reason_names_the_file_or_rule() {
    let remote = Remote::new(SETTINGS);
    let table: [(&str, &[&str], &str); 6] = [
        ("src/b.py", ALL, "src/b.py matches src/**"),
        ("tools/x.sh", &["unit"], "no changed file is in its `paths`"),
        ("README.md src/notes.md docs/a.txt LICENSE", &[], "every changed file is in `ignore`"),
        (".ci-guards.yml", ALL, ".ci-guards.yml changed, which makes every path match"),
        (".github/workflows/ci.yml", ALL, "makes every path match"),
        ("ci/azure-pipelines-gpu.yml", ALL, "makes every path match"),
    ];
    for (files, tiers, why) in table {
        remote.open_pull_request(&format!("change {files}"));
        for system in BOTH {
            let result =
                expect_tiers(&Job::pull_request(system, &remote).command(&[]).run(), tiers);
            assert!(result["tiers"]["e2e"]["why"].as_str().unwrap().contains(why), "{result}");
            assert_eq!((&result["degraded"], &result["warnings"]), (&json!([]), &json!([])));
        }
    }
}

#[test]
fn drafts_labels_and_forks() {
    let remote = Remote::new(SETTINGS);
    let plan = |edits: &[(&str, Value)], tiers: &[&str]| {
        let mut payload = pull_request_payload(&remote);
        edits
            .iter()
            .for_each(|(field, value)| *payload.pointer_mut(field).unwrap() = value.clone());
        expect_tiers(
            &Job::github(remote.shallow_checkout("refs/pull/1/merge"), "pull_request", &payload)
                .command(&[])
                .run(),
            tiers,
        );
    };
    let (draft, label) = (
        ("/pull_request/draft", json!(true)),
        ("/pull_request/labels", json!([{ "name": "Run-GPU" }])),
    );
    remote.open_pull_request("change src/a.py");
    plan(std::slice::from_ref(&draft), &["unit"]);
    plan(&[draft.clone(), ("/action", json!("ready_for_review"))], ALL);
    plan(
        &[label.clone(), ("/pull_request/head/repo/full_name", json!("stranger/project"))],
        &["unit"],
    );
    plan(&[("/pull_request/head/repo", Value::Null)], &["unit"]);

    let azure = || Job::pull_request(System::Azure, &remote);
    expect_tiers(
        azure().command(&[]).run().expect_text("whether this is a draft is not known"),
        ALL,
    );
    expect_tiers(&azure().with("SYSTEM_PULLREQUEST_ISFORK", "True").command(&[]).run(), &["unit"]);
    azure()
        .with("SYSTEM_PULLREQUEST_ISFORK", "")
        .command(&[])
        .run()
        .expect_exit(4)
        .expect_text("forks: false");

    remote.open_pull_request("change README.md");
    plan(&[draft, label], &["e2e"]);
}

#[test]
fn a_push_runs_all_of_its_tiers_unless_it_opts_in_to_paths() {
    let remote = Remote::new(SETTINGS);
    let before = remote.id("main");
    remote.run("change README.md; git branch main-old; git tag v1");
    for system in BOTH {
        for (reference, tiers) in [
            ("refs/heads/main", ALL),
            ("refs/heads/main-old", &["unit"]),
            ("refs/tags/v1", &["unit"]),
        ] {
            expect_tiers(&Job::push(system, &remote, reference, &before).command(&[]).run(), tiers);
        }
    }

    let remote = Remote::new(format!("{SETTINGS}filter-pushes: true\n"));
    let before = remote.id("main");
    remote.run("change tools/x.sh; change README.md");
    expect_tiers(
        &Job::push(System::GitHub, &remote, "refs/heads/main", &before).command(&[]).run(),
        &["unit"],
    );
    // The last commit alone is docs, and must not be what decides.
    for (system, before) in [
        (System::GitHub, "0".repeat(40)),
        (System::GitHub, "1".repeat(40)),
        (System::Azure, before),
    ] {
        let result = expect_tiers(
            &Job::push(system, &remote, "refs/heads/main", &before).command(&[]).run(),
            ALL,
        );
        assert_eq!(result["degraded"][0]["question"], "which files changed");
    }
}

#[test]
fn manual_and_scheduled_runs_count_as_a_change() {
    let remote = Remote::new(SETTINGS);
    remote.run("change README.md");
    let github = |event, payload| Job::github(remote.shallow_checkout("main"), event, &payload);
    let azure = |reason| Job::azure(remote.shallow_checkout("main"), reason, "refs/heads/main");
    for manual in
        [github("workflow_dispatch", json!({ "inputs": { "tiers": "" } })), azure("Manual")]
    {
        expect_tiers(&manual.command(&[]).run(), ALL);
        expect_tiers(&manual.command(&["--tiers=all"]).run(), ALL);
        expect_tiers(&manual.command(&["--tiers=e2e"]).run(), &["e2e"]);
        manual
            .command(&["--tiers=unit,e2"])
            .run()
            .expect_exit(2)
            .expect_text(".yml:5: there is no tier `e2`; did you mean `e2e`?");
        manual.command(&["changes"]).run().expect_result(0, "not-compared");
    }
    expect_tiers(
        &github("workflow_dispatch", json!({ "inputs": { "tiers": "e2e" } })).command(&[]).run(),
        &["e2e"],
    );
    for other in [
        github("schedule", json!({})),
        azure("Schedule"),
        github("repository_dispatch", json!({})),
        azure("BuildCompletion"),
    ] {
        expect_tiers(
            other.command(&["--tiers=e2e"]).run().expect_text("--tiers is ignored"),
            &["unit"],
        );
    }
}

#[test]
fn an_event_that_cannot_be_read_decides_nothing() {
    let remote = Remote::new(SETTINGS);
    let job = |payload| Job::github(remote.full_clone(), "pull_request", &payload);
    let cut_off = remote.sandbox.write("cut.json", r#"{"pull_request": {"#);
    let table = [
        (job(json!({})), "/pull_request/base/sha"),
        (job(json!({ "pull_request": { "base": { "sha": "--help" } } })), "/pull_request/base/sha"),
        (job(json!({})).with("GITHUB_EVENT_PATH", cut_off.to_str().unwrap()), "EOF"),
        (job(json!({})).with("GITHUB_EVENT_PATH", "/no/such.json"), "/no/such.json"),
        (Job::azure(remote.full_clone(), "", ""), "BUILD_REASON is not set"),
    ];
    for (job, words) in table {
        assert_eq!(
            job.command(&["--empty-ok"]).run().expect_exit(4).expect_text(words).json()["tiers"],
            Value::Null
        );
    }
}

#[test]
fn on_a_laptop_it_compares_the_work_tree_with_the_default_branch() {
    let remote = Remote::new(SETTINGS);
    remote.run("git rm -q .ci-guards.yml; git commit -qm none; git branch -m trunk-of-ours");
    let clone = remote.full_clone();
    let plan = |script: &str, tiers: &[&str]| {
        in_repository(&clone, script);
        expect_tiers(&local(&clone.join("src"), &[]).run(), tiers)
    };
    plan("git checkout -qb topic", &[]);
    plan("change README.md; echo x >docs/new.txt", &[]);
    assert_eq!(
        plan("mkdir new; echo x >new/b.py", &["tests"])["tiers"]["tests"]["why"],
        "new/b.py changed"
    );
    plan("rm -r new; echo x >>tools/x.sh", &["tests"]);
    plan("git commit -qam code; change README.md", &["tests"]);
    ci_guards_tests::guard(GUARD)
        .current_dir(&clone)
        .run()
        .expect_text("  tests  run       tools/x.sh changed\n");

    expect_tiers(&local(&clone, &["--base=HEAD~1", "--head=HEAD"]).run(), &[]);
    expect_tiers(local(&clone, &["--base=typo"]).run().expect_text("no commit typo"), &["tests"]);
    expect_tiers(
        local(Sandbox::default().root(), &[]).run().expect_text("not a git repository"),
        &["tests"],
    );
}

#[test]
fn flags_ask_what_would_happen() {
    let remote = Remote::new(SETTINGS);
    remote.open_pull_request("change src/a.py");
    let table: [(&[&str], &[&str]); 7] = [
        (&["--head=topic"], ALL),
        (&["plan", "--head=topic", "--draft"], &["unit"]),
        (&["--head=topic", "--fork"], &["unit"]),
        (&["--label=run-gpu"], &["e2e"]),
        (&["--event=push"], ALL),
        (&["--event=push", "--branch=main/x"], &["unit"]),
        (&["--event", "merge_queue", "--base", "main", "--head", "topic"], &["unit"]),
    ];
    for (flags, tiers) in table {
        expect_tiers(&local(&remote.folder(), flags).run(), tiers);
    }
}

#[test]
fn outputs_have_each_systems_shape_and_a_files_name_stays_text() {
    let remote = Remote::new("version: 1\ntiers: {gpu-e2e: {}, never: {events: tag}}");
    remote.open_pull_request(r"change $'a $(Secret) \'\n::error::b ##vso[task.complete]'");
    let step = github::Step::default();
    let run = step.apply(&mut Job::pull_request(System::GitHub, &remote).command(&[])).run();
    assert_eq!(github::commands(&run), []);
    let on_azure =
        azure::Log::of(&Job::pull_request(System::Azure, &remote).command(&[]).run()).outputs;
    for (outputs, matrix) in
        [(step.outputs(), r#"["gpu-e2e"]"#), (on_azure, r#"{"gpu_e2e":{"tier":"gpu-e2e"}}"#)]
    {
        let seen = ["gpu-e2e", "never", "tiers", "matrix"].map(|name| outputs[name].as_str());
        assert_eq!(seen, ["true", "false", r#"{"gpu-e2e":true,"never":false}"#, matrix]);
        assert!(!outputs["plan"].contains(['$', '\'']));
        assert_eq!(
            serde_json::from_str::<Value>(&outputs["plan"]).unwrap()["tiers"],
            run.json()["tiers"]
        );
    }
}

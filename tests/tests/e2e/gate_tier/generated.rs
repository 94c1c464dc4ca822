//! GitLab's and Buildkite's events, and the pipelines that are generated for them.

use ci_guards_tests::git::{Remote, in_repository};
use ci_guards_tests::{Run, Start, read};
use serde_json::{Value, json};

use super::{SETTINGS, expect_tiers, local};

const BOTH: &[&str] = &["unit", "e2e"];

/// `variables` are `NAME=value` words, of which the last for a name counts.
fn plan(folder: &std::path::Path, variables: &str, words: &[&str]) -> Run {
    let pairs = variables.split_whitespace().map(|pair| pair.split_once('=').unwrap());
    local(folder, words).envs(pairs).run()
}

#[test]
fn gitlab_compares_each_kind_of_pipeline_with_its_own_base() {
    let remote = Remote::new(SETTINGS);
    let start = remote.id("main");
    remote.run("git checkout -qb topic; change tools/x.sh; git checkout -q main; change src/a.py
                git checkout -q --detach; git merge -q --no-ff -m test topic; git branch merged; git checkout -q main");
    let request = format!(
        "GITLAB_CI=true CI_PIPELINE_SOURCE=merge_request_event CI_MERGE_REQUEST_IID=1 \
         CI_MERGE_REQUEST_PROJECT_ID=1 CI_MERGE_REQUEST_SOURCE_PROJECT_ID=1 \
         CI_MERGE_REQUEST_TARGET_BRANCH_NAME=main CI_MERGE_REQUEST_DIFF_BASE_SHA={start} \
         CI_MERGE_REQUEST_EVENT_TYPE=detached"
    );
    let merged = "CI_MERGE_REQUEST_EVENT_TYPE=merged_result";
    let (labels, push) =
        ("CI_MERGE_REQUEST_LABELS=a,run-gpu", "CI_PIPELINE_SOURCE=push CI_COMMIT_BRANCH");
    let table: [(&str, &str, &[&str]); 11] = [
        ("topic", "", &["unit"]),
        ("topic", "CI_PIPELINE_SOURCE=parent_pipeline", &["unit"]),
        ("topic", labels, BOTH),
        ("topic", &format!("{labels} CI_MERGE_REQUEST_SOURCE_PROJECT_ID=2"), &["unit"]),
        ("topic", "CI_MERGE_REQUEST_EVENT_TYPE=new_kind", BOTH),
        (
            "merged",
            &format!("{merged} CI_MERGE_REQUEST_TARGET_BRANCH_SHA={}", remote.id("main")),
            &["unit"],
        ),
        ("merged", merged, BOTH),
        ("merged", &format!("{merged} CI_MERGE_REQUEST_DRAFT=true"), &["unit"]),
        ("merged", "CI_MERGE_REQUEST_EVENT_TYPE=merge_train", &["unit"]),
        ("main", &format!("{push}=main"), BOTH),
        ("topic", &format!("{push}=topic"), &["unit"]),
    ];
    for (branch, more, expected) in table {
        expect_tiers(
            &plan(&remote.shallow_checkout(branch), &format!("{request} {more}"), &[]),
            expected,
        );
    }
    let folder = remote.shallow_checkout("merged");
    let train = plan(&folder, &format!("{request} CI_MERGE_REQUEST_EVENT_TYPE=merge_train"), &[]);
    assert_eq!(train.expect_text("1 file changed").json()["event"], "merge_queue");
    for more in
        ["CI_MERGE_REQUEST_PROJECT_ID=", "CI_PIPELINE_SOURCE=trigger", "CI_PIPELINE_SOURCE="]
    {
        for words in [&[][..], &["--event=pull_request"]] {
            plan(&folder, &format!("{request} {more}"), words).expect_result(4, "partial-reply");
        }
    }
}

#[test]
fn buildkite_fetches_the_base_branch_and_skips_nothing_on_a_guess() {
    let remote = Remote::new(SETTINGS);
    let stale = remote.full_clone();
    remote.run(
        "change src/a.py; git checkout -qb topic; git revert --no-edit HEAD; git checkout -q main",
    );
    in_repository(&stale, "git fetch -q origin topic; git checkout -q FETCH_HEAD");
    let request = "BUILDKITE=true BUILDKITE_SOURCE=webhook BUILDKITE_BRANCH=topic BUILDKITE_PULL_REQUEST=1 \
                   BUILDKITE_PULL_REQUEST_BASE_BRANCH=main BUILDKITE_REPO=git@git.test:lab/app.git \
                   BUILDKITE_PULL_REQUEST_REPO=https://git.test/lab/app.git";
    let run = |more: &str| plan(&stale, &format!("{request} {more}"), &[]);
    let table: [(&str, &[&str]); 6] = [
        ("", BOTH),
        ("BUILDKITE_PULL_REQUEST_DRAFT=true", &["unit"]),
        ("BUILDKITE_PULL_REQUEST_DRAFT=true BUILDKITE_PULL_REQUEST_LABELS=a,run-gpu", BOTH),
        ("BUILDKITE_PULL_REQUEST_REPO=https://git.test/other/app.git", &["unit"]),
        ("BUILDKITE_PULL_REQUEST_BASE_BRANCH=gone", BOTH),
        ("BUILDKITE_PULL_REQUEST=false BUILDKITE_BRANCH=main", BOTH),
    ];
    for (more, expected) in table {
        expect_tiers(&run(more), expected);
    }
    run("BUILDKITE_PULL_REQUEST_REPO=").expect_result(4, "partial-reply");
    run("BUILDKITE_PULL_REQUEST=false BUILDKITE_BRANCH=other:topic")
        .expect_result(4, "partial-reply");
}

#[test]
fn a_generated_pipeline_has_the_planned_jobs_and_no_way_around_them() {
    let remote = Remote::new("version: 1\ntiers: {docs: {}, gpu: {shards: 2, needs-label: go}}");
    let folder = remote.folder();
    let generate = |system: &str, more: &[&str]| -> Value {
        let files = ["--empty-ok", "--jobs-file=jobs.yml", "--pipeline-file=out.json"];
        plan(&folder, system, &[&files, more].concat()).expect_exit(0);
        serde_json::from_str(&read(folder.join("out.json"))).unwrap()
    };
    remote.sandbox.write(
        "remote/jobs.yml",
        "steps:
          - {key: docs, command: a}
          - group: g
            skip: true
            steps: [{key: gpu, command: b, depends_on: docs, soft_fail: true, if: 'false'}]
          - {key: gpu_merge, command: c, depends_on: [gpu, docs]}",
    );
    let only_gpu = ["--event=manual", "--tiers=gpu"];
    assert_eq!(
        generate("BUILDKITE=true", &only_gpu)["steps"],
        json!([
            { "group": "g", "steps": [{ "key": "gpu", "command": "b", "depends_on": [], "parallelism": 2 }] },
            { "key": "gpu_merge", "command": "c", "depends_on": ["gpu"] },
        ])
    );
    let child = generate("GITLAB_CI=true", &only_gpu);
    assert!(
        child["docs"].is_null() && child["verdict"].is_null() && child["gpu"]["parallel"] == 2,
        "{child}"
    );

    let waiting = generate("GITLAB_CI=true", &["--event=pull_request"]);
    assert!(
        waiting["gpu"].is_null()
            && waiting["verdict"]["script"][0].as_str().unwrap().ends_with("gpu; exit 1")
    );
    remote.sandbox.write("remote/jobs.yml", "steps: [{key: docs, command: a}]");
    let files = ["--jobs-file=jobs.yml", "--pipeline-file=out.json"];
    plan(&folder, "BUILDKITE=true", &files).expect_exit(2).expect_text("no step has the key `gpu`");

    // What `init` prints is a jobs file for these settings.
    let printed = plan(&folder, "BUILDKITE=true", &["init"]).expect_exit(0).json();
    let (_, jobs) =
        printed["details"].as_str().unwrap().split_once("for .buildkite/jobs.yml:").unwrap();
    remote.sandbox.write("remote/jobs.yml", jobs.split("next:").next().unwrap());
    assert_eq!(generate("BUILDKITE=true", &only_gpu)["steps"][1]["key"], "gpu_merge");
    plan(&folder, "GITLAB_CI=true", &["init"])
        .expect_text("strategy: depend")
        .expect_text(".gpu_merge:");
}

#[test]
fn a_planned_job_keeps_its_text_and_cannot_pass_by_proxy() {
    let remote = Remote::new("version: 1\ntiers: {a: {}, b: {}, c: {}}");
    let generate = |system: &str, jobs: &str| -> Value {
        remote.sandbox.write("remote/jobs.yml", jobs);
        let words = ["--event=manual", "--jobs-file=jobs.yml", "--pipeline-file=out.json"];
        plan(&remote.folder(), system, &words).expect_exit(0);
        serde_json::from_str(&read(remote.folder().join("out.json"))).unwrap()
    };
    let build = generate(
        "BUILDKITE=true",
        "steps:
          - {key: a, env: {CUDA: ON, MPI: no, DEBUG: true}}
          - {key: b, matrix: {adjustments: [{with: x, soft_fail: true}, {with: y, skip: true}]}}
          - {key: c}",
    );
    assert_eq!(build["steps"][0]["env"], json!({ "CUDA": "ON", "MPI": "no", "DEBUG": true }));
    assert_eq!(
        build["steps"][1]["matrix"]["adjustments"],
        json!([{ "with": "x" }, { "with": "y", "skip": true }])
    );

    let child = generate(
        "GITLAB_CI=true",
        "spec: {inputs: {}}
---
.site: {trigger: {include: site.yml}}
.a: {trigger: lab/app}
.b: {extends: [.site, .b]}
.c:
  needs: [{job: build}]
  retry: 1
  retry: 2
  variables: {1: x}
  rules: !reference [.site, rules]
  script:
    - !reference [build, script]
build: {needs: [approve], script: x}
approve: {when: manual, script: x}
deploy: {when: manual, script: x}",
    );
    assert_eq!(child["a"]["trigger"], json!({ "project": "lab/app", "strategy": "depend" }));
    assert_eq!(child["b"]["trigger"], json!({ "strategy": "depend" }));
    assert_eq!(child["approve"], json!({ "allow_failure": false }));
    assert!(child["c"]["trigger"].is_null() && child["deploy"].is_null(), "{child}");
}

//! The settings file as people save it, and `init`.

use ci_guards_tests::git::Remote;
use ci_guards_tests::{Run, Start, command, guard, read};

use super::{GUARD, SETTINGS, expect_tiers, local};

fn plan_with(settings: impl AsRef<[u8]>) -> Run {
    let remote = Remote::new(SETTINGS);
    remote.run("echo x >>tests/e2e/t.py");
    let file = remote.sandbox.write("settings.yml", settings);
    local(&remote.folder(), &["--config", file.to_str().unwrap()]).run()
}

#[test]
fn every_way_to_save_it_gives_the_same_plan() {
    let expected = expect_tiers(&plan_with(SETTINGS), &["unit", "e2e"])["tiers"].clone();
    let windows = format!("\u{feff}{}", SETTINGS.replace('\n', "\r\n"));
    let anchors = SETTINGS
        .replace("unit: {}", "unit: &open {drafts: true}")
        .replace("  e2e:\n", "  e2e:\n    <<: *open\n");
    let scalars = SETTINGS
        .replace("[main]", "main")
        .replace(r#"["src/**", "tests/e2e/**"]"#, "tests/e2e/**")
        .replace("unit: {}", "unit:");
    let utf16: Vec<_> = windows.encode_utf16().flat_map(u16::to_le_bytes).collect();
    for bytes in [windows.into_bytes(), utf16, anchors.into_bytes(), scalars.into_bytes()] {
        assert_eq!(plan_with(bytes).expect_exit(0).json()["tiers"], expected);
    }
}

#[test]
fn a_typo_is_an_error_with_its_line() {
    let table = [
        ("drafts:", "draft:", ":9: unknown key `draft`; did you mean `drafts`?"),
        ("tiers:", "teirs:", ":3: unknown key `teirs`; did you mean `tiers`?"),
        (
            "pull_request",
            "pull-request",
            ":7: `pull-request` is not an event; did you mean `pull_request`?",
        ),
        ("unit:", "plan:", ":4: `plan` cannot name a tier"),
        ("unit:", "unit tests:", ":4: `unit tests` cannot name a tier"),
        ("unit: {}", "unit: {requires: {gpu: 1}}", ":4: unknown key `gpu`; did you mean `gpus`?"),
        (
            "unit: {}",
            "unit: {fresh-label: true}",
            ":4: the tier unit has a label gate with no label",
        ),
        ("unit: {}", "unit: {needs-label: ''}", ":4: the tier unit has a label gate with no label"),
        (
            "unit: {}",
            "unit: {trusted: members}",
            ":4: `members` is not an author association; did you mean `member`?",
        ),
        (
            "unit: {}",
            "unit: {shards: many}",
            ":4: expected a whole number (found `many`), in `tiers.unit.shards`",
        ),
        (
            "unit: {}",
            "unit: {skip-text: ''}",
            "would match every commit, in `tiers.unit.skip-text`",
        ),
        (
            "unit: {}",
            "unit: {skip-label: a, labels: A}",
            ":4: the label a would both start and skip",
        ),
        ("tiers:", "pull-request-branches: a b\ntiers:", ":3: `a b` is one string"),
        ("src/**", "src/[", ":6: error parsing glob"),
    ];
    for (right, wrong, message) in table {
        plan_with(SETTINGS.replace(right, wrong)).expect_result(2, "usage").expect_text(message);
    }
}

#[test]
fn a_pattern_that_can_never_match_gets_a_warning() {
    plan_with(SETTINGS).expect_no_text("warning:");
    plan_with(SETTINGS.replace("src/**", "source/**"))
        .expect_exit(0)
        .expect_text("source/** in the tier e2e matches no tracked file");
    plan_with(SETTINGS.replace("src/**", "docs/**"))
        .expect_text("docs/** in the tier e2e matches only files in `ignore`");
}

#[test]
fn a_pattern_that_would_be_misread_skips_nothing_and_gets_a_warning() {
    let table = [
        ("tiers: {gpu: {paths: 'src/**, tests/**'}}", r#"write the list ["src/**", "tests/**"]"#),
        ("tiers: {gpu: {paths: '@(src|tests)/**'}}", "runs as if it had no `paths`"),
        ("ignore: ['!(tests)/**']\ntiers: {gpu: {}}", "no file is ignored"),
        ("pipelines: a,b\ntiers: {gpu: {paths: src}}", "every change makes every path match"),
        ("tiers: {gpu: {paths: \"src/**\\nt**.py\"}}", "tests/e2e/t.py matches t**.py"),
    ];
    for (settings, words) in table {
        expect_tiers(plan_with(format!("version: 1\n{settings}")).expect_text(words), &["gpu"]);
    }
}

#[test]
fn a_key_without_a_value_gets_a_warning_and_runs_no_fork() {
    let remote = Remote::new(SETTINGS);
    remote.run("echo x >>tests/e2e/t.py");
    let table: [(&str, &str, &[&str]); 7] = [
        ("forks", "", &[]),
        ("forks", "null", &[]),
        ("forks", "~", &[]),
        ("drafts", "", &["gpu"]),
        ("fresh-label", "", &["gpu"]),
        ("filter-pushes", "", &["gpu"]),
        ("shards", "", &["gpu"]),
    ];
    for (key, value, tiers) in table {
        let settings = format!("version: 1\ntiers:\n  gpu:\n    {key}: {value}\n");
        let file = remote.sandbox.write("settings.yml", settings);
        let words = ["--config", file.to_str().unwrap(), "--fork", "--draft"];
        let run = local(&remote.folder(), &words).run();
        expect_tiers(run.expect_text(&format!("`{key}` in the tier gpu has no value")), tiers);
    }
}

#[test]
fn a_misnamed_branch_skips_nothing_and_gets_a_warning() {
    let remote = Remote::new(SETTINGS);
    remote.run("echo x >>tests/e2e/t.py");
    let plan = |settings: String, event| {
        let file = remote.sandbox.write("settings.yml", format!("version: 1\n{settings}"));
        let words = ["--config", file.to_str().unwrap(), event, "--branch=main"];
        local(&remote.folder(), &words).run()
    };
    for (key, event) in [("targets", "--event=pull_request"), ("branches", "--event=push")] {
        let with = |name| plan(format!("tiers: {{gpu: {{{key}: '{name}'}}}}"), event);
        for name in
            ["origin/main", "refs/remotes/origin/main", "main|dev", "/^main/", "v/.*", "$BASE"]
        {
            expect_tiers(with(name).expect_text(&format!("as if it had no `{key}`")), &["gpu"]);
        }
        for name in ["refs/heads/origin/main", "v1.*", "{dev,next}", "v[^0]"] {
            expect_tiers(with(name).expect_no_text("warning:"), &[]);
        }
    }
    let copies = plan("pull-request-branches: origin/pr/*".to_owned(), "--event=push");
    copies.expect_exit(0).expect_text("may miss a branch");
}

#[test]
fn inits_pipeline_starts_for_all_that_a_tier_names() {
    let remote = Remote::new(
        "version: 1
pull-request-branches: pr/*
tiers:
  e2e: {targets: release/*, branches: [refs/heads/main, release/*, '!release/0', 'v{1,2}']}
  nightly: {events: [tag, schedule]}",
    );
    let init = |system| guard(GUARD).current_dir(remote.folder()).args(["init", system]).run();
    init("--ci=azure")
        .expect_text(r#"pr: ["*"]"#)
        .expect_text(r#"[main, "gh-readonly-queue/*", "release/*", "v*", "pr/*"]"#)
        .expect_text("tags:")
        .expect_text("schedules:");
    init("--ci=gitlab")
        .expect_text(r"$CI_COMMIT_BRANCH =~ /^release\/.*$/")
        .expect_text(r"$CI_COMMIT_BRANCH =~ /^pr\/.*$/")
        .expect_text("if: $CI_COMMIT_TAG")
        .expect_text(r#"== "schedule""#);
    let github = init("--ci=none");
    github
        .expect_text(r#"branches: [main, "release/*", "v**", "pr/*"]"#)
        .expect_text(r#"tags: ["**"]"#)
        .expect_text("- cron:");
    let workflow = github.stdout.split_once("ci.yml:\n").unwrap().1;
    let workflow = &workflow[..workflow.find("(needs) }}").unwrap() + 10];
    let saved = remote.sandbox.write("ci.yml", workflow.replace("<sha>", &"a".repeat(40)));
    command("actionlint").arg(saved).run().expect_exit(0);
}

#[test]
fn init_writes_settings_that_work_and_never_overwrites() {
    let remote = Remote::new("");
    remote.run("git rm -q .ci-guards.yml; git commit -qm none");
    let init = || guard(GUARD).current_dir(remote.folder().join("src")).arg("init").run();
    init().expect_exit(0).expect_text("for .github/workflows/ci.yml").expect_no_text("azure");
    expect_tiers(local(&remote.folder(), &[]).run().expect_no_text("warning:"), &["tests"]);

    let file = remote.folder().join(".ci-guards.yml");
    let uncommented = read(&file).replace("  # gpu", "  gpu").replace("  #   ", "    ");
    std::fs::write(&file, &uncommented).unwrap();
    remote.run("change azure-pipelines.yml .github/workflows/old.yml");
    let run = init();
    assert_eq!(read(&file), uncommented);
    run.expect_text("was not changed").expect_text(
        "dependsOn: [plan, tests, gpu_single, gpu_single_merge, gpu_multi, gpu_multi_merge]",
    );
    run.expect_text("in('true', dependencies.plan.outputs['plan.gpu'])");

    let workflow = run
        .stdout
        .split_once("ci.yml:\n")
        .unwrap()
        .1
        .split_once("for azure-pipelines.yml:")
        .unwrap()
        .0;
    for needed in [
        "ready_for_review",
        "pull_request.number",
        "if: always()",
        "'partial verdict'",
        "fromJSON(needs.plan.outputs.tiers).gpu",
    ] {
        assert!(workflow.contains(needed), "{needed}");
    }
    let saved = remote.sandbox.write("ci.yml", workflow.replace("<sha>", &"a".repeat(40)));
    command("actionlint").arg(saved).run().expect_exit(0);
}

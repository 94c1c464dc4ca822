//! What holds for every guard.

use std::collections::BTreeMap;

use ci_guards_tests::cluster::with_cluster;
use ci_guards_tests::{
    Sandbox, Start, azure, bin_dir, buildkite, github, gitlab, guard, guards, read,
};
use serde_json::json;

#[test]
fn help_has_examples_and_exit_codes() {
    for name in guards() {
        let help = guard(&name).arg("--help").run();
        help.expect_exit(0).expect_text(&format!("\n  {name} ")).expect_text("4      query-failed");
        let version = format!("{name} {}\n", env!("CARGO_PKG_VERSION"));
        assert_eq!(guard(&name).arg("--version").run().expect_exit(0).stdout, version);
    }
}

#[test]
fn a_usage_error_is_reported_like_any_result() {
    for name in guards() {
        let step = github::Step::default();
        let run = step.apply(guard(&name).args(["--json", "--no\n::notice::such-flag"])).run();
        let result = run.expect_result(2, "usage").json();
        let fields = ["schema", "guard", "state", "degraded"].map(|field| result[field].clone());
        assert_eq!(fields, [json!(1), json!(name), json!("usage"), json!([])]);
        assert_eq!(step.outputs()["state"], "usage");
        let commands: Vec<_> = github::commands(&run).into_iter().map(|(name, _)| name).collect();
        assert_eq!(commands, ["error"]);
    }
}

#[test]
fn a_users_text_is_no_command_on_any_system() {
    const TEXT: &str = "--no\n::notice::a ##vso[task.setvariable variable=b]c\n--- d\n+++ e\n\
                        \x1b[0Ksection_start:1:f\r\x1b[0K</failure>\nG=h";
    for name in guards() {
        let sandbox = Sandbox::default();
        let start = || {
            let mut guard = guard(&name);
            guard.arg(TEXT);
            guard
        };
        let run = github::Step::default().apply(&mut start()).run();
        assert_eq!(github::commands(run.expect_exit(2)).len(), 1);
        let run = start().env("TF_BUILD", "True").run();
        assert_eq!(azure::Log::of(run.expect_exit(2)).outputs.len(), 2);

        gitlab::job(&mut start(), sandbox.root()).run().expect_exit(2).expect_no_text("\x1b");
        let outputs = read(gitlab::results(sandbox.root()).join(format!("{name}.env")));
        assert!(
            outputs.lines().all(|line| line.ends_with("=usage")) && outputs.lines().count() == 2
        );

        let log = buildkite::job(&mut start(), &sandbox).run().expect_exit(2).log();
        assert!(
            !log.lines().any(|line| line.starts_with("--- ") || line.starts_with("+++ ")),
            "{log}"
        );
        assert_eq!(buildkite::recorded(&sandbox, &format!("test.{name}.state")), "usage");
    }
    // An item's name is in titles and tables.
    let sandbox = Sandbox::default();
    let mut phase = guard("run-phase");
    phase.args(["--no-tests", "--jobs=2", "--each-from=echo '--- a'", "--", "false", "{}"]);
    let log =
        buildkite::job(phase.current_dir(sandbox.root()), &sandbox).run().expect_exit(1).log();
    assert!(log.contains("--- a") && !log.lines().any(|line| line.starts_with("--- a")), "{log}");
}

#[test]
fn ci_overrides_the_detected_system() {
    for name in guards() {
        let run =
            |ci: &[&str]| guard(&name).args(ci).arg("--bad").env("GITHUB_ACTIONS", "true").run();
        run(&[]).expect_text("::error").expect_no_text("##vso");
        run(&["--ci", "azure"]).expect_text("##vso[task.logissue").expect_no_text("::error");
        run(&["--ci=none"]).expect_no_text("##vso").expect_no_text("::error");
    }
}

#[test]
fn a_result_that_reaches_nobody_is_not_a_success() {
    with_cluster("", |cluster| {
        let script = |redirection: &str| {
            let mut bash = cluster.command("bash");
            bash.args(["-c", &format!(r#""$0" ci- -1 --empty-ok --json {redirection}"#)]);
            bash.arg(bin_dir().join("reclaim-slurm-jobs")).env("GITHUB_ACTIONS", "true");
            bash
        };
        script(">/dev/full").run().expect_exit(4).expect_text("could not write the result");
        script("").env("GITHUB_OUTPUT", "/dev/full").run().expect_result(4, "result-not-delivered");
        let run = script("").env("GITHUB_STEP_SUMMARY", "/dev/full").run();
        run.expect_exit(0).expect_text("::warning::could not write the job summary");
        script("2>/dev/full").run().expect_result(0, "no-match");
    });
}

#[test]
fn a_flag_takes_the_same_kind_of_value_in_every_guard() {
    // These take more than the others, such as `none`, a GPU type or a list, or words of their own.
    const WIDER: [(&str, &str); 6] = [
        ("run-phase", "gpus"),
        ("run-phase", "pattern"),
        ("dispatch-slurm", "gpus"),
        ("dispatch-slurm", "retry-on"),
        ("reclaim-slurm-jobs", "job-id"),
        ("reclaim-slurm-jobs", "name"),
    ];
    let mut seen = BTreeMap::new();
    for name in guards() {
        let interface = guard(&name).arg("--describe").run().json();
        for flag in
            interface["parameters"].as_array().unwrap().iter().filter(|p| p["positional"] == false)
        {
            let (long, form) = (
                flag["flag"].as_str().unwrap(),
                [&flag["kind"], &flag["value_name"]].map(Clone::clone),
            );
            if !WIDER.contains(&(name.as_str(), long)) {
                assert_eq!(
                    form,
                    *seen.entry(long.to_owned()).or_insert(form.clone()),
                    "{name} --{long}"
                );
            }
        }
    }
    for (name, before) in [("gate-tier", "require"), ("inspect-jobs", "jobs")] {
        for flag in ["--import=torch", "--python-import=torch"] {
            guard(name).args(["--describe", before, flag]).run().expect_exit(0);
        }
    }
}

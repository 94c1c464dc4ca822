//! A CI system that the guard cannot read is no laptop.

use ci_guards_tests::Start;
use ci_guards_tests::git::Remote;

use super::{SETTINGS, expect_tiers, local};

#[test]
fn every_tier_runs_and_the_plan_says_why() {
    let remote = Remote::new("version: 1\ntiers: {gpu: {paths: src, events: pull_request}}");
    let run = |mark: &str, value: &str, words: &[&str]| {
        local(&remote.folder(), words).env(mark, value).run()
    };
    for (mark, value) in [("CI", "true"), ("CI", "woodpecker"), ("JENKINS_URL", "http://ci.test")] {
        expect_tiers(&run(mark, value, &[]), &["gpu"]);
    }
    run("CI", "1", &[]).expect_text("this CI system is not one whose events can be read");
    // None of these flags makes it right to compare main with itself.
    for flag in ["--ci=none", "--base=main", "--event=pull_request"] {
        expect_tiers(&run("CI", "true", &[flag]), &["gpu"]);
    }
    run("CI", "true", &["changes"]).expect_exit(4);
    expect_tiers(&run("CI", "false", &[]), &[]);

    remote.open_pull_request("change docs/a.md");
    expect_tiers(&run("CI", "true", &["--base=main", "--head=topic"]), &[]);
}

#[test]
fn a_rule_about_forks_cannot_be_decided() {
    let remote = Remote::new(SETTINGS);
    let run =
        |words: &[&str]| local(&remote.folder(), words).env("JENKINS_URL", "http://ci.test").run();
    run(&[]).expect_result(4, "partial-reply");
    run(&["--event=pull_request"]).expect_result(4, "partial-reply");
    expect_tiers(&run(&["--fork"]), &["unit"]);
    expect_tiers(&run(&["--event=push", "--branch=main"]), &["unit", "e2e"]);
}

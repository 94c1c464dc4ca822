//! The fault sweep, over every request of each command.

use base64::prelude::{BASE64_STANDARD, Engine};
use ci_guards_tests::Run;
use ci_guards_tests::devops::{DevOps, HEAD, TOKEN, agent, job_request};
use ci_guards_tests::sweep::{Case, require, sweep};
use serde_json::json;

use super::{empty_list, gated, run, ungated};

fn swept(case: &Case, devops: &DevOps, arguments: &[&str]) -> Run {
    devops.server.inject(case);
    let seconds = if case.plan.is_some() { 1 } else { 30 };
    let run = run(devops, &[arguments, &[&format!("--timeout={seconds}")]].concat());
    run.expect_within(seconds + 1)
        .expect_no_text(TOKEN)
        .expect_no_text(&BASE64_STANDARD.encode(format!(":{TOKEN}")));
    run
}

#[test]
fn no_fault_hides_an_approval() {
    sweep(&[], |case| {
        let devops = gated();
        devops.answer("/approvals", empty_list());
        let run = swept(case, &devops, &["list", "--build=7"]);
        require(run.code == 4, "a hidden approval is never confirmed away", &run)
    });
    sweep(&[], |case| {
        let run = swept(case, &ungated(), &["list"]);
        let was_never_answered = !case.can_recover();
        require(
            run.code == 4 && case.plan.is_some() || run.code == 3 && !was_never_answered,
            "empty needs every answer",
            &run,
        )
    });
}

#[test]
fn no_fault_fakes_an_approval_or_approves_another_build() {
    sweep(&[], |case| {
        let devops = gated();
        let run = swept(case, devops.gated(8), &["approve", "--build=7", "--commit", HEAD]);
        let statuses = devops.world().statuses();
        require(statuses[1] == "pending", "another build is left alone", &run)?;
        require(
            run.code == 0 && statuses[0] == "approved" || run.code == 4 && case.plan.is_some(),
            "0 means approved",
            &run,
        )
    });
}

#[test]
fn no_fault_gives_a_wrong_reason() {
    sweep(&[], |case| {
        let devops = ungated();
        devops.world().agents = vec![agent(1, "online", false)];
        devops.world().requests = vec![job_request(1, 7)];
        let run = swept(case, &devops, &["triage", "--build=7"]);
        require(
            run.json()["reason"] == "agent-disabled" || run.code == 4 && case.plan.is_some(),
            "the reason is true",
            &run,
        )
    });
}

#[test]
fn no_fault_passes_a_build_whose_approval_timed_out() {
    sweep(&[], |case| {
        let devops = gated();
        devops.world().approvals[0]["status"] = json!("timedOut");
        devops.world().finish(7, "succeeded", "skipped");
        let run = swept(case, &devops, &["watch", "--build=7"]);
        require(run.code == 1 || run.code == 4 && case.plan.is_some(), "it did not pass", &run)
    });
}

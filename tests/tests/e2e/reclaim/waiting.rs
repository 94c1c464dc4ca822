//! It waits for jobs to leave, and says so when they do not.

use ci_guards_tests::cluster::with_cluster;
use ci_guards_tests::{Start, eventually, read};
use rustix::process::Signal;
use serde_json::json;

use super::{GUARD, PATTERN, reclaim};

#[test]
fn a_job_that_ignores_sigterm_is_waited_for_and_a_latecomer_is_caught() {
    with_cluster("KillWait=5", |cluster| {
        let stubborn = cluster.start_stubborn_job("ci-a-1");
        let guard = reclaim(cluster).args(["--interval", "0.5"]).start();
        cluster.await_state(stubborn, "COMPLETING");
        let late = cluster.submit("ci-late-1", &["--hold"]);
        let result = guard.finish().expect_exit(0).json();
        assert_eq!(cluster.queue(), [0; 0]);
        assert_eq!(result["cancelled"], json!([stubborn, late]));
    });
}

#[test]
fn a_job_that_is_already_completing_is_not_an_empty_queue() {
    with_cluster("KillWait=4", |cluster| {
        let id = cluster.start_stubborn_job("ci-a-1");
        cluster.command("scancel").arg(id.to_string()).run().expect_exit(0);
        reclaim(cluster).args(["--interval", "0.5"]).run().expect_result(0, "reclaimed");
        assert_eq!(cluster.queue(), [0; 0]);
    });
}

#[test]
fn survivors_are_listed_and_the_controller_is_asked_gently() {
    with_cluster("KillWait=300", |cluster| {
        let id = cluster.start_stubborn_job("ci-a-1");
        for program in ["squeue", "scancel"] {
            cluster.wrap(program, &format!(r#"echo {program} >>calls; real "$@""#));
        }
        let run =
            reclaim(cluster).envs([("RECLAIM_TIMEOUT", "4"), ("RECLAIM_INTERVAL", "1")]).run();
        run.expect_result(1, "jobs-survived").expect_within(4).expect_text("after 4s");
        run.expect_text("COMPLETING  n1     None").expect_text(&format!("\n  scancel {id}\n"));
        assert_eq!(
            (&run.json()["cancelled"], &run.json()["remaining"]),
            (&json!([]), &json!([id]))
        );

        let calls = read(cluster.sandbox.path("calls"));
        assert_eq!(calls.matches("scancel").count(), 1);
        assert!((3..=13).contains(&calls.matches("squeue").count()), "{calls}");
    });
}

#[test]
fn a_refused_cancel_is_shown_in_the_schedulers_words() {
    with_cluster("", |cluster| {
        let id = cluster.submit("ci-a-1", &["--hold"]);
        let mut guard = cluster.guard_as_nobody(GUARD);
        let run = guard.args(PATTERN).args(["--user=root", "--timeout=2", "--json"]).run();
        run.expect_result(1, "jobs-survived").expect_text("scancel exited with code 210");
        assert!(run.json()["details"].as_str().unwrap().contains("Access/permission denied"));
        assert_eq!(cluster.queue(), [id]);
    });
}

#[test]
fn a_cancel_that_fails_with_exit_0_is_tried_again() {
    with_cluster("", |cluster| {
        cluster.submit("ci-a-1", &["--hold"]);
        // As Spur does.
        cluster.wrap("scancel", r#"mkdir once 2>&- && echo "not the leader" >&2 || real "$@""#);
        reclaim(cluster).run().expect_exit(0).expect_text("> not the leader");
        assert_eq!(cluster.queue(), [0; 0]);
    });
}

#[test]
fn a_scancel_that_prompts_for_ever_is_cut_off() {
    with_cluster("", |cluster| {
        cluster.submit("ci-a-1", &["--hold"]);
        cluster.wrap("scancel", r#"SCANCEL_INTERACTIVE=true real "$@""#);
        let mut capped = cluster.command("prlimit");
        capped.arg("--data=400000000").arg(ci_guards_tests::bin_dir().join(GUARD));
        let run = capped.args(PATTERN).args(["--timeout=3", "--json"]).run();
        run.expect_result(1, "jobs-survived").expect_within(3);
        assert!(run.log().len() < 20_000);
    });
}

#[test]
fn a_timeout_of_zero_still_cancels_once() {
    with_cluster("", |cluster| {
        cluster.submit("ci-a-1", &["--hold"]);
        let run = reclaim(cluster).env("RECLAIM_TIMEOUT", "0").env("RECLAIM_INTERVAL", "").run();
        run.expect_text("cancelling 1 job").expect_within(0);
        assert_eq!(cluster.queue(), [0; 0]);
    });
}

#[test]
fn a_signal_ends_the_wait_and_keeps_what_was_learnt() {
    with_cluster("", |cluster| {
        let id = cluster.submit("ci-a-1", &["--hold"]);
        cluster.wrap("scancel", "touch cancelling; sleep 987");
        let marker = cluster.sandbox.path("cancelling");
        for (signal, code) in [(Signal::INT, 130), (Signal::TERM, 143)] {
            let guard = reclaim(cluster).arg("--empty-ok").start();
            eventually("scancel runs", || std::fs::remove_file(&marker).is_ok());
            guard.signal(signal);
            let run = guard.finish();
            let result = run.expect_result(code, "cancelled").expect_within(5).json();
            assert_eq!(
                (&result["state"], &result["remaining"]),
                (&json!("interrupted"), &json!([id]))
            );
            let is_gone = || cluster.command("pgrep").args(["-f", "sleep 987"]).run().code == 1;
            eventually("the hanging scancel is gone", is_gone);
        }
    });
}

//! A scheduler that does not answer is never an empty queue.

use ci_guards_tests::Start;
use ci_guards_tests::cluster::with_cluster;
use serde_json::{Value, json};

use super::reclaim;

#[test]
fn a_stopped_controller_is_query_failed_in_its_own_words() {
    with_cluster("", |cluster| {
        cluster.controller("stop");
        let patient = reclaim(cluster).args(["--timeout=12", "--empty-ok"]).start();
        reclaim(cluster)
            .arg("--timeout=2")
            .run()
            .expect_result(4, "query-timeout")
            .expect_within(2);

        let run = patient.finish();
        let result = run.expect_result(4, "query-error").expect_within(12).json();
        assert!(result["details"].as_str().unwrap().contains("Unable to contact slurm controller"));
        assert_eq!(
            (&result["state"], &result["remaining"]),
            (&json!("query-failed"), &Value::Null)
        );
    });
}

#[test]
fn a_frozen_controller_is_query_failed() {
    with_cluster("", |cluster| {
        cluster.controller("freeze");
        reclaim(cluster)
            .arg("--timeout=3")
            .run()
            .expect_result(4, "query-timeout")
            .expect_within(3);
    });
}

#[test]
fn a_controller_that_comes_back_half_way_gives_ok() {
    with_cluster("MessageTimeout=2", |cluster| {
        for (away, back, words) in
            [("stop", "start", "Unable to contact"), ("freeze", "thaw", "timed out")]
        {
            cluster.start_job("ci-a-1");
            cluster.controller(away);
            let guard = reclaim(cluster).start();
            guard.await_text(words);
            cluster.controller(back);
            guard.finish().expect_result(0, "reclaimed");
            assert_eq!(cluster.queue(), [0; 0]);
        }
    });
}

#[test]
fn a_controller_lost_after_the_cancel_confirms_nothing() {
    with_cluster("KillWait=300", |cluster| {
        let id = cluster.start_stubborn_job("ci-a-1");
        let guard = reclaim(cluster).arg("--timeout=6").start();
        cluster.await_state(id, "COMPLETING");
        cluster.controller("freeze");
        let run = guard.finish();
        run.expect_exit(4).expect_within(6).expect_text(&format!("scancel {id}"));
        assert_eq!(
            (&run.json()["cancelled"], &run.json()["remaining"]),
            (&json!([]), &json!([id]))
        );
    });
}

#[test]
fn exit_0_with_an_error_is_query_failed_but_a_warning_is_not() {
    with_cluster("", |cluster| {
        let run = reclaim(cluster).args(["--user=nosuchuser", "--timeout=2"]).run();
        run.expect_result(4, "query-error").expect_text("Invalid user: nosuchuser");

        cluster.wrap("squeue", r#"echo "bash: warning: cannot change locale" >&2; real "$@""#);
        let result = reclaim(cluster).run().expect_exit(3).json();
        assert_eq!(result["warnings"], json!(["bash: warning: cannot change locale"]));
    });
}

#[test]
fn a_wrapper_that_swallows_the_failure_is_query_failed() {
    with_cluster("MessageTimeout=1", |cluster| {
        cluster.wrap("squeue", r#"real "$@" 2>/dev/null | cat"#);
        cluster.controller("stop");
        reclaim(cluster).arg("--timeout=3").run().expect_result(4, "unreadable-reply");
    });
}

#[test]
fn a_missing_slurm_conf_is_query_failed() {
    with_cluster("", |cluster| {
        let run = reclaim(cluster).arg("--timeout=2").env("SLURM_CONF", "/no/slurm.conf").run();
        run.expect_exit(4).expect_within(2).expect_text("/no/slurm.conf");
    });
}

#[test]
fn a_missing_command_is_query_failed_at_once() {
    with_cluster("", |cluster| {
        cluster.submit("ci-a-1", &["--hold"]);
        for (present, missing) in [(&[][..], "squeue"), (&["squeue"], "scancel")] {
            let run = reclaim(cluster).env("PATH", cluster.sandbox.only_programs(present)).run();
            run.expect_result(4, "command-missing").expect_within(10);
            run.expect_text(&format!("{missing} is not on PATH")).expect_text("PATH=/tmp/");
        }
    });
}

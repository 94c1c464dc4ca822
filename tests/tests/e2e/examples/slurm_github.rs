//! `examples/slurm-github` under `act`, on real Slurm.

use std::process::Command;

use ci_guards_tests::act::Act;
use ci_guards_tests::cluster::{Cluster, with_cluster};
use ci_guards_tests::git::Remote;
use ci_guards_tests::http::{Reply, Server};
use ci_guards_tests::{Run, Start};
use serde_json::json;

fn on_cluster(test: impl FnOnce(&Cluster)) {
    with_cluster("MessageTimeout=2", |cluster| {
        let reservation =
            "create reservation Reservation=ci StartTime=now Duration=60 Users=root Nodes=n[1-3]";
        cluster.command("scontrol").args(reservation.split(' ')).run().expect_exit(0);
        test(cluster);
    });
}

fn workflow(act: &Act, cluster: &Cluster, project: &Remote, file: &str) -> Command {
    let mut act =
        act.in_checkout(&project.folder(), &project.folder().join(".github/workflows").join(file));
    act.arg(format!("--env=SLURM_CONF={}", cluster.conf().display()))
        .args(["--platform", "slurm=-self-hosted"])
        .env("PATH", cluster.sandbox.path_variable());
    act
}

/// Pushes `change` to `main`.
fn push(cluster: &Cluster, change: &str, flags: &[&str]) -> Run {
    let (project, act) = (super::project("slurm-github"), Act::default());
    project.run(&format!(
        "git remote add origin https://github.com/org/project; {change}; change src/a.py"
    ));
    let event = json!({ "ref": "refs/heads/main", "before": project.id("main~"), "after": project.id("main") });
    let event = project.sandbox.write("event.json", event.to_string());
    workflow(&act, cluster, &project, "ci.yml")
        .args(["push", "--eventpath"])
        .arg(event)
        .args(flags)
        .run()
}

#[track_caller]
fn expect_red(run: &Run, cause: &str) {
    let log = run.expect_exit(1).expect_text("RESULT: FAIL").log();
    let first = log.lines().find(|line| line.contains("::error") || line.contains("::warning"));
    assert!(
        first.is_some_and(|line| line.contains(cause)),
        "expected {cause:?} in {first:?} from {run}"
    );
}

#[test]
fn it_is_green_when_healthy() {
    on_cluster(|cluster| {
        let run = push(cluster, "true", &[]);
        run.expect_exit(0).expect_no_text("::error").expect_no_text("::warning");
        for line in [
            "tests/unit/test_host.py .",
            "tests/gpu/test_devices.py .",
            "tests/two_node/test_ranks.py .",
        ] {
            run.expect_text(line);
        }
        run.expect_text("mode=reserved").expect_text("| RESULT: PASS\n");
        assert_eq!(cluster.queue(), [0; 0]);
    });
}

#[test]
fn it_is_red_without_pytest() {
    on_cluster(|cluster| {
        cluster.wrap("python3", r#"real -S "$@""#);
        expect_red(&push(cluster, "true", &[]), "No module named 'pytest'");
    });
}

#[test]
fn it_is_red_when_the_test_folder_was_renamed() {
    on_cluster(|cluster| {
        expect_red(&push(cluster, "git mv tests/gpu tests/accelerator", &[]), "tests/gpu");
        assert_eq!(cluster.queue(), [0; 0]);
    });
}

#[test]
fn it_is_red_when_the_controller_is_down() {
    on_cluster(|cluster| {
        cluster.controller("stop");
        let run = push(cluster, "true", &["--var=SLURM_TIMEOUT=4"]);
        expect_red(&run, "Unable to contact slurm controller");
        run.expect_no_text("state=confirmed-empty");
    });
}

#[test]
fn it_is_red_when_a_tier_was_wrongly_skipped() {
    on_cluster(|cluster| {
        let slip = r"sed -i '/^  two-node:/,/if:/s/\.cluster/.clusters/' .github/workflows/ci.yml";
        expect_red(&push(cluster, slip, &[]), "two-node (skipped)");
    });
}

#[test]
fn the_sweep_cancels_what_a_dead_runner_left() {
    on_cluster(|cluster| {
        for run in ["1", "2"] {
            let mut dispatcher = cluster.guard("dispatch-slurm");
            dispatcher.args([
                "--name=gpu",
                "--time=5m",
                "--",
                "bash",
                "-c",
                "echo begun; sleep 600",
            ]);
            dispatcher.envs([
                ("GITHUB_REPOSITORY", "org/project"),
                ("GITHUB_RUN_ID", run),
                ("GITHUB_RUN_ATTEMPT", "1"),
            ]);
            let running = dispatcher.start();
            running.await_text("begun").signal(rustix::process::Signal::KILL);
            running.finish();
        }
        let github = Server::start(|request| {
            let (id, status) =
                if request.path.ends_with("/1") { (1, "completed") } else { (2, "in_progress") };
            Reply::json(200, &json!({ "id": id, "status": status, "run_attempt": 1 }))
        });
        let (project, act) = (super::project("slurm-github"), Act::default());
        project.run("git remote add origin https://github.com/org/project");
        let mut sweep = workflow(&act, cluster, &project, "sweep.yml");
        sweep.args([
            "schedule",
            "--secret=GITHUB_TOKEN=token-of-the-job",
            &format!("--env=GITHUB_API_URL={}", github.url),
        ]);
        sweep.run().expect_exit(0);
        assert_eq!(cluster.queue(), [2]);
    });
}

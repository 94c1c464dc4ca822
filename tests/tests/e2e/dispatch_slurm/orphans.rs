//! Dispatchers that were killed: `reclaim-slurm-jobs --this-job`, and `sweep`.

use std::process::Command;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};

use ci_guards_tests::azure::SECRET;
use ci_guards_tests::cluster::Cluster;
use ci_guards_tests::devops::{DevOps, PROJECT};
use ci_guards_tests::http::{Reply, Request, Server};
use ci_guards_tests::{Start, eventually, read};
use rustix::process::Signal;
use serde_json::json;

use super::{UNTIL_GO, dispatch, dispatch_with, github_job, guard, in_shell, on_cluster, shell};

pub(super) fn orphan(dispatcher: &mut Command) {
    let running = dispatcher.start();
    running.await_text("begun").signal(Signal::KILL);
    running.finish();
}

#[test]
fn this_job_takes_its_own_legs_jobs_and_no_others() {
    on_cluster("", |cluster| {
        let reclaim = |run, runner| {
            github_job(
                cluster.guard("reclaim-slurm-jobs").args(["--this-job", "--json"]),
                run,
                runner,
            )
            .run()
        };
        reclaim("7", "a").expect_result(3, "no-match");
        for (run, runner) in [("7", "a"), ("7", "a"), ("7", "b"), ("77", "a")] {
            orphan(github_job(
                &mut dispatch_with(
                    cluster,
                    "run",
                    &["--cleanup=echo $SLURM_JOB_ID >>cleaned"],
                    UNTIL_GO,
                ),
                run,
                runner,
            ));
        }
        shell(
            cluster,
            "scontrol update JobId=1 Name=renamed; scontrol update JobId=2 Comment=rewritten",
        );
        assert_eq!(reclaim("7", "a").expect_exit(0).json()["cancelled"], json!([1, 2]));
        assert_eq!((cluster.queue(), read(cluster.sandbox.path("cleaned")).len()), (vec![3, 4], 4));
        cluster.guard("reclaim-slurm-jobs").arg("--this-job").run().expect_exit(2);

        let again = |words: &[&str]| {
            let mut reclaim = cluster.guard("reclaim-slurm-jobs");
            github_job(reclaim.args(words), "7", "c").env("GITHUB_RUN_ATTEMPT", "2").run()
        };
        // Job 3 is another leg's, which may still be running, and job 4 is another run's.
        let by_name = |suffix, runner| {
            let mut reclaim = cluster.guard("reclaim-slurm-jobs");
            github_job(reclaim.args(["--json", "c", suffix]), "7", runner).run()
        };
        orphan(github_job(&mut dispatch(cluster, "run", UNTIL_GO), "7", "a"));
        let result = by_name("i", "a").expect_result(1, "jobs-left").json();
        assert_eq!([&result["cancelled"], &result["left"]], [&json!([5]), &json!([3])]);
        by_name("-1", "a").expect_result(3, "no-match");
        by_name("-7", "b").expect_result(1, "jobs-left").expect_text("--this-job");
        again(&["--this-job"]).expect_exit(3);
        again(&["--this-job", "--earlier-attempts"]).expect_exit(0);
        assert_eq!(cluster.queue(), [4]);
        shell(cluster, "scancel --me");
    });
}

/// Run 1 has finished, 2 is active, 3 is in its second attempt, and 4 is not found.
pub(super) fn github(request: &Request) -> Reply {
    assert_eq!(request.header("authorization"), "Bearer github-token");
    let run = |id: u8, status: &str, attempt: u8| {
        Reply::json(200, &json!({ "id": id, "status": status, "run_attempt": attempt }))
    };
    match request.path.strip_prefix("/repos/Org/Project/actions/runs/").unwrap() {
        "1" => run(1, "completed", 1),
        "2" => run(2, "waiting", 1),
        "3" => run(3, "in_progress", 2),
        _ => Reply::json(404, &json!({ "message": "Not Found" })),
    }
}

pub(super) fn sweeper(cluster: &Cluster, api: &Server, flags: &str) -> Command {
    let mut command = guard(cluster, format!("sweep {flags}").trim());
    github_job(&mut command, "99", "sweeper")
        .envs([("GITHUB_API_URL", &*api.url), ("GITHUB_TOKEN", "github-token")]);
    command
}

#[test]
fn sweep_cancels_only_what_is_confirmed_finished() {
    on_cluster("", |cluster| {
        let api = Server::start(github);
        let sweep = |flags| sweeper(cluster, &api, flags).run();
        sweep("").expect_result(3, "no-orphan");
        let other = [
            ("GITHUB_RUN_ATTEMPT", "2"),
            ("GITHUB_REPOSITORY", "org/other"),
            ("GITHUB_SERVER_URL", "https://ghe.test"),
        ];
        for (run, variable) in [
            ("1", None),
            ("2", None),
            ("3", None),
            ("3", Some(other[0])),
            ("1", Some(other[1])),
            ("1", Some(other[2])),
        ] {
            orphan(github_job(&mut dispatch(cluster, "run", UNTIL_GO), run, "a").envs(variable));
        }
        let legacy =
            ["old-1-x", "old-3-x", "my-old-1-x"].map(|name| cluster.submit(name, &["--hold"]));
        let folders = || shell(cluster, "ls -d .dispatch-slurm-* | wc -l");
        sweep("--dry-run").expect_result(0, "would-cancel");
        assert_eq!(folders(), "6");
        assert_eq!(
            sweep("--shared-dir=elsewhere").expect_result(0, "swept").json()["cancelled"]
                .as_array()
                .unwrap()
                .len(),
            2
        );
        assert_eq!((cluster.queue(), &*folders()), (vec![2, 4, 5, 6, 7, 8, 9], "4"));

        cluster.submit("old-4-x", &["--hold"]);
        let run = sweep(r"--pattern=old-(\d+)-.*");
        assert_eq!(
            run.expect_result(4, "run-unknown").expect_text("404").json()["cancelled"],
            json!([legacy[0]])
        );
        assert_eq!(cluster.queue(), [2, 4, 5, 6, 8, 9, 10]);
        sweep("--pattern=old-.*").expect_result(2, "usage");

        cluster.submit("old-1-y", &["--hold"]);
        cluster.wrap("scancel", "true");
        sweep(r"--pattern=old-(\d+)-y --timeout=4").expect_result(1, "jobs-survived");
        shell(cluster, "rm bin/scancel; scancel --me");
    });
}

#[test]
fn sweep_removes_a_folder_only_once_its_job_is_gone_and_never_a_copy() {
    on_cluster("", |cluster| {
        let api = Server::start(github);
        orphan(github_job(&mut dispatch(cluster, "run", UNTIL_GO), "1", "a"));
        let folders = || shell(cluster, "ls -d .dispatch-slurm-*");
        let own = folders();
        cluster.wrap("scancel", "true");
        sweeper(cluster, &api, "--timeout=4").run().expect_result(1, "jobs-survived");
        assert_eq!(folders(), own);

        // From another cluster that shares the disk, the folder is there and its job is not.
        cluster.wrap("squeue", r#"real "$@" --name=none"#);
        for (scontrol, said) in [
            (r#"real "$@" | sed '/^ClusterName/s/=.*/= west/'"#, "may still run on local"),
            ("false", "on which cluster"),
        ] {
            cluster.wrap("scontrol", scontrol);
            sweeper(cluster, &api, "").run().expect_result(3, "no-orphan").expect_text(said);
            assert_eq!(folders(), own);
        }
        shell(cluster, "rm bin/squeue bin/scontrol");

        // No job names the folder any more, so it has to be found in the shared folder.
        shell(cluster, &format!("rm bin/scancel; cp -a {own} .dispatch-slurm-0; scancel --me"));
        eventually("the job is gone", || cluster.queue().is_empty());
        // A job that lost its node records no end.
        shell(cluster, &format!("rm -f {own}/1/end"));
        let run = sweeper(cluster, &api, "").run();
        assert_eq!(run.expect_exit(0).json()["folders"], json!([format!("./{own}")]));
        assert_eq!(folders(), ".dispatch-slurm-0");
    });
}

#[test]
fn sweep_keeps_the_only_log_of_a_job_that_outlasted_its_step() {
    on_cluster("", |cluster| {
        cluster.wrap("scancel", "true");
        let script = "export GITHUB_REPOSITORY=Org/Project GITHUB_RUN_ID=1 GITHUB_RUN_ATTEMPT=1
            $run -- sh -c 'echo result; touch printed; sleep 600' >/dev/full &
            until [ -e printed ]; do sleep 0.05; done; kill $!; wait $!";
        in_shell(cluster, script).expect_exit(143).expect_text("log is kept in");
        shell(cluster, "rm bin/scancel");
        sweeper(cluster, &Server::start(github), "").run().expect_result(0, "swept");
        assert!(shell(cluster, "cat .dispatch-slurm-*/1/log").starts_with("result"));
    });
}

#[test]
fn sweep_removes_a_waiting_jobs_folder_only_on_its_own_cluster() {
    on_cluster("", |cluster| {
        let api = Server::start(github);
        shell(cluster, "scontrol update NodeName=ALL State=DRAIN Reason=test");
        let running = github_job(&mut dispatch(cluster, "run", UNTIL_GO), "1", "a").start();
        let record = || shell(cluster, "cat .dispatch-slurm-*/1/cluster || true");
        eventually("the cluster is recorded", || record() == "local");
        running.signal(Signal::KILL);
        running.finish();
        let kept = |said| {
            sweeper(cluster, &api, "").run().expect_result(3, "no-orphan").expect_text(said);
            shell(cluster, "ls .dispatch-slurm-*/1/job.sh");
        };

        cluster.wrap("squeue", r#"real "$@" --name=none"#);
        cluster.wrap("scontrol", r#"real "$@" | sed '/^ClusterName/s/=.*/= west/'"#);
        kept("may still run on local");
        // The dispatcher was killed before it had listed the job.
        shell(cluster, "cd .dispatch-slurm-*/1; mv cluster hidden");
        kept("it names no cluster");

        shell(
            cluster,
            "rm bin/squeue bin/scontrol; scancel --me; cd .dispatch-slurm-*/1; mv hidden cluster",
        );
        eventually("the job is gone", || cluster.queue().is_empty());
        sweeper(cluster, &api, "").run().expect_exit(0);
        assert_eq!(shell(cluster, "find . -name '.dispatch-slurm-*'"), "");
    });
}

#[test]
fn sweep_asks_about_a_few_runs_at_once_and_waits_out_a_rate_limit() {
    on_cluster("", |cluster| {
        let counts = Arc::new([0, 0, 0].map(AtomicUsize::new));
        let seen = counts.clone();
        let api = Server::start(move |request| {
            let [asked, open, most_open] = &*seen;
            let overlap = || eventually("two requests overlap", || most_open.load(SeqCst) > 1);
            if asked.fetch_add(1, SeqCst) == 0 {
                // After the refusal the guard sends no more, so a lone request would wait in vain.
                overlap();
                let refusal = json!({ "message": "You have exceeded a secondary rate limit." });
                return Reply::json(403, &refusal).header("Retry-After", "8");
            }
            most_open.fetch_max(open.fetch_add(1, SeqCst) + 1, SeqCst);
            overlap();
            // The answers together take longer than the last look after a deadline.
            std::thread::sleep(std::time::Duration::from_millis(600));
            open.fetch_sub(1, SeqCst);
            let id: u64 = request.path.rsplit('/').next().unwrap().parse().unwrap();
            Reply::json(200, &json!({ "id": id, "status": "completed" }))
        });
        shell(cluster, "for run in {1..12}; do sbatch --hold -J old-$run --wrap true; done");
        sweeper(cluster, &api, r"--pattern=old-(\d+) --timeout=8").run().expect_result(0, "swept");
        assert!(counts[0].load(SeqCst) == 13 && counts[2].load(SeqCst) <= 4, "{counts:?}");
    });
}

#[test]
fn sweep_calls_cancelled_only_what_it_saw_gone() {
    on_cluster("", |cluster| {
        let api = Server::start(github);
        let sweep = |flags, code, outcome| {
            let run = sweeper(cluster, &api, &format!(r"--pattern=old-(\d+) {flags}")).run();
            let result = run.expect_exit(code).json();
            let is_named = result["cancelled"] != json!([]);
            assert!(
                result["jobs"][0]["outcome"] == outcome && is_named == (outcome == "cancelled"),
                "{run}"
            );
        };
        // The task that has the array's own id goes, and the other runs on.
        let array = cluster.submit("old-1", &["--array=0-1"]);
        cluster.await_state(array, "RUNNING");
        shell(cluster, &format!("scancel {array}_1"));
        eventually("one task is left", || cluster.queue() == [array + 1]);

        sweep("--dry-run", 0, "would be cancelled");
        cluster.wrap("scancel", "true");
        sweep("--timeout=4", 1, "not seen gone");
        cluster.wrap("scancel", "touch down");
        cluster.wrap("squeue", r#"[ ! -e down ] && real "$@""#);
        sweep("--timeout=4", 4, "not seen gone");
        shell(cluster, "rm down");
        cluster.wrap("scancel", r#"! mkdir once 2>&- && real "$@""#);
        sweep("", 0, "cancelled");
    });
}

#[test]
fn sweep_asks_azure_about_the_build_and_the_jobs_attempt() {
    on_cluster("", |cluster| {
        let devops = DevOps::start();
        let in_azure = |mut command: Command, build: &str| {
            command.envs([
                ("SYSTEM_COLLECTIONURI", &*devops.org()),
                ("SYSTEM_TEAMPROJECT", PROJECT),
                ("BUILD_REPOSITORY_NAME", "r"),
            ]);
            command.envs([
                ("BUILD_BUILDID", build),
                ("SYSTEM_JOBID", "JOB"),
                ("SYSTEM_JOBATTEMPT", "1"),
                ("SYSTEM_ACCESSTOKEN", SECRET),
            ]);
            command
        };
        for build in 1..=4 {
            devops.world().add_build(build);
            orphan(&mut in_azure(dispatch(cluster, "run", UNTIL_GO), &build.to_string()));
        }
        devops.world().finish(1, "canceled", "abandoned");
        devops.world().timelines.remove(&1);
        devops.world().record(4, "job")["state"] = json!("completed");
        let earlier = json!([{ "attempt": 1, "recordId": "job" }]);
        for (key, value) in
            [("id", json!("retried")), ("attempt", json!(2)), ("previousAttempts", earlier)]
                .into_iter()
                .rev()
        {
            devops.world().record(2, "job")[key] = value;
        }
        let mut nameless = in_azure(guard(cluster, "sweep"), "9");
        nameless.env_remove("BUILD_REPOSITORY_NAME").run().expect_result(2, "usage");
        in_azure(guard(cluster, "sweep"), "9").run().expect_result(0, "swept");
        assert_eq!(cluster.queue(), [3]);
        in_azure(cluster.guard("reclaim-slurm-jobs"), "3").arg("--this-job").run().expect_exit(0);
    });
}

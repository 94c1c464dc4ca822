//! What needs slurmdbd or half a minute. `scripts/test-newer-slurm` runs these.

use ci_guards_tests::cluster::with_accounting;
use ci_guards_tests::{Start, eventually};
use rustix::process::Signal;

use super::{UNTIL_GO, dispatch, github_job, guard, on_cluster, shell};

#[test]
#[ignore = "Slurm checks time limits only twice a minute"]
fn the_time_limit_is_reported() {
    on_cluster("", |cluster| {
        let running = dispatch(cluster, "run", UNTIL_GO).start();
        running.await_text("begun");
        shell(cluster, "scontrol update JobId=1 EndTime=now+1");
        running.finish().expect_result(1, "timeout").expect_text("DUE TO TIME LIMIT");
    });
}

#[test]
#[ignore = "needs slurmdbd"]
fn a_qos_limit_is_waited_out_and_a_preempted_job_runs_again() {
    with_accounting("PreemptType=preempt/qos\nPreemptMode=CANCEL\nMinJobAge=2", |cluster, _| {
        shell(
            cluster,
            "sacctmgr -i add qos low MaxSubmitJobsPerUser=1; sacctmgr -i add qos high Priority=9 Preempt=low
             sacctmgr -i modify user root set QOS+=low,high",
        );
        dispatch(cluster, "run --account=none", "true")
            .run()
            .expect_result(1, "submit-refused")
            .expect_text("--account");
        eventually("the controller knows the QOS", || {
            cluster.command("sbatch").args(["--test-only", "-qlow", "--wrap=:"]).run().code == 0
        });
        let first = cluster.submit("first", &["--qos=low", "--hold"]);
        let script = "mkdir ran || exit 0; echo begun; sleep 600";
        let running =
            dispatch(cluster, "run --qos=low --retries=1 --sbatch-arg=-wn1", script).start();
        running.await_text("QOSMaxSubmitJobPerUserLimit");
        shell(cluster, &format!("scancel {first}"));
        running.await_text("begun");
        shell(cluster, "sbatch -q high -w n1 --exclusive -o /dev/null --wrap true");
        assert_eq!(
            running.finish().expect_result(0, "completed").expect_text("was preempted").json()["attempts"],
            2
        );

        let arrays = ["true", "exit $SLURM_ARRAY_TASK_ID"]
            .map(|script| shell(cluster, &format!("sbatch --parsable -a0-1 --wrap '{script}'")));
        // Slurm purges jobs once a minute.
        (0..90).take_while(|_| !shell(cluster, "sleep 1; squeue -ht all").is_empty()).count();
        assert_eq!(shell(cluster, "squeue -ht all"), "");
        for (id, (code, reason)) in arrays.iter().zip([(0, "completed"), (1, "command-failed")]) {
            guard(cluster, &format!("follow {id}")).run().expect_result(code, reason);
        }
        guard(cluster, "follow 999").run().expect_result(4, "unknown-job");
    });
}

#[test]
#[ignore = "needs slurmdbd"]
fn a_task_that_was_cancelled_before_follow_began_is_missed_and_a_sparse_array_is_not() {
    with_accounting("", |cluster, _| {
        cluster.sandbox.script("job.sh", "#SBATCH --array=0-9");
        let follow = |sbatch: &str, cancelled: &str| {
            let cancel = if cancelled.is_empty() { ":" } else { "scancel" };
            let script =
                format!("id=$({sbatch}); {cancel} ${{id}}_{cancelled}; scontrol release $id");
            let id = shell(cluster, &format!("{script}; echo $id"));
            guard(cluster, &format!("follow {id} --interval=0.3")).start()
        };
        let cut = ["0", "1", "2"].map(|task| {
            (task, follow("sbatch --parsable -H --array 0-2 --wrap 'ls -a\ntrue'", task))
        });
        let sparse = [
            "sbatch --parsable -H -a0-2:2 job.sh",
            "SBATCH_ARRAY_INX=0,2 sbatch --parsable -H job.sh --array=0-2",
        ]
        .map(|sbatch| follow(sbatch, ""));
        for (task, running) in cut {
            let run = running.finish();
            assert_eq!(run.expect_result(1, "job-cancelled").json()["failed_tasks"], task);
        }
        for running in sparse {
            running.finish().expect_result(0, "completed").expect_text("(tasks 0,2)");
        }
    });
}

#[test]
#[ignore = "needs slurmdbd"]
fn a_job_on_a_second_cluster_is_followed_and_cancelled_there() {
    with_accounting("", |cluster, west| {
        let local = cluster.start_job("training");
        cluster.wrap("sbatch", r#"real --clusters=west "$@""#);
        let running = dispatch(cluster, "run", UNTIL_GO).start();
        running.await_text("begun");
        assert_eq!(west.queue(), [local]);
        running.signal(Signal::INT);
        assert_eq!(running.finish().expect_exit(130).json()["released"], true);
        shell(cluster, "rm bin/sbatch");

        let on_west = |mut command: std::process::Command| {
            github_job(&mut command, "7", "a").env("SBATCH_CLUSTERS", "west").start()
        };
        for kind in ["run", "hold"] {
            on_west(dispatch(cluster, kind, "srun printenv SLURM_CLUSTER_NAME"))
                .finish()
                .expect_exit(0)
                .expect_text("\nwest\n");
        }
        let id = shell(cluster, "sbatch --parsable -M west --wrap 'echo far away'");
        guard(cluster, &format!("follow {id}")).run().expect_exit(0).expect_text("far away");
        let running = on_west(dispatch(cluster, "run", UNTIL_GO));
        running.await_text("begun").signal(Signal::KILL);
        running.finish();
        let mut reclaim = cluster.guard("reclaim-slurm-jobs");
        reclaim.arg("--this-job");
        on_west(reclaim).finish().expect_exit(0);
        assert_eq!((west.queue(), cluster.states()), (vec![], vec![(local, "RUNNING".to_owned())]));
    });
}

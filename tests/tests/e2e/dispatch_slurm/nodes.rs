//! Bad nodes, and the clean-up on every node.

use ci_guards_tests::{Sandbox, Start, eventually, read};
use rustix::process::Signal;
use serde_json::json;

use super::{UNTIL_GO, dispatch, dispatch_with, on_cluster, shell};

const NOTE_NODE: &str = "--cleanup=echo $SLURMD_NODENAME >>cleaned";

#[test]
fn a_node_that_fails_its_check_is_excluded() {
    on_cluster("", |cluster| {
        let check = ["--node-check=[[ $SLURMD_NODENAME == n[34] ]]"];
        for words in ["run", "run --nodes=2", "run --sbatch-arg=--exclude=n3"] {
            let run = dispatch_with(cluster, words, &check, "echo $SLURM_JOB_NODELIST >>ran").run();
            let excluded = run.expect_exit(0).json()["excluded"].clone();
            // A node that is still completing a job is passed over by the scheduler itself.
            assert!(words != "run" || excluded == json!(["n1", "n2"]), "{run}");
        }
        assert_eq!(read(cluster.sandbox.path("ran")), "n3\nn[3-4]\nn4\n");
        let run =
            dispatch_with(cluster, "run", &["--node-check=echo no GPU; false"], "rm ran").run();
        run.expect_exit(1).expect_text("no GPU").expect_text("failed its node check on n4");
        assert!(cluster.sandbox.path("ran").exists());
    });
}

#[test]
fn the_check_and_the_cleanup_get_all_gpus_of_an_uneven_split() {
    on_cluster("", |cluster| {
        let note = |file| format!("echo $SLURMD_NODENAME $SLURM_GPUS_ON_NODE >>{file}");
        let (check, cleanup) = (note("checked"), note("cleaned"));
        let scripts = [&*format!("--node-check={check}"), &*format!("--cleanup={cleanup}")];
        let total = |file| {
            let sum = "awk '{ all += $2 } END { print NR, all }'";
            shell(cluster, &format!("{sum} {file}; rm {file}"))
        };
        for words in ["--gpus=5", "--sbatch-arg=-n5 --sbatch-arg=--gpus-per-task=1"] {
            let words = format!("run --nodes=2 {words}");
            dispatch_with(cluster, &words, &scripts, "true").run().expect_exit(0);
            assert_eq!(["checked", "cleaned"].map(total), ["2 5", "2 5"], "{words}");
        }
        let uneven = "run --nodes=2 --gpus=5";
        let running = dispatch_with(cluster, uneven, &scripts[1..], UNTIL_GO).start();
        running.await_text("begun").signal(Signal::INT);
        running.finish().expect_exit(130);
        eventually("the job has left", || cluster.queue().is_empty());
        assert_eq!(total("cleaned"), "2 5");

        let fails_once = "--node-check=((SLURM_GPUS_ON_NODE < 2)) || ! mkdir bad";
        let run = dispatch_with(cluster, uneven, &[fails_once], "true").run();
        assert_eq!(run.expect_exit(0).json()["attempts"], 2);
        dispatch_with(cluster, uneven, &["--cleanup=((SLURM_GPUS_ON_NODE < 2))"], "true")
            .run()
            .expect_result(1, "cleanup-failed");
        // The node whose step did start must not wait for the other.
        cluster.wrap("srun", r#"[[ $* != *keep ]] || mkdir one && real "$@""#);
        dispatch_with(cluster, uneven, &scripts[1..], "true")
            .run()
            .expect_result(4, "setup-failed");
    });
}

#[test]
fn a_failed_launch_is_tried_elsewhere_five_times_at_most() {
    on_cluster("", |cluster| {
        cluster.wrap("sbatch", r#"[[ -e tried ]] || set -- "${@/#--output=*/--output=/proc/nowhere/log}"; touch tried; real "$@""#);
        let result = dispatch(cluster, "run", "true").run().expect_exit(0).json();
        assert_eq!((&result["excluded"], &result["nodes"]), (&json!(["n1"]), &json!(["n2"])));
        cluster.wrap("sbatch", r#"words=("${@/#--exclude=*/--nice=0}"); real "${words[@]/#--output=*/--output=/proc/nowhere/log}""#);
        assert_eq!(
            dispatch(cluster, "run", "true").run().expect_result(1, "launch-failed").json()["attempts"],
            5
        );
    });
}

#[test]
fn only_a_phase_on_all_nodes_outlives_a_node() {
    on_cluster("", |cluster| {
        let phases = "version: 1
phases:
  wide: {all-nodes: true, no-tests: true, each-from: seq 2, run: './lose-node {}'}
  plain: {no-tests: true, run: ./lose-node}";
        cluster.sandbox.write(".ci-guards.yml", phases);
        let lose = "[[ $SLURMD_NODENAME == n1 ]] || sleep 600
            scontrol update NodeName=$OTHER State=DOWN Reason=test
            sleep 1";
        cluster.sandbox.script("lose-node", lose);
        cluster
            .sandbox
            .script("job.sh", "# run-phase --phase plain\nrun-phase \\\n --phase='wide'");
        for (other, words, code) in [
            ("n2", "-- run-phase --phase wide", 0),
            ("n3", "--script=job.sh", 0),
            ("n4", "-- run-phase --phase plain", 1),
        ] {
            let script = format!("OTHER={other} $run --json --sbatch-arg=-wn1,{other} {words}");
            let run = super::in_shell(cluster, &script);
            run.expect_exit(code);
            assert!(code == 0 || run.json()["reason"] == "node-failure", "{run}");
        }
    });
}

#[test]
fn a_job_whose_prolog_fails_is_replaced() {
    let sandbox = Sandbox::default();
    let prolog = sandbox.script("prolog", "[[ $SLURM_JOB_ID != [13] ]]");
    on_cluster(&format!("Prolog=\"{}\"", prolog.display()), |cluster| {
        let run = dispatch(cluster, "run", "true").run();
        assert_eq!(
            run.expect_exit(0).expect_text("Prolog failed on n1").json()["nodes"],
            json!(["n2"])
        );
        // A site may force jobs to be requeued. Slurm then holds this one, and does not cancel it.
        cluster
            .wrap("sbatch", r#"[[ -e tried ]] || unset SBATCH_NO_REQUEUE; touch tried; real "$@""#);
        let run = dispatch(cluster, "run", "true").run();
        assert_eq!(run.expect_exit(0).expect_text("requeued held").json()["nodes"], json!(["n3"]));
    });
}

#[test]
fn the_cleanup_runs_on_every_node_however_the_job_ends() {
    on_cluster("", |cluster| {
        let cleaned = || shell(cluster, "sort cleaned | xargs; rm cleaned");
        for (words, nodes) in
            [("run", "n1"), ("run --nodes=2", "n1 n2"), ("hold --nodes=2", "n1 n2")]
        {
            dispatch_with(cluster, words, &[NOTE_NODE], "srun true; exit 1")
                .run()
                .expect_result(1, "command-failed");
            assert_eq!(cleaned(), nodes);

            let running = dispatch_with(cluster, words, &[NOTE_NODE], UNTIL_GO).start();
            running.await_text("begun").signal(Signal::INT);
            running.finish().expect_exit(130);
            eventually("the job has left", || cluster.queue().is_empty());
            assert_eq!(cleaned(), nodes, "{words}");
        }
    });
}

#[test]
fn the_cleanup_outlasts_a_stubborn_command_and_may_fail_the_step() {
    on_cluster("", |cluster| {
        let running =
            dispatch_with(cluster, "run", &[NOTE_NODE], &format!("trap '' TERM; {UNTIL_GO}"))
                .start();
        running.await_text("begun");
        shell(cluster, "scancel --me");
        running.finish().expect_result(1, "job-cancelled");
        assert_eq!(shell(cluster, "cat cleaned"), "n1");
        for words in ["run", "run --nodes=2", "hold"] {
            dispatch(cluster, &format!("{words} --cleanup=false"), "true")
                .run()
                .expect_result(1, "cleanup-failed");
        }
    });
}

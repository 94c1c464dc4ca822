//! `run`: the command, its log and its true end.

use ci_guards_tests::{Start, eventually, read};
use rustix::process::Signal;

use super::{GUARD, UNTIL_GO, dispatch, dispatch_with, github_job, on_cluster, shell};

const PREEMPTION: &str = "PreemptType=preempt/partition_prio\nPreemptMode=CANCEL\nPartitionName=urgent Nodes=n1 PriorityTier=9";

#[test]
fn arguments_and_output_pass_unchanged_and_nothing_is_left() {
    on_cluster("", |cluster| {
        let words = ["a b", "", "$(touch x)", "'\"\\", "line\r\n#SBATCH --array=1-9", "--é"];
        let mut command = cluster.guard(GUARD);
        command
            .args([
                "run",
                "--name",
                "a é",
                "--time=01:50:00",
                "--shared-dir=100%j",
                "--",
                "printf",
                "<%s>",
            ])
            .args(words);
        assert_eq!(
            command.run().expect_exit(0).stdout,
            words.map(|word| format!("<{word}>")).concat()
        );
        assert_eq!(shell(cluster, "ls -A 100%j; squeue -h -t all -o %l"), "1:50:00");

        let run = dispatch(
            cluster,
            "run --gpus=2",
            "head -c 3000000 /dev/zero | tr -c x x; echo; echo gpus=$SLURM_GPUS >&2; exit 3",
        )
        .run();
        run.expect_result(1, "command-failed")
            .expect_text(&format!("\n{}\ngpus=2\n", "x".repeat(3_000_000)));
        assert_eq!([&run.json()["exit_code"], &run.json()["attempts"]], [3, 1]);
        let full = "echo 'OSError: [Errno 28] No space left on device'; exit 1";
        let other = shell(cluster, &format!("sbatch --parsable --wrap \"{full}\""));
        let all = [
            dispatch(cluster, "run", full),
            dispatch(cluster, "hold", full),
            super::guard(cluster, &format!("follow {other}")),
        ];
        for running in all.map(|mut command| command.start()) {
            assert_eq!(
                running.finish().expect_result(1, "command-failed").json()["cause"],
                "disk-full"
            );
        }
        dispatch(cluster, "run", "kill -SEGV $$").run().expect_result(1, "signal");
    });
}

#[test]
fn the_log_is_live_and_a_job_is_followed_into_another_partition() {
    on_cluster("", |cluster| {
        let running = dispatch(cluster, "run --sbatch-arg=--begin=now+3600", UNTIL_GO).start();
        running.await_text("reason BeginTime, expected start 20");
        shell(
            cluster,
            "scontrol update JobId=1 Partition=secret Name=renamed Comment=x StartTime=now",
        );
        running.await_text("begun");
        cluster.sandbox.write("go", "");
        assert_eq!(running.finish().expect_result(0, "completed").json()["nodes"][0], "n4");
    });
}

#[test]
fn a_bad_end_beats_an_exit_0() {
    on_cluster(PREEMPTION, |cluster| {
        let script = "trap 'exit 0' TERM; echo begun; sleep 600 & wait";
        let table = [
            ("scancel -n $(squeue -ho %j)", "job-cancelled"),
            ("sbatch -p urgent --exclusive -o /dev/null --wrap true", "preempted"),
            ("scontrol update NodeName=n1 State=DOWN Reason=test", "node-failure"),
        ];
        for (event, reason) in table {
            let running = dispatch(cluster, "run --sbatch-arg=-wn1", script).start();
            running.await_text("begun");
            shell(cluster, event);
            assert_eq!(running.finish().expect_result(1, reason).json()["attempts"], 1);
        }
        // This cluster has no cgroups, so the state is put into the reply.
        cluster.wrap("squeue", r#"real "$@" | sed s/COMPLETED/OUT_OF_MEMORY/"#);
        dispatch(cluster, "run", "true").run().expect_result(1, "host-oom");
    });
}

#[test]
fn preemption_a_node_failure_and_a_bad_node_run_the_command_again_if_asked() {
    on_cluster(PREEMPTION, |cluster| {
        let script = "echo try $SLURM_JOB_ID; [ -e go ] || sleep 600";
        let running =
            dispatch(cluster, "run --retries=2 --retry-on=preempted,node-failure", script).start();
        running.await_text("try 1");
        shell(cluster, "sbatch -p urgent --exclusive -o /dev/null --wrap 'sleep 600'");
        running.await_text("try 3");
        shell(
            cluster,
            "touch go; scontrol update NodeName=$(squeue -hj 3 -o %N | tee lost) State=DOWN Reason=test; scancel 2",
        );
        let result = running.finish().expect_result(0, "completed").json();
        assert_eq!(result["attempts"], 3);
        assert_eq!(result["excluded"][0], shell(cluster, "cat lost"));

        let once = "mkdir tried || exit 0; echo $SLURMD_NODENAME >bad; exit 75";
        let result = dispatch(cluster, "run --bad-node-exit=75", once).run().expect_exit(0).json();
        assert_eq!(result["excluded"][0], shell(cluster, "cat bad"));
        assert_ne!(result["nodes"], result["excluded"]);
    });
}

#[test]
fn a_job_that_cannot_start_is_given_up() {
    on_cluster("PartitionName=brief Nodes=n1 MaxTime=1", |cluster| {
        dispatch(cluster, "run --partition=brief --timeout=4", "true")
            .run()
            .expect_result(1, "can-never-start");
        dispatch(cluster, "run --gpus=9", "true")
            .run()
            .expect_result(1, "submit-refused")
            .expect_text("not available");
        dispatch(cluster, "run --sbatch-arg=--begin=now+3600 --queue-timeout=1", "true")
            .run()
            .expect_result(1, "never-placed");
        assert_eq!(cluster.queue(), [0; 0]);
        cluster
            .guard(GUARD)
            .args(["run", "--name=a", "--time=90", "--", "true"])
            .run()
            .expect_exit(2)
            .expect_text("minutes");
    });
}

#[test]
fn a_record_may_lag_but_a_job_without_one_has_no_result() {
    on_cluster("", |cluster| {
        // The job's `mv` stands in for a file server that shows the last record late, or never.
        cluster
            .sandbox
            .script("bin/mv", r#"[[ $3 == */end ]] || exec /bin/mv "$@"; echo "$2" >late"#);
        let running = dispatch(cluster, "run", "true").start();
        eventually("the job is over", || shell(cluster, "squeue -h -t all -o %T") == "COMPLETED");
        let late = read(cluster.sandbox.path("late"));
        std::fs::rename(late.trim(), late.trim().replace("/.end", "/end")).unwrap();
        running.finish().expect_result(0, "completed");

        dispatch(cluster, "run --timeout=4", "true").run().expect_result(4, "vanished");
        cluster.wrap("squeue", r#"real "$@" | sed -n 1p"#);
        dispatch(cluster, "run --timeout=4", "true").run().expect_result(4, "vanished");
    });
}

#[test]
fn no_token_is_stored_and_no_default_hides_the_job() {
    on_cluster("", |cluster| {
        let mut command =
            dispatch_with(cluster, "run --export=GH_TOKEN", &[], &format!("env; {UNTIL_GO}"));
        command.envs([
            ("GITHUB_TOKEN", "hush"),
            ("ACTIONS_RUNTIME_TOKEN", "hush"),
            ("SYSTEM_ACCESSTOKEN", "hush"),
            ("GH_TOKEN", "wanted"),
            ("OTHER", "kept"),
            ("nodes", "own"),
            ("words", "own"),
        ]);
        command.envs([
            ("SBATCH_JOB_NAME", "hidden"),
            ("SBATCH_ARRAY_INX", "1-3"),
            ("SBATCH_WAIT", "1"),
            ("SBATCH_REQUEUE", "1"),
            ("SBATCH_PARTITION", "secret"),
        ]);
        let running = github_job(&mut command, "7", "box 1").start();
        running.await_text("begun");
        let job = shell(cluster, "scontrol show job");
        for part in [
            "JobName=ci.7.",
            "repository=org/project;run=7;attempt=1;job=gpu;runner=box%201",
            "Requeue=0",
            "Partition=secret",
        ] {
            assert_eq!(job.matches(part).count(), 1, "{part} in {job}");
        }
        cluster.sandbox.write("go", "");
        running
            .finish()
            .expect_exit(0)
            .expect_no_text("hush")
            .expect_text("GH_TOKEN=wanted")
            .expect_text("OTHER=kept")
            .expect_text("nodes=own")
            .expect_text("words=own");
        dispatch(cluster, "run --sbatch-arg=--job=x", "true").run().expect_result(2, "usage");
    });
}

#[test]
fn a_signal_cancels_and_confirms_in_time() {
    on_cluster("", |cluster| {
        for (words, awaited, signal, code) in [
            ("run", "begun", Signal::INT, 130),
            ("run --sbatch-arg=--begin=now+3600", "is queued", Signal::TERM, 143),
        ] {
            let running = dispatch(cluster, words, UNTIL_GO).start();
            running.await_text(awaited).signal(signal);
            assert_eq!(running.finish().expect_result(code, "cancelled").json()["released"], true);
            assert_eq!(cluster.queue(), [0; 0]);
        }
    });
}

//! Clusters as sites set them up, and sbatch's own flags.

use ci_guards_tests::{Start, read};
use serde_json::json;

use super::{GUARD, dispatch, dispatch_with, guard, in_shell, on_cluster, shell};

#[test]
fn a_strangers_job_with_the_number_that_sbatch_printed_is_left_alone() {
    on_cluster("", |cluster| {
        let other = cluster.start_job("training");
        cluster
            .wrap("sbatch", &format!(r#"real "$@" >/dev/null; echo '{other}'; echo 'Thank you.'"#));
        assert_eq!(
            dispatch(cluster, "run", "true").run().expect_exit(0).json()["job_id"],
            other + 1
        );
        cluster.wrap("sbatch", &format!("echo '{other};west'"));
        dispatch(cluster, "run --timeout=1 --queue-timeout=1", "true").run().expect_exit(4);
        assert_eq!(cluster.states(), [(other, "RUNNING".to_owned())]);
        shell(cluster, "scancel --me");
    });
}

#[test]
fn a_refusal_has_the_sites_words_and_a_limit_is_waited_out() {
    on_cluster("", |cluster| {
        let refused = |words| dispatch(cluster, words, "true").run();
        refused("run --partition=none")
            .expect_result(1, "submit-refused")
            .expect_text("sinfo --summarize");
        cluster.wrap("sbatch", "echo 'Name a project with -A.' >&2; exit 1");
        refused("run")
            .expect_result(1, "submit-refused")
            .expect_text("Name a project")
            .expect_no_text("scontrol");

        let limit = "echo 'sbatch: error: QOSMaxSubmitJobPerUserLimit' >&2; exit 1";
        cluster.wrap(
            "sbatch",
            &format!(r#"[ -e go ] || {{ {limit}; }}; echo "$*" >words; real "${{@/h100:/}}""#),
        );
        refused("run --queue-timeout=0.5")
            .expect_result(1, "never-placed")
            .expect_text("MaxSubmitJob");
        let running =
            dispatch(cluster, "run --account=lab --qos=normal --gpus=h100:1", "true").start();
        running.await_text("waiting for other jobs to end");
        cluster.sandbox.write("go", "");
        running.finish().expect_result(0, "completed").expect_no_text("reason None");
        assert!(
            read(cluster.sandbox.path("words"))
                .contains("--account=lab --qos=normal --gpus=h100:1")
        );

        let mut several = dispatch(cluster, "run", "true");
        several
            .env("SBATCH_CLUSTERS", "a,b")
            .run()
            .expect_result(2, "usage")
            .expect_text("SBATCH_CLUSTERS");
    });
}

#[test]
fn private_data_a_banner_and_a_list_of_partitions_hide_nothing() {
    let settings = "PrivateData=partitions,nodes,jobs\nPartitionName=quick Nodes=n1 MaxTime=1\nPartitionName=brief Nodes=n3 MaxTime=2\nPartitionName=long Nodes=n2";
    on_cluster(settings, |cluster| {
        let busy = cluster.submit("busy", &["--partition=long", "--exclusive"]);
        cluster.await_state(busy, "RUNNING");
        shell(cluster, "chmod 777 .");
        cluster.wrap(
            "squeue",
            r#"echo 'NOTICE: down on Friday' >&2; echo NOTICE; real "$@" && echo NOTICE"#,
        );
        let as_user = |guard: &str, words: &str| {
            let mut command = cluster.guard_as_nobody(guard);
            command.args(words.split(' '));
            command
        };
        let words = "run --json --name=NOTICE --time=30m --interval=0.2 --partition=long,quick --squeue-notice=NOTICE -- true";
        let running = as_user(GUARD, words).start();
        running.await_text("is queued: reason Partition");
        shell(cluster, &format!("scancel {busy}"));
        running.finish().expect_result(0, "completed");
        dispatch(cluster, "run --partition=quick,brief --timeout=4 --squeue-notice=NOTICE", "true")
            .run()
            .expect_result(1, "can-never-start");

        cluster.submit_as_nobody("NOTICE", &["--hold"]);
        as_user("reclaim-slurm-jobs", "--name=NOTICE --timeout=4")
            .run()
            .expect_exit(4)
            .expect_text("--squeue-notice");
        as_user("reclaim-slurm-jobs", "--name=NOTICE --squeue-notice=NOTICE").run().expect_exit(0);
    });
}

#[test]
fn a_reason_that_passes_and_a_job_that_the_command_submits_are_left_alone() {
    on_cluster("", |cluster| {
        cluster.wrap("squeue", r#"real "$@" | sed s/JobHeldUser/PartitionConfig/"#);
        let id = shell(cluster, "sbatch --parsable --hold -o /dev/null --wrap true");
        let followed = guard(cluster, &format!("follow {id} --interval=0.3")).start();
        followed.await_text("PartitionConfig");
        shell(cluster, &format!("scontrol release {id}"));
        followed.finish().expect_result(0, "completed");

        let script = r#"sbatch --hold -J "$SLURM_JOB_NAME-report" --wrap true"#;
        dispatch(cluster, "run", script).run().expect_result(0, "completed");
        assert_eq!(cluster.queue(), [3]);
        shell(cluster, "scancel --me");
    });
}

#[test]
fn an_outer_jobs_variables_stay_behind_and_hold_gives_sallocs() {
    on_cluster("", |cluster| {
        let outer = [
            ("SLURM_JOB_ID", "99"),
            ("SLURM_NTASKS", "7"),
            ("SLURM_MEM_PER_CPU", "50"),
            ("SLURM_MPI_TYPE", "none"),
        ];
        let script = "echo seen $(srun echo task | wc -l) $SLURM_MPI_TYPE ${SLURM_MEM_PER_CPU-unset} $SLURM_JOB_NODELIST";
        let flags =
            "--nodes=2 --sbatch-arg=--mem=10M --sbatch-arg=--ntasks-per-node=2 --node-check=true";
        for kind in ["run", "hold"] {
            let run = dispatch(cluster, &format!("{kind} {flags}"), script).envs(outer).run();
            run.expect_exit(0).expect_text("seen 4 none unset n[");
        }
    });
}

#[test]
fn a_step_reaches_each_node_whatever_the_job_asks_for() {
    on_cluster("", |cluster| {
        let scripts = [
            "--node-check=echo check $SLURMD_NODENAME; [[ $MODEL$SLURM_GPUS_ON_NODE ]]",
            "--cleanup=echo clean $SLURMD_NODENAME",
        ];
        let all = [
            "--gpus=8",
            "--sbatch-arg=--export=MODEL=small",
            "--gpus=4 --sbatch-arg=--ntasks-per-gpu=2",
        ]
        .map(|flags| {
            dispatch_with(cluster, &format!("run --nodes=2 {flags}"), &scripts, "true").start()
        });
        for run in all.map(|running| running.finish()) {
            let counts = ["check n", "clean n"].map(|line| run.stderr.matches(line).count());
            assert!(run.expect_exit(0).json()["attempts"] == 1 && counts == [2, 2], "{run}");
        }
        cluster.wrap("srun", "echo 'srun: error: no step today' >&2; exit 1");
        let run = dispatch_with(cluster, "run --nodes=2", &scripts, "true").run();
        assert_eq!(
            run.expect_result(4, "setup-failed").expect_text("no step today").json()["excluded"],
            json!([])
        );
    });
}

#[test]
fn sbatchs_flags_work_as_under_sbatch() {
    on_cluster("", |cluster| {
        let warned = |signal: &str| {
            let script = format!(
                "trap 'echo saved; exit 0' {signal}; scancel --batch --signal={signal} $SLURM_JOB_ID; sleep 600 & wait"
            );
            dispatch_with(
                cluster,
                &format!("run --sbatch-arg=--signal=B:{signal}@1"),
                &["--cleanup=echo cleaned"],
                &script,
            )
            .start()
        };
        let counted = |flag| {
            dispatch(cluster, &format!("run --sbatch-arg={flag}"), "echo on $SLURM_JOB_NUM_NODES")
                .start()
        };
        let (signals, counts) = (
            ["USR1", "TERM"].map(warned),
            ["--nodelist=n3,n4", "--ntasks=9", "--ntasks=2"].map(counted),
        );
        for running in signals {
            running.finish().expect_result(0, "completed").expect_text("saved\ncleaned");
        }
        for (running, nodes) in counts.into_iter().zip(["on 2\n", "on 2\n", "on 1\n"]) {
            running.finish().expect_exit(0).expect_text(nodes);
        }
        let twice = "one() { $run --sbatch-arg=-dsingleton -- sh -c 'mkdir busy; until grep -q reason.Dependency said; do sleep 0.05; done; rmdir busy' 2>>said; }; one & one; wait $!; cat said";
        in_shell(cluster, twice).expect_exit(0).expect_text("reason Dependency");
    });
}

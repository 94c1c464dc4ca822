//! `hold`.

use ci_guards_tests::{Start, eventually};

use super::{UNTIL_GO, dispatch, occupy, on_cluster, reserve, shell};

#[test]
fn the_commands_own_srun_lands_on_the_held_nodes() {
    on_cluster("", |cluster| {
        reserve(cluster, "n[2-3]");
        let script = "echo $SLURM_JOB_ID $SLURM_JOB_RESERVATION $CI_GUARDS_NODES $(srun printenv SLURMD_NODENAME | sort) $(srun -N1 -w n3 printenv SLURM_JOB_ID)";
        dispatch(cluster, "hold --nodes=2 --reservation=ci", script)
            .run()
            .expect_exit(0)
            .expect_text("1 ci n2,n3 n2 n3 1\n");
        assert_eq!(cluster.queue(), [0; 0]);
        let mut missing = super::guard(cluster, "hold --name=a --time=1m");
        missing.args(["--", "no-such-command"]).run().expect_result(1, "command-failed");
        assert_eq!(cluster.queue(), [0; 0]);
    });
}

#[test]
fn four_dispatchers_share_two_pairs() {
    on_cluster("", |cluster| {
        let script = format!(
            "nodes=${{CI_GUARDS_NODES//,/ }}; mkdir $nodes || exit; {UNTIL_GO}; rmdir $nodes"
        );
        let all: Vec<_> =
            (0..4).map(|_| dispatch(cluster, "hold --nodes=2", &script).start()).collect();
        eventually("both pairs are held", || {
            shell(cluster, "echo n[1-4]; squeue -ht PD | wc -l") == "n1 n2 n3 n4\n2"
        });
        cluster.sandbox.write("go", "");
        for running in all {
            running.finish().expect_result(0, "completed");
        }
    });
}

#[test]
fn the_command_is_stopped_when_the_allocation_ends() {
    on_cluster("", |cluster| {
        let running =
            dispatch(cluster, "hold --nodes=2", &format!("trap 'exit 0' INT; {UNTIL_GO}")).start();
        running.await_text("begun");
        shell(cluster, "scancel --me");
        running.finish().expect_result(1, "job-cancelled");
    });
}

#[test]
fn a_lost_race_is_not_never_placed() {
    on_cluster("", |cluster| {
        reserve(cluster, "n[1-2]");
        let hold =
            || dispatch(cluster, "hold --nodes=2 --reservation=ci --queue-timeout=2", "true").run();
        let other = occupy(cluster);
        hold().expect_result(1, "never-placed");
        shell(cluster, &format!("scancel {other}"));
        eventually("the nodes are free", || cluster.queue().is_empty());
        cluster.wrap("sbatch", r#"real -J rival --reservation=ci --exclusive -o /dev/null --wrap 'sleep 600' >/dev/null; real "$@""#);
        hold().expect_result(1, "lost-race");
        shell(cluster, "scancel -n rival");
    });
}

#[test]
fn two_holds_never_share_a_node_even_where_the_scheduler_lets_them() {
    on_cluster("PartitionName=shared Nodes=n1 OverSubscribe=FORCE", |cluster| {
        cluster.wrap("sbatch", r#"real "${@/--exclusive/--oversubscribe}""#);
        let first = dispatch(cluster, "hold --partition=shared", UNTIL_GO).start();
        first.await_text("begun");
        dispatch(cluster, "hold --partition=shared", "echo second")
            .run()
            .expect_result(1, "lost-race")
            .expect_no_text("\nsecond");
        cluster.sandbox.write("go", "");
        first.finish().expect_exit(0);
    });
}

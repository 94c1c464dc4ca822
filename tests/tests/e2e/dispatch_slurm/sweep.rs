//! The fault sweep.

use ci_guards_tests::Start;
use ci_guards_tests::http::Server;
use ci_guards_tests::sweep::{require, sweep, sweep_first};

use super::orphans::{github, sweeper};
use super::{dispatch_with, guard, on_cluster, reserve, shell};

const PROGRAMS: [&str; 4] = ["sbatch", "squeue", "scancel", "scontrol"];

#[test]
fn no_fault_runs_the_command_twice_fakes_a_pass_or_drops_the_reservation() {
    on_cluster("", |cluster| {
        reserve(cluster, "n[1-4]");
        sweep_first(4, &PROGRAMS, |case| {
            let ran = case.sandbox.write("ran", "");
            let script = r#"echo "in=$SLURM_JOB_RESERVATION" >>"$RAN""#;
            let mut command = dispatch_with(
                cluster,
                "run --reservation=ci --timeout=2 --queue-timeout=20",
                &[],
                script,
            );
            let run = case.inject(command.env("RAN", &ran)).run();
            let ran = ci_guards_tests::read(ran);
            require(
                ["", "in=ci\n"].contains(&&*ran),
                "it runs once at most, in the reservation",
                &run,
            )?;
            require(
                run.code == 0 && !ran.is_empty() || run.code == 4 && case.plan.is_some(),
                "0 means that it ran",
                &run,
            )
        });
    });
}

#[test]
fn no_fault_makes_a_reservation_missing() {
    on_cluster("", |cluster| {
        reserve(cluster, "n[1-2]");
        sweep(&PROGRAMS, |case| {
            let run = case.inject(&mut guard(cluster, "reservation ci --timeout=1")).run();
            let is_true = run.code == 0 && run.json()["free_nodes"].as_array().unwrap().len() == 2;
            require(
                is_true || run.expect_within(1).code == 4 && case.plan.is_some(),
                "the answer is true",
                &run,
            )
        });
    });
}

#[test]
fn no_fault_sweeps_an_active_runs_job_or_fakes_a_clean_queue() {
    on_cluster("", |cluster| {
        sweep_first(5, &PROGRAMS, |case| {
            let api = Server::start(github);
            api.inject(case);
            let [orphan, active] =
                [1, 2].map(|run| cluster.submit(&format!("c{}-{run}", case.number), &["--hold"]));
            let mut command =
                sweeper(cluster, &api, &format!(r"--timeout=1 --pattern=c{}-(\d+)", case.number));
            let run = case.inject(&mut command).run();
            let queue = cluster.queue();
            shell(cluster, &format!("scancel {orphan} {active}"));
            require(queue.contains(&active), "an active run keeps its job", &run)?;
            require(
                run.code != 3 && (run.code != 0 || !queue.contains(&orphan)),
                "0 means gone",
                &run,
            )
        });
    });
}

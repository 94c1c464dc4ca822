//! The fault sweep.

use ci_guards_tests::http::Server;
use ci_guards_tests::sweep::{Case, Sweep, require};
use ci_guards_tests::{Run, Sandbox, Start, read};

use super::login_host::LoginHost;
use super::orphans::{github, sweeper};
use super::{guard, on_cluster, reserve, shell};

const PROGRAMS: [&str; 4] = ["sbatch", "squeue", "scancel", "scontrol"];

/// Gives the guard time to overcome one failed call, even on a busy machine.
fn timeout(case: &Case) -> &'static str {
    if case.can_recover() && !case.hangs() { "--timeout=20" } else { "--timeout=2" }
}

/// Exit 4 is no answer to one call that failed at once.
fn gave_up(case: &Case, run: &Run) -> bool {
    run.code == 4 && (!case.can_recover() || case.hangs())
}

#[test]
fn no_fault_runs_the_command_twice_fakes_a_pass_or_drops_the_reservation() {
    on_cluster("", |cluster| {
        reserve(cluster, "n[1-4]");
        Sweep::expecting(0).calls(&PROGRAMS).first(4).run(|case| {
            let ran = case.sandbox.write("ran", "");
            // A call that hangs is given up after 11 s.
            let seconds = if case.can_recover() { 60 } else { 2 };
            let words = format!(
                "run --name=a --time=5m --interval=0.3 --reservation=ci --queue-timeout={} --timeout={seconds}",
                seconds.max(20)
            );
            let script = r#"echo "in=$SLURM_JOB_RESERVATION" >>"$RAN""#;
            let run =
                case.run(guard(cluster, &words).args(["--", "sh", "-c", script]).env("RAN", &ran));
            let ran = read(ran);
            require(
                ["", "in=ci\n"].contains(&&*ran),
                "it runs once at most, in the reservation",
                &run,
            )?;
            require(run.code == 0 || !case.can_recover(), "one failed call is overcome", &run)?;
            require(run.code == 0 && !ran.is_empty() || run.code == 4, "0 means that it ran", &run)
        });
    });
}

#[test]
fn no_broken_path_or_stdout_fakes_a_pass_or_loses_the_log() {
    on_cluster("", |cluster| {
        Sweep::expecting(0)
            .reads(&["job.sh"])
            .writes(&["shared", "out/log"])
            .tmpdir()
            .stdout()
            .run(|case| {
                case.sandbox.script("job.sh", "#SBATCH -t 5\necho result");
                let mut command = cluster.guard(super::GUARD);
                command.args([
                    "run",
                    "--script=job.sh",
                    "--shared-dir=shared",
                    "--log=out/log",
                    "--interval=0.3",
                    timeout(case),
                ]);
                let run = case.run(command.current_dir(case.sandbox.root()));
                let is_whole = || {
                    run.stdout.ends_with("result\n")
                        && read(case.sandbox.path("out/log")) == run.stdout
                };
                require(
                    run.code == 0 && is_whole() || [2, 4].contains(&run.code),
                    "0 means that the log arrived",
                    &run,
                )?;
                require(
                    case.stdout.is_none() || run.stderr.contains("log is kept in"),
                    "a lost log is kept",
                    &run,
                )
            });
    });
}

#[test]
fn no_fault_makes_a_reservation_missing_or_a_failed_job_green() {
    on_cluster("", |cluster| {
        reserve(cluster, "n[1-2]");
        let failed = shell(
            cluster,
            "sbatch --parsable --wait -o /dev/null -a0-1 --wrap 'exit $SLURM_ARRAY_TASK_ID' || true",
        );
        Sweep::expecting(0).calls(&PROGRAMS).stdout().run(|case| {
            let run = case.run(&mut guard(cluster, &format!("reservation ci {}", timeout(case))));
            let is_true = run.code == 0 && run.json()["free_nodes"].as_array().unwrap().len() == 2;
            require(is_true || gave_up(case, &run), "the answer is true", &run)
        });
        Sweep::expecting(1).calls(&PROGRAMS).run(|case| {
            let run = case.run(&mut guard(cluster, &format!("follow {failed} {}", timeout(case))));
            require(run.code == 1 || gave_up(case, &run), "a failed task is never green", &run)
        });
    });
}

#[test]
fn no_fault_sweeps_an_active_runs_job_or_fakes_a_clean_queue() {
    on_cluster("", |cluster| {
        Sweep::expecting(0).calls(&PROGRAMS).first(5).writes(&["shared"]).stdout().run(|case| {
            let api = Server::start(github);
            api.inject(case);
            let [orphan, active] =
                [1, 2].map(|run| cluster.submit(&format!("c{}-{run}", case.number), &["--hold"]));
            let flags =
                format!(r"{} --shared-dir=shared --pattern=c{}-(\d+)", timeout(case), case.number);
            let run = case.run(sweeper(cluster, &api, &flags).current_dir(case.sandbox.root()));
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

/// The far end starts one `head` for each request, so a wrapper can count them and cut at any.
#[test]
fn no_cut_of_the_connection_runs_the_command_twice_or_loses_its_output() {
    const CUT: &str = r#"if [[ $2 == 1048576 ]]; then
        echo >>"$FAR/requests"; mapfile -t requests <"$FAR/requests"
        ((${#requests[@]} != $(<"$FAR/cut"))) || kill -KILL "$CONNECTION"
    fi; exec /usr/bin/head "$@""#;
    on_cluster("", |cluster| {
        let host = LoginHost::start(cluster);
        let play = |cut: usize| {
            let far = Sandbox::default();
            far.script("bin/head", CUT);
            far.write("cut", cut.to_string());
            far.write("sent", "result\n");
            shell(cluster, &format!("chmod -R a+rwX '{}'", far.root().display()));
            let option = format!("--ssh-option=SetEnv FAR=\"{}\"", far.root().display());
            let words = "run --name=a --time=5m --interval=0.5 --send=sent --fetch=made --log=log";
            let script = r#"echo once >>"$FAR/ran"; cat sent; cp sent made"#;
            let run = host
                .guard(super::GUARD, words, &far)
                .args([&*option, "--", "sh", "-ec", script])
                .run();
            assert!(run.code == 0, "cut at request {cut}: {run}");
            assert_eq!(
                ["ran", "log", "made"].map(|name| read(far.path(name))),
                ["once\n", "result\n", "result\n"],
                "{run}"
            );
            read(far.path("requests")).len()
        };
        let step = if std::env::var_os("CI_GUARDS_FULL_SWEEP").is_some() { 1 } else { 7 };
        let cuts: Vec<_> = (1..=play(0).min(60)).step_by(step).collect();
        for some in cuts.chunks(6) {
            std::thread::scope(|scope| {
                some.iter().for_each(|cut| drop(scope.spawn(|| play(*cut))))
            });
        }
    });
}

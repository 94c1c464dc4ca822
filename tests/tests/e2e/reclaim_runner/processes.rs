//! Which processes `clean` ends, and how.

use ci_guards_tests::gpu_host::Interface;
use ci_guards_tests::{Start, eventually, isolated, read};

use super::{Host, System, alive, names};

const SLEEP: &str = "exec sleep 600";
const HOLD_GPU: &str =
    "exec unshare -m sh -c 'mount -t tmpfs x /dev; exec sleep 600 3>/dev/nvidia0'";

#[test]
fn only_a_finished_job_of_this_runner_loses_its_processes() {
    isolated(|| {
        for system in [System::GitHub, System::Azure] {
            let host = Host::new(Interface::Neither);
            let (ours, theirs) = (host.runner(system, "gpu-1"), host.runner(system, "gpu-10"));
            host.sh("cp /bin/sleep nvidia-persistenced; cp /bin/sleep model-server");
            let start = |program| format!("exec '{}' 600", host.path(program).display());
            let (old, own) = (ours.leave("old", SLEEP), ours.leave("now", SLEEP));
            let stay = [
                theirs.leave("old", HOLD_GPU),
                ours.leave("", SLEEP),
                ours.leave("old", &start("nvidia-persistenced")),
                ours.leave("old", &start("model-server")),
            ];
            let clean = |flags| {
                host.job(
                    &ours,
                    &format!(r#""$GUARD" clean --json --keep '{{model,web}}-*' {flags}"#),
                )
            };

            assert_eq!(
                names(clean("--dry-run").expect_result(0, "dry-run"), "would_remove"),
                "sleep"
            );
            assert_eq!(alive([&old, &own]), [true; 2]);
            assert_eq!(clean("").expect_result(0, "cleaned").json()["removed"][0]["id"], old);
            assert_eq!(alive([&old, &own]), [false, true]);
            clean("").expect_result(3, "no-leftovers");
            // The worker and the reader of the guard's output have this job's id too.
            assert_eq!(
                names(clean("--this-job | cat").expect_result(0, "cleaned"), "removed"),
                "sleep"
            );
            assert_eq!((alive([&own]), alive(stay.each_ref())), ([false], [true; 4]));
            clean("--whole-host").expect_exit(0);
            assert_eq!(alive(stay.each_ref()), [false, true, true, true]);
        }
    });
}

#[test]
fn a_leftover_goes_with_its_descendants_also_after_the_runner_has_a_new_name() {
    isolated(|| {
        let host = Host::new(Interface::Neither);
        let mut runner = host.runner(System::GitHub, "a");
        let folder = host.path("").display().to_string();
        let family = format!(
            "cd '{folder}'; (env -i sleep 600 & echo $! >orphan)
             env -i setsid sleep 600 & echo $! >child
             RUNNER_TRACKING_ID= sleep 600 & echo $! >server; touch ready; wait"
        );
        let parent = runner.leave("old", &family);
        eventually("the family is whole", || host.path("ready").exists());
        let [orphan, child, server] =
            ["orphan", "child", "server"].map(|name| host.sh(&format!("cat {name}")));
        // A runner in a container has the same path, and another folder there.
        let boxed = format!(
            "exec unshare -m sh -c 'mount -t tmpfs x \"$0\"; exec sleep 600' '{}'",
            runner.work("")
        );
        let boxed = runner.leave("boxed", &boxed);
        runner.name = "a-registered-anew".to_owned();
        runner.begin_job();
        host.run(&runner, "clean --grace=1").expect_exit(0);
        assert_eq!(
            alive([&parent, &orphan, &child, &server, &boxed]),
            [false, false, false, true, true]
        );
    });
}

#[test]
fn a_job_that_began_after_this_one_keeps_its_processes() {
    isolated(|| {
        let host = Host::new(Interface::Neither);
        let runner = host.runner(System::GitHub, "a");
        let old = runner.leave("old", SLEEP);
        // The first loop waits for the clock of /proc to pass the worker's start.
        let script = r#"tick() { local -a stat; read -ra stat <"/proc/$1/stat"; echo "${stat[21]}"; }
            until (($(tick self) > $(tick $$))); do :; done
            RUNNER_TRACKING_ID=github_next sleep 600 &>/dev/null & echo $! >next
            until grep -q github_next /proc/$!/environ; do :; done
            "$GUARD" clean --json --this-job"#;
        host.job(&runner, script).expect_exit(0);
        assert_eq!(alive([&old, &host.sh("cat next")]), [false, true]);
    });
}

#[test]
fn without_this_jobs_id_or_start_nothing_is_proven() {
    isolated(|| {
        let host = Host::new(Interface::Neither);
        let runner = host.runner(System::GitHub, "a");
        let old = runner.leave("old", SLEEP);
        host.run(&runner, "clean").expect_exit(3).expect_text("nothing is proven");
        runner.begin_job();
        for unset in ["RUNNER_TRACKING_ID", "GITHUB_EVENT_PATH", "RUNNER_NAME"] {
            let run = host.guard(&runner, "clean --this-job").env_remove(unset).run();
            assert_eq!(
                run.expect_exit(3).expect_text("nothing is proven").json()["degraded"]
                    .as_array()
                    .unwrap()
                    .len(),
                1
            );
        }
        assert_eq!(alive([&old]), [true]);
    });
}

#[test]
fn signals_come_in_stages_and_reach_what_hides() {
    isolated(|| {
        let host = Host::new(Interface::Neither);
        let runner = host.runner(System::GitHub, "a");
        let log = host.path("log").display().to_string();
        let stubborn = format!(
            r#"trap "echo INT >>'{log}'" INT; trap "echo TERM >>'{log}'; sleep 600 &" TERM
               exec 3<> <(:); sleep 600 & while :; do wait $! || read -rt 0.1 -u 3 || true; done"#
        );
        let stubborn = runner.leave("old", &stubborn);
        let stopped = runner.leave("old", SLEEP);
        // Its main thread exits, and leaves a zombie whose other thread runs.
        host.gpus.0.write("z.c", "#include <pthread.h>\n#include <unistd.h>\nvoid *f(void *a) { sleep(600); return a; }\nint main() { pthread_t t; pthread_create(&t, 0, f, 0); sleep(1); pthread_exit(0); }");
        host.sh(&format!("kill -STOP {stopped}; cc -pthread z.c -o z"));
        let zombie = runner.leave("old", &format!("exec '{}'", host.path("z").display()));
        eventually("it is a zombie", || read(format!("/proc/{zombie}/stat")).contains(") Z"));
        runner.begin_job();

        let run = host.run(&runner, "clean --grace=1.5");
        assert!(names(run.expect_exit(0), "removed").ends_with("sleep z"), "{run}");
        assert_eq!(
            (read(&log), alive([&stubborn, &stopped])),
            ("INT\nTERM\n".to_owned(), [false; 2])
        );
        host.run(&runner, "clean").expect_exit(3);
    });
}

#[test]
fn a_process_that_cannot_be_ended_fails_the_runner() {
    isolated(|| {
        let host = Host::new(Interface::Neither);
        let runner = host.runner(System::GitHub, "a");
        let pid = runner.leave("old", "exec setpriv --reuid nobody sleep 600");
        runner.begin_job();
        let mut step = host.step(&runner, host.sh("type -P setpriv"));
        step.args([
            "--bounding-set=-kill",
            "sh",
            "-c",
            r#"exec "$GUARD" "$@""#,
            "-",
            "clean",
            "--json",
        ]);
        let run = step.arg("--on-unfit=echo $CI_GUARDS_REASON >unfit").run();
        run.expect_result(1, "survived")
            .expect_text(&format!("(pid {pid}) could not be ended, and is in state S"));
        assert_eq!(
            (names(&run, "removed"), read(host.path("unfit"))),
            (String::new(), "survived\n".to_owned())
        );
    });
}

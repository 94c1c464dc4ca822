//! The fault sweep, with the real engine and the real processes as the judges of every claim.

use ci_guards_tests::gpu_host::Interface;
use ci_guards_tests::sweep::{Case, Sweep, require};
use ci_guards_tests::{is_alive, isolated, with_docker};

use super::{Host, Runner, SECRET, System};

fn timeout(case: &Case) -> &'static str {
    if case.hangs() { "--timeout=4" } else { "--timeout=30" }
}

#[test]
fn no_fault_in_the_engine_fakes_a_clean_host_or_takes_a_neighbours_container() {
    with_docker(|| {
        let host = Host::new(Interface::Neither);
        host.sh(&format!("docker create --name theirs -v /tmp:/w -e TOKEN={SECRET} bb true"));
        // After the sixth call, the confirming listing repeats the first one.
        Sweep::expecting(0).calls(&["docker"]).first(6).run(|case| {
            let (runner, name) = (
                Runner::new(System::GitHub, case.sandbox.path("a")),
                format!("old-{}-", case.number),
            );
            host.sh(&format!(
                "docker create --name {name} -v '{}:/w' bb true",
                runner.work("repo")
            ));
            runner.begin_job();
            let run = case.run(host.guard(&runner, "clean --gpus=0 --grace=0").arg(timeout(case)));
            let left = host.containers();
            require(
                left.contains("theirs") && !run.log().contains(SECRET),
                "a neighbour is left alone",
                &run,
            )?;
            require(run.code != 3 && (run.code != 0 || !left.contains(&name)), "0 means gone", &run)
        });
    });
}

#[test]
fn a_silent_listing_hides_nothing_that_the_engine_counts() {
    with_docker(|| {
        let host = Host::new(Interface::Neither);
        let runner = host.runner(System::GitHub, "a");
        host.sh(&format!("docker create --name old -v '{}:/w' bb true", runner.work("repo")));
        runner.begin_job();
        let docker = host.sh("type -P docker");
        let before_each_call = |script: &str| {
            host.gpus.0.script("bin/docker", &format!("{script}\nexec '{docker}' \"$@\""));
        };

        before_each_call(r#"[ "$1" != ps ] || exit 0"#);
        host.run(&runner, "clean").expect_exit(4).expect_text("but lists none");
        before_each_call(r#"[ "$1 $2" != "image ls" ] || exit 0"#);
        host.run(&runner, "clean --dry-run --prune-images --prune-below=999T")
            .expect_exit(4)
            .expect_text("it counts images");
        // A neighbour's container appears after the first listing, and the second is silent.
        before_each_call(&format!(
            r#"[ "$1" != info ] || '{docker}' create bb true >listed
            [ "$1" != ps ] || [ ! -e listed ] || exit 0"#
        ));
        let run = host.run(&runner, "clean --dry-run");
        assert_eq!(super::names(run.expect_exit(0), "would_remove"), "old");
    });
}

#[test]
fn a_frozen_or_stopped_engine_is_no_clean_host_and_processes_still_go() {
    with_docker(|| {
        let host = Host::new(Interface::Neither);
        let runner = host.runner(System::GitHub, "a");
        let daemon = std::env::var("DOCKERD_PID").unwrap();
        for (signal, timeout, reason) in [("STOP", 1, "query-timeout"), ("KILL", 3, "query-error")]
        {
            let old = runner.leave("old", "exec sleep 600");
            runner.begin_job();
            host.sh(&format!("kill -{signal} {daemon}"));
            host.run(&runner, &format!("check --timeout={timeout}")).expect_result(4, reason);
            host.run(&runner, &format!("clean --timeout={timeout} --on-unfit='touch {signal}'"))
                .expect_result(4, reason);
            assert!(!is_alive(&old) && host.path(signal).exists());
        }
    });
}

#[test]
fn no_fault_in_the_driver_frees_a_busy_card() {
    isolated(|| {
        let host = Host::new(Interface::NvidiaSmi);
        let runner = host.runner(System::GitHub, "a");
        host.gpus.describe("works\n0 -1\n4000 -1 good 1");
        Sweep::expecting(1).calls(&["nvidia-smi"]).run(|case| {
            let run = case.run(host.guard(&runner, "check --wait=0").arg(timeout(case)));
            require([1, 4].contains(&run.code), "a busy card is never fit", &run)
        });
    });
}

#[test]
fn no_fault_in_a_file_fakes_a_clean_host() {
    isolated(|| {
        let host = Host::new(Interface::Neither);
        let reads = ["a/.runner", "a/_work/_temp/_github_workflow/event.json", "a/_work/repo/repo"];
        Sweep::expecting(0).reads(&reads).reads(&["ws", "cache"]).tmpdir().stdout().run(|case| {
            let runner = Runner::new(System::GitHub, case.sandbox.path("a"));
            let (file, entry) =
                (case.sandbox.write("ws/file", ""), case.sandbox.write("cache/entry", ""));
            std::os::unix::fs::chown(case.sandbox.path("ws"), Some(1), None).unwrap();
            let old = runner.leave("old", "exec sleep 600");
            runner.begin_job();
            let mut guard = host.guard(&runner, "clean --prune-below=999T --timeout=30");
            guard
                .arg("--workspace")
                .arg(case.sandbox.path("ws"))
                .arg("--cache")
                .arg(case.sandbox.path("cache"));
            let run = case.run(&mut guard);
            let is_done = !is_alive(&old)
                && !entry.exists()
                && std::os::unix::fs::MetadataExt::uid(&file.metadata().unwrap()) == 1;
            require(run.code != 3 && (run.code != 0 || is_done), "0 means that all was done", &run)
        });
    });
}

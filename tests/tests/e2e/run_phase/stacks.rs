//! What a time-out shows before it kills, with real pytest and gdb.

use ci_guards_tests::{Sandbox, Start, eventually, isolated, read};
use rustix::process::Signal;

use super::phase;

const HANGS: &str = "import os, time
def in_collective(): time.sleep(99)
def in_loader(): time.sleep(99)
def test_reduce():
    open('waits', 'a').write('.')
    in_loader() if os.environ['RANK'] == '1' else in_collective()";

#[test]
fn each_ranks_stack_is_shown_once_before_anything_is_killed() {
    isolated(|| {
        let sandbox = Sandbox::default();
        sandbox.write("test_a.py", HANGS);
        // It prints until all ranks hang, so that the time-out comes only then.
        let launcher = ": {}; : >waits; for rank in 0 1 2; do RANK=$rank pytest -q test_a.py & done
            until [[ $(<waits) == ... ]]; do echo starting; sleep 0.2; done; wait";
        let script =
            r#"kill -0 $CI_GUARDS_PIDS && echo "::error::alive $CI_GUARDS_EACH $A_TOKEN"; exit 7"#;
        for mode in [&[][..], &["--each-from=echo a", "--jobs=1"]] {
            let flags = [&["--idle-timeout=2", "--on-timeout", script], mode].concat();
            let mut guard = phase(&sandbox, &flags, launcher);
            let run = guard
                .env("PYTEST_DISABLE_PLUGIN_AUTOLOAD", "1")
                .env("A_TOKEN", "s3cr3t-value")
                .run();
            run.expect_result(1, "hang")
                .expect_text("script exited with code 7")
                .expect_text("gdb, 1 thread");
            assert!(ci_guards_tests::github::commands(run.expect_no_text("s3cr3t")).is_empty());
            let places = ["rank 1: ", " in in_loader", " in in_collective", "alive "];
            let places = places
                .map(|words| Vec::from_iter(run.stderr.match_indices(words).map(|(at, _)| at)));
            assert!(places.iter().all(|at| at.len() == 1) && places.is_sorted(), "{run}");
        }
    });
}

#[test]
fn a_cancel_does_not_wait_for_a_debugger_or_the_script() {
    for stuck in ["bin/gdb", "bin/script"] {
        let sandbox = Sandbox::default();
        for name in ["bin/gdb", "bin/script"] {
            sandbox.script(name, if name == stuck { "echo $$ >stuck; exec sleep 99" } else { ":" });
        }
        let flags = [
            "--no-tests",
            "--each-from=echo a",
            "--jobs=1",
            "--timeout=0.5",
            "--on-timeout=script",
        ];
        let mut guard = phase(&sandbox, &flags, ": {}; exec perl -e 'sleep 99'");
        let guard =
            guard.env("PATH", format!("{}:/usr/bin:/bin", sandbox.path("bin").display())).start();
        eventually("it hangs", || {
            std::fs::read(sandbox.path("stuck")).is_ok_and(|pid| !pid.is_empty())
        });
        guard.signal(Signal::TERM);
        guard.finish().expect_result(143, "cancelled").expect_within(9);
        assert!(!ci_guards_tests::is_alive(read(sandbox.path("stuck")).trim()));
    }
}

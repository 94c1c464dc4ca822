//! Output, time-outs, cancels, leaked children and retries.

use ci_guards_tests::{Sandbox, Start, bin_dir, command, is_alive, isolated, read};
use rustix::process::Signal;
use serde_json::json;

use super::{GUARD, PASS, expect, in_folder, passed, phase, run_script};

/// Starts children that ignore polite signals, leave the process group, and lose their parent.
const UNRULY: &str = "trap '' INT TERM; (setsid sleep 600 & echo $! >>pids); sleep 600 & echo $! $$ >>pids; echo started; wait";

fn assert_all_ended(sandbox: &Sandbox) {
    let pids = read(sandbox.path("pids"));
    assert!(!pids.is_empty() && !pids.split_whitespace().any(is_alive), "some of {pids} survived");
}

fn shell(sandbox: &Sandbox, script: &str) -> std::process::Command {
    let mut bash = command("bash");
    bash.current_dir(sandbox.root())
        .args(["-o", "pipefail", "-c", script])
        .arg(bin_dir().join(GUARD));
    bash
}

#[test]
fn output_passes_byte_for_byte_and_live() {
    let sandbox = Sandbox::default();
    let bytes = r#"head -c 3000000 /dev/urandom >in; "$0" --no-tests --log logs/out -- cat in >out; cmp in out && cmp in logs/out"#;
    shell(&sandbox, bytes).run().expect_exit(0);

    let script = "printf 'so far'; printf 'err' >&2; until [ -e go ]; do sleep 0.05; done";
    let guard = in_folder(&sandbox).args(["--ci=github", "--", "bash", "-c", script]).start();
    guard.await_text("so far");
    sandbox.write("go", "");
    let run = guard.finish();
    assert_eq!(run.expect_exit(4).stdout, "so far");
    assert!(run.stderr.starts_with("err\n::error "), "{run}");
}

#[test]
fn one_destination_keeps_the_order_of_both_streams() {
    let script =
        r#""$0" --no-tests -- bash -c 'for n in {1..500}; do echo o; echo e >&2; done' 2>&1"#;
    assert!(
        shell(&Sandbox::default(), script)
            .run()
            .expect_exit(0)
            .stdout
            .starts_with(&"o\ne\n".repeat(500))
    );
}

#[test]
fn lost_output_is_not_green_but_a_lost_copy_is_a_warning() {
    let sandbox = Sandbox::default();
    shell(&sandbox, r#""$0" --no-tests -- echo hi >/dev/full"#)
        .run()
        .expect_exit(4)
        .expect_text("could not forward");
    let result = expect(&phase(&sandbox, &["--log", "/dev/full"], PASS).run(), passed(2, 0));
    assert_eq!(result["degraded"].as_array().unwrap().len(), 1);
    phase(&sandbox, &["--log", "/dev/null/x"], "touch ran").run().expect_result(2, "usage");
    assert!(!sandbox.path("ran").exists());
}

#[test]
fn endless_output_on_one_line_takes_little_memory() {
    let script = r#"prlimit --data=40000000 "$0" --no-tests -- head -c 60000000 /dev/zero | wc -c"#;
    assert_eq!(shell(&Sandbox::default(), script).run().expect_exit(0).stdout, "60000000\n");
}

#[test]
fn a_silent_phase_has_a_heartbeat_and_is_a_hang_past_its_limit() {
    let sandbox = Sandbox::default();
    // On a busy machine, pytest's own note of the interrupt can take longer than the grace period.
    let stuck = "import time\ndef test_stuck():\n  try: time.sleep(600)\n  except KeyboardInterrupt: open('interrupted', 'w'); raise";
    sandbox.write("test_x.py", stuck);
    let run =
        phase(&sandbox, &["--name=gpu", "--heartbeat=1", "--idle-timeout=6"], "pytest -v").run();
    run.expect_result(1, "hang")
        .expect_text("run-phase: gpu: no output for 1s; memory ")
        .expect_text("MiB of ")
        .expect_text("last seen: test_x.py::test_stuck");
    assert!(sandbox.path("interrupted").exists(), "SIGINT did not come first: {run}");

    let chatty = format!("for n in {{1..8}}; do echo $n; sleep 0.5; done; {PASS}");
    expect(&run_script(&["--idle-timeout=3"], &chatty), passed(2, 0));
    let slow_reader = r#""$0" --no-tests --idle-timeout=1 -- head -c 9000000 /dev/zero | (sleep 3; cat >/dev/null)"#;
    shell(&sandbox, slow_reader).run().expect_exit(0);
}

#[test]
fn a_time_out_ends_the_whole_tree() {
    let sandbox = Sandbox::default();
    let run = phase(&sandbox, &["--timeout=2"], &format!("{PASS}; {UNRULY}")).run();
    assert_eq!(run.expect_result(1, "timeout").expect_within(2 + 5).json()["survivors"], json!([]));
    assert_all_ended(&sandbox);
    run_script(&["--timeout=1"], &format!("{PASS}; trap 'exit 0' INT; sleep 60"))
        .expect_result(1, "timeout");
}

#[test]
fn a_cancel_ends_the_whole_tree_within_the_runners_grace() {
    for (signal, code) in [(Signal::INT, 130), (Signal::TERM, 143)] {
        let sandbox = Sandbox::default();
        let flags = ["--retries=3", "--retry-on=signal", "--each-from", "seq 3"];
        let guard = phase(&sandbox, &flags, &format!(": {{}}; {UNRULY}")).start();
        guard.await_text("started").signal(signal);
        let signalled = std::time::Instant::now();
        let run = guard.finish();
        assert!(signalled.elapsed().as_secs_f64() < 7.5, "{run}");
        assert_eq!(run.expect_result(code, "cancelled").stderr.matches("started").count(), 1);
        assert_all_ended(&sandbox);
    }
}

#[test]
fn a_leaked_child_does_not_hang_the_step() {
    let sandbox = Sandbox::default();
    let run = phase(&sandbox, &[], &format!("setsid sleep 600 & echo $! >pids; {PASS}")).run();
    expect(run.expect_within(20).expect_text("left sleep (pid"), passed(2, 0));
    assert_all_ended(&sandbox);
    expect(&run_script(&[], &format!("{PASS} > >(sleep 0.1; cat)")), passed(2, 0));
}

#[test]
fn daemons_of_a_command_that_is_no_test_run_stay_and_so_do_the_callers() {
    isolated(|| {
        let sandbox = Sandbox::default();
        let phases = format!(
            "version: 1\nphases:\n  server: {{no-tests: true, command: 'sleep 600 & echo $! >>pids'}}\n  tests:\n    command: |\n      sleep 600 &\n      {PASS}"
        );
        sandbox.write(".ci-guards.yml", phases);
        let run = shell(&sandbox, r#"sleep 600 >&- 2>&- & echo $! >>pids; exec "$0" --all"#).run();
        run.expect_exit(0).expect_text("it keeps running").expect_text("it was terminated");
        assert_eq!(read(sandbox.path("pids")).lines().filter(|pid| is_alive(pid)).count(), 2);
    });
}

#[test]
fn what_cannot_be_ended_is_named_and_no_retry_starts_beside_it() {
    isolated(|| {
        // Without the right to signal other users' processes, as towards a child of sudo.
        let mut guard = command("setpriv");
        guard.args(["--bounding-set", "-kill"]).arg(bin_dir().join(GUARD));
        guard.args(["--json", "--timeout=1", "--retries=1", "--retry-on=timeout", "--"]);
        let run = guard.args(["setpriv", "--reuid=nobody", "sleep", "600"]).run();
        let result =
            run.expect_result(1, "timeout").expect_within(1 + 6).expect_text("not retrying").json();
        assert!(result["survivors"][0].as_str().unwrap().starts_with("sleep (pid "));
        assert_eq!(result["attempts"], 1);
    });
}

#[test]
fn only_the_named_reasons_are_retried_and_attempts_never_overlap() {
    let flags = ["--retries=2", "--retry-on=hang,infrastructure"];
    let script = format!(
        "flock -n lock true || exit 9; mkdir tried 2>&- || {{ {PASS}; exit; }}
         flock lock setsid sh -c 'touch held; exec sleep 600' &
         until [ -e held ]; do sleep 0.02; done; echo 'No space left on device'; exit 1"
    );
    let run = run_script(&flags, &script);
    assert_eq!(
        expect(run.expect_text("took 2 attempts, after infrastructure"), passed(2, 0))["attempts"],
        2
    );
    assert_eq!(
        run_script(&flags, "exit 1").expect_result(1, "command-failed").json()["attempts"],
        1
    );
    let always = run_script(&flags, "echo 'Disk quota exceeded'; exit 1");
    assert_eq!(always.expect_result(1, "infrastructure").json()["attempts"], 3);

    let sandbox = Sandbox::default();
    sandbox.write("test_x.py", "import os\ndef test_a(): assert os.path.exists('r.xml')");
    let run = phase(
        &sandbox,
        &["--retries=1", "--retry-on=tests-failed", "--junit=r.xml"],
        "pytest --junitxml=r.xml",
    )
    .run();
    assert_eq!(
        expect(&run, (0, "tests-passed", Some([1, 0, 0, 1])))["flaky_tests"],
        json!(["test_x.py::test_a"])
    );
}

#[test]
fn on_a_terminal_the_command_can_read_the_keyboard() {
    let driver = r#"
import os, pty, sys
pid, terminal = pty.fork()
if pid == 0:
    os.execv(sys.argv[1], [sys.argv[1], "--no-tests", "--timeout=20", "--", "bash", "-c", "read x; [ $x = hi ]"])
os.write(terminal, b"hi\n")
sys.exit(os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1]))"#;
    command("python").args(["-c", driver]).arg(bin_dir().join(GUARD)).run().expect_exit(0);
}

#[test]
fn signals_that_the_parent_ignores_do_no_harm() {
    let mut guard = command("env");
    guard.arg("--ignore-signal=CHLD,HUP").arg(bin_dir().join(GUARD)).args([
        "--json",
        "--timeout=20",
        "--",
    ]);
    let run = guard.args(["sh", "-c", "kill -HUP $PPID; sleep 0.2; exit 7"]).run();
    assert_eq!(run.expect_result(1, "command-failed").json()["exit_code"], 7);
}

#[test]
fn a_leftover_that_proc_hides_is_not_taken_for_none() {
    isolated(|| {
        let hide = r#"mount -t proc -o hidepid=2,gid=1234 proc /proc; exec setpriv --bounding-set -sys_ptrace "$@""#;
        let mut guard = command("unshare");
        guard.args(["--mount", "bash", "-ec", hide, "-"]).arg(bin_dir().join(GUARD));
        guard.args(["--json", "--retries=1", "--retry-on=command-failed", "--", "bash", "-c"]);
        let result =
            guard.arg("read -r < <(exec setsid setpriv --reuid=nobody --regid=nogroup --clear-groups sh -c 'echo; exec sleep 600'); exit 1").run().expect_exit(1).json();
        assert_eq!(result["survivors"], json!(["a process that /proc does not show"]));
        assert_eq!(result["attempts"], 1);
    });
}

//! Each red result has its reason. OOM kills are real, in a cgroup with a small limit.

use std::fs;
use std::path::PathBuf;
use std::process::Command;

use ci_guards_tests::{Sandbox, Start, bin_dir, command, eventually, isolated, read};
use rustix::process::Signal;
use serde_json::json;

use super::{GUARD, PASS, expect, in_folder, passed, phase, run_script};

const LIMIT: u64 = 200 << 20;
/// Twice the limit, so that it stays small even if the limit did not hold.
const HOG: &str = "b'x' * (400 << 20)";

struct SmallCgroup(PathBuf);

impl SmallCgroup {
    fn new() -> Self {
        let membership = read("/proc/self/cgroup");
        let (parent, limit, no_swap) =
            match membership.lines().find_map(|line| line.split_once(":memory:")) {
                Some((_, own)) => (
                    format!("/sys/fs/cgroup/memory{own}"),
                    "memory.limit_in_bytes",
                    "memory.swappiness",
                ),
                None => ("/sys/fs/cgroup".to_owned(), "memory.max", "memory.swap.max"),
            };
        let cgroup = Self(
            tempfile::Builder::new().prefix("ci-guards-test").tempdir_in(parent).unwrap().keep(),
        );
        fs::write(cgroup.0.join(limit), LIMIT.to_string()).unwrap();
        fs::write(cgroup.0.join(no_swap), "0").unwrap();
        cgroup
    }

    /// A script that runs its arguments inside.
    fn enter(&self) -> String {
        format!(r#"echo $$ >{}/cgroup.procs; exec "$@""#, self.0.display())
    }

    fn phase(&self, sandbox: &Sandbox, script: &str) -> Command {
        let mut guard = command("bash");
        guard
            .current_dir(sandbox.root())
            .args(["-ec", &self.enter(), "-"])
            .arg(bin_dir().join(GUARD));
        guard.args(["--json", "--", "bash", "-c", script]);
        guard
    }
}

impl Drop for SmallCgroup {
    fn drop(&mut self) {
        eventually("the cgroup is empty", || fs::remove_dir(&self.0).is_ok());
    }
}

#[test]
fn host_oom_comes_from_the_kernels_counter() {
    isolated(|| {
        let (cgroup, sandbox) = (SmallCgroup::new(), Sandbox::default());
        sandbox.write("test_x.py", format!("def test_small(): pass\ndef test_big(): {HOG}"));
        let run = cgroup.phase(&sandbox, "pytest -v").run();
        let result = run
            .expect_result(1, "host-oom")
            .expect_text("last seen: test_x.py::test_big")
            .expect_text("of 200 MiB")
            .json();
        assert_eq!(result["phases"][0]["memory_limit_bytes"], LIMIT);
        assert!(
            (LIMIT / 2..LIMIT * 2).contains(&result["peak_rss_bytes"].as_u64().unwrap()),
            "{run}"
        );
        let advice = ["split the phase", "fixtures", "add swap"]
            .map(|words| run.stderr.find(words).unwrap());
        assert!(advice.is_sorted(), "{run}");

        cgroup
            .phase(&sandbox, "pytest -n1 --max-worker-restart=0")
            .run()
            .expect_result(1, "host-oom");
        let hog = format!("python -c \"{HOG}\"");
        cgroup.phase(&sandbox, &format!("{hog} || true")).run().expect_result(4, "host-oom");
        let run = cgroup.phase(&sandbox, &format!("{hog}; {PASS}")).run();
        assert!(
            expect(&run, passed(2, 0))["warnings"][0]
                .as_str()
                .unwrap()
                .contains("for lack of memory")
        );
        // The counter stays up, and says nothing about the next run.
        cgroup.phase(&sandbox, "exit 137").run().expect_result(1, "signal");

        // As systemd stops a runner whose child was killed.
        let guard = cgroup.phase(&sandbox, &format!("{hog}; echo waiting; sleep 600")).start();
        guard.await_text("waiting").signal(Signal::TERM);
        assert_eq!(guard.finish().expect_result(143, "host-oom").json()["state"], "interrupted");

        // As a container does, the command runs in another cgroup.
        let mut outside = in_folder(&sandbox);
        outside.args(["--json", "--", "bash", "-ec", &cgroup.enter(), "-", "python", "-c", HOG]);
        outside.run().expect_result(1, "signal").expect_text("outside this step's cgroup");
    });
}

#[test]
fn beside_other_items_only_the_killed_one_is_blamed_for_memory() {
    isolated(|| {
        let (cgroup, sandbox) = (SmallCgroup::new(), Sandbox::default());
        sandbox.write("hog.py", HOG);
        sandbox.script("hog", "python hog.py; code=$?; touch killed; exit $code");
        sandbox.script("other", "until [ -e killed ]; do sleep 0.05; done; exit 1");
        let pool = |jobs: u32| -> serde_json::Value {
            let script = format!(
                "'{}' --json --jobs={jobs} --each-from='ls hog other' -- ./{{}} >result",
                ci_guards_tests::bin_dir().join(super::GUARD).display()
            );
            assert_ne!(cgroup.phase(&sandbox, &script).run().code, 0);
            serde_json::from_str(&ci_guards_tests::read(sandbox.path("result"))).unwrap()
        };
        let result = pool(2);
        assert_eq!(
            (super::column(&result, "reason"), &result["warnings"]),
            (serde_json::json!(["host-oom", "command-failed"]), &serde_json::json!([]))
        );

        // A kill that the item hides is a warning beside others, and its own when it is alone.
        sandbox.script("hog", "python hog.py || true");
        assert!(pool(2)["warnings"].to_string().contains("memory"));
        assert_eq!(super::column(&pool(1), "reason")[0], "host-oom");
    });
}

#[test]
fn peak_memory_adds_up_the_processes() {
    let holder = r#"python -c "import time; x = b'x' * (60 << 20); time.sleep(600)""#;
    let script = format!(
        "{holder} & {holder} & until grep -q 'memory 1[2-9][0-9] MiB' stderr; do sleep 0.05; done; kill %1 %2"
    );
    let (sandbox, flags) = (Sandbox::default(), ["--no-tests", "--heartbeat=0.2", "--timeout=100"]);
    let run = super::run_watched(&super::phase(&sandbox, &flags, &script));
    let peak = run.expect_exit(0).expect_text("█").json()["peak_rss_bytes"].as_u64().unwrap();
    assert!((120 << 20..200 << 20).contains(&peak), "{run}");
}

#[test]
fn the_log_explains_a_failure_and_never_makes_one() {
    let own = ["--pattern", r"infrastructure=^NCCL (error|timeout) \d+$"];
    let table = [
        ("torch.OutOfMemoryError: CUDA out of memory.", "gpu-oom"),
        ("Cannot connect to the Docker daemon at unix:///x", "infrastructure"),
        ("NCCL timeout 30", "infrastructure"),
        ("no NCCL timeout 30", "command-failed"),
    ];
    for (line, reason) in table {
        let run = run_script(&own, &format!("echo '{line}' >&2; exit 1"));
        run.expect_result(1, reason).expect_text(&format!("> {line}")).expect_text("next: ");
        expect(&run_script(&own, &format!("echo '{line}'; {PASS}")), passed(2, 0));
    }
}

#[test]
fn the_cause_is_named_with_its_own_advice() {
    let slurm = "slurmstepd: error: *** STEP 1.0 ON n1 CANCELLED AT 2026-05-01T08:00:00 DUE TO";
    let table = [
        (
            "Failed to initialize NVML: Unknown Error".to_owned(),
            "infrastructure",
            "driver-down",
            "run `nvidia-smi`",
        ),
        (format!("{slurm} TIME LIMIT ***"), "timeout", "slurm-time-limit", "the job's --time"),
        (format!("{slurm} PREEMPTION ***"), "infrastructure", "slurm-preempted", "QOS"),
        ("srun: error: n1: task 0: Out Of Memory".to_owned(), "host-oom", "slurm-memory", "--mem"),
        (
            "Watchdog caught collective operation timeout".to_owned(),
            "command-failed",
            "collective-misuse",
            "every rank",
        ),
    ];
    for (line, reason, cause, advice) in table {
        let run = run_script(&[], &format!("echo '{line}' >&2; exit 1"));
        let result = run.expect_result(1, reason).expect_text(advice).json();
        assert_eq!(json!([result["cause"], result["phases"][0]["cause"]]), json!([cause, cause]));
    }
    let survived = "echo 'ssh: connect to host n1 port 22: Connection refused'; python -c '{}[1]'";
    let run = run_script(&[], survived);
    assert_eq!(run.expect_result(1, "command-failed").json()["cause"], json!(null));
}

#[test]
fn only_a_failed_tests_own_error_is_the_cause_however_much_follows_it() {
    let sandbox = Sandbox::default();
    let source = r#"
import pytest
def test_skips(): pytest.skip("Cannot connect to the Docker daemon at unix:///x")
def test_prints(): print("OSError: [Errno 28] No space left on device")
def test_wrong(): assert "CUDA out of memory" in "fine"
def test_too_large_for_the_card(): raise RuntimeError("while allocating the weights: " * 3 + "CUDA out of memory")
"#;
    sandbox.write("test_x.py", source);
    let run = phase(&sandbox, &[], "pytest -rA -k 'not large'").run();
    assert_eq!(run.expect_result(1, "tests-failed").json()["cause"], json!(null));
    let flood = r"pytest; head -c 1500000 /dev/zero | tr '\0' .";
    let run = phase(&sandbox, &[], flood).run();
    assert_eq!(run.expect_result(1, "gpu-oom").json()["cause"], "oom-pytorch");
}

#[test]
fn neither_a_mock_nor_a_dead_local_server_nor_the_guards_kill_is_the_cause() {
    let sandbox = Sandbox::default();
    let source = r#"
import urllib.request
from unittest import mock
def test_mocked(): mock.Mock(side_effect=OSError(28, "No space left on device"))()
def test_local(): urllib.request.urlopen("http://127.0.0.1:1/health")
def test_quotes(): assert "a\nOSError: [Errno 28] No space left on device\n" == "a\n"
"#;
    sandbox.write("test_x.py", source);
    phase(&sandbox, &[], "pytest").run().expect_result(1, "tests-failed");
    let launcher = "trap 'echo srun: error: n1: task 0: Killed' INT TERM; sleep 600 & wait";
    let run = run_script(&["--idle-timeout=1"], launcher);
    assert_eq!(run.expect_result(1, "hang").json()["cause"], json!(null));
}

#[test]
fn a_missing_runner_and_a_crash() {
    let run = in_folder(&Sandbox::default()).args(["--json", "--", "no-such-runner"]).run();
    run.expect_result(1, "command-failed").expect_text("no-such-runner is not on PATH");
    assert_eq!(run_script(&[], "kill -SEGV $$").expect_result(1, "signal").json()["signal"], 11);
}

//! The fault sweep, over the GPU driver, the lister and the test runner.

use ci_guards_tests::gpu_host::{GpuHost, Interface};
use ci_guards_tests::sweep::{Fault, require, sweep};
use ci_guards_tests::{Start, isolated};

use super::GUARD;

/// The runner is real unittest, which starts ten times faster than pytest. A test leaves a file
/// when it runs, and that is the truth that each claim is held against.
const TESTS: &str = r#"
import os, sys, unittest
class T(unittest.TestCase):
    def test_first(self): open(os.environ["RAN"] + "/first", "w").close()
    def test_second(self): open(os.environ["RAN"] + "/second", "w").close()
unittest.main(testRunner=unittest.TextTestRunner(sys.stdout))
"#;

#[test]
fn no_fault_gives_a_false_0_or_3() {
    isolated(|| {
        let host = GpuHost::new(Interface::NvidiaSmi);
        host.0.write("tests.py", TESTS);
        host.0.write("ids", "T.test_first\nT.test_second\n");
        host.0.script("bin/list-tests", "cat ids");
        sweep(&["list-tests", "python"], |case| {
            let ran = case.sandbox.folder("ran");
            let mut guard = host.guard(GUARD);
            guard.args([
                "--json",
                "--gpus=none",
                "--timeout=3",
                "--min-passed=2",
                "--each-from=list-tests",
            ]);
            guard.args(["--", "python", "-W", "ignore", "tests.py", "{}"]).env("RAN", &ran);
            let run = case.inject(&mut guard).run();

            let really_ran = std::fs::read_dir(ran).unwrap().count() as u64;
            let claimed = run.expect_within(2 * (3 + 5)).json()["passed"].as_u64().unwrap_or(0);
            require(claimed <= really_ran, "a test that did not run is no pass", &run)?;
            require((run.code == 0) == case.plan.is_none(), "no fault is green", &run)?;
            require([0, 1, 4].contains(&run.code), "tests that exist are never 3", &run)
        });
    });
}

#[test]
fn no_fault_in_a_runner_with_a_report_gives_a_false_0_or_3() {
    sweep(&["pytest"], |case| {
        case.sandbox.write("test_x.py", "def test_a(): open('ran', 'w')");
        case.sandbox
            .write("r.xml", "<testsuite><testcase name='from an earlier run'/></testsuite>");
        let hangs =
            case.plan.is_some_and(|plan| matches!(plan.fault, Fault::Hang | Fault::Endless));
        let flags = ["--junit=r.xml", if hangs { "--timeout=1" } else { "--timeout=120" }];
        let run =
            case.inject(&mut super::phase(&case.sandbox, &flags, "pytest --junitxml=r.xml")).run();
        require(
            run.code != 0 || case.sandbox.path("ran").exists(),
            "0 means that the test ran",
            &run,
        )?;
        require([0, 1, 4].contains(&run.code), "tests that exist are never 3", &run)
    });
}

#[test]
fn no_fault_in_the_driver_reads_as_a_number_of_gpus() {
    isolated(|| {
        let host = GpuHost::new(Interface::NvidiaSmi);
        host.plug_in_card();
        host.describe("works\n0 -1\n0 2");
        sweep(&["nvidia-smi"], |case| {
            // It needs more than there are, so the only right answers are "too few" and "unknown".
            let mut guard = host.guard(GUARD);
            let run = case
                .inject(guard.args(["--no-tests", "--gpus=4", "--timeout=4", "--", "true"]))
                .run();
            let is_right =
                if case.plan.is_none() { run.stderr.contains("and 3 of") } else { run.code == 4 };
            require(is_right, "a driver that failed has counted nothing", run.expect_within(4))
        });
    });
}

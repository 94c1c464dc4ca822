//! What fails a run whose tests passed: a skip's reason, a line of the log, or a report's age.

use ci_guards_tests::gpu_host::{GpuHost, Interface};
use ci_guards_tests::{Sandbox, Start, command, eventually, isolated};

use super::{GUARD, in_folder};

#[test]
fn a_phase_with_a_gpu_fails_if_its_tests_find_none() {
    isolated(|| {
        let host = GpuHost::new(Interface::NvidiaSmi);
        host.describe("works\n0 -1");
        let run = |flags: &[&str], reason: &str| {
            let skip = format!("<testcase name='b'><skipped message='{reason}'/></testcase>");
            host.0.write("report", format!("<testsuite><testcase name='a'/>{skip}</testsuite>"));
            let mut guard = host.guard(GUARD);
            guard.args(["--json", "--junit=r.xml"]).args(flags);
            guard.args(["--", "sh", "-c", ": {}; cp report r.xml"]).run()
        };
        let lost = "CUDA is not available";
        run(&["--gpus=1"], lost).expect_result(1, "forbidden-skip").expect_text(lost);
        run(&["--gpus=1", "--allow-skip-reason=^CUDA"], lost).expect_exit(0);
        run(&["--gpus=1"], "needs 8 GPUs").expect_exit(0);
        run(&["--gpus=1"], "ROCm is not available").expect_exit(0);
        run(&[], lost).expect_exit(0);
        run(&["--each-from=echo a", "--gpus-each=1", "--record=r.json"], lost).expect_exit(1);
        let merged = host.guard(GUARD).args(["--json", "--merge=r.json"]).run();
        merged.expect_result(1, "forbidden-skip");
    });
}

#[test]
fn report_only_takes_no_report_from_before_the_job() {
    let sandbox = Sandbox::default();
    let modified = |name| std::fs::metadata(sandbox.path(name)).unwrap().modified().unwrap();
    sandbox.write("old.xml", "<testsuite><testcase name='a'/></testsuite>");
    eventually("the clock has moved", || {
        sandbox.write("tick", "x");
        modified("tick") > modified("old.xml")
    });
    let event = sandbox.write("temp/_github_workflow/event.json", "{}");
    let after = |script: &str, glob: &str| {
        command("sh").args(["-ec", script]).current_dir(sandbox.root()).run().expect_exit(0);
        let mut guard = in_folder(&sandbox);
        guard.env("GITHUB_ACTIONS", "true").env("GITHUB_EVENT_PATH", &event);
        guard.args(["--json", "--report-only", "--junit", glob]).run()
    };
    let renewed = after("chmod a+w old.xml; mv old.xml moved.xml", "*.xml");
    renewed.expect_result(4, "no-evidence").expect_text("before this job began");
    let download = "cp moved.xml new.xml; touch -d '3 days ago' new.xml";
    assert_eq!(after(download, "*.xml").expect_exit(0).expect_text("left out").json()["passed"], 1);
    after("cat new.xml >moved.xml", "moved.xml").expect_exit(0);
}

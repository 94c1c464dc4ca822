//! `--gpus`, with one set of tests for NVML and for `nvidia-smi`. Both are stand-ins.

use ci_guards_tests::gpu_host::{GpuHost, Interface};
use ci_guards_tests::{Run, Start, isolated};
use serde_json::json;

use super::{GUARD, run_script, run_watched};

fn with_both(test: impl Fn(&GpuHost)) {
    isolated(|| {
        Interface::usable().into_iter().for_each(|interface| test(&GpuHost::new(interface)))
    });
}

fn needing(host: &GpuHost, gpus: &str, visible: Option<&str>) -> Run {
    let mut guard = host.guard(GUARD);
    guard.envs(visible.map(|list| ("CUDA_VISIBLE_DEVICES", list)));
    let run = guard
        .args([
            "--json",
            "--no-tests",
            "--timeout=3",
            "--gpus",
            gpus,
            "--",
            "echo",
            "it",
            "started",
        ])
        .run();
    assert_eq!(run.stderr.contains("it started"), run.code == 0, "{run}");
    run
}

#[test]
fn too_few_usable_gpus_fail_before_the_start() {
    with_both(|host| {
        host.describe("works\n0 -1\n0 -1");
        needing(host, "2", None).expect_exit(0);
        needing(host, "3", None)
            .expect_result(1, "infrastructure")
            .expect_text("needs 3 GPUs, but 2 of");
        needing(host, "1", Some("GPU-1")).expect_exit(0);
        needing(host, "2", Some("1")).expect_exit(1).expect_text("CUDA_VISIBLE_DEVICES is '1'");
        needing(host, "1", Some("")).expect_exit(1);

        host.describe("works\n-1 0\n-1 3");
        needing(host, "3", None).expect_exit(0);
        needing(host, "4", None)
            .expect_exit(1)
            .expect_text("GPU 0 is in MIG mode with no instance");
        needing(host, "1", Some("MIG-1-2")).expect_exit(0);
    });
}

#[test]
fn no_gpu_and_a_driver_that_does_not_answer_differ() {
    with_both(|host| {
        for quiet in ["works", "unloaded"] {
            host.describe(quiet);
            needing(host, "1", None).expect_result(1, "infrastructure");
        }
        host.plug_in_card();
        for (dead, words) in [
            ("works", "PCI bus"),
            ("unloaded", "PCI bus"),
            ("mismatch", "mismatch"),
            ("hangs", "did not answer"),
        ] {
            host.describe(dead);
            needing(host, "1", None)
                .expect_result(4, "infrastructure")
                .expect_within(3)
                .expect_text(words);
        }
    });
}

#[test]
fn a_card_without_any_driver_is_not_no_gpu() {
    isolated(|| {
        let host = GpuHost::new(Interface::Neither);
        needing(&host, "1", None).expect_exit(1);
        host.plug_in_card();
        needing(&host, "1", None).expect_exit(4).expect_text("nvidia-smi is not on PATH");
    });
}

#[test]
fn each_gpus_peak_is_reported_and_a_sick_driver_does_not_hold_up_the_phase() {
    with_both(|host| {
        // `more N TEXT` waits for N further lines of the trace that have TEXT.
        host.0.write(
            "tools",
            r#"seen() { grep -c "$1" stderr; }
            more() { local goal=$(($(seen "$2") + $1)); until (($(seen "$2") >= goal)); do sleep 0.02; done; }
            samples() { more 2 'and printed'; }
            asked() { until (($(seen 'run: ') > 1)); do sleep 0.02; done; }
            warned() { until (($(seen 'could not tell'))); do sleep 0.02; done; }"#,
        );
        let run = |script: &str| {
            let mut guard = host.guard(GUARD);
            guard.args(["--json", "--verbose", "--no-tests", "--timeout=100", "--", "bash", "-c"]);
            run_watched(
                guard.env("CUDA_VISIBLE_DEVICES", "0,1").arg(format!(". ./tools; {script}")),
            )
        };
        host.describe("works\n700 -1\n-1 -1\n900 -1");
        let result = run(r"samples; printf 'works\n5 -1\n-1 -1\n' >new; mv new host; samples")
            .expect_exit(0)
            .expect_text("700 MiB of 8.0 GiB")
            .json();
        let gpus = &result["phases"][0]["gpus"];
        assert_eq!(gpus.as_array().unwrap().len(), 2, "the third GPU is another job's");
        assert_eq!(json!([gpus[0]["peak_bytes"], gpus[1]["peak_bytes"]]), json!([700 << 20, null]));

        host.describe("hangs");
        run("asked").expect_exit(0).expect_within(10).expect_no_text("left ");
        host.describe("mismatch");
        assert_eq!(run("warned").expect_exit(0).json()["degraded"].as_array().unwrap().len(), 1);
    });
}

#[test]
fn none_hides_both_vendors_devices() {
    let script = r#"echo "[${CUDA_VISIBLE_DEVICES-unset}|${ROCR_VISIBLE_DEVICES-unset}|${HIP_VISIBLE_DEVICES-unset}]""#;
    run_script(&["--no-tests", "--gpus=none"], script).expect_exit(0).expect_text("[||-1]");
    run_script(&["--no-tests"], script).expect_exit(0).expect_text("[unset|unset|unset]");
}

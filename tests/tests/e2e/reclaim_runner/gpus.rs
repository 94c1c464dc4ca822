//! The check of the cards, through both stand-ins for the driver and through AMD's sysfs.

use ci_guards_tests::gpu_host::Interface;
use ci_guards_tests::{Start, isolated};
use serde_json::json;

use super::{Host, SECRET, System, alive};

#[test]
fn a_card_is_fit_only_if_it_is_there_healthy_and_free() {
    let table = [
        ("unloaded", "", "", 0, "fit"),
        ("unloaded", "", "--gpus=1", 1, "too-few-gpus"),
        ("mismatch", "", "", 4, "query-error"),
        ("mismatch", "", "--gpus=0", 0, "fit"),
        ("hangs", "", "--timeout=1", 4, "query-timeout"),
        ("old\n409 -1", "", "--gpus=1", 0, "fit"),
        ("inforom\n0 -1", "", "", 0, "fit"),
        ("works\n410 -1", "", "--wait=0", 1, "busy"),
        ("works\n4000 -1", "", "--gpu-free=50%", 0, "fit"),
        ("works\n0 -1 reset\n900 -1", "", "", 1, "gpu-unhealthy"),
        ("works\n0 -1\n0 -1 lost", "", "", 1, "gpu-unhealthy"),
        ("works\n0 0", "", "", 1, "gpu-unhealthy"),
        ("works\n-1 -1", "", "", 4, "partial-reply"),
        ("works\n-1 -1", "", "--gpu-free=0%", 0, "fit"),
        ("works\n0 -1 reset\n900 -1\n0 -1", "GPU-2A", "--gpus=1", 0, "fit"),
        ("works\n0 -1", "GPU-1a", "", 1, "too-few-gpus"),
        ("works\n900 2", "MIG-0-1", "", 0, "fit"),
        ("works\n300 2", "MIG-0-0", "--wait=0", 1, "busy"),
        ("works\n300 2", "", "--wait=0", 1, "busy"),
        ("works\n-1 2", "MIG-0-1", "", 4, "partial-reply"),
        ("works\n0 -1 good 0 t400\n8000 -1", "0", "--wait=0", 1, "busy"),
        ("works\n0 -1 exclusive", "", "", 0, "fit"),
        ("works\n300 -1 exclusive 1", "", "--wait=0", 1, "busy"),
        ("works\n300 -1 good 1", "", "", 0, "fit"),
        ("works\n0 -1 good 0 gb10", "", "", 0, "fit"),
        ("works\n900000 -1 good 1 gb10", "", "--wait=0", 1, "busy"),
        ("works\n60000 -1 good 0 gh200", "", "", 0, "fit"),
        ("works\n60000 -1 good 1 gh200", "", "--wait=0", 1, "busy"),
    ];
    isolated(|| {
        for host in Interface::usable().into_iter().map(Host::new) {
            let runner = host.runner(System::GitHub, "a");
            for (description, visible, flags, code, reason) in table {
                host.gpus.describe(description);
                let visible = (!visible.is_empty()).then_some(("CUDA_VISIBLE_DEVICES", visible));
                host.guard(&runner, flags).envs(visible).run().expect_result(code, reason);
            }
            host.gpus.describe("unloaded");
            host.gpus.plug_in_card();
            host.run(&runner, "").expect_exit(4);
        }
    });
}

#[test]
fn a_neighbour_is_named_and_stays_and_a_leftovers_memory_is_awaited() {
    isolated(|| {
        for host in Interface::usable().into_iter().map(Host::new) {
            let (ours, theirs) =
                (host.runner(System::GitHub, "a"), host.runner(System::GitHub, "b"));
            let neighbour = theirs.leave("train", &format!("exec -a {SECRET} sleep 600"));
            ours.begin_job();
            host.gpus.describe(&format!("works\n4000 -1 good {neighbour}"));
            // Outside the host's pid namespace, the driver's pid may be another process's.
            for flags in ["check", "clean --on-unfit='touch unfit'", "clean --whole-host"] {
                let run = host.run(&ours, &format!("{flags} --wait=0 --verbose"));
                run.expect_result(1, "busy").expect_text(&format!(
                    "sleep (pid {neighbour}, user root, job train, runner b"
                ));
            }
            assert!(alive([&neighbour]) == [true] && !host.path("unfit").exists());

            let old = ours.leave("old", "exec sleep 600");
            ours.begin_job();
            host.gpus.describe(&format!("works\n4000 -1 good {old}"));
            host.run(&ours, "clean").expect_result(0, "cleaned");

            host.gpus.describe("works\n4000 -1");
            host.run(&ours, "clean --wait=0 --on-unfit='touch unfit'")
                .expect_result(1, "busy")
                .expect_text("no process holds it");
            assert!(host.path("unfit").exists());
            let waiting = host.guard(&ours, "--verbose").start();
            waiting.await_text("printed");
            host.sh("printf 'works\\n0 -1\\n' >new; mv new host");
            waiting.finish().expect_exit(0);
        }
    });
}

#[test]
fn the_mps_server_does_not_take_an_exclusive_card() {
    isolated(|| {
        let host = Host::new(Interface::NvidiaSmi);
        let runner = host.runner(System::GitHub, "a");
        host.sh("cp $(type -P sleep) nvidia-cuda-mps-server");
        let server = host.path("nvidia-cuda-mps-server");
        let pid = runner.leave("site", &format!("exec '{}' 600", server.display()));
        host.gpus.describe(&format!("works\n30 -1 exclusive {pid}"));
        host.run(&runner, "--wait=10").expect_result(0, "fit");
    });
}

#[test]
fn a_holder_that_cannot_be_read_may_be_a_leftover() {
    isolated(|| {
        let host = Host::new(Interface::NvidiaSmi);
        let runner = host.runner(System::GitHub, "a");
        let pid = runner.leave("old", "exec setpriv --reuid nobody sleep 600");
        runner.begin_job();
        host.gpus.describe(&format!("works\n4000 -1 good {pid}"));
        let run = |command| {
            let mut step = host.step(&runner, host.sh("type -P setpriv"));
            step.args([
                "--bounding-set=-all",
                "sh",
                "-c",
                r#"exec "$GUARD" "$0" --json --wait=0"#,
                command,
            ])
            .run()
        };
        run("check").expect_result(1, "busy").expect_text("user nobody");
        run("clean").expect_exit(4).expect_text("environ could not be read");
    });
}

#[test]
fn an_amd_card_is_checked_through_sysfs() {
    isolated(|| {
        let host = Host::new(Interface::Neither);
        let runner = host.runner(System::Azure, "a");
        host.gpus.plug_in_amd(416, 0);
        host.run(&runner, "--gpus=1").expect_exit(0);
        let pid = runner.leave("now", "exec sleep 600");
        host.gpus.plug_in_amd(416, 1 << 32);
        host.gpus.0.write(&format!("sys/class/kfd/kfd/proc/{pid}/vram_7"), "4096\n");
        let holder = &host.run(&runner, "--wait=0").expect_result(1, "busy").json()["holders"][0];
        assert_eq!(json!([holder["name"], holder["used_bytes"]]), json!(["sleep", 4096]));
        host.gpus.0.write("sys/class/drm/renderD128/device/ras/umc_err_count", "ue: 1\nce: 0\n");
        host.run(&runner, "").expect_result(1, "gpu-unhealthy");
    });
}

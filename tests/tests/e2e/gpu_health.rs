//! Which cards count, through NVML and through `nvidia-smi`. Both are stand-ins.

use ci_guards_tests::gpu_host::{GpuHost, Interface};
use ci_guards_tests::{Run, Start, command, isolated};

fn require(host: &GpuHost, gpus: &str) -> Run {
    host.guard("gate-tier").args(["require", "--json", "--gpus", gpus]).run()
}

#[test]
fn a_sick_card_does_not_count_and_spoils_no_other() {
    isolated(|| {
        for host in Interface::usable().into_iter().map(GpuHost::new) {
            for (driver, health, cause) in [
                ("works", "reset", "GPU 0 needs a reset"),
                ("works", "lost", "GPU 0 is lost"),
                ("works", "forbidden", "1 usable"),
                ("inforom", "ecc", "GPU 0 has uncorrected"),
                ("works", "rows", "could not be retired"),
                ("old", "rows", "could not be retired"),
                ("works", "pages", "not yet retired"),
                ("works", "reboot", "needs recovery (Reboot)"),
                ("works", "prohibited", "compute mode Prohibited"),
                ("works", "joining", "still joining its NVLink fabric"),
                ("works", "unjoined", "NVLink fabric (Not Started)"),
                ("works", "refused", "has not joined its NVLink fabric"),
            ] {
                host.describe(&format!("{driver}\n0 -1 {health}\n0 -1 good 0 t400"));
                require(&host, "1").expect_exit(0);
                require(&host, "2").expect_exit(1).expect_text(cause);
            }
            host.describe("works\n0 -1 reset");
            let mut phase = host.guard("run-phase");
            phase
                .args(["--no-tests", "--gpus=1", "--", "true"])
                .run()
                .expect_exit(1)
                .expect_text("needs a reset");
        }
    });
}

#[test]
fn an_integrated_unit_stands_in_for_no_nvidia_card() {
    isolated(|| {
        let host = GpuHost::new(Interface::NvidiaSmi);
        host.plug_in_amd(4, 0);
        host.describe("unloaded");
        require(&host, "1").expect_exit(0);
        host.plug_in_card();
        require(&host, "1").expect_exit(4).expect_text("nvidia-smi");
        host.describe("works\n0 -1 reset");
        require(&host, "1").expect_exit(1);

        host.plug_in_amd(416, 0);
        host.describe("mismatch");
        assert_eq!(
            require(&host, "1").expect_exit(0).json()["degraded"].as_array().unwrap().len(),
            1
        );
    });
}

#[test]
fn an_accelerator_that_cannot_be_read_is_not_no_gpu_and_spoils_no_other() {
    isolated(|| {
        let host = GpuHost::new(Interface::NvidiaSmi);
        let plug_in = |address: &str, vendor: &str| {
            host.0.write(&format!("sys/bus/pci/devices/{address}/vendor"), vendor);
            host.0.write(&format!("sys/bus/pci/devices/{address}/class"), "0x030000\n");
        };
        let check = || host.guard("reclaim-runner").arg("--json").run().json();
        host.describe("unloaded");
        plug_in("0000:00:02.0", "0x8086\n");
        plug_in("0000:02:00.0", "0x1a03\n");
        require(&host, "1").expect_exit(1);
        plug_in("0000:03:00.0", "0x8086\n");
        require(&host, "1").expect_exit(4).expect_text("0000:03:00.0");
        assert!(check().to_string().contains("--gpus 0 leaves"));
        host.describe("works\n0 -1");
        require(&host, "1").expect_exit(0);
        assert!(check()["degraded"].to_string().contains("which other GPUs there are"));

        let jetson = GpuHost::new(Interface::Neither);
        jetson.0.write("dev/nvgpu/igpu0/ctrl", "");
        require(&jetson, "1").expect_exit(4).expect_text("Jetson");
    });
}

#[test]
fn wsl_is_not_a_host_without_a_gpu() {
    isolated(|| {
        let host = GpuHost::new(Interface::NvidiaSmi);
        host.describe("works\n0 -1");
        host.0.write("dev/dxg", "");
        let shell = |script| command("bash").args(["-ec", script]).current_dir(host.0.root()).run();
        shell("mkdir -p layer/wsl/lib; mv bin/nvidia-smi layer/wsl/lib").expect_exit(0);
        require(&host, "1").expect_exit(4).expect_text("/dev/dxg");
        shell("mount -t overlay overlay -o lowerdir=layer:/usr/lib /usr/lib").expect_exit(0);
        require(&host, "1").expect_exit(0);
    });
}

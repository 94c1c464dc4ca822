//! A host with stand-ins for the NVIDIA driver, and a sysfs of its own.
//!
//! Both stand-ins read the file `$GPU_HOST`. Its first line is the driver's state: `works`, `old`,
//! `inforom`, `hangs`, `unloaded` or `mismatch`. Each further line is a card, with up to five words:
//!
//! 1. the MiB in use, or -1 if that is withheld;
//! 2. the number of MIG instances, or -1 outside MIG mode. Each has 1 GiB, and the first has the use;
//! 3. `good`, `reset`, `reboot`, `lost`, `forbidden`, `ecc`, `rows` or `pages`; the compute mode
//!    `exclusive` or `prohibited`; or the fabric's state `unjoined`, `joining` or `refused`;
//! 4. the pid of its holder, with whom the memory is freed, or 0;
//! 5. `t400`, `gb10` or `gh200`, for a model other than a data centre card with 8 GiB.

use std::ffi::OsString;
use std::process::Command;

use crate::{Sandbox, Start, bin_dir, command, repo};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Interface {
    Nvml,
    NvidiaSmi,
    Neither,
}

impl Interface {
    /// Those that the guards under test can use.
    pub fn usable() -> Vec<Self> {
        let nvml = (!crate::guards_are_static()).then_some(Self::Nvml);
        nvml.into_iter().chain([Self::NvidiaSmi]).collect()
    }
}

/// Puts the sandbox's `sys`, and its `dev` if it has one, in the place of the machine's.
const ENTER: &str = r#"
    mount --bind sys /sys
    if [[ -d dev ]]; then
        : >>dev/null && mount --bind /dev/null dev/null && mount --rbind dev /dev
    fi
    exec "$@""#;

pub struct GpuHost(pub Sandbox);

impl GpuHost {
    pub fn new(interface: Interface) -> Self {
        assert!(crate::isolation::is_inside(), "this mounts over /sys: isolate the test");
        let sandbox = Sandbox::default();
        sandbox.folder("sys/bus/pci/devices");
        // A library that cannot be loaded hides the real one, on a machine that has it.
        let library = sandbox.write("lib/libnvidia-ml.so.1", "");
        match interface {
            Interface::Nvml => {
                let mut cc = command("cc");
                cc.args(["-shared", "-fPIC", "-o"])
                    .arg(library)
                    .arg(repo().join("tests/src/nvml.c"));
                cc.run().expect_exit(0);
            }
            Interface::NvidiaSmi => {
                drop(sandbox.script("bin/nvidia-smi", include_str!("nvidia-smi.sh")))
            }
            Interface::Neither => {}
        }
        Self(sandbox)
    }

    pub fn describe(&self, host: &str) {
        self.0.write("host", format!("{host}\n"));
    }

    pub fn plug_in_card(&self) {
        self.0.write("sys/bus/pci/devices/0000:01:00.0/vendor", "0x10de\n");
        self.0.write("sys/bus/pci/devices/0000:01:00.0/class", "0x030200\n");
    }

    /// Adds an AMD card with 8 GiB.
    pub fn plug_in_amd(&self, simds: u32, used_bytes: u64) {
        let properties = format!("simd_count {simds}\ndrm_render_minor 128\nunique_id 171\n");
        self.0.write("sys/class/kfd/kfd/topology/nodes/1/properties", properties);
        self.0.write("sys/class/kfd/kfd/topology/nodes/1/gpu_id", "7\n");
        self.0.write("sys/class/drm/renderD128/device/mem_info_vram_total", "8589934592\n");
        self.0.write("sys/class/drm/renderD128/device/mem_info_vram_used", used_bytes.to_string());
        self.0.write("dev/kfd", "");
        self.0.write("dev/dri/renderD128", "");
    }

    pub fn guard(&self, name: &str) -> Command {
        let mut guard = command("unshare");
        guard.args(["--mount", "bash", "-ec", ENTER, "-"]).arg(bin_dir().join(name));
        guard.current_dir(self.0.root()).envs(self.variables());
        guard
    }

    /// What makes a program find the stand-ins.
    pub fn variables(&self) -> [(&'static str, OsString); 3] {
        [
            ("PATH", self.0.path_variable()),
            ("GPU_HOST", self.0.path("host").into()),
            ("LD_LIBRARY_PATH", self.0.path("lib").into()),
        ]
    }
}

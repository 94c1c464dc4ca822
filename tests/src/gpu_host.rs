//! A host with stand-ins for the NVIDIA driver, and a sysfs of its own.
//!
//! Both stand-ins read the file `$GPU_HOST`. Its first line is the driver's state: `works`, `hangs`,
//! `unloaded` or `mismatch`. Each further line is a card: the MiB in use, or -1 if that is withheld,
//! and the number of MIG instances, or -1 outside MIG mode.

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

    pub fn guard(&self, name: &str) -> Command {
        let mut guard = command("unshare");
        guard
            .args(["--mount", "bash", "-ec", r#"mount --bind sys /sys; exec "$@""#, "-"])
            .arg(bin_dir().join(name));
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

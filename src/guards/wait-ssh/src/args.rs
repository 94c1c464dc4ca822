//! The command line.

use std::ffi::OsString;
use std::path::PathBuf;
use std::time::Duration;

use ci_guards_core::duration;
use ci_guards_step::{Contract, EmptyIs, Spec};
use clap::{CommandFactory, Parser};

/// Wait until each host accepts an SSH login and runs a command
#[derive(Debug, Parser)]
#[command(name = "wait-ssh", version)]
pub struct Args {
    /// The hosts, each as HOST, USER@HOST or ssh://USER@HOST:PORT. A range such as n[1-4] is expanded
    #[arg(value_name = "HOST")]
    pub(crate) hosts: Vec<String>,

    /// A file or pipe with one host per line
    #[arg(long, value_name = "FILE")]
    pub(crate) hosts_file: Option<PathBuf>,

    /// Give up after this long. The command after `--` has no limit
    #[arg(long, value_name = "DURATION", default_value = "10m", value_parser = duration::parse)]
    pub(crate) timeout: Duration,

    /// A host must stay ready for this long, without a reboot
    #[arg(long, value_name = "DURATION", default_value = "0", value_parser = duration::parse)]
    pub(crate) stable: Duration,

    /// A host is ready only when this script succeeds on it
    #[arg(long, value_name = "SCRIPT")]
    pub(crate) check: Option<String>,

    /// A host is ready only when its driver shows this many healthy GPUs
    #[arg(long, value_name = "N")]
    pub(crate) gpus: Option<u32>,

    /// Run this script once on each host to reboot it, and wait for a new boot id
    #[arg(long, value_name = "SCRIPT")]
    pub(crate) reboot: Option<String>,

    /// The file on the host that changes with each boot
    #[arg(long, value_name = "FILE", default_value = "/proc/sys/kernel/random/boot_id")]
    pub(crate) boot_id_file: String,

    /// Retry the command even if its connection broke while it was running
    #[arg(long)]
    pub(crate) repeat: bool,

    #[command(flatten)]
    pub(crate) ssh: ci_guards_ssh::Flags,

    /// Run this command when the hosts are ready. If it contains {}, it runs once per host, with {} replaced by the host
    #[arg(last = true, value_name = "COMMAND")]
    pub(crate) words: Vec<OsString>,
}

/// The guard's command line, outputs and exit codes.
pub fn spec() -> Spec {
    let meanings = [
        "every host is ready",
        "no host is listed",
        "a host did not respond before --timeout",
        "a key is wrong or refused, or a check or the command failed",
    ];
    Spec::new(Args::command(), "Wait for SSH", "8b47f0d2-9e15-4c6a-b7f3-0d62a5c9e381")
        .contract(Contract::new(EmptyIs::AlwaysRed, meanings))
        .relays_data()
        .scripts(&["check", "reboot"])
        .narrowing(&["check", "reboot"])
        .output("ready", "The hosts that are ready, separated by spaces")
        .output("missing", "The hosts that are not ready, separated by spaces")
        .example("Copy files to new VMs", "wait-ssh --hosts-file hosts -- rsync -a src/ {}:src/")
        .example(
            "Reboot after an update, and wait for the GPUs",
            "wait-ssh ci@vm --reboot 'sudo reboot' --gpus 8",
        )
}

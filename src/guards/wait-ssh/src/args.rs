//! The command line.

use std::ffi::OsString;
use std::path::PathBuf;
use std::time::Duration;

use ci_guards_step::{Contract, EmptyIs, Spec, duration, text};
use clap::{CommandFactory, Parser};

const MOST_HOSTS: usize = 2000;

/// Wait until a real login runs a command on each host
#[derive(Debug, Parser)]
#[command(name = "wait-ssh", version)]
pub struct Args {
    /// The hosts, each as HOST, USER@HOST or ssh://USER@HOST:PORT
    #[arg(value_name = "HOST")]
    hosts: Vec<String>,

    /// A file with one host a line
    #[arg(long, value_name = "FILE")]
    hosts_file: Option<PathBuf>,

    /// Give up after this long. The command after `--` has no limit
    #[arg(long, value_name = "DURATION", default_value = "10m", value_parser = duration::parse)]
    pub(crate) timeout: Duration,

    /// A host must stay ready for this long, without a reboot
    #[arg(long, value_name = "DURATION", default_value = "0", value_parser = duration::parse)]
    pub(crate) stable: Duration,

    /// A host is ready only when this succeeds on it
    #[arg(long, value_name = "SCRIPT")]
    pub(crate) check: Option<String>,

    /// A host is ready only when its driver shows this many GPUs
    #[arg(long, value_name = "N")]
    pub(crate) gpus: Option<u32>,

    /// Run this on each host, once, and wait for a new boot id
    #[arg(long, value_name = "SCRIPT")]
    pub(crate) reboot: Option<String>,

    /// The file on the host that changes with each boot
    #[arg(long, value_name = "FILE", default_value = "/proc/sys/kernel/random/boot_id")]
    pub(crate) boot_id_file: String,

    /// Run the command again even if it was cut off half-way
    #[arg(long)]
    pub(crate) repeat: bool,

    #[command(flatten)]
    pub(crate) ssh: ci_guards_ssh::Flags,

    /// Run this once the hosts are ready. With {} in it, once for each host
    #[arg(last = true, value_name = "COMMAND")]
    pub(crate) words: Vec<OsString>,
}

impl Args {
    /// The outer error is a file that cannot be read, which is not an empty one. The inner is a bad host.
    pub(crate) fn hosts(&self) -> std::io::Result<Result<Vec<String>, String>> {
        let file = self
            .hosts_file
            .as_ref()
            .map(|path| text::read_limited(path, 1))
            .transpose()?
            .unwrap_or_default();
        let file = text::decode(&file);
        let listed = file
            .split(['\n', '\r'])
            .filter_map(|line| line.split('#').next())
            .map(str::trim)
            .filter(|line| !line.is_empty());
        let mut hosts = Vec::new();
        for host in self.hosts.iter().map(String::as_str).chain(listed) {
            if let Err(problem) = ci_guards_ssh::check_host(host) {
                return Ok(Err(problem));
            }
            if hosts.len() == MOST_HOSTS {
                return Ok(Err(format!("there are more than {MOST_HOSTS} hosts")));
            }
            if !hosts.iter().any(|known| known == host) {
                hosts.push(host.to_owned());
            }
        }
        Ok(Ok(hosts))
    }
}

pub fn spec() -> Spec {
    let meanings = [
        "every host is ready",
        "no host is listed",
        "a host was silent until the deadline",
        "a key is wrong or refused, or a check or the command failed",
    ];
    Spec::new(Args::command(), "Wait for SSH", "8b47f0d2-9e15-4c6a-b7f3-0d62a5c9e381")
        .contract(Contract::new(EmptyIs::AlwaysRed, meanings))
        .scripts(&["check", "reboot"])
        .narrowing(&["check", "reboot"])
        .output("ready", "The hosts that are ready, separated by spaces")
        .output("missing", "The hosts that are not, separated by spaces")
        .example("Copy files to new VMs", "wait-ssh --hosts-file hosts -- rsync -a src/ {}:src/")
        .example(
            "Reboot after an update, and wait for the GPUs",
            "wait-ssh ci@vm --reboot 'sudo reboot' --gpus 8",
        )
}

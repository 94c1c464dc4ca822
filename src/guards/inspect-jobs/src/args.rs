//! The command line.

use std::path::PathBuf;
use std::time::Duration;

use ci_guards_core::duration;
use ci_guards_step::{Contract, EmptyIs, Spec};
use clap::{CommandFactory, Parser};

/// Show the most recent job folders, and why each job failed
#[derive(Debug, Parser)]
#[command(name = "inspect-jobs", version)]
pub struct Args {
    /// The folder that holds the jobs, local or on a remote host. ssh://USER@HOST:PORT/DIR works too
    #[arg(value_name = "[HOST:]DIR")]
    pub(crate) folder: String,

    /// How many of the most recent jobs to show
    #[arg(long, value_name = "N", default_value = "5", value_parser = clap::value_parser!(u32).range(1..=200))]
    pub(crate) recent: u32,

    /// Show only this job
    #[arg(long, value_name = "NAME")]
    pub(crate) job: Option<String>,

    /// How many lines of each log to show
    #[arg(long, value_name = "N", default_value = "20")]
    pub(crate) tail: usize,

    /// Search a log of up to this many MiB from its start. Of a larger one only the end is read, which proves no success
    #[arg(long, value_name = "N", default_value = "256")]
    pub(crate) search_mib: u32,

    /// The interpreter for --probe
    #[arg(long, value_name = "EXE", default_value = "python3", help_heading = "Python")]
    pub(crate) python: String,

    /// A module that each virtual environment should be able to import
    #[arg(long, visible_alias = "python-import", value_name = "MODULE", help_heading = "Python")]
    pub(crate) import: Vec<String>,

    /// Also run Python on the host, and report its version, torch's version and whether CUDA is available
    #[arg(long, help_heading = "Python")]
    pub(crate) probe: bool,

    /// Start the probe with this command, such as `srun --gpus 1`
    #[arg(long, value_name = "COMMAND", help_heading = "Python")]
    pub(crate) probe_with: Option<String>,

    /// The timeout for each import check and for the probe, enforced on the host
    #[arg(long, value_name = "DURATION", default_value = "60s", value_parser = duration::parse)]
    #[arg(help_heading = "Python")]
    pub(crate) probe_timeout: Duration,

    /// Save the tail of each log, and the result files, in this folder. It must not be the one that holds the jobs
    #[arg(long, value_name = "DIR")]
    pub(crate) save: Option<PathBuf>,

    /// Give up after this long
    #[arg(long, value_name = "DURATION", default_value = "10m", value_parser = duration::parse)]
    pub(crate) timeout: Duration,

    #[command(flatten)]
    pub(crate) ssh: ci_guards_ssh::Flags,
}

/// The guard's command line, outputs and exit codes.
pub fn spec() -> Spec {
    let meanings = [
        "jobs were found, and none shows a failure",
        "the folder holds no job",
        "ssh or a listing failed",
        "a job, a virtual environment or the probe failed",
    ];
    Spec::new(Args::command(), "Inspect jobs", "2c6f9a38-b7d1-4e50-8c24-e1a3f75d906b")
        .contract(Contract::new(EmptyIs::Green, meanings))
        .narrowing(&["job"])
        .scripts(&["probe_with"])
        .output("failed", "The number of jobs that failed")
        .output("cause", "The category of the most recent failed job's error, if it has one")
        .example("Why did the last jobs fail?", "inspect-jobs login1:jobs --import torch")
        .example(
            "What does a compute node see?",
            "inspect-jobs login1:jobs --probe-with 'srun --gpus 1'",
        )
}

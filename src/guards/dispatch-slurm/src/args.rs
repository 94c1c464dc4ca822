//! The command line.

use std::ffi::OsString;
use std::path::PathBuf;
use std::time::Duration;

use ci_guards_step::{Contract, EmptyIs, Spec, duration, text};
use clap::{CommandFactory, Parser, Subcommand};

/// Run a CI step on a Slurm cluster and never leak it; sweep up after dead runners
#[derive(Debug, Parser)]
#[command(name = "dispatch-slurm", version)]
pub struct Args {
    #[command(subcommand)]
    pub(crate) command: Command,

    /// How long to wait for an answer that is needed: from the scheduler, the shared folder or the CI system
    #[arg(long, value_name = "DURATION", global = true, default_value = "60s", value_parser = duration::parse)]
    pub(crate) timeout: Duration,
}

#[derive(Debug, Subcommand)]
pub(crate) enum Command {
    /// Run a command as a job, stream its log, and report its true end
    Run(JobArgs),
    /// Hold whole nodes while a command runs here, so that its own srun calls land on them
    Hold(JobArgs),
    /// Say whether a reservation exists, and which of its nodes are free
    #[command(override_usage = "dispatch-slurm reservation <NAME> [OPTIONS]")]
    Reservation(Named),
    /// Cancel this repository's jobs whose CI run has finished
    Sweep(SweepArgs),
}

#[derive(Debug, clap::Args)]
pub(crate) struct JobArgs {
    /// The start of the job's name
    #[arg(long, value_name = "NAME", value_parser = name)]
    pub(crate) name: String,

    /// The job's time limit, as 1h50m or 01:50:00
    #[arg(long, value_name = "TIME", value_parser = time_limit)]
    pub(crate) time: Duration,

    /// The reservation to run in
    #[arg(long, value_name = "NAME")]
    pub(crate) reservation: Option<String>,

    /// The partition to run in
    #[arg(long, value_name = "NAME")]
    pub(crate) partition: Option<String>,

    /// The number of nodes
    #[arg(long, value_name = "N", default_value = "1", value_parser = clap::value_parser!(u32).range(1..))]
    pub(crate) nodes: u32,

    /// The number of GPUs in all, as for sbatch
    #[arg(long, value_name = "N")]
    pub(crate) gpus: Option<u32>,

    /// While the reservation is full, let up to this many jobs run outside it
    #[arg(long, value_name = "N", default_value = "0")]
    pub(crate) spill_cap: usize,

    /// The partition to borrow from, in place of --partition
    #[arg(long, value_name = "NAME")]
    pub(crate) spill_partition: Option<String>,

    /// Give up if the job has not started after this long
    #[arg(long, value_name = "DURATION", default_value = "2h", value_parser = duration::parse)]
    pub(crate) queue_timeout: Duration,

    /// The longest pause between two looks at the queue
    #[arg(long, value_name = "DURATION", default_value = "15s", value_parser = duration::parse)]
    pub(crate) interval: Duration,

    /// A folder that this host and the nodes can write to. The default is the working folder
    #[arg(long, value_name = "DIR")]
    pub(crate) shared_dir: Option<PathBuf>,

    /// Run this on each node first. A node where it fails is excluded, and the job is placed again
    #[arg(long, value_name = "SCRIPT")]
    pub(crate) node_check: Option<String>,

    /// Run this on each node before it is released, also after a cancel
    #[arg(long, value_name = "SCRIPT")]
    pub(crate) cleanup: Option<String>,

    /// Pass this on to sbatch, as one word such as --mem=64G
    #[arg(long, value_name = "FLAG", allow_hyphen_values = true, value_parser = crate::sbatch::own_flag)]
    pub(crate) sbatch_arg: Vec<String>,

    /// Store this variable with the job, although it is a token of the CI system
    #[arg(long, value_name = "NAME")]
    pub(crate) export: Vec<String>,

    /// The command
    #[arg(last = true, required = true, value_name = "COMMAND")]
    pub(crate) words: Vec<OsString>,
}

#[derive(Debug, clap::Args)]
pub(crate) struct Named {
    /// The reservation
    #[arg(long, value_name = "NAME")]
    reservation: Option<String>,

    #[arg(hide = true, value_name = "NAME", conflicts_with = "reservation")]
    word: Option<String>,
}

impl Named {
    pub(crate) fn name(&self) -> Result<&str, String> {
        self.reservation
            .as_deref()
            .or(self.word.as_deref())
            .ok_or_else(|| "name the reservation".to_owned())
    }
}

#[derive(Debug, clap::Args)]
pub(crate) struct SweepArgs {
    /// Also take other tools' jobs whose whole name fits this regular expression. Its first group is the run's id
    #[arg(long, value_name = "REGEX")]
    pub(crate) pattern: Vec<String>,

    /// Trust this CA's certificate for the CI system, beside the system's
    #[arg(long, value_name = "FILE")]
    pub(crate) ca_file: Option<PathBuf>,

    /// List the jobs that would be cancelled, and cancel nothing
    #[arg(long)]
    pub(crate) dry_run: bool,
}

fn name(text: &str) -> Result<String, &'static str> {
    if text.len() > 120 || text.contains(char::is_control) {
        return Err("give one line of at most 120 bytes");
    }
    Ok(text.to_owned())
}

fn time_limit(text: &str) -> Result<Duration, String> {
    const FORMS: &str = "write it as 1h50m or 01:50:00";
    let (days, clock) = text.split_once('-').unwrap_or(("0", text));
    let numbers: Option<Vec<u32>> =
        [days].into_iter().chain(clock.split(':')).map(text::number).collect();
    let limit = match numbers.as_deref() {
        Some(&[days, hours, minutes, seconds]) => {
            let minutes = (u64::from(days) * 24 + u64::from(hours)) * 60 + u64::from(minutes);
            duration::parse(&(minutes * 60 + u64::from(seconds)).to_string())?
        }
        _ if text.contains(char::is_alphabetic) => duration::parse(text).map_err(|_| FORMS)?,
        _ => {
            return Err(format!(
                "Slurm reads a bare number, and the start of 1:50, as minutes; {FORMS}"
            ));
        }
    };
    if limit.as_secs() == 0 { Err("Slurm reads zero as no limit".to_owned()) } else { Ok(limit) }
}

pub fn spec() -> Spec {
    let job = [
        "the command exited 0",
        "a guard inside it found nothing",
        "its fate is unknown",
        "it failed, or was never placed",
    ];
    let contracts = [
        ("run", EmptyIs::Red, job),
        ("hold", EmptyIs::Red, job),
        (
            "reservation",
            EmptyIs::Red,
            ["it exists", "it does not", "the scheduler did not answer", ""],
        ),
        (
            "sweep",
            EmptyIs::Green,
            [
                "the orphans are gone",
                "there is no orphan",
                "a job or a run is unknown",
                "orphans survived",
            ],
        ),
    ];
    let spec =
        Spec::new(Args::command(), "Dispatch to Slurm", "c7e25b19-0a64-4d38-9f71-52b8e6d3a04c");
    contracts
        .into_iter()
        .fold(spec, |spec, (name, empty_is, meanings)| {
            spec.contract(Contract::new(empty_is, meanings).for_subcommand(name))
        })
        .narrowing(&["name", "reservation", "word", "partition", "spill_partition", "pattern"])
        .scripts(&["node_check", "cleanup"])
        .output("job-id", "run, hold: the id of the last job")
        .output("mode", "run, hold: how it was placed")
        .output("nodes", "The job's or the reservation's nodes, separated by commas")
        .output("exit-code", "run, hold: the command's exit code")
        .output("free-nodes", "reservation: its free nodes, separated by commas")
        .output(
            "cancelled",
            "sweep: the ids that were cancelled and seen gone, separated by spaces",
        )
        .example(
            "Run the tests on a GPU node",
            "dispatch-slurm run --name e2e --time 1h --gpus 8 -- run-phase -- pytest",
        )
        .example(
            "Hold two nodes for a script that calls srun",
            "dispatch-slurm hold --name pair --time 1h --nodes 2 -- ./two-node.sh",
        )
        .example("See what dead runners left behind", "dispatch-slurm sweep --dry-run")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_time_limit_is_never_ambiguous() {
        for (text, seconds) in
            [("1h50m", 6600), ("01:50:00", 6600), ("2-00:00:01", 172_801), ("90s", 90)]
        {
            assert_eq!(time_limit(text), Ok(Duration::from_secs(seconds)));
        }
        for text in ["90", "1.5", "1:50", "1-12", "0s", "00:00:00", "UNLIMITED", ""] {
            assert!(time_limit(text).is_err(), "{text}");
        }
    }
}

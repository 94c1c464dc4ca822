//! The command line.

use std::collections::BTreeSet;
use std::ffi::OsString;
use std::path::PathBuf;
use std::time::Duration;

use ci_guards_core::{duration, text};
use ci_guards_slurm::{Access, JobNumber, indices};
use clap::parser::ValueSource;
use clap::{Arg, ArgMatches, FromArgMatches, Parser, Subcommand, value_parser};

use crate::policy::Interruption;
use crate::sbatch::values;

/// Run a CI step as a Slurm job without leaking it, and cancel the jobs that dead runners left
#[derive(Debug, Parser)]
#[command(name = "dispatch-slurm", version)]
pub struct Args {
    #[command(subcommand)]
    pub(crate) command: Command,

    /// How long to wait for the scheduler, the login host, the shared folder or the CI system to respond
    #[arg(long, value_name = "DURATION", global = true, default_value = "60s", value_parser = duration::parse)]
    pub(crate) timeout: Duration,
}

#[derive(Debug, Subcommand)]
pub(crate) enum Command {
    /// Run a command or batch script as a job, stream its log, and report how it ended
    #[command(mut_args(required_without_script))]
    Run {
        #[command(flatten)]
        job: Box<JobArgs>,
        #[command(flatten)]
        run: RunArgs,
        #[command(flatten)]
        access: Access,
    },
    /// Allocate whole nodes while a local command runs, so that its srun calls use them
    #[command(mut_args(required_by_hold))]
    Hold {
        #[command(flatten)]
        job: Box<JobArgs>,
        #[command(flatten)]
        access: Access,
    },
    /// Take over a job or array that another tool submitted: stream its log, and report how it ended
    #[command(override_usage = "dispatch-slurm follow <JOB_ID> [OPTIONS]")]
    Follow(FollowArgs),
    /// Say whether a reservation exists, and which of its nodes are free
    #[command(override_usage = "dispatch-slurm reservation <NAME> [OPTIONS]")]
    Reservation(ReservationArgs),
    /// Cancel this repository's jobs whose CI run has finished
    Sweep(SweepArgs),
}

/// The arguments that only a script can replace.
const ESSENTIAL: [&str; 3] = ["name", "time", "words"];

fn required_without_script(arg: Arg) -> Arg {
    if ESSENTIAL.contains(&arg.get_id().as_str()) {
        arg.required_unless_present("script")
    } else {
        arg
    }
}

fn required_by_hold(arg: Arg) -> Arg {
    if ESSENTIAL.contains(&arg.get_id().as_str()) { arg.required(true) } else { arg }
}

#[derive(Debug, clap::Args)]
pub(crate) struct JobArgs {
    /// The prefix of the job's name. Required unless --script is given
    #[arg(long, value_name = "NAME", value_parser = name)]
    pub(crate) name: Option<String>,

    /// The job's time limit, such as 1h50m or 01:50:00. Required unless the --script sets one
    #[arg(long, value_name = "TIME", value_parser = time_limit)]
    pub(crate) time: Option<Duration>,

    /// The reservation to run in
    #[arg(long, value_name = "NAME")]
    pub(crate) reservation: Option<String>,

    /// The partition to run in, or several separated by commas
    #[arg(long, value_name = "NAME")]
    pub(crate) partition: Option<String>,

    /// The account to charge
    #[arg(long, value_name = "NAME")]
    pub(crate) account: Option<String>,

    /// The quality of service
    #[arg(long, value_name = "NAME")]
    pub(crate) qos: Option<String>,

    #[command(flatten)]
    pub(crate) nodes: Nodes,

    /// The total number of GPUs, such as 8 or h100:2
    #[arg(long, value_name = "[TYPE:]N", value_parser = gpus)]
    pub(crate) gpus: Option<String>,

    /// While the reservation is full, let up to this many jobs run outside it
    #[arg(long, value_name = "N", default_value = "0")]
    pub(crate) spill_cap: usize,

    /// The partition for jobs that run outside the reservation, instead of --partition
    #[arg(long, value_name = "NAME")]
    pub(crate) spill_partition: Option<String>,

    #[command(flatten)]
    pub(crate) watch: WatchArgs,

    /// A folder that the submit host and the nodes can write to. The default is the working folder, or with --login the home folder
    #[arg(long, value_name = "DIR")]
    pub(crate) shared_dir: Option<PathBuf>,

    /// Run this script on each node before the command. If it fails on a node, the job is resubmitted without that node
    #[arg(long, value_name = "SCRIPT")]
    pub(crate) node_check: Option<String>,

    /// Run this script on each node before the node is released, even if the step is cancelled
    #[arg(long, value_name = "SCRIPT")]
    pub(crate) cleanup: Option<String>,

    /// Retry the command up to this many times after an interruption that --retry-on lists
    #[arg(long, value_name = "N")]
    pub(crate) retries: Option<u32>,

    /// The interruptions to retry, separated by commas. The default is both
    #[arg(long, value_name = "END", value_delimiter = ',')]
    pub(crate) retry_on: Vec<Interruption>,

    /// If the command exits with this code, exclude its nodes and resubmit the job
    #[arg(long, value_name = "CODE", value_parser = value_parser!(u8).range(1..))]
    pub(crate) bad_node_exit: Option<u8>,

    /// Pass this flag to sbatch. Write it as one argument, such as --mem=64G
    #[arg(long, value_name = "FLAG", allow_hyphen_values = true, value_parser = sbatch_arg)]
    pub(crate) sbatch_arg: Vec<String>,

    /// Pass this environment variable to the job. It is needed for the tokens of a CI system or a cloud, and for any variable with --login
    #[arg(long, value_name = "NAME", value_delimiter = ',')]
    pub(crate) export: Vec<String>,

    /// The command, or the arguments of the --script
    #[arg(last = true, value_name = "COMMAND")]
    pub(crate) words: Vec<OsString>,
}

#[derive(Debug, clap::Args)]
pub(crate) struct WatchArgs {
    /// Give up if the job has not started after this long
    #[arg(long, value_name = "DURATION", default_value = "2h", value_parser = duration::parse)]
    pub(crate) queue_timeout: Duration,

    /// The longest pause between two polls of the queue
    #[arg(long, value_name = "DURATION", default_value = "15s", value_parser = duration::parse)]
    pub(crate) interval: Duration,

    /// Also write the job's log to this file, on the runner
    #[arg(long, value_name = "FILE")]
    pub(crate) log: Option<PathBuf>,
}

#[derive(Debug, Default, clap::Args)]
pub(crate) struct RunArgs {
    /// Submit this batch script, with its #SBATCH lines. Flags override them
    #[arg(long, value_name = "FILE")]
    pub(crate) script: Option<PathBuf>,

    /// An argument for the --script, instead of the arguments after --
    #[arg(
        long,
        value_name = "ARG",
        allow_hyphen_values = true,
        requires = "script",
        conflicts_with = "words"
    )]
    pub(crate) script_arg: Vec<OsString>,

    /// Read all of stdin before submitting, and pass it to the command
    #[arg(long)]
    pub(crate) stdin: bool,

    /// With --login, copy this file or folder into the job's working folder, without .git and credential files
    #[arg(long, value_name = "PATH", requires = "login")]
    pub(crate) send: Vec<PathBuf>,

    /// With --login, copy back the matching files that the job wrote or changed, even if it fails
    #[arg(long, value_name = "GLOB", requires = "login")]
    pub(crate) fetch: Vec<String>,
}

/// `--nodes`, if it was given. An explicit 1 is binding, while the default can be overridden.
#[derive(Debug)]
pub(crate) struct Nodes(pub(crate) Option<u32>);

impl clap::Args for Nodes {
    fn augment_args(command: clap::Command) -> clap::Command {
        let help = "The number of nodes. A script, a node list or more tasks than one node holds override the default";
        let nodes = Arg::new("nodes").long("nodes").value_name("N").help(help);
        command.arg(nodes.default_value("1").value_parser(value_parser!(u32).range(1..)))
    }

    fn augment_args_for_update(command: clap::Command) -> clap::Command {
        Self::augment_args(command)
    }
}

impl FromArgMatches for Nodes {
    fn from_arg_matches(matches: &ArgMatches) -> Result<Self, clap::Error> {
        let is_given = matches.value_source("nodes") == Some(ValueSource::CommandLine);
        Ok(Self(matches.get_one("nodes").copied().filter(|_| is_given)))
    }

    fn update_from_arg_matches(&mut self, matches: &ArgMatches) -> Result<(), clap::Error> {
        Self::from_arg_matches(matches).map(|nodes| *self = nodes)
    }
}

#[derive(Debug, clap::Args)]
pub(crate) struct FollowArgs {
    /// The job or array, as `sbatch --parsable` prints it
    #[arg(long, value_name = "JOB_ID")]
    pub(crate) job_id: Option<JobNumber>,

    #[arg(hide = true, value_name = "JOB_ID", conflicts_with = "job_id")]
    pub(crate) job_word: Option<JobNumber>,

    /// The tasks that the array must have, as `sbatch --array` takes them. Slurm keeps no record of one that was cancelled while it waited
    #[arg(long, value_name = "INDICES", value_parser = tasks)]
    pub(crate) array: Option<BTreeSet<u64>>,

    /// The log that the job writes, with sbatch's patterns such as %a. The default is the one that Slurm names
    #[arg(long, value_name = "FILE")]
    pub(crate) job_log: Option<String>,

    #[command(flatten)]
    pub(crate) watch: WatchArgs,

    #[command(flatten)]
    pub(crate) access: Access,
}

fn tasks(list: &str) -> Result<BTreeSet<u64>, &'static str> {
    let is_whole = list.split(',').all(|item| !indices::of_flag(item).is_empty());
    is_whole.then(|| indices::of_flag(list)).ok_or("write indices as in 0-9 or 1,3,5-7")
}

#[derive(Debug, clap::Args)]
pub(crate) struct ReservationArgs {
    /// The reservation's name
    #[arg(long, value_name = "NAME")]
    pub(crate) reservation: Option<String>,

    #[arg(hide = true, value_name = "NAME", conflicts_with = "reservation")]
    pub(crate) word: Option<String>,

    #[command(flatten)]
    pub(crate) access: Access,
}

#[derive(Debug, clap::Args)]
pub(crate) struct SweepArgs {
    /// Also cancel other tools' jobs whose full name matches this regular expression. Its first group must capture the CI run's id
    #[arg(long, value_name = "REGEX")]
    pub(crate) pattern: Vec<String>,

    /// Also remove the folders that killed dispatch-slurm processes left here. The default is the same as for `run`
    #[arg(long, value_name = "DIR")]
    pub(crate) shared_dir: Option<PathBuf>,

    /// Trust this CA certificate for the CI system's API, in addition to the system's certificates
    #[arg(long, value_name = "FILE")]
    pub(crate) ca_file: Option<PathBuf>,

    /// List the jobs that would be cancelled, and cancel and remove nothing
    #[arg(long)]
    pub(crate) dry_run: bool,

    #[command(flatten)]
    pub(crate) access: Access,
}

pub(crate) fn name(text: &str) -> Result<String, &'static str> {
    if text.len() > 120 || text.contains(char::is_control) {
        return Err("give one line of at most 120 bytes");
    }
    Ok(text.to_owned())
}

fn gpus(given: &str) -> Result<String, &'static str> {
    let count = |item: &str| text::number::<u32>(item.rsplit(':').next()?);
    match given.split(',').all(|item| count(item).is_some() && !item.starts_with(':')) {
        true => Ok(given.to_owned()),
        false => Err("write it as 8 or h100:2"),
    }
}

/// Checked here too, so that `--describe` refuses what a run would.
fn sbatch_arg(word: &str) -> Result<String, String> {
    crate::sbatch::flags::of_argument(word).map(|_| word.to_owned())
}

fn time_limit(given: &str) -> Result<Duration, String> {
    const FORMS: &str = "write it as 1h50m or 01:50:00";
    let limit = match given.matches(':').count() {
        2 => values::time(given),
        _ if given.contains(char::is_alphabetic) => {
            Some(duration::parse(given).map_err(|_| FORMS)?)
        }
        _ => {
            return Err(format!(
                "Slurm reads both a bare number and the 1 in 1:50 as minutes; {FORMS}"
            ));
        }
    };
    let limit = limit.filter(|limit| limit.as_secs() > 0);
    limit.ok_or(format!("{FORMS}, and not as zero, which Slurm reads as no limit"))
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

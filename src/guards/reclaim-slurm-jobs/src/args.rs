//! The command line.

use std::time::Duration;

use ci_guards_core::duration;
use ci_guards_slurm::{Access, JobNumber, Owner};
use ci_guards_step::{Contract, EmptyIs, Spec};
use clap::{CommandFactory, Parser};

use crate::pattern::{NamePattern, Selection};

const BY_PATTERN: [&str; 5] = ["prefix", "suffix", "any_prefix", "any_suffix", "first"];

/// Cancel a CI run's Slurm jobs and confirm that they are gone
#[derive(Debug, Parser)]
#[command(
    name = "reclaim-slurm-jobs",
    version,
    override_usage = "reclaim-slurm-jobs --prefix <TEXT> --suffix <TEXT> [OPTIONS]\n       \
                      reclaim-slurm-jobs <PREFIX> <SUFFIX> [OPTIONS]\n       \
                      reclaim-slurm-jobs --job-id <ID> [OPTIONS]\n       \
                      reclaim-slurm-jobs --name <NAME> [OPTIONS]\n       \
                      reclaim-slurm-jobs --this-job [OPTIONS]"
)]
pub struct Args {
    /// Cancel jobs whose name starts with this text, taken literally
    #[arg(long, value_name = "TEXT", allow_hyphen_values = true)]
    prefix: Option<String>,

    /// Cancel jobs whose name ends with this text, taken literally
    #[arg(long, value_name = "TEXT", allow_hyphen_values = true)]
    suffix: Option<String>,

    /// Leave the prefix out on purpose, and match by the suffix alone
    #[arg(long, conflicts_with_all = ["prefix", "any_suffix"])]
    any_prefix: bool,

    /// Leave the suffix out on purpose, and match by the prefix alone
    #[arg(long, conflicts_with = "suffix")]
    any_suffix: bool,

    /// Cancel this job or whole array. Several may be separated by commas or spaces
    #[arg(long, value_name = "ID", value_parser = job_numbers, conflicts_with_all = BY_PATTERN)]
    job_id: Vec<JobNumbers>,

    /// Cancel the jobs of exactly this name
    #[arg(long, value_name = "NAME", conflicts_with = "job_id", conflicts_with_all = BY_PATTERN)]
    name: Vec<String>,

    /// Cancel the jobs that dispatch-slurm submitted in this CI job, instead of matching names
    #[arg(long, conflicts_with_all = ["job_id", "name"], conflicts_with_all = BY_PATTERN)]
    this_job: bool,

    /// With --this-job, also cancel the jobs of earlier attempts of this CI job
    #[arg(long)]
    earlier_attempts: bool,

    /// Give up after this long
    #[arg(long, value_name = "DURATION", env = "RECLAIM_TIMEOUT", default_value = "120s")]
    #[arg(value_parser = duration::parse, hide_env_values = true)]
    pub(crate) timeout: Duration,

    /// The longest pause between two polls of the queue
    #[arg(long, value_name = "DURATION", env = "RECLAIM_INTERVAL", default_value = "5s")]
    #[arg(value_parser = duration::parse, hide_env_values = true)]
    pub(crate) interval: Duration,

    /// Cancel the jobs of this user, by name or uid, instead of your own
    #[arg(long, value_name = "USER", value_parser = one_user)]
    pub(crate) user: Option<String>,

    /// List the jobs that would be cancelled, and cancel nothing
    #[arg(long)]
    pub(crate) dry_run: bool,

    #[arg(hide = true, value_name = "PREFIX", allow_hyphen_values = true)]
    first: Option<String>,

    #[arg(hide = true, value_name = "SUFFIX", allow_hyphen_values = true)]
    second: Option<String>,

    #[command(flatten)]
    pub(crate) access: Access,
}

#[derive(Debug, Clone)]
struct JobNumbers(Vec<JobNumber>);

fn job_numbers(list: &str) -> Result<JobNumbers, String> {
    let words = list.split(|c: char| c == ',' || c.is_whitespace()).filter(|word| !word.is_empty());
    match words.map(str::parse).collect::<Result<Vec<_>, _>>()? {
        none if none.is_empty() => Err("it names no job: is a variable unset?".to_owned()),
        numbers => Ok(JobNumbers(numbers)),
    }
}

/// The guard's command line, outputs and exit codes.
pub fn spec() -> Spec {
    let meanings = [
        "the jobs were cancelled, and a later listing showed them gone",
        "the scheduler answered, and no job matched",
        "the queue could not be read, so jobs may be left",
        "jobs were still in the queue after --timeout, or a job of this run was left",
    ];
    Spec::new(Args::command(), "Reclaim Slurm jobs", "6d0c1f5e-8a47-4b1d-9c52-3e7b90a4d218")
        .alias("reclaim")
        .cleans_up()
        .contract(Contract::new(EmptyIs::Green, meanings))
        .narrowing(&["prefix", "suffix", "name", "user", "first", "second"])
        .narrowing(&Access::NARROWING)
        .output("cancelled", "The ids of the jobs that were cancelled and have left the queue, separated by spaces")
        .output("remaining", "The ids of the jobs that may still be in the queue, or `unknown` if the queue was never read")
        .example(
            "Clean up after run 123",
            "reclaim-slurm-jobs --prefix ci- --suffix -123-engine --empty-ok",
        )
        .example("See what that would cancel", "reclaim-slurm-jobs ci- -123-engine --dry-run")
}

impl Args {
    pub(crate) fn selection(&self) -> Result<Selection, String> {
        if self.this_job {
            let owner = Owner::of_this_job().map_err(|why| format!("--this-job: {why}"))?;
            return Ok(Selection::DispatchedBy { owner, earlier_attempts: self.earlier_attempts });
        }
        let numbers: Vec<_> = self.job_id.iter().flat_map(|list| &list.0).collect();
        match numbers.first() {
            _ if self.earlier_attempts => Err("--earlier-attempts needs --this-job".to_owned()),
            Some(first) if numbers.iter().any(|other| other.cluster != first.cluster) => {
                Err("--job-id names jobs of several clusters: run once for each".to_owned())
            }
            Some(first) => Ok(Selection::Numbered {
                ids: numbers.iter().map(|number| number.id).collect(),
                cluster: first.cluster.clone(),
            }),
            None if self.name.is_empty() => self.pattern().map(Selection::Named),
            None => Ok(Selection::Exact(self.name.clone())),
        }
    }

    fn pattern(&self) -> Result<NamePattern, String> {
        // Taken as a name, a mistyped flag would match nothing and look like an empty queue.
        let mut positionals = self.first.iter().chain(&self.second);
        if let Some(word) = positionals.find(|word| word.starts_with("--")) {
            return Err(format!(
                "{word} is not a flag of this command. If it is part of a job name, \
                 check for an unset variable, and pass it as --prefix= or --suffix="
            ));
        }
        let by_flag =
            self.prefix.is_some() || self.suffix.is_some() || self.any_prefix || self.any_suffix;
        if let Some(word) = self.first.as_ref().filter(|_| by_flag) {
            return Err(format!(
                "unexpected argument {word}: give the pattern as flags or as two arguments"
            ));
        }
        let part = |name: &str, given: Option<&String>, any: bool| match given {
            Some(text) => Ok(text.clone()),
            None if any => Ok(String::new()),
            None => Err(format!("no {name}: give --{name}, or --any-{name} to match without one")),
        };
        Ok(NamePattern {
            prefix: part("prefix", self.prefix.as_ref().or(self.first.as_ref()), self.any_prefix)?,
            suffix: part("suffix", self.suffix.as_ref().or(self.second.as_ref()), self.any_suffix)?,
        })
    }
}

fn one_user(name: &str) -> Result<String, &'static str> {
    if name.contains(',') || name.starts_with('-') {
        Err("give one user")
    } else {
        Ok(name.to_owned())
    }
}

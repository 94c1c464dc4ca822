//! The command line.

use std::time::Duration;

use ci_guards_step::{Contract, EmptyIs, Spec, duration};
use clap::{CommandFactory, Parser};

use crate::pattern::{NamePattern, Selection};

/// Cancel a CI run's Slurm jobs and confirm that they are gone
#[derive(Debug, Parser)]
#[command(
    name = "reclaim-slurm-jobs",
    version,
    override_usage = "reclaim-slurm-jobs --prefix <TEXT> --suffix <TEXT> [OPTIONS]\n       \
                      reclaim-slurm-jobs <PREFIX> <SUFFIX> [OPTIONS]\n       \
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

    /// Cancel what dispatch-slurm submitted in this CI job, in place of matching names
    #[arg(long, conflicts_with_all = ["prefix", "suffix", "any_prefix", "any_suffix", "first"])]
    this_job: bool,

    /// Give up after this long
    #[arg(long, value_name = "DURATION", env = "RECLAIM_TIMEOUT", default_value = "120s")]
    #[arg(value_parser = duration::parse, hide_env_values = true)]
    pub(crate) timeout: Duration,

    /// The longest pause between two looks at the queue
    #[arg(long, value_name = "DURATION", env = "RECLAIM_INTERVAL", default_value = "5s")]
    #[arg(value_parser = duration::parse, hide_env_values = true)]
    pub(crate) interval: Duration,

    /// Cancel the jobs of this user, by name or uid, in place of the caller's
    #[arg(long, value_name = "USER", value_parser = one_user)]
    pub(crate) user: Option<String>,

    /// List the jobs that would be cancelled, and cancel nothing
    #[arg(long)]
    pub(crate) dry_run: bool,

    #[arg(hide = true, value_name = "PREFIX", allow_hyphen_values = true)]
    first: Option<String>,

    #[arg(hide = true, value_name = "SUFFIX", allow_hyphen_values = true)]
    second: Option<String>,
}

pub fn spec() -> Spec {
    let meanings = [
        "the jobs were cancelled, and a later listing showed them gone",
        "the scheduler answered, and no job matched",
        "the scheduler never confirmed; jobs may be left",
        "jobs outlived the deadline",
    ];
    Spec::new(Args::command(), "Reclaim Slurm jobs", "6d0c1f5e-8a47-4b1d-9c52-3e7b90a4d218")
        .alias("reclaim")
        .contract(Contract::new(EmptyIs::Green, meanings))
        .narrowing(&["prefix", "suffix", "user", "first", "second"])
        .output("cancelled", "The ids that were cancelled and seen gone, separated by spaces")
        .output("remaining", "The ids not seen gone, or `unknown` if the queue was never read")
        .example(
            "Clean up after run 123",
            "reclaim-slurm-jobs --prefix ci- --suffix -123-engine --empty-ok",
        )
        .example("See what that would cancel", "reclaim-slurm-jobs ci- -123-engine --dry-run")
}

impl Args {
    pub(crate) fn selection(&self) -> Result<Selection, String> {
        if !self.this_job {
            return self.pattern().map(Selection::Named);
        }
        let owner =
            ci_guards_slurm::Owner::of_this_job().map_err(|why| format!("--this-job: {why}"));
        owner.map(Selection::DispatchedBy)
    }

    fn pattern(&self) -> Result<NamePattern, String> {
        // Taken as a name, a mistyped flag would match nothing and look like an empty queue.
        let mut positionals = self.first.iter().chain(&self.second);
        if let Some(word) = positionals.find(|word| word.starts_with("--")) {
            return Err(format!(
                "{word} is no flag of this command. If it is part of a job name, \
                 check for an unset variable, and pass it as --prefix= or --suffix="
            ));
        }
        let by_flag =
            self.prefix.is_some() || self.suffix.is_some() || self.any_prefix || self.any_suffix;
        if let Some(word) = self.first.as_ref().filter(|_| by_flag) {
            return Err(format!(
                "unexpected argument {word}: give the pattern as flags or as two words"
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

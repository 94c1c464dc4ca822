//! The command line.

use std::path::PathBuf;
use std::time::Duration;

use ci_guards_core::duration;
use ci_guards_core::text::{number, shell_word};
use ci_guards_machine::disk::Size;
use ci_guards_step::{Contract, EmptyIs, Spec};
use clap::parser::ValueSource;
use clap::{ArgMatches, Command, CommandFactory, FromArgMatches, Parser, Subcommand};
use globset::{Glob, GlobMatcher};

/// Check that a self-hosted GPU runner is fit for a job, and remove what its finished jobs left
#[derive(Debug, Parser)]
#[command(name = "reclaim-runner", version, override_usage = "reclaim-runner [COMMAND] [OPTIONS]")]
pub struct Args {
    #[command(subcommand)]
    pub(crate) action: Action,
}

#[derive(Debug, Subcommand)]
pub(crate) enum Action {
    /// Check this runner's GPUs, disks and container engine without changing anything. This is the default
    Check(CheckArgs),
    /// Remove what this runner's finished jobs left behind, and then run the check
    Clean(Box<CleanArgs>),
    /// Print the scripts and .env lines that run `clean` as GitHub's job hooks
    Hook(HookArgs),
}

#[derive(Debug, clap::Args)]
pub(crate) struct CheckArgs {
    /// The minimum number of GPUs that this runner must have. 0 skips the GPU check
    #[arg(long, value_name = "N")]
    pub(crate) gpus: Option<usize>,

    /// The share of each GPU's memory that must be free
    #[arg(long, value_name = "PERCENT", default_value = "95%", value_parser = percent)]
    pub(crate) gpu_free: f64,

    /// The minimum free disk space for the workspace and for the container engine, such as 20G
    #[arg(long, value_name = "SIZE")]
    pub(crate) free_disk: Option<Size>,

    /// Wait this long for the GPUs' memory to be released
    #[arg(long, value_name = "DURATION", default_value = "2m", value_parser = duration::parse)]
    #[arg(help_heading = "Timing")]
    pub(crate) wait: Duration,

    /// Give up on the driver, the engine, a folder or a script after this long
    #[arg(long, value_name = "DURATION", default_value = "2m", value_parser = duration::parse)]
    #[arg(help_heading = "Timing")]
    pub(crate) timeout: Duration,
}

#[derive(Debug, clap::Args)]
pub(crate) struct CleanArgs {
    #[command(flatten)]
    pub(crate) check: CheckArgs,

    /// List what would be removed, and change nothing
    #[arg(long)]
    pub(crate) dry_run: bool,

    /// How long a process or container gets to exit after each signal
    #[arg(long, value_name = "DURATION", default_value = "10s", value_parser = duration::parse)]
    #[arg(help_heading = "Timing")]
    pub(crate) grace: Duration,

    /// Also remove the container with exactly this name
    #[arg(long, value_name = "NAME", help_heading = "Removing more")]
    pub(crate) container: Vec<String>,

    /// Never remove a process, container, image or cache entry whose name matches this glob
    #[arg(long, value_name = "PATTERN", value_parser = glob)]
    pub(crate) keep: Vec<GlobMatcher>,

    /// Also remove what this job has left so far. Use it in a job's last step
    #[arg(long, help_heading = "Removing more")]
    pub(crate) this_job: bool,

    /// Remove every container and every process that uses a GPU. Use it only if this runner has the machine to itself
    #[arg(long, help_heading = "Removing more")]
    pub(crate) whole_host: bool,

    /// Give the files of root and other users in this folder to the folder's owner
    #[arg(long, value_name = "DIR")]
    pub(crate) workspace: Vec<PathBuf>,

    /// A local image with find and chown, for --workspace on a host without sudo
    #[arg(long, value_name = "IMAGE", value_parser = image)]
    pub(crate) helper_image: Option<String>,

    /// Delete cache entries and images, oldest first, until this much disk is free
    #[arg(long, value_name = "SIZE", requires = "prunable", help_heading = "Pruning")]
    pub(crate) prune_below: Option<Size>,

    /// A folder whose entries --prune-below, --prune-older-than, --cache-max-size and --cache-keep may delete
    #[arg(long, value_name = "DIR", requires = "prune_rule", help_heading = "Pruning")]
    pub(crate) cache: Vec<PathBuf>,

    /// Delete the cache entries in which nothing was modified for this long, such as 7d
    #[arg(long, value_name = "DURATION", requires = "cache", value_parser = age)]
    #[arg(help_heading = "Pruning")]
    pub(crate) prune_older_than: Option<Duration>,

    /// Delete each cache's oldest entries until it is no larger than this
    #[arg(long, value_name = "SIZE", requires = "cache", help_heading = "Pruning")]
    pub(crate) cache_max_size: Option<Size>,

    /// Delete all but the newest N entries of each cache
    #[arg(long, value_name = "N", requires = "cache", help_heading = "Pruning")]
    pub(crate) cache_keep: Option<usize>,

    /// Let --prune-below delete the images that no container uses
    #[arg(long, requires = "prune_below", help_heading = "Pruning")]
    pub(crate) prune_images: bool,

    /// Run this shell script if the host has a lasting problem, to take the runner out of service
    #[arg(long, value_name = "SCRIPT")]
    pub(crate) on_unfit: Option<String>,
}

/// The flags of `clean`, quoted for a shell.
#[derive(Debug)]
pub(crate) struct HookArgs(pub(crate) Vec<String>);

impl clap::Args for HookArgs {
    fn augment_args(command: Command) -> Command {
        CleanArgs::augment_args(command)
    }

    fn augment_args_for_update(command: Command) -> Command {
        Self::augment_args(command)
    }
}

impl FromArgMatches for HookArgs {
    fn from_arg_matches(matches: &ArgMatches) -> Result<Self, clap::Error> {
        let mut words = Vec::new();
        for arg in <Self as clap::Args>::augment_args(Command::new("hook")).get_arguments() {
            let (id, flag) = (arg.get_id().as_str(), arg.get_long().unwrap_or_default());
            let is_given = matches.value_source(id) == Some(ValueSource::CommandLine);
            for value in matches.get_raw(id).filter(|_| is_given).into_iter().flatten() {
                let takes_value = arg.get_action().takes_values();
                let value =
                    takes_value.then(|| format!("={}", shell_word(&value.to_string_lossy())));
                words.push(format!("--{flag}{}", value.unwrap_or_default()));
            }
        }
        Ok(Self(words))
    }

    fn update_from_arg_matches(&mut self, matches: &ArgMatches) -> Result<(), clap::Error> {
        Self::from_arg_matches(matches).map(|new| *self = new)
    }
}

fn percent(text: &str) -> Result<f64, &'static str> {
    let share = text.trim().strip_suffix('%').and_then(number);
    share.filter(|share| (0.0..=100.0).contains(share)).ok_or("write a percentage from 0% to 100%")
}

/// A bare number would be seconds, where `find -mtime` has taught people days.
fn age(text: &str) -> Result<Duration, String> {
    if text.contains(char::is_alphabetic) {
        duration::parse(text)
    } else {
        Err("write an age with its unit, as 7d or 12h".to_owned())
    }
}

fn glob(pattern: &str) -> Result<GlobMatcher, globset::Error> {
    Ok(Glob::new(pattern)?.compile_matcher())
}

fn image(name: &str) -> Result<String, &'static str> {
    if name.starts_with('-') {
        Err("an image name cannot start with a dash")
    } else {
        Ok(name.to_owned())
    }
}

/// The guard's description of itself.
pub fn spec() -> Spec {
    let prunable = |command: Command| {
        let rules = ["prune_below", "prune_older_than", "cache_max_size", "cache_keep"];
        command
            .group(clap::ArgGroup::new("prunable").args(["cache", "prune_images"]).multiple(true))
            .group(clap::ArgGroup::new("prune_rule").args(rules).multiple(true))
    };
    let command = Args::command()
        .mut_subcommands(|sub| if sub.get_name() == "check" { sub } else { prunable(sub) });
    let no_answer = "the driver, the engine, a disk or a process could not be read";
    let check = ["the runner is fit", "", no_answer, "the runner is not fit"];
    let clean = [
        "leftovers were removed and confirmed gone, and the runner is fit",
        "there was no leftover, and the runner is fit",
        no_answer,
        "a leftover survived, or the runner is still not fit",
    ];
    let hook = ["the scripts were printed", "", "the scripts could not be printed", ""];
    Spec::new(command, "Reclaim runner", "5d1c7e92-3b64-4f0a-9c58-a7e2f04b6d13")
        .contract(Contract::new(EmptyIs::Red, check).for_subcommand("check"))
        .contract(Contract::new(EmptyIs::Green, clean).for_subcommand("clean"))
        .contract(Contract::new(EmptyIs::Red, hook).for_subcommand("hook"))
        .output(
            "removed",
            "The number of processes, containers, images and cache entries that were removed and confirmed gone",
        )
        .narrowing(&["container", "keep", "workspace", "cache"])
        .scripts(&["on_unfit"])
        .cleans_up()
        .example(
            "Check for two idle, healthy GPUs and 50 GiB of disk",
            "reclaim-runner --gpus 2 --free-disk 50G",
        )
        .example(
            "Before the checkout, remove what earlier jobs left",
            "reclaim-runner clean --workspace .",
        )
        .example("See what a last step would remove", "reclaim-runner clean --this-job --dry-run")
        .example("Run `clean` before and after every job of a GitHub runner", "reclaim-runner hook --gpus 2")
}

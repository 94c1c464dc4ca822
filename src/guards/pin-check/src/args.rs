//! The command line.

use std::path::PathBuf;
use std::time::Duration;

use ci_guards_ci::Platform;
use ci_guards_core::duration;
use ci_guards_http::Url;
use ci_guards_step::{Contract, EmptyIs, Spec};
use clap::{CommandFactory, Parser, ValueEnum};

/// Find unpinned actions, images and templates, and shell code that hides failures
#[derive(Debug, Parser)]
#[command(name = "pin-check", version)]
pub struct Args {
    /// The files and folders to check. With --audit, a file may be a shell script
    #[arg(value_name = "PATH", default_value = ".")]
    pub(crate) paths: Vec<PathBuf>,

    /// Also find double runs, silent skips, and failed queries that are mistaken for empty results
    #[arg(long)]
    pub(crate) audit: bool,

    /// Audit, and count the audit's warnings as findings too
    #[arg(long)]
    pub(crate) strict: bool,

    /// Pin each unpinned reference to its current commit or digest
    #[arg(long)]
    pub(crate) fix: bool,

    /// Show what --fix would write, and write nothing
    #[arg(long, requires = "fix")]
    pub(crate) dry_run: bool,

    /// Check each version comment against its SHA
    #[arg(long)]
    pub(crate) verify: bool,

    /// The output format of the findings
    #[arg(long, value_enum, default_value = "text")]
    pub(crate) format: Format,

    /// Write the SARIF to this file, and show the findings as text too
    #[arg(long, value_name = "FILE")]
    pub(crate) output: Option<PathBuf>,

    /// The settings file, if it is not the nearest .ci-guards.yml
    #[arg(long, value_name = "FILE")]
    pub(crate) config: Option<PathBuf>,

    /// The base URL at which git finds OWNER/REPO
    #[arg(long, value_name = "URL", env = Platform::GitHub.server_variable(), hide_env_values = true)]
    #[arg(default_value = "https://github.com", help_heading = "Lookups")]
    pub(crate) github_url: String,

    /// The Azure DevOps organisation or collection that holds the templates
    #[arg(long, value_name = "URL", env = Platform::Azure.server_variable(), hide_env_values = true)]
    #[arg(help_heading = "Lookups")]
    pub(crate) azure_url: Option<String>,

    /// The GitLab server that holds the included projects and components
    #[arg(long, value_name = "URL", env = Platform::GitLab.server_variable(), hide_env_values = true)]
    #[arg(help_heading = "Lookups")]
    pub(crate) gitlab_url: Option<String>,

    /// The registry for images that name no host, instead of Docker Hub
    #[arg(long, value_name = "URL", help_heading = "Lookups")]
    pub(crate) docker_hub_url: Option<Url>,

    /// Trust this CA certificate for registries, in addition to the system's
    #[arg(long, value_name = "FILE", help_heading = "Lookups")]
    pub(crate) ca_file: Option<PathBuf>,

    /// Give up on the lookups after this long
    #[arg(long, value_name = "DURATION", default_value = "120s", help_heading = "Lookups")]
    #[arg(value_parser = duration::parse)]
    pub(crate) timeout: Duration,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, ValueEnum)]
pub(crate) enum Format {
    Text,
    Sarif,
}

/// The guard's interface, from which its action, task and reference are generated.
pub fn spec() -> Spec {
    let meanings = [
        "pipeline files were read, and there is no finding",
        "there is no pipeline file",
        "a pipeline could not be read, or a lookup failed",
        "there are findings",
    ];
    Spec::new(Args::command(), "Check pins", "3f9b7c42-61de-4a85-b0c7-d28e5a194f63")
        .contract(Contract::new(EmptyIs::Red, meanings))
        .settings(crate::settings::schema)
        .output("findings", "The number of findings")
        .output("files", "The number of pipeline files that were read")
        .output("fixed", "The number of references that --fix pinned")
        .example("Check this repository, offline", "pin-check")
        .example("Also check its triggers and its shell", "pin-check --audit")
        .example("Fail for the warnings too", "pin-check --audit --strict")
        .example("See what would be pinned", "pin-check --fix --dry-run")
        .example(
            "Write SARIF for code scanning",
            "pin-check --audit --format sarif --output pins.sarif",
        )
}

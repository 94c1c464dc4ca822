//! The command line.

use std::path::PathBuf;
use std::time::Duration;

use ci_guards_core::duration;
use ci_guards_step::{Contract, EmptyIs, Spec};
use clap::{CommandFactory, Parser, Subcommand};

/// Release a gated Azure Pipelines run, and say why a build is stuck
#[derive(Debug, Parser)]
#[command(name = "approve-gate", version)]
pub struct Args {
    #[command(subcommand)]
    pub(crate) command: Command,

    /// The organisation or collection. The default comes from the agent's variables or the git remote
    #[arg(long, value_name = "URL", global = true)]
    pub(crate) org: Option<String>,

    /// The project. The default comes from the agent's variables or the git remote
    #[arg(long, value_name = "NAME", global = true)]
    pub(crate) project: Option<String>,

    /// The build's id, or its URL, which also gives the organisation and the project
    #[arg(long, value_name = "ID", global = true, display_order = 0)]
    pub(crate) build: Option<String>,

    #[arg(hide = true, value_name = "BUILD", global = true, conflicts_with = "build")]
    pub(crate) pasted: Option<String>,

    /// Give up after this long. The default is 30s, or 24h for watch
    #[arg(long, value_name = "DURATION", global = true, value_parser = duration::parse)]
    timeout: Option<Duration>,

    /// Trust this CA certificate in addition to the system's
    #[arg(long, value_name = "FILE", global = true)]
    pub(crate) ca_file: Option<PathBuf>,
}

#[derive(Debug, Subcommand)]
pub(crate) enum Command {
    /// List the pending approvals of the project, or of one build
    List,
    /// Approve one build's pending approvals, and read the result back
    Approve(Deciding),
    /// Reject one build's pending approvals, and read the result back
    Reject(Deciding),
    /// Say why a build waits or how it ended, and what to do next
    Triage {
        /// The agent's folder, when run on its host. Also checks the agent's logs, its service and Docker
        #[arg(long, value_name = "DIR", display_order = 1)]
        agent_dir: Option<PathBuf>,
    },
    /// Print each change of a build's state, and exit with the build's result
    Watch(Pace),
}

#[derive(Debug, clap::Args)]
pub(crate) struct Deciding {
    /// Refuse a build of any other commit. For a pull request, give its head commit. Required for a fork
    #[arg(long, value_name = "SHA", value_parser = commit)]
    pub(crate) commit: Option<String>,

    /// The comment that is stored with the decision
    #[arg(long, value_name = "TEXT", allow_hyphen_values = true)]
    pub(crate) comment: Option<String>,

    /// Wait this long for the build to reach its gate
    #[arg(long, value_name = "DURATION", value_parser = duration::parse)]
    pub(crate) wait: Option<Duration>,

    /// Show what would be decided, and send nothing
    #[arg(long)]
    pub(crate) dry_run: bool,
}

#[derive(Debug, clap::Args)]
pub(crate) struct Pace {
    /// The longest pause between two polls of the build
    #[arg(long, value_name = "DURATION", default_value = "10s", value_parser = duration::parse)]
    pub(crate) interval: Duration,

    /// Give up if the service does not answer for this long
    #[arg(long, value_name = "DURATION", default_value = "5m", value_parser = duration::parse)]
    pub(crate) outage: Duration,
}

impl Args {
    pub(crate) fn timeout(&self) -> Duration {
        let seconds = if matches!(self.command, Command::Watch(_)) { 24 * 3600 } else { 30 };
        self.timeout.unwrap_or(Duration::from_secs(seconds))
    }
}

fn commit(text: &str) -> Result<String, &'static str> {
    let text = text.trim();
    if (7..=64).contains(&text.len()) && text.bytes().all(|byte| byte.is_ascii_hexdigit()) {
        Ok(text.to_ascii_lowercase())
    } else {
        Err("give a commit's SHA, with at least 7 hex digits. If it is empty, a variable is unset")
    }
}

/// The guard's interface, from which its action, task and reference are generated.
pub fn spec() -> Spec {
    let unknown = "the service did not confirm the result";
    let decided = [
        "the decision was sent and confirmed",
        "no approval is pending",
        unknown,
        "the decision was refused, or more approvers are needed",
    ];
    let contracts = [
        (
            "list",
            EmptyIs::Green,
            [
                "approvals are pending",
                "no approval is pending, and the builds' timelines confirm it",
                unknown,
                "",
            ],
        ),
        ("approve", EmptyIs::Red, decided),
        ("reject", EmptyIs::Red, decided),
        ("triage", EmptyIs::Red, ["the reason was found", "", unknown, ""]),
        (
            "watch",
            EmptyIs::Red,
            [
                "the build passed",
                "",
                "the build's state could not be read",
                "the build did not pass",
            ],
        ),
    ];
    let spec = Spec::new(Args::command(), "Approve gate", "a41c8e07-5d93-4f2b-8e6a-7b09c3d5f214");
    contracts
        .into_iter()
        .fold(spec, |spec, (name, empty_is, meanings)| {
            spec.contract(Contract::new(empty_is, meanings).for_subcommand(name))
        })
        .narrowing(&["build", "pasted", "commit", "org", "project"])
        .scripts(&["comment"])
        .output("builds", "list: the ids of the builds that wait, separated by spaces")
        .output(
            "approvals",
            "The ids of the approvals that were listed or decided, separated by spaces",
        )
        .output("cause", "triage, watch: the kind of failure that the failed step's log shows, if it is a known one")
        .example(
            "Which builds wait for an approval?",
            "approve-gate list --org https://dev.azure.com/ORG --project GPU",
        )
        .example(
            "Release the commit that you reviewed",
            "approve-gate approve --build 512 --commit 3f2a9c1 --wait 5m",
        )
        .example(
            "Why does a build not start?",
            "approve-gate triage 'https://dev.azure.com/ORG/GPU/_build/results?buildId=512'",
        )
}

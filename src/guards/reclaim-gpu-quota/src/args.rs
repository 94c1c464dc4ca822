//! The command line.

use std::ffi::OsString;
use std::path::PathBuf;
use std::time::Duration;

use ci_guards_core::duration;
use ci_guards_http::Url;
use ci_guards_step::{Contract, EmptyIs, Spec};
use clap::{CommandFactory, Parser, Subcommand, ValueEnum};

/// Free Azure GPU quota for a test VM, deleting only what is proven eligible
#[derive(Debug, Parser)]
#[command(name = "reclaim-gpu-quota", version)]
pub struct Args {
    #[command(subcommand)]
    pub(crate) command: Command,
}

#[derive(Debug, Subcommand)]
pub(crate) enum Command {
    /// Run a command that creates a VM. After a core-quota error, free quota and retry it. This is the default
    Create(Create),
    /// Show each GPU resource as eligible or protected, and the quota in use
    List(Scope),
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, ValueEnum)]
pub(crate) enum Priority {
    Regular,
    Spot,
}

#[derive(Debug, clap::Args)]
pub(crate) struct Scope {
    /// The subscription's id
    #[arg(long, value_name = "ID")]
    pub(crate) subscription: String,

    /// The region, such as eastus
    #[arg(long, value_name = "REGION", value_parser = |text: &str| Ok::<_, String>(crate::names::folded(text)))]
    pub(crate) location: String,

    /// The VM size. Only resources of exactly this size are eligible
    #[arg(long, value_name = "SKU")]
    pub(crate) size: String,

    /// The priority of the VM
    #[arg(long, value_enum, ignore_case = true, default_value = "regular")]
    pub(crate) priority: Priority,

    /// Never delete a resource whose name matches this glob
    #[arg(long, value_name = "GLOB", help_heading = "Protection")]
    pub(crate) protect_name: Vec<String>,

    /// Never delete a resource whose resource group matches this glob
    #[arg(long, value_name = "GLOB", help_heading = "Protection")]
    pub(crate) protect_group: Vec<String>,

    /// Never delete a resource that has this tag, or whose group has it. buildID, KEEP_VMSS and DO-NOT-DELETE always protect a resource
    #[arg(long, value_name = "KEY[=VALUE]", help_heading = "Protection")]
    pub(crate) protect_tag: Vec<String>,

    /// Delete only in resource groups that match this glob
    #[arg(long, value_name = "GLOB")]
    pub(crate) only_group: Vec<String>,

    /// Delete in any resource group of the subscription
    #[arg(long, conflicts_with = "only_group")]
    pub(crate) any_group: bool,

    /// Never delete a resource that is younger than this. The default is 1h. If you give it, it also stands in for a start of the CI run that cannot be read
    #[arg(long, value_name = "DURATION", value_parser = duration::parse)]
    #[arg(help_heading = "Protection")]
    pub(crate) min_age: Option<Duration>,

    /// The timeout for reading the inventory, and for each deletion, including another pipeline's. The create command has no limit
    #[arg(long, value_name = "DURATION", default_value = "10m", value_parser = duration::parse)]
    #[arg(help_heading = "Timing")]
    pub(crate) timeout: Duration,

    /// The URL of Azure Resource Manager, for a cloud other than the public one
    #[arg(long, value_name = "URL", help_heading = "Sign-in")]
    pub(crate) endpoint: Option<Url>,

    /// In the Azure task: sign in with this service connection
    #[arg(long, value_name = "NAME", help_heading = "Sign-in")]
    pub(crate) service_connection: Option<String>,

    /// Trust this CA certificate, in addition to the system's certificates
    #[arg(long, value_name = "FILE", help_heading = "Sign-in")]
    pub(crate) ca_file: Option<PathBuf>,
}

#[derive(Debug, clap::Args)]
pub(crate) struct Create {
    #[command(flatten)]
    pub(crate) scope: Scope,

    /// Delete eligible resources. Without this flag, only report what would be deleted. It needs --only-group or --any-group
    #[arg(long)]
    pub(crate) delete: bool,

    /// Run this script before each retry, to remove what the failed attempt left behind
    #[arg(long, value_name = "SCRIPT")]
    pub(crate) cleanup: Option<String>,

    /// The pause after a confirmed deletion
    #[arg(long, value_name = "DURATION", default_value = "15s", value_parser = duration::parse)]
    #[arg(help_heading = "Timing")]
    pub(crate) pause: Duration,

    /// The pause between two polls of a deletion, unless Azure asks for a different one
    #[arg(long, value_name = "DURATION", default_value = "5s", value_parser = duration::parse)]
    #[arg(help_heading = "Timing")]
    pub(crate) interval: Duration,

    /// Where the count of this CI attempt's deletions is kept. The default is the job's temporary folder
    #[arg(long, value_name = "DIR")]
    pub(crate) state_dir: Option<PathBuf>,

    /// The command that creates the VM. It must wait for the result, and be safe to repeat
    #[arg(last = true, required = true, value_name = "COMMAND")]
    pub(crate) words: Vec<OsString>,
}

/// The guard's interface, from which its action, task and reference are generated.
pub fn spec() -> Spec {
    let create = [
        "the command succeeded",
        "there is no quota, and nothing is eligible",
        "the inventory could not be read in full, or a deletion is unconfirmed",
        "nothing was created",
    ];
    let list = [
        "some resources are eligible",
        "no resource is eligible",
        "the inventory could not be read in full",
        "",
    ];
    Spec::new(Args::command(), "Reclaim GPU quota", "5e8d1a73-c2f6-4b09-a3d4-96f07b2c8e15")
        .contract(Contract::new(EmptyIs::AlwaysRed, create).for_subcommand("create"))
        .contract(Contract::new(EmptyIs::Green, list).for_subcommand("list"))
        .narrowing(&["subscription", "location", "size", "protect_name", "protect_group", "protect_tag", "only_group"])
        .scripts(&["cleanup"])
        .output("deleted", "create: the ids of the deleted resources, one per line")
        .output("eligible", "list: the number of eligible resources")
        .example("What holds the quota?", "reclaim-gpu-quota list --subscription ID --location eastus --size Standard_NC6s_v3")
        .example(
            "Create a VM, and delete forgotten test VMs if the quota is full",
            "reclaim-gpu-quota --subscription ID --location eastus --size Standard_NC6s_v3 --delete --only-group 'e2e-*' -- ./create-vm.sh",
        )
}

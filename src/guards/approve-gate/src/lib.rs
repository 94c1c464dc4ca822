//! Releases a gated Azure Pipelines run, and says why a build is stuck.

mod api;
mod args;
mod commit;
mod decide;
mod gate;
mod list;
mod model;
mod target;
mod timeline;
mod triage;
mod watch;

pub use args::{Args, spec};
use ci_guards_core::{Halt, files};
use ci_guards_step::{Report, Step};

use crate::api::Service;
use crate::args::Command;
use crate::decide::Decision;
use crate::target::Target;

/// Runs the subcommand that `args` names.
pub fn run(args: Args, step: &Step) -> Report {
    match Target::find(&args, step) {
        Ok(target) => dispatch(&args, &target, step).unwrap_or_else(Report::usage),
        Err(Halt::Usage(problem)) => Report::usage(problem),
        Err(halt) => Report::halted(&halt, "could not read the git remotes")
            .advise("give --org and --project, or a build's URL"),
    }
}

fn dispatch(args: &Args, target: &Target, step: &Step) -> Result<Report, String> {
    let service = Service::new(target, args.ca_file.as_deref(), step)?;
    let build = || target.build.ok_or("name the build: --build takes its id or its URL");
    let timeout = args.timeout();
    Ok(match &args.command {
        Command::List => list::run(&service.within(timeout), target.build),
        Command::Approve(how) => decide::run(&service, build()?, Decision::Approve, how, timeout),
        Command::Reject(how) => decide::run(&service, build()?, Decision::Reject, how, timeout),
        Command::Triage { agent_dir } => match agent_dir
            .as_deref()
            .map(|dir| (dir, files::is_folder(dir)))
        {
            Some((folder, Ok(false))) => {
                return Err(format!("--agent-dir {} is not a folder", folder.display()));
            }
            Some((_, Err(error))) => Report::halted(&error.into(), "could not read --agent-dir"),
            _ => triage::run(&service.within(timeout), build()?, agent_dir.as_deref()),
        },
        Command::Watch(pace) => watch::run(&service, build()?, pace, timeout),
    })
}

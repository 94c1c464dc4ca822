//! Frees Azure GPU quota for a test VM, deleting only what is proven eligible.

mod args;
mod arm;
mod create;
mod delete;
mod earlier_jobs;
mod errors;
#[cfg(fuzzing)]
pub mod fuzz;
mod inventory;
mod ledger;
mod list;
mod names;
mod policy;
mod poll;
mod pool;
mod record;
mod recover;
mod time;
mod trigger;

pub use args::{Args, spec};
use ci_guards_step::{Report, Step};

use crate::args::Command;

/// Runs the subcommand that `args` names.
pub fn run(args: Args, step: &Step) -> Report {
    let report = match &args.command {
        Command::Create(create) => create::run(create, step),
        Command::List(scope) => list::run(scope, step),
    };
    report.unwrap_or_else(Report::usage)
}

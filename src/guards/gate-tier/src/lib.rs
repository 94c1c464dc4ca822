//! Makes every skip of a test tier a recorded decision.

mod args;
mod changes;
mod compare;
mod decide;
mod event;
#[cfg(fuzzing)]
pub mod fuzz;
mod generate;
mod inert;
mod init;
mod label_gate;
mod pattern_list;
mod patterns;
mod plan;
mod replay;
mod require;
mod requirements;
mod settings;
mod skip_request;
mod verdict;
mod verdict_line;

use args::Action;
pub use args::{Args, spec};
use ci_guards_step::{Report, Step};
use settings::Settings;

/// Runs the subcommand that `args` names.
pub fn run(args: Args, step: &Step) -> Report {
    let settings = || Settings::load(args.config.as_deref());
    let report = match &args.action {
        Action::Plan(plan) => settings().and_then(|settings| plan::run(plan, &settings, step)),
        Action::Changes(changes) => {
            settings().and_then(|settings| changes::run(changes, &settings, step))
        }
        Action::Require(require) => require::run(require, settings, step),
        Action::Verdict(verdict) => Ok(verdict::run(verdict, step)),
        Action::Init => init::run(args.config.as_deref(), step),
    };
    report.unwrap_or_else(Report::usage)
}

//! Finds what a pipeline fetches without a hash, and shell code in it that hides failures.

mod args;
mod audit;
mod buildkite;
mod check;
mod copies;
mod entry;
mod finding;
mod fix;
#[cfg(fuzzing)]
pub mod fuzz;
mod gitlab;
mod lookup;
mod outcome;
mod pins;
mod pipeline;
mod report;
mod sarif;
mod settings;
mod shell;
mod source;
mod verify;
mod walk;
mod wildcard;
mod yaml;

pub use args::{Args, spec};
use ci_guards_core::Halt;
use ci_guards_step::{Report, Step};

use crate::args::Format;
use crate::check::Checker;
use crate::lookup::Hosts;
use crate::outcome::Outcome;
use crate::settings::Settings;

/// Checks the pipeline files, makes any lookups for `--fix` and `--verify`, and reports the
/// findings.
pub fn run(args: Args, step: &Step) -> Report {
    let (settings, hosts) = match prepare(&args, step) {
        Ok(prepared) => prepared,
        Err(problem) => return Report::usage(problem),
    };
    let mut outcome = match Checker::new(&settings, args.audit || args.strict).check(&args, step) {
        Ok(outcome) => outcome,
        Err(signal) => return Report::halted(&signal.into(), "not every file was read"),
    };
    let looked_up = ask_hosts(&args, &hosts, &settings, &mut outcome, step);
    outcome.settle(&settings, args.strict);
    report::deliver(&args, &outcome, looked_up.err(), step)
}

fn prepare(args: &Args, step: &Step) -> Result<(Settings, Hosts), String> {
    match (args.format, &args.output) {
        (Format::Text, Some(_)) => return Err("--output needs --format sarif".to_owned()),
        (Format::Sarif, None) if step.prints_json() => {
            return Err("SARIF and --json cannot share stdout: give --output FILE".to_owned());
        }
        (Format::Sarif, None) => step.reserve_stdout(),
        _ => {}
    }
    Ok((Settings::load(&args.paths, args.config.as_deref())?, Hosts::new(args)?))
}

fn ask_hosts(
    args: &Args,
    hosts: &Hosts,
    settings: &Settings,
    outcome: &mut Outcome,
    step: &Step,
) -> Result<(), Halt> {
    let mut wanted = Vec::new();
    if args.fix {
        wanted.extend(fix::wanted(outcome, settings));
    }
    if args.verify {
        wanted.extend(verify::wanted(outcome));
    }
    let answers = hosts.ask(wanted, step)?;
    if args.verify {
        verify::apply(outcome, &answers);
    }
    if args.fix {
        fix::apply(outcome, &answers, settings, args.dry_run);
    }
    outcome.remarks.failures.extend(answers.failures());
    Ok(())
}

//! `gate-tier changes`: the strict query behind the plan.

use ci_guards_core::text::count;
use ci_guards_core::{Halt, State};
use ci_guards_git::Git;
use ci_guards_step::{Call, Report, Step, Table};
use serde_json::Value;

use crate::args::ChangesArgs;
use crate::compare::{self, Diff};
use crate::decide::Changed;
use crate::event;
use crate::patterns::Pattern;
use crate::settings::Settings;

pub(crate) fn run(args: &ChangesArgs, settings: &Settings, step: &Step) -> Result<Report, String> {
    let tier = args.tier.as_deref().map(|name| settings.tier(name)).transpose()?;
    settings.warnings.iter().for_each(|warning| step.warn(warning));
    let git = Git::new(Call::within(step, args.comparison.timeout));
    let diff = event::read(step, &args.comparison)
        .map_err(Halt::from)
        .and_then(|event| {
            event::unmirrored(event, &args.comparison, &settings.pull_request_branches, git)
        })
        .and_then(|event| compare::diff(&event, git));
    let report = match diff {
        Ok(Some(diff)) => listed(&diff, tier.map_or(&[], |tier| &*tier.paths), settings),
        Ok(None) => {
            Report::new(State::Ok, "not-compared", "a run of this kind counts as a code change")
                .field("files", Value::Null)
        }
        Err(halt) => {
            let remedy = if let Halt::Query(error) = &halt { compare::remedy(error) } else { None };
            let report = Report::halted(&halt, "could not tell which files changed")
                .field("files", Value::Null);
            report.advise(
                remedy.unwrap_or(
                    "treat everything as changed, as `gate-tier plan` does, or give --base",
                ),
            )
        }
    };
    let changed = match report.state() {
        State::Ok => "true",
        State::ConfirmedEmpty => "false",
        _ => "unknown",
    };
    Ok(report.output("changed", changed))
}

fn listed(diff: &Diff, paths: &[Pattern], settings: &Settings) -> Report {
    let changed = Changed::new(diff.paths.sorted(), settings);
    let (files, all) = (
        changed.relevant(paths),
        format!("{} changed against {}", count(changed.total, "file"), diff.against),
    );
    let report = match files.len() {
        0 => {
            Report::new(State::ConfirmedEmpty, "no-change", format!("{all}, and none is relevant"))
        }
        some => Report::new(State::Ok, "changed", format!("{all}; relevant: {some}")),
    };
    report
        .table(Table::new(["FILE"], files.iter().map(|file| [file.to_string()])))
        .field("files", files)
}

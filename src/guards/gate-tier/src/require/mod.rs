//! `gate-tier require`: checks all that a tier needs, and reports all of it.

mod probes;
mod python;

use ci_guards_ci::Platform;
use ci_guards_core::text::{excerpt, size, variable};
use ci_guards_core::{Halt, State, parallel};
use ci_guards_machine::disk::Size;
use ci_guards_step::{Call, Report, Step, Table};
use serde_json::{Value, json};

use crate::args::RequireArgs;
use crate::requirements::Requirements;
use crate::settings::Settings;
use crate::verdict_line;
use probes::Finding;

const ALLOW_SKIP: &str = "CI_GUARDS_ALLOW_SKIP";

type Probe<'a> = Box<dyn Fn(Call) -> Result<Finding, Halt> + Sync + 'a>;

fn probes_for(needs: &Requirements) -> Vec<(String, Probe<'_>)> {
    let mut all: Vec<(String, Probe)> = Vec::new();
    for name in &needs.commands {
        all.push((format!("command {name}"), Box::new(|call| probes::command(name, call))));
    }
    let interpreter = needs.interpreter.as_deref().unwrap_or("python3");
    let bare = (needs.python.is_empty() && needs.interpreter.is_some()).then_some("sys");
    for module in needs.python.iter().map(String::as_str).chain(bare) {
        all.push((
            format!("import {module}"),
            Box::new(|call| python::import(interpreter, module, call)),
        ));
    }
    if let Some(wanted @ 1..) = needs.gpus {
        all.push((format!("gpus {wanted}"), Box::new(move |call| probes::gpus(wanted, call))));
    }
    for folder in &needs.writable {
        all.push((
            format!("writable {}", folder.display()),
            Box::new(|call| probes::writable(folder, call)),
        ));
    }
    if let Some(Size(wanted)) = needs.free_disk {
        for folder in
            needs.writable.iter().cloned().chain(needs.writable.is_empty().then(|| ".".into()))
        {
            all.push((
                format!("free-disk {}", size(wanted)),
                Box::new(move |call| probes::free_disk(&folder, wanted, call)),
            ));
        }
    }
    if let Some(Size(wanted)) = needs.memory {
        all.push((format!("memory {}", size(wanted)), Box::new(move |_| probes::memory(wanted))));
    }
    for name in &needs.env {
        all.push((format!("env {name}"), Box::new(|_| Ok(probes::variable(name)))));
    }
    all
}

pub(crate) fn run(
    args: &RequireArgs,
    settings: impl FnOnce() -> Result<Settings, String>,
    step: &Step,
) -> Result<Report, String> {
    let mut requirements = args.requirements.clone();
    let has_flags = !probes_for(&requirements).is_empty();
    if let Some(name) = &args.tier {
        let settings = settings()?;
        // Without a settings file, the name only labels what the flags ask for.
        if settings.file.is_some() || !has_flags {
            requirements = requirements.with(settings.tier(name)?.requires.clone());
        }
    } else if !has_flags {
        return Err("there is nothing to check: name a tier, or give a requirement".to_owned());
    }
    step.waiting_for("the probes");
    let call = Call::within(step, args.timeout);
    let probes = probes_for(&requirements);
    let checks = parallel::map(&probes, probes.len(), |(name, probe)| (name.clone(), probe(call)));
    Ok(report(&checks, args, step))
}

fn report(checks: &[(String, Result<Finding, Halt>)], args: &RequireArgs, step: &Step) -> Report {
    let rows: Vec<_> = checks
        .iter()
        .map(|(name, result)| match result {
            Ok(Finding::Met(seen)) => [name.clone(), "ok".to_owned(), seen.clone()],
            Ok(Finding::Missing(seen)) => [name.clone(), "missing".to_owned(), seen.clone()],
            Err(halt) => [name.clone(), "unknown".to_owned(), halt.to_string()],
        })
        .collect();
    let missing: Vec<_> = rows
        .iter()
        .filter(|[_, result, _]| result == "missing")
        .map(|[name, ..]| name.as_str())
        .collect();
    let (tier, missing) = (args.tier.as_deref().unwrap_or("this tier"), missing.join(", "));
    let unanswered = checks.iter().find_map(|(name, result)| Some((name, result.as_ref().err()?)));

    let report = match unanswered {
        Some((name, halt)) => Report::halted(halt, &format!("could not check {name}"))
            .advise("fix the cause of the error; a failed probe never counts as a reason to skip")
            .last_line(verdict_line::FAIL),
        None if missing.is_empty() => {
            Report::new(State::Ok, "requirements-met", format!("{tier} has all that it needs"))
                .output("run", "true")
                .last_line(verdict_line::pass(&[]))
        }
        None if args.allow_skip || allowed_by_variable(step) => {
            let message = format!("{tier} is skipped. Missing: {missing}");
            step.warn(&message);
            let skipped = [args.tier.clone().unwrap_or(missing)];
            Report::new(State::ConfirmedEmpty, "skip-allowed", message)
                .output("run", "false")
                .last_line(verdict_line::pass(&skipped))
        }
        None => Report::new(
            State::Failed,
            "requirements-missing",
            format!("{tier} cannot run here. Missing: {missing}"),
        )
        .advise("install what is missing, or pass --allow-skip if this host may leave the tier out")
        .last_line(verdict_line::FAIL),
    };
    let fields: Value = rows
        .iter()
        .map(
            |[check, result, detail]| json!({ "check": check, "result": result, "detail": detail }),
        )
        .collect();
    let rows =
        rows.into_iter().map(|[check, result, detail]| [check, result, excerpt(&detail, 2000)]);
    report.table(Table::new(["CHECK", "RESULT", "DETAIL"], rows)).field("checks", fields)
}

/// A variable left in a runner's profile must not switch a tier off for everyone.
fn allowed_by_variable(step: &Step) -> bool {
    let in_ci = [step.platform(), Platform::detect()] != [Platform::Local; 2];
    let is_set = variable(ALLOW_SKIP).as_deref() == Some("1");
    if is_set && in_ci {
        step.warn(&format!("{ALLOW_SKIP} is ignored in CI; only --allow-skip counts there"));
    }
    is_set && !in_ci
}

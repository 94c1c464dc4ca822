//! `gate-tier require`: checks all that a tier needs, and reports all of it.

mod probes;
mod python;

use std::path::PathBuf;
use std::str::FromStr;
use std::thread;

use ci_guards_config::{OneOrMany, TextOrNumber, one_or_many, parsed};
use ci_guards_step::text::{excerpt, size};
use ci_guards_step::{Call, Ci, Halt, Report, State, Step, Table};
use serde::Deserialize;
use serde_json::{Value, json};

use crate::args::RequireArgs;
use crate::compare::joined;
use crate::settings::Settings;
use crate::verdict_line;

const ALLOW_SKIP: &str = "CI_GUARDS_ALLOW_SKIP";

/// Both the flags and a tier's `requires`.
#[derive(Debug, Clone, Default, clap::Args, Deserialize, schemars::JsonSchema)]
#[serde(default, deny_unknown_fields, rename_all = "kebab-case")]
pub(crate) struct Requirements {
    /// A program that must be on PATH
    #[arg(long = "command", value_name = "PROGRAM")]
    #[serde(deserialize_with = "one_or_many")]
    #[schemars(with = "OneOrMany<String>")]
    commands: Vec<String>,

    /// A module that Python must be able to import
    #[arg(long = "python-import", visible_alias = "import", value_name = "MODULE")]
    #[serde(deserialize_with = "one_or_many")]
    #[schemars(with = "OneOrMany<String>")]
    python: Vec<String>,

    /// The interpreter to ask; python3 unless given
    #[arg(long = "python", value_name = "EXE")]
    interpreter: Option<String>,

    /// The fewest usable GPUs
    #[arg(long, value_name = "N")]
    #[serde(deserialize_with = "parsed")]
    gpus: Option<usize>,

    /// A folder in which a file can be written
    #[arg(long, value_name = "DIR")]
    #[serde(deserialize_with = "one_or_many")]
    #[schemars(with = "OneOrMany<String>")]
    writable: Vec<PathBuf>,

    /// The least free space in each writable folder, or else in the working folder, such as 20GiB
    #[arg(long, value_name = "SIZE")]
    #[serde(deserialize_with = "parsed")]
    #[schemars(with = "TextOrNumber")]
    free_disk: Option<Size>,

    /// The least memory that the machine and the step's cgroup allow
    #[arg(long, value_name = "SIZE")]
    #[serde(deserialize_with = "parsed")]
    #[schemars(with = "TextOrNumber")]
    memory: Option<Size>,

    /// A variable that must have a value
    #[arg(long, value_name = "NAME")]
    #[serde(deserialize_with = "one_or_many")]
    #[schemars(with = "OneOrMany<String>")]
    env: Vec<String>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
struct Size(u64);

impl FromStr for Size {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        const FORMS: &str = "write a size with its unit, as 512MiB, 20G or 1.5TB";
        let text = text.to_ascii_lowercase();
        let (number, unit) =
            text.split_at(text.find(|c: char| c.is_ascii_alphabetic()).ok_or(FORMS)?);
        let power =
            (1..).zip("kmgt".chars()).find(|(_, letter)| unit.starts_with(*letter)).ok_or(FORMS)?.0;
        let base: f64 = match &unit[1..] {
            "" | "i" | "ib" => 1024.0,
            "b" => 1000.0,
            _ => return Err(FORMS),
        };
        let number =
            number.trim().parse().into_iter().find(|number: &f64| *number >= 0.0).ok_or(FORMS)?;
        Ok(Self((number * base.powi(power)) as u64))
    }
}

/// A probe's answer, with what it saw.
enum Finding {
    Met(String),
    Missing(String),
}

type Probe<'a> = Box<dyn FnOnce(Call) -> Result<Finding, Halt> + Send + 'a>;

impl Requirements {
    fn with(self, other: Self) -> Self {
        Self {
            commands: [other.commands, self.commands].concat(),
            python: [other.python, self.python].concat(),
            interpreter: self.interpreter.or(other.interpreter),
            gpus: self.gpus.or(other.gpus),
            writable: [other.writable, self.writable].concat(),
            free_disk: self.free_disk.or(other.free_disk),
            memory: self.memory.or(other.memory),
            env: [other.env, self.env].concat(),
        }
    }

    fn probes(&self) -> Vec<(String, Probe<'_>)> {
        let mut all: Vec<(String, Probe)> = Vec::new();
        for name in &self.commands {
            all.push((format!("command {name}"), Box::new(|call| probes::command(name, call))));
        }
        let interpreter = self.interpreter.as_deref().unwrap_or("python3");
        let bare = (self.python.is_empty() && self.interpreter.is_some()).then_some("sys");
        for module in self.python.iter().map(String::as_str).chain(bare) {
            all.push((
                format!("import {module}"),
                Box::new(|call| python::import(interpreter, module, call)),
            ));
        }
        if let Some(wanted @ 1..) = self.gpus {
            all.push((format!("gpus {wanted}"), Box::new(move |call| probes::gpus(wanted, call))));
        }
        for folder in &self.writable {
            all.push((
                format!("writable {}", folder.display()),
                Box::new(|call| probes::writable(folder, call)),
            ));
        }
        if let Some(Size(wanted)) = self.free_disk {
            for folder in
                self.writable.iter().cloned().chain(self.writable.is_empty().then(|| ".".into()))
            {
                all.push((
                    format!("free-disk {}", size(wanted)),
                    Box::new(move |call| probes::free_disk(&folder, wanted, call)),
                ));
            }
        }
        if let Some(Size(wanted)) = self.memory {
            all.push((
                format!("memory {}", size(wanted)),
                Box::new(move |_| probes::memory(wanted)),
            ));
        }
        for name in &self.env {
            all.push((format!("env {name}"), Box::new(|_| Ok(probes::variable(name)))));
        }
        all
    }
}

pub(crate) fn run(
    args: &RequireArgs,
    settings: impl FnOnce() -> Result<Settings, String>,
    step: &Step,
) -> Result<Report, String> {
    let mut requirements = args.requirements.clone();
    let has_flags = !requirements.probes().is_empty();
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
    let checks: Vec<_> = thread::scope(|scope| {
        let running: Vec<_> = requirements
            .probes()
            .into_iter()
            .map(|(name, probe)| (name, scope.spawn(move || probe(call))))
            .collect();
        running.into_iter().map(|(name, probe)| (name, joined(probe))).collect()
    });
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
            .advise("repair what did not answer; that is never a reason to skip")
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
    let is = |name, values: &[&str]| {
        std::env::var(name).is_ok_and(|value| values.contains(&value.to_lowercase().as_str()))
    };
    let in_ci = step.ci() != Ci::None || Ci::detect() != Ci::None || is("CI", &["true", "1"]);
    let is_set = is(ALLOW_SKIP, &["1"]);
    if is_set && in_ci {
        step.warn(&format!("{ALLOW_SKIP} is ignored in CI; only --allow-skip counts there"));
    }
    is_set && !in_ci
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_size_needs_its_unit() {
        for (text, bytes) in [
            ("1k", 1024),
            ("20G", 20 << 30),
            ("1.5 GiB", 3 << 29),
            ("2GB", 2_000_000_000),
            ("512Mi", 512 << 20),
        ] {
            assert_eq!(text.parse(), Ok(Size(bytes)), "{text}");
        }
        for text in ["20", "G", "-1G", "1GG", "1é", "lots"] {
            assert!(text.parse::<Size>().is_err(), "{text}");
        }
    }
}

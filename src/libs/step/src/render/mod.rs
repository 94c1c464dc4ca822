//! Delivers one report to each of its readers: a person, a program, and the CI system.

mod azure;
mod github;
mod json;
mod markdown;
pub(crate) mod terminal;

use std::io::{self, Write};

use crate::ci::Ci;
use crate::context::Stream;
use crate::{Report, State, Step, text};

#[derive(Debug, Clone, Copy)]
pub(crate) enum Level {
    Error,
    Warning,
}

impl Level {
    fn name(self) -> &'static str {
        match self {
            Self::Error => "error",
            Self::Warning => "warning",
        }
    }
}

/// The line that makes `message` an annotation, on a system that has them.
pub(crate) fn annotation(
    ci: Ci,
    level: Level,
    title: Option<&str>,
    message: &str,
) -> Option<String> {
    // GitHub keeps 4,096 characters.
    let message = text::excerpt(&text::lines(message).collect::<Vec<_>>().join("\n"), 4000);
    match ci {
        Ci::GitHub => Some(github::annotation(level, title, &message)),
        Ci::Azure => Some(azure::annotation(level, title, &message)),
        Ci::None => None,
    }
}

/// Returns the exit code. A result that did not reach its readers is never 0 or 3: whoever waits
/// for it would read an empty one.
pub(crate) fn deliver(step: &Step, guard: &str, mut report: Report, empty_ok: bool) -> u8 {
    if let Err(error) = set_outputs(step, &report) {
        report = undelivered(step, report, "the step outputs", &error);
    }
    if let Err(error) = add_summary(step, guard, &report) {
        step.warn(&format!("could not write the job summary: {error}"));
    }
    if let Err(error) = print(step, guard, &report, empty_ok) {
        report = undelivered(step, report, "the result", &error);
        // Corrections, on whatever is still open.
        let _ = set_outputs(step, &report);
        let _ = anstream::stderr().write_all(terminal::report(guard, &report).as_bytes());
    }
    report.state.exit_code(empty_ok)
}

fn undelivered(step: &Step, mut report: Report, what: &str, error: &io::Error) -> Report {
    let problem = format!("could not write {what}: {error}");
    if report.state.reassures() {
        report.message = format!("{problem}. It was {}: {}", report.state.name(), report.message);
        report.state = State::QueryFailed;
        report.reason = "result-not-delivered".to_owned();
    } else {
        step.warn(&problem);
    }
    report
}

fn set_outputs(step: &Step, report: &Report) -> io::Result<()> {
    let standard = [("state", report.state.name()), ("reason", report.reason.as_str())];
    let own = report.outputs.iter().map(|(name, value)| (name.as_str(), value.as_str()));
    let outputs = standard.into_iter().chain(own);
    match step.ci {
        Ci::GitHub => {
            github::append("GITHUB_OUTPUT", &outputs.map(github::output).collect::<String>())
        }
        Ci::Azure => step.print(Stream::Err, &outputs.map(azure::output).collect::<String>()),
        Ci::None => Ok(()),
    }
}

fn add_summary(step: &Step, guard: &str, report: &Report) -> io::Result<()> {
    let summary = || markdown::report(guard, report, &step.notes().warnings);
    match step.ci {
        Ci::GitHub => github::append("GITHUB_STEP_SUMMARY", &summary()),
        Ci::Azure => step.print(Stream::Err, &azure::upload_summary(guard, &summary())?),
        Ci::None => Ok(()),
    }
}

fn print(step: &Step, guard: &str, report: &Report, empty_ok: bool) -> io::Result<()> {
    let mut shown = String::new();
    if report.state.exit_code(empty_ok) != 0 {
        let title = format!("{guard}: {}", report.state.name());
        shown.extend(annotation(step.ci, Level::Error, Some(&title), &terminal::plain(report)));
    }
    shown.push_str(&terminal::report(guard, report));
    let printed =
        step.print(if report.state.reassures() { Stream::Out } else { Stream::Err }, &shown);
    if !step.json {
        return printed;
    }
    let mut stdout = io::stdout();
    writeln!(stdout, "{}", json::report(guard, report, &step.notes()))?;
    stdout.flush()
}

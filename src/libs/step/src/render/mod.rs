//! Delivers one report to each of its readers: a person, a program, and the CI system.

pub(crate) mod azure;
mod github;
pub(crate) mod json;
pub(crate) mod markdown;
pub(crate) mod terminal;

use std::io::{self, Write};

use crate::ci::Ci;
use crate::context::Stream;
use crate::{Place, Report, State, Step, nested, text};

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
    place: Option<&Place>,
    message: &str,
) -> Option<String> {
    // GitHub keeps 4,096 characters.
    let message = text::excerpt(&text::lines(message).collect::<Vec<_>>().join("\n"), 4000);
    let title = title.map(|title| text::excerpt(&text::line(title), 200));
    let title = title.as_deref();
    match ci {
        Ci::GitHub => Some(github::annotation(
            level,
            title,
            place.map(|p| p.within("GITHUB_WORKSPACE")),
            &message,
        )),
        Ci::Azure => Some(azure::annotation(
            level,
            title,
            place.map(|p| p.within("BUILD_SOURCESDIRECTORY")),
            &message,
        )),
        Ci::None => None,
    }
}

/// Returns the exit code. A result that did not reach its readers is never 0 or 3: whoever waits
/// for it would read an empty one.
pub(crate) fn deliver(step: &Step, guard: &str, mut report: Report) -> u8 {
    let empty_ok = step.empty_ok || report.empty_ok;
    let set_outputs = |report: &Report| match nested::outer() {
        Some(outer) => outer.tell(guard, report, report.state.exit_code(empty_ok)),
        None => set_outputs(step, report),
    };
    if let Err(error) = set_outputs(&report) {
        report = undelivered(step, report, "the step outputs", &error);
    }
    if let Err(error) = add_summary(step, guard, &report) {
        step.warn(&format!("could not write the job summary: {error}"));
    }
    if let Err(error) = print(step, guard, &report, empty_ok) {
        report = undelivered(step, report, "the result", &error);
        // Corrections, on whatever is still open.
        let _ = set_outputs(&report);
        let _ = anstream::stderr().write_all(terminal::report(guard, &report).as_bytes());
    }
    report.state.exit_code(empty_ok)
}

fn undelivered(step: &Step, mut report: Report, what: &str, error: &io::Error) -> Report {
    let problem = format!("could not write {what}: {error}");
    if report.state.reassures() {
        report.message = format!("{problem}. It was {}: {}", report.state.name(), report.message);
        (report.state, report.last_line) = (State::QueryFailed, None);
        report.reason = "result-not-delivered".to_owned();
    } else {
        step.warn(&problem);
    }
    report
}

fn set_outputs(step: &Step, report: &Report) -> io::Result<()> {
    let standard = [("state", report.state.name()), ("reason", report.reason.as_str())];
    let own = report.outputs.iter().map(|[on_github, on_azure, value]| {
        (if step.ci == Ci::Azure { on_azure } else { on_github }.as_str(), value.as_str())
    });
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
    add_to_summary(step, guard, || markdown::report(guard, report, &step.notes().warnings))
}

pub(crate) fn add_to_summary(
    step: &Step,
    name: &str,
    summary: impl Fn() -> String,
) -> io::Result<()> {
    match step.ci {
        Ci::GitHub => github::append("GITHUB_STEP_SUMMARY", &summary()),
        Ci::Azure => step.print(Stream::Err, &azure::upload_summary(name, &summary())?),
        Ci::None => Ok(()),
    }
}

fn print(step: &Step, guard: &str, report: &Report, empty_ok: bool) -> io::Result<()> {
    let mut shown = String::new();
    if report.state.exit_code(empty_ok) != 0 {
        let title = format!("{guard}: {}", report.state.name());
        shown.extend(annotation(
            step.ci,
            Level::Error,
            Some(&title),
            None,
            &terminal::plain(report),
        ));
        // Both systems keep ten errors a step.
        for finding in report.findings.iter().take(9) {
            let (title, place) = (Some(finding.title.as_str()), finding.place.as_ref());
            shown.extend(annotation(step.ci, Level::Error, title, place, &finding.message));
        }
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

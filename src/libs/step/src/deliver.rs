//! Delivers one report to each of its readers: a person, a program, and the CI system.

use std::io;

use ci_guards_ci::{Annotation, Level, Outcome, Output, Place};
use ci_guards_core::State;

use crate::console::Content;
use crate::outlet::Stream;
use crate::render::{annotation, json, markdown, safe_message, safe_title, terminal};
use crate::{Report, Spec, Step, nested};

/// Returns the exit code. A result that did not reach its readers is never 0 or 3: whoever waits
/// for it would read an empty one.
pub(crate) fn deliver(step: &Step, spec: &Spec, report: Report) -> u8 {
    let (guard, mut report) = (spec.name(), report.masked());
    let empty_ok = step.empty_ok || report.empty_ok;
    step.end_overflow(guard);
    let set_outputs = |report: &Report| match nested::outer() {
        Some(outer) => outer.tell(spec, report, report.state.exit_code(empty_ok)),
        None => set_outputs(step, guard, report),
    };
    if let Err(error) = set_outputs(&report) {
        report = undelivered(step, report, "the step outputs", &error);
    }
    if let Err(error) = publish(step, guard, &report, empty_ok) {
        step.warn(&format!("could not write the job summary: {error}"));
    }
    if let Err(error) = print(step, guard, &report, empty_ok) {
        report = undelivered(step, report, "the result", &error);
        // Corrections, on whatever is still open.
        let _ = set_outputs(&report);
        let shown = terminal::report(guard, &report);
        let _ = step.console.write_text(Stream::Err, &shown, Content::Result);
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

fn set_outputs(step: &Step, guard: &str, report: &Report) -> io::Result<()> {
    let standard = [("state", report.state.name()), ("reason", &report.reason)]
        .map(|(name, value)| Output { name: name.into(), is_users: false, value: value.into() });
    step.print_commands(
        step.platform.set_outputs(guard, &[&standard[..], &report.outputs].concat())?,
    )
}

fn publish(step: &Step, guard: &str, report: &Report, empty_ok: bool) -> io::Result<()> {
    fn error<'a>((title, place, message): &'a (String, Option<&Place>, String)) -> Annotation<'a> {
        Annotation { level: Level::Error, title: Some(title), place: *place, message }
    }
    let own = (report.state.exit_code(empty_ok) != 0).then(|| {
        (format!("{guard}: {}", report.state.name()), None, safe_message(&terminal::plain(report)))
    });
    let findings = report.findings.iter().map(|finding| {
        (safe_title(&finding.title), finding.place.as_ref(), safe_message(&finding.message))
    });
    let (findings, warnings) = (Vec::from_iter(findings), step.notes().warnings);
    step.print_commands(step.platform.publish_result(&Outcome {
        guard,
        error: own.as_ref().map(error),
        findings: &Vec::from_iter(findings.iter().map(error)),
        has_warnings: !warnings.is_empty(),
        markdown: &|| markdown::report(guard, report, &warnings),
    })?)
}

fn print(step: &Step, guard: &str, report: &Report, empty_ok: bool) -> io::Result<()> {
    let mut shown = String::new();
    if report.state.exit_code(empty_ok) != 0 {
        let error = |title: &str, place: Option<&Place>, message: &str| {
            let raw = Annotation { level: Level::Error, title: Some(title), place, message };
            annotation(step.platform, raw)
        };
        let title = format!("{guard}: {}", report.state.name());
        shown.extend(error(&title, None, &terminal::plain(report)));
        // GitHub and Azure keep ten errors a step.
        for finding in report.findings.iter().take(9) {
            shown.extend(error(&finding.title, finding.place.as_ref(), &finding.message));
        }
    }
    shown.push_str(&terminal::report(guard, report));
    let printed =
        step.print(if report.state.reassures() { Stream::Out } else { Stream::Err }, &shown);
    if !step.json {
        return printed;
    }
    let object = json::report(guard, report, &step.notes()) + "\n";
    step.console.write(Stream::Out, object.into_bytes(), Content::Result)
}

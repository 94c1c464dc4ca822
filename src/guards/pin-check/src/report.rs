//! Shows the outcome, and turns it into a state.

use std::io;

use ci_guards_ci::secrets::mask;
use ci_guards_core::text::count;
use ci_guards_core::{Halt, State, files};
use ci_guards_step::{Diagnostic, Report, Step, Table, Tone};
use serde_json::{Value, json};

use crate::args::{Args, Format};
use crate::finding::{Failure, Finding, Rule, Spot};
use crate::outcome::Outcome;
use crate::pins::Pin;
use crate::sarif;

pub(crate) fn deliver(args: &Args, outcome: &Outcome, halt: Option<Halt>, step: &Step) -> Report {
    outcome.remarks.warnings.iter().take(10).for_each(|warning| step.warn(warning));
    let report = match (halt, show(args, outcome, step)) {
        (Some(halt), _) => Report::halted(&halt, "nothing was looked up or changed"),
        (None, Err(error)) => {
            let message = format!("could not write the findings: {error}");
            Report::new(State::QueryFailed, "result-not-delivered", message)
        }
        (None, Ok(())) => verdict(args, outcome),
    };
    if let Some(first) = outcome.advisories.first() {
        let (all, place, rule) =
            (count(outcome.advisories.len(), "warning"), first.spot.place(), first.rule.name());
        step.warn(&format!(
            "the audit has {all}, which --strict would turn into failures; the first is {rule} at {place}"
        ));
    }
    let fixed = if args.dry_run { 0 } else { outcome.changes.len() };
    let report = if step.platform().is_known() { for_ci(report, outcome) } else { report };
    let report = report
        .output("findings", outcome.remarks.findings.len().to_string())
        .output("files", outcome.files.len().to_string())
        .output("fixed", fixed.to_string());
    if step.prints_json() { with_fields(report, args, outcome) } else { report }
}

fn show(args: &Args, outcome: &Outcome, step: &Step) -> io::Result<()> {
    match (args.format, &args.output) {
        (Format::Sarif, None) => return step.print_document(&sarif::log(outcome)),
        (_, Some(file)) => {
            files::write(file, mask(&format!("{:#}\n", sarif::log(outcome))).as_bytes())
                .map_err(|error| io::Error::other(error.in_full()))?
        }
        (Format::Text, None) => {}
    }
    let unchecked = outcome.remarks.unchecked.iter();
    step.list(
        unchecked.map(|u| Diagnostic::new(Tone::Doubtful, "unchecked", u.spot.place(), &u.why)),
    )?;
    for (tone, findings) in
        [(Tone::Doubtful, &outcome.advisories), (Tone::Bad, &outcome.remarks.findings)]
    {
        step.list(findings.iter().map(|f| {
            Diagnostic::new(tone, f.rule.name(), f.spot.place(), &f.problem)
                .excerpt(&f.spot.excerpt)
                .fix(&f.fix)
        }))?;
    }
    let label = if args.dry_run { "would pin" } else { "pinned" };
    step.list(
        outcome.changes.iter().map(|c| Diagnostic::new(Tone::Good, label, c.spot.place(), &c.to)),
    )?;
    step.list(outcome.remarks.failures.iter().map(|failure| {
        let shown =
            Diagnostic::new(Tone::Bad, failure.reason, failure.place.clone(), &failure.message);
        failure.excerpt.iter().fold(shown, Diagnostic::excerpt)
    }))
}

/// The references that could be judged, of one kind or of all.
fn checked(outcome: &Outcome, rule: Option<Rule>) -> usize {
    let judged = outcome.references().filter(|r| matches!(r.pin, Pin::Pinned | Pin::Unpinned));
    judged.filter(|reference| rule.is_none_or(|rule| rule == reference.rule)).count()
}

/// The counts, after the first failure if there is one.
fn in_words(args: &Args, outcome: &Outcome) -> String {
    let changed = if args.dry_run { "would be pinned" } else { "pinned" };
    let asides = [
        (outcome.changes.len(), changed),
        (outcome.advisories.len(), "with a warning"),
        (outcome.remarks.unchecked.len(), "unchecked"),
        (outcome.ignored, "ignored"),
    ];
    let asides = asides.iter().filter(|(n, _)| *n > 0).map(|(n, what)| format!(", {n} {what}"));
    let tally = format!(
        "{} in {} ({}{})",
        count(outcome.remarks.findings.len(), "finding"),
        count(outcome.files.len(), "pipeline file"),
        count(checked(outcome, None), "reference"),
        asides.collect::<String>(),
    );
    let Some((first, others)) = outcome.remarks.failures.split_first() else { return tally };
    let more =
        if others.is_empty() { String::new() } else { format!(", and {} more", others.len()) };
    format!("{}: {}{more}; otherwise {tally}", first.place, first.message)
}

fn verdict(args: &Args, outcome: &Outcome) -> Report {
    let message = in_words(args, outcome);
    if let Some(first) = outcome.remarks.failures.first() {
        let advice = match first.reason {
            Failure::UNREADABLE => {
                "fix the file, or list it under `exclude` if it is not a pipeline"
            }
            Failure::LOOKUP => {
                "a reference whose lookup failed is unchanged. Run again once its host answers"
            }
            _ => "run again once the file can be written",
        };
        Report::new(State::QueryFailed, first.reason, message).advise(advice)
    } else if !outcome.remarks.findings.is_empty() {
        Report::new(State::Failed, "findings", message)
            .advise("to accept a finding, end its line with `# pin-check: ignore[RULE] REASON`")
    } else if outcome.files.is_empty() {
        let paths: Vec<_> = args.paths.iter().take(5).map(|path| path.to_string_lossy()).collect();
        let message = format!("no pipeline file in {}", paths.join(", "));
        Report::new(State::ConfirmedEmpty, "no-pipeline", message).advise(
            "in CI, check the repository out before this step. A shell script needs --audit",
        )
    } else {
        Report::new(State::Ok, if outcome.changes.is_empty() { "clean" } else { "fixed" }, message)
    }
}

fn for_ci(mut report: Report, outcome: &Outcome) -> Report {
    let failures =
        outcome.remarks.failures.iter().map(|f| (f.reason, f.place.clone(), f.message.clone()));
    let findings =
        outcome.remarks.findings.iter().map(|f| (f.rule.name(), f.spot.place(), f.message()));
    for (title, place, message) in failures.clone().chain(findings.clone()) {
        report = report.annotate(title, Some(place), &message);
    }
    let unchecked =
        outcome.remarks.unchecked.iter().map(|u| ("unchecked", u.spot.place(), u.why.clone()));
    let advisories = outcome
        .advisories
        .iter()
        .map(|f| (f.rule.name(), f.spot.place(), format!("warning: {}", f.message())));
    let rows = failures.chain(findings).chain(advisories).chain(unchecked);
    let rows = rows.map(|(title, place, message)| [place.to_string(), title.to_owned(), message]);
    report.summary_table(Table::new(["Where", "What", "Detail"], rows))
}

fn with_fields(report: Report, args: &Args, outcome: &Outcome) -> Report {
    let at = |spot: &Spot, mut object: Value| {
        (object["path"], object["line"], object["column"]) =
            (json!(spot.path), json!(spot.line), json!(spot.column));
        object
    };
    let list = |findings: &[Finding]| {
        let object =
            |f: &Finding| at(&f.spot, json!({ "rule": f.rule.name(), "message": f.message() }));
        findings.iter().map(object).collect::<Value>()
    };
    let unchecked =
        outcome.remarks.unchecked.iter().map(|u| at(&u.spot, json!({ "message": u.why })));
    let changes =
        outcome.changes.iter().map(|c| at(&c.spot, json!({ "from": c.from, "to": c.to })));
    let failures = outcome.remarks.failures.iter().map(|f| {
        json!({ "reason": f.reason, "path": f.place.file, "line": f.place.line, "column": f.place.column, "message": f.message })
    });
    report
        .field("findings", list(&outcome.remarks.findings))
        .field("advisories", list(&outcome.advisories))
        .field("files", outcome.files.len())
        .field("references", checked(outcome, None))
        .field("actions", checked(outcome, Some(Rule::UnpinnedAction)))
        .field("images", checked(outcome, Some(Rule::UnpinnedImage)))
        .field("templates", checked(outcome, Some(Rule::UnpinnedTemplate)))
        .field("ignored", outcome.ignored)
        .field("unchecked", unchecked.collect::<Value>())
        .field("failures", failures.collect::<Value>())
        .field("changes", changes.collect::<Value>())
        .field("dry_run", args.dry_run)
}

//! The outcome as SARIF 2.1.0.

use std::path::Path;

use ci_guards_ci::Place;
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use serde_json::{Value, json};

use crate::finding::{Finding, Rule};
use crate::outcome::Outcome;

const PATH: &AsciiSet = &NON_ALPHANUMERIC.remove(b'/').remove(b'-').remove(b'.').remove(b'_');
const MANUAL: &str = concat!(env!("CARGO_PKG_REPOSITORY"), "/blob/main/docs/pin-check-rules.md");

pub(crate) fn log(outcome: &Outcome) -> Value {
    let rules = Rule::ALL.map(|(_, name, about)| {
        json!({ "id": name, "shortDescription": { "text": about }, "helpUri": format!("{MANUAL}#{name}") })
    });
    let note = |level: &str, place: &Place, text: &str| json!({ "level": level, "message": message(text), "locations": [location(place)] });
    let failures = outcome.remarks.failures.iter().map(|f| note("error", &f.place, &f.message));
    let unchecked = outcome.remarks.unchecked.iter().map(|u| note("note", &u.spot.place(), &u.why));
    let errors = outcome.remarks.findings.iter().map(|finding| result(finding, "error"));
    let warnings = outcome.advisories.iter().map(|finding| result(finding, "warning"));
    json!({
        "$schema": "https://json.schemastore.org/sarif-2.1.0.json",
        "version": "2.1.0",
        "runs": [{
            "tool": { "driver": {
                "name": "pin-check",
                "version": env!("CARGO_PKG_VERSION"),
                "informationUri": env!("CARGO_PKG_REPOSITORY"),
                "rules": rules,
            } },
            // Without this, a reader would take a file that failed for one with no findings.
            "invocations": [{
                "executionSuccessful": outcome.remarks.failures.is_empty(),
                "toolExecutionNotifications": failures.chain(unchecked).collect::<Value>(),
            }],
            "columnKind": "unicodeCodePoints",
            "results": errors.chain(warnings).collect::<Value>(),
        }],
    })
}

fn result(finding: &Finding, level: &str) -> Value {
    let (spot, mut location) = (&finding.spot, location(&finding.spot.place()));
    let region = &mut location["physicalLocation"]["region"];
    region["endColumn"] = json!(spot.column as usize + spot.excerpt.marked().chars().count());
    region["snippet"] = json!({ "text": spot.excerpt.marked() });
    json!({
        "ruleId": finding.rule.name(),
        "ruleIndex": finding.rule as usize,
        "level": level,
        "message": message(&finding.message()),
        "locations": [location],
    })
}

/// In a SARIF message, braces are placeholders and square brackets make links.
fn message(text: &str) -> Value {
    let text = text.replace('{', "{{").replace('}', "}}").replace("](", "\\](");
    json!({ "text": text })
}

fn location(place: &Place) -> Value {
    let path = Path::new(&place.file);
    #[expect(
        clippy::disallowed_methods,
        reason = "outside the working folder, the whole path is right"
    )]
    let path = std::env::current_dir().map_or(path, |here| path.strip_prefix(here).unwrap_or(path));
    let scheme = if path.is_absolute() { "file://" } else { "" };
    let uri = format!("{scheme}{}", utf8_percent_encode(&path.to_string_lossy(), PATH));
    let mut physical = json!({ "artifactLocation": { "uri": uri } });
    if let (Some(line), Some(column)) = (place.line, place.column) {
        physical["region"] = json!({ "startLine": line, "startColumn": column });
    }
    json!({ "physicalLocation": physical })
}

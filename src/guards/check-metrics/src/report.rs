//! The result, worst first.

use ci_guards_core::{State, Verdict, text};
use ci_guards_step::{Report, Table};
use serde_json::json;

use crate::check::{Check, Status};
use crate::metric::Results;
use crate::{plot, unit};

/// The checks that the JSON object lists.
const MOST_LISTED: usize = 1000;

/// Puts the worst first. Those that are not listed stay unsorted, so the time grows only with their number.
pub(crate) fn sort(checks: &mut [Check]) {
    let order = |a: &Check, b: &Check| {
        let severity = a.status.cmp(&b.status).then(b.badness.total_cmp(&a.badness));
        severity.then_with(|| a.label.cmp(&b.label))
    };
    let listed = match checks.len() > MOST_LISTED {
        true => checks.select_nth_unstable_by(MOST_LISTED, order).0,
        false => checks,
    };
    listed.sort_unstable_by(order);
}

fn limits(check: &Check) -> String {
    let each = check
        .limits
        .iter()
        .map(|(operator, limit)| format!("{operator} {}", unit::show(*limit, &check.unit)));
    Vec::from_iter(each).join(" and ")
}

fn outcome(check: &Check) -> String {
    let word = check.status.meaning().2;
    if check.note.is_empty() { word.to_owned() } else { format!("{word}: {}", check.note) }
}

fn made(checks: &[Check]) -> usize {
    checks.iter().filter(|check| check.status != Status::New).count()
}

fn failed(checks: &[Check]) -> usize {
    checks.iter().filter(|check| check.status.fails()).count()
}

/// The verdict on sorted checks.
pub(crate) fn verdict(checks: &[Check]) -> Verdict {
    let all = text::count(made(checks), "check");
    let Some(worst) = checks.first().filter(|check| check.status.fails()) else {
        return match (made(checks), checks.len() - made(checks)) {
            (0, _) => Verdict::new(
                State::QueryFailed,
                "missing-baseline",
                "no metric has an earlier value to compare with",
            )
            .advise("--update --accept takes these results as the first"),
            (_, 0) => Verdict::new(State::Ok, "all-hold", format!("{all} passed")),
            (_, new) => Verdict::new(
                State::Ok,
                "all-hold",
                format!("{all} passed, with {}", text::count(new, "new metric")),
            ),
        };
    };
    let (state, reason, _) = worst.status.meaning();
    let what = match worst.value.filter(|_| worst.note.is_empty()) {
        Some(value) => format!("{}, and must be {}", unit::show(value, &worst.unit), limits(worst)),
        None => outcome(worst),
    };
    let verdict = Verdict::new(
        state,
        reason,
        format!("{} of {all} failed: {} is {what}", failed(checks), worst.label),
    );
    match worst.status {
        Status::Missing if worst.reference.is_none() => {
            verdict.advise("--list shows the names that the file holds")
        }
        Status::Missing | Status::Regressed | Status::Drifted => {
            verdict.advise("if the change is intended, run this once with --update --accept")
        }
        _ => verdict,
    }
}

pub(crate) fn of(verdict: Verdict, checks: &[Check], results: &Results) -> Report {
    let cells = |(at, check): (usize, &Check)| {
        // A table only counts its surplus rows.
        if at >= MOST_LISTED {
            return Default::default();
        }
        let shown =
            |value: Option<f64>| value.map_or_else(String::new, |it| unit::show(it, &check.unit));
        let change = check.change().map_or_else(String::new, |change| format!("{change:+.1}%"));
        [
            check.label.clone(),
            shown(check.reference),
            shown(check.value),
            change,
            limits(check),
            outcome(check),
            plot::bars(&check.trail),
        ]
    };
    let chart = if checks.iter().any(|check| !check.trail.is_empty()) { "TREND" } else { "" };
    let header = ["METRIC", "BASELINE", "VALUE", "CHANGE", "LIMIT", "RESULT", chart];
    let listed = checks.iter().take(MOST_LISTED).map(|check| {
        json!({
            "name": check.label,
            "result": check.status.meaning().2,
            "note": check.note,
            "unit": check.unit,
            "baseline": check.reference,
            "value": check.value,
            "change_percent": check.change(),
            "limits": Vec::from_iter(check.limits.iter().map(|(operator, value)| json!({ "operator": operator, "value": value }))),
            "earlier_runs": check.earlier,
        })
    });
    Report::from(verdict)
        .table(Table::new(header, checks.iter().enumerate().map(cells)))
        .field("hardware", results.hardware.clone())
        .field("checked", made(checks))
        .field("failed", failed(checks))
        .field("metrics", Vec::from_iter(listed))
        .output("checked", made(checks).to_string())
        .output("failed", failed(checks).to_string())
}

/// For `--list`, which leaves out no metric.
pub(crate) fn listing(results: &Results, as_json: bool) -> Report {
    let on = results.hardware.as_ref().map_or_else(String::new, |name| format!(" from {name}"));
    let message = format!("found {}{on}", text::count(results.metrics.len(), "metric"));
    let report =
        Report::new(State::Ok, "listed", message).field("hardware", results.hardware.clone());
    if as_json {
        let each = results.metrics.iter().map(|(name, it)| {
            json!({ "name": name, "values": it.values, "unit": it.unit, "better": it.better, "error": it.flaw() })
        });
        return report.field("metrics", Vec::from_iter(each));
    }
    let lines = results.metrics.iter().map(|(name, metric)| {
        let last = metric.values.last().map(|last| unit::show(*last, &metric.unit));
        let value = metric.flaw().or(last).unwrap_or_default();
        let series = match metric.values.len() {
            0 | 1 => String::new(),
            count => format!(", the last of {count}"),
        };
        format!("  {}: {value}{series}\n", text::line(name))
    });
    report.snippet("metrics", &lines.collect::<String>())
}

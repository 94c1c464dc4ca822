//! Pictures of a series: one line of text for the summary, and an SVG file.

use ci_guards_core::text;

use crate::check::Check;
use crate::unit;

const MOST_PANELS: usize = 24;
const PANEL: usize = 150;

fn range(values: impl Iterator<Item = f64>) -> (f64, f64) {
    let finite = values.filter(|value| value.is_finite());
    finite.fold((f64::INFINITY, f64::NEG_INFINITY), |(low, high), it| (low.min(it), high.max(it)))
}

/// Where `value` lies in the range, from 0 to 1.
fn share(value: f64, (low, high): (f64, f64)) -> f64 {
    if high > low { (value - low) / (high - low) } else { 0.5 }
}

/// At most 25 bars, each the last value of its stretch.
pub(crate) fn bars(values: &[f64]) -> String {
    let shown = Vec::from_iter(
        values
            .rchunks(values.len().div_ceil(25).max(1))
            .rev()
            .filter_map(|part| part.last().copied()),
    );
    let range = range(shown.iter().copied());
    let bar = |value: f64| "▁▂▃▄▅▆▇█".chars().nth((share(value, range) * 7.0).round() as usize);
    shown.into_iter().map(|value| bar(value).filter(|_| value.is_finite()).unwrap_or('!')).collect()
}

/// A panel for each of the first checks.
pub(crate) fn svg(checks: &[Check]) -> String {
    let panels = Vec::from_iter(
        checks.iter().take(MOST_PANELS).enumerate().map(|(at, check)| panel(at, check)),
    );
    format!(
        "<svg xmlns=\"http://www.w3.org/2000/svg\" width=\"760\" height=\"{}\" font-family=\"sans-serif\" font-size=\"12\">\n\
         <rect width=\"100%\" height=\"100%\" fill=\"white\"/>\n{}</svg>\n",
        panels.len() * PANEL,
        panels.concat()
    )
}

fn escaped(raw: &str) -> String {
    let line = text::excerpt(&text::line(&ci_guards_ci::secrets::mask(raw)), 100);
    line.replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;")
}

fn panel(at: usize, check: &Check) -> String {
    let pair = Vec::from_iter(check.reference.into_iter().chain(check.value));
    let values = if check.trail.is_empty() { &pair } else { &check.trail };
    let range = range(values.iter().copied().chain(check.limits.iter().map(|limit| limit.1)));
    let y = |value: f64| 135.0 - 100.0 * share(value, range);
    let x = |step: usize| 90.0 + 560.0 * share(step as f64, (0.0, values.len() as f64 - 1.0));
    let colour = if check.status.fails() { "#c62828" } else { "#1565c0" };
    let title = escaped(&format!("{}: {} {}", check.label, check.status.meaning().2, check.note));
    let label = |x: u32, value: f64, before: &str| {
        let words = escaped(&format!("{before}{}", unit::show(value, &check.unit)));
        format!(r#"<text x="{x}" y="{:.1}">{words}</text>"#, y(value) + 4.0)
    };
    let mut parts =
        vec![format!(r#"<text x="10" y="18" font-weight="bold" fill="{colour}">{title}</text>"#)];
    parts.extend(
        [range.0, range.1].into_iter().filter(|end| end.is_finite()).map(|end| label(10, end, "")),
    );
    for (operator, limit) in &check.limits {
        parts.push(format!(
            r#"<path d="M90 {:.1}h560" stroke="gray" stroke-dasharray="5 4"/>"#,
            y(*limit)
        ));
        parts.push(label(660, *limit, &format!("{operator} ")));
    }
    let finite = Vec::from_iter(values.iter().enumerate().filter(|(_, value)| value.is_finite()));
    let mut points = Vec::from_iter(
        finite.iter().map(|(step, value)| format!("{:.0},{:.0}", x(*step), y(**value))),
    );
    points.dedup();
    parts.push(format!(
        r#"<polyline points="{}" fill="none" stroke="{colour}"/>"#,
        points.join(" ")
    ));
    parts.extend(finite.last().map(|(step, value)| {
        format!(r#"<circle cx="{:.0}" cy="{:.0}" r="3" fill="{colour}"/>"#, x(*step), y(**value))
    }));
    format!("<g transform=\"translate(0 {})\">\n{}\n</g>\n", at * PANEL, parts.join("\n"))
}

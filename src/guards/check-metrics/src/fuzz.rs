//! The entry point for `scripts/fuzz`.

use std::path::Path;

use crate::args::MetricRules;
use crate::check::Status;
use crate::judge::{self, Past};
use crate::rule::Glob;
use crate::stored::{History, Stored};
use crate::{plot, read, report};

/// The text is a result file, and its first line is also each kind of rule.
pub fn inputs(text: &str) {
    let first = text.lines().next().unwrap_or("");
    let rules = MetricRules {
        expect: first.parse().into_iter().collect(),
        tolerance: first.parse().into_iter().collect(),
        from_log: first.parse().into_iter().collect(),
        lower: vec![Glob::all()],
        ..MetricRules::default()
    };
    let _ = History::parse(text);
    let Ok(results) = read::results(text, Path::new("result"), None, &rules) else { return };
    let Ok(checks) = judge::all(&results, &Past::Baseline(results.clone()), &rules) else { return };
    // Nothing is worse than itself, and nothing passes without a finite value.
    for check in &checks {
        assert_ne!(check.status, Status::Regressed);
        assert!(check.status.fails() || check.value.is_some_and(f64::is_finite));
    }
    plot::svg(&checks);
    let _ = report::of(report::verdict(&checks), &checks, &results);
}

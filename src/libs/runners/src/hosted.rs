//! A test of ctest or meson is a program, which may be a test runner itself.

use crate::run::{Ended, Evidence};
use crate::test::Outcome;

/// How many of a program's last lines stand for its message.
const LAST_LINES: usize = 5;

/// The test's outcome in the light of the runs that its output shows, and of its `last_lines`.
pub(crate) fn outcome(own: Outcome, inner: &Evidence, last_lines: &str) -> Outcome {
    let named = || inner.runs.iter().flat_map(|run| &run.tests.named);
    let reason = || {
        let by_name = named().filter_map(|test| match &test.outcome {
            Outcome::Skipped(reason) => Some(reason),
            _ => None,
        });
        let listed = inner.runs.iter().flat_map(|run| &run.tests.skip_reasons);
        by_name.chain(listed.map(|(reason, _)| reason)).find(|reason| !reason.is_empty()).cloned()
    };
    let is_idle = !inner.runs.is_empty()
        && inner.gap.is_none()
        && inner.runs.iter().all(|run| run.ended == Ended::Whole && run.tests.counts.ran() == 0);
    match own {
        Outcome::Passed | Outcome::Flaky if is_idle => {
            Outcome::Skipped(reason().unwrap_or_else(|| "its program ran no test".to_owned()))
        }
        Outcome::Skipped(own) => {
            let said = last_lines.lines().last().filter(|_| inner.runs.is_empty());
            Outcome::Skipped(reason().or(said.map(str::to_owned)).unwrap_or(own))
        }
        Outcome::Failed(own) => match named().find_map(|test| Some((&test.name, test.fault()?))) {
            Some((name, fault)) => {
                Outcome::failed(format!("{name}: {}", fault.message), fault.place.clone())
            }
            None if last_lines.is_empty() => Outcome::Failed(own),
            None if own.message.is_empty() => Outcome::failed(last_lines, own.place),
            None => Outcome::failed(format!("{}: {last_lines}", own.message), own.place),
        },
        other => other,
    }
}

/// Joins the last lines of an output, from its lines in reverse order.
pub(crate) fn last_lines<T: AsRef<str>>(reversed: impl Iterator<Item = T>) -> String {
    let lines: Vec<_> =
        reversed.filter(|line| !line.as_ref().trim().is_empty()).take(LAST_LINES).collect();
    lines.iter().rev().map(AsRef::as_ref).collect::<Vec<_>>().join("\n")
}

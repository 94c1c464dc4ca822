//! The reports give the counts, and the log adds what they hide, as when a later run overwrote one.

use std::collections::{HashMap, HashSet};

use crate::names::key;
use crate::run::{Run, Runner};
use crate::test::{Counts, Outcome, Test, Tests};

/// When the reports last show a test failing and passing. Not every report has a time.
#[derive(Default, Clone, Copy)]
struct Sighting {
    failed: Option<f64>,
    passed: Option<f64>,
}

/// Returns how many of the log's failures stand only because a rerun looks like a rank.
pub(super) fn amend(reports: &mut Vec<Run>, log: &[Run], ranks: Option<u32>) -> u64 {
    count_skipped_subtests(reports, log);
    skip_idle_programs(reports, log);
    if let Some(report) = reports.first_mut() {
        report.tests.deselected =
            log.iter().map(|run| run.tests.deselected).fold(0, u64::saturating_add);
    }
    let failures =
        |runs: &[Run]| runs.iter().map(|run| run.tests.counts.failed).fold(0, u64::saturating_add);
    let mut failed = failures(log);
    if failed == 0 {
        return 0;
    }

    let sightings = sightings(reports, log);
    let (mut flaky, mut standing, mut doubtful) = (HashSet::new(), Vec::<&Test>::new(), 0);
    let mut stands = HashSet::new();
    for run in log {
        let successors = || log.iter().filter(|later| follows(later, run));
        let mut gone = 0;
        for test in run.tests.failed() {
            let name = key(&test.name);
            let passed_last = sightings.get(&name).is_some_and(|seen| seen.passed > seen.failed);
            if passed_last && successors().any(|later| is_rerun(later, run, ranks)) {
                flaky.insert(name);
                gone += 1;
            } else if stands.insert(name) {
                doubtful += u64::from(passed_last && successors().next().is_some());
                standing.push(test);
            } else {
                // As in a report, a test counts once however often it failed.
                gone += 1;
            }
        }
        failed = failed.saturating_sub(gone.min(run.tests.counts.failed));
    }

    for Run { tests, .. } in reports.iter_mut() {
        tests.retain(|test| {
            let name = key(&test.name);
            // The rank or the run that wrote the report may not be the one that failed.
            let is_outranked = test.outcome.is_pass()
                && stands.contains(&name)
                && sightings.get(&name).is_some_and(|seen| seen.failed.is_none());
            let is_cleared =
                test.fault().is_some() && flaky.contains(&name) && !stands.contains(&name);
            !is_outranked && !is_cleared
        });
    }
    for Run { tests, .. } in reports.iter_mut() {
        for test in tests.named.iter_mut().filter(|test| test.outcome == Outcome::Passed) {
            if flaky.remove(&key(&test.name)) {
                test.outcome = Outcome::Flaky;
                tests.counts.flaky += 1;
            }
        }
    }
    let hidden = failed.saturating_sub(failures(reports));
    if hidden > 0 {
        standing.retain(|test| {
            sightings.get(&key(&test.name)).is_none_or(|seen| seen.failed.is_none())
        });
        let named = Vec::from_iter(standing.into_iter().cloned()).into();
        let tests = Tests { named, ..Counts::new(0, hidden, 0).into() };
        reports.push(Run { tests, ..Run::default() });
    }
    doubtful
}

fn sightings(reports: &[Run], log: &[Run]) -> HashMap<String, Sighting> {
    let failed = log.iter().flat_map(|run| run.tests.failed());
    let mut all: HashMap<_, _> =
        failed.map(|test| (key(&test.name), Sighting::default())).collect();
    for report in reports {
        let at = report.span.map_or(f64::MIN, |span| span.start);
        for test in &report.tests.named {
            let latest = match all.get_mut(&key(&test.name)) {
                Some(seen) if test.outcome.is_pass() => &mut seen.passed,
                Some(seen) if test.fault().is_some() => &mut seen.failed,
                _ => continue,
            };
            *latest = Some(latest.map_or(at, |known| known.max(at)));
        }
    }
    all
}

fn follows(later: &Run, earlier: &Run) -> bool {
    later.span.zip(earlier.span).is_some_and(|(later, earlier)| later.start > earlier.end)
        && later.runner.name == earlier.runner.name
        && later.scope.root == earlier.scope.root
        && later.tests.counts.passed > 0
}

/// pytest's ranks, if a launcher holds their output back, look like a run and its rerun.
fn is_rerun(later: &Run, earlier: &Run, ranks: Option<u32>) -> bool {
    ranks == Some(1)
        || later.runner != Runner::PYTEST
        || later.scope.is_rerun && !earlier.scope.is_rerun
        || later.tests.counts.total() < earlier.tests.counts.total()
}

/// The log may show that a test's program ran nothing, where the report has cut its output short.
fn skip_idle_programs(reports: &mut [Run], log: &[Run]) {
    let named =
        || log.iter().filter(|run| run.runner != Runner::PYTEST).flat_map(|run| &run.tests.named);
    let skips = named().filter(|test| matches!(test.outcome, Outcome::Skipped(_)));
    let mut skips: HashMap<_, _> = skips.map(|test| (&test.name, &test.outcome)).collect();
    named().filter(|test| test.outcome.is_pass()).for_each(|test| _ = skips.remove(&test.name));
    if skips.is_empty() {
        return;
    }
    let reported = reports.iter().flat_map(|run| &run.tests.named);
    reported
        .filter(|test| test.outcome.counts().skipped > 0)
        .for_each(|test| _ = skips.remove(&test.name));
    for Run { tests, .. } in reports {
        for test in tests.named.iter_mut().filter(|test| test.outcome == Outcome::Passed) {
            if let Some(skip) = skips.get(&test.name) {
                tests.counts = tests.counts.without(test.outcome.counts());
                test.outcome = (*skip).clone();
                tests.counts.skipped += 1;
            }
        }
    }
}

/// pytest's report shows a test with one skipped subtest as skipped, while its log counts the pass.
/// It is a pass if the report's totals leave room for a subtest that passed.
fn count_skipped_subtests(reports: &mut [Run], log: &[Run]) {
    let passed =
        |runs: &[Run]| runs.iter().map(|run| run.tests.counts.passed).fold(0, u64::saturating_add);
    let mut by_log = passed(log).saturating_sub(passed(reports));
    for Run { tests: Tests { counts, passed_subtests, .. }, .. } in reports {
        let is_only_pass = counts.passed == 0 && *passed_subtests > counts.skipped;
        let hidden = by_log.max(is_only_pass.into()).min(counts.not_run());
        if *passed_subtests > hidden {
            (counts.passed, counts.skipped) = (counts.passed + hidden, counts.skipped - hidden);
            by_log = by_log.saturating_sub(hidden);
        }
    }
}

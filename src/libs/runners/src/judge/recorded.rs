//! Which runs in the log and the reports are ones that the plugin has recorded.

use std::cell::OnceCell;
use std::collections::{HashMap, HashSet};

use crate::names::without_folders;
use crate::run::{Ended, Parent, Run};
use crate::test::{Counts, Outcome};

pub(super) struct Records<'a> {
    runs: &'a [Run],
    /// All outcomes of each test.
    outcomes: OnceCell<HashMap<&'a str, Counts>>,
}

impl<'a> Records<'a> {
    pub(super) fn new(runs: &'a [Run]) -> Self {
        Self { runs, outcomes: OnceCell::new() }
    }

    /// The log's runs that were not recorded. A record stands for one of them at most.
    pub(super) fn missing_from<'b>(&self, log: &'b [Run]) -> Vec<&'b Run> {
        let tests = self.runs.iter().flat_map(|run| &run.tests.named);
        let has_failed: HashSet<_> = tests
            .filter(|test| matches!(test.outcome, Outcome::Failed(_) | Outcome::Flaky))
            .map(|test| without_folders(&test.name))
            .collect();
        let (mut records, mut missing) = (Vec::from_iter(self.runs), Vec::from_iter(log));
        for fits in [is_same, is_alike, is_start_of] {
            missing.retain(|logged| {
                let is_known = logged
                    .tests
                    .failed()
                    .all(|test| has_failed.contains(without_folders(&test.name)));
                let is_its = |record: &&Run| {
                    is_known && record.runner.name == logged.runner.name && fits(logged, record)
                };
                records.iter().position(is_its).map(|at| records.remove(at)).is_none()
            });
        }
        missing
    }

    /// Whether the report says nothing that the records do not.
    pub(super) fn cover(&self, report: &Run) -> bool {
        let mut records = self.runs.iter().filter(|run| run.runner.name == report.runner.name);
        if records.clone().next().is_none() {
            return false;
        }
        let outcomes = self.outcomes.get_or_init(|| {
            let mut outcomes = HashMap::<_, Counts>::new();
            for test in self.runs.iter().flat_map(|run| &run.tests.named) {
                outcomes.entry(without_folders(&test.name)).or_default().add(test.outcome.counts());
            }
            outcomes
        });
        let is_recorded = report.tests.named.iter().all(|test| {
            let known = outcomes.get(without_folders(&test.name)).copied().unwrap_or_default();
            match test.outcome {
                Outcome::Failed(_) => known.failed > 0,
                Outcome::Passed | Outcome::Flaky => known.passed > 0,
                // A report shows a test with one skipped subtest as skipped.
                _ => known.skipped > 0 || known.passed > 0 && report.tests.passed_subtests > 0,
            }
        });
        // A report does not keep every name whole.
        let has_its_counts = |run: &Run| run.parent != Parent::Test && is_same(report, run);
        // Of a run that was stopped, the record has the same gap.
        let broke_off =
            |run: &Run| run.parent == Parent::Command && matches!(run.ended, Ended::Unproven(_));
        is_recorded
            && report.tests.unnamed().failed == 0
            && (report.ended == Ended::Whole || records.clone().any(broke_off))
            || report.tests.counts.failed == 0 && records.any(has_its_counts)
    }
}

fn is_same(shown: &Run, record: &Run) -> bool {
    let counts = |run: &Run| Counts { flaky: 0, ..run.tests.counts };
    shown.ended == Ended::Whole && counts(shown) == counts(record)
}

/// A summary counts subtests, and a test with an error in its teardown twice.
fn is_alike(logged: &Run, record: &Run) -> bool {
    let (shown, recorded) = (logged.tests.counts, record.tests.counts);
    let has_subtests = shown.passed == recorded.total() && shown.skipped > 0;
    logged.ended == Ended::Whole
        && match (shown.failed, recorded.failed) {
            (0, 0) => {
                shown.passed == recorded.passed || shown.total() == recorded.total() || has_subtests
            }
            (0, _) | (_, 0) => false,
            _ => logged.tests.failed().next().is_some() && shown.total() >= recorded.total(),
        }
}

/// The log has no summary, because of a crash or of `-qq`, or because the rest went elsewhere.
fn is_start_of(logged: &Run, record: &Run) -> bool {
    let Ended::Unproven(gap) = &logged.ended else { return false };
    record.ended != Ended::Whole
        || !gap.broke_off
        || logged.scope.planned == Some(record.tests.counts.total())
}

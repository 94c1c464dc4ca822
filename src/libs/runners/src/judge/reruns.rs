//! `pytest || pytest --lf`: a recorded test that failed is flaky if that very test passed later.

use std::collections::HashSet;

use ci_guards_core::Sorting;

use crate::run::Run;
use crate::test::Outcome;

pub(super) fn clear_failures(runs: &mut [Run]) {
    let start = |run: &Run| run.span.map_or(f64::MIN, |span| span.start);
    runs.order_by(|a, b| start(a).total_cmp(&start(b)));
    for at in 1..runs.len() {
        let (before, [later, ..]) = runs.split_at_mut(at) else { continue };
        for earlier in before.iter_mut().filter(|run| run.tests.counts.failed > 0) {
            if follows(later, earlier) {
                take_over(later, earlier);
            }
        }
    }
}

fn follows(later: &Run, earlier: &Run) -> bool {
    later.span.zip(earlier.span).is_some_and(|(later, earlier)| later.start >= earlier.end)
        && later.rank == earlier.rank
        && later.scope.root == earlier.scope.root
        && (later.scope.is_rerun || later.scope.variant == earlier.scope.variant)
}

/// A test that both runs have counts once, in the later run. But a skip clears no failure.
fn take_over(later: &mut Run, earlier: &mut Run) {
    let failed: HashSet<_> = earlier.tests.failed().map(|test| test.name.clone()).collect();
    if !later.tests.named.iter().any(|test| failed.contains(&test.name)) {
        return;
    }
    let has_run = |outcome: &Outcome| outcome.is_pass() || outcome.counts().failed > 0;
    later.tests.retain(|test| has_run(&test.outcome) || !failed.contains(&test.name));
    for test in later.tests.named.iter_mut() {
        if test.outcome == Outcome::Passed && failed.contains(&test.name) {
            test.outcome = Outcome::Flaky;
            later.tests.counts.flaky += 1;
        }
    }
    let again: HashSet<_> = later.tests.named.iter().map(|test| &test.name).collect();
    earlier.tests.retain(|test| !again.contains(&test.name));
}

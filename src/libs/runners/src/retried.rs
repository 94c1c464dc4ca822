//! A retry clears a failure only if that very test passes in it.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use ci_guards_core::text::excerpt;

use crate::judge::Account;
use crate::run::{Gap, Run};
use crate::test::{Counts, Outcome, Test, Tests};

/// What the earlier attempts of one command leave to be shown.
#[derive(Debug, Default)]
pub struct Retried {
    /// The tests that failed or never finished, and have not passed since.
    owed: BTreeMap<String, Outcome>,
    flaky: BTreeSet<String>,
    /// The latest attempt with a failure: its counts, and those of the tests that it did not name.
    last_failure: Option<(Counts, Counts)>,
}

impl Retried {
    /// Call it with each attempt's account, in order. It amends one that has no failure of its own.
    pub fn settle(&mut self, account: &mut Account) {
        let mut unnamed = Counts::default();
        account.runs.iter().for_each(|run| unnamed.add(run.tests.unnamed()));
        let (counts, mut seen) = (account.tally.counts, HashMap::<_, Counts>::new());
        for test in named(account).filter(|test| self.owed.contains_key(&test.name)) {
            seen.entry(test.name.clone()).or_default().add(test.outcome.counts());
        }
        for (name, _) in seen.iter().filter(|(_, seen)| seen.passed > 0 && seen.failed == 0) {
            self.owed.remove(name);
            self.flaky.insert(name.clone());
        }
        if counts.failed > 0 || account.gap.is_some() || !account.found {
            let has_failed = |test: &&Test| test.fault().is_some() && counts.failed > 0;
            for test in named(account)
                .filter(|test| has_failed(test) || test.outcome == Outcome::Unfinished)
            {
                self.flaky.remove(&test.name);
                self.owed.insert(test.name.clone(), test.outcome.clone());
            }
            self.last_failure =
                (counts.failed > 0).then_some((counts, unnamed)).or(self.last_failure);
            return;
        }

        // A log names few passes. It shows them if more tests passed, and none more skipped unnamed.
        let (before, unnamed_before) = self.last_failure.unwrap_or_default();
        let is_rerun = account.runs.iter().any(|run| run.scope.is_rerun);
        let is_shown = (counts.passed > before.passed || is_rerun && counts.passed > 0)
            && unnamed.skipped <= unnamed_before.skipped;
        let (mut standing, mut unknown) = (Tests::default(), None);
        for (name, outcome) in &self.owed {
            let test = Test::new(name, outcome.clone());
            // A file that did not load, or a whole suite, has no result of its own.
            let is_test =
                !name.starts_with('(') && test.fault().is_none_or(|fault| !fault.did_not_load);
            match seen.contains_key(name) {
                false if !is_test && counts.ran() > 0 || is_shown && unnamed.passed > 0 => {
                    self.flaky.insert(test.name);
                }
                true if test.fault().is_some() => standing.push(not_passed(test)),
                _ => unknown = unknown.or(Some(excerpt(name, 200))),
            }
        }
        if unnamed_before.failed > 0 && !is_shown {
            unknown = unknown.or(Some("a test".to_owned()));
        }
        if let Some(name) = unknown {
            let what =
                format!("{name} did not pass at first, and the retry does not show that it passed");
            account.gap = Some(Gap::new(what, "check whether the retry skipped it or left it out"));
        }
        for run in &mut account.runs {
            run.tests.retain(|test| !standing.named.iter().any(|failed| failed.name == test.name));
        }
        account.runs.push(Run { tests: standing, ..Run::default() });
        account.count();

        let tally = &mut account.tally;
        let new: Vec<_> =
            self.flaky.iter().filter(|name| !tally.flaky_tests.contains(name)).collect();
        tally.counts.flaky =
            tally.counts.flaky.saturating_add(new.len() as u64).min(tally.counts.passed);
        new.into_iter().for_each(|name| tally.name_flaky(name));
    }
}

fn named(account: &Account) -> impl Iterator<Item = &Test> {
    account.runs.iter().flat_map(|run| &run.tests.named)
}

fn not_passed(mut test: Test) -> Test {
    if let Outcome::Failed(fault) = &mut test.outcome {
        fault.message.push_str("\n(The retry skipped this test.)");
    }
    test
}

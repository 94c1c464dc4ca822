//! The last outcome of each test.

use std::collections::BTreeMap;
use std::time::Duration;

use ci_guards_core::{State, Verdict};
use ci_guards_diagnose::Reason;
use ci_guards_runners::Tally;

use crate::outcome::ProcessOutcome;
use crate::quarantine::Excused;
use crate::verdict::{failed, in_words, no_tests, passed};

/// The most tracebacks that are kept, and their size together. The counts have no limit.
const MOST_FAILURES: usize = 1000;
const MOST_TEXT_BYTES: usize = 32 << 20;

#[derive(Debug, Clone, Copy, PartialEq)]
pub(super) enum Standing {
    /// It is another shard's.
    Foreign,
    Due,
    /// There is no time for a test that `--resume` took over.
    Ended {
        took: Option<Duration>,
        has_failed: bool,
    },
}

#[derive(Default)]
pub(super) struct Ledger {
    pub(super) standings: Vec<Standing>,
    pub(super) due: usize,
    pub(super) failed: u64,
    /// By id, each with its traceback.
    pub(super) failures: BTreeMap<usize, (ProcessOutcome, String)>,
    text_bytes: usize,
    /// Of all but `failures`.
    others: Tally,
    pub(super) quarantined: Vec<Excused>,
    /// By id, if pytest writes a report.
    pub(super) cases: BTreeMap<usize, String>,
}

impl Ledger {
    pub(super) fn new(is_own: &[bool]) -> Self {
        let standing = |is_own: &bool| if *is_own { Standing::Due } else { Standing::Foreign };
        let due = is_own.iter().filter(|is_own| **is_own).count();
        Self { standings: is_own.iter().map(standing).collect(), due, ..Self::default() }
    }

    /// `text` is the traceback of a test that failed, even if it is in quarantine.
    pub(super) fn enter(
        &mut self,
        id: usize,
        mut outcome: ProcessOutcome,
        took: Option<Duration>,
        text: Option<String>,
    ) {
        self.standings[id] = Standing::Ended { took, has_failed: text.is_some() };
        self.due -= 1;
        self.quarantined.append(&mut outcome.quarantined);
        self.failed += u64::from(outcome.verdict.state != State::Ok);
        match text.filter(|_| self.failures.len() < MOST_FAILURES) {
            Some(text) => {
                self.text_bytes += text.len();
                let has_room = self.text_bytes <= MOST_TEXT_BYTES;
                let text = if has_room { text } else { outcome.verdict.message.clone() };
                self.failures.insert(id, (outcome, text));
            }
            None => outcome.tally.iter().for_each(|tally| self.others.merge(tally)),
        }
    }

    pub(super) fn ids(&self, is_wanted: impl Fn(Standing) -> bool) -> Vec<usize> {
        (0..self.standings.len()).filter(|id| is_wanted(self.standings[*id])).collect()
    }

    pub(super) fn tally(&self) -> Tally {
        let mut all = Tally::default();
        let failures = self.failures.values().filter_map(|(outcome, _)| outcome.tally.as_ref());
        failures.chain([&self.others]).for_each(|tally| all.merge(tally));
        all
    }

    /// Failures that all have one reason give it to the suite.
    pub(super) fn verdict(&self, tally: &Tally) -> Verdict {
        let counts = tally.counts;
        if self.failed == 0 {
            return match counts.skipped {
                _ if counts.ran() > 0 => passed(Some(counts)),
                0 => no_tests("no test ran: nothing was collected"),
                skipped => no_tests(format!("no test ran: {skipped} skipped")),
            };
        }
        let verdicts = self.failures.values().map(|(outcome, _)| &outcome.verdict);
        let mut red = verdicts.filter(|verdict| verdict.state != State::Ok);
        let first = red.next().filter(|first| red.all(|other| other.reason == first.reason));
        let verdict = first.cloned().unwrap_or_else(|| failed(Reason::TestsFailed, ""));
        Verdict { message: in_words(counts), ..verdict }
    }
}

//! GoogleTest. Its result takes several lines, between which other ranks may print theirs.

use std::sync::LazyLock;

use ci_guards_ci::Place;
use ci_guards_diagnose::Needles;

use super::ledger::{Closing, Found, Kin, MOST_NAMES};
use super::line::{Line, tests};
use super::runner::Runner;
use crate::evidence::{Counts, leading_place};

pub(super) const BETWEEN_RUNS: &[&str] =
    &["====", "[  PASSED", "[  SKIPPED", "FAIL", ": Skipped", ": Failure"];
static IN_RUN: LazyLock<Needles> =
    LazyLock::new(|| Needles::new(&[BETWEEN_RUNS, &["[ RUN ", " failed"]].concat()));
const TAGS: [&str; 5] =
    ["[==========] ", "[ RUN      ] ", "[  PASSED  ] ", "[  SKIPPED ] ", "[  FAILED  ] "];

#[derive(Default)]
pub(super) struct GoogleTest {
    /// How many tests each open run has.
    open: Vec<u64>,
    /// The runs whose closing lines are being printed.
    ended: Vec<Ended>,
    saw_failure: bool,
    place: Option<Place>,
    expects_skip_reason: bool,
}

struct Ended {
    ran: u64,
    passed: Option<u64>,
    skipped: u64,
    closing: Closing,
}

impl Ended {
    fn unexplained(&self) -> u64 {
        self.ran.saturating_sub(self.passed.unwrap_or(0)).saturating_sub(self.skipped)
    }
}

impl Runner for GoogleTest {
    fn read(&mut self, line: &Line, found: &mut Found) {
        let tagged = TAGS
            .iter()
            .find_map(|tag| Some((tag.trim_matches(['[', ']', ' ']), line.text.split_once(tag)?)));
        // GoogleTest does not end a test's unfinished line. Outside a run, only its own lines count.
        let tagged = tagged.filter(|(_, (before, _))| before.is_empty() || self.is_open());
        if std::mem::take(&mut self.expects_skip_reason) && tagged.is_none() {
            return found.evidence.tally.explain_skips(line.text, 1);
        }
        match tagged.map(|(tag, (_, rest))| (tag, rest)) {
            Some(("==========", rest)) => self.read_banner(rest, line, found),
            Some(("PASSED", rest)) => {
                if let Some((ended, count)) = self.best_fit(rest, |ended| ended.passed.is_none()) {
                    ended.passed = Some(count);
                }
            }
            Some(("SKIPPED", rest)) => {
                if let Some((ended, count)) = self.best_fit(rest, |ended| ended.passed.is_some()) {
                    ended.skipped = ended.skipped.saturating_add(count);
                }
            }
            _ if self.open.len() > 1 && found.ranks == Some(1) => {}
            Some(("RUN", name)) => found.saw_test(name),
            // The list at the end repeats the names, without times.
            Some((_, rest)) if rest.ends_with(" ms)") => {
                (self.saw_failure, found.shows_failure) = (true, true);
                let name = rest.rsplit_once(" (").map_or(rest, |(name, _)| name);
                found.named.name_failure(name, self.place.take(), "");
            }
            Some(_) => self.saw_failure |= !self.ended.is_empty() && found.ranks != Some(1),
            None if line.text.ends_with(": Skipped") => {
                (self.expects_skip_reason, found.follow) = (true, 1)
            }
            None if line.text.ends_with(": Failure") => {
                self.place = self.place.take().or_else(|| Some(leading_place(line.text)?.0));
            }
            None => {}
        }
    }

    fn open_run(&self) -> Option<&'static Needles> {
        (!self.open.is_empty()).then(|| &*IN_RUN)
    }

    fn finish(&mut self, found: &mut Found) {
        self.commit(found);
        if self.is_open() {
            found.never_closed("GoogleTest");
        }
    }
}

impl GoogleTest {
    fn read_banner(&mut self, text: &str, line: &Line, found: &mut Found) {
        if let Some((size, _)) = text.strip_prefix("Running ").and_then(tests) {
            // Tests that a run has not accounted for may be skips that it has yet to list.
            let is_settled = |ended: &Ended| {
                ended.passed.is_some() && (self.saw_failure || ended.unexplained() == 0)
            };
            if self.open.is_empty() && self.ended.iter().all(is_settled) {
                self.commit(found);
            }
            self.open.extend((self.open.len() < MOST_NAMES).then_some(size));
        } else if let Some((ran, _)) = tests(text).filter(|(_, rest)| rest.contains(" ran.")) {
            // --gtest_brief prints no opening line.
            let at =
                self.open.iter().rposition(|size| *size == ran).or(self.open.len().checked_sub(1));
            let is_peer = at.is_some_and(|at| at + 1 < self.open.len());
            at.into_iter().for_each(|at| _ = self.open.remove(at));
            let is_peer = is_peer || line.is_tagged() || self.open.contains(&ran);
            let kin = self
                .is_open()
                .then(|| found.settle(if is_peer { Kin::Peer } else { Kin::Unknown }));
            if self.ended.len() == MOST_NAMES {
                self.commit(found);
            }
            let closing = Closing { kin, ..Closing::new(None, line) };
            self.ended.push(Ended { ran, passed: None, skipped: 0, closing });
        }
    }

    /// The count in `text`, and the run that it explains best.
    fn best_fit(&mut self, text: &str, is_due: fn(&Ended) -> bool) -> Option<(&mut Ended, u64)> {
        let (count, _) = tests(text)?;
        let due = self.ended.iter_mut().rev().filter(|ended| is_due(ended));
        Some((
            due.min_by_key(|ended| {
                (ended.unexplained() < count, ended.unexplained().abs_diff(count))
            })?,
            count,
        ))
    }

    fn commit(&mut self, found: &mut Found) {
        let mut owes_failure = std::mem::take(&mut self.saw_failure)
            && self.ended.iter().all(|ended| ended.unexplained() == 0);
        for ended in std::mem::take(&mut self.ended) {
            let Some(passed) = ended.passed else { return found.never_closed("GoogleTest") };
            let failed = ended.unexplained().max(std::mem::take(&mut owes_failure).into());
            found.close_run(
                Counts { passed, failed, skipped: ended.skipped, flaky: 0 },
                ended.closing,
            );
        }
    }
}

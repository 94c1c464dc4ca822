//! GoogleTest. Its result takes several lines, between which other ranks may print theirs.

use std::sync::LazyLock;

use ci_guards_ci::Place;
use ci_guards_diagnose::Needles;

use super::ledger::{Closing, Found, Kin, MOST_NAMES, Named, Told, extend_message};
use super::line::{Line, tests};
use super::reader::{Format, Reader, Watch};
use crate::places::leading_place;
use crate::run::Runner;
use crate::test::{Counts, Outcome};

const GTEST: Runner = Runner { name: "GoogleTest", no_tests_code: None, failure_code: Some(1) };

pub(super) const FORMAT: Format = Format {
    runner: GTEST,
    words: &["====", "[  PASSED", "SKIP", "FAIL", ": Skipped", ": Failure"],
    wider_words: &["[ RUN "],
    closes_failed_run: |text| {
        text.starts_with("[  FAILED  ] ") && text.ends_with(", listed below:")
    },
    reader: || Box::<GoogleTest>::default(),
};
static IN_RUN: LazyLock<Needles> =
    LazyLock::new(|| Needles::new(&[FORMAT.words, FORMAT.wider_words, &[" failed"]].concat()));
const TAGS: [&str; 7] = [
    "[==========] ",
    "[ RUN      ] ",
    "[  PASSED  ] ",
    "[  SKIPPED ] ",
    "[  FAILED  ] ",
    "[----------] ",
    "[       OK ] ",
];

#[derive(Default)]
struct GoogleTest {
    /// How many tests each open run has.
    open: Vec<u64>,
    /// The runs whose closing lines are being printed.
    ended: Vec<Ended>,
    /// How many tests these runs have started. `--gtest_brief` does not show it.
    started: u64,
    saw_failure: bool,
    prints_times: bool,
    named: Named,
    /// The current test's first failure, and the reason of the latest skip.
    failure: Option<(Option<Place>, String)>,
    skip: Option<String>,
    reading: Reading,
}

/// What the next line belongs to.
#[derive(Default, Clone, Copy)]
enum Reading {
    #[default]
    Nothing,
    Failure,
    Skip,
}

struct Ended {
    ran: u64,
    passed: Option<u64>,
    skipped: u64,
    /// The reason of a skip that may have been in the global set-up.
    global_skip: Option<String>,
    closing: Closing,
}

impl Ended {
    fn unexplained(&self) -> u64 {
        self.ran.saturating_sub(self.passed.unwrap_or(0)).saturating_sub(self.skipped)
    }
}

impl Reader for GoogleTest {
    fn read(&mut self, line: &Line, found: &mut Found) {
        let tagged = TAGS
            .iter()
            .find_map(|tag| Some((tag.trim_matches(['[', ']', ' ']), line.text.split_once(tag)?)));
        // GoogleTest does not end a test's unfinished line. Outside a run, only its own lines count.
        let tagged = tagged.filter(|(_, (before, _))| before.is_empty() || !self.open.is_empty());
        let reading = std::mem::take(&mut self.reading);
        let Some((tag, (_, rest))) = tagged else {
            return self.read_text(line.text, reading, found);
        };
        // The lists at the end repeat the names, without times.
        self.prints_times |= rest.ends_with(" ms total)");
        let is_untimed_result =
            !self.prints_times && self.ended.is_empty() && tests(rest).is_none();
        let is_result = rest.ends_with(" ms)") || is_untimed_result;
        let name = || rest.split([',', ' ']).next().unwrap_or(rest);
        match tag {
            "==========" => self.read_banner(rest, line, found),
            "PASSED" => {
                if let Some((ended, count)) = self.best_fit(rest, |ended| ended.passed.is_none()) {
                    ended.passed = Some(count);
                }
            }
            "SKIPPED" if !is_result => {
                if let Some((ended, count)) = self.best_fit(rest, |ended| ended.passed.is_some()) {
                    ended.skipped = ended.skipped.saturating_add(count);
                }
            }
            _ if self.open.len() > 1 && found.ranks == Some(1) => {}
            "RUN" => {
                self.started += 1;
                found.saw_test(rest);
            }
            "SKIPPED" => {
                self.named.add(name(), Outcome::Skipped(self.skip.take().unwrap_or_default()))
            }
            "FAILED" if is_result => {
                (self.saw_failure, found.shows_failure) = (true, true);
                let (place, message) = self.failure.take().unwrap_or_default();
                self.named.fail(name(), place, &message);
            }
            "FAILED" => self.saw_failure |= !self.ended.is_empty() && found.ranks != Some(1),
            _ => {}
        }
    }

    fn watch(&self) -> Watch {
        if self.open.is_empty() { Watch::Idle } else { Watch::Owns(&IN_RUN) }
    }

    fn finish(&mut self, found: &mut Found, _: &Told) {
        self.commit(found);
        if !self.open.is_empty() {
            found.never_closed(GTEST, &mut self.named);
        }
    }
}

impl GoogleTest {
    fn read_text(&mut self, text: &str, reading: Reading, found: &mut Found) {
        if text.ends_with(": Skipped") {
            // A test that skips in its suite's set-up has no reason of its own.
            if let Some(reason) = self.skip.take_if(|_| self.open.is_empty()) {
                self.named.explain_skips(&reason, 1);
            }
            self.reading = if self.skip.is_none() { Reading::Skip } else { Reading::Nothing };
            self.skip.get_or_insert_default();
            found.read_next_line();
        } else if text.ends_with(": Failure") {
            if self.failure.is_none() {
                self.failure = Some((leading_place(text).map(|(place, _)| place), String::new()));
                self.reading = Reading::Failure;
                found.read_next_line();
            }
        } else if let (Reading::Failure, Some((_, message)), _)
        | (Reading::Skip, _, Some(message)) = (reading, &mut self.failure, &mut self.skip)
        {
            extend_message(message, text, found);
            self.reading = reading;
        }
    }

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
            let kin = (!self.open.is_empty())
                .then(|| found.settle(if is_peer { Kin::Peer } else { Kin::Unknown }));
            if self.ended.len() == MOST_NAMES {
                self.commit(found);
            }
            // Ranks skip together, so the reason stays for those that are still open.
            let skip = if self.open.is_empty() { self.skip.take() } else { self.skip.clone() };
            let closing = Closing { kin, ..Closing::new(GTEST, line).under("") };
            let mut ended = Ended { ran, passed: None, skipped: 0, global_skip: None, closing };
            match skip {
                Some(reason) if at.is_some() || is_said_twice(&reason) => {
                    ended.global_skip = Some(reason)
                }
                Some(reason) => self.named.explain_skips(&reason, 1),
                None => {}
            }
            self.ended.push(ended);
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
        if let Some((place, message)) = self.failure.take().filter(|_| owes_failure) {
            self.named.fail("(outside a test)", place, &message);
        }
        let all = self.ended.iter().map(|ended| ended.ran).fold(0, u64::saturating_add);
        let mut unstarted = all.saturating_sub(std::mem::take(&mut self.started));
        for ended in std::mem::take(&mut self.ended) {
            let Some(passed) = ended.passed else {
                return found.never_closed(GTEST, &mut self.named);
            };
            let failed = ended.unexplained().max(std::mem::take(&mut owes_failure).into());
            let mut counts = Counts::new(passed, failed, ended.skipped);
            // After a skip in the global set-up, it starts no test and calls them all passed.
            if let Some(reason) =
                ended.global_skip.filter(|_| passed == ended.ran && passed <= unstarted)
            {
                (counts.passed, counts.skipped, unstarted) = (0, passed, unstarted - passed);
                self.named.explain_skips(&reason, passed);
            }
            found.close_run(counts, &mut self.named, ended.closing);
        }
    }
}

/// The reason of a skip in the global set-up is printed twice, and that of a test's once.
fn is_said_twice(reason: &str) -> bool {
    let mut lines = reason.lines().map(str::trim);
    lines.next().is_none_or(|first| lines.any(|line| line == first))
}

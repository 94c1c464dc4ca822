//! Reads test runners' closing lines from a stream of output, and keeps what can explain a failure.

mod ctest;
mod go;
mod gtest;
mod kept;
mod ledger;
mod libtest;
mod line;
mod nextest;
mod pytest;
mod readers;
mod runner;
mod unittest;

use std::time::Duration;

use ci_guards_core::text::excerpt;
use ci_guards_diagnose::Lines;

use super::{Counts, no_tests};
use crate::observed::Observed;
use crate::patterns::Matches;
use crate::plan;
use kept::Kept;
use ledger::Found;
use line::{plain, unprefixed};
use readers::Readers;

/// The reader of one stream.
pub(crate) struct Console<'a> {
    sought: &'a plan::Evidence,
    lines: Lines,
    readers: Readers,
    kept: Kept,
    matches: Matches,
    latest: Duration,
}

impl<'a> Console<'a> {
    pub(crate) fn new(sought: &'a plan::Evidence) -> Self {
        let (lines, kept, matches, latest) = Default::default();
        Self { sought, lines, readers: Readers::new(sought.ranks), kept, matches, latest }
    }

    /// `at` is the time since the command started.
    pub(crate) fn push(&mut self, chunk: &[u8], at: Duration) {
        self.latest = at;
        self.lines.push(chunk, |text, fresh| {
            self.matches.search(&self.sought.patterns, text, fresh);
            // A command that is not a test run needs no evidence, so its output is kept but not
            // parsed.
            if !self.sought.no_tests {
                self.readers.search(text, fresh, at.as_secs_f64());
            }
            self.readers.note_pytests_last(&text[fresh..]);
            let shows_failure = std::mem::take(&mut self.readers.found.shows_failure);
            self.kept.push(&text[fresh..], at.as_secs_f64(), shows_failure);
        });
    }

    /// The test or file that the output last named. A running test's line is not finished yet.
    pub(crate) fn last_test(&self) -> Option<String> {
        let tail = self.lines.tail();
        let (_, unfinished) = unprefixed(&tail[Lines::around(tail, tail.len())]);
        let running = pytest::test_in_progress(&unfinished)
            .or_else(|| libtest::test_line(&unfinished).map(|(name, _)| name));
        Some(running.unwrap_or(&self.readers.found.last_test).to_owned())
            .filter(|name| !name.is_empty())
    }

    /// Ends an unfinished line, and returns the last lines.
    fn end(&mut self) -> String {
        let tail = plain(self.lines.tail()).into_owned();
        let mut last: Vec<_> =
            tail.lines().rev().filter(|line| !line.trim().is_empty()).take(5).collect();
        last.reverse();
        if !self.lines.tail().is_empty() {
            self.push(b"\n", self.latest);
        }
        last.iter().map(|line| excerpt(line, 300) + "\n").collect()
    }
}

/// Puts together what stdout and stderr showed.
pub(crate) fn transcript(mut consoles: [Console; 2]) -> Observed {
    let last_test = consoles.iter().find_map(Console::last_test);
    let last_lines = consoles.each_mut().map(Console::end).concat();
    let [out, err] = consoles;
    let mut matches = out.matches;
    matches.merge(err.matches);
    let kept_output = kept::in_order([out.kept, err.kept]);

    let (out, err, mut whole) = (out.readers.finish(), err.readers.finish(), Found::default());
    for (own, other) in [(&out, &err), (&err, &out)] {
        whole.evidence.merge(own.evidence.clone());
        // With --no-capture, nextest's children print libtest's lines on the other stream.
        let lone =
            own.lone_rust_tests.iter().filter(|(name, _)| !other.nextest_started.contains(*name));
        lone.flat_map(|(_, runs)| runs).for_each(|counts| whole.evidence.add_run(*counts, None));
        match (own.ctest_open, other.ctest_had_none) {
            (true, true) => whole.evidence.add_run(Counts::default(), Some(no_tests::CTEST)),
            (true, false) => whole.never_closed("ctest"),
            _ => {}
        }
    }
    let console = whole.evidence;
    Observed { console, matches, kept_output, last_test, last_lines, ..Observed::default() }
}

#[cfg(test)]
mod tests;

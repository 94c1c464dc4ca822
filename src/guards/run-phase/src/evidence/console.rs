//! Searches a stream of output for test runs and the user's patterns, and keeps what can explain a failure.

use std::time::Duration;

use ci_guards_core::text::excerpt;
use ci_guards_runners::Log;

use super::kept::{self, Kept};
use crate::observed::Observed;
use crate::patterns::Matches;
use crate::plan;

/// The reader of one stream.
pub(crate) struct Console<'a> {
    sought: &'a plan::Evidence,
    log: Log,
    kept: Kept,
    matches: Matches,
    latest: Duration,
}

impl<'a> Console<'a> {
    pub(crate) fn new(sought: &'a plan::Evidence) -> Self {
        let (kept, matches, latest) = Default::default();
        Self { sought, log: Log::new(sought.ranks, !sought.no_tests), kept, matches, latest }
    }

    /// `at` is the time since the command started.
    pub(crate) fn push(&mut self, chunk: &[u8], at: Duration) {
        self.latest = at;
        self.log.push(chunk, |text, fresh, shows_failure| {
            self.matches.search(&self.sought.patterns, text, fresh);
            self.kept.push(&text[fresh..], at.as_secs_f64(), shows_failure);
        });
    }

    pub(crate) fn last_test(&self) -> Option<String> {
        self.log.last_test()
    }

    /// Ends an unfinished line, and returns the last lines.
    fn end(&mut self) -> String {
        let tail = self.log.tail();
        let mut last: Vec<_> =
            tail.lines().rev().filter(|line| !line.trim().is_empty()).take(5).collect();
        last.reverse();
        if !tail.ends_with('\n') {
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
    let console = Log::finish([out.log, err.log]);
    Observed { console, matches, kept_output, last_test, last_lines, ..Observed::default() }
}

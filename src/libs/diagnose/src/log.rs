//! Reads a log in order, and keeps the errors of failed tests apart from the rest.

use std::collections::HashMap;

use ci_guards_core::text::{cut_after, cut_before};

use crate::prefix::Prefixed;
use crate::ranking::{Finding, Ranking};
use crate::runners::{self, Mark};
use crate::stream::{Read, Stream};
use crate::table::Weight;
use crate::{frames, line};

/// Of a longer line, the start and the end are read.
const LONGEST_LINE: usize = 4000;
const MOST_RANKS: usize = 10_000;

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
enum Part {
    #[default]
    Outside,
    FailedTest,
    /// Source code, but for the lines that name an exception.
    PytestTraceback,
    PytestCaptured,
    /// Nothing here is about a failure.
    PytestOther,
}

#[derive(Debug, Default)]
pub(crate) struct Log {
    streams: HashMap<String, Stream>,
    part: Part,
    /// The errors since the last boundary between tests.
    current: Ranking,
    captured: Ranking,
    /// The most telling error of a failed test: with its traceback or output, from a report that has
    /// only its message, and from the short summary. The fuller account is believed.
    of_test: Option<Finding>,
    reported: Option<Finding>,
    brief: Option<Finding>,
    is_test_in_log: bool,
    /// The rest of pytest's present `E` lines belongs to a failed assertion.
    is_quoting: bool,
    /// The rank of the last line in pytest's traceback.
    rank: Option<String>,
    is_mocked: bool,
    verdict: Ranking,
    pub(crate) tests_failed: bool,
    /// The last line with which a runner reported a failed test.
    pub(crate) failed_run: Option<String>,
    pub(crate) not_loaded: Option<String>,
}

impl Log {
    pub(crate) fn read(&mut self, log: &str) {
        for line in log.trim_start_matches('\u{feff}').split(['\n', '\r']) {
            let line = shortened(&anstream::adapter::strip_str(line).to_string());
            let Prefixed { rank, text } = Prefixed::new(&line);
            match runners::mark(text.trim_end()) {
                Some(mark) => self.follow(mark, text, &rank),
                None if text.trim().is_empty() => {}
                None => self.read_line(text.trim_end(), &rank),
            }
        }
    }

    /// Reads a failed test's error that came from elsewhere, such as a report.
    pub(crate) fn read_test_error(&mut self, error: &str) {
        self.enter(Part::Outside);
        match Self::error_in(error) {
            Some(found) if found.has_frames => keep_most_telling(&mut self.of_test, Some(found)),
            found => keep_most_telling(&mut self.reported, found),
        }
        self.tests_failed = true;
    }

    /// The error in one test's message, with or without its traceback.
    fn error_in(message: &str) -> Option<Finding> {
        let is_pytests = message.lines().any(|line| line.starts_with("E   "));
        let part = if is_pytests { Part::PytestTraceback } else { Part::FailedTest };
        let mut log = Self { part, ..Self::default() };
        // What follows a failed assertion's first line is what it compared.
        let is_quote = !is_pytests && is_assertion(message);
        log.read(if is_quote { message.lines().next()? } else { message });
        log.finding()
    }

    pub(crate) fn finding(&mut self) -> Option<Finding> {
        let outside = self.current.best.clone();
        self.enter(Part::Outside);
        let mut of_test = self.of_test.take();
        if !self.is_test_in_log {
            keep_most_telling(&mut of_test, self.reported.take());
        }
        if of_test.as_ref().is_none_or(|found| !found.has_frames) && !self.is_test_in_log {
            keep_most_telling(&mut of_test, self.brief.take());
        }
        self.verdict.best.take().or(if self.tests_failed { of_test } else { outside })
    }

    fn read_line(&mut self, text: &str, rank: &str) {
        self.is_quoting = false;
        let is_code = match self.part {
            Part::PytestOther => true,
            Part::PytestTraceback => {
                text.starts_with([' ', '>']) || line::exception(text).is_none()
            }
            _ => false,
        };
        self.is_mocked |= self.part == Part::PytestTraceback && frames::is_raised_in_mock(text);
        if is_code && self.part == Part::PytestTraceback && !self.is_schedulers(text) {
            let stream = self.stream(rank);
            if !stream.follows_traceback(text) {
                stream.read_code(text);
                self.is_mocked |= stream.is_mocked();
                self.rank = Some(rank.to_owned());
                return;
            }
        }
        match self.stream(rank).read(text, rank) {
            Read::Error(finding)
                if finding.weight == Weight::Verdict && self.is_schedulers(text) =>
            {
                self.verdict.add(finding);
            }
            _ if is_code => {}
            Read::Error(finding) => {
                // A job that was requeued goes on in the same log, and may fail in another way.
                if self.verdict.is_outranked_by(&finding) {
                    self.verdict = Ranking::default();
                }
                self.ranking().add(finding);
            }
            Read::Other(kind) => {
                self.verdict.pass(kind, rank);
                self.ranking().pass(kind, rank);
            }
        }
    }

    /// No line of an exception's message shows that the program went on.
    fn read_error_line(&mut self, text: &str, rank: &str) {
        if self.is_quoting {
            return;
        }
        self.is_quoting = is_assertion(text);
        self.stream(rank).raise();
        self.is_mocked |= self.stream(rank).is_mocked();
        self.rank = Some(rank.to_owned());
        match self.stream(rank).read(text, rank) {
            Read::Error(finding) => self.ranking().add(finding),
            Read::Other(_) => {}
        }
    }

    /// Slurm may cut into any part of the log, but a test may also quote it.
    fn is_schedulers(&self, text: &str) -> bool {
        self.part == Part::Outside || text.starts_with("slurmstepd") || text.starts_with("srun: ")
    }

    fn stream(&mut self, rank: &str) -> &mut Stream {
        if self.streams.len() > MOST_RANKS {
            self.streams.clear();
        }
        let stream = self.streams.entry(rank.to_owned()).or_default();
        stream.is_in_test = self.part != Part::Outside;
        stream
    }

    fn ranking(&mut self) -> &mut Ranking {
        if self.part == Part::PytestCaptured { &mut self.captured } else { &mut self.current }
    }

    fn follow(&mut self, mark: Mark, text: &str, rank: &str) {
        match (mark, self.part) {
            (Mark::PytestBrief(message), _) => {
                self.failed_run = Some(text.trim().to_owned());
                // A log that starts inside a traceback has the exception just above the test's name.
                if message.is_empty() && self.part == Part::Outside {
                    keep_most_telling(
                        &mut self.brief,
                        self.current.best.take().filter(|error| error.is_exception),
                    );
                }
                self.tests_failed = true;
                keep_most_telling(&mut self.brief, Self::error_in(message));
            }
            (Mark::PytestOther, _) => self.enter(Part::PytestOther),
            (Mark::PytestFailures, _) => self.enter(Part::PytestTraceback),
            (Mark::Boundary, _) => self.enter(Part::Outside),
            (Mark::RunFailed, _) => {
                self.enter(Part::Outside);
                (self.tests_failed, self.failed_run) = (true, Some(text.trim().to_owned()));
            }
            (_, Part::PytestOther)
            | (Mark::PytestHeading | Mark::PytestCaptured, Part::Outside) => {}
            (Mark::PytestHeading, _) => self.enter(Part::PytestTraceback),
            (Mark::PytestCaptured, _) => self.part = Part::PytestCaptured,
            // unittest prints a lone `E` too.
            (Mark::PytestError(""), _) => {}
            (Mark::PytestError(error), part) => {
                // Another rank's summary may have come between a heading and its error.
                if part == Part::Outside {
                    self.enter(Part::PytestTraceback);
                }
                self.read_error_line(error, rank);
            }
            (Mark::Failed, _) => {
                (self.part, self.failed_run) = (Part::FailedTest, Some(text.trim().to_owned()));
            }
            (Mark::FailureOutput, _) => self.enter(Part::FailedTest),
            (Mark::NotLoaded, _) => {
                self.enter(Part::FailedTest);
                self.not_loaded = Some(text.trim().to_owned());
            }
        }
    }

    /// Ends the present test's part of the log.
    fn enter(&mut self, next: Part) {
        let (error, captured) =
            (std::mem::take(&mut self.current), std::mem::take(&mut self.captured));
        let (part, is_mocked) =
            (std::mem::replace(&mut self.part, next), std::mem::take(&mut self.is_mocked));
        self.is_quoting = false;
        let traced = self.rank.take().and_then(|rank| self.streams.remove(&rank));
        let has_frames = traced.is_some_and(|stream| stream.has_frames());
        if matches!(part, Part::Outside | Part::PytestOther) {
            return;
        }
        self.tests_failed = true;
        // If an error only says that a child process failed, the child's error is used.
        let defers = error.best.as_ref().is_some_and(|error| error.weight == Weight::Echo);
        let Some(mut found) = captured.best.filter(|_| defers).or(error.best) else { return };
        found.has_frames |= has_frames;
        if is_mocked {
            found.clear_host();
        }
        self.is_test_in_log = true;
        keep_most_telling(&mut self.of_test, Some(found));
    }
}

fn is_assertion(text: &str) -> bool {
    // bats starts with the command that failed.
    let command = text.strip_prefix('`').and_then(|rest| rest.lines().next()).unwrap_or("");
    ["assert ", "AssertionError", "Failed: DID NOT"].iter().any(|start| text.starts_with(start))
        || command.contains(" ]")
        || command.starts_with("assert")
}

/// The first failed test's error, unless a later one is a fault of the host or the GPU.
fn keep_most_telling(kept: &mut Option<Finding>, new: Option<Finding>) {
    let is_better = |kept: &Finding, new: &Finding| {
        new.weight > Weight::Echo
            && (kept.weight == Weight::Echo || new.blames_host() && !kept.blames_host())
    };
    if let Some(new) = new.filter(|new| kept.as_ref().is_none_or(|kept| is_better(kept, new))) {
        *kept = Some(new);
    }
}

fn shortened(line: &str) -> String {
    let half = LONGEST_LINE / 2;
    match (line.char_indices().nth(half), line.char_indices().nth_back(half)) {
        (Some((head, _)), Some((tail, _))) if head < tail => {
            format!("{} … {}", &line[..cut_before(line, head)], &line[cut_after(line, tail)..])
        }
        _ => line.to_owned(),
    }
}

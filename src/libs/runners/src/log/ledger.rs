//! The runs that have closed on one stream, whichever runner they were.

use std::collections::HashSet;

use ci_guards_ci::Place;

use super::line::Line;
use crate::run::{Ended, Evidence, Gap, Parent, Run, Runner, Scope, Span};
use crate::tally::MOST_DETAILS;
use crate::test::{Counts, Outcome, Test, TestFault, Tests};

/// How many tests a runner's reader follows by name.
pub(super) const MOST_NAMES: usize = 20_000;
/// How many runs are kept one by one, and how many names in all. The sums have no limit.
const MOST_RUNS: usize = 50_000;
const ALL_NAMES: usize = 100_000;

/// What one stream tells the readers of the other, because a run can span both.
pub(super) type Told = HashSet<String>;

/// The reader of one test's output, where the test is a runner itself.
pub(super) trait Guest: Send {
    /// Returns whether it needs the next line.
    fn read(&mut self, line: &Line) -> bool;

    fn finish(self: Box<Self>) -> Evidence;
}

/// How a finished run relates to another run that is still open.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Kin {
    /// A rank or a shard, which is judged.
    Peer,
    /// A test started it as part of what it tests.
    Child,
    Unknown,
}

/// The circumstances in which a run printed its result.
pub(super) struct Closing {
    pub(super) runner: Runner,
    /// `None` if no other run is open.
    pub(super) kin: Option<Kin>,
    pub(super) rank: String,
    /// `None` for a runner whose log does not show whether two runs have the same tests.
    pub(super) scope: Option<Scope>,
}

impl Closing {
    pub(super) fn new(runner: Runner, line: &Line) -> Self {
        Self { runner, kin: None, rank: line.rank.clone(), scope: None }
    }

    /// For a runner whose names mean the same in every run under `root`.
    pub(super) fn under(self, root: &str) -> Self {
        Self { scope: Some(Scope { root: root.to_owned(), ..Scope::default() }), ..self }
    }
}

/// What a reader has learnt about single tests, in runs that have not closed yet.
#[derive(Default)]
pub(super) struct Named {
    pub(super) failed: Vec<Test>,
    pub(super) deselected: u64,
    pub(super) went_on: bool,
    others: Vec<Test>,
    skip_reasons: Vec<(String, u64)>,
}

impl Named {
    pub(super) fn add(&mut self, name: &str, outcome: Outcome) {
        let (tests, most) = match outcome {
            Outcome::Failed(_) => (&mut self.failed, MOST_DETAILS),
            _ => (&mut self.others, MOST_NAMES),
        };
        if tests.len() < most {
            tests.push(Test::new(name, outcome));
        }
    }

    pub(super) fn fail(&mut self, name: &str, place: Option<Place>, message: &str) {
        self.add(name, Outcome::failed(message, place));
    }

    pub(super) fn explain_skips(&mut self, reason: &str, count: u64) {
        if self.skip_reasons.len() < MOST_NAMES {
            self.skip_reasons.push((reason.to_owned(), count));
        }
    }

    /// The latest failure of this test.
    pub(super) fn fault(&mut self, name: &str) -> Option<&mut TestFault> {
        match &mut self.failed.iter_mut().rfind(|test| test.name == name)?.outcome {
            Outcome::Failed(fault) => Some(fault),
            _ => None,
        }
    }

    /// The failures stay for another run, unless `with_failures`.
    fn take(&mut self, counts: Counts, with_failures: bool) -> Tests {
        let mut named = if with_failures { std::mem::take(&mut self.failed) } else { Vec::new() };
        named.append(&mut self.others);
        let deselected = std::mem::take(&mut self.deselected);
        Tests {
            named: named.into(),
            deselected,
            went_on: std::mem::take(&mut self.went_on),
            skip_reasons: std::mem::take(&mut self.skip_reasons),
            ..counts.into()
        }
    }
}

type Guests = Box<dyn Fn() -> Box<dyn Guest> + Send>;

#[derive(Default)]
pub(super) struct Found {
    pub(super) evidence: Evidence,
    pub(super) ranks: Option<u32>,
    pub(super) last_test: String,
    /// How many of the next lines to parse, whatever they hold.
    pub(super) follow: u8,
    /// A failed test's output is near, and is worth keeping.
    pub(super) shows_failure: bool,
    pub(super) told: Told,
    /// Makes a [`Guest`]. A guest has none of its own.
    pub(super) guests: Option<Guests>,
    is_overlapping: bool,
    names: usize,
}

impl Found {
    pub(super) fn new(ranks: Option<u32>) -> Self {
        Self { ranks, ..Self::default() }
    }

    pub(super) fn saw_test(&mut self, name: &str) {
        name.trim().clone_into(&mut self.last_test);
    }

    pub(super) fn read_next_line(&mut self) {
        self.follow = self.follow.max(1);
    }

    /// What `--ranks` makes of a nested run that the log shows as `kin`.
    pub(super) fn settle(&self, kin: Kin) -> Kin {
        match (self.ranks, kin) {
            (Some(1), _) => Kin::Child,
            (Some(_), Kin::Unknown) => Kin::Peer,
            _ => kin,
        }
    }

    pub(super) fn close_run(&mut self, counts: Counts, named: &mut Named, closing: Closing) {
        let Closing { runner, kin, rank, scope } = closing;
        let parent = match kin {
            Some(Kin::Child) => return,
            Some(Kin::Unknown) => Parent::Unknown,
            Some(Kin::Peer) | None => Parent::Command,
        };
        let follows_overlap = std::mem::replace(&mut self.is_overlapping, kin.is_some());
        let is_alone =
            !follows_overlap && kin.is_none() && rank.is_empty() && self.ranks <= Some(1);
        // A log's only clock is the order of its runs.
        let at = self.evidence.runs.len() as f64;
        let span = (is_alone && scope.is_some()).then_some(Span { start: at, end: at });
        let (tests, scope) = (named.take(counts, counts.failed > 0), scope.unwrap_or_default());
        let rank = Some(rank.trim_end().to_owned()).filter(|rank| !rank.is_empty());
        self.add(Run { runner, rank, parent, tests, ended: Ended::Whole, span, scope });
    }

    pub(super) fn never_closed(&mut self, runner: Runner, named: &mut Named) {
        self.unproven(runner, named, Counts::default(), never_closed(runner));
    }

    /// `counts` is what the run has shown so far.
    pub(super) fn unproven(&mut self, runner: Runner, named: &mut Named, counts: Counts, gap: Gap) {
        let tests = named.take(counts, true);
        self.add(Run { runner, tests, ended: Ended::Unproven(gap), ..Run::default() });
    }

    /// For what a runner prints after its summary.
    pub(super) fn last_tests(&mut self, runner: Runner) -> Option<&mut Tests> {
        let run = self.evidence.runs.iter_mut().rfind(|run| run.runner.name == runner.name)?;
        Some(&mut run.tests).filter(|tests| tests.named.len() < 2 * MOST_NAMES)
    }

    pub(super) fn add(&mut self, mut run: Run) {
        if self.names > ALL_NAMES {
            (run.tests.named, run.tests.skip_reasons) = Default::default();
        }
        self.names += run.tests.named.len() + run.tests.skip_reasons.len();
        if self.evidence.runs.len() < MOST_RUNS {
            return self.evidence.runs.push(run);
        }
        match run.ended {
            Ended::Whole => {}
            Ended::Unproven(gap) => self.evidence.add_gap(gap),
            Ended::Refused(words) => self.evidence.add_gap(Gap::broke_off(words)),
        }
        if let Some(last) = self.evidence.runs.last_mut() {
            (last.parent, last.runner, last.span) = Default::default();
            last.tests.counts.add(run.tests.counts);
        }
    }
}

pub(super) fn never_closed(runner: Runner) -> Gap {
    Gap::broke_off(format!("a {} run started and never printed its result", runner.name))
}

/// Adds a line to a failure's message, and asks for the next one while there is room.
pub(super) fn extend_message(message: &mut String, text: &str, found: &mut Found) {
    const LONGEST: usize = 1000;
    if message.len() < LONGEST {
        let separator = if message.is_empty() { "" } else { "\n" };
        message.extend([separator, if message.is_empty() { text.trim_start() } else { text }]);
        found.read_next_line();
    }
}

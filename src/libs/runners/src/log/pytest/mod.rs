//! pytest, also with xdist, reruns, colour and `-q`, and with several runs on one stream.

mod details;
mod open;
mod syntax;

use std::sync::LazyLock;

use ci_guards_diagnose::Needles;

use super::ledger::{Closing, Found, Kin, Told, never_closed};
use super::line::Line;
use super::reader::{Format, Reader, Watch};
use crate::run::{Ended, Gap, Runner, Scope};
use crate::test::Counts;
use details::Details;
use open::{OpenRuns, Run};
pub use syntax::BROKEN_CONFTEST;
use syntax::{Piece, Summary, between_rules, is_mark, quiet_progress};
pub(super) use syntax::{last_named, test_in_progress};

pub(super) const FORMAT: Format = Format {
    runner: Runner::PYTEST,
    words: &[
        "passed",
        "failed",
        "skipped",
        "deselected",
        " error",
        " warning",
        "s ran",
        "collected",
        "====",
        "100%]",
        ". [ ",
        "m [ ",
        "Exit: ",
        "KeyboardInterrupt",
        "ERROR: ",
        "ading conftest",
        "node down: ",
    ],
    wider_words: &[],
    closes_failed_run: syntax::closes_failed_run,
    reader: || Box::<Pytest>::default(),
};
/// The first of these words are those of a summary.
const SUMMARY_WORDS: &[&str] = FORMAT.words.split_at(8).0;
/// While tests run. With 16 texts at most, the search has no false alarms and is three times as fast.
/// A summary that is too long for its rule has "passed" or "failed".
const MARKS: [&str; 16] = [
    "====",
    "passed",
    "failed",
    "collected",
    "rootdir: ",
    ".py ",
    ". [ ",
    "Exit: ",
    "!!!!",
    "ERROR",
    "FAIL",
    "SKIP",
    "RERUN",
    "Captured ",
    "xml file: ",
    "ading conftest",
];
const IN_QUIET_RUN_TOO: &[&str] = &["100%]", "____"];
static IN_RUN: LazyLock<Needles> = LazyLock::new(|| Needles::new(&MARKS));
static IN_QUIET_RUN: LazyLock<Needles> =
    LazyLock::new(|| Needles::new(&[SUMMARY_WORDS, &MARKS, IN_QUIET_RUN_TOO].concat()));
/// A traceback names a file on many lines, and so does `-v`. Only the first is worth parsing.
static IN_SECTIONS: LazyLock<Needles> = LazyLock::new(|| {
    Needles::new(&[SUMMARY_WORDS, &MARKS, IN_QUIET_RUN_TOO, &[".py:", ".py\x1b", "E   "]].concat())
});

#[derive(Default)]
struct Pytest {
    open: OpenRuns,
    /// `-q` prints no banner, so its progress line opens the run.
    quiet_run: bool,
    /// How many quiet runs have reached 100% and not yet printed their summary.
    quiet_runs_done: u32,
    /// A quiet run is open inside captured output.
    quiet_child: bool,
    /// The latest summary. A test may have printed it, so the next one can replace it.
    held: Option<Held>,
    in_sections: bool,
    in_captured_output: bool,
    /// A run has begun to list its failures, so the next summary that counts some is real.
    owes_failure: bool,
    /// `--ranks 1`
    nested_are_children: bool,
    /// An xdist worker has died. That is a failed test, unless it had not started one.
    lost_worker: bool,
    details: Details,
}

struct Held {
    summary: Summary,
    closing: Closing,
    doubt: Doubt,
}

/// Why a summary may be a test's output.
#[derive(Clone, Copy, PartialEq)]
enum Doubt {
    None,
    /// Only another ruled summary without a banner shows that.
    Ruled,
    Captured,
    /// It did not come where pytest puts its own.
    Misplaced,
}

impl Reader for Pytest {
    fn read(&mut self, line: &Line, found: &mut Found) {
        self.nested_are_children = found.ranks == Some(1);
        let mut rest = line.text;
        while !rest.is_empty() {
            let before = &line.text[..line.text.len() - rest.len()];
            let piece;
            (piece, rest) = syntax::first_piece(rest);
            let is_whole_line = before.is_empty() && rest.is_empty();
            match piece {
                Piece::Banner => self.read_banner(line, found),
                Piece::Section(title) => self.read_section(title, found),
                Piece::RuledSummary(summary) if is_whole_line || !self.open.is_empty() => {
                    self.read_ruled_summary(summary, line, found);
                }
                Piece::RuledSummary(_) => {}
                Piece::BareSummary(summary) => {
                    let is_awaited = self.quiet_runs_done > 0 && !self.in_captured_output
                        || self.owes_failure && summary.counts.failed > 0 && !self.is_capturing();
                    let is_shared = line.is_tagged() || found.ranks > Some(1);
                    if is_whole_line || is_awaited || is_shared && before.chars().all(is_mark) {
                        self.read_bare_summary(summary, line, found);
                    }
                }
                Piece::Text(text) => self.read_text(text.trim_end(), found),
            }
        }
    }

    fn watch(&self) -> Watch {
        match () {
            () if !self.is_open() => Watch::Idle,
            () if self.in_sections && !self.in_captured_output => Watch::Owns(&IN_SECTIONS),
            () if self.quiet_run || self.in_captured_output => Watch::Owns(&IN_QUIET_RUN),
            () => Watch::Owns(&IN_RUN),
        }
    }

    fn is_capturing(&self) -> bool {
        self.in_captured_output || self.in_child()
    }

    fn finish(&mut self, found: &mut Found, _: &Told) {
        self.commit(found);
        let (named, open) = (&mut self.details.named, self.open.take_all());
        if open.is_empty() && self.quiet_run {
            let advice = "-qq leaves the summary out: use -q, or pass --junit";
            let gap = Gap::new("pytest showed progress and no summary", advice);
            found.unproven(Runner::PYTEST, named, Counts::default(), gap);
        }
        for run in open {
            found.unproven(Runner::PYTEST, named, Counts::default(), never_closed(Runner::PYTEST));
            found
                .evidence
                .runs
                .last_mut()
                .into_iter()
                .for_each(|last| last.scope.planned = run.size);
        }
    }
}

impl Pytest {
    fn is_open(&self) -> bool {
        !self.open.is_empty() || self.quiet_run
    }

    fn in_child(&self) -> bool {
        let is_nested = self.open.len() + usize::from(self.quiet_run) > 1;
        self.quiet_child || self.open.latest_is_child() || is_nested && self.nested_are_children
    }

    /// Whether one run prints its sections while another may write into its lines.
    fn is_crowded(&self) -> bool {
        self.in_sections && (self.open.len() > 1 || self.quiet_run && !self.in_captured_output)
    }

    fn read_banner(&mut self, line: &Line, found: &mut Found) {
        if !self.is_open() {
            self.commit(found);
        }
        self.open.open(Run {
            rank: line.rank.clone(),
            is_captured: self.in_captured_output,
            ..Run::default()
        });
    }

    fn read_section(&mut self, title: &str, found: &mut Found) {
        if self.in_child() {
            return;
        }
        if syntax::is_own_section(title) && !self.is_open() {
            self.commit(found);
            self.quiet_run = true;
        }
        self.lost_worker |= title.starts_with("xdist: ") && title.contains("crashed");
        self.owes_failure |= syntax::is_own_section(title);
        (self.in_sections, self.in_captured_output) = (true, false);
    }

    fn read_ruled_summary(&mut self, summary: Summary, line: &Line, found: &mut Found) {
        self.quiet_child = false;
        let closed = self.open.close(summary.counts);
        let is_failed = summary.counts.failed > 0;
        let mut closing = Closing::new(Runner::PYTEST, line).under("");
        let is_real = line.is_tagged()
            || found.ranks > Some(1)
            || is_failed && (self.owes_failure || closed.is_none());
        match closed {
            Some((_, kin)) if self.is_open() => {
                closing.kin = Some(found.settle(kin));
                return self.close_nested(summary, closing, found);
            }
            Some((Run { root, is_rerun, .. }, _)) => {
                closing.scope =
                    Some(Scope { root: root.unwrap_or_default(), is_rerun, ..Scope::default() });
            }
            None if self.quiet_run => return,
            None if self.held.as_ref().is_some_and(|held| held.doubt == Doubt::Ruled) => {
                self.held = None;
            }
            None => {}
        }
        self.commit(found);
        self.hold(summary, closing, if is_real { Doubt::None } else { Doubt::Ruled });
    }

    fn read_bare_summary(&mut self, summary: Summary, line: &Line, found: &mut Found) {
        let was_child = std::mem::take(&mut self.quiet_child);
        let mut closing = Closing::new(Runner::PYTEST, line).under("");
        let lists_failures = self.owes_failure && summary.counts.failed > 0 && !was_child;
        let previous = line.earlier().next().unwrap_or_default();
        if !self.open.is_empty() {
            // A run with a banner ends in a ruled line, so this is a test's output or another run's.
            if !was_child
                && !self.is_capturing()
                && (self.quiet_run || lists_failures || previous.ends_with("%]"))
            {
                closing.kin =
                    Some(found.settle(if self.quiet_run { Kin::Peer } else { Kin::Unknown }));
                self.close_quiet_run();
                self.close_nested(summary, closing, found);
            }
            return;
        }
        let ran_nothing = summary.counts == Counts::default();
        let was_captured = self.in_captured_output;
        match self.held.as_ref().map(|held| held.doubt) {
            Some(Doubt::Misplaced) => self.held = None,
            Some(Doubt::Captured) if !ran_nothing && !self.quiet_run => self.held = None,
            _ => self.commit(found),
        }
        let after_pytests_own =
            previous.ends_with(|c| is_mark(c) || c == ']') && syntax::summary(&previous).is_none();
        let is_announced = self.quiet_runs_done > 0 || line.is_tagged() || found.ranks > Some(1);
        let doubt = match () {
            () if lists_failures => Doubt::None,
            () if was_captured => Doubt::Captured,
            () if self.in_sections || is_announced || after_pytests_own => Doubt::None,
            () if summary.counts.passed == 0 => Doubt::None,
            () => Doubt::Misplaced,
        };
        self.close_quiet_run();
        closing.kin = self.quiet_run.then_some(Kin::Peer);
        self.in_captured_output = was_captured && !self.quiet_run;
        self.hold(summary, closing, doubt);
    }

    fn close_quiet_run(&mut self) {
        self.quiet_runs_done = self.quiet_runs_done.saturating_sub(1);
        self.quiet_run = self.quiet_runs_done > 0;
    }

    /// Closes a run while another stays open.
    fn close_nested(&mut self, summary: Summary, closing: Closing, found: &mut Found) {
        if closing.kin != Some(Kin::Child) {
            self.commit(found);
            self.owes_failure &= summary.counts.failed == 0;
            self.details.close_run(summary, closing, found);
        }
    }

    fn hold(&mut self, summary: Summary, closing: Closing, doubt: Doubt) {
        self.held = Some(Held { summary, closing, doubt });
        self.owes_failure &= summary.counts.failed == 0 || self.is_open();
        self.in_sections &= self.is_open();
    }

    fn commit(&mut self, found: &mut Found) {
        self.in_captured_output = false;
        if let Some(Held { summary, closing, .. }) = self.held.take() {
            if std::mem::take(&mut self.lost_worker) && summary.counts.ran() == 0 {
                let gap = Gap::new(
                    "pytest's xdist workers crashed before they ran a test",
                    "look for their error in the log",
                );
                found.evidence.add_gap(Gap { broke_off: true, ..gap });
            }
            self.details.close_run(summary, closing, found);
        }
    }

    fn read_text(&mut self, text: &str, found: &mut Found) {
        for root in text.split("rootdir: ").skip(1).filter(|_| !text.starts_with("  rootdir: ")) {
            self.open.fill(|run| &mut run.root, root.to_owned());
        }
        if let Some(size) = syntax::collected(text) {
            self.open.fill(|run| &mut run.size, size);
            // The next line says whether this is a rerun.
            found.follow = 1;
        } else if self.in_child() {
        } else if text.starts_with("run-last-failure: rerun previous") {
            self.open.mark_rerun();
        } else if let Some(entry) =
            self.is_crowded().then(|| syntax::listed_failure(text)).flatten()
        {
            self.details.read_summary_line(entry);
        } else if let Some(id) = test_in_progress(text) {
            self.details.read_progress(id, text[id.len()..].trim_start());
        } else if let Some(marks) = quiet_progress(text) {
            self.read_quiet_progress(marks, found);
        } else {
            self.read_detail(text, found);
        }
        if self.quiet_run
            && self.open.is_empty()
            && !self.is_capturing()
            && test_in_progress(text).is_none()
        {
            // Without the padding it is a full line of marks, which the last test's subtests go on from.
            let done = text.matches("  [100%]").count() as u32;
            self.quiet_runs_done = self.quiet_runs_done.saturating_add(done);
        }
    }

    fn read_quiet_progress(&mut self, marks: &str, found: &mut Found) {
        if !self.is_open() {
            self.commit(found);
            self.quiet_run = true;
        } else if self.in_captured_output && self.open.len() + self.quiet_runs_done as usize <= 1 {
            self.quiet_child = true;
            return;
        }
        self.details.read_progress("", marks);
    }

    fn read_detail(&mut self, text: &str, found: &mut Found) {
        if let Some(title) = between_rules(text, '_') {
            self.details.read_heading(title);
            self.in_captured_output = false;
            found.shows_failure |= self.owes_failure;
        } else if between_rules(text, '-').is_some_and(|title| title.starts_with("Captured ")) {
            self.in_captured_output = true;
        } else if text.contains("- generated xml file: ") {
            self.in_captured_output = false;
        } else if let Some(title) = between_rules(text, '!') {
            if title.contains("Exit: ") || title == "KeyboardInterrupt" {
                found.evidence.add_gap(Gap::broke_off(format!("pytest stopped early ({title})")));
            }
        } else if text.starts_with("INTERNALERROR> ") && !self.in_captured_output {
            let gap = Gap::new(
                "pytest stopped with an internal error",
                "look for its traceback in the log",
            );
            found.evidence.add_gap(Gap { broke_off: true, ..gap });
        } else if syntax::is_refusal(text) {
            let is_childs = self.is_open() && (self.in_captured_output || self.nested_are_children);
            if !is_childs {
                let ended = Ended::Refused(text.to_owned());
                found.add(crate::run::Run { runner: Runner::PYTEST, ended, ..Default::default() });
                found.shows_failure = true;
            }
        } else if let Some((_, rest)) =
            text.strip_prefix("[gw").and_then(|rest| rest.split_once("] "))
        {
            self.lost_worker |= rest.starts_with("node down: ");
            self.details.read_worker_line(rest);
        } else if self.in_sections && !self.in_captured_output {
            self.details.read_summary_line(text);
        }
    }
}

//! pytest, also with xdist, reruns, colour and `-q`.

use std::collections::{BTreeSet, HashMap};
use std::sync::LazyLock;

use ci_guards_diagnose::{Lines, Needles};
use ci_guards_step::Place;

use super::{Found, Line, MOST_NAMES, Runner, count_of, plain};
use crate::evidence::{Counts, Gap, Tally, is_own_code, leading_place, no_tests, number};

/// A summary has one of these.
pub(super) const SUMMARY_WORDS: &[&str] =
    &["passed", "failed", "skipped", "deselected", " error", " warning", "s ran in", "collected"];
pub(super) const BETWEEN_RUNS: &[&str] =
    &["====", "100%]", ". [ ", "m [ ", "Exit: ", "KeyboardInterrupt", "ERROR: "];
const MARKS: &[&str] = &[
    "====",
    ".py ",
    ". [ ",
    "Exit: ",
    "!!!!",
    "ERROR",
    "FAIL",
    "SKIP",
    "RERUN",
    "____",
    "Captured ",
];
static IN_RUN: LazyLock<Needles> = LazyLock::new(|| Needles::new(&[SUMMARY_WORDS, MARKS].concat()));
/// A traceback names a file on many lines, and so does `-v`. Only the first is worth parsing.
static IN_SECTIONS: LazyLock<Needles> =
    LazyLock::new(|| Needles::new(&[SUMMARY_WORDS, MARKS, &[".py:", ".py\x1b"]].concat()));
/// These titles show that pytest is running, where `-qs` prints neither banner nor progress.
const OWN_SECTIONS: [&str; 3] = ["FAILURES", "ERRORS", "short test summary info"];
const OUTCOMES: [&str; 8] =
    ["PASSED", "FAILED", "ERROR", "SKIPPED", "RERUN", "XFAIL", "XPASS", "SUB"];

#[derive(Default)]
pub(super) struct Pytest {
    /// Banners without their summary.
    depth: u32,
    /// `-q` prints no banner, so its progress line opens the run.
    quiet_run: bool,
    /// The latest summary. A test may have printed it, so the next one can replace it.
    held: Option<Held>,
    in_captured_output: bool,
    in_sections: bool,
    heading: String,
    places: HashMap<String, Place>,
    /// Tests that were rerun, and have not failed or skipped since.
    rerun: BTreeSet<String>,
    reruns_in_progress_lines: u64,
    saw_collection_error: bool,
    verbose_skips: Tally,
    has_listed_skips: bool,
}

#[derive(Clone, Copy)]
struct Held {
    counts: Counts,
    reruns: u64,
    ruled: bool,
    captured: bool,
    /// It came where pytest puts its own.
    credible: bool,
}

impl Runner for Pytest {
    fn read(&mut self, line: &Line, found: &mut Found) {
        let text = line.text;
        if let Some(title) = between_rules(text, '=') {
            return self.read_section(title, found);
        }
        if self.is_nested() {
            return;
        }
        if let Some(id) = test_in_progress(text) {
            self.read_progress(id, text[id.len()..].trim_start());
        } else if let Some(summary) = summary(text) {
            self.read_quiet_summary(summary, line, found);
        } else if let Some(marks) = quiet_progress(text) {
            if !self.is_open() {
                self.commit(found);
                self.quiet_run = true;
            }
            self.read_progress("", marks);
        } else {
            self.read_detail(text, found);
        }
    }

    fn open_run(&self) -> Option<&'static Needles> {
        (self.depth > 0 || self.quiet_run).then(|| {
            if self.in_sections && !self.in_captured_output { &*IN_SECTIONS } else { &*IN_RUN }
        })
    }

    fn finish(&mut self, found: &mut Found) {
        self.commit(found);
        if self.depth > 0 {
            found.never_closed("pytest");
        } else if self.quiet_run {
            let advice = "-qq leaves the summary out: use -q, or pass --junit";
            found.evidence.add_gap(Gap::new("pytest showed progress and no summary", advice));
        }
        if !self.has_listed_skips {
            found.evidence.tally.merge(&self.verbose_skips);
        }
    }
}

impl Pytest {
    fn is_nested(&self) -> bool {
        self.depth + u32::from(self.quiet_run) > 1
    }

    fn read_section(&mut self, title: &str, found: &mut Found) {
        if title == "test session starts" {
            if !self.is_open() {
                self.commit(found);
            }
            self.depth += 1;
        } else if let Some(summary) = summary(title) {
            let inner = self.is_nested() || self.quiet_run;
            let replaces = self.depth == 0 && self.held.is_some_and(|held| held.ruled);
            self.depth = self.depth.saturating_sub(1);
            if !inner {
                if !replaces && self.held.is_some() {
                    self.commit(found);
                }
                self.hold(Held { ruled: true, credible: true, ..summary });
            }
        } else if !self.is_nested() {
            if !self.is_open() && OWN_SECTIONS.contains(&title) {
                self.commit(found);
                self.quiet_run = true;
            }
            (self.in_sections, self.in_captured_output) = (true, false);
        }
    }

    fn read_quiet_summary(&mut self, summary: Held, line: &Line, found: &mut Found) {
        // A run with a banner ends in a ruled line, so this is a test's output.
        if self.depth > 0 {
            return;
        }
        let ran_nothing = summary.counts == Counts::default();
        if self.held.is_some_and(|held| if held.captured { ran_nothing } else { held.credible }) {
            self.commit(found);
        }
        let after_pytests_own = line.earlier().next().is_some_and(|before| {
            before.trim_end().ends_with(|c| is_mark(c) || c == ']')
                && self::summary(&before).is_none()
        });
        let credible = self.in_sections || after_pytests_own || summary.counts.passed == 0;
        self.hold(Held { captured: self.in_captured_output, credible, ..summary });
        self.quiet_run = false;
    }

    fn hold(&mut self, summary: Held) {
        self.held = Some(summary);
        self.in_sections = false;
    }

    fn commit(&mut self, found: &mut Found) {
        self.in_captured_output = false;
        let Some(Held { mut counts, reruns, .. }) = self.held.take() else { return };
        let (names, in_progress) =
            (std::mem::take(&mut self.rerun), std::mem::take(&mut self.reruns_in_progress_lines));
        if reruns > 0 {
            let certain = u64::from(counts.failed == 0 && counts.skipped == 0);
            counts.flaky =
                (names.len() as u64).max(in_progress).max(certain).min(counts.passed).min(reruns);
            names
                .iter()
                .take(counts.flaky as usize)
                .for_each(|name| found.evidence.tally.name_flaky(name));
        }
        found.evidence.tally.collection_failed |=
            counts.failed > 0 && std::mem::take(&mut self.saw_collection_error);
        found.evidence.add_run(counts, Some(no_tests::PYTEST));
    }

    /// `outcome` is a verbose line's word, or a file's marks.
    fn read_progress(&mut self, id: &str, outcome: &str) {
        if outcome.starts_with("RERUN") {
            if self.rerun.len() < MOST_NAMES {
                self.rerun.insert(id.to_owned());
            }
        } else if ["FAILED", "ERROR", "SKIPPED", "XFAIL"]
            .iter()
            .any(|word| outcome.starts_with(word))
        {
            self.rerun.remove(id);
            if let Some((reason, _)) =
                outcome.strip_prefix("SKIPPED (").and_then(|rest| rest.rsplit_once(')'))
            {
                self.verbose_skips.explain_skips(reason, 1);
            }
        } else if !outcome.starts_with("PASSED") {
            self.reruns_in_progress_lines += outcome.matches("R.").count() as u64;
        }
    }

    fn read_detail(&mut self, text: &str, found: &mut Found) {
        if let Some(title) = between_rules(text, '_') {
            self.saw_collection_error |= title.starts_with("ERROR collecting ");
            let prefixes = ["ERROR collecting ", "ERROR at setup of ", "ERROR at teardown of "];
            prefixes
                .iter()
                .find_map(|prefix| title.strip_prefix(prefix))
                .unwrap_or(title)
                .clone_into(&mut self.heading);
            self.in_captured_output = false;
        } else if between_rules(text, '-').is_some_and(|title| title.starts_with("Captured ")) {
            self.in_captured_output = true;
        } else if let Some(title) = between_rules(text, '!') {
            if title.contains("Exit: ") || title == "KeyboardInterrupt" {
                found.evidence.add_gap(Gap::broke_off(format!("pytest stopped early ({title})")));
            }
        } else if text.starts_with("ERROR: file or directory not found")
            || text.starts_with("ERROR: not found")
        {
            found.evidence.misuse = Some(text.to_owned());
        } else if let Some((_, rest)) =
            text.strip_prefix("[gw").and_then(|rest| rest.split_once("] "))
        {
            let rest = rest.split_once("%] ").map_or(rest, |(_, rest)| rest);
            if let Some((outcome, id)) = rest.split_once(' ') {
                self.read_progress(id, outcome);
            }
        } else if self.in_sections && !self.in_captured_output {
            self.read_summary_line(text, &mut found.evidence.tally);
        }
    }

    fn read_summary_line(&mut self, text: &str, tally: &mut Tally) {
        match text.split_once(' ') {
            Some(("RERUN", id)) => self.read_progress(id, "RERUN"),
            Some(("SKIPPED", rest)) => {
                if let Some((count, rest)) =
                    rest.strip_prefix('[').and_then(|rest| rest.split_once("] "))
                {
                    tally.explain_skips(
                        rest.split_once(": ").map_or(rest, |(_, reason)| reason),
                        number(count).unwrap_or(1),
                    );
                    self.has_listed_skips = true;
                }
            }
            Some((outcome @ ("FAILED" | "ERROR"), rest)) => {
                let (id, message) = rest.split_once(" - ").unwrap_or((rest, ""));
                let (file, test) = id.split_once("::").unwrap_or((id, id));
                self.saw_collection_error |=
                    outcome == "ERROR" && file == id && file.ends_with(".py");
                self.rerun.remove(id);
                // The rerun section lists a test without its message.
                tally.failures.retain(|failure| failure.name != id || !failure.message.is_empty());
                let place = self.places.get(&test.replace("::", ".")).cloned();
                tally.name_failure(id, place.or_else(|| Some(Place::new(file, None))), message);
            }
            _ => {
                let place = leading_place(text).map(|(place, _)| place).filter(is_own_code);
                if let Some(place) =
                    place.filter(|_| !text.starts_with(' ') && self.places.len() < MOST_NAMES)
                {
                    self.places.insert(self.heading.clone(), place);
                }
            }
        }
    }
}

/// The last test or file that `text` names. Searching from the end spares parsing each line of `-v`.
pub(super) fn last_named(text: &[u8]) -> Option<String> {
    const BLOCK: usize = 4096;
    let finder = memchr::memmem::Finder::new(".py");
    (0..text.len()).step_by(BLOCK).rev().find_map(|start| {
        let hits: Vec<_> =
            finder.find_iter(&text[start..text.len().min(start + BLOCK + 2)]).collect();
        hits.into_iter().rev().find_map(|at| {
            let is_candidate = matches!(text[start + at + 3..], [b':', b':', ..] | [b' ', ..]);
            test_in_progress(&plain(&text[is_candidate.then(|| Lines::around(text, start + at))?]))
                .map(str::to_owned)
        })
    })
}

/// The test id or file at the start of a progress line.
pub(super) fn test_in_progress(text: &str) -> Option<&str> {
    let bytes = text.as_bytes();
    let first_word = memchr::memchr(b' ', bytes).unwrap_or(bytes.len());
    let file_end = memchr::memchr(b':', &bytes[..first_word]).unwrap_or(first_word);
    if !text[..file_end].ends_with(".py") {
        return None;
    }
    if !text[file_end..].starts_with("::") {
        let marks =
            text[file_end..].strip_prefix(' ').or(text[file_end..].is_empty().then_some(""))?;
        return marks.split(' ').next()?.chars().all(is_mark).then(|| &text[..file_end]);
    }
    // Parameters can hold spaces.
    let ends_id = |at: &usize| OUTCOMES.iter().any(|word| text[at + 1..].starts_with(word));
    let has_parameters = memchr::memchr(b'[', &bytes[..first_word]).is_some();
    let end = if has_parameters {
        memchr::memchr_iter(b' ', bytes).find(ends_id)
    } else {
        Some(first_word)
    };
    Some(text[..end.unwrap_or(text.len())].trim_end())
}

fn is_mark(c: char) -> bool {
    ".sxXFERu,-".contains(c)
}

/// The marks of a line such as `..s.   [ 50%]`.
fn quiet_progress(text: &str) -> Option<&str> {
    let marks = text.strip_suffix("%]")?.rsplit_once('[')?.0.trim_end();
    (!marks.is_empty() && marks.chars().all(is_mark)).then_some(marks)
}

fn between_rules(text: &str, rule: char) -> Option<&str> {
    let inner = text.strip_prefix(rule)?.strip_suffix(rule)?;
    inner.trim_matches(rule).strip_prefix(' ')?.strip_suffix(' ')
}

/// Reads `1 failed, 2 passed in 0.02s`, which long runs follow with ` (0:01:01)`.
fn summary(text: &str) -> Option<Held> {
    if !text.starts_with(|c: char| c.is_ascii_digit() || c == 'n') {
        return None;
    }
    let (items, time) = text.rsplit_once(" in ")?;
    let seconds = time.split_once(" (").map_or(time, |(seconds, _)| seconds);
    let seconds = seconds.strip_suffix(" seconds").or(seconds.strip_suffix('s'))?;
    number::<f64>(seconds).filter(|_| seconds.contains('.'))?;
    const KNOWN: [&str; 10] = [
        "passed",
        "failed",
        "skipped",
        "deselected",
        "xfailed",
        "xpassed",
        "error",
        "errors",
        "warning",
        "warnings",
    ];
    let labels: Option<Vec<_>> = items
        .split(", ")
        .map(|item| {
            item.split_once(' ')
                .filter(|(count, _)| number::<u64>(count).is_some())
                .map(|(_, label)| label)
        })
        .collect();
    let collected_only =
        [" tests collected", " test collected"].iter().any(|words| items.contains(words));
    if items != "no tests ran"
        && !collected_only
        && !labels?.iter().any(|label| KNOWN.contains(label))
    {
        return None;
    }
    let sum = |labels: &[&str]| {
        labels.iter().map(|label| count_of(items, label)).fold(0, u64::saturating_add)
    };
    let failed = sum(&["failed", "error", "errors", "subtests failed"]);
    let counts = Counts {
        passed: sum(&["passed", "xpassed"]),
        failed,
        skipped: sum(&["skipped", "xfailed"]),
        flaky: 0,
    };
    Some(Held { counts, reruns: sum(&["rerun"]), ruled: false, captured: false, credible: false })
}

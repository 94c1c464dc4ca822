//! One `testcase` element, in the dialects that runners write.

use std::borrow::Cow;

use ci_guards_ci::Place;

use super::tag::{Tag, unescaped};
use crate::evidence::{Counts, Tally, is_own_code, leading_place, number, rust_panic};

/// Of a longer text, the start and the end are kept. One of them names the place.
const MOST_TEXT: usize = 16 * 1024;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum CaseOutcome {
    Passed,
    Skipped,
    Failed,
}

impl CaseOutcome {
    pub(super) fn counts(self, after_failing: bool) -> Counts {
        let [passed, failed, skipped] =
            [Self::Passed, Self::Failed, Self::Skipped].map(|one| u64::from(self == one));
        Counts { passed, failed, skipped, flaky: passed * u64::from(after_failing) }
    }
}

pub(super) struct Case<'a> {
    tag: Tag<'a>,
    pub(super) class: Cow<'a, str>,
    pub(super) name: Cow<'a, str>,
    pub(super) was_flaky: bool,
    by_status: CaseOutcome,
    /// The first of its worst kind.
    remark: Option<Remark>,
}

/// A `failure`, `error` or `skipped` element.
pub(super) struct Remark {
    outcome: CaseOutcome,
    message: String,
    kind: String,
    place: Option<Place>,
    text: String,
}

impl Remark {
    pub(super) fn add_text(&mut self, text: &str) {
        self.text.push_str(text);
        if self.text.len() > 4 * MOST_TEXT {
            let boundary = |from| {
                (from..self.text.len()).find(|at| self.text.is_char_boundary(*at)).unwrap_or(from)
            };
            self.text
                .replace_range(boundary(MOST_TEXT)..boundary(self.text.len() - MOST_TEXT), "\n");
        }
    }

    fn skip_reason(&self) -> &str {
        if self.message == "collection skipped" {
            let reason =
                self.text.split_once("Skipped: ").map_or(&*self.text, |(_, reason)| reason);
            return reason
                .trim_end()
                .strip_suffix(')')
                .map_or(reason, |rest| rest.strip_suffix(['"', '\'']).unwrap_or(rest));
        }
        let words = if self.message.trim().is_empty() { &self.text } else { &self.message };
        match leading_place(words) {
            _ if self.kind == "pytest.xfail" => "expected to fail",
            // GoogleTest starts with the place.
            Some((_, reason)) => reason,
            None => words,
        }
    }

    /// pytest's traceback ends where the error was raised. Other runners start there.
    fn place_in_text(&self, pytest: bool) -> Option<Place> {
        let lines = self.message.lines().chain(self.text.lines());
        let unindented = |line: &&str| !line.starts_with([' ', '>']) && !line.starts_with("E ");
        if pytest {
            return lines
                .rev()
                .filter(unindented)
                .filter_map(|line| Some(leading_place(line)?.0))
                .find(is_own_code);
        }
        let place = |line: &str| {
            rust_panic(line).map(|(_, place)| place).or_else(|| Some(leading_place(line)?.0))
        };
        lines.filter_map(place).find(|place| is_own_code(place) && !place.file.contains(['(', ' ']))
    }
}

impl<'a> Case<'a> {
    pub(super) fn new(tag: Tag<'a>) -> Self {
        let (class, name) = (Cow::Borrowed(""), Cow::Borrowed(""));
        let mut case = Self {
            tag,
            class,
            name,
            was_flaky: false,
            by_status: CaseOutcome::Passed,
            remark: None,
        };
        for (key, value) in tag.attributes() {
            match (key, &*value) {
                ("name", _) => case.name = value,
                ("classname", _) => case.class = value,
                ("status", "disabled" | "notrun" | "skipped") | ("result", "skipped") => {
                    case.by_status = CaseOutcome::Skipped
                }
                ("status", "fail" | "failed" | "errored") => case.by_status = CaseOutcome::Failed,
                _ => {}
            }
        }
        case
    }

    pub(super) fn open_child(&mut self, element: &str, tag: Tag) -> Option<Remark> {
        self.was_flaky |= matches!(element, "flakyFailure" | "flakyError");
        let attribute =
            |name| tag.get(name).map_or_else(String::new, |value| unescaped(&value).into_owned());
        let outcome = match element {
            "failure" | "error" | "rerunFailure" | "rerunError" => CaseOutcome::Failed,
            // ctest files a test that it could not start under `skipped`.
            "skipped" if CTEST_NOT_STARTED.contains(&&*attribute("message")) => CaseOutcome::Failed,
            "skipped" => CaseOutcome::Skipped,
            _ => return None,
        };
        Some(Remark {
            outcome,
            message: attribute("message"),
            kind: attribute("type"),
            place: place_of(tag),
            text: String::new(),
        })
    }

    pub(super) fn add(&mut self, remark: Remark) {
        if self.remark.as_ref().is_none_or(|known| {
            known.outcome != CaseOutcome::Failed && remark.outcome == CaseOutcome::Failed
        }) {
            self.remark = Some(remark);
        }
    }

    pub(super) fn outcome(&self) -> CaseOutcome {
        match &self.remark {
            Some(remark) if self.by_status != CaseOutcome::Failed => remark.outcome,
            _ => self.by_status,
        }
    }

    /// Adds the case's name or reason to `tally`, but not its count.
    pub(super) fn describe(&self, pytest: bool, tally: &mut Tally) {
        let name = || full_name(&self.class, &self.name);
        match (self.outcome(), &self.remark) {
            (CaseOutcome::Passed, _) if self.was_flaky => tally.name_flaky(&name()),
            (CaseOutcome::Passed, _) => {}
            (CaseOutcome::Skipped, remark) => {
                tally.explain_skips(remark.as_ref().map_or("disabled", Remark::skip_reason), 1)
            }
            (CaseOutcome::Failed, None) => tally.name_failure(&name(), place_of(self.tag), ""),
            (CaseOutcome::Failed, Some(remark)) => {
                let did_not_load = remark.message == "collection failure"
                    || self.class == "Test suite failed to run"
                    || self.class.ends_with("_FailedTest");
                tally.collection_failed |= did_not_load;
                // pytest counts the line of the `def` from 0.
                let own = place_of(self.tag).map(|own| {
                    Place::new(&own.file, own.line.map(|n| n.saturating_add(pytest.into())))
                });
                let place = remark.place.clone().or_else(|| remark.place_in_text(pytest)).or(own);
                let cause = remark
                    .text
                    .lines()
                    .rfind(|line| line.starts_with("E "))
                    .filter(|_| did_not_load);
                let words = cause
                    .map(|line| &line[1..])
                    .or(Some(&*remark.message).filter(|message| !message.is_empty()));
                tally.name_failure(&name(), place, words.unwrap_or(&remark.text));
            }
        }
    }
}

const CTEST_NOT_STARTED: [&str; 3] =
    ["Unable to find executable", "Required Files Missing", "Fixture dependency failed"];

fn place_of(tag: Tag) -> Option<Place> {
    Some(Place::new(&unescaped(&tag.get("file")?), tag.get("line").and_then(|line| number(&line))))
}

pub(super) fn full_name(class: &str, name: &str) -> String {
    let (class, name) = (unescaped(class), unescaped(name));
    if class.is_empty() || class == name { name.into_owned() } else { format!("{class}.{name}") }
}

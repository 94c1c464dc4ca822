//! One `testcase` element, in the dialects that runners write.

use std::borrow::Cow;
use std::time::Duration;

use ci_guards_ci::Place;
use ci_guards_core::text::number;

use super::status::Status;
use super::tag::{Tag, unescaped};
use crate::log::Log;
use crate::places::{is_own_code, leading_place, rust_panic};
use crate::run::Runner;
use crate::test::{Outcome, Test, TestFault};
use crate::{hosted, names};

/// Of a longer text, the start and the end are kept. One of them names the place.
const MOST_TEXT: usize = 16 * 1024;

pub(super) struct Case<'a> {
    tag: Tag<'a>,
    pub(super) class: Cow<'a, str>,
    pub(super) name: Cow<'a, str>,
    pub(super) has_status: bool,
    took: Option<Duration>,
    was_flaky: bool,
    /// Catch2 has marked its failures as expected.
    may_fail: bool,
    /// GoogleTest gives the time 0 to a test that it never started, and still calls it completed.
    never_started: bool,
    /// The worst that its attributes say, and their word for it.
    status: (Status, Cow<'a, str>),
    /// The first of its worst kind.
    remark: Option<Remark>,
    output: String,
}

/// How pytest's names start in the class of the last case, which is mostly that of the next.
#[derive(Default)]
pub(super) struct LastClass<'a> {
    class: Cow<'a, str>,
    start: String,
}

/// A child of the case. One that holds the test's output says that it passed.
#[derive(Default)]
pub(super) struct Remark {
    status: Status,
    message: String,
    place: Option<Place>,
    text: String,
}

impl Remark {
    pub(super) fn add_text(&mut self, text: &str) {
        // XML reads every line break as a line feed.
        self.text.push_str(&text.replace("\r\n", "\n").replace('\r', "\n"));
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
        // GoogleTest starts with the place, and Catch2 with a title.
        let words = words.trim_start();
        leading_place(words)
            .map_or(words.strip_prefix("SKIPPED\n").unwrap_or(words), |(_, reason)| reason)
    }

    fn failure_message(&self, did_not_load: bool) -> &str {
        let text = self.text.trim();
        let cause = text.lines().rfind(|line| line.starts_with("E ")).filter(|_| did_not_load);
        let is_whole = !self.message.is_empty() && !text.starts_with(&self.message);
        let own =
            text.strip_prefix("FAILED:\n").unwrap_or(if is_whole { &self.message } else { text });
        let words = cause.map_or(own, |line| &line[1..]);
        // GoogleTest and Rust give the place a line of its own.
        let is_place = |line: &str| {
            line == "unknown file"
                || rust_panic(line).is_some()
                || leading_place(line).is_some_and(|(_, rest)| rest.is_empty())
        };
        words
            .split_once('\n')
            .filter(|(first, _)| is_place(first))
            .map_or(words, |(_, rest)| rest)
            .trim()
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
        let (class, name, has_status, took, was_flaky, may_fail, status, remark, output) =
            Default::default();
        let mut case = Self {
            tag,
            class,
            name,
            has_status,
            took,
            was_flaky,
            may_fail,
            never_started: false,
            status,
            remark,
            output,
        };
        let (mut is_completed, mut is_at_epoch) = (false, false);
        for (key, value) in tag.attributes() {
            case.has_status |= key == "status";
            is_completed |= key == "result" && value == "completed";
            match key {
                "name" => case.name = value,
                "classname" => case.class = value,
                "time" => {
                    let seconds =
                        number::<f64>(&value).filter(|seconds| (0.0..1e9).contains(seconds));
                    case.took = seconds.map(Duration::from_secs_f64);
                }
                // It is in local time.
                "timestamp" => {
                    is_at_epoch =
                        value.starts_with("1970-01-01T") || value.starts_with("1969-12-31T")
                }
                _ => {
                    let status = Status::of_attribute(key, &value);
                    if status > case.status.0 {
                        case.status = (status, value);
                    }
                }
            }
        }
        Self { never_started: is_completed && is_at_epoch, ..case }
    }

    /// ctest gives a case its name as its class.
    fn is_ctests(&self) -> bool {
        self.has_status && self.class == self.name
    }

    pub(super) fn open_child(&mut self, element: &str, tag: Tag) -> Option<Remark> {
        self.was_flaky |= matches!(element, "flakyFailure" | "flakyError");
        if element == "system-out" {
            return (self.is_ctests() || self.remark.is_some()).then(Remark::default);
        }
        let attribute =
            |name| tag.get(name).map_or_else(String::new, |value| unescaped(&value).into_owned());
        let (mut status, message, kind) =
            (Status::of_element(element)?, attribute("message"), attribute("type"));
        if status == Status::Skipped {
            self.may_fail |= message.starts_with("TEST_CASE tagged with !");
            // ctest files a test that it could not start under `skipped`, like one that skipped itself.
            let is_own_wish =
                message.is_empty() || message.starts_with("SKIP_") || message == "Disabled";
            if self.is_ctests() && self.status.1 == "notrun" && !is_own_wish {
                status = Status::Failed;
            } else if kind.to_ascii_lowercase().ends_with("xfail")
                && !message.starts_with("[NOTRUN]")
            {
                status = Status::XFailed;
            }
        }
        Some(Remark { status, message, place: place_of(tag), text: String::new() })
    }

    pub(super) fn add(&mut self, remark: Remark) {
        if remark.status == Status::Passed {
            self.output = remark.text;
        } else if self.remark.as_ref().is_none_or(|known| remark.status > known.status) {
            self.remark = Some(remark);
        }
    }

    /// The word, if nothing else says how the test ended.
    pub(super) fn unknown_status(&self) -> Option<&str> {
        (self.status.0 == Status::Unknown && self.remark.is_none()).then_some(&self.status.1)
    }

    pub(super) fn test(&self, runner: Runner, last: &mut LastClass<'a>) -> Test {
        let is_pytests = runner == Runner::PYTEST;
        let status = match &self.remark {
            Some(remark) if self.status.0 != Status::Failed => remark.status,
            _ => self.status.0,
        };
        let mut outcome = match status {
            Status::Passed if self.never_started => {
                Outcome::Skipped("skipped in the global set-up".to_owned())
            }
            Status::Passed if self.was_flaky => Outcome::Flaky,
            Status::Passed => Outcome::Passed,
            Status::Unknown => Outcome::Unfinished,
            Status::XFailed => Outcome::XFailed,
            Status::Failed if self.may_fail => Outcome::XFailed,
            Status::Failed => Outcome::Failed(Box::new(self.fault(is_pytests))),
            Status::Skipped => {
                let word = if ["notrun", "suppressed"].contains(&&*self.status.1) {
                    "disabled"
                } else {
                    &self.status.1
                };
                Outcome::Skipped(self.remark.as_ref().map_or(word, Remark::skip_reason).to_owned())
            }
        };
        let lacks_message = matches!(&outcome, Outcome::Failed(fault) if fault.message.is_empty());
        if !self.output.is_empty() && (self.is_ctests() || lacks_message) {
            let last_lines = hosted::last_lines(self.output.lines().rev());
            outcome = hosted::outcome(outcome, &Log::read(&self.output), &last_lines);
        }
        Test { name: self.full_name(runner, &outcome, last), outcome, took: self.took }
    }

    fn fault(&self, is_pytests: bool) -> TestFault {
        let Some(remark) = &self.remark else {
            return TestFault { place: place_of(self.tag), ..TestFault::default() };
        };
        let did_not_load = remark.message == "collection failure"
            || self.class == "Test suite failed to run"
            || self.class.ends_with("_FailedTest");
        // pytest counts the line of the `def` from 0.
        let own = place_of(self.tag).map(|own| {
            Place::new(&own.file, own.line.map(|n| n.saturating_add(is_pytests.into())))
        });
        let place = remark.place.clone().or_else(|| remark.place_in_text(is_pytests)).or(own);
        TestFault {
            message: remark.failure_message(did_not_load).to_owned(),
            place,
            did_not_load,
            frames: String::new(),
        }
    }

    /// As the runner accepts it on the command line, where the report shows which runner that is.
    fn full_name(&self, runner: Runner, outcome: &Outcome, last: &mut LastClass<'a>) -> String {
        let place = if let Outcome::Failed(fault) = outcome { fault.place.as_ref() } else { None };
        if runner == Runner::PYTEST && !self.class.is_empty() && place.is_none() {
            if last.class != self.class {
                let start = names::pytest(&unescaped(&self.class), "", None);
                *last = LastClass { class: self.class.clone(), start };
            }
            return [&*last.start, &unescaped(&self.name)].concat();
        }
        let (class, name) = (unescaped(&self.class), unescaped(&self.name));
        let is_module =
            self.remark.as_ref().is_some_and(|remark| remark.message.starts_with("collection "));
        let is_mesons = || {
            name.strip_prefix(&*class)
                .is_some_and(|rest| rest.starts_with(':') || rest.starts_with(" / "))
                || name
                    .split_once(" - ")
                    .and_then(|(_, rest)| rest.strip_prefix(&*class))
                    .is_some_and(|rest| rest.starts_with(':'))
        };
        // Catch2, bats and go name the program, the file or the package as the class.
        let is_bare = || {
            class.ends_with(".global")
                || class.ends_with(".bats")
                || class.contains('/') && name.starts_with("Test")
        };
        match runner {
            Runner::PYTEST if is_module && class.is_empty() => name.replace('.', "/") + ".py",
            _ if class.is_empty() => name.into_owned(),
            Runner::PYTEST => names::pytest(&class, &name, place.map(|place| &*place.file)),
            _ if runner == Runner::NEXTEST || class == name || is_bare() => name.into_owned(),
            _ if is_mesons() => names::meson(&name),
            _ => format!("{class}.{name}"),
        }
    }
}

fn place_of(tag: Tag) -> Option<Place> {
    Some(Place::new(&unescaped(&tag.get("file")?), tag.get("line").and_then(|line| number(&line))))
}

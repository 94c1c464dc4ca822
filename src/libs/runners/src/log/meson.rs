//! `meson test`.

use std::collections::{BTreeMap, HashMap};

use ci_guards_core::text::number;

use super::ledger::{Closing, Found, Guest, MOST_NAMES, Named, Told};
use super::line::Line;
use super::reader::{Format, Reader, Watch};
use crate::run::Runner;
use crate::test::{Counts, Outcome};
use crate::{hosted, names};

const MESON: Runner = Runner { name: "meson", no_tests_code: None, failure_code: None };
const FAILURES: &str = "Summary of Failures:";
const STATUSES: [&str; 10] = [
    "OK",
    "SKIP",
    "IGNORED",
    "FAIL",
    "EXPECTEDFAIL",
    "UNEXPECTEDPASS",
    "TIMEOUT",
    "ERROR",
    "INTERRUPT",
    "RUNNING",
];
/// meson pads a status to this width, which tells its lines from others.
const STATUS_WIDTH: usize = 14;

pub(super) const FORMAT: Format = Format {
    runner: MESON,
    words: &["OK          ", "SKIP", "FAIL", "RUNNING    ", "Ok:  ", "Summary", "ts defined."],
    wider_words: &["TIMEOUT", "ERROR", "UNEXPECTED", "INTERRUPT"],
    closes_failed_run: |text| text == FAILURES,
    reader: || Box::<Meson>::default(),
};

#[derive(Default)]
struct Meson {
    outcomes: BTreeMap<String, Outcome>,
    /// The test that the latest status line names. Its output may follow.
    current: String,
    /// With `-v` or `--print-errorlogs`, the tests' output is in the log.
    is_echoing: bool,
    /// The reader of the current test's output, and what other tests have printed before their result.
    guest: Option<Box<dyn Guest>>,
    running: HashMap<String, (Box<dyn Guest>, String)>,
    /// Passed tests whose programs ran nothing.
    idle: u64,
    lists_failures: bool,
    /// The totals so far, and whether they had the line `Fail:`.
    totals: Option<(Counts, bool, Closing)>,
}

impl Reader for Meson {
    fn read(&mut self, line: &Line, found: &mut Found) {
        let text = line.text;
        let total =
            text.split_once(":  ").and_then(|(label, count)| Some((label, number::<u64>(count)?)));
        if let Some((counts, is_whole, _)) = &mut self.totals {
            if let Some((label, count)) = total.filter(|(label, _)| *label != "Ok") {
                *is_whole |= label == "Fail";
                counts.add(match label {
                    "Expected Fail" => Counts { xfailed: count, ..Counts::new(0, 0, count) },
                    "Skipped" | "Ignored" => Counts::new(0, 0, count),
                    _ => Counts::new(0, count, 0),
                });
                return found.read_next_line();
            }
            self.close(found);
        }
        if let Some(("Ok", passed)) = total {
            self.end_output(line);
            self.totals = Some((Counts::new(passed, 0, 0), false, Closing::new(MESON, line)));
            found.read_next_line();
        } else if let Some((name, status, details)) = status_line(text) {
            self.end_output(line);
            self.read_status(name, status, details, found);
        } else if text == FAILURES {
            self.end_output(line);
            self.lists_failures = true;
            found.read_next_line();
        } else if ["No tests defined.", "No suitable tests defined."].contains(&text) {
            found.close_run(Counts::default(), &mut Named::default(), Closing::new(MESON, line));
        } else if text.starts_with(">>> ") && !self.current.is_empty() {
            self.is_echoing = true;
        } else if self.is_echoing {
            self.guest = self.guest.take().or_else(|| found.guests.as_ref().map(|new| new()));
            if self.guest.as_mut().is_some_and(|guest| guest.read(line)) {
                found.read_next_line();
            }
        }
    }

    fn watch(&self) -> Watch {
        match () {
            () if self.is_echoing && self.totals.is_none() => Watch::Hosts,
            () if !self.outcomes.is_empty() => Watch::Shares,
            () => Watch::Idle,
        }
    }

    fn is_capturing(&self) -> bool {
        true
    }

    fn finish(&mut self, found: &mut Found, _: &Told) {
        self.close(found);
        if self.is_echoing || !self.outcomes.is_empty() {
            found.never_closed(MESON, &mut self.named());
        }
    }
}

impl Meson {
    fn read_status(&mut self, shown: &str, status: &str, details: &str, found: &mut Found) {
        found.read_next_line();
        let name = names::meson(shown);
        if self.lists_failures
            && self.outcomes.get(&name).is_some_and(|known| known.counts().failed > 0)
        {
            return;
        }
        found.saw_test(&name);
        self.current.clone_from(&name);
        let outcome = match status {
            "RUNNING" => return,
            "OK" => Outcome::Passed,
            "EXPECTEDFAIL" => Outcome::XFailed,
            "SKIP" | "IGNORED" => Outcome::Skipped(details.to_owned()),
            _ if details.is_empty() => Outcome::failed(status, None),
            _ => Outcome::failed(format!("{status} ({details})"), None),
        };
        found.shows_failure |= outcome.counts().failed > 0;
        // With --repeat, one failure fails the test.
        if self.outcomes.len() < MOST_NAMES
            && self.outcomes.get(&name).is_none_or(|known| known.counts().failed == 0)
        {
            self.outcomes.insert(name.clone(), outcome);
        }
        if let Some((guest, said)) = self.running.remove(&name) {
            self.amend(name, Some(guest), &said);
        }
    }

    /// The current test's output has ended before this line.
    fn end_output(&mut self, line: &Line) {
        let (name, guest) = (std::mem::take(&mut self.current), self.guest.take());
        if !self.is_echoing || name.is_empty() {
            return;
        }
        let output = line
            .earlier()
            .take_while(|text| !text.starts_with(">>> ") && status_line(text).is_none());
        let is_tests =
            |text: &String| !text.starts_with(['―', '-']) && !text.contains(" time out (After ");
        let said = hosted::last_lines(output.filter(is_tests));
        match guest {
            _ if self.outcomes.contains_key(&name) => self.amend(name, guest, &said),
            Some(guest) if self.running.len() < 1000 => {
                drop(self.running.insert(name, (guest, said)))
            }
            _ => {}
        }
    }

    fn amend(&mut self, name: String, guest: Option<Box<dyn Guest>>, said: &str) {
        let Some(own) = self.outcomes.remove(&name) else { return };
        let was_pass = own.is_pass();
        let outcome = hosted::outcome(own, &guest.map(Guest::finish).unwrap_or_default(), said);
        self.idle += u64::from(was_pass && !outcome.is_pass());
        self.outcomes.insert(name, outcome);
    }

    fn named(&mut self) -> Named {
        let mut named = Named::default();
        std::mem::take(&mut self.outcomes)
            .into_iter()
            .for_each(|(name, outcome)| named.add(&name, outcome));
        named
    }

    fn close(&mut self, found: &mut Found) {
        if let Some((mut counts, true, closing)) = self.totals.take() {
            let mut run = std::mem::take(self);
            let idle = run.idle.min(counts.passed);
            (counts.passed, counts.skipped) =
                (counts.passed - idle, counts.skipped.saturating_add(idle));
            found.close_run(counts, &mut run.named(), closing);
        }
    }
}

/// Name, status and details in `3/5 NAME   FAIL            0.00s   exit status 1`.
fn status_line(text: &str) -> Option<(&str, &str, &str)> {
    let (position, rest) = text.trim_start().split_once(' ')?;
    position.split_once('/').and_then(|(at, all)| number::<u32>(at).and(number::<u32>(all)))?;
    if let Some(name) = rest.strip_suffix(" RUNNING") {
        return Some((name.trim_end(), "RUNNING", ""));
    }
    STATUSES.iter().find_map(|status| {
        let (name, rest) = rest.rsplit_once(&format!(" {status:STATUS_WIDTH$} "))?;
        let (seconds, details) = rest.trim_start().split_once('s')?;
        number::<f64>(seconds).map(|_| (name.trim_end(), *status, details.trim()))
    })
}

//! cargo-nextest.

use std::collections::HashMap;
use std::sync::LazyLock;

use ci_guards_ci::Place;
use ci_guards_diagnose::Needles;

use super::ledger::{Closing, Found, Kin, MOST_NAMES, Named, Told, extend_message};
use super::line::{Line, count_of, tests};
use super::reader::{Format, Reader, Watch};
use crate::places::{ends_rust_panic, rust_panic};
use crate::run::{Gap, Runner};
use crate::test::{Counts, Outcome, Test};

pub(super) const FORMAT: Format = Format {
    runner: Runner::NEXTEST,
    words: &[" across "],
    wider_words: &[],
    closes_failed_run: |text| {
        text.trim_start().starts_with("Summary [") && count_of(text, "failed") > 0
    },
    reader: || Box::<Nextest>::default(),
};
static IN_RUN: LazyLock<Needles> = LazyLock::new(|| {
    Needles::new(&[
        " across ",
        "Summary",
        "FAIL",
        "START",
        "SLOW",
        "SIGS",
        "SIGA",
        "SIGK",
        "TIMEOUT",
        "panicked at",
    ])
});

#[derive(Default)]
struct Nextest {
    depth: u32,
    /// The summary is followed by the names of failed and flaky tests.
    after_summary: bool,
    /// The place and the message, by test.
    panics: HashMap<String, (Place, String)>,
    /// The test whose message goes on in the next line.
    panicking: Option<String>,
}

impl Reader for Nextest {
    fn read(&mut self, line: &Line, found: &mut Found) {
        let text = line.text.trim_start();
        if text
            .strip_prefix("Starting ")
            .and_then(tests)
            .is_some_and(|(_, rest)| rest.starts_with(" across "))
        {
            (self.depth, self.after_summary) = (self.depth + 1, false);
        }
        if self.depth == 0 && !self.after_summary {
            return;
        }
        let panicking = self.panicking.take();
        if let Some((thread, place)) = rust_panic(text).filter(|_| self.panics.len() < MOST_NAMES) {
            self.panics.insert(thread.to_owned(), (place, String::new()));
            self.panicking = Some(thread.to_owned());
            return found.read_next_line();
        }
        let Some((status, rest)) = text
            .split_once(" [")
            .and_then(|(status, rest)| Some((status, rest.split_once("] ")?.1)))
            .filter(|(status, _)| *status == "Summary" || !status.contains(char::is_lowercase))
        else {
            if let Some((_, message)) =
                panicking.as_ref().and_then(|test| self.panics.get_mut(test))
                && !ends_rust_panic(text)
            {
                extend_message(message, text, found);
                self.panicking = panicking;
            }
            return;
        };
        // The names come on the lines right after the summary.
        found.follow = (self.after_summary || status == "Summary").into();
        if status == "Summary" {
            return self.close(rest, line, found);
        }
        let name = rest
            .strip_prefix('(')
            .and_then(|rest| rest.split_once(") "))
            .map_or(rest, |(_, name)| name);
        let test = name.split_once(' ').map_or(name, |(_, test)| test);
        if !self.after_summary {
            found.saw_test(test);
            found.shows_failure |= status.ends_with("FAIL");
            if status.ends_with("START") && found.told.len() < MOST_NAMES {
                found.told.insert(test.to_owned());
            }
            return;
        }
        let outcome = if status.starts_with("FLAKY") {
            Outcome::Flaky
        } else if ["FAIL", "SIG", "TIMEOUT"].iter().any(|word| status.contains(word)) {
            let (place, message) = self.panics.get(test).cloned().unzip();
            Outcome::failed(message.unwrap_or_else(|| status.to_owned()), place)
        } else {
            return;
        };
        if let Some(tests) = found.last_tests(Runner::NEXTEST) {
            tests.named.push(Test::new(test, outcome));
        }
    }

    fn watch(&self) -> Watch {
        if self.depth > 0 { Watch::Owns(&IN_RUN) } else { Watch::Idle }
    }

    fn is_capturing(&self) -> bool {
        true
    }

    fn finish(&mut self, found: &mut Found, _: &Told) {
        if self.depth > 0 {
            found.never_closed(Runner::NEXTEST, &mut Named::default());
        }
    }
}

impl Nextest {
    fn close(&mut self, summary: &str, line: &Line, found: &mut Found) {
        let Some((ran, items)) = summary.split_once(" run: ") else { return };
        self.depth = self.depth.saturating_sub(1);
        let kin = (self.depth > 0).then(|| found.settle(Kin::Unknown));
        if kin == Some(Kin::Child) {
            return;
        }
        self.after_summary = true;
        let [passed, skipped, flaky] =
            ["passed", "skipped", "flaky"].map(|label| count_of(items, label));
        let failed = ["failed", "timed out", "exec failed"].map(|label| count_of(items, label));
        let failed = failed.into_iter().fold(0, u64::saturating_add);
        let closing = Closing { kin, ..Closing::new(Runner::NEXTEST, line) };
        found.close_run(
            Counts { flaky, ..Counts::new(passed, failed, skipped) },
            &mut Named::default(),
            closing,
        );
        // `3/5 tests run`
        if ran.contains('/') {
            found.evidence.add_gap(Gap::broke_off(format!("nextest stopped early ({ran} run)")));
        }
    }
}

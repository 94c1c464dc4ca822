//! Julia's `Test`. It counts each `@test`, and prints a table for each outermost `@testset`.

use std::collections::HashMap;

use ci_guards_core::text::number;

use super::ledger::{Closing, Found, MOST_NAMES, Named, Told, extend_message, never_closed};
use super::line::Line;
use super::reader::{Format, Reader};
use crate::places::leading_place;
use crate::run::Runner;
use crate::test::{Counts, Outcome};

const JULIA: Runner = Runner { name: "Julia", no_tests_code: None, failure_code: Some(1) };

pub(super) const FORMAT: Format = Format {
    runner: JULIA,
    words: &["Summary", "t Failed", "During Test"],
    wider_words: &[],
    closes_failed_run: |text| text.contains("Some tests did not pass: "),
    reader: || Box::<Julia>::default(),
};

#[derive(Default)]
struct Julia {
    /// The column titles of each rank's table, whose first row comes next.
    headers: HashMap<String, String>,
    named: Named,
    in_message: bool,
}

impl Reader for Julia {
    fn read(&mut self, line: &Line, found: &mut Found) {
        let text = line.text;
        let was_in_message = std::mem::take(&mut self.in_message);
        if let Some((title, columns)) = text.rsplit_once('|') {
            if title.trim_end().ends_with("Test Summary:") && self.headers.len() < MOST_NAMES {
                self.headers.insert(line.rank.clone(), columns.to_owned());
                // Other ranks may print before the row.
                return found.follow = 100;
            }
            if let Some(counts) =
                self.headers.get(&line.rank).and_then(|header| row(header, columns))
            {
                self.headers.remove(&line.rank);
                found.follow *= u8::from(!self.headers.is_empty());
                if counts.skipped > 0 {
                    self.named.explain_skips("marked as broken or skipped", counts.skipped);
                }
                return found.close_run(counts, &mut self.named, Closing::new(JULIA, line));
            }
        }
        let failure = ["Test Failed at ", "Error During Test at "].iter().find_map(|words| {
            let (set, rest) = text.split_once(words)?;
            let (place, _) =
                leading_place(rest).filter(|(place, _)| place.file.ends_with(".jl"))?;
            Some((set.strip_suffix(": ").unwrap_or("(outside a test set)"), place))
        });
        if let Some((set, place)) = failure {
            self.named.fail(set, Some(place), "");
            (self.in_message, found.shows_failure) = (true, true);
            found.read_next_line();
        } else if was_in_message
            && text.starts_with(' ')
            && text.trim() != "Stacktrace:"
            && let Some(Outcome::Failed(fault)) =
                self.named.failed.last_mut().map(|test| &mut test.outcome)
        {
            self.in_message = true;
            extend_message(&mut fault.message, text, found);
        }
    }

    fn finish(&mut self, found: &mut Found, _: &Told) {
        let failed = self.named.failed.len() as u64;
        if !self.headers.is_empty() || failed > 0 {
            found.unproven(JULIA, &mut self.named, Counts::new(0, failed, 0), never_closed(JULIA));
        }
    }
}

/// A count ends where its column's title does, and a zero is left blank.
fn row(header: &str, columns: &str) -> Option<Counts> {
    if columns.trim_start().starts_with("No tests") {
        return Some(Counts::default());
    }
    let count = |title: &str| {
        let cell = columns.get(..header.find(title)? + title.len())?;
        number::<u64>(cell.rsplit(' ').next()?)
    };
    let [passed, failed, errors, broken] =
        ["Pass", "Fail", "Error", "Broken"].map(|title| count(title).unwrap_or(0));
    // Broken is `@test_skip` as well as `@test_broken`, so it is not known to have run.
    let counts = Counts::new(passed, failed.saturating_add(errors), broken);
    (count("Total")? == counts.total()).then_some(counts)
}

//! Catch2 2 and 3, with the console or the compact reporter. It counts test cases, not assertions.

use ci_guards_core::text::number;

use super::ledger::{Closing, Found, Named, Told, extend_message};
use super::line::{Line, tests};
use super::reader::{Format, Reader};
use crate::places::leading_place;
use crate::run::Runner;
use crate::test::{Counts, Outcome};

const CATCH2: Runner = Runner { name: "Catch2", no_tests_code: Some(2), failure_code: None };
/// Its exit code when all test cases skipped.
const SKIPPING_CATCH2: Runner = Runner { no_tests_code: Some(4), ..CATCH2 };

pub(super) const FORMAT: Format = Format {
    runner: CATCH2,
    words: &["Randomness seeded", "Catch v", "t case", "s ran", "FAIL", "SKIP", "failed"],
    wider_words: &[],
    closes_failed_run: |text| {
        text.starts_with("test cases: ") && summary(text).is_some_and(|counts| counts.failed > 0)
    },
    reader: || Box::<Catch2>::default(),
};

#[derive(Default)]
struct Catch2 {
    /// Version 2 prints nothing until an assertion fails.
    open: u32,
    named: Named,
    /// The test case and the outcome whose message is being printed.
    pending: Option<(String, Outcome)>,
}

impl Reader for Catch2 {
    fn read(&mut self, line: &Line, found: &mut Found) {
        let text = line.text;
        let result = leading_place(text);
        let ends_message = result.is_some() || is_rule(text, '-') || is_rule(text, '=');
        if let Some(counts) =
            summary(text).filter(|_| !text.starts_with("No ") || self.is_awaited(line))
        {
            self.end_message();
            self.open = self.open.saturating_sub(1);
            let runner = if counts.skipped > 0 { SKIPPING_CATCH2 } else { CATCH2 };
            found.close_run(
                counts,
                &mut std::mem::take(&mut self.named),
                Closing::new(runner, line),
            );
            return;
        }
        match &mut self.pending {
            Some(_) if ends_message => self.end_message(),
            Some((_, Outcome::Failed(fault))) => {
                return extend_message(&mut fault.message, text, found);
            }
            Some((_, Outcome::Skipped(_))) if text.starts_with("explicitly with message") => {
                return found.read_next_line();
            }
            Some((_, Outcome::Skipped(reason))) => {
                // A long reason is wrapped.
                reason.extend([if reason.is_empty() { "" } else { " " }, text.trim()]);
                return found.follow = found.follow.max((reason.len() < 300).into());
            }
            _ => {}
        }
        if text.starts_with("Randomness seeded to: ") {
            self.open = self.open.saturating_add(1);
        } else if text.contains(" is a Catch v") {
            self.open = self.open.max(1);
        } else if let Some((place, rest)) = result {
            if let Some(message) = rest.strip_prefix("failed: ") {
                // The compact reporter names no test case.
                return self.named.fail(&format!("({place})"), Some(place), message);
            }
            let outcome = match rest {
                "FAILED:" => Outcome::failed("", Some(place)),
                "SKIPPED:" => Outcome::Skipped(String::new()),
                _ => return,
            };
            found.shows_failure |= rest == "FAILED:";
            self.pending = test_case(line).map(|name| (name, outcome));
            found.read_next_line();
        }
    }

    fn finish(&mut self, found: &mut Found, _: &Told) {
        self.end_message();
        if self.open > 0 {
            found.never_closed(CATCH2, &mut self.named);
        }
    }
}

impl Catch2 {
    fn is_awaited(&self, line: &Line) -> bool {
        self.open > 0 || line.earlier().next().is_some_and(|rule| is_rule(&rule, '='))
    }

    /// A test case's first failure stands for it.
    fn end_message(&mut self) {
        if let Some((name, outcome)) = self.pending.take()
            && self.named.fault(&name).is_none()
        {
            self.named.add(&name, outcome);
        }
    }
}

fn is_rule(text: &str, rule: char) -> bool {
    text.len() >= 20 && text.chars().all(|c| c == rule)
}

/// The name in the latest heading, which stands between two rules, above its indented sections.
fn test_case(line: &Line) -> Option<String> {
    let above = line
        .earlier()
        .skip_while(|text| !is_rule(text, '.'))
        .skip_while(|text| !is_rule(text, '-'));
    let mut heading: Vec<_> =
        above.skip(1).take_while(|text| !is_rule(text, '-')).take(50).collect();
    heading.reverse();
    let name: Vec<_> = heading.into_iter().take_while(|text| !text.starts_with(' ')).collect();
    Some(name.join(" ")).filter(|name| !name.is_empty())
}

fn summary(text: &str) -> Option<Counts> {
    let cases = |text: &str| {
        let (count, rest) = tests(text.trim_start_matches("both ").trim_start_matches("all "))?;
        rest.starts_with(" case").then_some(count)
    };
    if let Some(columns) = text.strip_prefix("test cases: ") {
        let (total, columns) = columns.split_once('|')?;
        let mut counts = Counts::default();
        for column in columns.split('|') {
            let (count, label) = column.trim().split_once(' ')?;
            let count = number(count)?;
            counts.add(match label {
                "passed" => Counts::new(count, 0, 0),
                "skipped" => Counts::new(0, 0, count),
                "failed as expected" => Counts { xfailed: count, ..Counts::new(0, 0, count) },
                _ => Counts::new(0, count, 0),
            });
        }
        number::<u64>(total).map(|_| counts)
    } else if let Some(rest) = text.strip_prefix("All tests passed (") {
        Some(Counts::new(cases(rest.split_once(" in ")?.1)?, 0, 0))
    } else if ["No tests ran", "No tests ran."].contains(&text) {
        Some(Counts::default())
    } else if !text.contains(" assertion") {
        None
    } else if let Some(rest) = text.strip_prefix("Passed ") {
        Some(Counts::new(cases(rest)?, 0, 0))
    } else {
        Some(Counts::new(0, cases(text.strip_prefix("Failed ")?)?, 0))
    }
}

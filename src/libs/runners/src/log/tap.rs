//! The Test Anything Protocol, as bats prints it. Indented subtests count through their parent.

use std::collections::BTreeMap;

use ci_guards_ci::Place;
use ci_guards_core::text::number;

use super::ledger::{Closing, Found, MOST_NAMES, Named, Told, extend_message};
use super::line::Line;
use super::reader::{Format, Reader, Watch};
use crate::run::{Gap, Runner};
use crate::test::{Counts, Outcome};

const TAP: Runner = Runner { name: "TAP", no_tests_code: None, failure_code: None };

pub(super) const FORMAT: Format = Format {
    runner: TAP,
    // A line may start with a prefix, or with a colour, which ends in `m`.
    words: &["\n1..", "1..0", "\nok 1", " ok 1", ":ok 1", "mok 1"],
    wider_words: &["\nok ", " ok ", ":ok ", "mok ", " 1..", ":1..", "Bail out!"],
    closes_failed_run: |_| false,
    reader: || Box::<Tap>::default(),
};

/// Each rank's latest run.
#[derive(Default)]
struct Tap(BTreeMap<String, Stream>);

#[derive(Default)]
struct Stream {
    plan: Option<u64>,
    counts: Counts,
    named: Named,
    /// The test whose diagnostics may follow.
    failed: Option<String>,
    bailed_out: Option<String>,
}

impl Reader for Tap {
    fn read(&mut self, line: &Line, found: &mut Found) {
        let (text, stream) = (line.text, self.0.get_mut(&line.rank));
        if let Some((size, rest)) = plan(text) {
            // A plan comes first or last.
            let stream = match stream {
                Some(stream) if stream.plan.is_none() => stream,
                _ => self.start(line, found),
            };
            (stream.plan, stream.failed) = (Some(size), None);
            if size == 0 && !rest.is_empty() {
                stream.counts.skipped += 1;
                stream.named.explain_skips(directive(rest, "skip").map_or(rest, |(_, why)| why), 1);
            }
        } else if let Some((is_ok, test_number, rest)) = result(text) {
            let stream = match stream {
                Some(stream)
                    if test_number != Some(1)
                        || stream.counts.total() == 0 && stream.plan != Some(0) =>
                {
                    stream
                }
                None if test_number != Some(1) => return,
                _ => {
                    // The search misses a plan behind a prefix.
                    let size = line
                        .earlier()
                        .take(5)
                        .take_while(|text| result(text).is_none())
                        .find_map(|text| Some(plan(&text)?.0));
                    let is_last_runs = stream.is_some() && line.rank.is_empty();
                    let stream = self.start(line, found);
                    stream.plan = size.filter(|size| *size > 0 && !is_last_runs);
                    stream
                }
            };
            if test_number.is_some() || !stream.is_whole() {
                stream.read_result(is_ok, rest, found);
            }
        } else if let Some(stream) = stream {
            stream.read_remark(text, found);
        }
    }

    fn watch(&self) -> Watch {
        if self.0.values().all(Stream::is_whole) { Watch::Idle } else { Watch::Shares }
    }

    fn finish(&mut self, found: &mut Found, _: &Told) {
        std::mem::take(&mut self.0)
            .into_iter()
            .for_each(|(rank, stream)| stream.close(rank, found));
    }
}

impl Tap {
    fn start(&mut self, line: &Line, found: &mut Found) -> &mut Stream {
        let oldest = if self.0.len() < MOST_NAMES { None } else { self.0.pop_first() };
        for (rank, stream) in self.0.remove_entry(&line.rank).into_iter().chain(oldest) {
            stream.close(rank, found);
        }
        self.0.entry(line.rank.clone()).or_default()
    }
}

impl Stream {
    fn is_whole(&self) -> bool {
        self.plan.is_some_and(|size| size == 0 || size == self.counts.total())
    }

    fn read_result(&mut self, is_ok: bool, text: &str, found: &mut Found) {
        let (name, outcome) = match (directive(text, "skip"), directive(text, "todo")) {
            (Some((name, why)), _) => (name, Outcome::Skipped(why.to_owned())),
            (_, Some((name, _))) => (name, if is_ok { Outcome::Passed } else { Outcome::XFailed }),
            _ if is_ok => (text, Outcome::Passed),
            _ => (text, Outcome::failed("", None)),
        };
        let name = without_time(name);
        found.saw_test(name);
        self.counts.add(outcome.counts());
        self.failed = (outcome.counts().failed > 0).then(|| name.to_owned());
        found.shows_failure |= self.failed.is_some();
        if self.failed.is_some() || self.is_whole() {
            found.read_next_line();
        }
        self.named.add(name, outcome);
    }

    /// A failure's diagnostics are comments, or an indented block of YAML.
    fn read_remark(&mut self, text: &str, found: &mut Found) {
        if text.starts_with("Bail out!") {
            self.bailed_out = Some(text.to_owned());
        }
        let remark = text.strip_prefix('#').or(text.strip_prefix("  ")).map(str::trim);
        let fault = self.failed.as_ref().and_then(|name| self.named.fault(name));
        let Some((remark, fault)) = remark.zip(fault) else { return self.failed = None };
        let place =
            remark.split_once("in test file ").and_then(|(_, rest)| rest.split_once(", line "));
        if let Some((file, line)) = place {
            fault.place = Some(Place::new(file, number(line.trim_end_matches(')'))));
        }
        if place.is_some() || ["", "---", "...", "message: |"].contains(&remark) {
            found.read_next_line();
        } else {
            extend_message(&mut fault.message, remark, found);
        }
    }

    fn close(mut self, rank: String, found: &mut Found) {
        let (counts, ran) = (self.counts, self.counts.total());
        let gap = match (self.bailed_out.take(), self.plan) {
            (Some(words), _) => Gap::broke_off(format!("a TAP run stopped early ({words})")),
            _ if self.is_whole() => {
                return found.close_run(
                    counts,
                    &mut self.named,
                    Closing { runner: TAP, kin: None, rank, scope: None },
                );
            }
            // Any program can print one such line.
            (_, None) if ran == 1 && counts.failed == 0 => return,
            (_, None) => Gap::broke_off("a TAP run never printed its plan"),
            (_, Some(size)) => {
                let what = format!("a TAP run planned {size} tests, and reported on {ran}");
                Gap { broke_off: ran > 0, ..Gap::broke_off(what) }
            }
        };
        found.unproven(TAP, &mut self.named, counts, gap);
    }
}

/// The size and the comment in `1..3` or `1..0 # SKIP no GPU`.
fn plan(text: &str) -> Option<(u64, &str)> {
    let rest = text.strip_prefix("1..")?;
    let (size, comment) = rest.split_at(rest.find('#').unwrap_or(rest.len()));
    Some((number(size)?, comment))
}

/// Whether it passed, the number and the rest in `not ok 3 - NAME`.
fn result(text: &str) -> Option<(bool, Option<u64>, &str)> {
    let rest = text.strip_prefix("not ").unwrap_or(text).strip_prefix("ok ")?;
    let (first, after) = rest.split_once(' ').unwrap_or((rest, ""));
    let test_number = number(first);
    let name =
        if test_number.is_some() { after.strip_prefix("- ").unwrap_or(after) } else { after };
    (test_number.is_some() || first == "-").then_some((text.starts_with("ok"), test_number, name))
}

/// The text before and after `# SKIP` or `# TODO`, in any letter case.
fn directive<'a>(text: &'a str, word: &str) -> Option<(&'a str, &'a str)> {
    text.match_indices('#').find_map(|(at, _)| {
        let (before, rest) = (&text[..at], text[at + 1..].trim_start());
        let is_it = rest.get(..word.len())?.eq_ignore_ascii_case(word) && !before.ends_with('\\');
        is_it.then(|| (before.trim_end(), rest.split_once(' ').map_or("", |(_, why)| why)))
    })
}

/// bats adds `# in 5 ms` or `in 5ms`.
fn without_time(name: &str) -> &str {
    let timed = name.strip_suffix("ms").and_then(|rest| rest.rsplit_once(" in "));
    timed
        .filter(|(_, time)| number::<u64>(time).is_some())
        .map_or(name, |(name, _)| name.trim_end_matches(" #"))
}

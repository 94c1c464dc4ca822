//! What pytest says about single tests: failures and their places, skip reasons and reruns.

use std::collections::{BTreeSet, HashMap};

use ci_guards_ci::Place;
use ci_guards_core::text::number;

use super::syntax::Summary;
use crate::log::ledger::{Closing, Found, MOST_NAMES, Named};
use crate::places::{is_own_code, leading_place};
use crate::test::Outcome;

#[derive(Default)]
pub(super) struct Details {
    pub(super) named: Named,
    heading: String,
    /// By heading: the place, and the `E` lines of the last exception.
    tracebacks: HashMap<String, (Option<Place>, String)>,
    /// A place has ended the exception, so further `E` lines are the next one's.
    error_has_ended: bool,
    /// Tests that were rerun, and have not failed or skipped since.
    rerun: BTreeSet<String>,
    reruns_in_progress_lines: u64,
    /// The file that did not load, until the short summary names it.
    not_loaded: Option<String>,
    verbose_skips: Vec<(String, String)>,
    has_listed_skips: bool,
}

impl Details {
    pub(super) fn close_run(&mut self, summary: Summary, closing: Closing, found: &mut Found) {
        let Summary { mut counts, reruns, deselected } = summary;
        self.named.deselected = deselected;
        let (names, in_progress) =
            (std::mem::take(&mut self.rerun), std::mem::take(&mut self.reruns_in_progress_lines));
        if reruns > 0 {
            let certain = u64::from(counts.failed == 0 && counts.skipped == 0);
            counts.flaky =
                (names.len() as u64).max(in_progress).max(certain).min(counts.passed).min(reruns);
            names
                .iter()
                .take(counts.flaky as usize)
                .for_each(|name| self.named.add(name, Outcome::Flaky));
        }
        if let Some(file) = self.not_loaded.take_if(|_| counts.failed > 0) {
            let (place, message) = self.tracebacks.remove(&file).unwrap_or_default();
            self.named.add(&file, Outcome::not_loaded(message, place));
        }
        // The short summary has the reasons whole.
        let is_listed = std::mem::take(&mut self.has_listed_skips);
        for (id, reason) in self.verbose_skips.drain(..) {
            self.named.add(&id, Outcome::Skipped(if is_listed { String::new() } else { reason }));
        }
        found.close_run(counts, &mut self.named, closing);
    }

    pub(super) fn read_heading(&mut self, title: &str) {
        if let Some(file) = title.strip_prefix("ERROR collecting ") {
            self.not_loaded = Some(file.to_owned());
        }
        let prefixes = ["ERROR collecting ", "ERROR at setup of ", "ERROR at teardown of "];
        let name = prefixes.iter().find_map(|prefix| title.strip_prefix(prefix));
        // This rule only separates the frames of a traceback.
        if !title.starts_with("_ ") {
            name.unwrap_or(title).clone_into(&mut self.heading);
            self.error_has_ended = true;
        }
    }

    /// A line of xdist's `-v`, after its `[gw0] `.
    pub(super) fn read_worker_line(&mut self, text: &str) {
        let text = text.split_once("%] ").map_or(text, |(_, rest)| rest);
        if let Some((outcome, id)) = text.split_once(' ') {
            self.read_progress(id, outcome);
        }
    }

    /// `outcome` is a verbose line's word, or a file's marks.
    pub(super) fn read_progress(&mut self, id: &str, outcome: &str) {
        if outcome.starts_with("RERUN") {
            if self.rerun.len() < MOST_NAMES {
                self.rerun.insert(id.to_owned());
            }
        } else if ["FAILED", "ERROR", "SKIPPED", "XFAIL"]
            .iter()
            .any(|word| outcome.starts_with(word))
        {
            self.rerun.remove(id);
            if let Some(rest) =
                outcome.strip_prefix("SKIPPED").filter(|_| self.verbose_skips.len() < MOST_NAMES)
            {
                let reason = rest.strip_prefix(" (").and_then(|rest| rest.rsplit_once(')'));
                self.verbose_skips
                    .push((id.to_owned(), reason.map_or("", |(reason, _)| reason).to_owned()));
            }
        } else if !outcome.starts_with("PASSED") {
            self.reruns_in_progress_lines += outcome.matches("R.").count() as u64;
        }
    }

    pub(super) fn read_summary_line(&mut self, text: &str) {
        match text.split_once(' ') {
            Some(("RERUN", id)) => self.read_progress(id, "RERUN"),
            Some(("SKIPPED", rest)) => {
                if let Some((count, rest)) =
                    rest.strip_prefix('[').and_then(|rest| rest.split_once("] "))
                {
                    self.named.explain_skips(
                        rest.split_once(": ").map_or(rest, |(_, reason)| reason),
                        number(count).unwrap_or(1),
                    );
                    self.has_listed_skips = true;
                }
            }
            // Another rank's progress can start a line with the same words.
            Some((outcome @ ("FAILED" | "ERROR"), rest)) if !rest.starts_with([' ', '[']) => {
                let (id, message) = rest.split_once(" - ").unwrap_or((rest, ""));
                let (file, test) = id.split_once("::").unwrap_or((id, id));
                self.rerun.remove(id);
                // The rerun section lists a test without its message.
                self.named.failed.retain(|known| {
                    known.name != id || known.fault().is_some_and(|fault| !fault.message.is_empty())
                });
                let (place, error) =
                    self.tracebacks.remove(&test.replace("::", ".")).unwrap_or_default();
                // The short summary has what fits the terminal's width.
                let is_cut = message.is_empty() || message.ends_with("...");
                let message = if is_cut && !error.is_empty() { &error } else { message };
                let place = place.or_else(|| Some(Place::new(file, None)));
                if outcome == "ERROR"
                    && file == id
                    && (file.ends_with(".py") || self.not_loaded.is_some())
                {
                    self.not_loaded = None;
                    self.named.add(id, Outcome::not_loaded(message, place));
                } else {
                    self.named.fail(id, place, message);
                }
            }
            _ if self.tracebacks.len() >= MOST_NAMES => {}
            Some(("E", error)) => {
                let (_, message) = self.tracebacks.entry(self.heading.clone()).or_default();
                if std::mem::take(&mut self.error_has_ended) {
                    error.trim_start().clone_into(message);
                } else if message.len() < 1000 {
                    message.extend(["\n", error.trim_start()]);
                }
            }
            _ => {
                if let Some((place, _)) = leading_place(text).filter(|_| !text.starts_with(' ')) {
                    self.error_has_ended = true;
                    if is_own_code(&place) {
                        self.tracebacks.entry(self.heading.clone()).or_default().0 = Some(place);
                    }
                }
            }
        }
    }
}

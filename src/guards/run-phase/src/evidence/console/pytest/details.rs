//! What pytest says about single tests: failures and their places, skip reasons and reruns.

use std::collections::{BTreeSet, HashMap};

use ci_guards_ci::Place;

use super::syntax::Summary;
use crate::evidence::console::ledger::MOST_NAMES;
use crate::evidence::{Counts, Tally, is_own_code, leading_place, number};

#[derive(Default)]
pub(super) struct Details {
    heading: String,
    places: HashMap<String, Place>,
    /// Tests that were rerun, and have not failed or skipped since.
    rerun: BTreeSet<String>,
    reruns_in_progress_lines: u64,
    saw_collection_error: bool,
    verbose_skips: Tally,
    has_listed_skips: bool,
}

impl Details {
    /// The counts of a run that has closed, with its flaky tests.
    pub(super) fn complete(&mut self, summary: Summary, tally: &mut Tally) -> Counts {
        let Summary { mut counts, reruns, .. } = summary;
        let (names, in_progress) =
            (std::mem::take(&mut self.rerun), std::mem::take(&mut self.reruns_in_progress_lines));
        if reruns > 0 {
            let certain = u64::from(counts.failed == 0 && counts.skipped == 0);
            counts.flaky =
                (names.len() as u64).max(in_progress).max(certain).min(counts.passed).min(reruns);
            names.iter().take(counts.flaky as usize).for_each(|name| tally.name_flaky(name));
        }
        tally.collection_failed |=
            counts.failed > 0 && std::mem::take(&mut self.saw_collection_error);
        counts
    }

    pub(super) fn finish(&self, tally: &mut Tally) {
        if !self.has_listed_skips {
            tally.merge(&self.verbose_skips);
        }
    }

    pub(super) fn read_heading(&mut self, title: &str) {
        self.saw_collection_error |= title.starts_with("ERROR collecting ");
        let prefixes = ["ERROR collecting ", "ERROR at setup of ", "ERROR at teardown of "];
        let name = prefixes.iter().find_map(|prefix| title.strip_prefix(prefix));
        name.unwrap_or(title).clone_into(&mut self.heading);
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
            if let Some((reason, _)) =
                outcome.strip_prefix("SKIPPED (").and_then(|rest| rest.rsplit_once(')'))
            {
                self.verbose_skips.explain_skips(reason, 1);
            }
        } else if !outcome.starts_with("PASSED") {
            self.reruns_in_progress_lines += outcome.matches("R.").count() as u64;
        }
    }

    pub(super) fn read_summary_line(&mut self, text: &str, tally: &mut Tally) {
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
            // Another rank's progress can start a line with the same words.
            Some((outcome @ ("FAILED" | "ERROR"), rest)) if !rest.starts_with([' ', '[']) => {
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

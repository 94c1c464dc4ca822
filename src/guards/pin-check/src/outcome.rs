//! What a run has read, found and changed.

use std::collections::HashSet;

use crate::entry::Entry;
use crate::finding::{Finding, Remarks, Spot};
use crate::pins::{Pin, Reference};
use crate::settings::Settings;

/// A file that was checked.
#[derive(Debug)]
pub(crate) struct File {
    pub(crate) entry: Entry,
    pub(crate) references: Vec<Reference>,
    /// The names of its Azure container resources.
    pub(crate) aliases: Vec<String>,
}

impl File {
    pub(crate) fn new(entry: &Entry) -> Self {
        Self { entry: entry.clone(), references: Vec::new(), aliases: Vec::new() }
    }
}

/// A pin that was written, or that a dry run would write.
#[derive(Debug, Clone)]
pub(crate) struct Change {
    pub(crate) spot: Spot,
    pub(crate) from: String,
    pub(crate) to: String,
}

#[derive(Debug, Default)]
pub(crate) struct Outcome {
    pub(crate) files: Vec<File>,
    pub(crate) remarks: Remarks,
    /// The findings that are only warnings.
    pub(crate) advisories: Vec<Finding>,
    pub(crate) changes: Vec<Change>,
    /// Findings that a comment or the settings switch off.
    pub(crate) ignored: usize,
}

impl Outcome {
    pub(crate) fn absorb(&mut self, part: Self) {
        self.files.extend(part.files);
        self.remarks.absorb(part.remarks);
    }

    /// A template uses the container resources that its caller declares.
    pub(crate) fn drop_aliases(&mut self) {
        let aliases: HashSet<_> =
            self.files.iter_mut().flat_map(|file| file.aliases.drain(..)).collect();
        for file in &mut self.files {
            file.references
                .retain(|r| r.pin != Pin::Alias || !aliases.contains(&r.text.to_lowercase()));
        }
    }

    pub(crate) fn references(&self) -> impl Iterator<Item = &Reference> {
        self.files.iter().flat_map(|file| &file.references)
    }

    /// Turns what is still unpinned into findings, drops what is switched off, and sorts the rest.
    pub(crate) fn settle(&mut self, settings: &Settings, is_strict: bool) {
        for reference in self.files.iter().flat_map(|file| &file.references) {
            match reference.pin {
                Pin::Pinned => {}
                _ if settings.allows(reference.name(), &reference.text) => self.ignored += 1,
                Pin::Unchecked(_) | Pin::Alias if !reference.is_wanted(settings) => {}
                _ => reference.judge(&mut self.remarks),
            }
        }
        let Remarks { findings, unchecked, failures, .. } = &mut self.remarks;
        findings.sort_by(|a, b| (a.spot.order(), a.rule).cmp(&(b.spot.order(), b.rule)));
        // Where a stricter rule has reported a place, an advisory one adds nothing.
        let repeats = |later: &Finding, first: &Finding| {
            later.rule == first.rule || later.rule.is_advisory() && !first.rule.is_advisory()
        };
        findings.dedup_by(|later, first| {
            let is_echo = later.rule.is_advisory() && later.subject.is_none();
            let [a, b] = [&*later, &*first].map(|it| it.spot.order());
            (a == b || is_echo && (a.0, a.1) == (b.0, b.1)) && repeats(later, first)
        });
        let before = findings.len();
        findings.retain(|f| {
            let is_allowed =
                f.subject.as_ref().is_some_and(|[name, whole]| settings.allows(name, whole));
            settings.is_on(f.rule) && !f.spot.ignored.contains(&f.rule) && !is_allowed
        });
        self.ignored += before - findings.len();
        self.advisories = findings.extract_if(.., |f| f.rule.is_advisory() && !is_strict).collect();
        unchecked.sort_by(|a, b| a.spot.order().cmp(&b.spot.order()));
        unchecked.dedup_by(|a, b| a.spot == b.spot);
        failures.sort_by_key(|f| (f.place.file.clone(), f.place.line, f.place.column));
        failures.dedup_by(|a, b| a.place == b.place);
    }
}

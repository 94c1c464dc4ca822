//! Reads each file once, and gathers what the rules say about it.

use std::collections::HashSet;
use std::sync::{Mutex, PoisonError};

use ci_guards_step::{Signal, Step};

use crate::finding::{Failure, Finding, Unchecked};
use crate::fix::Change;
use crate::pins::{self, Pin, Reference};
use crate::pipeline::{self, Kind};
use crate::settings::Settings;
use crate::shell::Visited;
use crate::source::{self, MOST_MIB, Source};
use crate::walk::{self, Entry};
use crate::{Args, audit, yaml};

/// A pipeline file that was read.
#[derive(Debug)]
pub(crate) struct File {
    pub(crate) entry: Entry,
    pub(crate) references: Vec<Reference>,
    /// The names of its Azure container resources.
    aliases: Vec<String>,
}

#[derive(Debug, Default)]
pub(crate) struct Outcome {
    pub(crate) files: Vec<File>,
    pub(crate) findings: Vec<Finding>,
    pub(crate) unchecked: Vec<Unchecked>,
    pub(crate) failures: Vec<Failure>,
    pub(crate) warnings: Vec<String>,
    pub(crate) changes: Vec<Change>,
    /// Findings that a comment or the settings switch off.
    pub(crate) ignored: usize,
}

pub(crate) struct Checker<'a> {
    settings: &'a Settings,
    /// Present if the audit is on.
    scripts: Option<Visited>,
}

impl<'a> Checker<'a> {
    pub(crate) fn new(settings: &'a Settings, audit: bool) -> Self {
        Self { settings, scripts: audit.then(Visited::default) }
    }

    pub(crate) fn check(&self, args: &Args, step: &Step) -> Result<Outcome, Signal> {
        let parts = Mutex::new(Vec::new());
        let failures = walk::walk(args, self.settings, step, &|entry| {
            let part = self.check_file(&entry).unwrap_or_else(|failure| {
                Some(Outcome { failures: vec![*failure], ..Outcome::default() })
            });
            if let Some(part) = part {
                parts.lock().unwrap_or_else(PoisonError::into_inner).push((entry, part));
            }
        })?;
        let mut parts = parts.into_inner().unwrap_or_else(PoisonError::into_inner);

        // One file can be reached through a link, or through two of the paths.
        parts.sort_by_cached_key(|(entry, _)| (entry.is_link, entry.shown.clone()));
        let mut seen = HashSet::new();
        let mut outcome = Outcome { failures, ..Outcome::default() };
        for (Entry { absolute, is_link, .. }, part) in parts {
            if seen.insert(if is_link {
                absolute.canonicalize().unwrap_or(absolute)
            } else {
                absolute
            }) {
                outcome.absorb(part);
            }
        }
        outcome.drop_aliases();
        Ok(outcome)
    }

    pub(crate) fn check_file(&self, entry: &Entry) -> Result<Option<Outcome>, Box<Failure>> {
        let path = &entry.absolute;
        let source = match source::read_start(path) {
            Ok(bytes) => Source::new(entry.name(), bytes),
            // A dead link or a socket holds no pipeline, unless it stands in the place of one.
            Err(_) if !entry.is_named && !pipeline::is_in_workflows(path) && is_no_file(entry) => {
                return Ok(None);
            }
            Err(error) => return Err(Failure::unreadable(&entry.name(), error).into()),
        };
        if !pipeline::is_worth_parsing(path, &source.text) {
            return Ok(None);
        }
        let refuse =
            |failure: Failure| match pipeline::looks_like_one(path, &source.text, entry.is_named) {
                true => Err(failure.into()),
                false => Ok(None),
            };
        if !source.is_whole {
            let cause = format!("it is larger than {MOST_MIB} MiB");
            return refuse(Failure::unreadable(&source.path, cause));
        }
        let documents = match yaml::parse(&source.text) {
            Ok(documents) => documents,
            Err(error) => {
                let spot = source.spot(error.offset..error.offset);
                let message = format!("could not be parsed: {}", error.message);
                return refuse(Failure::at(Failure::UNREADABLE, &spot, message));
            }
        };

        let mut outcome = Outcome::default();
        let mut file = None;
        for root in documents.iter().filter(|root| !root.is_null()) {
            let Some(kind) = pipeline::kind_of(path, root, entry.is_named) else { continue };
            if kind == Kind::Workflow && !root.get("jobs").is_map() {
                // Without triggers too, it is some tool's settings, kept beside the workflows.
                if root.is_map() && !root.has("on") && !root.has("jobs") {
                    continue;
                }
                return Err(Failure::unreadable(&source.path, "it has no mapping of `jobs`").into());
            }
            let found = pins::find(kind, root, &source);
            let file = file.get_or_insert_with(|| File {
                entry: entry.clone(),
                references: Vec::new(),
                aliases: Vec::new(),
            });
            file.references.extend(found.references);
            file.aliases.extend(found.aliases);
            if let Some(visited) = &self.scripts {
                let subject = audit::Subject { kind, root, source: &source, entry };
                audit::run(&subject, self.settings, visited, &mut outcome);
            }
        }
        Ok(file.map(|file| {
            outcome.warnings.extend(source.faulty_ignores());
            Outcome { files: vec![file], ..outcome }
        }))
    }
}

fn is_no_file(entry: &Entry) -> bool {
    match std::fs::metadata(&entry.absolute) {
        Ok(metadata) => !metadata.is_file(),
        Err(error) => entry.is_link && error.kind() != std::io::ErrorKind::PermissionDenied,
    }
}

impl Outcome {
    fn absorb(&mut self, part: Self) {
        self.files.extend(part.files);
        self.findings.extend(part.findings);
        self.unchecked.extend(part.unchecked);
        self.failures.extend(part.failures);
        self.warnings.extend(part.warnings);
    }

    /// A template uses the container resources that its caller declares.
    fn drop_aliases(&mut self) {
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
    pub(crate) fn settle(&mut self, settings: &Settings) {
        for reference in self.files.iter().flat_map(|file| &file.references) {
            match reference.verdict() {
                None => {}
                Some(_) if settings.allows(reference.name(), &reference.text) => self.ignored += 1,
                Some(Ok(finding)) => self.findings.push(finding),
                Some(Err(_)) if !reference.is_wanted(settings) => {}
                Some(Err(unchecked)) => self.unchecked.push(unchecked),
            }
        }
        self.findings.sort_by(|a, b| (a.spot.order(), a.rule).cmp(&(b.spot.order(), b.rule)));
        self.findings.dedup_by(|a, b| a.rule == b.rule && a.spot == b.spot);
        let before = self.findings.len();
        self.findings.retain(|f| settings.is_on(f.rule) && !f.spot.ignored.contains(&f.rule));
        self.ignored += before - self.findings.len();
        self.unchecked.sort_by(|a, b| a.spot.order().cmp(&b.spot.order()));
        self.unchecked.dedup_by(|a, b| a.spot == b.spot);
        self.failures.sort_by_key(|f| (f.place.file.clone(), f.place.line, f.place.column));
        self.failures.dedup_by(|a, b| a.place == b.place);
    }
}

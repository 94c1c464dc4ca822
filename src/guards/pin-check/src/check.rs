//! Reads each file once, and gathers what the rules say about it.

use std::collections::HashSet;
use std::path::PathBuf;

use ci_guards_core::{Answer, Signal, files, parallel};
use ci_guards_step::Step;

use crate::args::Args;
use crate::audit::{self, Subject};
use crate::entry::Entry;
use crate::finding::Failure;
use crate::outcome::{File, Outcome};
use crate::pipeline::{self, PipelineKind};
use crate::settings::Settings;
use crate::shell::Options;
use crate::source::{MOST_MIB, Source};
use crate::{copies, pins, walk, yaml};

pub(crate) struct Checker<'a> {
    settings: &'a Settings,
    audits: bool,
}

impl<'a> Checker<'a> {
    pub(crate) fn new(settings: &'a Settings, audit: bool) -> Self {
        Self { settings, audits: audit }
    }

    pub(crate) fn check(&self, args: &Args, step: &Step) -> Result<Outcome, Signal> {
        let (mut entries, failures) = walk::walk(&args.paths, self.settings, step, args.timeout)?;
        copies::leave_out(&mut entries);
        entries.sort_by_cached_key(|entry| (entry.is_link, entry.shown.clone()));
        let parts = parallel::map(&entries, walk::threads(), |entry| {
            step.checkpoint().map(|()| self.check_file(entry))
        });
        let (mut outcome, mut seen) = (Outcome::default(), HashSet::new());
        outcome.remarks.failures = failures;
        for (entry, part) in entries.iter().zip(parts) {
            let part = part?;
            // One file can be reached through a link, or through two of the paths.
            if part.files.is_empty() || seen.insert(identity(entry)) {
                outcome.absorb(part);
            }
        }
        outcome.drop_aliases();
        Ok(outcome)
    }

    pub(crate) fn check_file(&self, entry: &Entry) -> Outcome {
        let checked = match Source::read(entry.name(), &entry.absolute) {
            Ok(source) => self
                .check_script(entry, &source)
                .map_or_else(|| self.check_yaml(entry, &source), Ok),
            Err(_) if holds_no_pipeline(entry) => Ok(Outcome::default()),
            Err(error) => Err(Failure::unreadable(&entry.name(), error.said).into()),
        };
        checked.unwrap_or_else(|failure| {
            let mut outcome = Outcome::default();
            outcome.remarks.failures.push(*failure);
            outcome
        })
    }

    /// `None` unless the entry is a shell script that was named for the audit.
    fn check_script(&self, entry: &Entry, source: &Source) -> Option<Outcome> {
        let is_wanted = self.audits && entry.is_named;
        let options = Options::of_file(&entry.absolute, &source.text).filter(|_| is_wanted)?;
        let remarks = audit::script(entry, source, options, self.settings);
        Some(Outcome { files: vec![File::new(entry)], remarks, ..Outcome::default() })
    }

    fn check_yaml(&self, entry: &Entry, source: &Source) -> Result<Outcome, Box<Failure>> {
        let (path, mut outcome) = (&entry.absolute, Outcome::default());
        if !pipeline::is_worth_parsing(path, &source.text) {
            return Ok(outcome);
        }
        let refuse =
            |failure: Failure| match pipeline::looks_like_one(path, &source.text, entry.is_named) {
                true => Err(failure.into()),
                false => Ok(Outcome::default()),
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

        let mut file = None;
        for root in documents.iter().filter(|root| !root.is_null()) {
            let Some(kind) = pipeline::kind_of(path, root, entry.is_named) else { continue };
            // These are known by their shape alone, so only now can a copy be told.
            if matches!(kind, PipelineKind::GitLab | PipelineKind::Buildkite)
                && copies::is_in_copy(entry)
            {
                continue;
            }
            if kind == PipelineKind::Workflow && !root.get("jobs").is_map() {
                // Without triggers too, it is some tool's settings, kept beside the workflows.
                if root.is_map() && !root.has("on") && !root.has("jobs") {
                    continue;
                }
                return Err(Failure::unreadable(&source.path, "it has no mapping of `jobs`").into());
            }
            let found = pins::find(kind, root, source, path);
            let file = file.get_or_insert_with(|| File::new(entry));
            file.references.extend(found.references);
            file.aliases.extend(found.aliases);
            // Another repository may use a copied Azure template, so its pins count.
            if self.audits && !(kind == PipelineKind::Azure && copies::is_in_copy(entry)) {
                let subject = Subject { kind, root, source, entry };
                outcome.remarks.absorb(audit::pipeline(&subject, self.settings));
            }
        }
        if let Some(file) = file {
            outcome.remarks.warnings.extend(source.faulty_ignores());
            outcome.files.push(file);
        }
        Ok(outcome)
    }
}

/// A link that cannot be resolved counts as a file of its own, which at worst reports it twice.
fn identity(entry: &Entry) -> PathBuf {
    match entry.is_link.then(|| files::real_path(&entry.absolute)) {
        Some(Ok(Answer::Found(real))) => real,
        _ => entry.absolute.clone(),
    }
}

/// A socket or a dead link holds no pipeline, unless it has the name or the place of one.
fn holds_no_pipeline(entry: &Entry) -> bool {
    !entry.is_named
        && !pipeline::has_telling_name(&entry.absolute)
        && match files::metadata(&entry.absolute) {
            Ok(found) => found.found().is_none_or(|metadata| !metadata.is_file()),
            Err(error) => entry.is_link && !error.said.contains("Permission denied"),
        }
}

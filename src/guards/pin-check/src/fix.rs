//! `--fix`: writes each pin, and changes no other byte.

use std::io::{self, Write};
use std::ops::Range;
use std::path::Path;

use crate::check::{File, Outcome};
use crate::finding::{Failure, Spot};
use crate::lookup::{Answers, Question};
use crate::pins::{self, Layout, Pin, Reference, Slot, Target};
use crate::settings::Settings;
use crate::source::{self, Source};
use crate::{pipeline, yaml};

/// A pin that was written, or that a dry run would write.
#[derive(Debug, Clone)]
pub(crate) struct Change {
    pub(crate) spot: Spot,
    pub(crate) from: String,
    pub(crate) to: String,
}

/// What to write for the reference with this index.
struct Plan {
    index: usize,
    pin: String,
    version: Option<String>,
}

fn needs_pin(reference: &Reference, settings: &Settings) -> bool {
    reference.pin == Pin::Unpinned && reference.is_wanted(settings)
}

pub(crate) fn wanted(
    outcome: &Outcome,
    settings: &Settings,
) -> impl Iterator<Item = (Question, Spot)> {
    outcome.references().filter(|r| needs_pin(r, settings)).filter_map(Question::about)
}

pub(crate) fn apply(outcome: &mut Outcome, answers: &Answers, settings: &Settings, dry_run: bool) {
    for file in &mut outcome.files {
        let references = file.references.iter_mut().enumerate();
        let wanted = references.filter(|(_, reference)| needs_pin(reference, settings));
        let plans: Vec<_> =
            wanted.filter_map(|(index, reference)| plan(index, reference, answers)).collect();
        if plans.is_empty() {
            continue;
        }
        if let Err(error) = rewrite(file, &plans, dry_run) {
            let failure = Failure::unreadable(&file.entry.name(), "");
            let message = format!("was left as it was: {error}");
            outcome.failures.push(Failure { reason: Failure::NOT_WRITTEN, message, ..failure });
            continue;
        }
        for Plan { index, pin, version } in plans {
            let reference = &mut file.references[index];
            let to = match version {
                Some(version) => format!("{}@{pin} # {version}", reference.name()),
                None => format!("{}{pin}", reference.text),
            };
            outcome.changes.push(Change {
                spot: reference.spot.clone(),
                from: reference.text.clone(),
                to,
            });
            if !dry_run {
                reference.pin = Pin::Pinned;
            }
        }
    }
}

/// Nothing if the lookup failed, which is reported with the lookups.
fn plan(index: usize, reference: &mut Reference, answers: &Answers) -> Option<Plan> {
    match &reference.target {
        Target::Manual(_) => None,
        Target::Image(image) => {
            let tag = if image.tag.is_none() { ":latest" } else { "" };
            Some(Plan {
                index,
                pin: format!("{tag}@{}", answers.digests.get(image)?),
                version: None,
            })
        }
        Target::Git { repository, revision } => {
            match answers.refs.get(repository)?.resolve(revision) {
                Ok((commit, name)) => {
                    Some(Plan { index, pin: commit.to_owned(), version: Some(name) })
                }
                Err(why) => {
                    reference.target = Target::Manual(why);
                    None
                }
            }
        }
    }
}

fn rewrite(file: &File, plans: &[Plan], dry_run: bool) -> io::Result<()> {
    let path = file.entry.absolute.canonicalize()?;
    let original = source::read_start(&path)?;
    let edited = edit(file, plans, &original).map_err(io::Error::other)?;
    if dry_run { Ok(()) } else { replace(&path, &edited) }
}

fn references_in(file: &File, source: &Source) -> Result<Vec<Reference>, String> {
    let documents = yaml::parse(&source.text).map_err(|error| error.message)?;
    let found = documents.iter().filter_map(|root| {
        let kind = pipeline::kind_of(&file.entry.absolute, root, file.entry.is_named)?;
        Some(pins::find(kind, root, source).references)
    });
    Ok(found.flatten().collect())
}

fn edit(file: &File, plans: &[Plan], original: &[u8]) -> Result<Vec<u8>, String> {
    let source = Source::new(file.entry.name(), original.to_vec());
    let before = references_in(file, &source)?;
    let is_still_there = |plan: &Plan| {
        let planned = &file.references[plan.index];
        before.iter().any(|now| (&now.text, &now.slot) == (&planned.text, &planned.slot))
    };
    if !source.is_whole || !plans.iter().all(is_still_there) {
        return Err("it changed during the lookups".to_owned());
    }

    let documents = yaml::parse(&source.text).map_err(|error| error.message)?;
    let layout = Layout::new(&documents, &source);
    let mut edits: Vec<_> =
        plans.iter().flat_map(|plan| edits(file, plan, &source, &layout)).collect();
    edits.sort_by_key(|(range, _)| range.start);
    let edited = source.edited(original, &edits);

    // The proof: it still parses, and exactly these references have become pinned.
    let unpinned = |all: &[Reference]| all.iter().filter(|r| r.pin == Pin::Unpinned).count();
    let after = references_in(file, &Source::new(file.entry.name(), edited.clone()))?;
    if after.len() != before.len() || unpinned(&after) + plans.len() > unpinned(&before) {
        return Err("the pins could not be written without changing its meaning".to_owned());
    }
    Ok(edited)
}

fn edits(
    file: &File,
    plan: &Plan,
    source: &Source,
    layout: &Layout,
) -> Vec<(Range<usize>, String)> {
    let (reference, text) = (&file.references[plan.index], &source.text);
    // A comment would break a file that is also JSON.
    let is_json = text.trim_start().starts_with('{');
    let version =
        plan.version.as_ref().filter(|_| !is_json && pins::is_alone(&file.references, plan.index));
    match reference.slot {
        Slot::Text(ref range) => {
            let comment = version.zip(layout.comment(&reference.span)).map(|(version, at)| {
                let added =
                    if at.is_empty() { format!(" # {version}") } else { format!("# {version} ") };
                (at.start..at.start, added)
            });
            std::iter::once((range.clone(), plan.pin.clone())).chain(comment).collect()
        }
        Slot::NewRef { beside } => {
            let (line, end) = (source.line_at(beside).1, reference.span.end);
            let rest = text[end..].trim_start();
            if rest.starts_with([',', '}']) {
                return vec![(end..end, format!(", \"ref\": \"{}\"", plan.pin))];
            }
            let end = source.line_at(end).1.end;
            let line_break =
                ["\r\n", "\n", "\r"].into_iter().find(|one| text.contains(one)).unwrap_or("\n");
            let indent = " ".repeat(beside - line.start);
            let comment: String = version.iter().map(|version| format!(" # {version}")).collect();
            vec![(end..end, format!("{line_break}{indent}ref: {}{comment}", plan.pin))]
        }
    }
}

/// A reader sees the old file or the new one, never a part.
fn replace(path: &Path, bytes: &[u8]) -> io::Result<()> {
    let metadata = std::fs::metadata(path)?;
    if metadata.permissions().readonly() {
        return Err(io::Error::other("it is read-only"));
    }
    let mut draft =
        tempfile::Builder::new().prefix(".pin-check").tempfile_in(path.parent().unwrap_or(path))?;
    draft.write_all(bytes)?;
    #[cfg(unix)]
    {
        use std::os::unix::fs::{MetadataExt, fchown};
        // Root in a container keeps the owner. Nobody else may, or needs to.
        let _ = fchown(draft.as_file(), Some(metadata.uid()), Some(metadata.gid()));
    }
    draft.as_file().set_permissions(metadata.permissions())?;
    draft.as_file().sync_all()?;
    draft.persist(path).map(drop).map_err(|failed| failed.error)
}

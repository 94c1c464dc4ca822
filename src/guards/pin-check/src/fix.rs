//! `--fix`: writes each pin, and changes no other byte.

use std::collections::HashSet;
use std::io::{self, Write};
use std::ops::Range;

use ci_guards_core::{QueryError, files};

use crate::entry::{Entry, nearest_with};
use crate::finding::{Failure, Spot};
use crate::lookup::{Answers, Question};
use crate::outcome::{Change, File, Outcome};
use crate::pins::{self, Layout, Pin, Reference, Slot, Target};
use crate::settings::Settings;
use crate::source::{self, Source};
use crate::{pipeline, yaml};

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
            let message = format!("was not changed: {}", error.said);
            outcome.remarks.failures.push(Failure {
                reason: Failure::NOT_WRITTEN,
                message,
                ..failure
            });
            continue;
        }
        for Plan { index, pin, version } in plans {
            let reference = &mut file.references[index];
            let to = match version {
                Some(version) => {
                    format!("{}{}{pin} # {version}", reference.name(), reference.separator())
                }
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

fn rewrite(file: &File, plans: &[Plan], dry_run: bool) -> Result<(), QueryError> {
    let path = &file.entry.absolute;
    check_is_inside(&file.entry)?;
    let original = source::read_start(path)?;
    let edited =
        edit(file, plans, &original).map_err(|problem| files::unreadable(path, problem))?;
    if dry_run {
        return Ok(());
    }
    if files::metadata(path)?.or_missing(path)?.permissions().readonly() {
        return Err(files::unreadable(path, "it is read-only"));
    }
    // Replacing a file takes only the right to its folder, and would take it from its owner.
    let writable = files::without_blocking().append(true).open(path);
    drop(writable.map_err(|error| files::unreadable(path, error))?);
    files::write_with(path, |draft| {
        draft.write_all(&edited)?;
        // The disk can be slow, so the last look at the file comes after it.
        draft.sync_data()?;
        match source::read_start(path) {
            Ok(now) if now == original => Ok(()),
            _ => Err(io::Error::other("it changed while it was being fixed")),
        }
    })
}

/// A pull request can add a link to any file on the machine.
fn check_is_inside(entry: &Entry) -> Result<(), QueryError> {
    let path = &entry.absolute;
    let real = files::real_path(path)?.or_missing(path)?;
    let named = path.ancestors().nth(entry.depth).filter(|_| !entry.is_named);
    match nearest_with(path.parent().unwrap_or(path), &[".git"])?.or(named) {
        Some(top) if !real.starts_with(top) => Err(files::unreadable(
            path,
            format!("it is a link to {}, outside the checkout", real.display()),
        )),
        _ => Ok(()),
    }
}

fn references_in(file: &File, source: &Source) -> Result<Vec<Reference>, String> {
    let documents = yaml::parse(&source.text).map_err(|error| error.message)?;
    let found = documents.iter().filter_map(|root| {
        let kind = pipeline::kind_of(&file.entry.absolute, root, file.entry.is_named)?;
        Some(pins::find(kind, root, source, &file.entry.absolute).references)
    });
    Ok(found.flatten().collect())
}

fn edit(file: &File, plans: &[Plan], original: &[u8]) -> Result<Vec<u8>, String> {
    let source = Source::new(file.entry.name(), original);
    let before = references_in(file, &source)?;
    let now: HashSet<_> =
        before.iter().map(|reference| (&reference.text, &reference.slot)).collect();
    let is_still_there = |plan: &Plan| {
        let planned = &file.references[plan.index];
        now.contains(&(&planned.text, &planned.slot))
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
    let after = references_in(file, &Source::new(file.entry.name(), &edited))?;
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

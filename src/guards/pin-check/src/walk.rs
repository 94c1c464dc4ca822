//! Finds every YAML file that is committed, or that git does not ignore.
//!
//! The `ignore` crate's walker does not report what it skips. With it, finding a committed but
//! ignored pipeline would take a call to git in every checkout, and not only where something is hidden.

use std::collections::BTreeMap;
use std::ffi::OsStr;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use ci_guards_core::{Answer, Halt, QueryError, Signal, files, parallel};
use ci_guards_git::Git;
use ci_guards_step::{Call, Step};

use crate::entry::Entry;
use crate::finding::Failure;
use crate::ignore::Ignores;
use crate::settings::Settings;

/// More would add memory and no speed.
const MOST_THREADS: usize = 4;

enum Found {
    File(Entry),
    /// Without ignore files, nothing below the folder is hidden.
    Folder(Entry, Option<Ignores>),
    /// An ignore file of this checkout hides it.
    Hidden(Arc<Path>, Entry, bool),
    Unreadable(Failure),
}

#[derive(Default)]
struct Walk {
    files: Vec<Entry>,
    failures: Vec<Failure>,
    /// By checkout, each with whether it is a folder.
    hidden: BTreeMap<Arc<Path>, Vec<(Entry, bool)>>,
}

#[expect(clippy::disallowed_methods, reason = "with one thread the walk only takes longer")]
pub(crate) fn threads() -> usize {
    std::thread::available_parallelism().map_or(1, usize::from).min(MOST_THREADS)
}

/// Returns the files, and the paths that could not be listed. `timeout` limits each call to git.
pub(crate) fn walk(
    paths: &[PathBuf],
    settings: &Settings,
    step: &Step,
    timeout: Duration,
) -> Result<(Vec<Entry>, Vec<Failure>), Signal> {
    let named = paths.iter().filter_map(|path| {
        start(path, settings)
            .unwrap_or_else(|error| Some(failed(&path.to_string_lossy(), path, error)))
    });
    let mut walk = Walk::default();
    walk.descend(named.collect(), settings, step)?;
    for (checkout, hidden) in std::mem::take(&mut walk.hidden) {
        let git = Git::new(Call::within(step, timeout)).in_folder(&checkout);
        let found = match committed_yaml(&checkout, git) {
            Ok(committed) => committed_among(&hidden, &committed, settings),
            Err(halt) => {
                let error = halt.into_failure()?;
                step.degrade("which ignored files are committed", &error, "checking all of them");
                let unhide = |(entry, is_folder)| match is_folder {
                    true => Found::Folder(entry, None),
                    false => Found::File(entry),
                };
                hidden.into_iter().map(unhide).collect()
            }
        };
        walk.descend(found, settings, step)?;
    }
    Ok((walk.files, walk.failures))
}

impl Walk {
    /// Lists one level of folders at a time.
    fn descend(
        &mut self,
        mut level: Vec<Found>,
        settings: &Settings,
        step: &Step,
    ) -> Result<(), Signal> {
        let threads = threads();
        while !level.is_empty() {
            let mut folders = Vec::new();
            for found in std::mem::take(&mut level) {
                match found {
                    Found::File(entry) => self.files.push(entry),
                    Found::Folder(entry, ignores) => folders.push((entry, ignores)),
                    Found::Hidden(checkout, entry, is_folder) => {
                        self.hidden.entry(checkout).or_default().push((entry, is_folder));
                    }
                    Found::Unreadable(failure) => self.failures.push(failure),
                }
            }
            let listings = parallel::map(&folders, threads, |(folder, ignores)| {
                step.checkpoint()?;
                Ok(list(folder, ignores.clone(), settings)
                    .unwrap_or_else(|error| vec![failed(&folder.name(), &folder.absolute, error)]))
            });
            for listing in listings {
                level.extend(listing?);
            }
        }
        Ok(())
    }
}

/// The error may be about another file than `path`, such as its `.gitignore`.
fn failed(name: &str, path: &Path, error: QueryError) -> Found {
    let cause = if Path::new(&error.asked) == path { error.said } else { error.in_full() };
    Found::Unreadable(Failure::unreadable(name, cause))
}

fn start(path: &Path, settings: &Settings) -> Result<Option<Found>, QueryError> {
    let is_folder = files::metadata(path)?.or_missing(path)?.is_dir();
    let is_link = files::link_metadata(path)?.or_missing(path)?.is_symlink();
    // A link's own name and place say what kind of file it is.
    let absolute = match (path.parent(), path.file_name()) {
        (Some(parent), Some(name)) if !is_folder => {
            files::real_path(parent)?.or_missing(parent)?.join(name)
        }
        _ => files::real_path(path)?.or_missing(path)?,
    };
    #[expect(clippy::disallowed_methods, reason = "a path need not start with a dot")]
    let shown = path.strip_prefix(".").unwrap_or(path).to_owned();
    let entry = Entry { shown, absolute, is_named: true, is_link, depth: 0 };
    Ok(match is_folder {
        _ if settings.excludes_at_any_height(&entry.absolute, is_folder) => None,
        true => Some(Found::Folder(entry.clone(), Some(Ignores::above(&entry.absolute)?))),
        false => Some(Found::File(entry)),
    })
}

fn is_yaml(name: &OsStr) -> bool {
    let extension = Path::new(name).extension();
    extension.is_some_and(|e| e.eq_ignore_ascii_case("yml") || e.eq_ignore_ascii_case("yaml"))
}

fn list(
    folder: &Entry,
    mut ignores: Option<Ignores>,
    settings: &Settings,
) -> Result<Vec<Found>, QueryError> {
    let children = files::list(&folder.absolute)?.or_missing(&folder.absolute)?;
    if let Some(ignores) = &mut ignores {
        let child = |name: &str| children.iter().find(|child| child.name == name);
        let has_file = child(".gitignore").is_some_and(|child| child.kind.is_file());
        ignores.enter(&folder.absolute, child(".git").is_some(), has_file)?;
    }
    let mut found = Vec::new();
    for files::Entry { name, kind, .. } in children {
        let is_workflows =
            name == ".github" || name == "workflows" && folder.absolute.ends_with(".github");
        if is_workflows && !kind.is_dir() {
            // No link is followed, but a broken one here would hide every workflow.
            let child = folder.child(&name);
            if let Err(error) = files::list(&child.absolute)
                && !settings.excludes(&child.absolute, true)
            {
                found.push(failed(&child.name(), &child.absolute, error));
            }
        }
        if name == ".git" || !kind.is_dir() && !is_yaml(&name) {
            continue;
        }
        let child = Entry { is_link: kind.is_symlink(), ..folder.child(name) };
        match &ignores {
            _ if settings.excludes(&child.absolute, kind.is_dir()) => {}
            Some(ignores) if ignores.hide(&child.absolute, kind.is_dir()) => {
                let checkout = ignores.checkout.clone();
                found.extend(checkout.map(|top| Found::Hidden(top, child, kind.is_dir())));
            }
            _ if kind.is_dir() => found.push(Found::Folder(child, ignores.clone())),
            _ => found.push(Found::File(child)),
        }
    }
    Ok(found)
}

fn committed_yaml(checkout: &Path, git: Git) -> Result<Vec<PathBuf>, Halt> {
    let folder = checkout.join(".git");
    if files::is_folder(&folder)? && !files::metadata(&folder.join("index"))?.is_found() {
        return Ok(Vec::new());
    }
    let names = git.tracked_matching(&[":(icase)*.yml", ":(icase)*.yaml"])?;
    Ok(names.into_iter().map(|name| checkout.join(name)).collect())
}

/// A committed pipeline runs whatever `.gitignore` says.
fn committed_among(
    hidden: &[(Entry, bool)],
    committed: &[PathBuf],
    settings: &Settings,
) -> Vec<Found> {
    let hidden: BTreeMap<_, _> = hidden.iter().map(|(e, _)| (e.absolute.as_path(), e)).collect();
    let find = |file: &PathBuf| {
        let hider = file.ancestors().find_map(|path| hidden.get(path))?;
        let below = file.components().skip(hider.absolute.components().count());
        let entry = below.fold((*hider).clone(), |entry, part| entry.child(part));
        match files::link_metadata(file) {
            _ if settings.excludes_at_any_height(file, false) => None,
            Ok(Answer::Found(found)) => {
                Some(Found::File(Entry { is_link: found.is_symlink(), ..entry }))
            }
            Ok(Answer::Empty) => None,
            Err(error) => Some(failed(&entry.name(), file, error)),
        }
    };
    committed.iter().filter_map(find).collect()
}

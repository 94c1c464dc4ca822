//! Finds every YAML file that is committed, or that git does not ignore.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};
use std::sync::mpsc;
use std::time::Duration;

use ci_guards_core::{Answer, Halt, QueryError, Signal, files, parallel};
use ci_guards_git::Git;
use ci_guards_step::{Call, Step};
use ignore::{DirEntry, WalkBuilder, WalkState};

use crate::entry::{Entry, nearest_with};
use crate::finding::Failure;
use crate::settings::Settings;

/// More would add memory and no speed.
const MOST_THREADS: usize = 4;

enum Found {
    File { is_link: bool },
    Checkout,
    Unreadable(QueryError),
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
    let (mut entries, mut failures) = (Vec::new(), Vec::new());
    for path in paths {
        match named(path) {
            Err(error) => failures.push(failed(&path.to_string_lossy(), path, error)),
            Ok((entry, is_folder)) if settings.excludes(&entry.absolute, is_folder) => {}
            Ok((file, false)) => entries.push(file),
            Ok((folder, true)) => {
                for (path, found) in search(&folder.absolute, settings, step, timeout)? {
                    let entry = folder.below(&path).unwrap_or_else(|| folder.clone());
                    match found {
                        Found::File { is_link } => entries.push(Entry { is_link, ..entry }),
                        Found::Unreadable(error) => {
                            failures.push(failed(&entry.name(), &path, error))
                        }
                        Found::Checkout => {}
                    }
                }
            }
        }
    }
    Ok((entries, failures))
}

/// The error may be about another file than `path`, such as its `.gitignore`.
fn failed(name: &str, path: &Path, error: QueryError) -> Failure {
    let cause = if Path::new(&error.asked) == path { error.said } else { error.in_full() };
    Failure::unreadable(name, cause)
}

/// With whether it is a folder.
fn named(path: &Path) -> Result<(Entry, bool), QueryError> {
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
    Ok((Entry { shown, absolute, is_named: true, is_link, depth: 0 }, is_folder))
}

/// What git does not ignore, and what is committed: such a pipeline runs whatever `.gitignore` says.
fn search(
    root: &Path,
    settings: &Settings,
    step: &Step,
    timeout: Duration,
) -> Result<BTreeMap<PathBuf, Found>, Signal> {
    let above = root.ancestors().try_for_each(check_ignore_file);
    let top = match above.and_then(|()| nearest_with(root, &[".git"])) {
        Ok(top) => top,
        Err(error) => return Ok([(root.to_owned(), Found::Unreadable(error))].into()),
    };
    let mut walker = WalkBuilder::new(root);
    walker.standard_filters(false).git_ignore(true).git_exclude(true);
    let seen = visit(walker.parents(top.is_some()).require_git(top.is_some()), settings, step)?;
    let nested = seen.iter().filter(|(_, found)| matches!(found, Found::Checkout));
    let checkouts = BTreeSet::from_iter(nested.map(|(path, _)| path.as_path()).chain(top));
    let checkouts = Vec::from_iter(checkouts.into_iter().map(Path::to_owned));
    let listings = parallel::map(&checkouts, threads(), |checkout| {
        committed_yaml(checkout, Git::new(Call::within(step, timeout)).in_folder(checkout))
    });
    let mut all = BTreeMap::from_iter(seen.into_iter().filter(is_result));
    for (checkout, listing) in checkouts.iter().zip(listings) {
        let is_new = |file: &PathBuf| {
            file.starts_with(root) && !all.contains_key(file) && !settings.excludes(file, false)
        };
        let hidden: Vec<_> = match listing {
            Ok(committed) => committed.into_iter().filter(is_new).filter_map(look_at).collect(),
            Err(halt) => {
                let error = halt.into_failure()?;
                let start = if checkout.starts_with(root) { checkout } else { root };
                let mut more =
                    visit(WalkBuilder::new(start).standard_filters(false), settings, step)?;
                more.retain(|found| is_result(found) && is_new(&found.0));
                if !more.is_empty() {
                    step.degrade(
                        "which ignored files are committed",
                        &error,
                        "checking all of them",
                    );
                }
                more
            }
        };
        all.extend(hidden);
    }
    Ok(all)
}

fn is_result((_, found): &(PathBuf, Found)) -> bool {
    !matches!(found, Found::Checkout)
}

fn visit(
    walker: &mut WalkBuilder,
    settings: &Settings,
    step: &Step,
) -> Result<Vec<(PathBuf, Found)>, Signal> {
    let (sender, receiver) = mpsc::channel();
    let (refusals, excluded) = (sender.clone(), settings.clone());
    walker.threads(threads()).filter_entry(move |entry| {
        let (path, is_folder) = (entry.path(), is_folder(entry));
        let is_wanted = entry.file_name() != ".git"
            && (is_folder || is_yaml(path) || holds_workflows(path))
            && !excluded.excludes(path, is_folder || holds_workflows(path));
        match (is_wanted && is_folder).then(|| check_ignore_file(path)) {
            Some(Err(error)) => {
                let _ = refusals.send((path.to_owned(), Found::Unreadable(error)));
                false
            }
            _ => is_wanted,
        }
    });
    walker.build_parallel().run(|| {
        Box::new(|entry| {
            if let Some(found) = entry.map_or_else(|error| not_listed(&error), classify) {
                let _ = sender.send(found);
            }
            if step.checkpoint().is_ok() { WalkState::Continue } else { WalkState::Quit }
        })
    });
    step.checkpoint().map(|()| receiver.try_iter().collect())
}

fn classify(entry: DirEntry) -> Option<(PathBuf, Found)> {
    let found = match entry.path() {
        path if is_folder(&entry) => may_exist(&path.join(".git")).then_some(Found::Checkout)?,
        // No link is followed, but a broken one here would hide every workflow.
        path if holds_workflows(path) => match files::list(path) {
            Ok(_) => return None,
            Err(error) => Found::Unreadable(error),
        },
        _ => Found::File { is_link: entry.path_is_symlink() },
    };
    Some((entry.into_path(), found))
}

/// `None` for a pattern that is not understood, which only hides less.
fn not_listed(error: &ignore::Error) -> Option<(PathBuf, Found)> {
    let path = match error {
        ignore::Error::WithDepth { err, .. } => return not_listed(err),
        ignore::Error::WithPath { path, .. } => path.clone(),
        _ => PathBuf::new(),
    };
    let found = unreadable(&path, error.io_error()?);
    Some((path, found))
}

fn unreadable(path: &Path, cause: impl ToString) -> Found {
    Found::Unreadable(files::unreadable(path, cause))
}

fn is_folder(entry: &DirEntry) -> bool {
    entry.file_type().is_some_and(|kind| kind.is_dir())
}

fn is_yaml(path: &Path) -> bool {
    path.extension()
        .is_some_and(|e| e.eq_ignore_ascii_case("yml") || e.eq_ignore_ascii_case("yaml"))
}

fn holds_workflows(path: &Path) -> bool {
    path.ends_with(".github") || path.ends_with(".github/workflows")
}

#[expect(clippy::disallowed_methods, reason = "a folder that is closed fails when it is listed")]
fn may_exist(path: &Path) -> bool {
    path.exists()
}

/// The walker would wait for ever on a pipe, and read a link to a device without end.
fn check_ignore_file(folder: &Path) -> Result<(), QueryError> {
    let file = folder.join(".gitignore");
    if may_exist(&file) { files::read(&file, 16).map(drop) } else { Ok(()) }
}

fn committed_yaml(checkout: &Path, git: Git) -> Result<Vec<PathBuf>, Halt> {
    let folder = checkout.join(".git");
    if files::is_folder(&folder)? && !files::metadata(&folder.join("index"))?.is_found() {
        return Ok(Vec::new());
    }
    let names = git.tracked_matching(&[":(icase)*.yml", ":(icase)*.yaml"])?;
    Ok(names.into_iter().map(|name| checkout.join(name)).collect())
}

/// `None` for a committed file that was deleted, or that a sparse checkout leaves out.
fn look_at(file: PathBuf) -> Option<(PathBuf, Found)> {
    let found = match files::link_metadata(&file) {
        Ok(Answer::Found(found)) if !found.is_dir() => Found::File { is_link: found.is_symlink() },
        Ok(_) => return None,
        Err(error) => Found::Unreadable(error),
    };
    Some((file, found))
}

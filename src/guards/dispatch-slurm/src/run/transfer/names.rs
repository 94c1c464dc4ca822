//! What the values of `--send` and `--fetch` stand for.

use std::path::{Component, Path, PathBuf};

use ci_guards_core::{Answer, Halt, QueryError, files};

/// One path of `--send`.
#[derive(Debug, Clone)]
pub(super) struct Member {
    /// Absolute, and without links.
    pub(super) source: PathBuf,
    /// Its path in the job's working folder. It is empty for that folder itself.
    pub(super) name: PathBuf,
}

/// One value of `--fetch`.
#[derive(Debug)]
pub(super) struct Glob {
    pub(super) given: String,
    /// What bash expands.
    pub(super) pattern: String,
    /// The path, if the glob has no wildcard.
    pub(super) named: Option<PathBuf>,
}

pub(super) fn is_git(part: Component) -> bool {
    part.as_os_str().eq_ignore_ascii_case(".git")
}

/// The path without its `.` parts, if it stays below the working folder and out of `.git`.
pub(super) fn plain(path: &Path) -> Option<PathBuf> {
    let parts = path.components().filter(|part| *part != Component::CurDir);
    parts
        .map(|part| (matches!(part, Component::Normal(_)) && !is_git(part)).then_some(part))
        .collect()
}

impl Glob {
    pub(super) fn parse(given: &str) -> Result<Self, Halt> {
        let path = plain(given.as_ref()).ok_or(Halt::Usage(format!(
            "--fetch {given}: files come only from below the working folder, and not from .git"
        )))?;
        let pattern = match path.to_string_lossy() {
            path if path.is_empty() => ".".to_owned(),
            path if given.ends_with('/') => format!("{path}/"),
            path => path.into_owned(),
        };
        let named = (!given.contains(['*', '?', '['])).then_some(path);
        Ok(Self { given: given.to_owned(), pattern, named })
    }
}

/// The paths of `--send`, with one member for each destination, in the order of their names.
pub(super) fn members(paths: &[PathBuf], here: &Path) -> Result<Vec<Member>, Halt> {
    let here = files::real_path(here)?.or_missing(here)?;
    let mut members =
        paths.iter().map(|path| member(path, &here)).collect::<Result<Vec<_>, _>>()?;
    for (outer, outer_path) in members.iter().zip(paths) {
        for (inner, inner_path) in members.iter().zip(paths) {
            if clash(outer, inner)? {
                return Err(Halt::Usage(format!(
                    "--send {} and --send {} would both arrive in {}: rename one, or send a folder that holds both",
                    outer_path.display(),
                    inner_path.display(),
                    inner.name.display()
                )));
            }
        }
    }
    members.sort_by(|a, b| a.name.cmp(&b.name));
    members.dedup_by(|a, b| a.name == b.name);
    Ok(members)
}

fn member(path: &Path, here: &Path) -> Result<Member, Halt> {
    let refused = |why: &str| Halt::Usage(format!("--send {}: {why}", path.display()));
    let full = here.join(path);
    let source = files::real_path(&full)?.found().ok_or(refused("there is no such file"))?;
    if source.components().any(is_git) {
        return Err(refused(".git holds the checkout's token, and is never sent"));
    }
    if !files::is_file(&source)? && !files::is_folder(&source)? {
        return Err(refused("it is neither a file nor a folder"));
    }
    // A link keeps its own name.
    let place = match full.parent().zip(full.file_name()).filter(|_| source != here) {
        Some((parent, name)) => files::real_path(parent)?.or_missing(parent)?.join(name),
        None => source.clone(),
    };
    let name = plain(path).or_else(|| match place.strip_prefix(here) {
        Ok(inside) => plain(inside),
        Err(_) => plain(place.file_name()?.as_ref()),
    });
    Ok(Member { name: name.ok_or(refused("name a folder below it"))?, source })
}

/// Whether `inner` would arrive at or below `outer`, without being what `outer` has there.
fn clash(outer: &Member, inner: &Member) -> Result<bool, QueryError> {
    let Ok(rest) = inner.name.strip_prefix(&outer.name) else { return Ok(false) };
    let there: PathBuf = outer.source.components().chain(rest.components()).collect();
    Ok(match files::real_path(&there)? {
        Answer::Found(real) => real != inner.source,
        // The working folder itself is meant to be shared.
        Answer::Empty => !outer.name.as_os_str().is_empty(),
    })
}

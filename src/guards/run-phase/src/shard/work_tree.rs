//! A digest of what the commit does not say about the code, so that `--resume` notices an edit.
//!
//! It covers every tracked file that has changed. Of the others it covers only source files, since
//! a run leaves logs and reports beside them.

use std::collections::{BTreeSet, HashSet};
use std::ffi::OsStr;
use std::path::{Path, PathBuf};

use ci_guards_core::{Halt, QueryError, files};
use ci_guards_step::Step;

use super::origin;
use crate::{paths, plan, split};

const SOURCES: &str = "py pyi pyx pxd ipynb c cc cpp cxx h hh hpp cu cuh hip f f90 rs go jl js ts java \
                       sh bash bats cmake toml ini cfg yml yaml";
/// Folders that tools fill. So does any whose name starts with a dot.
const GENERATED: [&str; 5] = ["__pycache__", "node_modules", "site-packages", "target", "build"];
const MOST_FILES: usize = 200_000;
/// Of a larger file, the size and the mtime stand for the content.
const MOST_MIB: u64 = 16;

pub(super) fn digest(wanted: &plan::Record, step: &Step) -> Result<String, Halt> {
    let checkout = origin::checkout()?;
    let top = checkout.clone().unwrap_or_else(|| paths::resolved(Path::new(".")));
    let mut search = Search { files: BTreeSet::new(), visited: 0, step };
    match checkout.map(|_| uncommitted(step)) {
        Some(Ok(changed)) => {
            for (path, is_tracked) in changed {
                search.add(top.join(path), is_tracked)?;
            }
        }
        Some(Err(Halt::Signal(signal))) => return Err(signal.into()),
        // Where git cannot tell, every source file counts.
        _ => search.walk(&top)?,
    }
    let scripts = wanted.scripts.iter().filter(|word| files::is_file(word) == Ok(true));
    search.files.extend(scripts.map(|script| paths::resolved(script)));
    for output in wanted.outputs.iter().chain([&wanted.path]) {
        search.files.remove(&paths::resolved(output));
    }
    let mut lines = Vec::new();
    for path in &search.files {
        step.checkpoint()?;
        let name = path.strip_prefix(&top).into_iter().next().unwrap_or(path);
        lines.push(format!("{} {}", name.display(), content(path)?));
    }
    Ok(split::digest(lines.iter().map(|line| (line.as_str(), 0))))
}

/// Each with whether git tracks it.
fn uncommitted(step: &Step) -> Result<Vec<(PathBuf, bool)>, Halt> {
    let git = origin::git(step);
    let (changed, tracked) = (git.uncommitted()?, git.tracked()?);
    let tracked: HashSet<_> = tracked.sorted().into_iter().collect();
    Ok(changed.sorted().into_iter().map(|path| (path.into(), tracked.contains(path))).collect())
}

struct Search<'a> {
    files: BTreeSet<PathBuf>,
    visited: usize,
    step: &'a Step,
}

impl Search<'_> {
    /// git lists a submodule as one folder.
    fn add(&mut self, path: PathBuf, is_tracked: bool) -> Result<(), Halt> {
        if files::link_metadata(&path)?.found().is_some_and(|found| found.is_dir()) {
            return self.walk(&path);
        }
        self.files.extend((is_tracked || is_source(&path)).then_some(path));
        Ok(())
    }

    fn walk(&mut self, folder: &Path) -> Result<(), Halt> {
        self.step.checkpoint()?;
        for entry in files::list(folder)?.found().unwrap_or_default() {
            self.visited += 1;
            if self.visited > MOST_FILES {
                return Err(files::unreadable(
                    folder,
                    format!("there are over {MOST_FILES} files"),
                )
                .into());
            }
            let path = folder.join(&entry.name);
            if !entry.kind.is_dir() {
                self.files.extend(is_source(&path).then_some(path));
            } else if !is_generated(&entry.name) {
                self.walk(&path)?;
            }
        }
        Ok(())
    }
}

fn is_source(path: &Path) -> bool {
    let extension = path.extension().unwrap_or_default();
    SOURCES.split(' ').any(|source| extension.eq_ignore_ascii_case(source))
}

fn is_generated(name: &OsStr) -> bool {
    name.as_encoded_bytes().starts_with(b".") || GENERATED.iter().any(|known| name == *known)
}

fn content(path: &Path) -> Result<String, QueryError> {
    let Some(found) = files::link_metadata(path)?.found() else { return Ok("deleted".to_owned()) };
    let found = match files::metadata(path) {
        Ok(target) => target.or_missing(path)?,
        Err(_) if found.is_symlink() => return Ok("a dead link".to_owned()),
        Err(error) => return Err(error),
    };
    if !found.is_file() {
        Ok("no file".to_owned())
    } else if found.len() > MOST_MIB << 20 {
        Ok(format!("{} {:?}", found.len(), found.modified()))
    } else {
        Ok(split::hash(&files::read(path, MOST_MIB)?.or_missing(path)?).to_string())
    }
}

//! `.gitignore` files, and lists in their syntax.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use ci_guards_core::{QueryError, files};
use gix_ignore::glob::pattern::Case;
use gix_ignore::glob::wildmatch::Mode;
use gix_ignore::glob::{Pattern, wildmatch};

/// Whether `text` fits `pattern`, in which `*` also crosses a slash.
pub(crate) fn wildcard(pattern: &str, text: &str) -> bool {
    wildmatch(pattern.into(), text.into(), Mode::empty())
}

/// The nearest folder from `folder` upwards that has one of these names in it.
pub(crate) fn nearest_with<'p>(
    folder: &'p Path,
    names: &[&str],
) -> Result<Option<&'p Path>, QueryError> {
    for candidate in folder.ancestors() {
        for name in names {
            if files::link_metadata(&candidate.join(name))?.is_found() {
                return Ok(Some(candidate));
            }
        }
    }
    Ok(None)
}

/// Matched one by one: a walk asks about few paths, and compiling a set would cost more.
#[derive(Debug)]
pub(crate) struct Patterns {
    folder: PathBuf,
    patterns: Vec<Pattern>,
}

impl Patterns {
    pub(crate) fn new(folder: PathBuf, lines: &[u8]) -> Self {
        let patterns = gix_ignore::parse(lines, false).map(|(pattern, ..)| pattern).collect();
        Self { folder, patterns }
    }

    /// Whether the last pattern that matches leaves the path out.
    pub(crate) fn verdict(&self, absolute: &Path, is_folder: bool) -> Option<bool> {
        #[expect(clippy::disallowed_methods, reason = "a path outside the folder has no verdict")]
        let relative = absolute.strip_prefix(&self.folder).ok()?;
        let relative = relative.to_string_lossy();
        let relative = if cfg!(windows) { relative.replace('\\', "/").into() } else { relative };
        let name_start = relative.rfind('/').map(|slash| slash + 1);
        let matches = |pattern: &&Pattern| {
            let (case, mode) = (Case::Sensitive, Mode::NO_MATCH_SLASH_LITERAL);
            let path = relative.as_ref().into();
            pattern.matches_repo_relative_path(path, name_start, Some(is_folder), case, mode)
        };
        self.patterns.iter().rfind(matches).map(|pattern| !pattern.is_negative())
    }
}

/// The ignore files that hold in one folder, outermost first.
#[derive(Debug, Clone, Default)]
pub(crate) struct Ignores {
    /// The top of the checkout, if the folder is in one.
    pub(crate) checkout: Option<Arc<Path>>,
    layers: Vec<Arc<Patterns>>,
}

impl Ignores {
    /// What holds in `folder` because of the folders above it, up to the top of its checkout.
    pub(crate) fn above(folder: &Path) -> Result<Self, QueryError> {
        let mut ignores = Self::default();
        let Some(top) = nearest_with(folder, &[".git"])? else { return Ok(ignores) };
        let parents: Vec<_> =
            folder.ancestors().skip(1).take_while(|up| up.starts_with(top)).collect();
        for (depth, parent) in parents.into_iter().rev().enumerate() {
            ignores.enter(parent, depth == 0, true)?;
        }
        Ok(ignores)
    }

    pub(crate) fn enter(
        &mut self,
        folder: &Path,
        is_top: bool,
        has_file: bool,
    ) -> Result<(), QueryError> {
        if is_top {
            *self = Self { checkout: Some(folder.into()), layers: Vec::new() };
            self.add(folder, ".git/info/exclude")?;
        }
        if has_file { self.add(folder, ".gitignore") } else { Ok(()) }
    }

    fn add(&mut self, folder: &Path, file: &str) -> Result<(), QueryError> {
        let lines = files::read(&folder.join(file), 16)?.found();
        self.layers.extend(lines.map(|lines| Arc::new(Patterns::new(folder.to_owned(), &lines))));
        Ok(())
    }

    pub(crate) fn hide(&self, absolute: &Path, is_folder: bool) -> bool {
        self.layers.iter().rev().find_map(|layer| layer.verdict(absolute, is_folder)) == Some(true)
    }
}

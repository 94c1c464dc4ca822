//! Decides which paths the patterns of `.gitignore` and `info/exclude` hide.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use ci_guards_core::{Answer, QueryError, files};
use gix_glob::Pattern;
use gix_glob::pattern::Case;
use gix_glob::wildmatch::Mode;

const MOST_MIB: u64 = 16;

/// The patterns that are in force in one folder.
#[derive(Debug, Default, Clone)]
pub(crate) struct Ignores(Option<Arc<List>>);

#[derive(Debug)]
struct List {
    base: PathBuf,
    patterns: Vec<Pattern>,
    weaker: Ignores,
}

impl Ignores {
    /// Adds the lines of `text`, which are relative to `base` and overrule the earlier ones.
    pub(crate) fn with(self, base: &Path, text: &[u8]) -> Self {
        let patterns = Vec::from_iter(gix_ignore::parse(text, false).map(|(pattern, ..)| pattern));
        if patterns.is_empty() {
            return self;
        }
        Self(Some(Arc::new(List { base: base.to_owned(), patterns, weaker: self })))
    }

    /// The folders above `path` are not judged.
    pub(crate) fn hide(&self, path: &Path, is_folder: bool) -> bool {
        let mut lists = std::iter::successors(self.0.as_deref(), |list| list.weaker.0.as_deref());
        lists.find_map(|list| list.last_match(path, is_folder)).is_some_and(|it| !it.is_negative())
    }

    /// Adds what the checkout at `top` hides without a `.gitignore`.
    pub(super) fn with_local(self, top: &Path) -> Self {
        let mut folder = top.join(".git");
        // In a worktree or a submodule it is a file that names the folder.
        if let Some(named) = optional(&folder).strip_prefix(b"gitdir: ") {
            folder = top.join(OsStr::from_bytes(named.trim_ascii_end()));
            folder.push(OsStr::from_bytes(optional(&folder.join("commondir")).trim_ascii_end()));
        }
        self.with(top, &optional(&folder.join("info/exclude")))
    }
}

impl List {
    fn last_match(&self, path: &Path, is_folder: bool) -> Option<&Pattern> {
        let Ok(relative) = path.strip_prefix(&self.base) else { return None };
        let relative = Some(relative.as_os_str().as_bytes()).filter(|bytes| !bytes.is_empty())?;
        let name = memchr::memrchr(b'/', relative).map(|slash| slash + 1);
        let (case, mode) = (Case::Sensitive, Mode::NO_MATCH_SLASH_LITERAL);
        self.patterns.iter().rfind(|pattern| {
            pattern.matches_repo_relative_path(relative.into(), name, Some(is_folder), case, mode)
        })
    }
}

/// The folder's `.gitignore`, which is empty if there is none.
#[expect(clippy::disallowed_methods, reason = "a folder that is closed fails when it is listed")]
pub(super) fn file_in(folder: &Path) -> Result<Vec<u8>, QueryError> {
    let file = folder.join(".gitignore");
    match file.exists().then(|| files::read(&file, MOST_MIB)).transpose()? {
        Some(Answer::Found(text)) => Ok(text),
        _ => Ok(Vec::new()),
    }
}

/// For a file without which only more is checked.
fn optional(file: &Path) -> Vec<u8> {
    match files::read(file, MOST_MIB) {
        Ok(Answer::Found(text)) => text,
        _ => Vec::new(),
    }
}

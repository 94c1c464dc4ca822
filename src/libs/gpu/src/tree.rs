//! The kernel's files, on this host or as another host printed them. Paths have no leading slash.

use std::collections::BTreeMap;
use std::fs::OpenOptions;
use std::io::ErrorKind;
use std::path::{Path, PathBuf};

use ci_guards_core::text::number;
use ci_guards_core::{QueryError, Sorting, files};

pub(crate) enum Tree {
    Local(PathBuf),
    /// Each file's text, by its path.
    Copy(BTreeMap<String, String>),
}

impl Tree {
    pub(crate) fn here() -> Self {
        Self::Local("/".into())
    }

    /// `None` if there is no such file.
    pub(crate) fn read(&self, file: &str) -> Result<Option<String>, QueryError> {
        match self {
            Self::Local(root) => Ok(files::read_text(&root.join(file), 16)?.found()),
            Self::Copy(texts) => Ok(texts.get(file).cloned()),
        }
    }

    pub(crate) fn require(&self, file: &str) -> Result<String, QueryError> {
        self.read(file)?.ok_or_else(|| unreadable(file, "it is missing"))
    }

    pub(crate) fn number(&self, file: &str) -> Result<Option<u64>, QueryError> {
        let parse =
            |text: String| number(&text).ok_or_else(|| unreadable(file, "it holds no number"));
        self.read(file)?.map(parse).transpose()
    }

    pub(crate) fn has(&self, path: &str) -> Result<bool, QueryError> {
        match self {
            Self::Local(root) => Ok(files::metadata(&root.join(path))?.is_found()),
            Self::Copy(texts) => Ok(texts.contains_key(path)),
        }
    }

    /// The names in a folder, of which a missing one has none. Numbered names come in their order.
    pub(crate) fn names(&self, folder: &str) -> Result<Vec<String>, QueryError> {
        let mut names: Vec<String> = match self {
            Self::Local(root) => {
                let entries = files::list(&root.join(folder))?.found().into_iter().flatten();
                entries.map(|entry| Path::new(&entry.name).display().to_string()).collect()
            }
            Self::Copy(texts) => texts
                .keys()
                .filter_map(|path| path.strip_prefix(folder)?.strip_prefix('/')?.split('/').next())
                .map(str::to_owned)
                .collect(),
        };
        names.order_by_key(|name| (name.len(), name.clone()));
        names.dedup();
        Ok(names)
    }

    /// Whether reading is refused, as a device cgroup does for another job's GPU.
    #[expect(clippy::disallowed_methods, reason = "a refusal is an answer here")]
    pub(crate) fn is_shut(&self, file: &str) -> bool {
        let Self::Local(root) = self else { return false };
        std::fs::read(root.join(file)).is_err_and(|e| e.kind() == ErrorKind::PermissionDenied)
    }

    /// Whether this process can open a device. Another host's are taken to be open to its jobs.
    pub(crate) fn can_open(&self, device: &str) -> bool {
        let Self::Local(root) = self else { return true };
        OpenOptions::new().read(true).write(true).open(root.join(device)).is_ok()
    }

    /// The same by its permissions alone, for a device that it costs something to open.
    pub(crate) fn may_open(&self, device: &str) -> bool {
        let Self::Local(root) = self else { return true };
        is_permitted(&root.join(device))
    }
}

#[cfg(unix)]
fn is_permitted(device: &Path) -> bool {
    rustix::fs::access(device, rustix::fs::Access::READ_OK | rustix::fs::Access::WRITE_OK).is_ok()
}

#[cfg(not(unix))]
fn is_permitted(_: &Path) -> bool {
    false
}

pub(crate) fn unreadable(file: &str, cause: &str) -> QueryError {
    files::unreadable(&Path::new("/").join(file), cause)
}

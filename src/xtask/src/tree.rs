//! Compares generated files with those on disk, and brings the disk up to date.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};
use std::{fs, io};

use anyhow::{Context, Result};

use crate::wording::NOTICE;

/// Contents by path from the workspace's root.
pub type Files = BTreeMap<PathBuf, String>;

/// The paths that are missing, differ, or are left over from a guard that no longer exists.
pub fn drift(root: &Path, files: &Files) -> Result<BTreeSet<PathBuf>> {
    let mut drifted = generated_on_disk(root)?;
    for (path, content) in files {
        if read(&root.join(path))?.as_ref() == Some(content) {
            drifted.remove(path);
        } else {
            drifted.insert(path.clone());
        }
    }
    Ok(drifted)
}

pub fn write(root: &Path, files: &Files) -> Result<()> {
    for path in drift(root, files)? {
        let target = root.join(&path);
        match files.get(&path) {
            Some(content) => create(&target, content)?,
            None => fs::remove_file(&target)
                .with_context(|| format!("could not remove {}", path.display()))?,
        }
    }
    Ok(())
}

pub fn create(file: &Path, content: &str) -> Result<()> {
    let made = file.parent().map_or(Ok(()), fs::create_dir_all);
    made.and_then(|()| fs::write(file, content))
        .with_context(|| format!("could not write {}", file.display()))
}

fn generated_on_disk(root: &Path) -> Result<BTreeSet<PathBuf>> {
    let mut found = BTreeSet::new();
    let places = [
        ("", "action.yml"),
        ("actions", "action.yml"),
        ("tasks", "task.json"),
        ("templates", ""),
        ("docs/reference", ""),
    ];
    for (folder, file) in places {
        if !root.join(folder).is_dir() {
            continue;
        }
        for entry in fs::read_dir(root.join(folder))? {
            let mut path = Path::new(folder).join(entry?.file_name());
            path.extend((!file.is_empty()).then_some(file));
            // JSON has no comments to hold the notice.
            let ours = |content: String| file == "task.json" || content.contains(NOTICE);
            if root.join(&path).is_file() && read(&root.join(&path))?.is_some_and(ours) {
                found.insert(path);
            }
        }
    }
    Ok(found)
}

fn read(path: &Path) -> Result<Option<String>> {
    match fs::read_to_string(path) {
        Ok(content) => Ok(Some(content)),
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(None),
        Err(error) => Err(error).with_context(|| format!("could not read {}", path.display())),
    }
}

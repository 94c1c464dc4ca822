//! The JSON files that run-phase keeps. Each has a version.

use std::io::{self, BufWriter, Read, Write};
use std::path::Path;

use ci_guards_core::{Fault, QueryError, encoding, files};
use serde::Deserialize;

use crate::paths::is_own_output;

/// The version that the first object of `text` has.
pub(super) fn version(text: &str) -> Result<u32, String> {
    #[derive(Deserialize)]
    struct Head {
        version: u32,
    }
    let head = Head::deserialize(&mut serde_json::Deserializer::from_str(text));
    head.map(|head| head.version).map_err(|error| error.to_string())
}

/// The start of what a write to `path` would replace, without white space.
pub(super) fn head(path: &Path) -> Result<String, QueryError> {
    let mut head = Vec::new();
    if files::metadata(path)?.found().is_some_and(|file| file.is_file() && !is_own_output(&file)) {
        let file = files::open(path)?.or_missing(path)?;
        file.take(4096).read_to_end(&mut head).map_err(|error| files::unreadable(path, error))?;
    }
    Ok(encoding::text(&head).split_whitespace().collect())
}

/// Whether `head` is that of a document with a version and `key`, or one that was cut off before
/// the end of its `second_key`. Any other file is someone else's.
pub(super) fn is_start_of(head: &str, second_key: &str, key: &str) -> bool {
    head.contains(r#""version":"#) && head.contains(key)
        || format!(r#"{{"version":1,{second_key}"#).starts_with(head)
}

/// Writes the file whole or not at all, and makes its folder if need be. These files become
/// artifacts and caches, which no runner masks, so `fill` must write no secret.
pub(super) fn write(
    path: &Path,
    fill: impl FnOnce(&mut dyn Write) -> io::Result<()>,
) -> Result<(), QueryError> {
    make_folder_of(path)?;
    files::write_with(path, |file| {
        let mut buffer = BufWriter::new(file);
        fill(&mut buffer).and_then(|()| buffer.flush())
    })
}

pub(super) fn make_folder_of(path: &Path) -> Result<(), QueryError> {
    path.parent().map_or(Ok(()), std::fs::create_dir_all).map_err(|error| unwritable(path, &error))
}

pub(super) fn unwritable(path: &Path, error: &io::Error) -> QueryError {
    QueryError::new(path.display().to_string(), Fault::Unwritable, error.to_string())
}

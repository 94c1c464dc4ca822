//! The JSON files that run-phase keeps. Each has a version.

use std::io::Read;
use std::path::Path;

use ci_guards_core::{Fault, QueryError, encoding, files};
use serde::{Deserialize, Serialize};

use crate::paths::is_own_output;

/// Reads a document that has `"version": version`.
pub(super) fn parse<T: serde::de::DeserializeOwned>(text: &str, version: u32) -> Result<T, String> {
    #[derive(Deserialize)]
    struct Head {
        version: u32,
    }
    match serde_json::from_str(text).map_err(|error| error.to_string())? {
        Head { version: found } if found != version => {
            Err(format!("it has version {found}, and this release reads version {version}"))
        }
        _ => serde_json::from_str(text).map_err(|error| error.to_string()),
    }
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

/// Writes one value a line, and makes the folder if need be.
pub(super) fn write(path: &Path, document: &impl Serialize) -> Result<(), QueryError> {
    let failed =
        |error: String| QueryError::new(path.display().to_string(), Fault::Unwritable, error);
    path.parent()
        .map_or(Ok(()), std::fs::create_dir_all)
        .map_err(|error| failed(error.to_string()))?;
    let mut document = serde_json::to_value(document).map_err(|error| failed(error.to_string()))?;
    // These files become artifacts and caches, which no runner masks.
    ci_guards_ci::secrets::mask_json(&mut document);
    files::write(path, format!("{document:#}\n"))
}

//! The JSON files that run-phase keeps. Each has a version.

use std::path::Path;

use ci_guards_core::{Fault, QueryError, files};
use serde::{Deserialize, Serialize};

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

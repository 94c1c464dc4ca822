//! The two files that `--update` writes.

use std::io::{BufWriter, Write};
use std::path::Path;

use ci_guards_core::{QueryError, files};
use indexmap::IndexMap;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::metric::Results;
use crate::track::Track;

const VERSION: u32 = 1;

pub(crate) type Tracks = IndexMap<String, Track>;
/// By the kind of hardware.
pub(crate) type History = IndexMap<String, Tracks>;

pub(crate) trait Stored: Serialize + DeserializeOwned {
    const FORMAT: &str;

    /// Whether `text` claims to be such a file.
    fn fits(text: &str) -> bool {
        text.trim_start().starts_with('{') && text.contains(&format!("\"{}\"", Self::FORMAT))
    }

    fn parse(text: &str) -> Result<Self, String> {
        if !Self::fits(text) {
            return Err(format!("it is not a {} file, which --update writes", Self::FORMAT));
        }
        let damaged = |error| format!("it is cut off or damaged: {error}");
        match serde_json::from_str::<Versioned>(text).map_err(damaged)?.version {
            VERSION => Ok(serde_json::from_str::<File<Self>>(text).map_err(damaged)?.data),
            other => Err(format!("this release reads version {VERSION}, not {other}")),
        }
    }

    fn write(&self, path: &Path) -> Result<(), QueryError> {
        let content = File { format: Self::FORMAT.to_owned(), version: VERSION, data: self };
        files::write_with(path, |file| {
            let mut file = BufWriter::new(file);
            serde_json::to_writer_pretty(&mut file, &content)?;
            writeln!(file)?;
            file.flush()
        })
    }
}

#[derive(Serialize, Deserialize)]
struct File<T> {
    format: String,
    version: u32,
    data: T,
}

/// Read first, since a later version may have another shape.
#[derive(Deserialize)]
struct Versioned {
    version: u32,
}

impl Stored for Results {
    const FORMAT: &str = "check-metrics-baseline";
}

impl Stored for History {
    const FORMAT: &str = "check-metrics-history";
}

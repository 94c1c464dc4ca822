//! Numbers in the kernel's files.

use std::path::Path;

use ci_guards_core::text::number;
use ci_guards_core::{QueryError, files};

/// `None` if this kernel has no such number.
pub(crate) type Reading = Result<Option<u64>, QueryError>;

/// The number after `key`, in a file of such lines.
pub(crate) fn value(file: &Path, key: &str) -> Reading {
    let Some(text) = files::read_text(file, 1)?.found() else { return Ok(None) };
    let word = text.lines().find_map(|line| line.strip_prefix(key)?.strip_prefix([' ', '\t']));
    word.map(|rest| parse(file, rest.trim_end_matches("kB"))).transpose()
}

/// A file with one limit, or `max` for none.
pub(crate) fn limit(file: &Path) -> Reading {
    let text = files::read_text(file, 1)?.found().filter(|text| text.trim() != "max");
    text.map(|text| parse(file, &text)).transpose()
}

fn parse(file: &Path, text: &str) -> Result<u64, QueryError> {
    number(text)
        .ok_or_else(|| files::unreadable(file, format!("'{}' is not a number", text.trim())))
}

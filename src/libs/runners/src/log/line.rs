//! One line of output, as its program wrote it.

use std::borrow::Cow;

use ci_guards_core::text::number;
use ci_guards_diagnose::Prefixed;

const RECENT: usize = 16 * 1024;

/// A line without its colours, rank tags and time stamps.
pub(super) struct Line<'a> {
    pub(super) text: &'a str,
    /// Empty for a line without a rank tag.
    pub(super) rank: String,
    pub(super) before: &'a [u8],
}

impl Line<'_> {
    pub(super) fn is_tagged(&self) -> bool {
        !self.rank.is_empty()
    }

    /// This rank's lines before this one that are not blank, nearest first.
    pub(super) fn earlier(&self) -> impl Iterator<Item = String> {
        self.earlier_of(&self.rank)
    }

    pub(super) fn earlier_of(&self, wanted: &str) -> impl Iterator<Item = String> {
        let recent = &self.before[self.before.len().saturating_sub(RECENT)..];
        let lines = recent.rsplit(|byte| matches!(byte, b'\n' | b'\r')).map(unprefixed);
        lines
            .filter(move |(rank, text)| rank == wanted && !text.trim().is_empty())
            .map(|(_, text)| text.trim_end().to_owned())
    }
}

pub(super) fn plain(bytes: &[u8]) -> Cow<'_, str> {
    match str::from_utf8(bytes) {
        Ok(text) if memchr::memchr(0x1b, bytes).is_none() => Cow::Borrowed(text),
        _ => Cow::Owned(anstream::adapter::strip_str(&String::from_utf8_lossy(bytes)).to_string()),
    }
}

/// A line's rank tags, and its plain text.
pub(super) fn unprefixed(bytes: &[u8]) -> (String, Cow<'_, str>) {
    let line = plain(bytes);
    let Prefixed { rank, text, .. } = Prefixed::new(&line);
    if text.len() == line.len() {
        return (rank, line);
    }
    let prefix = &line[..line.len() - text.len()];
    let text = if prefix.contains('[') && !rank.is_empty() {
        without_inner_tags(text)
    } else {
        text.to_owned()
    };
    (rank, Cow::Owned(text))
}

/// MPICH and Open MPI tag each write, so a line that took several has tags inside it.
fn without_inner_tags(mut text: &str) -> String {
    let mut clean = String::with_capacity(text.len());
    while let Some(at) = text.find('[') {
        clean.push_str(&text[..at]);
        // pytest's parameters and skip counts look like MPICH's tags.
        let word = clean.rsplit(' ').next().unwrap_or("");
        let is_pytests = word.contains("::") || clean.starts_with("__") || clean == "SKIPPED ";
        let inner = Prefixed::new(&text[at..]);
        if inner.rank.is_empty()
            || is_pytests && !text[at..text.len() - inner.text.len()].contains('<')
        {
            clean.push('[');
            text = &text[at + 1..];
        } else {
            text = inner.text;
        }
    }
    clean + text
}

/// The sum of the counts with this label, in text such as `4 passed; 0 failed (1 flaky)`.
pub(super) fn count_of(text: &str, label: &str) -> u64 {
    let items = text.split([',', ';', '(', ')']).filter_map(|item| item.trim().split_once(' '));
    items
        .filter(|(_, word)| *word == label)
        .filter_map(|(count, _)| number(count))
        .fold(0, u64::saturating_add)
}

/// The number at the start of `3 tests…` or `1 test…`, and what follows the noun.
pub(super) fn tests(text: &str) -> Option<(u64, &str)> {
    let (count, rest) = text.split_once(" test")?;
    Some((number(count)?, rest.strip_prefix('s').unwrap_or(rest)))
}

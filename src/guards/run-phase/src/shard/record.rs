//! A shard's items and their results. Later releases must still read both of its forms.
//!
//! Version 1 is one JSON object. Version 2 is a journal: a [`Head`], and then a [`Line`] for each
//! thing that happened.

use std::collections::{HashMap, HashSet};
use std::path::Path;

use ci_guards_core::{QueryError, files};
use serde::{Deserialize, Serialize};

use super::entry::{Entry, Summary};
use super::origin::Origin;
use crate::gpu_time::GpuTime;
use crate::split::Shard;

pub(super) const VERSION: u32 = 2;
const MOST_MIB: u64 = 256;

#[derive(Debug, Deserialize)]
pub(crate) struct Record {
    #[serde(flatten)]
    pub(super) head: Head,
    /// `None` if the shard did not get as far as listing.
    pub(super) share: Option<Share>,
    /// `None` until the shard has ended.
    pub(super) result: Option<Summary>,
    pub(super) items: Vec<Entry>,
    #[serde(skip)]
    pub(super) times: Vec<(String, f64)>,
    #[serde(skip)]
    pub(super) gpu_time: Option<GpuTime>,
    #[serde(skip)]
    pub(super) trouble: Option<String>,
}

#[derive(Debug, Serialize, Deserialize)]
pub(super) struct Head {
    pub(super) version: u32,
    pub(super) shard: Shard,
    /// The phase of the settings file, if the shard ran one.
    pub(super) phase: Option<String>,
    #[serde(flatten)]
    pub(super) origin: Origin,
    /// The digests of the command with its settings, and of the files that are not committed.
    pub(super) command: Option<String>,
    pub(super) work_tree: Option<String>,
    /// The limits that the shard left to the merge.
    pub(super) min_passed: Option<u64>,
    pub(super) max_skipped: Option<u64>,
    /// A mark for each untracked file of data that was there. A record that was read lacks those
    /// that the run wrote.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub(super) data: Vec<u64>,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum Line<S = Share, E = Entry> {
    Share(S),
    Item(E),
    /// Seconds that belong to no one item, such as those of a file's fixtures.
    Time(String, f64),
    /// A failure that belongs to no one test. Any test that passed may have caused it.
    Trouble(String),
    Result {
        #[serde(flatten)]
        result: Summary,
        #[serde(skip_serializing_if = "Option::is_none")]
        gpu_time: Option<GpuTime>,
        /// Those of the head's `data` that have turned out to be the run's outputs.
        #[serde(default, skip_serializing_if = "Vec::is_empty")]
        written: Vec<u64>,
    },
}

/// The items that a shard was given, and what they were taken from.
#[derive(Debug, Serialize, Deserialize)]
pub(super) struct Share {
    #[serde(default)]
    pub(super) unit: Unit,
    /// The length and the digest of the whole list.
    pub(super) list_length: usize,
    pub(super) list: String,
    /// The digest of every item's shard.
    pub(super) split: String,
    pub(super) given: Vec<String>,
}

/// What the items are.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Unit {
    /// Each has a process of its own, and one entry. A list may hold an item twice.
    #[default]
    Process,
    /// Of a test's entries, the last one counts.
    Test,
}

/// Labels, each as often as a list has it.
pub(super) struct Bag<'a>(HashMap<&'a str, usize>);

impl<'a> Bag<'a> {
    pub(super) fn of(labels: &'a [String]) -> Self {
        let mut counts = HashMap::new();
        labels.iter().for_each(|label| *counts.entry(label.as_str()).or_default() += 1);
        Self(counts)
    }

    /// Returns whether one was left to take.
    pub(super) fn take(&mut self, label: &str) -> bool {
        self.0.get_mut(label).filter(|left| **left > 0).map(|left| *left -= 1).is_some()
    }
}

impl Record {
    pub(super) fn read(path: &Path) -> Result<Self, QueryError> {
        Self::parse(&files::read_text(path, MOST_MIB)?.or_missing(path)?)
            .map_err(|problem| files::unreadable(path, problem))
    }

    pub(crate) fn parse(text: &str) -> Result<Self, String> {
        match super::document::version(text)? {
            1 => serde_json::from_str(text).map_err(|error| error.to_string()),
            // A host that loses power can leave zeros at the end.
            VERSION => Self::parse_journal(text.trim_end_matches('\0')),
            other => Err(format!("it has version {other}, and this release reads up to {VERSION}")),
        }
    }

    fn parse_journal(text: &str) -> Result<Self, String> {
        let mut values = serde_json::Deserializer::from_str(text);
        let head = Head::deserialize(&mut values).map_err(|error| error.to_string())?;
        let (share, result, items, times, gpu_time, trouble) = Default::default();
        let mut record = Self { head, share, result, items, times, gpu_time, trouble };
        while record.result.is_none() {
            match <Line>::deserialize(&mut values) {
                Ok(Line::Share(share)) => record.share = Some(share),
                Ok(Line::Item(entry)) => record.items.push(entry),
                Ok(Line::Time(label, seconds)) => record.times.push((label, seconds)),
                Ok(Line::Trouble(message)) => record.trouble = Some(message),
                Ok(Line::Result { result, gpu_time, written }) => {
                    let written: HashSet<_> = written.into_iter().collect();
                    record.head.data.retain(|mark| !written.contains(mark));
                    values
                        .end()
                        .map_err(|error| format!("it goes on after its result: {error}"))?;
                    (record.result, record.gpu_time) = (Some(result), gpu_time);
                }
                // The shard was killed, perhaps in the middle of a line.
                Err(error) if error.is_eof() => break,
                Err(error) => return Err(error.to_string()),
            }
        }
        if record.unit() == Unit::Test {
            let mut seen = HashSet::new();
            let mut is_last: Vec<_> =
                record.items.iter().rev().map(|it| seen.insert(&it.item)).collect();
            record.items.retain(|_| is_last.pop() == Some(true));
        }
        Ok(record)
    }

    pub(super) fn unit(&self) -> Unit {
        self.share.as_ref().map(|share| share.unit).unwrap_or_default()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const JOURNAL: &str = r#"{"version":2,"shard":"1/1"}
{"share":{"unit":"test","list_length":2,"list":"l","split":"s","given":["a","é"]}}
{"item":{"item":"a","state":"failed","reason":"","message":"","seconds":1.5,"tests":null}}
{"item":{"item":"é","state":"ok","reason":"","message":"\u001b","seconds":1e-3}}
{"time":["a::",0.25]}
{"item":{"item":"a","state":"ok","reason":"","message":"","seconds":2}}
{"result":{"state":"ok","reason":"","message":""}}
"#;

    #[test]
    fn a_journal_that_is_cut_anywhere_keeps_its_whole_lines() {
        for length in JOURNAL.find('\n').unwrap()..=JOURNAL.len() {
            let text = String::from_utf8_lossy(&JOURNAL.as_bytes()[..length]);
            let record = Record::parse(&format!("{text}\0\0")).unwrap();
            let states = Vec::from_iter(record.items.iter().map(|it| it.result.state.as_str()));
            let whole = text.lines().filter(|line| line.ends_with("}}")).count();
            let expected = [&[][..], &[], &["failed"], &["failed", "ok"], &["ok", "ok"]];
            assert_eq!(
                (&states[..], record.result.is_some()),
                (expected[whole.min(4)], whole == 5)
            );
        }
    }

    #[test]
    fn any_other_damage_is_named() {
        let table = [
            (JOURNAL.replace("1.5,", "1.5\n"), "line 4"),
            (JOURNAL.repeat(2), "goes on after its result"),
            (JOURNAL.replace("\"time\"", "\"note\""), "unknown variant `note`"),
            (JOURNAL.replace(":2,\"shard", ":3,\"shard"), "version 3"),
        ];
        for (text, words) in table {
            assert!(Record::parse(&text).unwrap_err().contains(words), "{words}");
        }
    }
}

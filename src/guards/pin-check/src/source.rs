//! A file's text: its encoding, its lines, and the comments that switch a rule off.

use std::cell::OnceCell;
use std::fs::File;
use std::io::{self, Read};
use std::ops::Range;
use std::path::Path;

use ci_guards_step::{Excerpt, text};

use crate::finding::{Rule, Spot};

pub(crate) const MOST_MIB: usize = 4;
const MARKER: &str = "pin-check:";

/// The start of a file, one byte past the limit at most.
pub(crate) fn read_start(path: &Path) -> io::Result<Vec<u8>> {
    // Opening a pipe would block.
    let metadata = std::fs::metadata(path)?;
    if !metadata.is_file() {
        return Err(io::Error::other("it is not a regular file"));
    }
    let most = (MOST_MIB << 20) as u64 + 1;
    let mut bytes = Vec::with_capacity(metadata.len().min(most) as usize + 1);
    File::open(path)?.take(most).read_to_end(&mut bytes)?;
    Ok(bytes)
}

#[derive(Debug, Clone, Copy)]
enum Encoding {
    Utf8,
    Utf16(fn(u16) -> [u8; 2]),
}

#[derive(Debug)]
pub(crate) struct Source {
    pub(crate) path: String,
    /// Without the BOM.
    pub(crate) text: String,
    pub(crate) is_whole: bool,
    encoding: Encoding,
    bom_length: usize,
    line_starts: OnceCell<Vec<usize>>,
}

impl Source {
    pub(crate) fn new(path: String, mut bytes: Vec<u8>) -> Self {
        let (encoding, bom_length) = match bytes[..] {
            [0xef, 0xbb, 0xbf, ..] => (Encoding::Utf8, 3),
            [0xff, 0xfe, ..] => (Encoding::Utf16(u16::to_le_bytes), 2),
            [0xfe, 0xff, ..] => (Encoding::Utf16(u16::to_be_bytes), 2),
            [1..=255, 0, ..] => (Encoding::Utf16(u16::to_le_bytes), 0),
            [0, 1..=255, ..] => (Encoding::Utf16(u16::to_be_bytes), 0),
            _ => (Encoding::Utf8, 0),
        };
        let is_whole = bytes.len() <= MOST_MIB << 20;
        let text = match encoding {
            Encoding::Utf16(_) => text::decode(&bytes).into_owned(),
            Encoding::Utf8 => {
                bytes.drain(..bom_length);
                String::from_utf8(bytes).unwrap_or_else(|error| same_length(error.as_bytes()))
            }
        };
        Self { path, text, is_whole, encoding, bom_length, line_starts: OnceCell::new() }
    }

    /// `original` with each range of the text replaced. The ranges are in order, and all other
    /// bytes are copied, valid or not.
    pub(crate) fn edited(&self, original: &[u8], edits: &[(Range<usize>, String)]) -> Vec<u8> {
        let encode = |text: &str| match self.encoding {
            Encoding::Utf8 => text.as_bytes().to_vec(),
            Encoding::Utf16(bytes) => text.encode_utf16().flat_map(bytes).collect(),
        };
        let mut edited = original[..self.bom_length].to_vec();
        let (mut in_text, mut in_file) = (0, self.bom_length);
        for (range, new) in edits {
            let kept = encode(&self.text[in_text..range.start]).len();
            edited.extend(&original[in_file..in_file + kept]);
            edited.extend(encode(new));
            in_file += kept + encode(&self.text[range.clone()]).len();
            in_text = range.end;
        }
        edited.extend(&original[in_file..]);
        edited
    }

    fn line_starts(&self) -> &[usize] {
        self.line_starts.get_or_init(|| {
            let bytes = self.text.as_bytes();
            let ends = memchr::memchr2_iter(b'\n', b'\r', bytes);
            let ends = ends.filter(|end| !bytes[*end..].starts_with(b"\r\n"));
            std::iter::once(0).chain(ends.map(|end| end + 1)).collect()
        })
    }

    /// The number of the line that holds `offset`, and its range without the line break.
    pub(crate) fn line_at(&self, offset: usize) -> (usize, Range<usize>) {
        let starts = self.line_starts();
        let number = starts.partition_point(|start| *start <= offset);
        let (start, end) = (starts[number - 1], starts.get(number).copied());
        let line = self.text[start..end.unwrap_or(self.text.len())].trim_end_matches(['\r', '\n']);
        (number, start..start + line.len())
    }

    pub(crate) fn spot(&self, span: Range<usize>) -> Spot {
        let (number, range) = self.line_at(span.start);
        let line = &self.text[range.clone()];
        let [start, end] = [span.start, span.end].map(|at| at.min(range.end) - range.start);
        let above = range.start.checked_sub(1).map(|end| &self.text[self.line_at(end).1]);
        let comments = above.filter(|line| line.trim_start().starts_with('#')).into_iter();
        Spot {
            path: self.path.clone(),
            line: number as u32,
            column: line.get(..start).map_or(start, |before| before.chars().count()) as u32 + 1,
            excerpt: Excerpt::new(line, start..end),
            ignored: comments.chain([line]).filter_map(ignored_by).flatten().flatten().collect(),
        }
    }

    /// What is wrong with each ignore comment that has no effect.
    pub(crate) fn faulty_ignores(&self) -> Vec<String> {
        let lines =
            memchr::memmem::find_iter(self.text.as_bytes(), MARKER).map(|at| self.line_at(at));
        let problem = |(number, range): (usize, Range<usize>)| {
            let problem = ignored_by(&self.text[range])?.err()?;
            Some(format!("{}:{number}: this comment ignores nothing: {problem}", self.path))
        };
        lines.take(1000).filter_map(problem).collect()
    }
}

/// Puts `_` for each stray byte, such as a Latin-1 letter, so that offsets stay those of the file.
fn same_length(bytes: &[u8]) -> String {
    bytes
        .utf8_chunks()
        .map(|part| part.valid().to_owned() + &"_".repeat(part.invalid().len()))
        .collect()
}

/// Reads `# pin-check: ignore[rule, rule] reason`.
fn ignored_by(line: &str) -> Option<Result<Vec<Rule>, String>> {
    let at = line.match_indices(':').rev().find(|(at, _)| line[..=*at].ends_with(MARKER))?.0 + 1
        - MARKER.len();
    let rest = line[at + MARKER.len()..].trim_start().strip_prefix("ignore")?;
    if !line[..at].trim_end().ends_with('#') {
        return None;
    }
    Some(match rest.strip_prefix('[').and_then(|rest| rest.split_once(']')) {
        None => Err("write `# pin-check: ignore[RULE] REASON`".to_owned()),
        Some((_, reason)) if reason.trim().is_empty() => {
            Err("give a reason after the `]`".to_owned())
        }
        Some((rules, _)) => rules.split(',').map(|rule| rule.trim().parse()).collect(),
    })
}

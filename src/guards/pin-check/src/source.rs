//! A file's text: its encoding, its lines, and the comments that switch a rule off.

use std::cell::OnceCell;
use std::collections::BTreeMap;
use std::io::Read;
use std::ops::Range;
use std::path::Path;

use ci_guards_core::{QueryError, encoding, files};
use ci_guards_step::Excerpt;
use encoding_rs::{UTF_8, UTF_16BE};

use crate::finding::{Rule, Spot};

pub(crate) const MOST_MIB: usize = 4;
const MARKER: &str = "pin-check:";
/// The bytes between two stored character counts. A whole file may be one line.
const BLOCK: usize = 256;

/// The start of a file, one byte past the limit at most.
pub(crate) fn read_start(path: &Path) -> Result<Vec<u8>, QueryError> {
    let file = files::open(path)?.or_missing(path)?;
    let mut bytes = Vec::with_capacity(16 << 10);
    let read = file.take((MOST_MIB << 20) as u64 + 1).read_to_end(&mut bytes);
    read.map(|_| bytes).map_err(|error| files::unreadable(path, error))
}

/// The rules that a comment switches off, or what is wrong with it.
type Ignore = Result<Vec<Rule>, String>;

#[derive(Debug)]
pub(crate) struct Source {
    pub(crate) path: String,
    /// Without the BOM. Bytes that the encoding does not allow, such as Latin-1 letters, are U+FFFD.
    /// Each character of an address's password is `*`, so that no finding can quote it.
    pub(crate) text: String,
    pub(crate) is_whole: bool,
    line_starts: OnceCell<Vec<usize>>,
    characters_before_block: OnceCell<Vec<usize>>,
    /// By line, each with whether the comment stands alone.
    ignores: OnceCell<BTreeMap<usize, (Ignore, bool)>>,
}

impl Source {
    pub(crate) fn read(name: String, path: &Path) -> Result<Self, QueryError> {
        Ok(Self::new(name, &read_start(path)?))
    }

    pub(crate) fn new(path: String, bytes: &[u8]) -> Self {
        let (text, is_whole) = (
            without_passwords(encoding::document(bytes).into_owned()),
            bytes.len() <= MOST_MIB << 20,
        );
        let (line_starts, characters_before_block, ignores) = Default::default();
        Self { path, text, is_whole, line_starts, characters_before_block, ignores }
    }

    /// `original` with each range of the text replaced. The ranges are in order, and all other
    /// bytes are copied, valid or not.
    pub(crate) fn edited(&self, original: &[u8], edits: &[(Range<usize>, String)]) -> Vec<u8> {
        let (encoding, bom_length) = encoding::of_document(original);
        let unit = if encoding == UTF_16BE { u16::to_be_bytes } else { u16::to_le_bytes };
        let unmasked = encoding::document(original);
        // How many bytes each character of the text takes in the file.
        let mut widths: Box<dyn Iterator<Item = usize>> = if encoding == UTF_8 {
            Box::new(original[bom_length..].utf8_chunks().flat_map(|chunk| {
                let invalid = Some(chunk.invalid().len()).filter(|width| *width > 0);
                chunk.valid().chars().map(char::len_utf8).chain(invalid)
            }))
        } else {
            Box::new(unmasked.chars().map(|c| 2 * c.len_utf16()))
        };
        let mut width_of = |text: &str| widths.by_ref().take(text.chars().count()).sum::<usize>();
        let mut edited = original[..bom_length].to_vec();
        let (mut in_text, mut in_file) = (0, bom_length);
        for (range, new) in edits {
            let kept = width_of(&self.text[in_text..range.start]);
            edited.extend(&original[in_file..in_file + kept]);
            match encoding == UTF_8 {
                true => edited.extend(new.bytes()),
                false => edited.extend(new.encode_utf16().flat_map(unit)),
            }
            in_file += kept + width_of(&self.text[range.clone()]);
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

    fn characters_before(&self, offset: usize) -> usize {
        let bytes = self.text.as_bytes();
        let count = |bytes: &[u8]| bytes.iter().filter(|byte| !matches!(byte, 0x80..0xc0)).count();
        let before = self.characters_before_block.get_or_init(|| {
            let sums = bytes.chunks(BLOCK).scan(0, |sum, block| {
                *sum += count(block);
                Some(*sum)
            });
            std::iter::once(0).chain(sums).collect()
        });
        before[offset / BLOCK] + count(&bytes[offset - offset % BLOCK..offset])
    }

    fn ignores(&self) -> &BTreeMap<usize, (Ignore, bool)> {
        self.ignores.get_or_init(|| {
            let marks = memchr::memmem::find_iter(self.text.as_bytes(), MARKER);
            let lines: BTreeMap<_, _> = marks.map(|at| self.line_at(at)).collect();
            let read = |(number, range): (usize, Range<usize>)| {
                let line = &self.text[range];
                Some((number, (ignored_by(line)?, line.trim_start().starts_with('#'))))
            };
            lines.into_iter().filter_map(read).collect()
        })
    }

    pub(crate) fn spot(&self, span: Range<usize>) -> Spot {
        let (number, line) = self.line_at(span.start);
        let [start, end] = [span.start, span.end].map(|at| at.min(line.end));
        let mut ignored = Vec::new();
        for (at, comment) in self.ignores().range(number - 1..=number) {
            if let (Ok(rules), is_alone) = comment
                && (*at == number || *is_alone)
            {
                ignored.extend(rules);
            }
        }
        Spot {
            path: self.path.clone(),
            line: number as u32,
            column: (self.characters_before(start) - self.characters_before(line.start)) as u32 + 1,
            excerpt: Excerpt::new(&self.text[line.clone()], start - line.start..end - line.start),
            ignored,
        }
    }

    /// What is wrong with each ignore comment that has no effect.
    pub(crate) fn faulty_ignores(&self) -> Vec<String> {
        let problems = self.ignores().iter().filter_map(|(number, (comment, _))| {
            let problem = comment.as_ref().err()?;
            Some(format!("{}:{number}: this ignore comment has no effect: {problem}", self.path))
        });
        problems.collect()
    }
}

fn without_passwords(text: String) -> String {
    let password = |at: usize| {
        let start = at + "://".len();
        // A variable is no secret, and the audit has to see it.
        let is_end = |c: char| c.is_whitespace() || "/\"'`$".contains(c);
        let authority = text[start..].split(is_end).next()?;
        let (login, host) = authority.rsplit_once('@')?;
        let has_path = text[start + authority.len()..].starts_with('/');
        // An image's tag stands between a colon and an `@` too.
        let is_image = text[..at].ends_with("docker") && !has_path || host.starts_with("sha256:");
        Some(start + login.find(':').filter(|_| !is_image)? + 1..start + login.len())
    };
    let (mut hidden, mut from) = (String::new(), 0);
    for range in memchr::memmem::find_iter(text.as_bytes(), "://").filter_map(password) {
        hidden.push_str(&text[from..range.start]);
        from = range.end;
        hidden.extend(text[range].chars().map(|_| '*'));
    }
    if from == 0 { text } else { hidden + &text[from..] }
}

/// Reads `# pin-check: ignore[rule, rule] reason`.
fn ignored_by(line: &str) -> Option<Ignore> {
    let at = line.rfind(MARKER)?;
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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_edit_keeps_every_other_byte() {
        let utf16 = |text: &str| {
            let units = text.encode_utf16().map(|unit| if unit == 0x3f { 0xd800 } else { unit });
            units.flat_map(u16::to_be_bytes).collect::<Vec<_>>()
        };
        let table = [
            (
                b"\xe9\xf0\x9f \xef\xbf\xbd old \xfc".to_vec(),
                b"\xe9\xf0\x9f \xef\xbf\xbd newer \xfc".to_vec(),
            ),
            (b"\xef\xbb\xbf\xc3\xa9 old".to_vec(), b"\xef\xbb\xbf\xc3\xa9 newer".to_vec()),
            ("a://b:é@c old".into(), "a://b:é@c newer".into()),
            (utf16("a😀? old ?"), utf16("a😀? newer ?")),
        ];
        for (before, after) in table {
            let source = Source::new(String::new(), &before);
            let at = source.text.find("old").unwrap();
            assert_eq!(source.edited(&before, &[(at..at + 3, "newer".to_owned())]), after);
        }
    }

    #[test]
    fn a_column_counts_characters_however_long_the_line() {
        let source = Source::new(String::new(), format!("é\n{}x", "é".repeat(1000)).as_bytes());
        let end = source.text.len();
        assert_eq!(source.spot(end - 1..end).order(), ("", 2, 1001));
    }
}

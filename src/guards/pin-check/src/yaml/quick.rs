//! Reads the plain block style that most pipelines keep to, several times faster than the full
//! parser. It hands any other entry to that parser, and at any doubt the whole file.

use std::borrow::Cow;

use memchr::{memchr, memchr2_iter, memrchr};

use super::{Node, Scalar, full};

/// Within these, no limit of the full parser can be passed.
const MOST_BYTES: usize = 1 << 19;
const MOST_INDENT: usize = 60;

pub(crate) fn parse(text: &str) -> Option<Node<'_>> {
    let is_odd = |byte: u8| byte < b' ' && byte != b'\n' && byte != b'\t' || byte == 0x7f;
    let is_odd_letter =
        |c: char| matches!(c, '\u{80}'..='\u{9f}' | '\u{feff}' | '\u{fffe}' | '\u{ffff}');
    // A fold has no early exit, so it is vectorised.
    if text.len() > MOST_BYTES
        || text.bytes().fold(false, |found, byte| found | is_odd(byte))
        || !text.is_ascii() && text.contains(is_odd_letter)
    {
        return None;
    }
    let mut reader = Reader { text, at: 0, column: 0, entries: Vec::new(), items: Vec::new() };
    reader.skip_from(0);
    if reader.column == 0 && reader.rest().starts_with("---\n") {
        reader.skip_from(reader.at + 4);
    }
    reader.key()?;
    reader.map().filter(|_| reader.is_done())
}

struct Reader<'s> {
    text: &'s str,
    /// The next character that is no white space and no comment.
    at: usize,
    column: usize,
    /// The children of the collections that are open.
    entries: Vec<(Scalar<'s>, Node<'s>)>,
    items: Vec<Node<'s>>,
}

impl<'s> Reader<'s> {
    fn is_done(&self) -> bool {
        self.at >= self.text.len()
    }

    fn rest(&self) -> &'s str {
        &self.text[self.at..]
    }

    fn byte(&self, at: usize) -> u8 {
        self.text.as_bytes().get(at).copied().unwrap_or(b'\n')
    }

    fn line_end(&self, from: usize) -> usize {
        memchr(b'\n', &self.text.as_bytes()[from..]).map_or(self.text.len(), |end| from + end)
    }

    fn after_spaces(&self, mut at: usize) -> usize {
        while self.byte(at) == b' ' {
            at += 1;
        }
        at
    }

    /// Moves to the first line with content, from the one that starts at `line`.
    fn skip_from(&mut self, mut line: usize) {
        while line < self.text.len() {
            let first = self.after_spaces(line);
            if !matches!(self.byte(first), b'\n' | b'#') {
                (self.at, self.column) = (first, first - line);
                return;
            }
            line = self.line_end(first) + 1;
        }
        (self.at, self.column) = (self.text.len(), 0);
    }

    fn is_at_item(&self) -> bool {
        self.byte(self.at) == b'-' && matches!(self.byte(self.at + 1), b' ' | b'\n')
    }

    /// The colon after a key of ordinary characters.
    fn key(&self) -> Option<usize> {
        let length = self.rest().bytes().position(|byte| {
            !byte.is_ascii_alphanumeric() && !matches!(byte, b'_' | b'-' | b'.')
        })?;
        let colon = self.at + length;
        let is_key = self.byte(colon) == b':' && matches!(self.byte(colon + 1), b' ' | b'\n');
        let is_word = !matches!(self.byte(self.at), b'-' | b'.')
            && !self.rest()[..length].eq_ignore_ascii_case("null");
        (is_key && is_word && (1..200).contains(&length)).then_some(colon)
    }

    fn map(&mut self) -> Option<Node<'s>> {
        let (column, first) = (self.column, self.entries.len());
        while !self.is_done() && self.column == column && column < MOST_INDENT {
            let (start, colon) = (self.at, self.key()?);
            let key = Scalar {
                text: self.text[start..colon].into(),
                span: start..colon,
                is_block: false,
            };
            let value = match self.value(colon + 1, column, true)? {
                Some(value) => value,
                None => match &self.delegate(start, column)? {
                    Node::Map(entries) if entries.len() == 1 => entries[0].1.clone(),
                    _ => return None,
                },
            };
            self.entries.push((key, value));
        }
        (self.is_done() || self.column < column)
            .then(|| Node::Map(self.entries.drain(first..).collect()))
    }

    fn list(&mut self) -> Option<Node<'s>> {
        let (column, first) = (self.column, self.items.len());
        while self.column == column && self.is_at_item() {
            let dash = self.at;
            self.at = self.after_spaces(dash + 1);
            self.column += self.at - dash;
            let item = match if self.key().is_some() {
                Some(self.map()?)
            } else {
                self.value(dash + 1, column, false)?
            } {
                Some(item) => item,
                None => match &self.delegate(dash, column)? {
                    Node::List(items) if items.len() == 1 => items[0].clone(),
                    _ => return None,
                },
            };
            self.items.push(item);
        }
        (self.column <= column && column < MOST_INDENT)
            .then(|| Node::List(self.items.drain(first..).collect()))
    }

    /// The value from `from` on, of an entry in `column`. `Some(None)` if it is not plain enough.
    fn value(&mut self, from: usize, column: usize, is_of_key: bool) -> Option<Option<Node<'s>>> {
        let start = self.after_spaces(from);
        let end = self.line_end(start);
        let line = &self.text[start..end];
        if matches!(line, "|" | "|-") {
            return Some(self.literal(end + 1, column, line == "|"));
        }
        self.skip_from(end + 1);
        let goes_on = self.column > column;
        Some(match self.byte(start) {
            b'\n' | b'#'
                if self.is_at_item() && (goes_on || is_of_key && self.column == column) =>
            {
                Some(self.list()?)
            }
            b'\n' | b'#' if goes_on && self.key().is_some() => Some(self.map()?),
            _ if goes_on || memchr(b'\t', line.as_bytes()).is_some() => None,
            b'\n' | b'#' => Some(Node::Null),
            b'[' => short_list(line, start),
            _ => one_line(line, start),
        })
    }

    fn literal(&mut self, mut line: usize, column: usize, keeps_break: bool) -> Option<Node<'s>> {
        let start = self.after_spaces(line);
        let indent = start - line;
        if indent <= column || matches!(self.byte(start), b'\n' | b'\t') {
            return None;
        }
        let (mut text, mut length, mut end) = (String::new(), 0, start);
        while line < self.text.len() {
            let (first, line_end) = (self.after_spaces(line), self.line_end(line));
            if first - line >= indent && line_end > line + indent {
                text.push_str(&self.text[line + indent..line_end]);
                (length, end) = (text.len(), line_end);
            } else if first != line_end {
                break;
            }
            text.push('\n');
            line = line_end + 1;
        }
        text.truncate(length + usize::from(keeps_break));
        self.skip_from(line);
        let is_plain_end =
            self.column <= column && end < self.text.len() && self.byte(self.at) != b'\t';
        let end = start + self.text[start..end].trim_end_matches([' ', '\t', '\n']).len();
        is_plain_end
            .then(|| Node::Scalar(Scalar { text: text.into(), span: start..end, is_block: true }))
    }

    /// Gives the lines of the entry at `start` to the full parser.
    fn delegate(&mut self, start: usize, column: usize) -> Option<Node<'s>> {
        self.skip_from(self.line_end(start) + 1);
        while self.column > column {
            self.skip_from(self.line_end(self.at) + 1);
        }
        let from = memrchr(b'\n', &self.text.as_bytes()[..start]).map_or(0, |end| end + 1);
        let lines = &self.text[from..self.at - self.column];
        // Aliases count against a limit for the whole file.
        if lines.contains('&')
            && lines.contains('*')
            && lines.split('&').skip(1).any(|rest| rest.starts_with(|c| c != ' ' && c != '\n'))
        {
            return None;
        }
        let Ok(mut documents) = full::parse(lines, from) else { return None };
        match documents.pop()? {
            // The first key of an item shares its line with the dash.
            Node::List(items) if self.text[from..start].contains('-') => {
                items.first().filter(|_| items.len() == 1).cloned()
            }
            node => Some(node),
        }
    }
}

/// `[main, "release/*"]`, with no comment after it.
fn short_list(line: &str, start: usize) -> Option<Node<'_>> {
    let inner = line.strip_prefix('[')?.strip_suffix(']')?;
    let mut at = start + 1;
    let items = inner.split(',').map(|item| {
        let (word, from) =
            (item.trim_matches(' '), at + item.len() - item.trim_start_matches(' ').len());
        at += item.len() + 1;
        let is_plain = !word.is_empty() && !word.contains(['[', ']', '{', '}', '#', ':']);
        is_plain.then(|| one_line(word, from))?
    });
    items.collect::<Option<_>>().map(Node::List)
}

/// A scalar that needs no unescaping, with or without a comment after it.
fn one_line(line: &str, start: usize) -> Option<Node<'_>> {
    let bytes = line.as_bytes();
    if let quote @ (b'"' | b'\'') = bytes[0] {
        let end = 2 + memchr(quote, &bytes[1..])?;
        let (text, rest) = (&line[1..end - 1], &line[end..]);
        let is_whole = rest.is_empty()
            || rest.starts_with(' ') && rest.trim_start_matches(' ').starts_with('#');
        let scalar =
            Scalar { text: Cow::Borrowed(text), span: start..start + end, is_block: false };
        return (is_whole && !text.contains('\\')).then_some(Node::Scalar(scalar));
    }
    if !bytes[0].is_ascii_alphanumeric() && !matches!(bytes[0], b'$' | b'.' | b'/' | b'(') {
        return None;
    }
    let mut end = line.len();
    for at in memchr2_iter(b'#', b':', bytes) {
        match (bytes[at - 1], bytes[at], bytes.get(at + 1)) {
            (_, b':', None | Some(b' ')) => return None,
            (b' ', b'#', _) => {
                end = at;
                break;
            }
            _ => {}
        }
    }
    let text = line[..end].trim_end_matches(' ');
    Some(Node::plain(text.into(), start..start + text.len()))
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::sample::select;
    use proptest::test_runner::{Config, RngSeed};

    use super::*;

    const SAMPLE: &str = "# top\n---\non: [push, 'a b' ]\njobs:\n  a:\n    if: a &&\n      b\n    steps:\n    - uses: a/b@v1 # é\n\n      with: {a: b}\n    -   run: |\n          a: b\n\n            # c\n        x: 'q'\n    - \"d\"\n    -\n      e: >-\n        f\n    - g: [1,\n        2]\n      h:\n  b:\n    - |-\n      i\nz: ~\n";
    const EDITS: [&str; 31] = [
        "", " ", "  ", "\n", "\t", ":", ": ", "#", " #", "-", "- ", "'", "\"", "\\", "|", ">",
        "&x ", "*x", "[", "]", "{", ",", "?", "!", "%", "---\n", "...\n", "null", "\n   \n", "k: ",
        "é",
    ];

    #[test]
    fn takes_the_usual_style() {
        assert_eq!(vec![parse(SAMPLE).unwrap()], full::parse(SAMPLE, 0).unwrap());
    }

    proptest! {
        #![proptest_config(Config { cases: 5000, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() })]

        #[test]
        fn agrees_with_the_full_parser_or_gives_up(edits in prop::collection::vec((0..SAMPLE.len(), 0..3usize, select(&EDITS[..])), 1..4)) {
            let mut letters: Vec<_> = SAMPLE.chars().collect();
            for (at, removed, added) in edits {
                letters.splice(at.min(letters.len())..(at + removed).min(letters.len()), added.chars());
            }
            let text: String = letters.into_iter().collect();
            if let Some(root) = parse(&text) {
                prop_assert_eq!(Ok(vec![root]), full::parse(&text, 0).map_err(|error| error.message), "{}", text);
            }
        }
    }
}

//! Finds the few lines that matter in gigabytes of log, in bounded memory and without visiting
//! every line.

use std::ops::Range;

use aho_corasick::{AhoCorasick, Input, packed};
use memchr::{memchr2, memrchr2};

/// How much of a line is looked at, on each side of a match.
const REACH: usize = 2048;
/// How much earlier text stays at hand.
const HISTORY: usize = 16 * 1024;
/// A longer line is handed over in pieces.
const LONGEST_LINE: usize = 64 * 1024;
const OVERLAP: usize = 256;
/// Only this much of a large chunk is copied. It is the history of the rest, which is read in place.
const HEAD: usize = HISTORY + LONGEST_LINE;

/// A set of literal texts to search for.
#[derive(Debug)]
pub struct Needles(Searcher);

#[derive(Debug)]
enum Searcher {
    Vectorised(packed::Searcher),
    Plain(AhoCorasick),
}

impl Needles {
    /// Builds a searcher for these texts.
    pub fn new(texts: &[&str]) -> Self {
        let build = |wide| {
            packed::Config::new()
                .only_teddy_fat(wide)
                .heuristic_pattern_limits(false)
                .builder()
                .extend(texts)
                .build()
        };
        // With many texts the narrow search has false alarms on ordinary logs, and is ten times slower.
        let vectorised = build(Some(texts.len() > 16)).or_else(|| build(None));
        #[expect(
            clippy::expect_used,
            reason = "building fails only for billions of bytes of patterns"
        )]
        let plain = || Searcher::Plain(AhoCorasick::new(texts).expect("the patterns fit"));
        Self(vectorised.map_or_else(plain, Searcher::Vectorised))
    }

    /// The first match at or after `from`: which text it is, and where it starts.
    pub fn find(&self, haystack: &[u8], from: usize) -> Option<(usize, usize)> {
        let span = from..haystack.len();
        let found = match &self.0 {
            Searcher::Vectorised(searcher) => searcher.find_in(haystack, span.into()),
            Searcher::Plain(searcher) => searcher.find(Input::new(haystack).span(span)),
        };
        found.map(|found| (found.pattern().as_usize(), found.start()))
    }
}

/// Joins the chunks of one stream into whole lines.
#[derive(Debug, Default)]
pub struct Lines {
    text: Vec<u8>,
    /// Where the text that has not been handed over starts.
    fresh: usize,
}

impl Lines {
    /// Calls `read` with text that ends at the end of a line, and the offset of its new part.
    pub fn push(&mut self, chunk: &[u8], mut read: impl FnMut(&[u8], usize)) {
        let (head, rest) = chunk.split_at(if chunk.len() > 3 * HEAD { HEAD } else { chunk.len() });
        self.append(head, &mut read);
        let unread = self.text.len() - self.fresh;
        if rest.is_empty() || unread + HISTORY > HEAD {
            return self.append(rest, &mut read);
        }
        let fresh = hand_over(chunk, HEAD - unread, HEAD, &mut read);
        self.text.clear();
        self.text.extend_from_slice(&chunk[fresh - HISTORY..]);
        self.fresh = HISTORY;
    }

    fn append(&mut self, bytes: &[u8], read: Read) {
        if bytes.is_empty() {
            return;
        }
        let start = self.text.len();
        self.text.extend_from_slice(bytes);
        self.fresh = hand_over(&self.text, self.fresh, start, read);
        if self.fresh > 2 * HISTORY {
            self.text.drain(..self.fresh - HISTORY);
            self.fresh = HISTORY;
        }
    }

    /// The latest text, with the line that is still being written.
    pub fn tail(&self) -> &[u8] {
        &self.text[self.text.len().saturating_sub(HISTORY)..]
    }

    /// The line that holds the offset `at`, without its line break.
    pub fn around(text: &[u8], at: usize) -> Range<usize> {
        let (earliest, latest) = (at.saturating_sub(REACH), text.len().min(at + REACH));
        let start =
            memrchr2(b'\n', b'\r', &text[earliest..at]).map_or(earliest, |i| earliest + i + 1);
        let end = memchr2(b'\n', b'\r', &text[at..latest]).map_or(latest, |i| at + i);
        start..end
    }
}

type Read<'a> = &'a mut dyn FnMut(&[u8], usize);

/// No line ends between `fresh` and `new`. Returns where the text that is not handed over starts.
fn hand_over(text: &[u8], fresh: usize, new: usize, read: Read) -> usize {
    match memrchr2(b'\n', b'\r', &text[new..]) {
        Some(last) => {
            read(&text[..=new + last], fresh);
            new + last + 1
        }
        None if text.len() - fresh > LONGEST_LINE => {
            read(text, fresh);
            text.len() - OVERLAP
        }
        None => fresh,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn chunks_of_any_size_give_each_line_once_and_with_its_history() {
        for width in [1, 70, 5000, 60_000] {
            let line = |number: usize| format!("{number:x>width$}\n");
            let log = String::from_iter((0..2_000_000 / (width + 5)).map(line)).into_bytes();
            for size in [999, 3 * HEAD, 3 * HEAD + 1, 1 << 20] {
                let (mut lines, mut done) = (Lines::default(), 0);
                for chunk in log.chunks(size) {
                    lines.push(chunk, |text, fresh| {
                        assert!(fresh >= HISTORY.min(done) && text.ends_with(b"\n"));
                        assert!(log[done - fresh..].starts_with(text), "{width}, {size}");
                        done += text.len() - fresh;
                    });
                }
                assert_eq!(done, log.len());
                assert_eq!(lines.tail(), &log[done - HISTORY..]);
            }
        }
    }

    #[test]
    fn a_flood_on_one_line_is_searched_across_each_cut() {
        let needles = Needles::new(&["needle"]);
        for at in [HEAD - 3, 2 * HEAD, 4 * HEAD - 3, 5 * HEAD - 3] {
            let (mut log, mut lines, mut found) = (vec![b'x'; 8 * HEAD], Lines::default(), 0);
            log[at..at + 6].copy_from_slice(b"needle");
            for chunk in log.chunks(4 * HEAD) {
                lines.push(chunk, |text, fresh| found += needles.find(text, fresh).iter().len());
            }
            assert_eq!(found, 1, "{at}");
        }
    }

    #[test]
    fn a_line_that_never_ends_is_searched_in_bounded_memory() {
        let (needles, mut lines, mut found) = (Needles::new(&["needle"]), Lines::default(), 0);
        for _ in 0..100 {
            let chunk = [&b"dle"[..], &[b'x'; 100_000], b"nee"].concat();
            lines.push(&chunk, |text, fresh| {
                found += usize::from(needles.find(text, fresh).is_some())
            });
            assert!(lines.text.len() <= 2 * HISTORY + LONGEST_LINE);
        }
        assert_eq!(found, 99);
    }
}

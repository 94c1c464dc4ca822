//! Hands the few lines that matter to the reader of the run that is open.

use std::sync::OnceLock;

use ci_guards_core::Sorting;
use ci_guards_diagnose::{Lines, Needles};

use super::ledger::{Closing, Found, Guest, Kin, Named, Told};
use super::line::{Line, unprefixed};
use super::reader::{Format, Reader, Watch};
use crate::run::Evidence;
use crate::test::Counts;

pub(super) struct Formats {
    all: &'static [&'static Format],
    /// Without and with the wider words.
    needles: [OnceLock<Needles>; 2],
}

impl Formats {
    pub(super) const fn new(all: &'static [&'static Format]) -> Self {
        Self { all, needles: [OnceLock::new(), OnceLock::new()] }
    }

    fn needles(&self, is_wide: bool) -> &Needles {
        self.needles[usize::from(is_wide)].get_or_init(|| {
            let wider = self.all.iter().flat_map(|format| format.wider_words).filter(|_| is_wide);
            let mut words: Vec<_> =
                self.all.iter().flat_map(|format| format.words).chain(wider).copied().collect();
            words.sort_unstable();
            words.dedup_by(|longer, shorter| longer.starts_with(*shorter));
            Needles::new(&like_with_like(&words))
        })
    }
}

/// The search deals words in turn into 16 buckets, and has false alarms on any mix of the letters in
/// one. With sorted neighbours in the same bucket, it is three to five times as fast.
fn like_with_like<'a>(sorted: &[&'a str]) -> Vec<&'a str> {
    const BUCKETS: usize = 16;
    let mut turns: Vec<_> = (0..sorted.len()).collect();
    turns.order_by_key(|turn| turn % BUCKETS);
    let mut dealt = sorted.to_vec();
    turns.into_iter().zip(sorted).for_each(|(turn, word)| dealt[turn] = word);
    dealt
}

pub(super) struct Readers {
    formats: &'static Formats,
    readers: Vec<Box<dyn Reader>>,
    /// The reader whose run is open, and the words to look for. Only a line can change them.
    owner: Option<usize>,
    watch: Watch,
    pub(super) found: Found,
}

impl Readers {
    pub(super) fn new(formats: &'static Formats, ranks: Option<u32>) -> Self {
        let mut all = Self::without_guests(formats, ranks);
        all.found.guests = Some(Box::new(move || Box::new(Self::without_guests(formats, None))));
        all
    }

    fn without_guests(formats: &'static Formats, ranks: Option<u32>) -> Self {
        let readers = formats.all.iter().map(|format| (format.reader)()).collect();
        Self { formats, readers, owner: None, watch: Watch::Idle, found: Found::new(ranks) }
    }

    /// Reads the lines from the offset `fresh`.
    pub(super) fn search(&mut self, text: &[u8], fresh: usize) {
        let mut from = fresh - usize::from(text[..fresh].ends_with(b"\n"));
        while let Some(hit) = self.next_hit(text, from) {
            let range = Lines::around(text, hit);
            let (rank, line) = unprefixed(&text[range.clone()]);
            self.read(&Line { text: line.trim_end(), rank, before: &text[..range.start] });
            from = range.end.max(hit + 1);
        }
    }

    pub(super) fn owner_name(&self) -> Option<&'static str> {
        self.owner.map(|at| self.formats.all[at].runner.name)
    }

    pub(super) fn finish(mut self, told: &Told) -> Evidence {
        self.readers.iter_mut().for_each(|reader| reader.finish(&mut self.found, told));
        self.found.evidence
    }

    fn next_hit(&mut self, text: &[u8], from: usize) -> Option<usize> {
        let rest = text.get(from..)?;
        if let Some(left) = self.found.follow.checked_sub(1) {
            let start = rest.iter().position(|byte| !matches!(byte, b'\n' | b'\r'))?;
            self.found.follow = left;
            return Some(from + start);
        }
        let needles = match self.watch {
            Watch::Idle => self.formats.needles(false),
            Watch::Shares | Watch::Hosts => self.formats.needles(true),
            Watch::Owns(needles) => needles,
        };
        let (_, at) = needles.find(text, from)?;
        Some(at + usize::from(text[at] == b'\n'))
    }

    fn read(&mut self, line: &Line) {
        match self.owner {
            Some(at) => self.read_in_run(at, line),
            None => self.readers.iter_mut().for_each(|reader| reader.read(line, &mut self.found)),
        }
        (self.owner, self.watch) = (None, Watch::Idle);
        for (at, reader) in self.readers.iter().enumerate() {
            match reader.watch() {
                Watch::Idle => {}
                Watch::Shares => self.watch = Watch::Shares,
                watch => return (self.owner, self.watch) = (Some(at), watch),
            }
        }
    }

    fn read_in_run(&mut self, at: usize, line: &Line) {
        let owner = &mut self.readers[at];
        owner.read(line, &mut self.found);
        let kin = self.found.settle(Kin::Unknown);
        if owner.is_capturing() || kin == Kin::Child {
            return;
        }
        let other =
            self.formats.all.iter().position(|format| (format.closes_failed_run)(line.text));
        if let Some(runner) =
            other.filter(|other| *other != at).map(|at| self.formats.all[at].runner)
        {
            let mut named = Named::default();
            named.fail(&format!("(a {} run)", runner.name), None, line.text);
            let closing = Closing { kin: Some(kin), ..Closing::new(runner, line) };
            self.found.close_run(Counts::new(0, 1, 0), &mut named, closing);
        }
    }
}

impl Guest for Readers {
    fn read(&mut self, line: &Line) -> bool {
        self.found.follow = self.found.follow.saturating_sub(1);
        Self::read(self, line);
        self.found.follow > 0
    }

    fn finish(self: Box<Self>) -> Evidence {
        Self::finish(*self, &Told::new())
    }
}

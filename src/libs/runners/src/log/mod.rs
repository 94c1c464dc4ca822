//! Reads test runners' output from a stream, and yields the runs that it shows.

mod catch2;
mod ctest;
mod go;
mod gtest;
mod julia;
mod ledger;
mod libtest;
mod line;
mod meson;
mod nextest;
mod pytest;
mod reader;
mod readers;
mod tap;
mod unittest;

use ci_guards_diagnose::Lines;

use crate::run::Evidence;
use line::unprefixed;
pub use pytest::BROKEN_CONFTEST;
use readers::{Formats, Readers};

/// Every runner whose log is read.
static FORMATS: Formats = Formats::new(&[
    &pytest::FORMAT,
    &libtest::FORMAT,
    &nextest::FORMAT,
    &ctest::FORMAT,
    &meson::FORMAT,
    &gtest::FORMAT,
    &catch2::FORMAT,
    &go::FORMAT,
    &unittest::FORMAT,
    &tap::FORMAT,
    &julia::FORMAT,
]);

/// The reader of one stream.
pub struct Log {
    lines: Lines,
    readers: Readers,
    is_test_run: bool,
}

impl Log {
    /// `ranks` is `--ranks`. The output of a command that is no test run is only split into lines.
    pub fn new(ranks: Option<u32>, is_test_run: bool) -> Self {
        // Some runners are known by how a line starts, so the first line needs a line break too.
        let mut lines = Lines::default();
        lines.push(b"\n", |_, _| {});
        Self { lines, readers: Readers::new(&FORMATS, ranks), is_test_run }
    }

    /// Calls `then` with text that ends at the end of a line, the offset of its new part, and
    /// whether that part shows a failed test.
    pub fn push(&mut self, chunk: &[u8], mut then: impl FnMut(&[u8], usize, bool)) {
        self.lines.push(chunk, |text, fresh| {
            if self.is_test_run {
                self.readers.search(text, fresh);
            }
            let new = &text[fresh..];
            let searched = match self.readers.owner_name() {
                Some(name) if name == pytest::FORMAT.runner.name => new,
                Some(_) => &[],
                // A short run may have opened and closed in this very chunk.
                None => &new[new.len().saturating_sub(8192)..],
            };
            let found = &mut self.readers.found;
            pytest::last_named(searched).iter().for_each(|name| found.saw_test(name));
            then(text, fresh, std::mem::take(&mut found.shows_failure));
        });
    }

    /// The latest output, without colours.
    pub fn tail(&self) -> String {
        line::plain(self.lines.tail()).into_owned()
    }

    /// The test or file that the output last named. A running test's line is not finished yet.
    pub fn last_test(&self) -> Option<String> {
        let tail = self.lines.tail();
        let (_, unfinished) = unprefixed(&tail[Lines::around(tail, tail.len())]);
        let running = pytest::test_in_progress(&unfinished)
            .or_else(|| libtest::test_line(&unfinished).map(|(name, _)| name));
        Some(running.unwrap_or(&self.readers.found.last_test).to_owned())
            .filter(|name| !name.is_empty())
    }

    /// Puts together what stdout and stderr showed.
    pub fn finish(mut streams: [Self; 2]) -> Evidence {
        streams.iter_mut().for_each(|log| log.push(b"\n", |_, _, _| {}));
        let [out_told, err_told] =
            streams.each_mut().map(|log| std::mem::take(&mut log.readers.found.told));
        let [out, err] = streams;
        let mut evidence = out.readers.finish(&err_told);
        evidence.merge(err.readers.finish(&out_told));
        evidence
    }

    /// Reads the whole output of one program.
    pub fn read(output: &str) -> Evidence {
        let mut log = Self::new(None, true);
        log.push(output.as_bytes(), |_, _, _| {});
        Self::finish([log, Self::new(None, true)])
    }
}

#[cfg(test)]
mod tests;

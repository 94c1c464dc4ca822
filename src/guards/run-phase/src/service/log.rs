//! Follows what a service prints.

use std::fs::File;
use std::io::{self, Read};

use ci_guards_core::text;
use regex::bytes::Regex;

/// Enough to find the cause of a failure.
const KEPT_BYTES: usize = 1 << 20;
const TAIL_LINES: usize = 30;

pub(super) struct Log {
    spool: File,
    /// The end of the log, without colours.
    kept: Vec<u8>,
    colours: anstream::adapter::StripBytes,
    /// The patterns that it has yet to show.
    pub(super) awaited: Vec<Regex>,
    /// The first line is the pid of the service's own process.
    pub(super) pid: Option<u32>,
}

impl Log {
    pub(super) fn new(spool: File, awaited: Vec<Regex>) -> Self {
        Self { spool, kept: Vec::new(), colours: Default::default(), awaited, pid: None }
    }

    /// Reads a piece of what is new. Returns whether there may be more.
    pub(super) fn advance(&mut self) -> io::Result<bool> {
        let mut fresh = Vec::new();
        (&self.spool).take(KEPT_BYTES as u64).read_to_end(&mut fresh)?;
        let line_start = memchr::memrchr(b'\n', &self.kept).map_or(0, |end| end + 1);
        self.kept.extend(self.colours.strip_next(&fresh).flatten());
        if let (None, Some(end)) = (self.pid, memchr::memchr(b'\n', &self.kept)) {
            let first: Vec<_> = self.kept.drain(..=end).collect();
            self.pid = text::number(&String::from_utf8_lossy(&first));
        }
        if self.pid.is_some() && !fresh.is_empty() {
            self.awaited.retain(|regex| !regex.is_match(&self.kept[line_start..]));
        }
        self.kept.drain(..text::tail_start(&self.kept, self.kept.len().saturating_sub(KEPT_BYTES)));
        Ok(fresh.len() == KEPT_BYTES)
    }

    pub(super) fn text(&self) -> String {
        String::from_utf8_lossy(&self.kept).into_owned()
    }

    /// A progress bar ends its lines with a carriage return.
    fn last_lines(&self, count: usize) -> String {
        let text = self.text();
        let lines = text.rsplit(['\n', '\r']).filter(|line| !line.trim().is_empty()).take(count);
        let mut lines: Vec<_> = lines.map(|line| text::excerpt(line, 500)).collect();
        lines.reverse();
        lines.join("\n")
    }

    pub(super) fn last_line(&self) -> String {
        self.last_lines(1)
    }

    pub(super) fn tail(&self) -> String {
        self.last_lines(TAIL_LINES)
    }
}

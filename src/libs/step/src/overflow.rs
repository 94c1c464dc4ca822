//! Keeps room for the verdict in a log that the CI system cuts off. A command's further output
//! goes to a file, and only its end to the log.

use std::fs::File;
use std::io::{self, BufReader, Read, Seek, SeekFrom, Write};
use std::path::PathBuf;

use ci_guards_ci::{Platform, secrets};
use ci_guards_core::{files, text};

use crate::outlet::Stream;

/// A runner puts a time stamp before each line, which counts too.
const STAMP_BYTES: usize = 32;
/// The file in which each of a job's guards leaves the count for the next.
const COUNT: &str = "log-bytes";

#[derive(Debug)]
pub(crate) struct Overflow {
    folder: PathBuf,
    limit: u64,
    used: u64,
    /// A stream that goes to a file is not the log.
    is_log: [bool; 2],
    /// It has no name, because it is not masked yet.
    kept: Option<File>,
}

impl Overflow {
    /// `None` if the log has no limit, or if there is no other place for the output.
    #[expect(clippy::disallowed_methods, reason = "after any failure, the log gets more")]
    pub(crate) fn of(platform: Platform) -> Option<Self> {
        let (limit, folder) = (platform.log_limit()?, platform.results_folder().ok()??);
        let count = files::read_text(&folder.join(COUNT), 1).ok()?.found();
        let used = count.and_then(|count| text::number(&count)).unwrap_or(0);
        let is_log = ["/dev/stdout", "/dev/stderr"].map(|s| files::is_file(s.as_ref()) != Ok(true));
        Some(Self { folder, limit, used, is_log, kept: None })
    }

    pub(crate) fn has_begun(&self) -> bool {
        self.kept.is_some()
    }

    /// Whether it took the bytes. The last quarter of the log is for the ends and the verdicts.
    pub(crate) fn take(&mut self, stream: Stream, bytes: &[u8]) -> io::Result<bool> {
        if !self.is_log[stream as usize] {
            return Ok(false);
        }
        let kept = match &mut self.kept {
            Some(kept) => kept,
            None if self.used + cost(bytes) <= self.limit / 4 * 3 => {
                self.used += cost(bytes);
                return Ok(false);
            }
            none => none.insert(tempfile::tempfile_in(&self.folder)?),
        };
        kept.write_all(bytes).map(|()| true)
    }

    /// Saves what was kept, and returns the file's path and its last lines.
    pub(crate) fn finish(mut self, guard: &str) -> io::Result<Option<(PathBuf, Vec<u8>)>> {
        let failed = |error: ci_guards_core::QueryError| io::Error::other(error.in_full());
        let mut saved = None;
        if let Some(mut kept) = self.kept.take() {
            // Each guard leaves most of the room to those after it.
            let room = self.limit.saturating_sub(self.used).min(self.limit / 4) / 8;
            let (length, mut end) = (kept.stream_position()?, Vec::new());
            kept.seek(SeekFrom::Start(length.saturating_sub(room)))?;
            kept.read_to_end(&mut end)?;
            let end = last_lines(&end, room, length > room).to_vec();
            self.used += cost(&end);
            let path = self.folder.join(format!("{guard}-{}.log", std::process::id()));
            kept.rewind()?;
            files::write_with(&path, |file| secrets::copy_masked(BufReader::new(kept), file))
                .map_err(failed)?;
            saved = Some((path, end));
        }
        files::write(&self.folder.join(COUNT), self.used.to_string()).map_err(failed)?;
        Ok(saved)
    }
}

fn cost(bytes: &[u8]) -> u64 {
    (bytes.len() + STAMP_BYTES * bytes.iter().filter(|byte| **byte == b'\n').count()) as u64
}

/// A line that is cut could show part of a secret, which the runner would not know.
fn last_lines(bytes: &[u8], room: u64, starts_mid_line: bool) -> &[u8] {
    let whole: Vec<_> = bytes.split_inclusive(|byte| *byte == b'\n').collect();
    let (mut length, mut used) = (0, 0);
    for line in whole.iter().skip(starts_mid_line.into()).rev() {
        used += cost(line);
        length += if used <= room { line.len() } else { break };
    }
    &bytes[bytes.len() - length..]
}

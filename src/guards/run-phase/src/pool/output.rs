//! Prints the spooled output of an item that has ended, in one piece.

use std::fs::File;
use std::io::{self, Write};
use std::os::unix::fs::FileExt;
use std::sync::{Mutex, PoisonError};

use ci_guards_core::{QueryError, files, text};
use ci_guards_step::Step;

use crate::logs;

const CHUNK: usize = 128 << 10;
/// After a cancel there are only seconds left, so only this much of an item's end is printed.
const AFTER_CANCEL: u64 = 16 << 20;

/// A nameless file on the job's disk, since /tmp may be memory.
pub(super) fn new_spool() -> Result<File, QueryError> {
    let folder =
        ci_guards_ci::Platform::any(|known| known.temp_folder()).unwrap_or_else(std::env::temp_dir);
    let spool = tempfile::Builder::new().append(true).tempfile_in(&folder);
    Ok(spool.map_err(|error| files::unreadable(&folder, error))?.into_file())
}

#[derive(Default)]
pub(super) struct Printer(Mutex<()>);

impl Printer {
    /// Empties the spool into the step's log and into `log`. A green item's output is folded.
    pub(super) fn print(
        &self,
        title: impl FnOnce() -> String,
        is_green: bool,
        spool: &File,
        log: Option<&File>,
        step: &Step,
    ) -> io::Result<()> {
        let _turn = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some(Err(error)) =
            log.map(|mut log| each_chunk(spool, step, |chunk| log.write_all(chunk)))
        {
            logs::note_failure(&error, step);
        }
        let relay =
            || each_chunk(spool, step, |chunk| step.relay(chunk)).and_then(|()| step.end_line());
        let printed = match step.platform().is_known() {
            _ if is_green => step.fold(&title(), relay),
            false => {
                step.say(&title());
                relay()
            }
            // A runner reads stdout and stderr in no fixed order, so the title goes with the output.
            true => {
                step.relay(format!("{}\n", text::line(&title())).as_bytes()).and_then(|()| relay())
            }
        };
        spool.set_len(0).and(printed)
    }
}

fn each_chunk(
    spool: &File,
    step: &Step,
    mut take: impl FnMut(&[u8]) -> io::Result<()>,
) -> io::Result<()> {
    let (mut offset, length) = (0, spool.metadata()?.len());
    let mut buffer = vec![0; CHUNK.min(length as usize)];
    while offset < length {
        if length - offset > AFTER_CANCEL && step.checkpoint().is_err() {
            take(
                format!(
                    "\n[{} left out after the cancel]\n",
                    text::size(length - AFTER_CANCEL - offset)
                )
                .as_bytes(),
            )?;
            offset = length - AFTER_CANCEL;
        }
        let chunk = &mut buffer[..CHUNK.min((length - offset) as usize)];
        spool.read_exact_at(chunk, offset)?;
        take(chunk)?;
        offset += chunk.len() as u64;
    }
    Ok(())
}

//! Prints the spooled output of an item that has ended, in one piece.

use std::fs::File;
use std::io::{self, Write};
use std::path::PathBuf;

use ci_guards_core::text;
use ci_guards_process::pool::Spool;
use ci_guards_step::Step;

use crate::logs;

/// The job's disk, since /tmp may be memory.
pub(crate) fn spool_folder() -> PathBuf {
    ci_guards_ci::Platform::any(|known| known.temp_folder()).unwrap_or_else(std::env::temp_dir)
}

/// Empties the spool into the step's log and into `log`. A green item's output is folded.
pub(crate) fn print(
    spool: &Spool,
    title: impl FnOnce() -> String,
    is_green: bool,
    log: Option<&File>,
    step: &Step,
) -> io::Result<()> {
    spool.drain(step, |output| {
        if let Some(Err(error)) = log.map(|mut log| output.copy(|chunk| log.write_all(chunk))) {
            logs::note_failure(&error, step);
        }
        let relay = || output.relay();
        match step.platform().is_known() {
            _ if is_green => step.fold(&title(), relay),
            false => {
                step.say(&title());
                relay()
            }
            // A runner reads stdout and stderr in no fixed order, so the title goes with the output.
            true => {
                step.relay(format!("{}\n", text::line(&title())).as_bytes()).and_then(|()| relay())
            }
        }
    })
}

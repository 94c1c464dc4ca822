//! What a test printed before its process died. The plugin points pytest's capture at files named
//! `SOCKET.PID.STREAM`, since pytest's own have no name and vanish with the process.

use std::fs;
use std::io::{self, Read, Seek, SeekFrom};
use std::path::{Path, PathBuf};

use ci_guards_core::{QueryError, files, text};

const MOST_BYTES: u64 = 64 << 10;

pub(crate) fn socket(folder: &Path, slot: usize) -> PathBuf {
    folder.join(format!("slot-{slot}"))
}

/// Removes a slot's files, and returns a section for each that holds output.
pub(crate) fn take(folder: &Path, slot: usize) -> Vec<String> {
    read(folder, slot)
        .unwrap_or_else(|error| vec![format!("Its output could not be read: {error}")])
}

fn read(folder: &Path, slot: usize) -> io::Result<Vec<String>> {
    let (socket, mut sections) = (socket(folder, slot), Vec::new());
    let unread = |error: QueryError| io::Error::other(error.in_full());
    let entries = files::list(folder).map_err(unread)?.found().unwrap_or_default();
    let mut paths = Vec::from_iter(entries.into_iter().map(|entry| folder.join(entry.name)));
    paths.retain(|path| *path != socket && path.with_extension("").with_extension("") == socket);
    paths.sort();
    for path in paths {
        let Some(mut file) = files::open(&path).map_err(unread)?.found() else { continue };
        let mut end = Vec::new();
        fs::remove_file(&path)?;
        let start = file.metadata()?.len().saturating_sub(MOST_BYTES);
        file.seek(SeekFrom::Start(start))?;
        file.take(MOST_BYTES).read_to_end(&mut end)?;
        end.drain(..text::tail_start(&end, usize::from(start > 0)));
        if !end.is_empty() {
            let title = format!(" Captured {} ", path.extension().unwrap_or_default().display());
            sections.push(format!("{title:-^80}\n{}", String::from_utf8_lossy(&end).trim_end()));
        }
    }
    Ok(sections)
}

//! The guards that travel to the node, because the runner's own folders may not be there.

use std::ffi::{OsStr, OsString};
use std::path::{Path, PathBuf};

use ci_guards_core::{Answer, QueryError, files};

const OWN_NAME: &str = "dispatch-slurm";
/// The installer and the packer of the Azure task read this list too.
const CARRIED: &str = include_str!("../../../carried.txt");

/// Each guard that the command or script names, and its binary. One that the runner lacks may
/// still be installed on the nodes.
pub(super) fn find(
    words: &[OsString],
    script: &[u8],
) -> Result<Vec<(&'static str, Vec<u8>)>, QueryError> {
    let texts =
        words.iter().map(|word| word.to_string_lossy()).chain([String::from_utf8_lossy(script)]);
    let texts: Vec<_> = texts.collect();
    let mut found = Vec::new();
    for guard in CARRIED.lines().filter(|guard| texts.iter().any(|text| text.contains(guard))) {
        if let Some(path) = locate(guard, words.first())? {
            found.push((guard, files::read(&path, 1024)?.or_missing(&path)?));
        }
    }
    Ok(found)
}

/// Whether the command is this guard itself.
pub(super) fn is_command(guard: &str, first_word: &OsStr) -> bool {
    Path::new(first_word).file_name() == Some(OsStr::new(guard))
}

fn locate(guard: &str, first_word: Option<&OsString>) -> Result<Option<PathBuf>, QueryError> {
    let by_path =
        first_word.filter(|word| is_command(guard, word) && *word != guard).map(Path::new);
    if let Some(path) = by_path
        && files::is_file(path)?
    {
        return Ok(Some(path.to_owned()));
    }
    let on_path = files::find_program(guard);
    if let Ok(Answer::Found(path)) = on_path {
        return Ok(Some(path));
    }
    // A task's binaries lie side by side, with their platform in their names.
    let own = std::env::current_exe()
        .map_err(|error| files::unreadable("/proc/self/exe".as_ref(), error))?;
    let sibling = own.with_file_name(
        own.file_name().unwrap_or_default().to_string_lossy().replace(OWN_NAME, guard),
    );
    if sibling != own && files::is_file(&sibling)? {
        return Ok(Some(sibling));
    }
    on_path.map(Answer::found)
}

//! Writes a file so that it appears whole or not at all.

use std::fs::{self, File};
use std::io::{self, ErrorKind, Write};
use std::path::Path;

use tempfile::NamedTempFile;

use super::read::{link_metadata, metadata, or_here, without_blocking};
use crate::{Fault, QueryError};

/// Makes or replaces the file that `path` leads to. A replaced file keeps its mode and, where the
/// system allows it, its owner. A pipe or device, such as `/dev/stdout`, is written directly.
pub fn write(path: &Path, content: impl AsRef<[u8]>) -> Result<(), QueryError> {
    write_with(path, |file| file.write_all(content.as_ref()))
}

/// As [`write`], for content that `fill` streams. It may also set the file's mode.
pub fn write_with(
    path: &Path,
    fill: impl FnOnce(&mut File) -> io::Result<()>,
) -> Result<(), QueryError> {
    let old = metadata(path).map_err(|error| unwritable(path, error.said))?.found();
    let replace = || match old {
        None => draft(path, fill)?.persist(path).map(drop).map_err(Into::into),
        Some(old) if old.is_file() && !is_open_stream(path) => {
            let real = fs::canonicalize(path)?;
            let draft = draft(&real, |file| inherit(file, &old).and_then(|()| fill(file)))?;
            draft.persist(real).map(drop).map_err(Into::into)
        }
        Some(_) => {
            // This fails at once for a FIFO that nobody reads.
            let _probe = without_blocking().append(true).open(path)?;
            fill(&mut File::options().append(true).open(path)?)
        }
    };
    replace().map_err(|error: io::Error| unwritable(path, error))
}

/// Makes a file unless the name is taken, and returns whether it did.
pub fn write_new(path: &Path, content: impl AsRef<[u8]>) -> Result<bool, QueryError> {
    if link_metadata(path)?.is_found() {
        return Ok(false);
    }
    let made = draft(path, |file| file.write_all(content.as_ref()))
        .and_then(|draft| Ok(draft.persist_noclobber(path)?));
    match made {
        Ok(_) => Ok(true),
        Err(error) if error.kind() == ErrorKind::AlreadyExists => Ok(false),
        Err(error) => Err(unwritable(path, error)),
    }
}

/// Replacing the file behind such a name would cut it off from the process that writes to it.
fn is_open_stream(path: &Path) -> bool {
    ["/dev/stdout", "/dev/stderr", "/dev/fd", "/proc"].iter().any(|name| path.starts_with(name))
}

/// The finished content under another name in the same folder. Dropping it removes it.
fn draft(path: &Path, fill: impl FnOnce(&mut File) -> io::Result<()>) -> io::Result<NamedTempFile> {
    // Made as any other file is, so that the umask decides its mode.
    let mut draft = tempfile::Builder::new()
        .prefix(".ci-guards-")
        .make_in(or_here(path.parent().unwrap_or(path)), |name| File::create_new(name))?;
    fill(draft.as_file_mut())?;
    // NFS reports a full disk only now.
    draft.as_file().sync_data()?;
    Ok(draft)
}

fn inherit(file: &File, old: &fs::Metadata) -> io::Result<()> {
    #[cfg(unix)]
    {
        use std::os::unix::fs::{MetadataExt, fchown};
        // Only root may give a file away, and anyone else's copy is rightly their own.
        let _ = fchown(file, Some(old.uid()), Some(old.gid()));
    }
    file.set_permissions(old.permissions())
}

fn unwritable(path: &Path, cause: impl ToString) -> QueryError {
    QueryError::new(path.display().to_string(), Fault::Unwritable, cause.to_string())
}

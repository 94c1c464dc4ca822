//! Reads a file that may be a pipe, such as `<(terraform output)`.

use std::fs::File;
use std::io::Read;
use std::path::Path;

use ci_guards_core::{QueryError, encoding, files};

const MOST_MIB: u64 = 16;

/// The text of a file, pipe or device that has to be there. It blocks until a pipe's writer has
/// finished, so call it through [`ci_guards_step::Call::in_thread`].
pub fn read_file_or_pipe(path: &Path) -> Result<String, QueryError> {
    files::metadata(path)?.or_missing(path)?;
    let mut bytes = Vec::new();
    #[expect(clippy::disallowed_methods, reason = "`files` refuses pipes; each error is kept")]
    let read = File::open(path).and_then(|file| file.take(MOST_MIB << 20).read_to_end(&mut bytes));
    match read {
        Ok(length) if (length as u64) < MOST_MIB << 20 => Ok(encoding::text(&bytes).into_owned()),
        Ok(_) => Err(files::unreadable(path, format!("it is larger than {MOST_MIB} MiB"))),
        Err(error) => Err(files::unreadable(path, error)),
    }
}

//! A command as plain data, so that any host can run it.

use std::ffi::{OsStr, OsString};
use std::path::{Path, PathBuf};

/// A program, its arguments, and changes to the host's environment.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
#[must_use]
pub struct Command {
    /// Looked for on the host's PATH.
    pub program: String,
    /// The program's arguments.
    pub args: Vec<OsString>,
    /// The variables to remove, before those of `set` are added.
    pub unset: Vec<String>,
    /// The variables to add, with their values.
    pub set: Vec<(String, OsString)>,
    /// The working folder, if not the host's own.
    pub folder: Option<PathBuf>,
}

/// All that a command printed before it exited 0.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Output {
    /// Its stdout.
    pub stdout: Vec<u8>,
    /// Its stderr.
    pub stderr: String,
}

impl Command {
    /// A program with no arguments.
    pub fn new(program: &str) -> Self {
        Self { program: program.to_owned(), ..Self::default() }
    }

    /// Adds arguments.
    pub fn args(mut self, args: impl IntoIterator<Item = impl Into<OsString>>) -> Self {
        self.args.extend(args.into_iter().map(Into::into));
        self
    }

    /// Sets a variable. Its value never appears in the arguments of any process.
    pub fn env(mut self, name: &str, value: impl Into<OsString>) -> Self {
        self.set.push((name.to_owned(), value.into()));
        self
    }

    /// Removes inherited variables.
    pub fn without_env<'n>(mut self, names: impl IntoIterator<Item = &'n str>) -> Self {
        self.unset.extend(names.into_iter().map(str::to_owned));
        self
    }

    /// Sets the working folder.
    pub fn in_folder(self, folder: &Path) -> Self {
        Self { folder: Some(folder.to_owned()), ..self }
    }
}

/// One shell word that stands for exactly these bytes.
pub fn quoted(word: impl AsRef<OsStr>) -> Vec<u8> {
    let pieces: Vec<_> = word.as_ref().as_encoded_bytes().split(|byte| *byte == b'\'').collect();
    [b"'", &pieces.join(&br"'\''"[..])[..], b"'"].concat()
}

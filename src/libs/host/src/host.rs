//! What every host can do.

use std::collections::BTreeMap;
use std::fmt::Debug;
use std::path::{Path, PathBuf};

use ci_guards_core::{Answer, Fault, Halt, QueryError, files};
use ci_guards_process::{Program, Reply};
use ci_guards_step::Call;

/// A host's environment, by name.
pub type Variables = BTreeMap<String, String>;

/// A stretch of a file.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Part {
    /// The bytes that were read.
    pub bytes: Vec<u8>,
    /// The size of the whole file.
    pub size: u64,
}

/// A machine's commands and files. Only "no such name" is [`Answer::Empty`].
pub trait Host: Debug + Sync {
    /// The name that ssh is given, or `None` for this machine.
    fn login(&self) -> Option<&str>;

    /// The environment that a command inherits.
    fn variables(&self, call: Call) -> Result<Variables, Halt>;

    /// Runs a command to its end. Any exit code but 0 is an error.
    fn run(&self, command: &Program, call: Call) -> Result<Reply, Halt>;

    /// At most `most` bytes of a regular file, from `offset` on.
    fn read(&self, path: &Path, offset: u64, most: u64, call: Call) -> Result<Answer<Part>, Halt>;

    /// The names in a folder, in no order.
    fn list(&self, folder: &Path, call: Call) -> Result<Answer<Vec<String>>, Halt>;

    /// Makes or replaces a file, whole or not at all.
    fn write(&self, path: &Path, content: &[u8], mode: u32, call: Call) -> Result<(), Halt>;

    /// Makes a private folder, and returns `false` if the name was taken. The file server decides
    /// that, so of two hosts that try, only one succeeds.
    fn make_folder(&self, path: &Path, call: Call) -> Result<bool, Halt>;

    /// Makes a folder and its parents if need be, and returns its absolute path without links.
    fn ensure_folder(&self, path: &Path, call: Call) -> Result<PathBuf, Halt>;

    /// Removes a file or a whole folder, if it exists, also where that is read-only. It follows no
    /// link, and enters no other file system.
    fn remove(&self, path: &Path, call: Call) -> Result<(), Halt>;

    /// The whole of a regular file of at most `most_mib` MiB.
    fn read_whole(&self, path: &Path, most_mib: u64, call: Call) -> Result<Answer<Vec<u8>>, Halt> {
        match self.read(path, 0, most_mib << 20, call)? {
            Answer::Found(part) if part.size > most_mib << 20 => {
                Err(files::unreadable(path, format!("it is larger than {most_mib} MiB")).into())
            }
            whole => Ok(whole.map(|part| part.bytes)),
        }
    }
}

/// Whether the host gave no answer at all, so that the same operation is worth a retry.
pub fn is_outage(error: &QueryError) -> bool {
    matches!(error.fault, Fault::Unreachable | Fault::TimedOut(_))
}

//! Files for ssh that never reach a disk.

use std::fs::File;
use std::io::{self, Write};
use std::os::fd::{AsRawFd, OwnedFd};
use std::os::unix::fs::PermissionsExt;

use ci_guards_core::{Fault, QueryError};
use rustix::fs::MemfdFlags;
use rustix::io::DupFlags;

/// A file in memory, which ends with this process however that ends.
#[derive(Debug)]
pub(crate) struct MemoryFile(OwnedFd);

impl MemoryFile {
    pub(crate) fn new(content: &str) -> io::Result<Self> {
        let mut file = File::from(rustix::fs::memfd_create("ssh", MemfdFlags::CLOEXEC)?);
        file.set_permissions(PermissionsExt::from_mode(0o600))?;
        file.write_all(content.as_bytes())?;
        Ok(Self(file.into()))
    }

    /// ssh closes what it inherits, so it gets this process's own path to the file.
    pub(crate) fn path(&self) -> String {
        format!("/proc/{}/fd/{}", std::process::id(), self.0.as_raw_fd())
    }

    /// The path stays the same, and an ssh that is starting reads the old content or the new.
    pub(crate) fn replace(&mut self, content: &str) -> io::Result<()> {
        Ok(rustix::io::dup3(Self::new(content)?.0, &mut self.0, DupFlags::CLOEXEC)?)
    }
}

pub(crate) fn unwritable(error: io::Error) -> QueryError {
    QueryError::new("the file with ssh's settings", Fault::Unwritable, error.to_string())
}

//! Where the guards inside a command leave their results: a file in memory, and a temporary file
//! for those that cannot see this process, such as one in a container that shares the folder.

use std::fs::File;
use std::io::{self, Read};
use std::os::fd::AsRawFd;
use std::os::unix::fs::MetadataExt;
use std::path::PathBuf;

use ci_guards_core::{QueryError, files};
use ci_guards_step::InnerResult;
use ci_guards_step::nested::{self, MEMORY_VARIABLE, MOST_MIB};
use rustix::fs::{MemfdFlags, memfd_create};
use tempfile::NamedTempFile;

use crate::program::Program;

pub(super) struct Mailbox {
    path: PathBuf,
    on_disk: io::Result<NamedTempFile>,
    in_memory: Option<File>,
}

impl Mailbox {
    pub(super) fn open(program: &mut Program) -> Self {
        let name = format!("ci-guards-{:032x}", fastrand::u128(..));
        let make_in =
            |folder| tempfile::Builder::new().prefix(&name).rand_bytes(0).tempfile_in(folder);
        let on_disk =
            make_in(std::env::temp_dir()).or_else(|error| make_in("/tmp".into()).or(Err(error)));
        let path = match &on_disk {
            Ok(file) => file.path().to_owned(),
            Err(_) => std::env::temp_dir().join(&name),
        };
        program.set(InnerResult::VARIABLE, &path);

        #[expect(clippy::disallowed_methods, reason = "`collect` fails if neither file serves")]
        let in_memory = memfd_create(&name, MemfdFlags::CLOEXEC).ok().and_then(|file| {
            let link =
                PathBuf::from(format!("/proc/{}/fd/{}", std::process::id(), file.as_raw_fd()));
            program.set(MEMORY_VARIABLE, &link);
            nested::is_memory_of(&link, &path).then(|| File::from(file))
        });
        Self { path, on_disk, in_memory }
    }

    /// An error means that a result may have been lost.
    pub(super) fn collect(self) -> Result<Vec<InnerResult>, QueryError> {
        let read = |file: &File| {
            let mut bytes = Vec::new();
            file.take(MOST_MIB << 20).read_to_end(&mut bytes)?;
            InnerResult::parse(&bytes)
        };
        let results = match (&self.in_memory, self.on_disk) {
            (Some(memory), Ok(disk)) => {
                read(disk.as_file()).and_then(|first| Ok([first, read(memory)?].concat()))
            }
            (Some(memory), Err(_)) => read(memory),
            (None, disk) => disk.and_then(|disk| match disk.as_file().metadata()?.nlink() {
                0 => Err(io::Error::other("it was removed while the command ran")),
                _ => read(disk.as_file()),
            }),
        };
        results.map_err(|error| files::unreadable(&self.path, error))
    }
}

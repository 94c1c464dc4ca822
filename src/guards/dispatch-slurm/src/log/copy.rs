//! A file on the runner where logs are kept. It is written as they come, so that a runner that dies
//! leaves the part up to then.

use std::fs::File;
use std::io::{self, Write};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use ci_guards_core::{Answer, Fault, Halt, QueryError, files};

use crate::cluster::Cluster;

pub(super) const PART_BYTES: u64 = 1 << 20;

#[derive(Debug)]
pub(super) struct LogCopy {
    pub(super) path: PathBuf,
    /// The logs that go into it.
    pub(super) sources: Vec<PathBuf>,
    file: Arc<File>,
    /// The file's device and inode.
    identity: (u64, u64),
    failure: Option<Halt>,
}

impl LogCopy {
    pub(super) fn open(cluster: &Cluster, path: &Path, appends: bool) -> Result<Self, Halt> {
        let owned = path.to_owned();
        let (found, file) = on_runner(cluster, path, move || {
            owned.parent().map_or(Ok(()), std::fs::create_dir_all)?;
            let file = File::options()
                .create(true)
                .write(true)
                .append(appends)
                .truncate(!appends)
                .open(owned)?;
            Ok((file.metadata()?, Arc::new(file)))
        })?;
        let identity = (found.dev(), found.ino());
        Ok(Self { path: path.to_owned(), sources: Vec::new(), file, identity, failure: None })
    }

    /// `job.log` and `./job.log` are one file, which must be opened once.
    pub(super) fn is_at(&self, path: &Path) -> bool {
        matches!([path, &self.path].map(std::path::absolute), [Ok(a), Ok(b)] if a == b)
    }

    pub(super) fn write(&mut self, cluster: &Cluster, bytes: &[u8]) {
        if self.failure.is_none() {
            let (file, bytes) = (self.file.clone(), bytes.to_vec());
            self.failure = on_runner(cluster, &self.path, move || (&*file).write_all(&bytes)).err();
        }
    }

    /// Writes the file again if it has been removed, as `git clean` in the command does. A file
    /// that has taken its place is someone's work, so the log is appended to it.
    pub(super) fn close(&mut self, cluster: &Cluster) -> Result<(), Halt> {
        let path = self.path.clone();
        let found = cluster
            .call()
            .in_thread(&self.path.to_string_lossy(), move || files::metadata(&path))??;
        if found.map(|found| (found.dev(), found.ino())) != Answer::Found(self.identity) {
            let mut again = Self::open(cluster, &self.path, true)?;
            self.sources.iter().try_for_each(|source| again.replay(cluster, source))?;
            *self = Self { sources: std::mem::take(&mut self.sources), ..again };
        }
        self.failure.clone().map_or(Ok(()), Err)
    }

    fn replay(&mut self, cluster: &Cluster, source: &Path) -> Result<(), Halt> {
        let mut offset = 0;
        while let Answer::Found(part) =
            cluster.on_host(|host, call| host.read(source, offset, PART_BYTES, call))?
        {
            self.write(cluster, &part.bytes);
            offset += PART_BYTES;
            if offset >= part.size {
                break;
            }
            if cluster.is_out_of_time() {
                return Err(files::unreadable(
                    source,
                    "the step was cancelled before it had been copied",
                )
                .into());
            }
        }
        Ok(())
    }
}

fn on_runner<T: Send + 'static>(
    cluster: &Cluster,
    path: &Path,
    work: impl FnOnce() -> io::Result<T> + Send + 'static,
) -> Result<T, Halt> {
    let name = path.to_string_lossy();
    let result = cluster.call().in_thread(&name, work)?;
    Ok(result.map_err(|error| QueryError::new(name, Fault::Unwritable, error.to_string()))?)
}

//! The entries of a cache folder: what they hold, what deleting them frees, and their deletion.

use std::collections::HashMap;
use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use ci_guards_core::{Answer, QueryError, files};
use rustix::fs::{AtFlags, FileType, Mode, chmodat};

use super::in_use::{FileId, InUse};
use crate::clean::folders::RUNNER_MARKS;
use crate::clean::walk::{self, walk};

/// An entry gets this name first, so that a deletion that fails leaves no half entry in use.
const DOOMED_PREFIX: &str = ".ci-guards-deleted-";
/// Less than this is lost in a disk's own bookkeeping.
pub(super) const NOTICEABLE_BYTES: u64 = 1 << 20;

/// One name in a cache folder, with all below it.
#[derive(Debug, Clone)]
pub(super) struct Entry {
    pub(super) path: PathBuf,
    /// The newest mtime, which orders the entries.
    pub(super) written: SystemTime,
    /// The newest mtime or ctime. `tar` sets an old mtime on what it has just unpacked.
    pub(super) changed: SystemTime,
    /// It holds a mount or a runner, or cannot be read whole.
    is_foreign: bool,
    /// A folder in it that this user may not list.
    pub(super) closed: Option<PathBuf>,
    /// Where it leads, if it is itself a symbolic link.
    pub(super) target: Option<PathBuf>,
    pub(super) ids: Vec<FileId>,
    /// The size of the files that have no other name.
    own_bytes: u64,
    /// The size of its symbolic links, whose targets stay.
    link_bytes: u64,
    shared: HashMap<FileId, Shared>,
}

/// A file with several hard links.
#[derive(Debug, Clone, Copy)]
struct Shared {
    bytes: u64,
    links: u64,
    links_here: u64,
}

/// How many of each file's hard links are in some set of entries.
#[derive(Debug, Default)]
pub(super) struct Links(HashMap<FileId, u64>);

impl Links {
    pub(super) fn add(&mut self, entry: &Entry) {
        for (id, file) in &entry.shared {
            *self.0.entry(*id).or_default() += file.links_here;
        }
    }

    fn count(&self, id: &FileId) -> u64 {
        self.0.get(id).copied().unwrap_or(0)
    }
}

impl Entry {
    /// `mounts` are the mount points in the cache, and `known` the hard links of an earlier survey.
    pub(super) fn survey(
        path: PathBuf,
        mounts: &[PathBuf],
        known: &Links,
    ) -> Result<Self, QueryError> {
        let time = |seconds: i64, nanos| {
            SystemTime::UNIX_EPOCH + Duration::new(seconds.max(0).cast_unsigned(), nanos)
        };
        let mut entry = Self {
            path: path.clone(),
            written: SystemTime::UNIX_EPOCH,
            changed: SystemTime::UNIX_EPOCH,
            is_foreign: path.ends_with("lost+found"),
            closed: None,
            target: None,
            ids: Vec::new(),
            own_bytes: 0,
            link_bytes: 0,
            shared: HashMap::new(),
        };
        let gaps = walk(&path, mounts, &mut |path, _, stat| {
            let (id, bytes) = ((stat.st_dev, stat.st_ino), stat.st_blocks.cast_unsigned() * 512);
            entry.ids.push(id);
            entry.is_foreign |= RUNNER_MARKS.iter().any(|mark| path.ends_with(mark));
            entry.written = entry.written.max(time(stat.st_mtime, stat.st_mtime_nsec as u32));
            match FileType::from_raw_mode(stat.st_mode) {
                FileType::Directory => {}
                FileType::Symlink => entry.link_bytes += stat.st_size.cast_unsigned(),
                _ if stat.st_nlink == 1 && known.count(&id) == 0 => entry.own_bytes += bytes,
                _ => {
                    #[allow(clippy::useless_conversion, reason = "it has 32 bits on ARM")]
                    let file = Shared { bytes, links: stat.st_nlink.into(), links_here: 0 };
                    entry.shared.entry(id).or_insert(file).links_here += 1;
                    // Deleting another entry changes the ctime of a file that both share.
                    return Ok(());
                }
            }
            entry.changed = entry.changed.max(time(stat.st_ctime, stat.st_ctime_nsec as u32));
            Ok(())
        })?;
        entry.changed = entry.changed.max(entry.written);
        entry.is_foreign |= gaps.mounts > 0 || !gaps.closed.is_empty();
        entry.closed = gaps.closed.into_iter().find(|_| !path.ends_with("lost+found"));
        // A link that leads nowhere is an entry like any other.
        if entry.link_bytes > 0
            && let Ok(Answer::Found(real)) = files::real_path(&path)
        {
            entry.target = Some(real).filter(|real| *real != path);
        }
        if entry.name().starts_with(DOOMED_PREFIX) {
            entry.written = SystemTime::UNIX_EPOCH;
        }
        Ok(entry)
    }

    /// Whether it is one of the things that the cache is for.
    pub(super) fn is_content(&self) -> bool {
        self.target.is_none()
            && !self.path.ends_with("lost+found")
            && !self.name().starts_with(DOOMED_PREFIX)
    }

    /// The bytes that it adds to a folder whose other entries have the links in `others`.
    pub(super) fn adds(&self, others: &Links) -> u64 {
        let new = self.shared.iter().filter(|(id, _)| others.count(id) == 0);
        self.own_bytes + new.map(|(_, file)| file.bytes).sum::<u64>()
    }

    pub(super) fn name(&self) -> String {
        self.path.file_name().unwrap_or_default().display().to_string()
    }

    pub(super) fn is_in_use(&self, in_use: &InUse) -> bool {
        self.is_foreign
            || in_use.mounted_by.is_some()
            || in_use.paths.iter().any(|path| path.starts_with(&self.path))
            || self.ids.iter().any(|id| in_use.files.contains(id))
    }

    /// Whether deleting it gives space back, at the latest once all of `deletable` are gone.
    pub(super) fn is_worth_deleting(&self, deletable: &Links) -> bool {
        let (mut goes, mut stays) = (self.own_bytes, self.link_bytes);
        for (id, file) in &self.shared {
            *(if deletable.count(id) >= file.links { &mut goes } else { &mut stays }) += file.bytes;
        }
        goes >= stays.min(NOTICEABLE_BYTES)
    }

    /// What deleting it frees, if the links in `gone` go first.
    pub(super) fn frees(&self, gone: &Links) -> u64 {
        let last =
            self.shared.iter().filter(|(id, file)| gone.count(id) + file.links_here >= file.links);
        self.own_bytes + last.map(|(_, file)| file.bytes).sum::<u64>()
    }
}

pub(super) enum Deletion {
    Done,
    /// Another job deleted it first.
    Needless,
    Refused(String),
}

pub(super) fn delete(path: &Path) -> Result<Deletion, QueryError> {
    let Answer::Found(entry) = files::link_metadata(path)? else { return Ok(Deletion::Needless) };
    let doomed = path.with_file_name(format!("{DOOMED_PREFIX}{}", entry.ino()));
    match if entry.is_dir() { fs::rename(path, &doomed) } else { fs::remove_file(path) } {
        Err(error) if error.kind() == std::io::ErrorKind::NotFound => {
            return Ok(Deletion::Needless);
        }
        Err(error) => return Ok(Deletion::Refused(error.to_string())),
        Ok(()) if !entry.is_dir() => return Ok(Deletion::Done),
        Ok(()) => {}
    }
    // Go and Bazel make their caches' folders read-only.
    let deleted = walk::delete(&doomed, &mut |_, handle, stat| {
        let is_locked = FileType::from_raw_mode(stat.st_mode) == FileType::Directory
            && stat.st_mode & 0o200 == 0;
        if is_locked { chmodat(handle, c".", Mode::RWXU, AtFlags::empty()) } else { Ok(()) }
    });
    Ok(deleted.map_or_else(|error| Deletion::Refused(error.in_full()), |_| Deletion::Done))
}

//! The files that processes have open or mapped, and that containers mount.

use std::collections::HashSet;
use std::os::unix::fs::MetadataExt;
use std::path::PathBuf;

use ci_guards_core::{Answer, QueryError, files};
use ci_guards_machine::process::{self, Sight};
use ci_guards_process::supervise::Process;

/// By device and inode, because a container has its own paths.
#[derive(Debug, Default)]
pub(super) struct InUse {
    pub(super) files: HashSet<(u64, u64)>,
    /// The number of processes of other users, whose files are not known.
    pub(super) unreadable: usize,
}

impl InUse {
    pub(super) fn find(mounted: Vec<PathBuf>) -> Result<Self, QueryError> {
        let (mut in_use, mut paths) = (Self::default(), HashSet::<_>::from_iter(mounted));
        for process in Process::all()? {
            match process::open_files(&process)? {
                Sight::Seen(open) => paths.extend(
                    open.into_iter()
                        .filter(|[_, target]| target.is_absolute())
                        .map(|[link, _]| link),
                ),
                // Kernel threads have no memory, and no files.
                Sight::Refused => in_use.unreadable += usize::from(process.rss_bytes > 0),
                Sight::Gone => {}
            }
            let maps = process::read(&process, "maps")?.seen().unwrap_or_default();
            for line in String::from_utf8_lossy(&maps).lines() {
                in_use.files.extend(mapped_inode(line));
                // On Btrfs, a mapping's device is not the one that `stat` gives.
                paths.extend(line.find('/').map(|start| PathBuf::from(&line[start..])));
            }
        }
        for path in paths {
            // A file that was closed meanwhile, or that is out of this user's reach, is in no cache
            // that this user can empty.
            if let Ok(Answer::Found(file)) = files::metadata(&path) {
                in_use.files.insert((file.dev(), file.ino()));
            }
        }
        Ok(in_use)
    }
}

fn mapped_inode(line: &str) -> Option<(u64, u64)> {
    let mut fields = line.split_whitespace().skip(3);
    let (major, minor) = fields.next()?.split_once(':')?;
    match (u32::from_str_radix(major, 16), u32::from_str_radix(minor, 16)) {
        (Ok(major), Ok(minor)) => {
            Some((rustix::fs::makedev(major, minor), ci_guards_core::text::number(fields.next()?)?))
        }
        _ => None,
    }
}

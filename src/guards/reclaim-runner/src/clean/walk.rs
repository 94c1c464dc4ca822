//! Walks a folder by file descriptor, so that no link and no rename can lead out of it.

use std::ffi::{CStr, CString, OsStr};
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use ci_guards_core::{QueryError, files};
use ci_guards_machine::procfs;
use rustix::fs::{CWD, Dir, FileType, Mode, OFlags, Stat, fstat, openat};
use rustix::io::Errno;

/// Each level holds a file descriptor.
const DEEPEST: usize = 400;

type Visit<'a> = dyn FnMut(&Path, BorrowedFd, &Stat) -> Result<(), Errno> + 'a;

/// What the walk had to leave out.
#[derive(Debug, Default)]
pub(super) struct Gaps {
    pub(super) mounts: usize,
    /// The folders that this user may not list.
    pub(super) closed: Vec<PathBuf>,
}

/// The mount points below `folder`. A bind mount can be of the same file system.
pub(super) fn mounts_below(folder: &Path) -> Result<Vec<PathBuf>, QueryError> {
    let proc = Path::new("/proc");
    let points = procfs::mounts(proc)?.or_missing(proc)?.into_iter().map(|mount| mount.mount_point);
    Ok(points.filter(|point| point.starts_with(folder) && point != folder).collect())
}

/// Calls `visit` for `top` and all below it, but for `mounts`. Its handle is of the entry itself,
/// even if that is a link.
pub(super) fn walk(top: &Path, mounts: &[PathBuf], visit: &mut Visit) -> Result<Gaps, QueryError> {
    let name =
        CString::new(top.as_os_str().as_bytes()).map_err(|error| files::unreadable(top, error))?;
    let mut walk = Walk { path: top.to_owned(), mounts, visit, gaps: Gaps::default() };
    match walk.entry(CWD, &name, 0) {
        Ok(()) => Ok(walk.gaps),
        Err(error) => Err(files::unreadable(&walk.path, error)),
    }
}

struct Walk<'a, 'v> {
    path: PathBuf,
    mounts: &'a [PathBuf],
    visit: &'a mut Visit<'v>,
    gaps: Gaps,
}

impl Walk<'_, '_> {
    fn entry(&mut self, parent: BorrowedFd, name: &CStr, depth: usize) -> Result<(), Errno> {
        if self.mounts.contains(&self.path) {
            self.gaps.mounts += 1;
            return Ok(());
        }
        match self.open_and_visit(parent, name, depth) {
            // git's background gc deletes files during the walk.
            Err(Errno::NOENT) => {}
            Err(Errno::ACCESS) => self.gaps.closed.push(self.path.clone()),
            other => return other,
        }
        Ok(())
    }

    fn open_and_visit(
        &mut self,
        parent: BorrowedFd,
        name: &CStr,
        depth: usize,
    ) -> Result<(), Errno> {
        let handle =
            openat(parent, name, OFlags::PATH | OFlags::NOFOLLOW | OFlags::CLOEXEC, Mode::empty())?;
        let stat = fstat(&handle)?;
        (self.visit)(&self.path, handle.as_fd(), &stat)?;
        match FileType::from_raw_mode(stat.st_mode) {
            FileType::Directory if depth == DEEPEST => Err(Errno::NAMETOOLONG),
            FileType::Directory => self.children(&handle, depth + 1),
            _ => Ok(()),
        }
    }

    fn children(&mut self, folder: &OwnedFd, depth: usize) -> Result<(), Errno> {
        let listing = openat(folder, c".", OFlags::DIRECTORY | OFlags::CLOEXEC, Mode::empty())?;
        let entries: Vec<_> = Dir::new(listing)?.collect::<Result<_, _>>()?;
        for name in entries
            .iter()
            .map(|entry| entry.file_name())
            .filter(|name| ![c".", c".."].contains(name))
        {
            self.path.push(OsStr::from_bytes(name.to_bytes()));
            self.entry(folder.as_fd(), name, depth)?;
            self.path.pop();
        }
        Ok(())
    }
}

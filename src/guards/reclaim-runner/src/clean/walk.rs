//! Walks a folder by file descriptor, so that no link and no rename can lead out of it.

use std::ffi::{CStr, CString, OsStr};
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use ci_guards_core::{QueryError, files};
use ci_guards_machine::procfs;
use rustix::fs::{AtFlags, CWD, Dir, FileType, Mode, OFlags, Stat, fstat, openat, unlinkat};
use rustix::io::Errno;

/// This many levels keep their file descriptor. Deeper ones are opened again on the way up.
const OPEN_LEVELS: usize = 64;
const HANDLE: OFlags = OFlags::PATH.union(OFlags::NOFOLLOW).union(OFlags::CLOEXEC);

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
    Walk::run(top, mounts, visit, false)
}

/// As [`walk`], and deletes each entry after its visit.
pub(super) fn delete(top: &Path, visit: &mut Visit) -> Result<Gaps, QueryError> {
    Walk::run(top, &mounts_below(top)?, visit, true)
}

struct Walk<'a, 'v> {
    path: PathBuf,
    mounts: &'a [PathBuf],
    visit: &'a mut Visit<'v>,
    deletes: bool,
    gaps: Gaps,
}

/// A folder that the walk is in.
struct Level {
    name: CString,
    handle: Option<OwnedFd>,
    stat: Stat,
    unvisited: Vec<CString>,
}

impl Level {
    fn handle(&self) -> Result<BorrowedFd<'_>, Errno> {
        self.handle.as_ref().map(AsFd::as_fd).ok_or(Errno::BADF)
    }

    /// Fails if `child` was moved meanwhile.
    fn reopen(&mut self, child: &Self) -> Result<(), Errno> {
        if self.handle.is_none() {
            let handle = openat(child.handle()?, c"..", HANDLE, Mode::empty())?;
            let now = fstat(&handle)?;
            if (now.st_dev, now.st_ino) != (self.stat.st_dev, self.stat.st_ino) {
                return Err(Errno::STALE);
            }
            self.handle = Some(handle);
        }
        Ok(())
    }
}

impl Walk<'_, '_> {
    fn run(
        top: &Path,
        mounts: &[PathBuf],
        visit: &mut Visit,
        deletes: bool,
    ) -> Result<Gaps, QueryError> {
        let name = CString::new(top.as_os_str().as_bytes())
            .map_err(|error| files::unreadable(top, error))?;
        let mut walk = Walk { path: top.to_owned(), mounts, visit, deletes, gaps: Gaps::default() };
        match walk.all(&name) {
            Ok(()) => Ok(walk.gaps),
            Err(error) => Err(files::unreadable(&walk.path, error)),
        }
    }

    fn all(&mut self, top: &CStr) -> Result<(), Errno> {
        let mut levels = Vec::from_iter(self.entry(CWD, top)?);
        while let Some(mut level) = levels.pop() {
            if let Some(name) = level.unvisited.pop() {
                self.path.push(OsStr::from_bytes(name.to_bytes()));
                let child = self.entry(level.handle()?, &name)?;
                if child.is_none() {
                    self.path.pop();
                } else if levels.len() >= OPEN_LEVELS {
                    level.handle = None;
                }
                levels.push(level);
                levels.extend(child);
                continue;
            }
            let parent = match levels.last_mut() {
                Some(parent) => parent.reopen(&level).and(parent.handle())?,
                None => CWD,
            };
            self.unlink(parent, &level.name, AtFlags::REMOVEDIR)?;
            self.path.pop();
        }
        Ok(())
    }

    /// Returns the entry if it is a folder to go into.
    fn entry(&mut self, parent: BorrowedFd, name: &CStr) -> Result<Option<Level>, Errno> {
        if self.mounts.contains(&self.path) {
            self.gaps.mounts += 1;
            return Ok(None);
        }
        match self.open_and_visit(parent, name) {
            // git's background gc deletes files during the walk.
            Err(Errno::NOENT) => {}
            Err(Errno::ACCESS) if !self.deletes => self.gaps.closed.push(self.path.clone()),
            other => return other,
        }
        Ok(None)
    }

    fn open_and_visit(&mut self, parent: BorrowedFd, name: &CStr) -> Result<Option<Level>, Errno> {
        let handle = openat(parent, name, HANDLE, Mode::empty())?;
        let stat = fstat(&handle)?;
        (self.visit)(&self.path, handle.as_fd(), &stat)?;
        if FileType::from_raw_mode(stat.st_mode) != FileType::Directory {
            // NFS keeps a deleted file under another name while it is open.
            drop(handle);
            return self.unlink(parent, name, AtFlags::empty()).map(|()| None);
        }
        let listing = openat(&handle, c".", OFlags::DIRECTORY | OFlags::CLOEXEC, Mode::empty())?;
        let names = Dir::new(listing)?.map(|entry| Ok(entry?.file_name().to_owned()));
        let mut unvisited = names.collect::<Result<Vec<CString>, Errno>>()?;
        unvisited.retain(|name| ![c".", c".."].contains(&name.as_c_str()));
        Ok(Some(Level { name: name.to_owned(), handle: Some(handle), stat, unvisited }))
    }

    fn unlink(&self, parent: BorrowedFd, name: &CStr, flags: AtFlags) -> Result<(), Errno> {
        match self.deletes.then(|| unlinkat(parent, name, flags)) {
            None | Some(Err(Errno::NOENT)) => Ok(()),
            Some(result) => result,
        }
    }
}

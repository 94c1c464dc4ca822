//! Tells which of a glob's files have changed. Under `--each` the files grow with every item, so
//! from some number on, the kernel is asked what changed and the folders are not searched again.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::ffi::OsStr;
use std::fs::Metadata;
use std::mem::MaybeUninit;
use std::os::fd::OwnedFd;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use ci_guards_core::{QueryError, files};
use rustix::fs::inotify::{self, CreateFlags, ReadFlags, WatchFlags};
use rustix::io::Errno;

use crate::glob::{Glob, Visitor};

/// Fewer files than this are quicker to search than to watch.
const WORTH_WATCHING: usize = 32;
/// ext4, XFS, Btrfs, ZFS, tmpfs and overlayfs. On a network disk, other hosts' writes raise no
/// event.
const LOCAL_DISKS: [u32; 6] =
    [0xef53, 0x5846_5342, 0x9123_683e, 0x2fc1_2fc1, 0x0102_1994, 0x794c_7630];

#[derive(Debug, Clone, PartialEq, Eq)]
pub(super) struct Stamp {
    /// The device and the inode.
    pub(super) file: (u64, u64),
    pub(super) size: u64,
    pub(super) modified: SystemTime,
    changed: (i64, i64),
    pub(super) arrived: SystemTime,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum DeadLinks {
    /// Before a run, which may make what the link leads to.
    HoldNothing,
    AreErrors,
}

pub(super) struct Matches {
    glob: Glob,
    known: HashMap<PathBuf, Stamp>,
    watch: Option<Watch>,
    /// False once a folder could not be watched.
    may_watch: bool,
}

struct Watch {
    events: OwnedFd,
    /// Each watched folder, with the parts of the glob that its entries are matched against.
    folders: HashMap<i32, BTreeSet<(PathBuf, usize)>>,
    /// What these lead to can change with no event in a watched folder.
    links: BTreeSet<PathBuf>,
    base: Option<(u64, u64)>,
}

impl Matches {
    pub(super) fn new(glob: Glob) -> Self {
        Self { glob, known: HashMap::new(), watch: None, may_watch: true }
    }

    pub(super) fn glob(&self) -> &Glob {
        &self.glob
    }

    /// Makes the next call search every folder. Returns whether that makes a difference.
    pub(super) fn stop_watching(&mut self) -> bool {
        self.watch.take().is_some()
    }

    /// The files that are new or changed since the last call.
    pub(super) fn changes(
        &mut self,
        dead_links: DeadLinks,
    ) -> Result<BTreeMap<PathBuf, Stamp>, QueryError> {
        let base = match files::metadata(self.glob.base()) {
            Err(_) if dead_links == DeadLinks::HoldNothing && is_behind_link(self.glob.base()) => {
                return Ok(BTreeMap::new());
            }
            base => base?.found().map(|base| (base.dev(), base.ino())),
        };
        let news = self
            .watch
            .take()
            .filter(|watch| watch.base == base)
            .and_then(|watch| Some((watch.news()?, watch)));
        let mut search =
            Search { found: BTreeMap::new(), watch: None, dead_links, has_failed_to_watch: false };
        if let Some((names, watch)) = news {
            let links = watch.links.clone();
            search.watch = Some(watch);
            links.into_iter().try_for_each(|link| self.glob.visit_match(link, &mut search))?;
            for (path, part) in names {
                self.glob.visit_entry(path, part, &mut search)?;
            }
        } else {
            let is_worthwhile = self.may_watch && self.known.len() >= WORTH_WATCHING;
            search.watch = is_worthwhile.then(|| Watch::new(base)).flatten();
            self.glob.visit(&mut search)?;
        }
        self.may_watch &= !search.has_failed_to_watch;
        self.watch = search.watch;
        search.found.retain(|path, stamp| {
            self.known.insert(path.clone(), stamp.clone()).as_ref() != Some(stamp)
        });
        Ok(search.found)
    }
}

impl Watch {
    #[expect(clippy::disallowed_methods, reason = "without a watch, every folder is searched")]
    fn new(base: Option<(u64, u64)>) -> Option<Self> {
        let events = inotify::init(CreateFlags::CLOEXEC | CreateFlags::NONBLOCK).ok()?;
        Some(Self { events, folders: HashMap::new(), links: BTreeSet::new(), base })
    }

    fn add(&mut self, folder: &Path, part: usize) -> Result<(), Errno> {
        let path = Path::new(".").join(folder);
        if !LOCAL_DISKS.contains(&(rustix::fs::statfs(&path)?.f_type as u32)) {
            return Err(Errno::NOTSUP);
        }
        let wanted = WatchFlags::CREATE
            | WatchFlags::MODIFY
            | WatchFlags::ATTRIB
            | WatchFlags::CLOSE_WRITE
            | WatchFlags::MOVED_TO
            | WatchFlags::MOVE_SELF;
        let number = inotify::add_watch(&self.events, path, wanted)?;
        self.folders.entry(number).or_default().insert((folder.to_owned(), part));
        Ok(())
    }

    /// The entries that were touched. `None` if events were lost, or a folder was moved.
    fn news(&self) -> Option<BTreeSet<(PathBuf, usize)>> {
        let mut buffer = [MaybeUninit::uninit(); 8192];
        let mut reader = inotify::Reader::new(&self.events, &mut buffer);
        let mut names = BTreeSet::new();
        loop {
            let event = match reader.next() {
                Err(Errno::AGAIN) => return Some(names),
                Err(_) => return None,
                Ok(event) => event,
            };
            let voids_the_watch =
                ReadFlags::QUEUE_OVERFLOW | ReadFlags::MOVE_SELF | ReadFlags::IGNORED;
            if event.events().intersects(voids_the_watch) {
                return None;
            }
            let Some(name) = event.file_name() else { continue };
            let name = OsStr::from_bytes(name.to_bytes());
            let folders = self.folders.get(&event.wd())?;
            names.extend(folders.iter().map(|(folder, part)| (folder.join(name), *part)));
        }
    }
}

struct Search {
    found: BTreeMap<PathBuf, Stamp>,
    watch: Option<Watch>,
    dead_links: DeadLinks,
    has_failed_to_watch: bool,
}

impl Visitor for Search {
    fn folder(&mut self, folder: &Path, part: usize) {
        if self.watch.as_mut().is_some_and(|watch| watch.add(folder, part).is_err()) {
            (self.watch, self.has_failed_to_watch) = (None, true);
        }
    }

    fn file(&mut self, path: PathBuf, file: &Metadata) -> Result<(), QueryError> {
        if let Some(watch) = &mut self.watch
            && is_link(&path)
        {
            watch.links.insert(path.clone());
        }
        let modified = file.modified().map_err(|error| files::unreadable(&path, error))?;
        let changed = (file.ctime(), file.ctime_nsec());
        let arrived = ci_guards_machine::arrived(file);
        self.found.insert(
            path,
            Stamp { file: (file.dev(), file.ino()), size: file.size(), modified, changed, arrived },
        );
        Ok(())
    }

    fn unreachable(&mut self, path: &Path, error: QueryError) -> Result<(), QueryError> {
        if self.dead_links == DeadLinks::AreErrors || !is_link(path) {
            return Err(error);
        }
        // Only a full search is sure to visit the link again.
        self.watch = None;
        Ok(())
    }
}

fn is_link(path: &Path) -> bool {
    matches!(files::link_metadata(path), Ok(ci_guards_core::Answer::Found(found)) if found.is_symlink())
}

/// Whether the last part of `path` that exists is a link that cannot be followed.
fn is_behind_link(path: &Path) -> bool {
    let path: PathBuf = path.components().collect();
    path.ancestors().any(|part| is_link(part) && files::metadata(part).is_err())
}

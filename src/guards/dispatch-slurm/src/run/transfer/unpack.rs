//! Writes what the job wrote or changed into the runner's working folder.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::fs::{File, Metadata, Permissions};
use std::io::{self, Read, Seek, SeekFrom};
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::path::{Path, PathBuf};
use std::time::{Duration, UNIX_EPOCH};

use ci_guards_core::{Answer, Fault, QueryError, files};

use super::matches::{Kind, Match};
use super::names::plain;
use super::sent::{self, Digest, Sent};

/// The runner's working folder, as it was before the job.
#[derive(Debug, Clone)]
pub(super) struct Workspace {
    root: PathBuf,
    /// What the umask leaves of 0o777.
    widest_mode: u32,
    /// By the clock of the folder's file system, in seconds and nanoseconds.
    since: (i64, i64),
}

/// The best that a glob matched.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Found {
    Folder,
    /// Something that the job wrote, whether or not it arrived.
    Written,
}

#[derive(Debug, Default)]
pub(super) struct Fetched {
    pub(super) count: usize,
    /// By the index of the glob.
    pub(super) found: BTreeMap<usize, Found>,
    /// What did not arrive, and why.
    pub(super) problems: BTreeSet<String>,
}

/// A regular file in the archive.
struct Stored<'a> {
    archive: &'a File,
    offset: u64,
    size: u64,
    mode: u32,
    time: u64,
}

impl Workspace {
    /// A new file shows both the umask and the time.
    pub(super) fn now(root: &Path) -> io::Result<Self> {
        let mut probe = tempfile::Builder::new();
        probe.prefix(".ci-guards-").permissions(Permissions::from_mode(0o777));
        let found = probe.tempfile_in(root).or_else(|_| probe.tempfile())?.as_file().metadata()?;
        let since = (found.mtime(), found.mtime_nsec());
        Ok(Self { root: root.to_owned(), widest_mode: found.mode() & 0o777, since })
    }

    /// One file that cannot be brought does not hold back the others.
    pub(super) fn unpack(
        &self,
        matches: &[Match],
        archive: &File,
        sent: &Sent,
    ) -> Result<Fetched, QueryError> {
        let stored = index(archive).map_err(damaged)?;
        let (mut fetched, mut tried) = (Fetched::default(), BTreeSet::new());
        for Match { glob, name, kind, link } in matches {
            let sent_link =
                link.as_ref().filter(|(link, target)| sent.links.get(link) == Some(target));
            let (found, problem) = match kind {
                Kind::Folder => (Found::Folder, None),
                Kind::Unusable(_) if sent_link.is_some_and(|(link, _)| link == name) => continue,
                Kind::Unusable(why) => (Found::Written, Some(format!("{} {why}", name.display()))),
                Kind::File(real) => {
                    let file = stored
                        .get(real)
                        .ok_or_else(|| damaged(format!("it lacks {}", real.display())))?;
                    // The runner has that link too, so its target is the place for the file.
                    let name = if sent_link.is_some() { real } else { name };
                    if file.is_as_sent(sent.files.get(name))? {
                        continue;
                    }
                    // Two globs may name the same file.
                    let written = tried.insert(name).then(|| self.write(name, file));
                    fetched.count += usize::from(written == Some(Ok(())));
                    (Found::Written, written.and_then(Result::err).map(|error| error.in_full()))
                }
            };
            let best = fetched.found.entry(*glob).or_insert(found);
            *best = found.max(*best);
            fetched.problems.extend(problem);
        }
        Ok(fetched)
    }

    fn write(&self, name: &Path, file: &Stored) -> Result<(), QueryError> {
        let refused = |why: &str| QueryError::new(name.to_string_lossy(), Fault::Unwritable, why);
        let (mut path, mut old) = (self.root.clone(), None);
        for part in name.components() {
            path.push(part);
            old = files::link_metadata(&path)?.found();
            if old.as_ref().is_some_and(|old| !old.is_dir() && !old.is_file()) {
                return Err(refused(&format!("{} is a link or a special file", path.display())));
            }
        }
        if old.as_ref().is_some_and(|old| self.has_changed(old))
            && let Answer::Found(local) = files::open(&path)?
            && sent::copy(local, io::sink()).map_err(|error| files::unreadable(&path, error))?
                != file.digest()?
        {
            return Err(refused("it was also changed on the runner while the job ran"));
        }
        // A file that is replaced is opened to nobody new. Whoever may read it may also run it.
        let old_mode = old.map_or(0o777, |old| old.mode() | (old.mode() & 0o444) >> 2);
        let mode = (file.mode & 0o755 & old_mode | 0o600) & self.widest_mode;
        path.parent()
            .map_or(Ok(()), std::fs::create_dir_all)
            .map_err(|error| refused(&error.to_string()))?;
        files::write_with(&path, |new| {
            new.set_permissions(Permissions::from_mode(mode))?;
            io::copy(&mut file.content()?, new)?;
            UNIX_EPOCH
                .checked_add(Duration::from_secs(file.time))
                .map_or(Ok(()), |time| new.set_modified(time))
        })
    }

    /// `chmod` moves only the one time, and a date in the future only the other.
    fn has_changed(&self, local: &Metadata) -> bool {
        (local.mtime(), local.mtime_nsec()).min((local.ctime(), local.ctime_nsec())) > self.since
    }
}

impl Stored<'_> {
    fn content(&self) -> io::Result<impl Read> {
        let mut archive = self.archive;
        archive.seek(SeekFrom::Start(self.offset))?;
        Ok(archive.take(self.size))
    }

    fn digest(&self) -> Result<Digest, QueryError> {
        self.content().and_then(|content| sent::copy(content, io::sink())).map_err(damaged)
    }

    fn is_as_sent(&self, sent: Option<&(u64, Digest)>) -> Result<bool, QueryError> {
        match sent {
            Some((time, digest)) if *time == self.time => Ok(*digest == self.digest()?),
            _ => Ok(false),
        }
    }
}

fn damaged(cause: impl ToString) -> QueryError {
    files::unreadable("the fetched archive".as_ref(), cause)
}

fn index(mut archive: &File) -> io::Result<HashMap<PathBuf, Stored<'_>>> {
    archive.rewind()?;
    let (mut stored, length) = (HashMap::new(), archive.metadata()?.len());
    for entry in tar::Archive::new(archive).entries_with_seek()? {
        let entry = entry?;
        let (header, offset, size) = (entry.header(), entry.raw_file_position(), entry.size());
        let is_whole_file = header.entry_type().is_file() && offset.saturating_add(size) <= length;
        if let Some(name) = plain(&entry.path()?).filter(|_| is_whole_file) {
            stored.insert(
                name,
                Stored { archive, offset, size, mode: header.mode()?, time: header.mtime()? },
            );
        }
    }
    Ok(stored)
}

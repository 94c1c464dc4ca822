//! What processes have open or mapped, and what is mounted somewhere.

use std::collections::HashSet;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use ci_guards_core::{Answer, QueryError, files};
use ci_guards_machine::procfs;
use ci_guards_process::proc::{self, Process, Sight};
use procfs_core::process::{MMapPath, MemoryMaps};

use crate::clean::view::Paths;
use crate::engine::Engine;
use crate::place::Place;

/// A file's device and inode. A container has its own paths.
pub(super) type FileId = (u64, u64);

/// The use of one cache at one moment.
#[derive(Debug, Default)]
pub(super) struct InUse {
    pub(super) files: HashSet<FileId>,
    /// The name of a container that mounts the whole cache.
    pub(super) mounted_by: Option<String>,
    /// The paths in the cache that containers mount, or where an engine keeps its data.
    pub(super) paths: Vec<PathBuf>,
    /// The number of processes of other users, whose files are not known.
    pub(super) unreadable: usize,
}

impl InUse {
    pub(super) fn find(
        cache: &Path,
        engines: &[Engine],
        place: &Place,
    ) -> Result<Self, QueryError> {
        let mut in_use = Self::default();
        for engine in engines {
            in_use.add_engine(cache, engine, place)?;
        }
        // A bind mount shows a part of the cache in another place. Other disks are not touched.
        let device = files::metadata(cache)?.or_missing(cache)?.dev();
        let device = format!("{}:{}", rustix::fs::major(device), rustix::fs::minor(device));
        let proc = Path::new("/proc");
        let mounts = procfs::mounts(proc)?.or_missing(proc)?.into_iter();
        let mut paths: HashSet<_> =
            mounts.filter(|mount| mount.majmin == device).map(|mount| mount.mount_point).collect();
        for process in Process::all()? {
            match proc::open_files(&process)? {
                Sight::Seen(open) => paths.extend(
                    open.into_iter()
                        .filter(|[_, target]| target.is_absolute())
                        .map(|[link, _]| link),
                ),
                // Kernel threads have no memory, and no files.
                Sight::Refused => in_use.unreadable += usize::from(process.rss_bytes > 0),
                Sight::Gone => {}
            }
            let folder = proc.join(process.pid.to_string());
            paths.insert(folder.join("root"));
            let maps = proc::read(&process, "maps")?.seen().unwrap_or_default();
            for map in procfs::parse::<MemoryMaps>(&folder.join("maps"), &maps)? {
                if let MMapPath::Path(path) = map.pathname {
                    let [major, minor] = [map.dev.0, map.dev.1].map(i32::cast_unsigned);
                    in_use.files.insert((rustix::fs::makedev(major, minor), map.inode));
                    // On Btrfs, a mapping's device is not the one that `stat` gives.
                    paths.insert(path);
                }
            }
        }
        in_use.files.extend(paths.iter().filter_map(|path| id_of(path)));
        Ok(in_use)
    }

    fn add_engine(
        &mut self,
        cache: &Path,
        engine: &Engine,
        place: &Place,
    ) -> Result<(), QueryError> {
        let paths = Paths::of(engine, place)?;
        let Some(on_host) = paths.on_host(cache) else { return Ok(()) };
        let is_here = on_host == cache;
        let above: Vec<_> = cache.ancestors().filter_map(id_of).collect();
        let others =
            engine.containers.iter().filter(|one| Some(&one.id) != place.container.as_ref());
        let mounts =
            others.flat_map(|one| one.mounts.iter().map(|mount| (&one.name, &mount.source)));
        let name = engine.client.0.to_owned();
        // A volume is in the engine's data folder, and yet the user's.
        let is_volume = on_host.iter().any(|part| part == "_data");
        let stores = [&engine.storage, &engine.image_store].into_iter().filter(|_| !is_volume);
        // A mount of / is a monitor's, which would otherwise stop all pruning for good.
        for (user, source) in mounts
            .chain(stores.map(|store| (&name, store)))
            .filter(|(_, source)| source.is_absolute() && source.parent().is_some())
        {
            let source = paths.resolve(source);
            let id = id_of(&source).filter(|_| is_here);
            if on_host.starts_with(&source) || id.is_some_and(|id| above.contains(&id)) {
                self.mounted_by = Some(user.clone());
            } else if let Ok(below) = source.strip_prefix(&on_host) {
                self.paths.push(cache.join(below));
            }
            self.files.extend(id);
        }
        Ok(())
    }
}

/// A file that was closed meanwhile, or that is out of this user's reach, is in no cache that this
/// user can empty.
fn id_of(path: &Path) -> Option<FileId> {
    match files::metadata(path) {
        Ok(Answer::Found(file)) => Some((file.dev(), file.ino())),
        _ => None,
    }
}

//! Frees disk from the caches and images that the user allows, oldest first.

use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, SystemTime};
use std::{fs, io};

use ci_guards_core::text::size;
use ci_guards_core::{Fault, QueryError, files};
use ci_guards_machine::disk::Size;
use rustix::fs::{AtFlags, FileType, Mode, chmodat};

use super::choose::{Rules, Stored};
use super::in_use::InUse;
use super::walk::{mounts_below, walk};
use crate::args::CleanArgs;
use crate::check::disks;
use crate::engine::{Engine, Engines, Image};
use crate::findings::{Findings, Item};

const WHAT_IS_CACHED: &str = "what the caches hold";
/// An entry gets this name first, so that a deletion that fails leaves no half entry in use.
const DOOMED_PREFIX: &str = ".ci-guards-deleted-";

/// One name in a cache folder, with all below it.
#[derive(Debug, Clone)]
struct Entry {
    path: PathBuf,
    /// The newest mtime, which orders the entries.
    written: SystemTime,
    /// The newest mtime or ctime. `tar` sets an old mtime on what it has just unpacked.
    changed: SystemTime,
    /// It is open, holds a mount, or cannot be read whole.
    is_in_use: bool,
    bytes: u64,
}

enum Candidate<'a> {
    Entry(Entry),
    Image(&'a Engine, Image),
}

/// Returns `None` if there was nothing to do, or after a failure, which is recorded.
pub(super) fn run(
    args: &CleanArgs,
    caches: &[PathBuf],
    rules: &Rules,
    engines: &Engines,
    findings: &mut Findings,
) -> Option<()> {
    // An engine that did not answer may have a cache entry mounted.
    let Size(wanted) = args.prune_below.filter(|_| !engines.has_unanswered)?;
    let mut pruner = Pruner { args, rules, engines, wanted, planned_bytes: 0 };
    let mut candidates = Vec::new();
    for cache in caches {
        if pruner.is_short(cache, findings)? {
            candidates.extend(
                pruner
                    .entries(cache, findings)?
                    .into_iter()
                    .map(|entry| (entry.written, Candidate::Entry(entry))),
            );
        }
    }
    for engine in engines.answered.iter().filter(|_| args.prune_images) {
        if disks::of_engine(engine, findings).is_some_and(|space| space.free_bytes < wanted) {
            candidates.extend(
                pruner
                    .images(engine, findings)?
                    .into_iter()
                    .map(|image| (image.arrived(), Candidate::Image(engine, image))),
            );
        }
    }
    candidates.sort_by_key(|(age, _)| *age);
    for (_, candidate) in candidates {
        match candidate {
            Candidate::Entry(entry) if pruner.is_short(entry.path.parent()?, findings)? => {
                pruner.delete_entry(entry, findings)?
            }
            Candidate::Image(engine, image) if pruner.is_short(&engine.storage, findings)? => {
                pruner.delete_image(engine, &image, findings)?
            }
            _ => {}
        }
    }
    Some(())
}

struct Pruner<'a> {
    args: &'a CleanArgs,
    rules: &'a Rules<'a>,
    engines: &'a Engines,
    wanted: u64,
    /// What a dry run would have freed so far.
    planned_bytes: u64,
}

impl Pruner<'_> {
    fn is_short(&self, folder: &Path, findings: &mut Findings) -> Option<bool> {
        let (question, folder) =
            (format!("how full the disk of {} is", folder.display()), folder.to_owned());
        let space = findings.read(&question, move || disks::space(&folder))?;
        Some(space.free_bytes.saturating_add(self.planned_bytes) < self.wanted)
    }

    fn in_use(&self, findings: &mut Findings) -> Option<Arc<InUse>> {
        let mounted = self
            .engines
            .containers()
            .flat_map(|container| &container.mounts)
            .map(|mount| mount.source.clone())
            .collect();
        let in_use = findings.read("which files are open", move || InUse::find(mounted))?;
        if in_use.unreadable > 0 {
            let fault = Fault::Withheld("it hides the files of other users' processes".to_owned());
            findings.step.degrade(
                "which files are open",
                &QueryError::new("/proc", fault, ""),
                "only this user's processes count",
            );
        }
        Some(Arc::new(in_use))
    }

    /// Those that may be deleted.
    fn entries(&self, cache: &Path, findings: &mut Findings) -> Option<Vec<Entry>> {
        let (cache, in_use) = (cache.to_owned(), self.in_use(findings)?);
        let entries = findings.read(WHAT_IS_CACHED, move || {
            let (names, mounts) = (files::list(&cache)?.or_missing(&cache)?, mounts_below(&cache)?);
            names
                .iter()
                .map(|entry| survey(cache.join(&entry.name), &mounts, &in_use))
                .collect::<Result<Vec<_>, _>>()
        })?;
        Some(entries.into_iter().filter(|entry| self.may_delete(entry)).collect())
    }

    fn may_delete(&self, entry: &Entry) -> bool {
        let names = [name_of(&entry.path), entry.path.display().to_string()];
        self.rules.may_prune(&Stored {
            names: &names,
            changed: entry.changed,
            is_in_use: entry.is_in_use,
        })
    }

    fn delete_entry(&mut self, entry: Entry, findings: &mut Findings) -> Option<()> {
        let item = Item {
            kind: "cache entry",
            id: entry.path.display().to_string(),
            name: name_of(&entry.path),
            why: format!("it frees {}", size(entry.bytes)),
        };
        if self.args.dry_run {
            self.planned_bytes += entry.bytes;
            findings.removed.push(item);
            return Some(());
        }
        // Another runner's job may have begun to write to it since the survey.
        let path = entry.path.clone();
        let now = findings.read(WHAT_IS_CACHED, move || {
            survey(path.clone(), &mounts_below(&path)?, &InUse::default())
        })?;
        if self.may_delete(&now) {
            match findings.read(WHAT_IS_CACHED, move || delete(&entry.path))? {
                Ok(()) => findings.removed.push(item),
                Err(error) => findings.step.warn(&format!("could not delete {}: {error}", item.id)),
            }
        }
        Some(())
    }

    fn images(&self, engine: &Engine, findings: &mut Findings) -> Option<Vec<Image>> {
        let mut images =
            findings.ask("which images there are", |call| engine.client.images(call))?;
        let helper =
            self.args.helper_image.iter().flat_map(|name| [name.clone(), format!("{name}:latest")]);
        let mut needed: Vec<_> = helper.collect();
        if let Some(start) =
            self.rules.prune_before.filter(|_| images.iter().any(Image::is_dockers))
        {
            needed.extend(
                findings.ask("which images are new", |call| {
                    engine.client.images_touched(start, call)
                })?,
            );
        }
        images.retain(|image| {
            let is_in_use = engine.containers.iter().any(|container| container.image == image.id)
                || image.repo_tags.iter().chain([&image.id]).any(|name| needed.contains(name));
            let repositories =
                image.repo_tags.iter().filter_map(|tag| Some(tag.rsplit_once(':')?.0.to_owned()));
            let names: Vec<_> = image.repo_tags.iter().cloned().chain(repositories).collect();
            self.rules.may_prune(&Stored { names: &names, changed: image.arrived(), is_in_use })
        });
        Some(images)
    }

    fn delete_image(
        &mut self,
        engine: &Engine,
        image: &Image,
        findings: &mut Findings,
    ) -> Option<()> {
        let names = if image.repo_tags.is_empty() {
            vec![image.id.clone()]
        } else {
            image.repo_tags.clone()
        };
        let item = Item {
            kind: "image",
            id: image.id.clone(),
            name: names.join(", "),
            why: "no container uses it".to_owned(),
        };
        if self.args.dry_run {
            self.planned_bytes += image.size;
            findings.removed.push(item);
            return Some(());
        }
        // Without --force, the engine keeps an image that a container has just begun to use.
        let refusal =
            engine.client.act(["rmi".to_owned()].into_iter().chain(names), findings.call());
        let refusal = findings.record("whether an image is gone", refusal, true)?;
        let left = findings.ask("whether an image is gone", |call| engine.client.images(call))?;
        if left.iter().all(|other| other.id != image.id) {
            findings.removed.push(item);
        } else {
            let words = refusal.map_or(String::new(), |refusal| format!(": {}", refusal.in_full()));
            findings.step.warn(&format!("could not delete the image {}{words}", item.name));
        }
        Some(())
    }
}

fn name_of(path: &Path) -> String {
    path.file_name().unwrap_or_default().display().to_string()
}

fn survey(path: PathBuf, mounts: &[PathBuf], in_use: &InUse) -> Result<Entry, QueryError> {
    let time = |seconds: i64, nanos| {
        SystemTime::UNIX_EPOCH + Duration::new(seconds.max(0).cast_unsigned(), nanos)
    };
    let (mut written, mut changed) = (SystemTime::UNIX_EPOCH, SystemTime::UNIX_EPOCH);
    let (mut is_open, mut bytes) = (false, 0);
    let gaps = walk(&path, mounts, &mut |_, stat| {
        written = written.max(time(stat.st_mtime, stat.st_mtime_nsec as u32));
        // Deleting another entry changes the ctime of a file that both share.
        if stat.st_nlink == 1 || FileType::from_raw_mode(stat.st_mode) == FileType::Directory {
            changed = changed.max(time(stat.st_ctime, stat.st_ctime_nsec as u32));
            bytes += stat.st_blocks.cast_unsigned() * 512;
        }
        is_open |= in_use.files.contains(&(stat.st_dev, stat.st_ino));
        Ok(())
    })?;
    let is_in_use = is_open || gaps.mounts > 0 || !gaps.closed.is_empty();
    Ok(Entry { path, written, changed: changed.max(written), is_in_use, bytes })
}

/// The inner error is the system's refusal.
fn delete(path: &Path) -> Result<io::Result<()>, QueryError> {
    let entry = files::link_metadata(path)?.or_missing(path)?;
    if !entry.is_dir() {
        return Ok(fs::remove_file(path));
    }
    // Go and Bazel make their caches' folders read-only.
    walk(path, &[], &mut |handle, stat| {
        let is_locked = FileType::from_raw_mode(stat.st_mode) == FileType::Directory
            && stat.st_mode & 0o200 == 0;
        if is_locked { chmodat(handle, c".", Mode::RWXU, AtFlags::empty()) } else { Ok(()) }
    })?;
    let doomed = path.with_file_name(format!("{DOOMED_PREFIX}{}", entry.ino()));
    Ok(fs::rename(path, &doomed).and_then(|()| fs::remove_dir_all(doomed)))
}

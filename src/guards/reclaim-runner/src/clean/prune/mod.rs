//! Frees disk from the caches and images that the user allows, oldest first.

mod entry;
mod images;
mod in_use;
mod limits;

use std::cmp::Reverse;
use std::collections::{HashMap, HashSet};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, Instant, SystemTime};

use ci_guards_core::text::size;
use ci_guards_core::{Fault, QueryError, files};
use ci_guards_machine::disk::{Size, Space};

use super::choose::{Rules, Stored};
use super::walk::mounts_below;
use crate::args::CleanArgs;
use crate::check::disks;
use crate::engine::{Engine, Engines, Image};
use crate::findings::{Findings, Item, Reason};
use entry::{Deletion, Entry, Links, NOTICEABLE_BYTES};
use images::Images;
use in_use::InUse;
use limits::{Limits, Listed};

const WHAT_IS_CACHED: &str = "what the caches hold";
/// Once the checks for use have taken this long in all, each serves for as long as it took.
const CHECKING_TIME: Duration = Duration::from_secs(10);
/// Btrfs, XFS and ZFS give the space back after the deletion has returned.
const SETTLING_TIME: Duration = Duration::from_secs(6);

enum Candidate<'a> {
    /// Its cache, and its path.
    Entry(&'a Path, PathBuf),
    /// Its engine, and its id.
    Image(&'a Engine, String),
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
    if engines.has_unanswered {
        return None;
    }
    let wanted = args.prune_below.map_or(0, |Size(bytes)| bytes);
    let mut pruner = Pruner { args, rules, engines, wanted, findings, seen: Seen::default() };
    if let Some(limits) = Limits::of(args) {
        for cache in caches {
            // One cache that cannot be read does not keep the others large.
            pruner.trim(cache, limits);
        }
    }
    args.prune_below?;
    let (mut entries, mut deletable) = (Vec::new(), Links::default());
    for cache in caches {
        if pruner.shortage(cache)?.is_some() {
            let free = pruner.entries(cache)?.into_iter().filter(|one| one.may_go);
            entries.extend(free.map(|one| (cache, one.entry)));
        }
    }
    entries.sort_by(|(_, a), (_, b)| a.path.cmp(&b.path));
    entries.dedup_by(|(_, a), (_, b)| a.path == b.path);
    entries.iter().for_each(|(_, entry)| deletable.add(entry));
    let mut candidates: Vec<_> = (entries.into_iter())
        .filter(|(_, entry)| entry.is_worth_deleting(&deletable))
        .map(|(cache, entry)| ((entry.written, None), Candidate::Entry(cache, entry.path)))
        .collect();
    pruner.seen.links = Arc::new(deletable);
    for engine in engines.answered.iter().filter(|_| args.prune_images) {
        let space = disks::of_engine(engine, &engine.image_store, pruner.findings);
        if space.is_some_and(|space| space.free_bytes < wanted) {
            let images = pruner.images(engine)?;
            for image in images.all.iter().filter(|image| images.may_delete(image, rules)) {
                // An image goes before its base.
                let depth = Reverse((image.layers().len(), image.arrived()));
                let order = (images.age(image), Some(depth));
                candidates.push((order, Candidate::Image(engine, image.id.clone())));
            }
        }
    }
    candidates.sort_by_key(|(order, _)| *order);
    let mut fruitless = Vec::new();
    for (_, candidate) in candidates {
        let folder = match candidate {
            Candidate::Entry(cache, _) => cache,
            Candidate::Image(engine, _) => &engine.image_store,
        };
        if fruitless.contains(&folder) {
            continue;
        }
        let Some(before) = pruner.shortage(folder)? else { continue };
        let expected = match candidate {
            Candidate::Entry(cache, path) => pruner.delete_entry(cache, path, None)?,
            Candidate::Image(engine, id) => pruner.delete_image(engine, &id)?,
        };
        if args.dry_run {
            *pruner.seen.planned_bytes.entry(before.device).or_default() += expected;
        } else if !pruner.is_freeing(folder, before, expected)? {
            pruner.findings.step.warn(&format!(
                "pruning of {} stops, because the last deletion freed nothing on its disk; snapshots or clones may hold the same data",
                folder.display()
            ));
            fruitless.push(folder);
        }
    }
    Some(())
}

/// Its methods return `None` after a failure, which is recorded.
struct Pruner<'a, 'step> {
    args: &'a CleanArgs,
    rules: &'a Rules<'a>,
    engines: &'a Engines,
    wanted: u64,
    findings: &'a mut Findings<'step>,
    seen: Seen,
}

#[derive(Default)]
struct Seen {
    /// The hard links in the entries that may be deleted.
    links: Arc<Links>,
    /// What a dry run would have freed so far, by device.
    planned_bytes: HashMap<u64, u64>,
    /// The hard links that a dry run would have deleted so far.
    planned_links: Links,
    /// The entries that a dry run would have deleted so far.
    planned: HashSet<PathBuf>,
    /// For each folder, the unused bytes before its latest deletions, and what those should free.
    owed: HashMap<PathBuf, (u64, u64)>,
    /// Each cache's last check for use, and until when it serves.
    uses: HashMap<PathBuf, (Arc<InUse>, Instant)>,
    checking: Duration,
}

#[derive(Clone, Copy)]
struct Disk {
    device: u64,
    free_bytes: u64,
    /// With the part that is reserved for root, which fills up again first.
    unused_bytes: u64,
}

impl Pruner<'_, '_> {
    fn disk(&mut self, folder: &Path) -> Option<Disk> {
        let (question, folder) =
            (format!("how full the disk of {} is", folder.display()), folder.to_owned());
        self.findings.read(&question, move || {
            let device = files::metadata(&folder)?.or_missing(&folder)?.dev();
            let Space { free_bytes, unused_bytes, .. } = disks::space(&folder)?;
            Ok(Disk { device, free_bytes, unused_bytes })
        })
    }

    /// The folder's disk, if that is short.
    fn shortage(&mut self, folder: &Path) -> Option<Option<Disk>> {
        let disk = self.disk(folder)?;
        let planned = self.seen.planned_bytes.get(&disk.device).copied().unwrap_or(0);
        Some((disk.free_bytes.saturating_add(planned) < self.wanted).then_some(disk))
    }

    /// Whether the disk gets back some of what the deletions should free. Small ones count together.
    fn is_freeing(&mut self, folder: &Path, before: Disk, bytes: u64) -> Option<bool> {
        let (mut lowest, earlier) = self.seen.owed.remove(folder).unwrap_or((u64::MAX, 0));
        lowest = lowest.min(before.unused_bytes);
        let owed = earlier + bytes;
        if owed < NOTICEABLE_BYTES {
            self.seen.owed.insert(folder.to_owned(), (lowest, owed));
            return Some(true);
        }
        let give_up = Instant::now() + SETTLING_TIME.min(self.findings.timeout);
        loop {
            // Another job may be filling the disk meanwhile, and compression makes files smaller.
            let unused = self.disk(folder)?.unused_bytes;
            let has_gained =
                unused.saturating_sub(lowest) >= (owed / 20).min(16 * NOTICEABLE_BYTES);
            if has_gained || Instant::now() >= give_up {
                return Some(has_gained);
            }
            lowest = lowest.min(unused);
            let slept = self.findings.step.sleep(Duration::from_millis(100));
            self.findings.record("what a deletion freed", slept.map_err(Into::into), false)?;
        }
    }

    /// The engine with the containers that it has now.
    fn relist(&mut self, engine: &Engine) -> Option<Engine> {
        self.findings.ask(&engine.client.question(), |call| engine.client.again(call))
    }

    fn in_use(&mut self, cache: &Path) -> Option<Arc<InUse>> {
        let started = Instant::now();
        if let Some((in_use, until)) = self.seen.uses.get(cache)
            && (self.args.dry_run || self.seen.checking > CHECKING_TIME && started < *until)
        {
            return Some(in_use.clone());
        }
        let engines = self.engines.answered.iter().map(|engine| self.relist(engine));
        let engines: Vec<_> = engines.collect::<Option<_>>()?;
        let (folder, place) = (cache.to_owned(), self.rules.place.clone());
        let find = move || InUse::find(&folder, &engines, &place);
        let in_use = Arc::new(self.findings.read("which files are open", find)?);
        let took = started.elapsed();
        self.seen.checking += took;
        self.seen.uses.insert(cache.to_owned(), (in_use.clone(), Instant::now() + took));
        Some(in_use)
    }

    /// Deletes what is beyond the limits, however much the disk has free.
    fn trim(&mut self, cache: &Path, limits: Limits) -> Option<()> {
        let all = self.entries(cache)?;
        if let Some(closed) = all.iter().find_map(|one| one.entry.closed.as_ref()) {
            let error = files::unreadable(closed, "Permission denied");
            return self.findings.record(WHAT_IS_CACHED, Err(error.into()), false);
        }
        let mut links = Links::default();
        all.iter().for_each(|one| links.add(&one.entry));
        self.seen.links = Arc::new(links);
        let (excess, rest) = limits.excess(all, SystemTime::now());
        let device = self.disk(cache)?.device;
        for (entry, why) in excess {
            let bytes = self.delete_entry(cache, entry.path, Some(why))?;
            if self.args.dry_run {
                *self.seen.planned_bytes.entry(device).or_default() += bytes;
            }
        }
        if limits.size.is_some_and(|Size(most)| rest > most) {
            let (cache, rest) = (cache.display(), size(rest));
            self.findings.step.warn(&format!(
                "{cache} stays above --cache-max-size, because {rest} of it is new, in use or kept"
            ));
        }
        Some(())
    }

    fn entries(&mut self, cache: &Path) -> Option<Vec<Listed>> {
        let (step, in_use) = (self.findings.step, self.in_use(cache)?);
        if let Some(user) = &in_use.mounted_by {
            step.warn(&format!("{} is not pruned, because {user} uses all of it", cache.display()));
            return Some(Vec::new());
        }
        if in_use.unreadable > 0 {
            let fault = Fault::Withheld("it hides the files of other users' processes".to_owned());
            let error = QueryError::new("/proc", fault, "");
            step.degrade("which files are open", &error, "only this user's processes count");
        }
        let cache = cache.to_owned();
        let mut entries = self.findings.read(WHAT_IS_CACHED, move || {
            let (mounts, mut all) = (mounts_below(&cache)?, Vec::new());
            for name in files::list(&cache)?.or_missing(&cache)? {
                let mut entry = Entry::survey(cache.join(&name.name), &mounts, &Links::default())?;
                let is_in_use = entry.is_in_use(&in_use);
                // Without ids, another job has just deleted it.
                if !std::mem::take(&mut entry.ids).is_empty() {
                    all.push((entry, is_in_use));
                }
            }
            // A link such as `current` names the version that is in use.
            let mut linked = HashSet::new();
            for (link, _) in &all {
                let inside = link.target.iter().flat_map(|target| target.ancestors());
                for named in inside.filter(|above| above.parent() == Some(&cache)) {
                    linked.extend([link.path.clone(), named.to_owned()]);
                }
            }
            all.iter_mut()
                .for_each(|(entry, is_in_use)| *is_in_use |= linked.contains(&entry.path));
            Ok(all)
        })?;
        entries.retain(|(entry, _)| !self.seen.planned.contains(&entry.path));
        let listed = |(entry, is_in_use): (Entry, bool)| Listed {
            may_go: self.may_delete(&entry, is_in_use),
            // A hidden entry is a tool's own, and often the newest, as Hugging Face's `.locks` is.
            counts: entry.is_content()
                && !entry.name().starts_with('.')
                && !self.rules.is_kept(&entry.name()),
            entry,
        };
        Some(entries.into_iter().map(listed).collect())
    }

    fn may_delete(&self, entry: &Entry, is_in_use: bool) -> bool {
        let names = [entry.name(), entry.path.display().to_string()];
        self.rules.may_prune(&Stored { names: &names, changed: entry.changed, is_in_use })
    }

    /// Returns how many bytes that should have freed. `limit` says which limit the entry is beyond.
    fn delete_entry(&mut self, cache: &Path, path: PathBuf, limit: Option<String>) -> Option<u64> {
        // Another runner's job may have begun to use it, or deleted it, since the survey.
        let (folder, known) = (cache.to_owned(), self.seen.links.clone());
        let survey = move || Entry::survey(path, &mounts_below(&folder)?, &known);
        let entry = self.findings.read(WHAT_IS_CACHED, survey)?;
        let in_use = self.in_use(cache)?;
        if entry.ids.is_empty() || !self.may_delete(&entry, entry.is_in_use(&in_use)) {
            return Some(0);
        }
        let bytes = entry.frees(&self.seen.planned_links);
        let item = Item {
            kind: "cache entry",
            id: entry.path.display().to_string(),
            name: entry.name(),
            why: limit.clone().unwrap_or_else(|| format!("it frees {}", size(bytes))),
        };
        if self.args.dry_run {
            self.seen.planned_links.add(&entry);
            self.seen.planned.insert(entry.path);
        } else {
            match self.findings.read(WHAT_IS_CACHED, move || entry::delete(&entry.path))? {
                Deletion::Done => {}
                Deletion::Needless => return Some(0),
                Deletion::Refused(refusal) => {
                    let message = format!("could not delete {}: {refusal}", item.id);
                    // For free space, another entry serves as well, and the check has the last word.
                    if limit.is_some() {
                        self.findings.unfit(Reason::Undeletable, message);
                        self.findings.survivors.push(item);
                    } else {
                        self.findings.step.warn(&message);
                    }
                    return Some(0);
                }
            }
        }
        self.findings.removed.push(item);
        Some(bytes)
    }

    fn images(&mut self, engine: &Engine) -> Option<Images> {
        let now = self.relist(engine)?;
        Images::list(&now, self.args.helper_image.as_ref(), self.rules, self.findings)
    }

    /// Returns how many bytes that should have freed.
    fn delete_image(&mut self, engine: &Engine, id: &str) -> Option<u64> {
        // An engine takes the tags even from an image that is in use, and a tag can move.
        let images = self.images(engine)?;
        let image = images.all.iter().find(|image| image.id == id);
        let Some(image) = image.filter(|image| images.may_delete(image, self.rules)) else {
            return Some(0);
        };
        let mut names: Vec<_> = [&image.repo_tags, &image.repo_digests, &vec![id.to_owned()]]
            .into_iter()
            .find(|names| !names.is_empty())?
            .clone();
        let why = "no container uses it".to_owned();
        let item = Item { kind: "image", id: id.to_owned(), name: names.join(", "), why };
        if !self.args.dry_run {
            if image.references().count() == 1 && image.repo_tags.is_empty() {
                names = vec![id.to_owned()];
            }
            // Without --force, the engine keeps an image that a container has just begun to use.
            let (client, question) = (engine.client, "whether an image is gone");
            let refusal =
                client.act(["rmi".to_owned()].into_iter().chain(names), self.findings.call());
            let refusal = self.findings.record(question, refusal, true)?;
            let left = self.findings.ask(question, |call| client.image_ids(call))?;
            if left.contains(id.trim_start_matches("sha256:")) {
                let words = refusal.map_or(String::new(), |error| format!(": {}", error.in_full()));
                self.findings
                    .step
                    .warn(&format!("could not delete the image {}{words}", item.name));
                return Some(0);
            }
        }
        let removed = &self.findings.removed;
        let is_left = |one: &&Image| one.id != id && removed.iter().all(|item| item.id != one.id);
        let bytes = if images.holders(image).any(|one| is_left(&one)) {
            0
        } else if !self.args.dry_run
            && images.all.iter().filter(is_left).any(|one| one.shares_layers(image))
        {
            // No engine tells the size of its own layers. A few such images must free something.
            NOTICEABLE_BYTES / 4
        } else {
            image.size
        };
        self.findings.removed.push(item);
        Some(bytes)
    }
}

//! Visits every YAML file that git would see, on a few threads.

use std::collections::BTreeMap;
use std::ffi::{OsStr, OsString};
use std::path::{Path, PathBuf};
use std::sync::{Arc, Condvar, Mutex, MutexGuard, PoisonError};
use std::time::Duration;
use std::{fs, io, thread};

use ci_guards_step::{Call, Fault, Halt, Program, QueryError, Signal, Step};

use crate::Args;
use crate::finding::Failure;
use crate::ignore::Ignores;
use crate::settings::Settings;

/// More would add memory and no speed.
const MOST_THREADS: usize = 4;

#[derive(Debug, Clone)]
pub(crate) struct Entry {
    /// As the user would write it.
    pub(crate) shown: PathBuf,
    pub(crate) absolute: PathBuf,
    /// Named on the command line.
    pub(crate) is_named: bool,
    pub(crate) is_link: bool,
    /// How far it is below the path that was named.
    pub(crate) depth: usize,
}

impl Entry {
    fn child(&self, name: impl AsRef<Path>) -> Self {
        let (shown, absolute) = (self.shown.join(&name), self.absolute.join(&name));
        Self { shown, absolute, is_named: false, is_link: false, depth: self.depth + 1 }
    }

    /// The name of another file, written from the same folder as this one's.
    pub(crate) fn name_for(&self, other: &Path) -> String {
        let mut shown = self.shown.clone();
        for folder in self.absolute.ancestors() {
            if let Ok(below) = other.strip_prefix(folder) {
                shown.extend(below);
                break;
            }
            if shown.file_name().is_none() || !shown.pop() {
                shown.push("..");
            }
        }
        Self { shown, ..self.clone() }.name()
    }

    pub(crate) fn name(&self) -> String {
        match self.shown.to_string_lossy() {
            name if name.is_empty() => ".".to_owned(),
            name if cfg!(windows) => name.replace('\\', "/"),
            name => name.into_owned(),
        }
    }
}

enum Task {
    File(Entry),
    /// Without ignore files, nothing below the folder is hidden.
    Folder(Entry, Option<Ignores>),
}

#[derive(Default)]
struct Shared {
    tasks: Vec<Task>,
    busy: usize,
    idle: usize,
    failures: Vec<Failure>,
    /// What `.gitignore` hides, by checkout. Some of it may be committed all the same.
    hidden: BTreeMap<Arc<Path>, Vec<Entry>>,
}

struct Walk<'a> {
    settings: &'a Settings,
    step: &'a Step,
    visit: &'a (dyn Fn(Entry) + Sync),
    shared: Mutex<Shared>,
    changed: Condvar,
}

/// Returns the paths that could not be listed.
pub(crate) fn walk(
    args: &Args,
    settings: &Settings,
    step: &Step,
    visit: &(dyn Fn(Entry) + Sync),
) -> Result<Vec<Failure>, Signal> {
    let walk = Walk { settings, step, visit, shared: Mutex::default(), changed: Condvar::new() };
    for path in &args.paths {
        match walk.start(path) {
            Ok(task) => walk.shared().tasks.extend(task),
            Err(error) => walk.fail(&path.to_string_lossy(), &error),
        }
    }
    walk.run()?;
    let hidden = std::mem::take(&mut walk.shared().hidden);
    for (checkout, entries) in hidden {
        let tasks = walk.committed_among(&checkout, entries, args.timeout)?;
        walk.shared().tasks.extend(tasks);
    }
    walk.run()?;
    Ok(std::mem::take(&mut walk.shared().failures))
}

fn is_yaml(name: &OsStr) -> bool {
    let extension = Path::new(name).extension();
    extension.is_some_and(|e| e.eq_ignore_ascii_case("yml") || e.eq_ignore_ascii_case("yaml"))
}

impl Walk<'_> {
    fn start(&self, path: &Path) -> io::Result<Option<Task>> {
        let is_folder = fs::metadata(path)?.is_dir();
        // A link's own name and place say what kind of file it is.
        let absolute = match (path.parent(), path.file_name()) {
            (Some(parent), Some(name)) if !is_folder => parent.join(".").canonicalize()?.join(name),
            _ => path.canonicalize()?,
        };
        let shown = path.strip_prefix(".").unwrap_or(path).to_owned();
        let entry = Entry { shown, absolute, is_named: true, is_link: path.is_symlink(), depth: 0 };
        Ok(match is_folder {
            _ if self.settings.excludes_at_any_height(&entry.absolute, is_folder) => None,
            true => Some(Task::Folder(entry.clone(), Some(Ignores::above(&entry.absolute)?))),
            false => Some(Task::File(entry)),
        })
    }

    fn run(&self) -> Result<(), Signal> {
        if !self.shared().tasks.is_empty() {
            let threads = thread::available_parallelism().map_or(1, usize::from).min(MOST_THREADS);
            thread::scope(|scope| {
                for _ in 1..threads {
                    // With fewer threads, the walk only takes longer.
                    let _ = thread::Builder::new()
                        .stack_size(8 << 20)
                        .spawn_scoped(scope, || self.work());
                }
                self.work();
            });
        }
        self.step.checkpoint()
    }

    fn work(&self) {
        while let Some(task) = self.take() {
            let mut done = Done { walk: self, more: Vec::new() };
            match task {
                _ if self.step.checkpoint().is_err() => {}
                Task::File(entry) => (self.visit)(entry),
                Task::Folder(entry, ignores) => match self.list(&entry, ignores) {
                    Ok(more) => done.more = more,
                    Err(error) => self.fail(&entry.name(), &error),
                },
            }
        }
    }

    fn take(&self) -> Option<Task> {
        let mut shared = self.shared();
        while shared.tasks.is_empty() && shared.busy > 0 {
            shared.idle += 1;
            shared = self.changed.wait(shared).unwrap_or_else(PoisonError::into_inner);
            shared.idle -= 1;
        }
        shared.tasks.pop().inspect(|_| shared.busy += 1)
    }

    fn list(&self, folder: &Entry, mut ignores: Option<Ignores>) -> io::Result<Vec<Task>> {
        let (mut is_top, mut has_ignore_file, mut children) = (false, false, Vec::new());
        for child in fs::read_dir(&folder.absolute)? {
            let child = child?;
            let (name, kind) = (child.file_name(), child.file_type()?);
            if name == ".git" {
                is_top = true;
            } else if name == ".gitignore" {
                has_ignore_file = kind.is_file();
            } else if kind.is_dir() || is_yaml(&name) {
                children.push((Entry { is_link: kind.is_symlink(), ..folder.child(name) }, kind));
            }
        }
        if let Some(ignores) = &mut ignores {
            ignores.enter(&folder.absolute, is_top, has_ignore_file)?;
        }
        let mut tasks = Vec::new();
        for (child, kind) in children {
            match &ignores {
                _ if self.settings.excludes(&child.absolute, kind.is_dir()) => {}
                Some(ignores) if ignores.hide(&child.absolute, kind.is_dir()) => {
                    if let Some(checkout) = &ignores.checkout {
                        self.shared().hidden.entry(checkout.clone()).or_default().push(child);
                    }
                }
                _ if kind.is_dir() => tasks.push(Task::Folder(child, ignores.clone())),
                _ => tasks.push(Task::File(child)),
            }
        }
        Ok(tasks)
    }

    /// A committed pipeline runs whatever `.gitignore` says.
    fn committed_among(
        &self,
        checkout: &Path,
        hidden: Vec<Entry>,
        limit: Duration,
    ) -> Result<Vec<Task>, Signal> {
        let git = checkout.join(".git");
        if git.is_dir() && !git.join("index").exists() {
            return Ok(Vec::new());
        }
        let committed = match committed_yaml(checkout, Call::within(self.step, limit)) {
            Ok(committed) => committed,
            Err(Halt::Signal(signal)) => return Err(signal),
            Err(Halt::Query(error)) => {
                let question = "which ignored files are committed";
                self.step.degrade(question, &error, "checking all of them");
                let task = |entry: Entry| match entry.absolute.is_dir() {
                    true => Task::Folder(entry, None),
                    false => Task::File(entry),
                };
                return Ok(hidden.into_iter().map(task).collect());
            }
        };
        let hidden: BTreeMap<_, _> = hidden.iter().map(|e| (e.absolute.as_path(), e)).collect();
        let entry = |file: &PathBuf| {
            let hider = file.ancestors().find_map(|path| hidden.get(path))?;
            let below = file.components().skip(hider.absolute.components().count());
            let entry = below.fold((*hider).clone(), |entry, part| entry.child(part));
            (file.exists() && !self.settings.excludes_at_any_height(file, false))
                .then_some(Task::File(entry))
        };
        Ok(committed.iter().filter_map(entry).collect())
    }

    fn fail(&self, path: &str, error: &io::Error) {
        self.shared().failures.push(Failure::unreadable(path, error));
    }

    fn shared(&self) -> MutexGuard<'_, Shared> {
        self.shared.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

/// Ends a task on drop, so that a panic in one thread does not leave the others waiting.
struct Done<'a, 'w> {
    walk: &'a Walk<'w>,
    more: Vec<Task>,
}

impl Drop for Done<'_, '_> {
    fn drop(&mut self) {
        let mut shared = self.walk.shared();
        shared.tasks.append(&mut self.more);
        shared.busy -= 1;
        if shared.idle > 0 && (shared.tasks.len() > 1 || shared.busy == 0) {
            self.walk.changed.notify_all();
        }
    }
}

fn committed_yaml(checkout: &Path, call: Call) -> Result<Vec<PathBuf>, Halt> {
    let git =
        Program::new("git").called("git ls-files").args([OsString::from("-C"), checkout.into()]);
    let git = git.args(["ls-files", "-z", "--", ":(icase)*.yml", ":(icase)*.yaml"]);
    let reply = git.ask(call)?;
    let listing = String::from_utf8_lossy(&reply.stdout);
    let is_whole = listing.is_empty() || listing.ends_with('\0');
    if !is_whole || !reply.stderr.is_empty() {
        let fault = Fault::Unreadable("it is no whole list of files".to_owned());
        return Err(QueryError::new("git ls-files", fault, &reply.stderr).into());
    }
    Ok(listing.split_terminator('\0').map(|file| checkout.join(file)).collect())
}

//! The plugin through which pytest reports for itself. It lives in a temporary folder that the
//! command finds through its variables.

pub(crate) mod captured;
mod default_path;
pub(crate) mod event;
mod session;

use std::env;
use std::ffi::{OsStr, OsString};
use std::fs::{self, File};
use std::io::{self, BufRead, BufReader, Write};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::net::UnixListener;
use std::path::{Path, PathBuf};

use ci_guards_core::{QueryError, Sorting, files, text};
use ci_guards_process::Program;
use ci_guards_process::proc;
use ci_guards_runners::{Evidence, Gap, Run};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use tempfile::TempDir;

const VARIABLE: &str = "CI_GUARDS_PYTEST";
const PREFIX: &str = "ci-guards-pytest-";
/// `python/entry.py` says why it has this name.
const ENTRY: &str = "pydoc_data";
const MODULE: &str = "ci_guards_plugin";
const SESSIONS: &str = "sessions";
/// A session leaves this file if it has tests whose mark `gpus` nothing heeds.
const MARKED: &str = "marked";
pub(crate) const MARK: (&str, &str) =
    ("ci_guards_mark.py", include_str!("python/ci_guards_mark.py"));
const FILES: [(&str, &str); 9] = [
    MARK,
    ("pydoc_data/__init__.py", include_str!("python/entry.py")),
    ("ci_guards_plugin.py", include_str!("python/ci_guards_plugin.py")),
    ("ci_guards_coverage.py", include_str!("python/ci_guards_coverage.py")),
    ("ci_guards_outputs.py", include_str!("python/ci_guards_outputs.py")),
    ("ci_guards_slot.py", include_str!("python/ci_guards_slot.py")),
    ("ci_guards_quarantine.py", include_str!("python/ci_guards_quarantine.py")),
    ("ci_guards_record.py", include_str!("python/ci_guards_record.py")),
    ("ci_guards_traces.py", include_str!("python/ci_guards_traces.py")),
];

/// The orders for a process that chooses its own tests.
#[derive(Debug, Clone, Copy, Default, Serialize, Deserialize)]
pub(crate) struct Given {
    /// What the mark `gpus` is held against. `None` unless the guard shares the GPUs out.
    pub(crate) gpus: Option<usize>,
    pub(crate) may_skip: bool,
    /// Whether the guard wants the output that pytest captures.
    pub(crate) tells_output: bool,
}

pub(crate) struct Plugin(TempDir, default_path::Scripts);

/// How a pytest takes its tests from the guard.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct SlotOrders {
    pub(crate) slot: usize,
    /// For a command that replaces PYTHONPATH. It works from pytest 8.4.
    pub(crate) by_option: bool,
    /// Where all slots leave their coverage data and reports. The first that has some makes the folder.
    pub(crate) shares: PathBuf,
    pub(crate) tells_output: bool,
    pub(crate) only_lists: bool,
}

impl Plugin {
    pub(crate) fn unpack() -> io::Result<Self> {
        Self::unpack_in(&env::temp_dir()).or_else(|_| Self::unpack_in("/tmp".as_ref()))
    }

    fn unpack_in(parent: &Path) -> io::Result<Self> {
        // The path goes into PYTHONPATH, and a socket's path has room for 107 bytes.
        let text = parent.as_os_str().as_bytes();
        if !parent.is_absolute()
            || parent.to_str().is_none()
            || text.contains(&b':')
            || text.len() > 64
        {
            return Err(io::ErrorKind::InvalidFilename.into());
        }
        let parent = parent.components().collect::<PathBuf>();
        let folder = tempfile::Builder::new().prefix(PREFIX).tempdir_in(parent)?;
        for inner in [ENTRY, SESSIONS] {
            fs::create_dir(folder.path().join(inner))?;
        }
        for (name, source) in FILES {
            File::create(folder.path().join(name))?.write_all(source.as_bytes())?;
        }
        Ok(Self(folder, Default::default()))
    }

    pub(crate) fn folder(&self) -> &Path {
        self.0.path()
    }

    /// A command may have emptied the temporary folder.
    pub(crate) fn is_there(&self) -> bool {
        files::is_folder(&self.folder().join(SESSIONS)) == Ok(true)
    }

    /// Makes each pytest that `program` starts record its sessions.
    pub(crate) fn recording(&self, program: Program, given: Given) -> Program {
        self.load(program, ENTRY, json!(given))
    }

    pub(crate) fn has_unheeded_marks(&self) -> bool {
        files::is_file(&self.folder().join(MARKED)) == Ok(true)
    }

    /// Where the sessions of a slot connect. Accepting does not block.
    pub(crate) fn listen(&self, slot: usize) -> io::Result<UnixListener> {
        let socket = captured::socket(self.folder(), slot);
        // The slot's first process finds none.
        let _ = fs::remove_file(&socket);
        let listener = UnixListener::bind(&socket)?;
        listener.set_nonblocking(true).map(|()| listener)
    }

    /// Makes pytest take its tests from [`Self::listen`]. It fails if it cannot import the plugin.
    pub(crate) fn taking_tests(&self, mut program: Program, orders: &SlotOrders) -> Program {
        let SlotOrders { slot, by_option, ref shares, tells_output, only_lists } = *orders;
        let socket = captured::socket(self.folder(), slot);
        let [socket, shares, folder] =
            [&socket, shares, self.folder()].map(|it| it.to_string_lossy().into_owned());
        let setting = format!("pythonpath={}", text::shell_word(&folder));
        let option = by_option.then(|| format!(" -o {}", text::shell_word(&setting)));
        if let Some(option) = &option {
            let mut options = value(&program, "PYTEST_ADDOPTS").unwrap_or_default();
            options.push(option);
            program = program.env("PYTEST_ADDOPTS", options);
        }
        self.load(
            program,
            MODULE,
            json!({ "slot": slot, "socket": socket, "shares": shares, "option": option, "tells_output": tells_output, "only_lists": only_lists }),
        )
    }

    fn load(&self, program: Program, module: &str, mut orders: Value) -> Program {
        let mut program = without(program);
        let (path, plugins) = (value(&program, "PYTHONPATH"), value(&program, "PYTEST_PLUGINS"));
        orders["path_was"] = json!(match &path {
            None => "unset",
            Some(path) if path.is_empty() => "empty",
            Some(_) => "set",
        });
        let before = |own: &OsStr, separator: &str, rest: Option<OsString>| {
            let rest = rest.filter(|rest| !rest.is_empty());
            Vec::from_iter([own.to_owned()].into_iter().chain(rest)).join(separator.as_ref())
        };
        // Without the folder, the command is one that replaces PYTHONPATH.
        if orders["path_was"] == "set" || !self.1.may_give_default(&program) {
            program = program.env("PYTHONPATH", before(self.folder().as_ref(), ":", path));
        }
        program
            .env("PYTEST_PLUGINS", before(module.as_ref(), ",", plugins))
            .env(VARIABLE, orders.to_string())
    }

    /// The sessions since the last call, in the order of their starts.
    pub(crate) fn take_runs(&self, see: &mut dyn FnMut(&str)) -> Evidence {
        runs_in(self.take_files().map(|file| file.map(BufReader::new)), see)
    }

    /// The records that are new since the last call. A session that runs goes on writing to its own.
    /// Where the command has emptied the temporary folder there is none, and the log decides.
    pub(crate) fn take_files(&self) -> impl Iterator<Item = Result<File, QueryError>> {
        let folder = self.folder().join(SESSIONS);
        let entries = match files::list(&folder) {
            Ok(entries) => entries.found().into_iter().flatten().map(Ok).collect(),
            Err(error) => vec![Err(error)],
        };
        let take = move |entry: Result<files::Entry, QueryError>| {
            let path = folder.join(entry?.name);
            let remove = |file| fs::remove_file(&path).map(|()| file).map_err(unreadable);
            files::open(&path)?.found().map(remove).transpose()
        };
        entries.into_iter().filter_map(move |entry| take(entry).transpose())
    }
}

pub(crate) fn unreadable(error: io::Error) -> QueryError {
    files::unreadable(SESSIONS.as_ref(), error)
}

/// The sessions in their records, in the order of their starts. `see` gets their captured output.
pub(crate) fn runs_in(
    records: impl Iterator<Item = Result<impl BufRead, QueryError>>,
    see: &mut dyn FnMut(&str),
) -> Evidence {
    let mut evidence = Evidence::default();
    for record in records {
        match record.and_then(|record| session::read(record, see).map_err(unreadable)) {
            Ok(run) => evidence.runs.extend(run),
            Err(error) => {
                let what = format!("pytest's own record {}", error.in_full());
                evidence.add_gap(Gap::new(what, "pass --no-plugin, so that the log decides"));
            }
        }
    }
    let start = |run: &Run| run.span.map_or(0.0, |span| span.start);
    evidence.runs.order_by(|a, b| start(a).total_cmp(&start(b)));
    evidence
}

/// Takes out the plugin of a run-phase around this one, which gets this one's result in its place.
pub(crate) fn without(mut program: Program) -> Program {
    if value(&program, VARIABLE).is_none() {
        return program;
    }
    let is_folder = |entry: &[u8]| {
        let name = Path::new(OsStr::from_bytes(entry)).file_name().unwrap_or_default();
        name.as_bytes().starts_with(PREFIX.as_bytes())
    };
    for (name, separator) in [("PYTHONPATH", b':'), ("PYTEST_PLUGINS", b',')] {
        let Some(all) = value(&program, name) else { continue };
        let entries = all.as_bytes().split(|byte| *byte == separator);
        let is_own = |entry: &[u8]| is_folder(entry) || entry == ENTRY.as_bytes();
        let rest: Vec<_> = entries.filter(|entry| !is_own(entry)).collect();
        let rest = (!rest.is_empty()).then(|| OsStr::from_bytes(&rest.join(&separator)).into());
        program.variables.insert(name.to_owned(), rest);
    }
    program.variables.insert(VARIABLE.to_owned(), None);
    program
}

/// Whether pytest has said that it could not import the plugin.
pub(crate) fn was_not_found(output: &str) -> bool {
    output.contains(&format!("No module named '{MODULE}'"))
}

/// Whether a pytest with this environment, as /proc shows it, takes its tests from the guard.
pub(crate) fn takes_tests(environ: &[u8]) -> bool {
    let plugins = proc::variable(environ, "PYTEST_PLUGINS").unwrap_or_default();
    plugins.to_string_lossy().contains(MODULE) && proc::variable(environ, VARIABLE).is_some()
}

fn value(program: &Program, name: &str) -> Option<OsString> {
    program.variables.get(name).cloned().unwrap_or_else(|| env::var_os(name))
}

//! A program to start.

use std::collections::BTreeMap;
use std::env;
use std::ffi::{OsStr, OsString};
use std::io;
use std::process::{Child, Command, Stdio};

use serde::{Deserialize, Serialize};

#[cfg(target_os = "linux")]
use crate::supervise::ended::{Ended, Limits, Watcher};

use ci_guards_core::{Answer, Fault, QueryError, files};
use ci_guards_step::interface::{BASH, INPUT_PREFIX};

/// A program with its arguments and environment, as plain data that any host or worker can run.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
#[must_use]
pub struct Program {
    /// What errors call it.
    pub name: String,
    /// A path, or a name that is looked for on PATH.
    pub program: OsString,
    /// Its arguments.
    pub arguments: Vec<OsString>,
    /// The changes to the environment that it inherits. `None` removes a variable.
    pub variables: BTreeMap<String, Option<OsString>>,
    /// Its working folder, if not the inherited one.
    pub folder: Option<OsString>,
    #[serde(skip)]
    pub(crate) most_output: Option<usize>,
    #[serde(skip)]
    pub(crate) most_memory: Option<u64>,
    #[cfg(target_os = "linux")]
    pub(crate) examination: Option<Examination>,
    #[cfg(target_os = "linux")]
    #[serde(skip)]
    pub(crate) worker: Option<std::sync::Arc<dyn Delegate>>,
    #[cfg(target_os = "linux")]
    #[serde(skip)]
    pub(crate) listeners: Vec<std::sync::Arc<io::PipeWriter>>,
}

/// What is done before a time-out ends a supervised command.
#[cfg(target_os = "linux")]
#[derive(Debug, Clone, Serialize, Deserialize)]
pub(crate) struct Examination {
    pub(crate) script: Option<String>,
}

/// Supervises a command in this process's place.
#[cfg(target_os = "linux")]
pub(crate) trait Delegate:
    std::fmt::Debug + Send + Sync + std::panic::RefUnwindSafe
{
    /// Runs the command to its end, and shows its output to `watcher`.
    fn supervise(
        &self,
        program: &Program,
        step: &ci_guards_step::Step,
        limits: Limits,
        watcher: &dyn Watcher,
    ) -> Result<Ended, QueryError>;
}

impl Program {
    /// The program with this name or path.
    pub fn new(name: impl AsRef<OsStr>) -> Self {
        let program = name.as_ref().to_owned();
        Self { name: program.to_string_lossy().into_owned(), program, ..Self::default() }
    }

    /// A user's script, run by [`BASH`].
    pub fn script(script: &str) -> Self {
        Self::new(BASH[0]).args(&BASH[1..]).args([script])
    }

    /// What errors call the program.
    pub fn called(self, name: &str) -> Self {
        Self { name: name.to_owned(), ..self }
    }

    /// Adds arguments.
    pub fn args(mut self, args: impl IntoIterator<Item = impl Into<OsString>>) -> Self {
        self.arguments.extend(args.into_iter().map(Into::into));
        self
    }

    /// Sets an environment variable. Its value never appears in the arguments of any process.
    pub fn env(mut self, name: &str, value: impl AsRef<OsStr>) -> Self {
        self.set(name, value);
        self
    }

    pub(crate) fn set(&mut self, name: &str, value: impl AsRef<OsStr>) {
        ci_guards_ci::secrets::remember(name, &value.as_ref().to_string_lossy());
        self.variables.insert(name.to_owned(), Some(value.as_ref().to_owned()));
    }

    /// Starts the program in this folder.
    pub fn current_dir(self, folder: &std::path::Path) -> Self {
        Self { folder: Some(folder.into()), ..self }
    }

    /// Limits the bytes of a query's reply and, on Linux, of each of its processes' memory.
    pub fn bounded(self, output: usize, memory: u64) -> Self {
        Self { most_output: Some(output), most_memory: Some(memory), ..self }
    }

    /// Hides these inherited variables, unless [`Self::env`] has set them.
    pub fn unset(mut self, names: impl IntoIterator<Item = impl Into<String>>) -> Self {
        for name in names {
            self.variables.entry(name.into()).or_default();
        }
        self
    }

    /// Hides the variables of this process whose names are `unwanted`.
    pub fn without_env(mut self, unwanted: impl Fn(&str) -> bool) -> Self {
        self.variables
            .extend(own_variables().filter(|name| unwanted(name)).map(|name| (name, None)));
        self
    }

    /// Starts a program that outlives the guard, and keeps these two files open for it.
    #[cfg(unix)]
    pub fn detach(self, stdin: std::fs::File, stdout: std::fs::File) -> Result<(), QueryError> {
        let streams = [stdin.into(), stdout.into(), Stdio::null()];
        self.current_dir("/".as_ref()).spawn(streams, true).map(drop)
    }

    /// The command line, for `--verbose`. It is not quoted, so that a secret in it can be found.
    pub fn shown(&self) -> String {
        let words = std::iter::once(&self.program).chain(&self.arguments);
        words.map(|word| word.to_string_lossy()).collect::<Vec<_>>().join(" ")
    }

    /// The child does not inherit the wrapper's inputs.
    pub(crate) fn spawn(
        &self,
        [stdin, stdout, stderr]: [Stdio; 3],
        #[cfg_attr(not(unix), expect(unused_variables))] leads_group: bool,
    ) -> Result<Child, QueryError> {
        #[expect(clippy::disallowed_methods, reason = "the one place that makes children")]
        let mut command = Command::new(&self.program);
        command.args(&self.arguments).stdin(stdin).stdout(stdout).stderr(stderr);
        for input in own_variables().filter(|name| name.starts_with(INPUT_PREFIX)) {
            command.env_remove(input);
        }
        for (name, value) in &self.variables {
            match value {
                Some(value) => command.env(name, value),
                None => command.env_remove(name),
            };
        }
        if let Some(folder) = &self.folder {
            command.current_dir(folder);
        }
        #[cfg(unix)]
        if leads_group {
            std::os::unix::process::CommandExt::process_group(&mut command, 0);
        }
        if let Some(bytes) = self.most_memory {
            limit_memory(&mut command, bytes);
        }
        command.spawn().map_err(|error| {
            let program = &self.program;
            if error.kind() != io::ErrorKind::NotFound || program.as_encoded_bytes().contains(&b'/')
            {
                return QueryError::new(&self.name, Fault::Io, error.to_string());
            }
            let path = env::var_os("PATH").unwrap_or_else(|| "(not set)".into());
            let said = format!("{error}\nPATH={}", path.display());
            match files::find_program(program) {
                Ok(Answer::Empty) => QueryError::new(&self.name, Fault::Missing, said),
                // The system says the same of a script whose interpreter is missing.
                Ok(Answer::Found(found)) if !self.variables.contains_key("PATH") => {
                    let said = format!("{} or its interpreter: {error}", found.display());
                    QueryError::new(&self.name, Fault::Io, said)
                }
                Ok(Answer::Found(_)) => {
                    QueryError::new(&self.name, Fault::Missing, error.to_string())
                }
                Err(unseen) => {
                    let fault =
                        Fault::Unavailable("a folder on PATH cannot be searched".to_owned());
                    QueryError::new(&self.name, fault, format!("{}\n{said}", unseen.in_full()))
                }
            }
        })
    }
}

#[cfg(target_os = "linux")]
fn limit_memory(command: &mut Command, bytes: u64) {
    use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
    let inherited = getrlimit(Resource::Data);
    let limit = Rlimit {
        current: Some(inherited.current.map_or(bytes, |own| own.min(bytes))),
        ..inherited
    };
    let apply = move || Ok(setrlimit(Resource::Data, limit)?);
    // SAFETY: between fork and exec, this makes one system call and allocates nothing.
    #[expect(unsafe_code, reason = "a limit that is set after the start misses early children")]
    unsafe {
        std::os::unix::process::CommandExt::pre_exec(command, apply);
    }
}

#[cfg(not(target_os = "linux"))]
fn limit_memory(_: &mut Command, _: u64) {}

fn own_variables() -> impl Iterator<Item = String> {
    env::vars_os().filter_map(|(name, _)| name.to_str().map(str::to_owned))
}

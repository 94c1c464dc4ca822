//! A program to start.

use std::env;
use std::ffi::{OsStr, OsString};
use std::io;
use std::process::{Child, Command};

#[cfg(target_os = "linux")]
use crate::supervise::ended::{Ended, Limits};

use ci_guards_core::{Answer, Fault, QueryError, files};
use ci_guards_step::interface::{BASH, INPUT_PREFIX};

/// A program to start, with its arguments and environment.
#[derive(Debug)]
#[must_use]
pub struct Program {
    pub(crate) command: Command,
    pub(crate) name: String,
    #[cfg(target_os = "linux")]
    pub(crate) worker: Option<std::sync::Arc<dyn Delegate>>,
    #[cfg(target_os = "linux")]
    pub(crate) listeners: Vec<std::sync::Arc<io::PipeWriter>>,
}

/// Supervises a command in this process's place.
#[cfg(target_os = "linux")]
pub(crate) trait Delegate:
    std::fmt::Debug + Send + Sync + std::panic::RefUnwindSafe
{
    /// Runs the command to its end, and then shows its output to `see`.
    fn supervise(
        &self,
        program: &Program,
        step: &ci_guards_step::Step,
        limits: Limits,
        see: &dyn Fn(&[u8]),
    ) -> Result<Ended, QueryError>;
}

impl Program {
    /// The program with this name or path. It does not inherit the wrapper's inputs.
    pub fn new(name: impl AsRef<OsStr>) -> Self {
        #[expect(clippy::disallowed_methods, reason = "the one place that makes children")]
        let command = Command::new(&name);
        let name = name.as_ref().to_string_lossy().into_owned();
        let program = Self {
            command,
            name,
            #[cfg(target_os = "linux")]
            worker: None,
            #[cfg(target_os = "linux")]
            listeners: Vec::new(),
        };
        program.without_env(|variable| variable.starts_with(INPUT_PREFIX))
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
        self.command.args(args.into_iter().map(Into::into));
        self
    }

    /// Sets an environment variable.
    pub fn env(mut self, name: &str, value: impl AsRef<OsStr>) -> Self {
        ci_guards_ci::secrets::remember(name, &value.as_ref().to_string_lossy());
        self.command.env(name, value);
        self
    }

    /// Starts the program in this folder.
    pub fn current_dir(mut self, folder: &std::path::Path) -> Self {
        self.command.current_dir(folder);
        self
    }

    /// Hides the inherited variables whose names are `unwanted`.
    pub fn without_env(mut self, unwanted: impl Fn(&str) -> bool) -> Self {
        for (name, _) in env::vars_os().filter(|(name, _)| name.to_str().is_some_and(&unwanted)) {
            self.command.env_remove(name);
        }
        self
    }

    /// Starts a program that outlives the guard, and keeps these two files open for it.
    #[cfg(unix)]
    pub fn detach(mut self, stdin: std::fs::File, stdout: std::fs::File) -> Result<(), QueryError> {
        self.command
            .stdin(stdin)
            .stdout(stdout)
            .stderr(std::process::Stdio::null())
            .current_dir("/");
        std::os::unix::process::CommandExt::process_group(&mut self.command, 0);
        self.spawn().map(drop)
    }

    /// The command line, for `--verbose`. It is not quoted, so that a secret in it can be found.
    pub(crate) fn shown(&self) -> String {
        let words = std::iter::once(self.command.get_program()).chain(self.command.get_args());
        words.map(OsStr::to_string_lossy).collect::<Vec<_>>().join(" ")
    }

    pub(crate) fn spawn(&mut self) -> Result<Child, QueryError> {
        self.command.spawn().map_err(|error| {
            let program = self.command.get_program();
            if error.kind() != io::ErrorKind::NotFound || program.as_encoded_bytes().contains(&b'/')
            {
                return QueryError::new(&self.name, Fault::Io, error.to_string());
            }
            let path = env::var_os("PATH").unwrap_or_else(|| "(not set)".into());
            let said = format!("{error}\nPATH={}", path.display());
            match files::find_program(program) {
                Ok(Answer::Empty) => QueryError::new(&self.name, Fault::Missing, said),
                // The system says the same of a script whose interpreter is missing.
                Ok(Answer::Found(found))
                    if !self.command.get_envs().any(|(name, _)| name == "PATH") =>
                {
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

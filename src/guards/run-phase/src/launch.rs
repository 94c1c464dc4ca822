//! A phase that holds its lease and may start processes.

use std::env;
use std::ffi::OsString;
use std::path::Path;
use std::time::{Duration, Instant};

use ci_guards_machine::lease::{self, Lease};
use ci_guards_process::Program;
use ci_guards_step::Step;

use crate::invocation::Invocation;
use crate::paths::resolved;
use crate::plan::{Gpus, Run};

pub(crate) struct Launch<'a> {
    pub(crate) name: &'a str,
    pub(crate) folder: &'a Path,
    pub(crate) run: &'a Run,
    pub(crate) deadline: Deadline,
    pub(crate) leases: &'a [Lease],
    pub(crate) step: &'a Step,
}

/// When `--deadline` runs out.
#[derive(Clone, Copy)]
pub(crate) struct Deadline(pub(crate) Option<Instant>);

impl Deadline {
    pub(crate) fn left(self) -> Option<Duration> {
        self.0.map(|deadline| deadline.saturating_duration_since(Instant::now()))
    }

    pub(crate) fn cap(self, limit: Duration) -> Duration {
        self.left().map_or(limit, |left| left.min(limit))
    }
}

impl Launch<'_> {
    /// The phase's command, or an item's.
    pub(crate) fn program(&self, invocation: &Invocation) -> Program {
        let program = Program::new(&invocation.words[0]).args(&invocation.words[1..]);
        let program = self.run.evidence.quarantine.announce(program);
        self.set_up(program.examined(self.run.limits.on_timeout.clone()), invocation)
    }

    /// Gives another program the environment and the leases of the phase's command.
    pub(crate) fn prepare(&self, program: Program) -> Program {
        self.set_up(program, &self.run.invocation)
    }

    fn set_up(&self, mut program: Program, invocation: &Invocation) -> Program {
        let is_elsewhere =
            |pwd: OsString| pwd != self.folder && resolved(pwd.as_ref()) != resolved(self.folder);
        if env::var_os("PWD").is_some_and(is_elsewhere) {
            program = program.env("PWD", self.folder);
        }
        // Python holds its output back from a pipe, which would look like a hang.
        if self.run.limits.process.idle_timeout.is_some()
            && env::var_os("PYTHONUNBUFFERED").is_none()
        {
            program = program.env("PYTHONUNBUFFERED", "1");
        }
        let hiding =
            ci_guards_gpu::HIDE_ALL.into_iter().filter(|_| self.run.gpus == Some(Gpus::Hidden));
        let own = invocation.env.iter().map(|(name, value)| (name.as_str(), value.as_str()));
        let program = lease::cover(program, self.leases);
        own.chain(hiding).fold(program, |program, (name, value)| program.env(name, value))
    }
}

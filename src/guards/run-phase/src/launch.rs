//! What every process of a phase is started with: its environment, its leases and its log.

use std::env;
use std::fs::File;
use std::path::Path;
use std::sync::Arc;

use ci_guards_core::files;
use ci_guards_machine::lease::{self, Lease};
use ci_guards_process::Program;

use crate::args::Phase;
use crate::logs::Logs;
use crate::settings::Gpus;
use crate::verdict::Verdict;

pub(crate) struct Launch<'a> {
    pub(crate) phase: &'a Phase,
    pub(crate) leases: &'a [Lease],
    pub(crate) logs: &'a Logs,
}

impl Launch<'_> {
    /// `phase` may have one item's values filled in.
    pub(crate) fn prepare(&self, mut program: Program, phase: &Phase) -> Program {
        let settings = &phase.settings;
        if env::var_os("PWD").is_some_and(|pwd| !is_same_folder(pwd.as_ref(), &phase.folder)) {
            program = program.env("PWD", &phase.folder);
        }
        // Python holds its output back from a pipe, which would look like a hang.
        if settings.idle_timeout.is_some() && env::var_os("PYTHONUNBUFFERED").is_none() {
            program = program.env("PYTHONUNBUFFERED", "1");
        }
        let hiding =
            ci_guards_gpu::HIDE_ALL.into_iter().filter(|_| settings.gpus == Some(Gpus::Hidden));
        let own = settings.env.iter().map(|(name, value)| (name.as_str(), value.as_str()));
        let program = lease::cover(program, self.leases);
        own.chain(hiding).fold(program, |program, (name, value)| program.env(name, value))
    }

    pub(crate) fn open_log(&self, phase: &Phase) -> Result<Option<Arc<File>>, Verdict> {
        let Some(path) = phase.settings.log.as_ref().map(|log| phase.folder.join(log)) else {
            return Ok(None);
        };
        self.logs.open(&path).map(Some).map_err(|error| Verdict::unusable("the log", &path, &error))
    }
}

/// A folder that cannot be resolved counts as another, which only sets `PWD` anew.
fn is_same_folder(a: &Path, b: &Path) -> bool {
    a == b || matches!((files::real_path(a), files::real_path(b)), (Ok(a), Ok(b)) if a == b)
}

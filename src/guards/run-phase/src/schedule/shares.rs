//! The folder in which each process leaves its share of the coverage data and reports for the others.

use std::path::PathBuf;

use ci_guards_core::{State, Verdict, files};

use crate::paths::resolved;
use crate::plugin::Plugin;

pub(super) struct Shares {
    pub(super) folder: PathBuf,
    is_on_all_nodes: bool,
}

impl Shares {
    /// Nodes have only the working folder in common.
    pub(super) fn new(plugin: &Plugin, is_on_all_nodes: bool) -> Self {
        let parent = if is_on_all_nodes { resolved(".".as_ref()) } else { plugin.folder().into() };
        let folder = parent.join(format!(".ci-guards-shares-{:016x}", fastrand::u64(..)));
        Self { folder, is_on_all_nodes }
    }

    /// Fails unless all of so many processes have written to this one folder.
    pub(super) fn check(&self, processes: usize) -> Result<(), Verdict> {
        if !self.is_on_all_nodes || processes == 0 {
            return Ok(());
        }
        let is_coverage = |it: &&files::Entry| it.name.as_encoded_bytes().ends_with(b".share");
        let count = |all: Vec<files::Entry>| all.iter().filter(is_coverage).count();
        let problem = match files::list(&self.folder).map(|it| it.found().map_or(0, count)) {
            Ok(shares) if shares >= processes => return Ok(()),
            Ok(shares) => format!(
                "only {shares} of {processes} processes have left theirs in the working folder"
            ),
            Err(error) => error.in_full(),
        };
        let message = format!("the coverage data is not whole: {problem}");
        Err(Verdict::new(State::QueryFailed, "result-not-delivered", message)
            .advise("work in a folder that all nodes share"))
    }
}

impl Drop for Shares {
    /// Without coverage or a report there is no folder.
    fn drop(&mut self) {
        let _ = std::fs::remove_dir_all(&self.folder);
    }
}

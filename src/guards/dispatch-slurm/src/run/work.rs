//! What a dispatch has made outside this process: its folder, its submits and their logs.

use std::path::{Path, PathBuf};
use std::time::Instant;

use ci_guards_core::{Signal, State};
use ci_guards_process::Program;
use ci_guards_slurm::{Owner, Tag};

use crate::cluster::{Cluster, unless_signalled};
use crate::log::Relay;
use crate::machine::Submitted;
use crate::mode::Mode;
use crate::run::description::Description;
use crate::run::folder::{Attempt, Folder};
use crate::run::transfer::Transfer;
use crate::sbatch::values::{self, PathFacts};

pub(crate) struct Work<'a> {
    pub(crate) job: &'a Description,
    pub(crate) folder: &'a Folder,
    /// Those of submit 1, 2 and so on.
    pub(crate) attempts: Vec<Attempt>,
    pub(crate) relay: Relay,
    /// The end of what a hold's command printed.
    pub(crate) held_output: String,
    pub(crate) transfer: Transfer,
    /// The state of the verdict, once there is one.
    pub(crate) outcome: Option<State>,
    /// When the step began to stop for a signal, if that was before the loop saw it.
    pub(crate) stopping_since: Option<Instant>,
}

impl Work<'_> {
    pub(crate) fn tag(&self, token: String, mode: Mode) -> Tag {
        let borrowed_for = self.job.policy.reservation.clone().filter(|_| mode == Mode::Borrowed);
        let mut tag = Tag::new(token, Owner::if_in_ci(), borrowed_for);
        tag.folder = self.folder.path.to_str().map(str::to_owned);
        tag
    }

    pub(crate) fn follow_logs(&mut self, cluster: &Cluster, job: &Submitted) -> Result<(), Signal> {
        for (source, kept) in self.logs(cluster, job) {
            let copy = kept.filter(|path| !is_on_login_host(cluster, path));
            self.relay.add(cluster, &source, copy.map(|path| (path, self.job.appends_logs)))?;
        }
        Ok(())
    }

    /// Delivers the rest of this job's logs. A job that never began may have none.
    pub(crate) fn finish_logs(&mut self, cluster: &Cluster, job: &Submitted) -> Result<(), Signal> {
        self.follow_logs(cluster, job)?;
        let redirect = if self.job.appends_logs { ">>" } else { ">" };
        let script = format!(r#"mkdir -p -- "${{2%/*}}/" && cat -- "$1" {redirect}"$2""#);
        for (index, (source, kept)) in self.logs(cluster, job).into_iter().enumerate() {
            let recorded = job.records.end().map(|end| end.log_bytes[index]);
            let least = recorded.or(job.records.started.is_some().then_some(0));
            let exists = self.relay.finish(cluster, &source, least)?;
            if let Some(kept) = kept.filter(|path| exists && is_on_login_host(cluster, path)) {
                let copy =
                    Program::new("bash").args(["-c", &script, "copy"]).args([&source, &kept]);
                if let Err(error) =
                    unless_signalled(cluster.on_host(|host, call| host.run(&copy, call)))?
                {
                    self.relay.lose(error.in_full());
                }
            }
        }
        Ok(())
    }

    /// A job that passed must have written each file that is named, unless a log is kept there.
    pub(crate) fn fetch(&mut self, cluster: &Cluster) -> Result<(), Signal> {
        let is_owed = |path: &Path| self.outcome == Some(State::Ok) && !self.relay.is_kept_in(path);
        if let Err(error) = unless_signalled(self.transfer.fetch(cluster, self.folder, is_owed))? {
            self.relay.lose(error.in_full());
        }
        Ok(())
    }

    /// Each of the job's logs, and the path where the script wants it kept.
    fn logs(&self, cluster: &Cluster, job: &Submitted) -> Vec<(PathBuf, Option<PathBuf>)> {
        let expand = |pattern: Option<PathBuf>| {
            let (name, user, first_node) =
                (&*self.job.name, cluster.user.name(), job.nodes.first()?);
            let facts = PathFacts {
                id: job.id,
                task: None,
                name,
                user,
                first_node,
                restarts: job.restarts,
                sluid: None,
            };
            Some(values::log_path(&pattern?.to_string_lossy(), &facts).into())
        };
        let count = 1 + usize::from(self.job.kept_logs[1].is_some());
        let sources = self.attempts[job.number - 1].logs();
        sources.into_iter().zip(self.job.kept_logs.clone().map(expand)).take(count).collect()
    }
}

/// With a login host, an absolute path is that host's, and a relative one the runner's.
fn is_on_login_host(cluster: &Cluster, kept: &Path) -> bool {
    cluster.host().login().is_some() && kept.is_absolute()
}

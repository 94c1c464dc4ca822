//! The CI run and the commit that a record comes from.

use std::path::{Path, PathBuf};
use std::time::Duration;

use ci_guards_ci::Platform;
use ci_guards_core::{Halt, QueryError, files};
use ci_guards_git::Git;
use ci_guards_step::{Call, Step};
use serde::{Deserialize, Serialize};

const GIT_TIME: Duration = Duration::from_secs(30);

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub(super) struct Origin {
    /// A job that is run again keeps it.
    pub(super) run: Option<String>,
    pub(super) attempt: Option<u32>,
    /// The commit that was checked out.
    pub(super) commit: Option<String>,
    /// The one that the run was started for. A job without a checkout knows only this.
    pub(super) run_commit: Option<String>,
}

impl Origin {
    /// `run_id` is `--run-id`. It fails if git does and nothing else tells one run from another.
    pub(super) fn here(run_id: Option<&str>, step: &Step) -> Result<Self, Halt> {
        let run = Platform::detect().run();
        let mut origin = Self {
            run: run_id.map(str::to_owned).or(run.id),
            attempt: run.attempt,
            commit: None,
            run_commit: run.commit,
        };
        match checked_out(step) {
            Ok(commit) => origin.commit = commit,
            // In a container, git often refuses a checkout that another user owns.
            Err(Halt::Query(_)) if origin.run.is_some() || origin.run_commit.is_some() => {}
            Err(halt) => return Err(halt),
        }
        Ok(origin)
    }

    /// Why a merge with the origin `own` must refuse a record with this one.
    pub(super) fn objection(&self, own: &Self, is_in_ci: bool) -> Option<String> {
        let differs = |what: &str, theirs: &Option<String>, own: &Option<String>| {
            let (theirs, own) = theirs.as_ref().zip(own.as_ref()).filter(|(a, b)| a != b)?;
            Some(format!("comes from {what} {theirs}, and this is {what} {own}"))
        };
        let difference = differs("run", &self.run, &own.run)
            .or_else(|| differs("commit", &self.commit, &own.commit))
            .or_else(|| differs("commit", &self.run_commit, &own.run_commit));
        difference.or_else(|| match (&self.run, &own.run) {
            (Some(_), Some(_)) => None,
            (None, Some(run)) => Some(format!("names no run, and this is run {run}")),
            _ if !is_in_ci || self.shares_a_commit_with(own) => None,
            _ if self.commit.is_none() && self.run_commit.is_none() => {
                Some("names no commit, so it may be from an earlier run".to_owned())
            }
            _ => Some("may be from an earlier run, since this job cannot compare it".to_owned()),
        })
    }

    fn shares_a_commit_with(&self, other: &Self) -> bool {
        let mut own = self.commit.iter().chain(&self.run_commit);
        own.any(|own| other.commit.iter().chain(&other.run_commit).any(|other| own == other))
    }
}

/// The top of the git checkout that holds the working folder.
pub(super) fn checkout() -> Result<Option<PathBuf>, QueryError> {
    let here = files::real_path(Path::new("."))?.or_missing(Path::new("."))?;
    for folder in here.ancestors() {
        if files::link_metadata(&folder.join(".git"))?.is_found() {
            return Ok(Some(folder.to_owned()));
        }
    }
    Ok(None)
}

pub(super) fn git(step: &Step) -> Git<'_> {
    Git::new(Call::within(step, GIT_TIME))
}

fn checked_out(step: &Step) -> Result<Option<String>, Halt> {
    match checkout()? {
        Some(_) => Ok(git(step).commit("HEAD")?.found()),
        None => Ok(None),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The run, the commit and the run's commit, with `-` for none.
    fn origin(text: &str) -> Origin {
        let mut parts = text.chars().map(|part| (part != '-').then(|| part.to_string()));
        let [run, commit, run_commit] = [(); 3].map(|()| parts.next().unwrap());
        Origin { run, attempt: None, commit, run_commit }
    }

    #[test]
    fn in_ci_a_record_must_be_shown_to_be_of_this_run_or_commit() {
        let table = [
            // The shard checked out the pull request's head, and the merge nothing.
            ("7ab", "7-b", true, ""),
            ("7--", "7aa", true, ""),
            ("6aa", "7aa", true, "from run 6, and this is run 7"),
            ("7ab", "7bb", true, "from commit a, and this is commit b"),
            ("--a", "--b", true, "from commit a"),
            ("-a-", "7aa", true, "names no run"),
            ("-a-", "-a-", true, ""),
            ("-a-", "--a", true, ""),
            ("-a-", "--b", true, "may be from an earlier run"),
            ("---", "-a-", true, "names no commit"),
            ("-a-", "---", true, "cannot compare it"),
            ("---", "-a-", false, ""),
            ("7aa", "---", false, ""),
            ("7aa", "-b-", false, "from commit a"),
        ];
        for (record, own, is_in_ci, words) in table {
            let said = origin(record).objection(&origin(own), is_in_ci).unwrap_or_default();
            let is_right = said.contains(words) && said.is_empty() == words.is_empty();
            assert!(is_right, "{record} {own}: {said}");
        }
    }
}

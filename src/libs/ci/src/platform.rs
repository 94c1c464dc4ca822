//! Where a guard runs.

use std::ops::Deref;

use crate::azure::Azure;
use crate::buildkite::Buildkite;
use crate::github::GitHub;
use crate::gitlab::GitLab;
use crate::job::{Repository, Stamp};
use crate::system::System;
use crate::unknown::{self, Local, Unknown};

/// Where a guard runs. It answers every question of [`System`].
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Platform {
    /// GitHub Actions.
    GitHub,
    /// Azure Pipelines.
    Azure,
    /// GitLab CI.
    GitLab,
    /// Buildkite.
    Buildkite,
    /// A CI system that the guards cannot read. It is no laptop: nothing is known of its job.
    Unknown,
    /// No CI system.
    Local,
}

impl Deref for Platform {
    type Target = dyn System;

    fn deref(&self) -> &Self::Target {
        match self {
            Self::GitHub => &GitHub,
            Self::Azure => &Azure,
            Self::GitLab => &GitLab,
            Self::Buildkite => &Buildkite,
            Self::Unknown => &Unknown,
            Self::Local => &Local,
        }
    }
}

impl Platform {
    /// The systems that the guards can read.
    pub const KNOWN: [Self; 4] = [Self::GitHub, Self::Azure, Self::GitLab, Self::Buildkite];

    /// The platform that this process runs on.
    pub fn detect() -> Self {
        let other = if unknown::is_marked() { Self::Unknown } else { Self::Local };
        Self::KNOWN.into_iter().find(|known| known.variables().mark.is_true()).unwrap_or(other)
    }

    /// The known system with this name.
    pub fn named(name: &str) -> Option<Self> {
        Self::KNOWN.into_iter().find(|known| known.name() == name)
    }

    /// Whether it is one of [`Self::KNOWN`], which read a step's log for commands.
    pub fn is_known(self) -> bool {
        Self::KNOWN.contains(&self)
    }

    /// The first answer that any known system's variables give.
    pub fn any<T>(ask: impl Fn(Self) -> Option<T>) -> Option<T> {
        Self::KNOWN.into_iter().find_map(ask)
    }

    /// The system whose variables name a repository. An error says which to set.
    pub fn of_repository() -> Result<(Self, Repository), String> {
        Self::any(|known| Some((known, known.repository()?)))
            .ok_or_else(Self::how_to_name_repository)
    }

    /// What to set where no CI system names the repository.
    pub fn how_to_name_repository() -> String {
        format!("set {}", Self::KNOWN.map(|known| known.repository_variables()).join(", or "))
    }

    /// The system whose runner started a process with this environment, and its stamp.
    pub fn of_environment(value: impl Fn(&str) -> Option<String>) -> Option<(Self, Stamp)> {
        Self::any(|known| Some((known, known.stamp_in(&value)?)))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_stamp_needs_both_names_of_a_runner() {
        let read = |environ: &str| {
            Platform::of_environment(|name| {
                let mut pairs = environ.split(';').filter_map(|pair| pair.split_once('='));
                pairs.find(|(own, _)| *own == name).map(|(_, value)| value.to_owned())
            })
        };
        assert_eq!(read("RUNNER_NAME=a;RUNNER_TRACKING_ID=1;XRUNNER_TEMP=/t;AGENT_ID=1"), None);
        assert_eq!(read("RUNNER_NAME=a;RUNNER_TEMP=/t").unwrap().1.id, None);
        let (platform, stamp) =
            read("AGENT_ID=1;AGENT_HOMEDIRECTORY=/a;VSTS_PROCESS_LOOKUP_ID=v;BUILD_BUILDID=7")
                .unwrap();
        assert_eq!(
            (platform, stamp.id.as_deref(), &*stamp.title),
            (Platform::Azure, Some("v"), "run 7")
        );
    }
}

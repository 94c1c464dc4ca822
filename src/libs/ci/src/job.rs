//! The facts that both systems give, each under its own names.

use std::path::PathBuf;

use crate::{Variable, azure, github};

/// When a job ends, its runner ends the processes on its host that carry one of these.
pub const TRACKERS: [Variable; 2] = [github::TRACKING_ID, azure::TRACKING_ID];

/// A CI system.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum System {
    /// GitHub Actions.
    GitHub,
    /// Azure Pipelines.
    Azure,
}

impl System {
    /// The system whose step this process runs in.
    pub fn detect() -> Option<Self> {
        let marks = [(Self::GitHub, github::ACTIONS), (Self::Azure, azure::TF_BUILD)];
        marks.into_iter().find_map(|(system, mark)| mark.is_true().then_some(system))
    }
}

/// The repository that the variables name. They may have been set by hand, outside any job.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Repository {
    /// The CI system whose variables name it.
    pub system: System,
    /// GitHub's address, or the Azure organization's, without a closing slash.
    pub server: String,
    /// Azure's project.
    pub project: Option<String>,
    /// Only on Azure can it be missing.
    pub name: Option<String>,
}

impl Repository {
    /// `None` if neither system's variables are set.
    pub fn here() -> Option<Self> {
        let (system, server, project, name) = match github::REPOSITORY.text() {
            Some(name) => {
                let server = github::SERVER_URL.text();
                (System::GitHub, server.unwrap_or("https://github.com".into()), None, Some(name))
            }
            None => (
                System::Azure,
                azure::COLLECTION_URI.text()?,
                Some(azure::PROJECT.text()?),
                azure::REPOSITORY.text(),
            ),
        };
        Some(Self { system, server: server.trim_end_matches('/').to_owned(), project, name })
    }
}

/// The variables that tell one job of a system from another.
#[derive(Debug, Clone, Copy)]
pub struct Job {
    /// The run's id.
    pub run: Variable,
    /// The attempt's number.
    pub attempt: Variable,
    /// The job's key or id.
    pub job: Variable,
    /// The runner's or agent's name.
    pub runner: Variable,
}

impl Job {
    /// Those of `system`.
    pub const fn on(system: System) -> Self {
        match system {
            System::GitHub => Self {
                run: github::RUN_ID,
                attempt: github::RUN_ATTEMPT,
                job: github::JOB,
                runner: github::RUNNER_NAME,
            },
            System::Azure => Self {
                run: azure::BUILD_ID,
                attempt: azure::JOB_ATTEMPT,
                job: azure::JOB_ID,
                runner: azure::AGENT_NAME,
            },
        }
    }
}

/// The folder that lasts as long as this job. `None` outside a job.
pub fn temp_folder() -> Option<PathBuf> {
    github::RUNNER_TEMP.path().or_else(|| azure::AGENT_TEMP.path())
}

/// Whether this run was started with debug logging.
pub fn is_debugging() -> bool {
    github::DEBUG.is_true() || azure::DEBUG.is_true()
}

//! What a CI system says of a job, in terms that are the same on all of them.

use crate::variable::Setting;

/// What tells one job from another. A part is `None` if its variable is not set.
#[derive(Debug, Clone, Default, PartialEq, Eq, Hash)]
pub struct Job {
    /// The run's id, which all of its attempts share.
    pub run: Option<String>,
    /// A number that rises with each attempt.
    pub attempt: Option<String>,
    /// The job's key or id. The legs of a GitHub matrix share it.
    pub job: Option<String>,
    /// The runner's name.
    pub runner: Option<String>,
    /// Unique to the job. The runner ends the processes that carry it when the job ends.
    pub tracking_id: Option<String>,
}

/// The run that a job belongs to. A part is `None` if the system does not tell it.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Run {
    /// The same in all of its jobs, and in those that are run again.
    pub id: Option<String>,
    /// It rises each time that the job is run again.
    pub attempt: Option<u32>,
    /// The commit that the run was started for. A job may check out another.
    pub commit: Option<String>,
}

/// What a runner puts into the environment of each process of a job.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Stamp {
    /// The name of the runner's CI system.
    pub system: &'static str,
    /// The values that tell one runner from another. Runners in containers share their paths.
    pub runner: [Option<String>; 3],
    /// The job's tracking id. Users blank it to keep a daemon alive.
    pub id: Option<String>,
    /// The job, for people.
    pub title: String,
}

/// The repository that the variables name. They may have been set by hand, outside any job.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Repository {
    /// The server's address, or the Azure organization's, without a closing slash.
    pub server: String,
    /// Azure's project, or Buildkite's organization.
    pub project: Option<String>,
    /// On Buildkite, the pipeline's. It can be missing only where there is a project.
    pub name: Option<String>,
}

/// The REST API that knows the system's runs.
pub struct Api {
    /// Its address.
    pub root: Setting,
    /// `None` if the job was given no token.
    pub token: Option<Token>,
}

/// A token for a system's API.
pub struct Token {
    /// The token.
    pub secret: Setting,
    /// It is a user's own, and is sent as a password. A job's is a bearer token.
    pub is_personal: bool,
}

/// The proxy that a runner was set up with, where it does not use the usual variables.
pub struct Proxy {
    /// Its address.
    pub url: Setting,
    /// The user's name and password.
    pub login: Option<(String, String)>,
    /// A JSON list of patterns for the addresses that take no proxy.
    pub bypass: Option<Setting>,
}

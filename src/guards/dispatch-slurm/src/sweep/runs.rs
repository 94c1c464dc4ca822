//! Asks the CI system whether a run has finished.

use std::path::Path;

use ci_guards_ci::{Platform, unexpanded};
use ci_guards_core::{Fault, Halt, text};
use ci_guards_http::{Client, Request, Token, Url, ci_runs};
use ci_guards_slurm::Owner;
use ci_guards_step::Wait;
use serde::Deserialize;
use serde::de::DeserializeOwned;

#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Run {
    pub(super) id: u64,
    pub(super) attempt: Option<u64>,
    /// Azure counts attempts for each job.
    pub(super) job: String,
}

pub(super) struct Runs {
    system: Platform,
    server: String,
    repository: String,
    /// The address below which each run is.
    url: Url,
    token: Option<Token>,
    client: Client,
}

#[derive(Deserialize)]
struct Status {
    id: u64,
    status: String,
    run_attempt: Option<u64>,
}

/// Buildkite's.
#[derive(Deserialize)]
struct Build {
    number: u64,
    state: String,
    blocked: Option<bool>,
    finished_at: Option<String>,
}

#[derive(Deserialize)]
struct Timeline {
    records: Vec<Record>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Record {
    id: String,
    state: Option<String>,
    attempt: Option<u64>,
    previous_attempts: Option<Vec<PreviousAttempt>>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct PreviousAttempt {
    record_id: Option<String>,
}

impl Record {
    /// Whether this record shows that the attempt `own` of `job` is over. A retried job has a new
    /// record, which names the old one.
    fn ends(&self, job: &str, own: u64) -> bool {
        if self.id.eq_ignore_ascii_case(job) {
            let is_completed = self.state.as_deref() == Some("completed");
            return self.attempt > Some(own) || self.attempt == Some(own) && is_completed;
        }
        let mut earlier =
            self.previous_attempts.iter().flatten().filter_map(|old| old.record_id.as_ref());
        earlier.any(|id| id.eq_ignore_ascii_case(job))
    }
}

impl Runs {
    pub(super) fn of_this_repository(ca_file: Option<&Path>) -> Result<Self, String> {
        let how = Platform::how_to_name_repository();
        let unknown = format!("sweep needs to know its repository: outside CI, {how}");
        let (system, here) = Platform::of_repository().map_err(|_| &unknown)?;
        let (server, repository) = Owner::place(&here);
        // With a wrong name no job is this repository's, which would read as "no orphan".
        let (name, api) = here.name.zip(system.api()).ok_or(&unknown)?;
        if let Some(macro_name) =
            [&name, &server].into_iter().chain(&here.project).find_map(|text| unexpanded(text))
        {
            return Err(format!("{unknown}; {macro_name} was not expanded"));
        }
        let (url, token) = ci_runs(system, api, here.project, &name)?;
        let client = Client::new(ca_file)?;
        Ok(Self { system, server, repository, token, url, client })
    }

    /// Nothing for another repository's job.
    pub(super) fn run_of(&self, owner: &Owner) -> Option<Run> {
        let is_ours = (owner.system, &owner.server, &owner.repository)
            == (self.system, &self.server, &self.repository);
        let job = if self.system == Platform::Azure { owner.job.clone() } else { String::new() };
        // The others are asked only about the whole run.
        let counts_attempts = matches!(self.system, Platform::GitHub | Platform::Azure);
        Some(Run {
            id: text::number(&owner.run).filter(|_| is_ours)?,
            attempt: text::number(&owner.attempt).filter(|_| counts_attempts),
            job,
        })
    }

    pub(super) fn has_finished(&self, run: &Run, wait: &mut Wait) -> Result<bool, Halt> {
        let url = self.url.clone().segment(run.id);
        if self.system == Platform::Buildkite {
            let Build { number, state, blocked, finished_at } = self.get(url, wait)?;
            let is_over = ["passed", "failed", "canceled", "skipped", "not_run"].contains(&&*state);
            return Ok(number == run.id
                && is_over
                && finished_at.is_some()
                && blocked != Some(true));
        }
        let Status { id, status, run_attempt } = self.get(url.clone(), wait)?;
        let ends: &[&str] = match self.system {
            Platform::GitLab => &["success", "failed", "canceled", "skipped"],
            _ => &["completed"],
        };
        let is_completed = id == run.id && ends.contains(&&*status);
        Ok(match (self.system, run.attempt, run_attempt) {
            // A reply about an earlier attempt is out of date.
            (Platform::GitHub, Some(own), Some(latest)) => {
                id == run.id && latest > own || is_completed && latest == own
            }
            (Platform::Azure, Some(own), _) if !is_completed => {
                let records = self.get::<Timeline>(url.segment("timeline"), wait)?.records;
                records.iter().any(|record| record.ends(&run.job, own))
            }
            _ => is_completed,
        })
    }

    fn get<T: DeserializeOwned>(&self, url: Url, wait: &mut Wait) -> Result<T, Halt> {
        let request = match self.system {
            Platform::Azure => Request::get(url.query("api-version", "6.0"))
                .header("Accept", "application/json")
                .header("X-TFS-FedAuthRedirect", "Suppress"),
            Platform::GitHub => Request::get(url).header("Accept", "application/vnd.github+json"),
            _ => Request::get(url).header("Accept", "application/json"),
        };
        self.client.ask(&request.token(self.token.as_ref()), wait, |reply| match reply.status() {
            200 => serde_json::from_slice(reply.body())
                .map_err(|error| reply.error(Fault::Unreadable(error.to_string()))),
            // Azure has not made the timeline yet.
            204 => Err(reply.error(Fault::Status(204))),
            status => Err(reply.error(Fault::Refused(format!(
                "HTTP {status}, which can also mean that the token may not read the run"
            )))),
        })
    }
}

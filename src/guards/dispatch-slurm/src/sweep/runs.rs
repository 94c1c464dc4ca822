//! Asks GitHub or Azure whether a run has finished.

use std::path::Path;

use ci_guards_http::{Client, Request, Token, Url};
use ci_guards_slurm::{Owner, System};
use ci_guards_step::{Fault, Halt, Wait, text};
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
    system: System,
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

#[derive(Deserialize)]
struct Timeline {
    records: Vec<Record>,
}

#[derive(Deserialize)]
struct Record {
    id: String,
    state: Option<String>,
    attempt: Option<u64>,
}

/// Another server's token must not go to github.com.
fn github_api(server: &str) -> String {
    if server == "https://github.com" {
        "https://api.github.com".to_owned()
    } else {
        format!("{server}/api/v3")
    }
}

impl Runs {
    pub(super) fn of_this_repository(ca_file: Option<&Path>) -> Result<Self, String> {
        let (system, server, repository) = System::here()
            .ok_or("sweep needs to know its repository: outside CI, set GITHUB_REPOSITORY, or SYSTEM_COLLECTIONURI, SYSTEM_TEAMPROJECT and BUILD_REPOSITORY_NAME")?;
        let get = |name: &str| text::variable(name).unwrap_or_default();
        let address = |name: &str, default: &str| {
            text::variable(name)
                .as_deref()
                .unwrap_or(default)
                .parse::<Url>()
                .map_err(|problem| format!("{name}: {problem}"))
        };
        let url = match system {
            System::GitHub => address("GITHUB_API_URL", &github_api(&server))?
                .segment("repos")
                .join(&get("GITHUB_REPOSITORY"))
                .join("actions/runs"),
            System::Azure => address("SYSTEM_COLLECTIONURI", "")?
                .segment(get("SYSTEM_TEAMPROJECT"))
                .join("_apis/build/builds"),
        };
        let names = if system == System::GitHub {
            ["GITHUB_TOKEN", "GH_TOKEN"]
        } else {
            ["AZURE_DEVOPS_EXT_PAT", "SYSTEM_ACCESSTOKEN"]
        };
        let token = names.into_iter().find_map(|name| {
            let sign = if name.ends_with("_PAT") { Token::password } else { Token::bearer };
            Some(sign(&url, &text::variable(name)?).map_err(|problem| format!("{name}: {problem}")))
        });
        Ok(Self {
            system,
            server,
            repository,
            token: token.transpose()?,
            url,
            client: Client::new(ca_file)?,
        })
    }

    /// Nothing for another repository's job.
    pub(super) fn run_of(&self, owner: &Owner) -> Option<Run> {
        let is_ours = (owner.system, &owner.server, &owner.repository)
            == (self.system, &self.server, &self.repository);
        let job = if self.system == System::Azure { owner.job.clone() } else { String::new() };
        Some(Run {
            id: text::number(&owner.run).filter(|_| is_ours)?,
            attempt: text::number(&owner.attempt),
            job,
        })
    }

    pub(super) fn has_finished(&self, run: &Run, wait: &mut Wait) -> Result<bool, Halt> {
        let url = self.url.clone().segment(run.id);
        let Status { id, status, run_attempt } = self.get(url.clone(), wait)?;
        let is_completed = id == run.id && status == "completed";
        Ok(match (self.system, run.attempt, run_attempt) {
            // A reply about an earlier attempt is out of date.
            (System::GitHub, Some(own), Some(latest)) => {
                id == run.id && latest > own || is_completed && latest == own
            }
            (System::Azure, Some(own), _) if !is_completed => {
                let is_over = |record: &Record| {
                    record.attempt > Some(own)
                        || record.attempt == Some(own)
                            && record.state.as_deref() == Some("completed")
                };
                let records = self.get::<Timeline>(url.segment("timeline"), wait)?.records;
                records
                    .iter()
                    .any(|record| record.id.eq_ignore_ascii_case(&run.job) && is_over(record))
            }
            _ => is_completed,
        })
    }

    fn get<T: DeserializeOwned>(&self, url: Url, wait: &mut Wait) -> Result<T, Halt> {
        let request = match self.system {
            System::GitHub => Request::get(url).header("Accept", "application/vnd.github+json"),
            System::Azure => Request::get(url.query("api-version", "6.0"))
                .header("Accept", "application/json")
                .header("X-TFS-FedAuthRedirect", "Suppress"),
        };
        self.client.ask(&request.token(self.token.as_ref()), wait, |reply| match reply.status() {
            200 => serde_json::from_slice(reply.body())
                .map_err(|error| reply.error(Fault::Unreadable(error.to_string()))),
            status => Err(reply.error(Fault::Refused(format!(
                "HTTP {status}, which a token that may not read the run gets too"
            )))),
        })
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn each_github_server_has_its_own_api() {
        assert_eq!(super::github_api("https://github.com"), "https://api.github.com");
        assert_eq!(super::github_api("https://ghe.test"), "https://ghe.test/api/v3");
    }
}

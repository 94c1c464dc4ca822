//! The CI job that a Slurm job belongs to, as its name and comment record it. Jobs outlive an
//! upgrade, so both forms must stay readable.

use std::collections::BTreeMap;

use ci_guards_step::text;
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, percent_decode_str, utf8_percent_encode};

use crate::Job;

const PREFIX: &str = "ci-guards:1;";
const VALUE: &AsciiSet =
    &NON_ALPHANUMERIC.remove(b'-').remove(b'.').remove(b'_').remove(b'/').remove(b':');
const KEYS: [&str; 6] = ["server", "repository", "run", "attempt", "job", "runner"];

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum System {
    GitHub,
    Azure,
}

#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct Owner {
    pub system: System,
    pub server: String,
    /// On Azure, `PROJECT/REPOSITORY`.
    pub repository: String,
    pub run: String,
    pub attempt: String,
    pub job: String,
    /// GitHub's matrix legs share a job's name, but no runner serves two at once.
    pub runner: String,
}

impl System {
    fn name(self) -> &'static str {
        if self == Self::GitHub { "github" } else { "azure" }
    }

    /// The system that this process runs under, with its server and repository.
    pub fn here() -> Option<(Self, String, String)> {
        let get = text::variable;
        let (system, server, repository) =
            match (get("GITHUB_REPOSITORY"), get("SYSTEM_COLLECTIONURI")) {
                (Some(repository), _) => (
                    Self::GitHub,
                    get("GITHUB_SERVER_URL").unwrap_or_else(|| "https://github.com".to_owned()),
                    repository,
                ),
                (None, Some(server)) => (
                    Self::Azure,
                    server,
                    format!(
                        "{}/{}",
                        get("SYSTEM_TEAMPROJECT")?,
                        get("BUILD_REPOSITORY_NAME").unwrap_or_default()
                    ),
                ),
                (None, None) => return None,
            };
        Some((system, server.trim_end_matches('/').to_lowercase(), repository.to_lowercase()))
    }
}

impl Owner {
    pub fn of_this_job() -> Result<Self, String> {
        let (system, server, repository) = System::here().ok_or("this is no GitHub or Azure job: neither GITHUB_REPOSITORY nor SYSTEM_COLLECTIONURI is set")?;
        let names = match system {
            System::GitHub => ["GITHUB_RUN_ID", "GITHUB_RUN_ATTEMPT", "GITHUB_JOB", "RUNNER_NAME"],
            System::Azure => ["BUILD_BUILDID", "SYSTEM_JOBATTEMPT", "SYSTEM_JOBID", "AGENT_NAME"],
        };
        // A comment holds 1,024 bytes.
        let [run, attempt, job, runner] =
            names.map(|name| text::variable(name).map(|value| text::excerpt(&value, 64)));
        let run = run.ok_or(format!("{} is not set", names[0]))?;
        let [attempt, job, runner] = [attempt, job, runner].map(Option::unwrap_or_default);
        Ok(Self { system, server, repository, run, attempt, job, runner })
    }

    fn fields(&self) -> String {
        let values =
            [&self.server, &self.repository, &self.run, &self.attempt, &self.job, &self.runner];
        let pairs = KEYS
            .iter()
            .zip(values)
            .map(|(key, value)| format!(";{key}={}", utf8_percent_encode(value, VALUE)));
        format!("system={}{}", self.system.name(), pairs.collect::<String>())
    }

    /// The run, and an FNV-1a hash of all fields.
    fn mark(&self) -> String {
        let hash = self.fields().bytes().fold(0xcbf2_9ce4_8422_2325_u64, |hash, byte| {
            (hash ^ u64::from(byte)).wrapping_mul(0x100_0000_01b3)
        });
        format!(".{}.{:012x}.", utf8_percent_encode(&self.run, VALUE), hash >> 16)
    }

    /// Either is enough: a job can be renamed, and a site's plugin can rewrite comments.
    pub fn owns(&self, job: &Job) -> bool {
        job.name.contains(&self.mark())
            || Tag::of(job).is_some_and(|tag| tag.owner.as_ref() == Some(self))
    }
}

/// What dispatch-slurm writes on a job.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct Tag {
    /// Unique to one submit.
    pub token: String,
    /// `None` outside CI.
    pub owner: Option<Owner>,
    /// The reservation in whose place the job uses the open partition.
    pub borrowed_for: Option<String>,
}

impl Tag {
    pub fn new(token: String, owner: Option<Owner>, borrowed_for: Option<String>) -> Self {
        Self { token, owner, borrowed_for }
    }

    pub fn job_name(&self, name: &str) -> String {
        format!(
            "{name}{}{}",
            self.owner.as_ref().map_or_else(|| ".".to_owned(), Owner::mark),
            self.token
        )
    }

    pub fn comment(&self) -> String {
        let borrowed = self
            .borrowed_for
            .iter()
            .map(|name| format!(";borrowed={}", utf8_percent_encode(name, VALUE)));
        let owner = self.owner.iter().map(|owner| format!(";{}", owner.fields()));
        format!("{PREFIX}token={}{}", self.token, borrowed.chain(owner).collect::<String>())
    }

    pub fn of(job: &Job) -> Option<Self> {
        let pairs = job
            .comment
            .split_once(PREFIX)?
            .1
            .split_whitespace()
            .next()?
            .split(';')
            .filter_map(|pair| pair.split_once('='));
        let mut fields: BTreeMap<_, _> = pairs
            .map(|(key, value)| (key, percent_decode_str(value).decode_utf8_lossy().into_owned()))
            .collect();
        let system = fields.remove("system").and_then(|name| {
            [System::GitHub, System::Azure].into_iter().find(|s| s.name() == name)
        });
        let owner = match (system, KEYS.map(|key| fields.remove(key))) {
            (
                Some(system),
                [Some(server), Some(repository), Some(run), Some(attempt), Some(job), Some(runner)],
            ) => Some(Owner { system, server, repository, run, attempt, job, runner }),
            _ => None,
        };
        Some(Self {
            token: fields.remove("token")?,
            owner,
            borrowed_for: fields.remove("borrowed"),
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_released_forms_stay_as_they_are() {
        let comment = "ci-guards:1;token=ab-1;borrowed=ci;system=github;server=https://github.com;repository=o/r;run=7;attempt=2;job=gpu;runner=box%3B%20%C3%A9";
        let job = Job { comment: comment.to_owned(), ..Job::new(1, "renamed", "RUNNING") };
        let tag = Tag::of(&job).unwrap();
        let owner = tag.owner.clone().unwrap();
        assert_eq!((tag.comment().as_str(), owner.runner.as_str()), (comment, "box; é"));
        assert_eq!(tag.job_name("e2e"), "e2e.7.12e3829985bb.ab-1");
        assert!(owner.owns(&job) && owner.owns(&Job::new(1, &tag.job_name("e2e"), "RUNNING")));
        assert!(
            !Owner { runner: "box".to_owned(), ..owner }
                .owns(&Job { name: tag.job_name("e2e"), ..job })
        );
    }
}

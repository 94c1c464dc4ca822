//! GitHub and Buildkite tell a job only its own start. Their APIs know that of the whole run.

use std::time::{Duration, SystemTime};

use ci_guards_ci::Platform;
use ci_guards_core::{Fault, Halt, QueryError};
use ci_guards_http::{Client, Request, ci_runs};
use ci_guards_step::Wait;
use serde::Deserialize;

use crate::args::Scope;
use crate::time;

/// GitHub repeats a run for 30 days, and ends an attempt after 35.
const LONGEST_GITHUB_RUN: Duration = Duration::from_secs(65 * 86_400);

/// What is known of the jobs before this one.
pub(crate) enum EarlierJobs {
    /// The run's start in the variables covers them, or the user's `--min-age` does.
    Covered,
    Since(SystemTime),
    /// They are no older than `longest`.
    Unknown {
        error: QueryError,
        longest: Duration,
    },
}

#[derive(Deserialize)]
struct Run {
    /// That of the first attempt, whose VMs a re-run of only some jobs still uses.
    created_at: String,
}

impl EarlierJobs {
    pub(crate) fn read(scope: &Scope, wait: &Wait) -> Result<Self, Halt> {
        let platform = Platform::detect();
        let (longest, token) = match platform {
            Platform::GitHub => (LONGEST_GITHUB_RUN, "GITHUB_TOKEN with `actions: read`"),
            Platform::Buildkite => (Duration::MAX, "BUILDKITE_API_TOKEN with `read_builds`"),
            _ => return Ok(Self::Covered),
        };
        let error = match ask(platform, scope, &mut wait.clone().tries(3)) {
            Ok(start) => return Ok(Self::Since(start)),
            Err(halt) => halt.into_failure()?,
        };
        if scope.min_age.is_some() {
            let assumed = "only --min-age protects the VMs of its earlier jobs";
            wait.step().degrade("when this CI run began", &error, assumed);
            return Ok(Self::Covered);
        }
        let why = format!(
            "without it, an earlier job's VM looks forgotten. Set {token}, or a --min-age above the longest run"
        );
        let error =
            QueryError::new("the start of this CI run", Fault::Withheld(why), error.in_full());
        Ok(Self::Unknown { error, longest })
    }

    /// Whether one of them may have made a resource of this age.
    pub(crate) fn may_own(
        &self,
        created: Option<SystemTime>,
        age: Duration,
    ) -> Result<bool, QueryError> {
        match self {
            Self::Since(start) => Ok(created >= Some(*start)),
            Self::Unknown { error, longest } if age < *longest => Err(error.clone()),
            _ => Ok(false),
        }
    }
}

fn ask(platform: Platform, scope: &Scope, wait: &mut Wait) -> Result<SystemTime, Halt> {
    let unnamed = || Halt::Usage("the variables do not name the run".to_owned());
    let (repository, api) = platform.repository().zip(platform.api()).ok_or_else(unnamed)?;
    let (name, id) =
        (repository.name.ok_or_else(unnamed)?, platform.run_id().map_err(Halt::Usage)?);
    let (runs, token) = ci_runs(platform, api, repository.project, &name).map_err(Halt::Usage)?;
    let token = token.ok_or_else(|| Halt::Usage("this step has no token".to_owned()))?;
    let request = Request::get(runs.segment(id)).header("Accept", "application/json");
    let client = Client::new(scope.ca_file.as_deref()).map_err(Halt::Usage)?;
    client.ask(&request.token(Some(&token)), wait, |reply| {
        if reply.status() != 200 {
            return Err(reply.error(Fault::Refused(format!("HTTP {}", reply.status()))));
        }
        let unreadable = |why: String| reply.error(Fault::Unreadable(why));
        let run: Run =
            serde_json::from_slice(reply.body()).map_err(|error| unreadable(error.to_string()))?;
        time::parse(&run.created_at).map_err(|error| unreadable(error.to_string()))
    })
}

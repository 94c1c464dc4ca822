//! The two platforms that tell little: a CI system whose events the guards cannot read, and none.

use ci_guards_core::{QueryError, text};

use crate::event::{Event, EventKind};
use crate::job::Run;
use crate::system::System;
use crate::variable::Variable;

/// Most systems set `CI`. These are for those that do not, or that a step's `env -u CI` hides.
const MARKS: [&str; 20] = [
    "CI",
    "CONTINUOUS_INTEGRATION",
    "APPVEYOR",
    "BITBUCKET_BUILD_NUMBER",
    "BUILDER_OUTPUT",
    "BUILD_NUMBER",
    "CIRCLECI",
    "CIRRUS_CI",
    "CI_JOB_ID",
    "CODEBUILD_BUILD_ID",
    "DRONE",
    "GO_PIPELINE_NAME",
    "HUDSON_URL",
    "JENKINS_HOME",
    "JENKINS_URL",
    "PROW_JOB_ID",
    "SEMAPHORE",
    "TEAMCITY_VERSION",
    "TRAVIS",
    "bamboo_buildKey",
];

/// Each system's variables for the id that a run's jobs share, the attempt and the commit.
const RUNS: [[&str; 3]; 9] = [
    ["CI_PIPELINE_ID", "", "CI_COMMIT_SHA"],
    ["CIRCLE_WORKFLOW_WORKSPACE_ID", "", "CIRCLE_SHA1"],
    ["BITBUCKET_BUILD_NUMBER", "BITBUCKET_STEP_RUN_NUMBER", "BITBUCKET_COMMIT"],
    ["TRAVIS_BUILD_ID", "", "TRAVIS_COMMIT"],
    ["APPVEYOR_BUILD_ID", "", "APPVEYOR_REPO_COMMIT"],
    ["CIRRUS_BUILD_ID", "", "CIRRUS_CHANGE_IN_REPO"],
    ["DRONE_BUILD_NUMBER", "", "DRONE_COMMIT_SHA"],
    ["SEMAPHORE_WORKFLOW_ID", "", "SEMAPHORE_GIT_SHA"],
    ["BUILD_TAG", "", "GIT_COMMIT"],
];

pub(crate) fn is_marked() -> bool {
    let is_off = |value: &str| ["0", "false", "no", "off"].contains(&&*value.to_lowercase());
    MARKS.into_iter().filter_map(text::variable).any(|value| !is_off(&value))
}

pub(crate) struct Unknown;

impl System for Unknown {
    fn name(&self) -> &'static str {
        "unknown"
    }

    fn run(&self) -> Run {
        let of_system = |names: [&'static str; 3]| {
            let [id, attempt, commit] = names.map(Variable);
            let commit = commit.text().filter(|commit| text::is_commit_id(commit));
            Run { id: id.text(), attempt: attempt.number(), commit }
        };
        RUNS.into_iter().map(of_system).find(|run| *run != Run::default()).unwrap_or_default()
    }

    fn event(&self) -> Result<Event, QueryError> {
        Ok(Event::unknown("this CI system is not one whose events can be read"))
    }
}

pub(crate) struct Local;

impl System for Local {
    fn name(&self) -> &'static str {
        "none"
    }

    fn shard(&self) -> Result<(usize, usize), String> {
        Ok((1, 1))
    }

    /// The work tree stands for the pull request that it would become.
    fn event(&self) -> Result<Event, QueryError> {
        Ok(Event { is_local: true, ..Event::new(EventKind::PullRequest) })
    }
}

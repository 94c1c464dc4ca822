//! The two platforms that tell nothing: a CI system that the guards cannot read, and none at all.

use ci_guards_core::{QueryError, text};

use crate::event::{Base, Event, EventKind};
use crate::system::System;

/// Most systems set `CI`. These are for those that do not, or that a step's `env -u CI` hides.
const MARKS: [&str; 22] = [
    "CI",
    "CONTINUOUS_INTEGRATION",
    "APPVEYOR",
    "BITBUCKET_BUILD_NUMBER",
    "BUILDER_OUTPUT",
    "BUILDKITE",
    "BUILD_NUMBER",
    "CIRCLECI",
    "CIRRUS_CI",
    "CI_JOB_ID",
    "CODEBUILD_BUILD_ID",
    "DRONE",
    "GITLAB_CI",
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

pub(crate) fn is_marked() -> bool {
    let is_off = |value: &str| ["0", "false", "no", "off"].contains(&&*value.to_lowercase());
    MARKS.into_iter().filter_map(text::variable).any(|value| !is_off(&value))
}

pub(crate) struct Unknown;

impl System for Unknown {
    fn name(&self) -> &'static str {
        "unknown"
    }

    fn event(&self) -> Result<Event, QueryError> {
        Ok(Event {
            draft: None,
            fork: None,
            labels: None,
            base: Base::Unknown("this CI system is not one whose events can be read"),
            ..Event::new(EventKind::Unknown)
        })
    }
}

pub(crate) struct Local;

impl System for Local {
    fn name(&self) -> &'static str {
        "none"
    }

    /// The work tree stands for the pull request that it would become.
    fn event(&self) -> Result<Event, QueryError> {
        Ok(Event { is_local: true, ..Event::new(EventKind::PullRequest) })
    }
}

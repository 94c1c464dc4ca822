//! Which commit a build runs, and whether it comes from a fork.

use ci_guards_core::{Halt, text};
use serde_json::Value;

use crate::api::Api;
use crate::model::Build;

#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) struct Source {
    pub(crate) pull_request: Option<u64>,
    /// Also true if the build does not say where its code comes from.
    pub(crate) is_fork: bool,
    /// Each commit that the build gives as the reviewed one. There should be one.
    heads: Vec<String>,
}

/// Why a build is not released.
#[derive(Debug, PartialEq, Eq)]
pub(crate) struct Refusal {
    pub(crate) reason: &'static str,
    pub(crate) message: String,
}

impl Source {
    pub(crate) fn of(build: &Build) -> Self {
        let details = &build.details;
        #[expect(clippy::disallowed_methods, reason = "without them a pull request is refused")]
        let parameters = serde_json::from_str(&details.parameters).unwrap_or(Value::Null);
        let said = |trigger: &str, parameter: &str| -> Vec<String> {
            let lookups = [(&details.trigger_info, trigger), (&parameters, parameter)];
            let values = lookups.into_iter().filter_map(|(fields, name)| {
                fields
                    .as_object()?
                    .iter()
                    .find(|(key, _)| key.eq_ignore_ascii_case(name))?
                    .1
                    .as_str()
            });
            values.map(str::to_lowercase).filter(|value| !value.is_empty()).collect()
        };
        let branch =
            details.source_branch.strip_prefix("refs/pull/").and_then(|rest| rest.split_once('/'));
        let numbers = said("pr.number", "system.pullRequest.pullRequestNumber");
        let forks = said("pr.isFork", "system.pullRequest.isFork");
        let is_request = branch.is_some() || details.reason == "pullRequest" || !numbers.is_empty();

        let mut heads = said("pr.sourceSha", "system.pullRequest.sourceCommitId");
        // A pull request's own version is the merge commit, which nobody reviewed.
        if !is_request || branch.is_some_and(|(_, kind)| kind == "head") {
            heads = vec![details.source_version.to_lowercase()];
        }
        heads.retain(|head| !head.is_empty());
        heads.dedup();
        Self {
            pull_request: branch
                .map(|(number, _)| number)
                .or(numbers.first().map(String::as_str))
                .and_then(text::number),
            is_fork: is_request && forks.is_empty() || forks.iter().any(|said| said != "false"),
            heads,
        }
    }

    /// On Azure Repos, the head is also the merge commit's second parent.
    pub(crate) fn completed(mut self, api: &Api, build: &Build) -> Result<Self, Halt> {
        let (repository, merge) = (&build.details.repository, &build.details.source_version);
        if self.heads.is_empty()
            && repository["type"] == "TfsGit"
            && !merge.is_empty()
            && let Some(id) = repository["id"].as_str()
            && let [_, head] = &api.parents(id, merge)?[..]
        {
            self.heads.push(head.to_lowercase());
        }
        Ok(self)
    }

    pub(crate) fn head(&self) -> Option<&str> {
        if let [head] = &self.heads[..] { Some(head) } else { None }
    }

    pub(crate) fn check(&self, wanted: &str, build: &Build) -> Result<(), Refusal> {
        let (reason, message) = match self.head() {
            None if self.heads.is_empty() => {
                ("head-unknown", "does not say which commit it runs".to_owned())
            }
            None => ("head-unknown", format!("names two heads: {}", self.heads.join(" and "))),
            // A fork's author can craft two commits with the same short SHA.
            Some(head) if head.starts_with(wanted) && head != wanted && self.is_fork => {
                ("commit-required", "is from a fork, so --commit needs the whole SHA".to_owned())
            }
            Some(head) if head.starts_with(wanted) => return Ok(()),
            Some(head) if build.details.source_version.starts_with(wanted) => (
                "commit-mismatch",
                format!(
                    "has {wanted} as its merge commit, which nobody reviewed. Its head is {head}"
                ),
            ),
            Some(head) => ("commit-mismatch", format!("runs {head}, not {wanted}")),
        };
        Err(Refusal { reason, message: format!("build {} {message}", build.id) })
    }
}

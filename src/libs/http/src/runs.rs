//! Where a CI system's API keeps the runs of a repository.

use ci_guards_ci::{Api, Platform, Setting};

use crate::token::Token;
use crate::url::Url;

/// The address below which each run is, and the job's token for it. `project` is Azure's, or
/// Buildkite's organization.
pub fn ci_runs(
    system: Platform,
    api: Api,
    project: Option<String>,
    name: &str,
) -> Result<(Url, Option<Token>), String> {
    let root: Url = api.root.parse()?;
    let url = match (system, project) {
        (Platform::GitLab, _) => root.segment("projects").segment(name).segment("pipelines"),
        (Platform::Buildkite, Some(organization)) => {
            let pipelines = root.join("v2/organizations").segment(organization);
            pipelines.segment("pipelines").segment(name).segment("builds")
        }
        (_, None) => root.segment("repos").join(name).join("actions/runs"),
        (_, Some(project)) => root.segment(project).join("_apis/build/builds"),
    };
    let token = api.token.map(|token| {
        let sign = if token.is_personal { Token::password } else { Token::bearer };
        let Setting { name, value } = token.secret;
        sign(&url, &value).map_err(|problem| format!("{name}: {problem}"))
    });
    let token = token.transpose()?;
    Ok((url, token))
}

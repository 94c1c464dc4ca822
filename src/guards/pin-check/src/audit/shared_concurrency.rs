//! `shared-concurrency`: a cancelling group keyed on a branch name, which two forks can share.

use super::expression::{Expression, Known, on_event};
use super::subject::Subject;
use super::triggers::{PULL_REQUESTS, Trigger};
use crate::finding::{Finding, Rule};
use crate::yaml::Node;

pub(super) fn check(workflow: &Subject) -> Vec<Finding> {
    let shares = |holder: &Node, event: &str| {
        Trigger::of(workflow.root, event).is_some() && is_shared(holder, event) == Some(true)
    };
    let holders = std::iter::once(workflow.root).chain(workflow.jobs());
    let shared = holders.filter(|holder| PULL_REQUESTS.iter().any(|event| shares(holder, event)));
    let finding = |group| {
        Finding::new(
            Rule::SharedConcurrency,
            workflow.spot(group),
            "pull requests from two forks with the same branch name cancel each other's runs",
            "key the group on `github.event.pull_request.number`, in place of the branch name",
        )
    };
    shared
        .filter_map(|holder| holder.get("concurrency").get("group").scalar())
        .map(finding)
        .collect()
}

fn is_shared(holder: &Node, event: &str) -> Option<bool> {
    let (known, concurrency) = (on_event(event), holder.get("concurrency"));
    let cancels = Expression::whole(concurrency.get("cancel-in-progress").text()?)?;
    let condition = Expression::condition(holder)?;
    let names_fork = |path: &str| path.contains("head.repo");
    let is_safe = |it: &Expression| it.truth(&known) == Some(false) || it.mentions(&names_fork);
    if is_safe(&cancels) || is_safe(&condition) {
        return Some(false);
    }
    let group = Expression::all_in(concurrency.get("group").text()?)?;
    let mut paths = Vec::new();
    group.iter().for_each(|part| held(part, &known, &mut paths));

    let is_branch =
        |path: &&str| *path == "github.head_ref" || path.ends_with("pull_request.head.ref");
    let tells_forks_apart = |path: &&str| {
        let endings = [
            ".number",
            "pull_request.id",
            "_url",
            ".head.label",
            ".head.sha",
            ".run_id",
            ".run_number",
            ".actor",
            ".login",
        ];
        endings.iter().any(|ending| path.ends_with(ending))
            || names_fork(path)
            // On `pull_request_target`, these are those of the base branch.
            || event == "pull_request" && ["github.ref", "github.ref_name", "github.sha", "github.workflow_ref"].contains(path)
    };
    Some(paths.iter().any(is_branch) && !paths.iter().any(tells_forks_apart))
}

/// The paths whose values end up in the group.
fn held<'e>(part: &'e Expression, known: Known, paths: &mut Vec<&'e str>) {
    match part {
        Expression::Path(path) => paths.push(path),
        Expression::Or(both) if both[0].truth(known) == Some(false) => held(&both[1], known, paths),
        Expression::Or(both) => held(&both[0], known, paths),
        Expression::And(both) => held(&both[1], known, paths),
        Expression::Call(_, arguments) => {
            arguments.iter().for_each(|part| held(part, known, paths))
        }
        Expression::Literal(_) | Expression::Not(_) | Expression::Equal(_) => {}
    }
}

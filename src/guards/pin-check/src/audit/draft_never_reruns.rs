//! `draft-never-reruns`: work that a draft skips, and that marking it ready does not start.

use super::expression::{Expression, Value, on_event};
use super::subject::Subject;
use super::triggers::{PULL_REQUESTS, Trigger};
use crate::finding::{Finding, Rule};
use crate::pipeline::github_steps;
use crate::yaml::Node;

pub(super) fn check(workflow: &Subject) -> Option<Finding> {
    let event = PULL_REQUESTS.into_iter().find(|event| {
        let types = Trigger::of(workflow.root, event).map(|trigger| trigger.types());
        // A workflow that does not run for a push is no check of the code.
        let has = |kind| types.iter().flatten().any(|own| *own == kind);
        has("opened") && has("synchronize") && !has("ready_for_review")
    })?;
    let holders = workflow.jobs().flat_map(|job| github_steps(job).into_iter().chain([job]));
    let conditions =
        holders.filter(|holder| skips_drafts(holder, event)).filter_map(|h| h.get("if").scalar());
    Some(Finding::new(
        Rule::DraftNeverReruns,
        workflow.spot(conditions.min_by_key(|condition| condition.span.start)?),
        "this is skipped for a draft, and marking the pull request as ready starts no new run",
        format!("give `{event}` the `types: [opened, synchronize, reopened, ready_for_review]`"),
    ))
}

fn skips_drafts(holder: &Node, event: &str) -> bool {
    let Some(condition) = Expression::condition(holder) else { return false };
    let is_skipped = |is_draft: bool| {
        let known = |path: &str| match path {
            "github.event.pull_request.draft" => Some(Value::Boolean(is_draft)),
            "github.event.action" => Some(Value::String("synchronize".to_owned())),
            _ => on_event(event)(path),
        };
        condition.truth(&known) == Some(false)
    };
    is_skipped(true) && !is_skipped(false)
}

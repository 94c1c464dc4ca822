//! `called-and-triggered`: a workflow that triggers itself and is also called for the same event.

use super::expression::{Expression, on_event};
use super::subject::Subject;
use super::triggers::Trigger;
use crate::finding::{Finding, Rule};
use crate::source::Source;
use crate::yaml::{self, Node};

const EVENTS: [&str; 4] = ["push", "pull_request", "pull_request_target", "merge_group"];

pub(super) fn check(workflow: &Subject) -> Vec<Finding> {
    workflow.jobs().filter_map(|job| check_call(workflow, job)).collect()
}

#[expect(clippy::disallowed_methods, reason = "the walk reports a workflow that is unreadable")]
fn check_call(caller: &Subject, job: &Node) -> Option<Finding> {
    let uses = job.get("uses").scalar()?;
    let path = uses.text.trim();
    let name = path.strip_prefix(['.', '$'])?.strip_prefix("/.github/workflows/")?;
    let condition = Expression::condition(job)?;
    let own = EVENTS.into_iter().filter(|event| condition.truth(&on_event(event)) != Some(false));
    let own: Vec<_> = own.filter_map(|event| Trigger::of(caller.root, event)).collect();
    if own.is_empty() || name.contains(['/', '\\']) {
        return None;
    }
    let file = caller.entry.absolute.with_file_name(name);
    let called = Source::read(name.to_owned(), &file).ok()?;
    let documents = yaml::parse(&called.text).ok()?;
    let root = documents.first()?;

    let shared = own
        .iter()
        .find(|own| Trigger::of(root, &own.name.text).is_some_and(|other| overlap(own, &other)))?;
    let event = &shared.name.text;
    Some(Finding::new(
        Rule::CalledAndTriggered,
        caller.spot(uses),
        format!("`{name}` runs twice for one `{event}`: by its own trigger, and by this call"),
        format!("remove `{event}` from the `on` of `{name}`, or remove the call"),
    ))
}

fn overlap(a: &Trigger, b: &Trigger) -> bool {
    let on_a_branch = a.branches().overlaps(&b.branches());
    match &*a.name.text {
        "push" => on_a_branch || a.tags().overlaps(&b.tags()),
        "merge_group" => on_a_branch,
        _ => on_a_branch && a.types().iter().any(|kind| b.types().contains(kind)),
    }
}

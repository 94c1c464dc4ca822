//! The event, from Azure's variables. None of them tells a draft, a label or a push's base.

use ci_guards_ci::azure;
use ci_guards_core::QueryError;
use ci_guards_git::is_commit_id;

use super::model::{Base, Event, on_origin, short_name};
use super::variables::required;
use crate::event_kind::EventKind;

pub(super) fn read() -> Result<Event, QueryError> {
    let is_fork =
        match azure::PULL_REQUEST_IS_FORK.text().map(|word| word.to_lowercase()).as_deref() {
            Some("true") => Some(true),
            Some("false") => Some(false),
            _ => None,
        };
    let mut event = match required(azure::REASON)?.as_str() {
        "PullRequest" => {
            let target = required(azure::PULL_REQUEST_TARGET)?;
            Event {
                draft: None,
                labels: None,
                fork: is_fork,
                branch: Some(short_name(&target).to_owned()),
                base: Base::Target(on_origin(&target)),
                head: azure::PULL_REQUEST_HEAD.text().filter(|id| is_commit_id(id)),
                ..Event::new(EventKind::PullRequest)
            }
        }
        "IndividualCI" | "BatchedCI" => Event::push(&required(azure::SOURCE_BRANCH)?),
        "Manual" => Event::new(EventKind::Manual),
        "Schedule" => Event::new(EventKind::Schedule),
        _ => Event::new(EventKind::Other),
    };
    let is_pull_ref =
        azure::SOURCE_BRANCH.text().is_some_and(|name| name.starts_with("refs/pull/"));
    if is_pull_ref && event.kind != EventKind::PullRequest {
        // Outside a pull request's own run, `False` is only the variable's default.
        event.fork = is_fork.filter(|is_fork| *is_fork);
    }
    Ok(Event { head: event.head.or_else(|| Some("HEAD".to_owned())), ..event })
}

//! The event, from GitHub's payload.

use ci_guards_ci::github;
use ci_guards_core::{QueryError, files};
use ci_guards_git::is_commit_id;
use serde_json::Value;

use super::model::{Base, Event, on_origin, short_name};
use super::variables::{not_set, required, unreadable};
use crate::event_kind::EventKind;

/// GitHub caps a payload at 25 MB.
const MOST_MIB: u64 = 64;

pub(super) fn read() -> Result<Event, QueryError> {
    let name = required(github::EVENT_NAME)?;
    let path = github::EVENT_PATH.path().ok_or_else(|| not_set(github::EVENT_PATH))?;
    let text = files::read_text(&path, MOST_MIB)?.or_missing(&path)?;
    let payload = serde_json::from_str(&text).map_err(|error| files::unreadable(&path, error))?;
    parse(&name, &payload)
        .map_err(|field| unreadable(format!("the {name} payload has no usable {field}")))
}

/// An error is the field that is missing.
fn parse(name: &str, payload: &Value) -> Result<Event, &'static str> {
    let text = |field: &'static str| payload.pointer(field).and_then(Value::as_str).ok_or(field);
    let commit = |field| {
        text(field).and_then(|id| if is_commit_id(id) { Ok(id.to_owned()) } else { Err(field) })
    };
    // A fork that was deleted has no repository.
    let is_fork = |head: &'static str, base: &'static str| match (
        text(head),
        text(base).or(text("/repository/full_name")),
    ) {
        (Ok(head), Ok(base)) => Some(head != base),
        (Ok(_), Err(_)) => payload["pull_request"]["head"]["repo"]["fork"].as_bool(),
        (Err(_), _) => Some(true),
    };
    Ok(match name {
        _ if name.starts_with("pull_request") => {
            let request = &payload["pull_request"];
            let name_of = |label: &Value| label["name"].as_str().map(str::to_owned);
            Event {
                draft: if payload["action"] == "ready_for_review" {
                    Some(false)
                } else {
                    request["draft"].as_bool()
                },
                fork: is_fork(
                    "/pull_request/head/repo/full_name",
                    "/pull_request/base/repo/full_name",
                ),
                labels: request["labels"]
                    .as_array()
                    .map(|all| all.iter().filter_map(name_of).collect()),
                added_labels: Vec::from_iter(
                    name_of(&payload["label"]).filter(|_| payload["action"] == "labeled"),
                ),
                author: request["author_association"].as_str().map(str::to_owned),
                branch: request["base"]["ref"].as_str().map(str::to_owned),
                base: Base::Target(commit("/pull_request/base/sha")?),
                head: Some(commit("/pull_request/head/sha")?),
                ..Event::new(EventKind::PullRequest)
            }
        }
        "push" => {
            let event = Event::push(text("/ref")?);
            let base = match commit("/before") {
                _ if event.kind == EventKind::Tag => event.base,
                _ if payload["forced"] == true => Base::Unknown("this was a force-push"),
                Ok(before) if before.bytes().all(|digit| digit == b'0') => {
                    Base::Unknown("this is the branch's first push")
                }
                Ok(before) => Base::Before(before),
                Err(_) => event.base,
            };
            Event {
                base,
                default_branch: payload["repository"]["default_branch"].as_str().map(str::to_owned),
                head: Some(
                    payload["after"]
                        .as_str()
                        .filter(|id| is_commit_id(id))
                        .unwrap_or("HEAD")
                        .to_owned(),
                ),
                ..event
            }
        }
        "merge_group" => {
            // `base_sha` is the entry in front, and this run may merge that one too.
            let branch = payload["merge_group"]["base_ref"].as_str().map(short_name);
            let base = branch
                .map_or_else(|| commit("/merge_group/base_sha"), |name| Ok(on_origin(name)))?;
            Event {
                branch: branch.map(str::to_owned),
                base: Base::Revision(base),
                head: Some(commit("/merge_group/head_sha")?),
                ..Event::new(EventKind::MergeQueue)
            }
        }
        "workflow_dispatch" => Event {
            chosen: payload["inputs"]["tiers"].as_str().map(str::to_owned),
            ..Event::new(EventKind::Manual)
        },
        "schedule" => Event::new(EventKind::Schedule),
        "release" => Event::new(EventKind::Tag),
        "workflow_run" => Event {
            fork: is_fork(
                "/workflow_run/head_repository/full_name",
                "/workflow_run/repository/full_name",
            ),
            ..Event::new(EventKind::Other)
        },
        // A comment on a pull request does not say whose code that is.
        "issue_comment" => Event { fork: None, ..Event::new(EventKind::Other) },
        _ => Event::new(EventKind::Other),
    })
}

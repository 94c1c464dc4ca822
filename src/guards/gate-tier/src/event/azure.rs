//! The event, from Azure's variables. None of them tells a draft, a label or a push's base.

use ci_guards_step::QueryError;

use super::{Base, Event, Kind, required, variable};
use crate::git::is_commit_id;

pub(super) fn read() -> Result<Event, QueryError> {
    let commit = |name| variable(name).filter(|id| is_commit_id(id));
    let event = match required("BUILD_REASON")?.as_str() {
        "PullRequest" => {
            let target = required("SYSTEM_PULLREQUEST_TARGETBRANCH")?;
            Event {
                draft: None,
                fork: variable("SYSTEM_PULLREQUEST_ISFORK").and_then(|word| {
                    match word.to_lowercase().as_str() {
                        "true" => Some(true),
                        "false" => Some(false),
                        _ => None,
                    }
                }),
                base: Base::Target(format!(
                    "refs/remotes/origin/{}",
                    target.trim_start_matches("refs/heads/")
                )),
                head: commit("SYSTEM_PULLREQUEST_SOURCECOMMITID"),
                ..Event::new(Kind::PullRequest)
            }
        }
        "IndividualCI" | "BatchedCI" => Event::push(&required("BUILD_SOURCEBRANCH")?),
        "Manual" => Event::new(Kind::Manual),
        "Schedule" => Event::new(Kind::Schedule),
        _ => Event::new(Kind::Other),
    };
    Ok(Event { head: event.head.or_else(|| Some("HEAD".to_owned())), ..event })
}

//! Reads what started the run.

mod azure;
mod github;
mod model;
mod variables;

use ci_guards_core::{Halt, QueryError};
use ci_guards_git::Git;
use ci_guards_step::Ci;
use model::on_origin;
pub(crate) use model::{Base, Event};

use crate::args::Comparison;
use crate::event_kind::EventKind;
use crate::pattern_list::PatternList;

pub(crate) fn read(ci: Ci, flags: &Comparison) -> Result<Event, QueryError> {
    let mut event = match (flags.event, ci) {
        (Some(kind), _) => Event { is_local: ci == Ci::None, ..Event::new(kind) },
        (None, Ci::None) => Event { is_local: true, ..Event::new(EventKind::PullRequest) },
        (None, Ci::GitHub) => github::read()?,
        (None, Ci::Azure) => azure::read()?,
    };
    event.base = flags.base.clone().map_or(event.base, Base::Revision);
    event.head = flags.head.clone().or(event.head);
    Ok(event)
}

/// Turns a push to one of the `mirrors` into the pull request that the branch stands for.
pub(crate) fn unmirrored(
    event: Event,
    flags: &Comparison,
    mirrors: &PatternList,
    git: Git,
) -> Result<Event, Halt> {
    if event.kind != EventKind::Push
        || !event.branch.as_ref().is_some_and(|name| mirrors.has_branch(name))
    {
        return Ok(event);
    }
    let branch = match event.default_branch.clone().map(Ok) {
        None if event.is_local => None,
        known => match known.unwrap_or_else(|| git.remote_default_branch()) {
            Ok(branch) => Some(branch),
            Err(Halt::Query(error)) => {
                git.step().degrade(
                    "which branch is the default",
                    &error,
                    "no tier is skipped because of it",
                );
                None
            }
            Err(signal) => return Err(signal),
        },
    };
    let base = match &branch {
        _ if flags.base.is_some() => event.base,
        Some(branch) => Base::Revision(on_origin(branch)),
        None if event.is_local => Base::DefaultBranch,
        None => Base::Unknown("the default branch is not known"),
    };
    Ok(Event { kind: EventKind::PullRequest, branch, base, draft: None, labels: None, ..event })
}

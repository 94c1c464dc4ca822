//! Reads what started the run.

use ci_guards_ci::{Base, Event, EventKind, Platform, on_origin};
use ci_guards_core::{Halt, QueryError};
use ci_guards_git::Git;
use ci_guards_step::Step;

use crate::args::Comparison;
use crate::pattern_list::PatternList;

pub(crate) fn read(step: &Step, flags: &Comparison) -> Result<Event, QueryError> {
    // `--ci none` only changes the output. It does not make a job a local run.
    let platform = if step.platform().is_known() { step.platform() } else { Platform::detect() };
    let mut event = match flags.event {
        None => platform.event()?,
        // Naming the event does not tell whose code it is.
        Some(kind)
            if matches!(platform, Platform::GitLab | Platform::Buildkite | Platform::Unknown) =>
        {
            let assumed = (kind != EventKind::PullRequest).then_some(false);
            Event { fork: platform.event()?.fork.or(assumed), ..Event::new(kind) }
        }
        Some(kind) => Event { is_local: platform == Platform::Local, ..Event::new(kind) },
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

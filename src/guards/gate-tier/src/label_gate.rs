//! `needs-label`: holds a tier back until a maintainer allows the pull request to run it.

use ci_guards_ci::{Event, EventKind};

use crate::decide::{Decision, Held};
use crate::settings::{Tier, first_among};

/// Applies the label gate to the decision of the other rules.
pub(crate) fn apply(decision: Decision, tier: &Tier, event: &Event) -> Decision {
    // A comment or another workflow can also start a run of a fork's code, and tells no labels.
    let is_indirect =
        matches!(event.kind, EventKind::Other | EventKind::Unknown) && event.fork != Some(false);
    let is_gated = decision.run && (event.kind == EventKind::PullRequest || is_indirect);
    let Some(needed) = tier.needs_label.iter().find(|label| is_gated && !label.is_empty()) else {
        return decision;
    };
    let opening = |labels: &[String]| {
        first_among(&tier.needs_label, labels).or(first_among(&tier.labels, labels))
    };
    let (added, present) =
        (opening(&event.added_labels), event.labels.as_deref().and_then(opening));
    let author = event.author.as_deref().unwrap_or("");
    let why = decision.why;
    if let Some(trusted) = tier.trusted.iter().find(|kind| kind.0.eq_ignore_ascii_case(author)) {
        return Decision::run(format!("{why}, and the author is a trusted {}", trusted.0));
    }
    // A label stays on while a fork's author pushes code that nobody has read.
    let must_be_fresh = tier.fresh_label.unwrap_or(event.fork != Some(false));
    if let Some(label) = added.or(present.filter(|_| !must_be_fresh && !event.is_replayed)) {
        return Decision::run(format!("{why}, and the label {label} allows it"));
    }
    let missing = match present {
        Some(label) if event.is_replayed => {
            format!(
                "this re-run cannot tell whether the label {label} is still set: remove it and add it again"
            )
        }
        Some(label) => {
            format!("the label {label} is older than this event: remove it and add it again")
        }
        None if is_indirect || event.labels.is_none() => {
            format!(
                "this event does not show whether the label {needed} is set: pass it as --label"
            )
        }
        None => format!("the label {needed} is missing"),
    };
    Decision {
        held: Some(Held::ForLabel(needed.clone())),
        ..Decision::skip(format!("{missing} ({why})"))
    }
}

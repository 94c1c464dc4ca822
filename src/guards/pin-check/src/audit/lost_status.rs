//! Asks whether a script still passes if one of its commands fails, but prints as usual.

use super::programs::{EXCUSES, has_any, is_listed, mentions};
use super::work::work_of;
use crate::shell::{Branching, Ending, Goal, Leave, Simple, Site, try_failing};

/// These can tell a failure from what it has left behind. So may a function that is not seen.
const JUDGES: &str = "grep egrep xmllint jq awk diff python python3";

/// Whether nothing judges the site's exit with `failure`, or keeps it for a later step.
pub(super) fn is_lost(site: &Site, failure: i64) -> bool {
    // A status that chooses between two courses was a question, and no verdict.
    let chooses = |it: Branching| it.taken.and(it.skipped).is_some_and(|skipped| skipped.works());
    let is_reached = &|ending: &Ending| {
        let is_meant =
            has_any(&ending.said, &["skip", "continuing"]) || has_any(&ending.said, &EXCUSES);
        let goes_on = matches!(ending.leave, Leave::Break | Leave::Continue);
        !(ending.is_recorded || ending.bypassed.is_some() || is_meant || goes_on)
    };
    let is_aside = &|it: &Simple| {
        let judges = it.program().is_none_or(|name| is_listed(name, JUDGES) || name.contains('_'));
        it.is_chatter() || !judges && work_of(it).is_none() && !it.fails()
    };
    let is_trapped = || site.remembered("a trap", || mentions(site.script_text(), &["ERR"]));
    let goal = Goal { is_reached, prints: None, is_bypass: Some(&chooses), is_aside };
    try_failing(site, failure, &goal).is_some() && (site.options.errexit || !is_trapped())
}

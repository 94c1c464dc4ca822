//! `failed-query-as-empty`: shell that drops a query's status, and takes no output for success.

use super::programs::{check_the_status, query_at, warns_of_failure};
use crate::finding::{Finding, Rule};
use crate::shell::{Cause, Ending, Goal, Leave, Site, try_failing};

pub(super) fn check(site: &Site) -> Option<Finding> {
    let (substitution, query) = (site.starts_substitution.clone()?, query_at(site)?);
    let goal = |ending: &Ending| {
        ending.cause == Some(Cause::Output)
            && !warns_of_failure(&ending.said)
            && matches!(ending.leave, Leave::Exit | Leave::Return | Leave::Break)
    };
    let line = site.spot(try_failing(site, 1, &Goal::new(&goal))?.at).line;
    let problem = format!(
        "if `{query}` fails, its status is lost, and line {line} treats the empty output as success"
    );
    let fix = check_the_status(query, site);
    Some(Finding::new(Rule::FailedQueryAsEmpty, site.spot(substitution), problem, fix))
}

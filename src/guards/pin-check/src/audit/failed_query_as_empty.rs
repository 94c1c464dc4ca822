//! `failed-query-as-empty`: shell that drops a query's status, and takes no output for success.

use super::case::Case;
use super::programs::{check_the_status, query_at};
use super::trial::Cause;
use crate::finding::{Finding, Rule};

pub(super) fn check(case: &Case) -> Option<Finding> {
    let Case { site, story, .. } = case;
    let query = query_at(site).filter(|_| site.starts_substitution.is_some())?;
    let ending = story.ending.as_ref().filter(|it| it.cause == Some(Cause::Output))?;
    let place = case.place(&ending.at);
    let problem = format!(
        "if `{query}` fails, its status is lost, and {place} treats the empty output as success"
    );
    (!story.is_assumed && !case.warns_of_failure())
        .then(|| case.finding(Rule::FailedQueryAsEmpty, problem, check_the_status(query, site)))
}

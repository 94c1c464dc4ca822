//! `failed-query-as-empty`: shell that drops a query's status, and takes no output for success.

use super::programs::{check_the_status, has_any, mentions_query, query_at, warns_of_failure};
use super::rule::Audit;
use crate::finding::{Finding, Rule};
use crate::shell::{Cause, Ending, Goal, Leave, Site, try_failing};

pub(super) struct FailedQueryAsEmpty;

impl Audit for FailedQueryAsEmpty {
    fn may_apply(&self, script: &str) -> bool {
        (script.contains("$(") || script.contains('`'))
            && has_any(script, &["exit", "return", "break", "while", "until"])
            && mentions_query(script)
    }

    fn command(&self, site: &Site) -> Option<Finding> {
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
}

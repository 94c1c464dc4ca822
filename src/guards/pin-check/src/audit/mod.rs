//! `--audit`: one file for each rule. Where a condition cannot be decided, a rule stays quiet.

mod called_and_triggered;
mod double_run;
mod draft_never_reruns;
mod expression;
mod failed_query_as_empty;
mod shared_concurrency;
mod silent_skip;
mod steps;
mod triggers;

use crate::check::Outcome;
use crate::finding::Spot;
use crate::pipeline::Kind;
use crate::settings::Settings;
use crate::shell::{Follower, Visited};
use crate::source::Source;
use crate::walk::Entry;
use crate::yaml::{Node, Scalar};

/// One document of a pipeline file.
pub(crate) struct Subject<'a> {
    pub(crate) kind: Kind,
    pub(crate) root: &'a Node<'a>,
    pub(crate) source: &'a Source,
    pub(crate) entry: &'a Entry,
}

impl Subject<'_> {
    fn spot(&self, at: &Scalar) -> Spot {
        self.source.spot(at.written_in(&self.source.text).unwrap_or(at.span.clone()))
    }

    fn jobs(&self) -> impl Iterator<Item = &Node<'_>> {
        self.root.get("jobs").entries().into_iter().map(|(_, job)| job)
    }
}

pub(crate) fn run(
    subject: &Subject,
    settings: &Settings,
    visited: &Visited,
    outcome: &mut Outcome,
) {
    if subject.kind == Kind::Workflow {
        outcome.findings.extend(double_run::check(subject));
        outcome.findings.extend(shared_concurrency::check(subject));
        outcome.findings.extend(called_and_triggered::check(subject));
        outcome.findings.extend(draft_never_reruns::check(subject));
    }
    let rules = [failed_query_as_empty::RULE, silent_skip::RULE];
    let mut follower =
        Follower::new(subject.entry, subject.source, &rules, settings, visited, outcome);
    for step in steps::shell_steps(subject) {
        follower.follow(&step);
    }
}

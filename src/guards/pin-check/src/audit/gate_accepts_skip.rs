//! `gate-accepts-skip`: a job that sums up other jobs, and is green although one of them failed.

use std::collections::HashMap;

use super::programs::has_any;
use super::rule::{Audit, Subject};
use super::triggers::Trigger;
use crate::finding::{Finding, Rule};
use crate::pipeline::github_steps;
use crate::yaml::Node;

pub(super) struct GateAcceptsSkip;

impl Audit for GateAcceptsSkip {
    fn workflow(&self, workflow: &Subject) -> Vec<Finding> {
        if ["pull_request", "merge_group"].iter().all(|on| Trigger::of(workflow.root, on).is_none())
        {
            return Vec::new();
        }
        let entries = workflow.root.get("jobs").entries();
        let jobs: HashMap<_, _> = entries.iter().map(|(name, job)| (&*name.text, *job)).collect();
        let findings = entries.iter().filter_map(|(name, job)| {
            let fix = "give it `if: always()`, put every job in its `needs`, and use the guard `gate-tier verdict`";
            Some(Finding::new(Rule::GateAcceptsSkip, workflow.spot(name), problem(job, &jobs)?, fix))
        });
        findings.collect()
    }
}

fn problem(gate: &Node, jobs: &HashMap<&str, &Node>) -> Option<String> {
    let needs = gate.get("needs").texts();
    let first = needs.first()?;
    let mut text = String::new();
    for step in github_steps(gate) {
        step.visit_scalars(&mut |scalar| text.extend([&scalar.text, "\n"]));
    }
    let reads_results = text.split_whitespace().any(|word| {
        word.contains("needs") && (word.contains(".result") || word.contains("(needs)"))
    });
    if !reads_results || !has_any(&text, &["exit 1", "exit(1)", "setFailed"]) {
        return None;
    }
    if !outlives_failure(gate) {
        return Some(format!("if `{first}` fails, this job is skipped, which counts as passed"));
    }
    let compares = |result: &str| {
        let forms = [("'", "'"), ("\"", "\""), ("= ", ""), ("|", ")"), (" ", "|")];
        forms.iter().any(|(before, after)| text.contains(&format!("{before}{result}{after}")))
    };
    // It names a skip beside a success to accept it, and beside a failure to refuse it.
    let seeks_failure = compares("failure") && !(compares("success") && text.contains("!="));
    let accepts_skip = if compares("skipped") { compares("success") } else { seeks_failure };
    let skippable = needs.iter().filter_map(|name| Some((name, *jobs.get(name)?)));
    skippable.filter(|(_, job)| accepts_skip && !outlives_failure(job)).find_map(|(name, job)| {
        let unseen = job.get("needs").texts().into_iter().find(|other| !needs.contains(other))?;
        Some(format!("if `{unseen}` fails, `{name}` is skipped, and this job accepts the skip"))
    })
}

fn outlives_failure(job: &Node) -> bool {
    let condition = job.get("if").text().unwrap_or("").to_lowercase();
    has_any(&condition, &["always()", "cancelled()", "failure()"])
}

//! `gate-accepts-skip`: a job that sums up other jobs, and is green although one of them failed.

use std::collections::HashMap;

use super::expression::{Expression, Value};
use super::programs::has_any;
use super::subject::Subject;
use super::triggers::{PULL_REQUESTS, Trigger};
use crate::finding::{Finding, Rule};
use crate::pipeline::github_steps;
use crate::yaml::Node;

const FAILURES: [&str; 6] = ["exit 1", "exit(1)", "setFailed", "jq -e", "--exit-status", "test \""];

pub(super) fn check(workflow: &Subject) -> Vec<Finding> {
    // Where no job can be required, the failed job makes the run red by itself.
    let mut is_requested = false;
    workflow
        .root
        .get("on")
        .visit_scalars(&mut |it| is_requested |= it.text.contains("pull-request/"));
    let starts = |event| Trigger::of(workflow.root, event).is_some();
    if !is_requested && !PULL_REQUESTS.into_iter().chain(["merge_group"]).any(starts) {
        return Vec::new();
    }
    let entries = workflow.root.get("jobs").entries();
    let jobs: HashMap<_, _> = entries.iter().map(|(name, job)| (&*name.text, *job)).collect();
    let fix = "give it `if: always()`, put every job in its `needs`, and use the guard `gate-tier verdict`";
    let findings = entries.iter().filter_map(|(name, job)| {
        let problem = problem(job, &jobs)?;
        Some(Finding::new(Rule::GateAcceptsSkip, workflow.spot(name), problem, fix))
    });
    findings.collect()
}

fn problem(gate: &Node, jobs: &HashMap<&str, &Node>) -> Option<String> {
    let needs = gate.get("needs").texts();
    let first = needs.first()?;
    let (steps, mut text) = (github_steps(gate), String::new());
    for part in steps.iter().copied().chain([gate.get("env"), gate.get("with")]) {
        part.visit_scalars(&mut |scalar| {
            text.extend(
                scalar
                    .text
                    .lines()
                    .filter(|it| !it.trim().starts_with('#'))
                    .flat_map(|it| [it, "\n"]),
            )
        });
    }
    // A job that only fails, and runs only for a bad result.
    text.extend(
        gate.get("if").text().filter(|_| text.lines().any(|it| it == "exit 1") && steps.len() == 1),
    );
    let is_message =
        |line: &str| line.trim().starts_with("echo ") && !has_any(line, &["exit 1", "| jq"]);
    let judging: String = text.lines().filter(|line| !is_message(line)).collect();
    let is_judged = |name: &str| {
        let forms = [&format!("{name}.result"), &format!("{name}'].result"), "needs.*", "(needs)"];
        needs.contains(&name) && has_any(&judging, &forms)
    };
    let sums_all = has_any(&judging, &["needs.*", "(needs)"]);
    let asserts = text.lines().any(|line| line.starts_with('[') && line.trim_end().ends_with(']'));
    let judges =
        sums_all && (gate.has("uses") || text.contains("alls-green")) && outlives_failure(gate)
            || needs.iter().any(|name| is_judged(name)) && (asserts || has_any(&text, &FAILURES));
    // A job that only says that all is well is there to be required.
    let only_talks = |step: &&Node| {
        step.get("run").text().is_some_and(|run| {
            !run.contains(['>', '$', '|']) && run.lines().all(|it| is_message(it) || it == "exit 0")
        })
    };
    let stands_in = gate.get("if").text().is_some_and(|it| it.contains(".outputs."));
    let is_idle =
        !steps.is_empty() && steps.iter().all(only_talks) && needs.len() > 1 && !stands_in;
    if !(judges || is_idle) || gate.has("environment") {
        return None;
    }
    if !outlives_failure(gate) {
        return Some(format!("if `{first}` fails, this job is skipped, which counts as passed"));
    }
    if let Some(plan) =
        needs.iter().find(|name| is_skipped_without(gate, name) && !text.contains("outputs"))
    {
        return Some(format!("if `{plan}` fails, this job is skipped, which counts as passed"));
    }
    let compares = |result: &str| {
        let forms = [
            ("'", "'"),
            ("\"", "\""),
            ("= ", ""),
            ("|", ")"),
            (" ", "|"),
            ("(", "|"),
            ("|", "|"),
            (" ", ")"),
        ];
        forms.iter().any(|(before, after)| text.contains(&format!("{before}{result}{after}")))
    };
    // It names a skip beside a success to accept it, and beside a failure to refuse it.
    let demands = |line: &str| ["result", "!=", "success"].iter().all(|it| line.contains(it));
    let seeks_failure = compares("failure") && !text.lines().any(demands);
    let allows_skips = steps.iter().any(|step| step.get("with").has("allowed-skips"));
    let is_refusal = |it: &str| {
        it.contains("skipped") && it.contains("exit 1") && !has_any(it, &["success", "!=", "||"])
    };
    let refuses_skip =
        text.replace("then\n", "").lines().flat_map(|it| it.split(";;")).any(is_refusal);
    let accepts_skip = allows_skips
        || if compares("skipped") { compares("success") && !refuses_skip } else { seeks_failure };
    // The outputs of a job that failed are empty, which only a comparison with `false` tells from a "no".
    let is_seen = |name: &str| {
        is_judged(name) || text.contains(&format!("needs.{name}.outputs")) && text.contains("false")
    };
    let needed = || needs.iter().filter_map(|name| Some((*name, *jobs.get(name)?)));
    let skipped = needed().filter(|_| accepts_skip).find_map(|(name, job)| {
        let may_fail = |other: &str| jobs.get(other).is_some_and(|it| it.has("continue-on-error"));
        let is_unseen =
            |other: &&str| !is_seen(other) && !may_fail(other) && is_skipped_without(job, other);
        let unseen = job.get("needs").texts().into_iter().find(is_unseen)?;
        Some(format!("if `{unseen}` fails, `{name}` is skipped, and this job accepts the skip"))
    });
    let stopped = needed().filter(|(_, job)| !outlives_failure(job));
    let awaited: Vec<_> = stopped.flat_map(|(_, job)| job.get("needs").texts()).collect();
    let mut unseen = needed().filter(|(name, _)| !is_seen(name) && !awaited.contains(name));
    let lost = unseen.find(|(_, job)| !job.has("continue-on-error"));
    let is_blind = seeks_failure && !compares("cancelled") && !compares("success");
    let missed =
        lost.map(|(name, _)| (name, "fails")).or(is_blind.then_some((*first, "is cancelled")));
    skipped.or(missed.map(|(name, end)| format!("if `{name}` {end}, this job counts as passed")))
}

/// Whether a job is skipped if `other` fails, which leaves its outputs empty.
fn is_skipped_without(job: &Node, other: &str) -> bool {
    let needs = format!("needs.{}.", other.to_lowercase());
    let known = |path: &str| match path.strip_prefix(&needs)? {
        "result" => Some(Value::String("failure".to_owned())),
        _ => Some(Value::String(String::new())),
    };
    !outlives_failure(job)
        || Expression::condition(job).and_then(|it| it.share_of(&known)) == Some(false)
}

fn outlives_failure(job: &Node) -> bool {
    let condition = job.get("if").text().unwrap_or("").to_lowercase();
    has_any(&condition, &["always()", "cancelled()", "failure()"])
}

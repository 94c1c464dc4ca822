//! Tests whose failure a setting of the pipeline lets pass.

use super::ignored_test_failure::{LET_IT_FAIL, judges_reports};
use super::programs::{EXCUSES, has_any, is_excused};
use super::steps::MOST_SCRIPT_MIB;
use super::subject::Subject;
use super::work::{Work, names_tests, work_in};
use crate::finding::{Finding, Rule};
use crate::pipeline::{PipelineKind, github_steps};
use crate::yaml::{Node, Scalar};
use crate::{buildkite, gitlab};

pub(super) fn check(subject: &Subject) -> Vec<Finding> {
    match subject.kind {
        PipelineKind::Workflow => {
            let steps = subject.jobs().flat_map(github_steps);
            steps.filter_map(|step| of_github(subject, step)).collect()
        }
        PipelineKind::GitLab => of_gitlab(subject),
        PipelineKind::Buildkite => {
            let of_step = |step: &Node| {
                let flag = step.own("soft_fail")?;
                let codes = flag.items().into_iter().map(|it| it.own("exit_status").unwrap_or(it));
                allowed(subject, codes, &buildkite::commands(step))
            };
            buildkite::steps(subject.root).into_iter().filter_map(of_step).collect()
        }
        _ => Vec::new(),
    }
}

fn of_github(workflow: &Subject, step: &Node) -> Option<Finding> {
    let flag = step.get("continue-on-error").scalar().filter(|flag| flag.text == "true")?;
    let script = step.get("run").scalar()?;
    let (text, id) = (&workflow.source.text, step.get("id").text());
    let is_judged = id.is_some_and(|id| text.contains(&format!("steps.{id}.")))
        || step.get("if").text().is_some_and(|it| it.contains("failure()"))
        || has_any(&script.text, &["junit", "xml"]) && judges_reports(text);
    let name = step.get("name").text().unwrap_or("");
    let is_meant = is_excused(name, text, &flag.span) || has_any(&script.text, &EXCUSES);
    let is_test = runs_tests(script) || names_tests(name) && work_in(&script.text).is_some();
    let problem = "if these tests fail, the job carries on as if they had passed";
    (!is_judged && !is_meant && is_test)
        .then(|| Finding::new(Rule::IgnoredTestFailure, workflow.spot(flag), problem, LET_IT_FAIL))
}

fn of_gitlab(subject: &Subject) -> Vec<Finding> {
    let pipeline = gitlab::Pipeline::new(subject.root);
    let (mut findings, mut budget) = (Vec::new(), MOST_SCRIPT_MIB << 20);
    for job in pipeline.jobs().iter().filter(|job| !job.is_hidden) {
        let mut lines = |key| pipeline.lines(job, key, &mut budget);
        let (Some(script), Some(after)) = (lines("script"), lines("after_script")) else { break };
        // There it only keeps a job that nobody has started from blocking the pipeline.
        let is_manual = pipeline.setting(job, "when").and_then(Node::text) == Some("manual");
        if let Some(flag) = pipeline.setting(job, "allow_failure").filter(|_| !is_manual) {
            let codes = flag.own("exit_codes").unwrap_or(flag).items();
            findings.extend(allowed(subject, codes.into_iter(), &script));
        }
        let counts = pipeline.variable(job, "AFTER_SCRIPT_IGNORE_ERRORS");
        if counts.is_none_or(|value| value.text != "false") {
            findings.extend(after.into_iter().filter(|line| runs_tests(line)).map(|line| {
                let problem = "GitLab ignores a failure in `after_script`, so failed tests pass";
                let fix = "move them to `script`, or set AFTER_SCRIPT_IGNORE_ERRORS to false";
                Finding::new(Rule::IgnoredTestFailure, subject.spot(line), problem, fix)
            }));
        }
    }
    findings
}

fn runs_tests(script: &Scalar) -> bool {
    work_in(&script.text.replace("\\\n", " ")) == Some(Work::Tests)
}

/// `codes` are the exit codes that pass, or one word for all of them.
fn allowed<'n, 's: 'n>(
    subject: &Subject,
    codes: impl Iterator<Item = &'n Node<'s>>,
    script: &[&Scalar],
) -> Option<Finding> {
    let has_tests = script.iter().any(|line| runs_tests(line));
    let mut codes = codes.filter_map(Node::scalar).filter(|_| has_tests);
    codes.find_map(|code| {
        let (rule, problem, fix) = match &*code.text.to_lowercase() {
            "true" | "yes" | "*" | "1" => {
                (Rule::IgnoredTestFailure, "if these tests fail, the pipeline passes", LET_IT_FAIL)
            }
            "5" if script.iter().any(|line| line.text.contains("pytest")) => (
                Rule::SkippedTests,
                "pytest exits 5 when it finds no test, and the pipeline passes then",
                "let it fail, or use the guard run-phase",
            ),
            _ => return None,
        };
        Some(Finding::new(rule, subject.spot(code), problem, fix))
    })
}

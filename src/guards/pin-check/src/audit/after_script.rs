//! Tests in GitLab's `after_script`, whose failure GitLab ignores.

use super::steps::MOST_SCRIPT_MIB;
use super::subject::Subject;
use super::work::{Work, work_in};
use crate::finding::{Finding, Rule};
use crate::gitlab;

pub(super) fn check(subject: &Subject) -> Vec<Finding> {
    let (pipeline, mut budget) = (gitlab::Pipeline::new(subject.root), MOST_SCRIPT_MIB << 20);
    let problem = "GitLab ignores a failure in `after_script`, so failed tests pass";
    let fix = "move them to `script`, or set AFTER_SCRIPT_IGNORE_ERRORS to false";
    let jobs = pipeline.jobs().into_iter().filter(|job| {
        let ignores = pipeline.variable(job, "AFTER_SCRIPT_IGNORE_ERRORS");
        !job.is_hidden && ignores.is_none_or(|value| value.text != "false")
    });
    jobs.map_while(|job| pipeline.lines(&job, "after_script", &mut budget))
        .flatten()
        .filter(|line| work_in(&line.text.replace("\\\n", " ")) == Some(Work::Tests))
        .map(|line| Finding::new(Rule::IgnoredTestFailure, subject.spot(line), problem, fix))
        .collect()
}

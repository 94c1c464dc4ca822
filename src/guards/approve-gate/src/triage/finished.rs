//! How a finished build ended.

use ci_guards_core::Halt;

use super::diagnosis::Diagnosis;
use super::failure;
use crate::api::{Api, each};
use crate::gate;
use crate::model::Build;
use crate::timeline::{APPROVAL, Record, Timeline};

pub(crate) const SUCCEEDED: &str = "succeeded";
pub(super) const DEMANDS: &str = "compare the job's `demands` with the agents' capabilities. An agent detects its capabilities only when it starts";

pub(crate) fn explain(
    api: &Api,
    build: &Build,
    timeline: Option<&Timeline>,
) -> Result<Diagnosis, Halt> {
    let result = build.details.result.as_str();
    let invalid = build.details.validation_results.iter().filter(|issue| issue.kind == "error");
    let invalid: Vec<_> = invalid.map(|issue| issue.message.clone()).collect();
    let nothing = Timeline::default();
    let timeline = match timeline {
        Some(timeline) => timeline,
        None if !invalid.is_empty() || result == "canceled" => &nothing,
        // Without it, a green build cannot be told from one whose approval timed out.
        None => return Err(gate::no_timeline(build.id).into()),
    };
    let errors =
        timeline.records.iter().flat_map(Record::errors).map(str::to_owned).chain(invalid.clone());
    let no_agent: Vec<_> =
        errors.filter(|error| error.contains("No agent found in pool")).collect();
    let has_failed_job = timeline.of_kind("Job").any(|job| job.details.result == "failed");

    let diagnosis = match (gate_verdict(api, timeline)?, result) {
        (Some(verdict), _) if !has_failed_job || verdict.reason == "rejected" => verdict,
        (_, "succeeded") => {
            let skipped =
                timeline.of_kind("Stage").filter(|stage| stage.details.result == "skipped");
            Diagnosis::new(SUCCEEDED, "succeeded")
                .because(skipped.map(|stage| format!("{} was skipped", timeline.stage_of(stage))))
        }
        (_, "partiallySucceeded") => {
            let steps = timeline
                .of_kind("Task")
                .filter(|task| ["succeededWithIssues", "failed"].contains(&&*task.details.result));
            Diagnosis::new("partially-succeeded", "succeeded only in part")
                .because(steps.map(|task| {
                    format!(
                        "`{}`: {}",
                        task.details.name,
                        task.errors().next().unwrap_or("it had issues")
                    )
                }))
                .advise("read these steps: `continueOnError` lets a failed one pass")
        }
        _ if !no_agent.is_empty() => Diagnosis::new(
            "no-matching-agent",
            "failed at once, because no agent meets its demands",
        )
        .because(no_agent)
        .advise(DEMANDS),
        _ if !invalid.is_empty() => Diagnosis::new("invalid-pipeline", "never started")
            .because(invalid)
            .advise("correct the pipeline's file"),
        _ => failure::explain(api, build, timeline)?,
    };
    Ok(diagnosis.field("result", result))
}

/// A rejection leaves no failed task, and a time-out only skips the stage.
fn gate_verdict(api: &Api, timeline: &Timeline) -> Result<Option<Diagnosis>, Halt> {
    let is_skipped = |record: &Record| {
        timeline.around(record, "Stage").is_some_and(|stage| stage.details.result == "skipped")
    };
    let doubtful: Vec<_> = timeline
        .of_kind(APPROVAL)
        .filter(|record| record.details.result != "succeeded" || is_skipped(record))
        .collect();
    let read = each(&doubtful, |record| api.briefly().approval(&record.id));
    let approvals = api.optional(read, "how the approvals ended", "using only the timeline")?;

    let verdicts = doubtful.iter().enumerate().filter_map(|(index, record)| {
        let approval = approvals.as_ref().and_then(|all| all.get(index));
        let stage = timeline.stage_of(record);
        match (approval.map(|approval| approval.status.as_str()), record.details.result.as_str()) {
            (Some("timedOut"), _) => Some(timed_out(&stage)),
            (None, result) if is_skipped(record) && result != "canceled" => Some(timed_out(&stage)),
            (Some("rejected"), _) | (None, "failed") => {
                let steps = approval
                    .iter()
                    .flat_map(|approval| &approval.details.steps)
                    .filter(|step| step.status == "rejected");
                let rejected =
                    Diagnosis::new("rejected", format!("was rejected at the approval for {stage}"));
                Some(
                    rejected
                        .because(
                            steps.map(|step| {
                                format!("{} rejected it: {}", step.person(), step.comment)
                            }),
                        )
                        .advise("no test failed. To ask again, rerun the stage"),
                )
            }
            _ => None,
        }
    });
    Ok(verdicts.min_by_key(|verdict| verdict.reason != "rejected"))
}

fn timed_out(stage: &str) -> Diagnosis {
    Diagnosis::new(
        "approval-timed-out",
        format!("skipped {stage}, because nobody approved it in time"),
    )
    .advise("the build may look green, but that stage did not run. Rerun it, and approve it")
}

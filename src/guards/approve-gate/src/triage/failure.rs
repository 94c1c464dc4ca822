//! Why a job failed or was stopped, in run-phase's reasons.

use ci_guards_core::{Halt, text};
use ci_guards_diagnose::{Cause, Facts, Reason, diagnose};

use super::diagnosis::Diagnosis;
use crate::api::Api;
use crate::model::Build;
use crate::timeline::{Record, Timeline};

const SHOWN_LINES: usize = 30;
const AGENT_GONE: [&str; 2] = ["received a shutdown signal", "We stopped hearing from agent"];
const OOM_KILLER: [&str; 3] = ["Out of memory: Killed process", "oom-kill:", "OOMKilled"];
/// What run-phase can find out on the agent, and a log cannot show.
const KNOWN_TO_RUN_PHASE: [Reason; 6] = [
    Reason::HostOom,
    Reason::Timeout,
    Reason::Hang,
    Reason::NoTests,
    Reason::TooFewTests,
    Reason::NoEvidence,
];

const SUSPECT_MEMORY: &str = "suspect memory first, though this does not prove it: look for `Out of memory` in `journalctl -k` on the agent's host";

struct Judged {
    reason: Reason,
    cause: Option<Cause>,
    /// The line of the log that shows the error.
    line: Option<String>,
    suspects_memory: bool,
}

pub(super) fn explain(api: &Api, build: &Build, timeline: &Timeline) -> Result<Diagnosis, Halt> {
    let ended_badly = |record: &&Record| {
        ["failed", "canceled", "abandoned"].contains(&&*record.details.result)
            || record.is_running()
    };
    let first = |kind| {
        let bad = timeline.of_kind(kind).filter(ended_badly);
        bad.min_by_key(|record| {
            (record.details.result != "failed", &record.details.start_time, record.details.order)
        })
    };
    let step = first("Task");
    let job = step.and_then(|step| timeline.around(step, "Job")).or_else(|| first("Job"));
    let check = timeline
        .records
        .iter()
        .find(|record| record.kind.starts_with("Checkpoint.") && record.details.result == "failed");
    let errors: Vec<_> = step
        .iter()
        .chain(&job)
        .chain(&check)
        .flat_map(|record| record.errors())
        .map(str::to_owned)
        .collect();

    let log = match step.or(job).and_then(|record| record.details.log.number()) {
        Some(log) => api.optional(
            api.briefly().log_tail(build.id, log),
            "what the failed step printed",
            "using only its errors in the timeline",
        )?,
        None => None,
    };
    let lines: Vec<_> = log.iter().flat_map(|log| log.lines()).map(without_time_stamp).collect();
    // The log of a step has its errors too, unless its agent was lost.
    let unlogged = errors.iter().filter(|error| !log.iter().any(|log| log.contains(*error)));
    let all: Vec<_> = lines.iter().copied().chain(unlogged.map(String::as_str)).collect();
    let name = step.or(job).or(check).map(|record| record.details.name.as_str());
    let Judged { reason, cause, line, suspects_memory } =
        judge(&all.join("\n"), name.unwrap_or(""), build.details.result == "canceled");

    let place = name
        .map_or_else(|| "with no failed step and no log".to_owned(), |name| format!("in `{name}`"));
    let because = cause.map(|cause| format!(": {}", cause.what())).unwrap_or_default();
    let line = line.filter(|line| !errors.iter().any(|error| error.contains(line)));
    let mut diagnosis = Diagnosis::new(
        reason.name(),
        format!("ended as {} {place}{because}", build.details.result),
    )
    .because(line.into_iter().chain(errors))
    .field("step", step.map(|step| step.details.name.as_str()))
    .field("job", job.map(|job| job.details.name.as_str()))
    .field("suspect", suspects_memory.then_some("memory"));
    let shown = lines[lines.len().saturating_sub(SHOWN_LINES)..]
        .iter()
        .map(|line| text::excerpt(line, 400));
    (diagnosis.log, diagnosis.cause) = (shown.collect::<Vec<_>>().join("\n"), cause);

    let advice = match (suspects_memory, cause) {
        (true, _) => [&[SUSPECT_MEMORY], Reason::HostOom.advice()].concat(),
        (false, Some(cause)) => vec![cause.advice()],
        (false, None) => reason.advice().to_vec(),
    };
    Ok(advice.into_iter().fold(diagnosis, Diagnosis::advise))
}

fn without_time_stamp(line: &str) -> &str {
    match line.split_once(' ') {
        Some((stamp, rest)) if stamp.ends_with('Z') && stamp.get(4..5) == Some("-") => rest,
        _ => line,
    }
}

/// Azure reports every exit 137 as "out of memory", so that is only a suspicion.
fn judge(log: &str, step: &str, was_cancelled: bool) -> Judged {
    let has_any = |signs: &[&str]| signs.iter().any(|sign| log.contains(sign));
    let (found, is_agent_gone) = (diagnose(log), has_any(&AGENT_GONE));
    let mut facts = Facts::default();
    facts.exit_code = exit_code(log);
    facts.oom_killed = has_any(&OOM_KILLER);
    facts.timed_out = has_any(&["ran longer than the maximum time", "The task has timed out"]);
    facts.cancelled = was_cancelled && !facts.timed_out && !is_agent_gone;
    facts.collection_failed = has_any(&["error during collection", "errors during collection"]);
    // A run that is killed may have had failures before that.
    facts.tests_failed =
        found.as_ref().is_some_and(|found| found.tests_failed) && facts.exit_code != Some(137);
    facts.sign = found.as_ref().and_then(|found| found.reason);
    facts.sign = facts.sign.or(is_agent_gone.then_some(Reason::Infrastructure));

    let of_run_phase = KNOWN_TO_RUN_PHASE
        .into_iter()
        .find(|reason| log.contains(&format!("next: {}", reason.advice()[0])));
    let has_no_tests = facts.exit_code == Some(5) && has_any(&["no tests ran", " deselected in "]);
    let reason = match (of_run_phase, facts.reason()) {
        (None, Reason::CommandFailed) if has_no_tests => Reason::NoTests,
        (known, reason) => known.unwrap_or(reason),
    };
    // An error in the log did not end a build that someone cancelled.
    let (cause, line) =
        found.filter(|_| !facts.cancelled).map(|found| (found.cause, found.line)).unzip();
    let is_test_step =
        step.to_lowercase().contains("test") || has_any(&["test session starts", " PASSED"]);
    let is_unexplained = matches!(reason, Reason::Signal | Reason::Infrastructure);
    let suspects_memory =
        is_unexplained && (facts.exit_code == Some(137) || is_agent_gone && is_test_step);
    Judged { reason, cause: cause.flatten(), line, suspects_memory }
}

/// From the agent's or a task's message, such as "Bash exited with code '137'.".
fn exit_code(log: &str) -> Option<i32> {
    let after = ["exited with code '", "Exit code ", "exit code: ", "completed with exit code "]
        .iter()
        .find_map(|sign| log.rsplit_once(sign))?
        .1;
    text::number(after.split(|c: char| !c.is_ascii_digit()).next()?)
}

//! Why a job failed or was stopped, in run-phase's reasons.

use ci_guards_diagnose::{Facts, Reason, Signs};
use ci_guards_step::{Halt, text};

use super::Diagnosis;
use crate::api::Api;
use crate::model::Build;
use crate::timeline::{Record, Timeline};

const SHOWN_LINES: usize = 30;
const AGENT_GONE: [&str; 2] = ["received a shutdown signal", "We stopped hearing from agent"];
const TESTS_FAILED: [&str; 6] = [
    "FAILED ",
    "test result: FAILED",
    "tests failed out of",
    "[  FAILED  ]",
    "--- FAIL:",
    " failed in ",
];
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
            "going by its errors alone",
        )?,
        None => None,
    };
    let lines: Vec<_> = log.iter().flat_map(|log| log.lines()).map(without_time_stamp).collect();
    let all = format!("{}\n{}\n", lines.join("\n"), errors.join("\n"));
    let name = step.or(job).or(check).map(|record| record.details.name.as_str());
    let (reason, suspects_memory) =
        judge(&all, name.unwrap_or(""), build.details.result == "canceled");

    let place = name
        .map_or_else(|| "with no failed step and no log".to_owned(), |name| format!("in `{name}`"));
    let mut diagnosis =
        Diagnosis::new(reason.name(), format!("ended as {} {place}", build.details.result))
            .because(errors)
            .field("step", step.map(|step| step.details.name.as_str()))
            .field("job", job.map(|job| job.details.name.as_str()))
            .field("suspect", suspects_memory.then_some("memory"));
    let shown = lines[lines.len().saturating_sub(SHOWN_LINES)..]
        .iter()
        .map(|line| text::excerpt(line, 400));
    diagnosis.log = shown.collect::<Vec<_>>().join("\n");
    if suspects_memory {
        diagnosis = diagnosis.advise("suspect memory first, though this does not prove it: look for `Out of memory` in `journalctl -k` on the agent's host");
    }
    let advice = if suspects_memory { Reason::HostOom } else { reason }.advice();
    Ok(advice.iter().fold(diagnosis, |diagnosis, advice| diagnosis.advise(*advice)))
}

fn without_time_stamp(line: &str) -> &str {
    match line.split_once(' ') {
        Some((stamp, rest)) if stamp.ends_with('Z') && stamp.get(4..5) == Some("-") => rest,
        _ => line,
    }
}

/// The reason, and whether it points to memory. Azure words every exit 137 as "out of memory".
fn judge(log: &str, step: &str, was_cancelled: bool) -> (Reason, bool) {
    let has_any = |signs: &[&str]| signs.iter().any(|sign| log.contains(sign));
    if let Some(reason) = KNOWN_TO_RUN_PHASE
        .into_iter()
        .find(|reason| log.contains(&format!("next: {}", reason.advice()[0])))
    {
        return (reason, false);
    }
    let mut signs = Signs::default();
    signs.search(log.as_bytes(), 0);
    let is_agent_gone = has_any(&AGENT_GONE);
    let mut facts = Facts::default();
    facts.exit_code = exit_code(log);
    facts.oom_killed = has_any(&OOM_KILLER);
    facts.timed_out = has_any(&["ran longer than the maximum time", "The task has timed out"]);
    facts.cancelled = was_cancelled && !facts.timed_out && !is_agent_gone;
    facts.collection_failed = has_any(&["error during collection", "errors during collection"]);
    // A run that is killed may have had failures before that.
    facts.tests_failed = has_any(&TESTS_FAILED) && facts.exit_code != Some(137);
    facts.sign = signs
        .strongest()
        .map(|sign| sign.reason)
        .or(is_agent_gone.then_some(Reason::Infrastructure));

    let reason = match facts.reason() {
        Reason::CommandFailed
            if facts.exit_code == Some(5) && has_any(&["no tests ran", " deselected in "]) =>
        {
            Reason::NoTests
        }
        reason => reason,
    };
    let is_test_step =
        step.to_lowercase().contains("test") || has_any(&["test session starts", " PASSED"]);
    let is_unexplained = matches!(reason, Reason::Signal | Reason::Infrastructure);
    (reason, is_unexplained && (facts.exit_code == Some(137) || is_agent_gone && is_test_step))
}

/// From "Bash exited with code '137'." or "Exit code 137 returned from process".
fn exit_code(log: &str) -> Option<i32> {
    let after = ["exited with code '", "Exit code ", "exit code: "]
        .iter()
        .find_map(|sign| log.rsplit_once(sign))?
        .1;
    text::number(after.split(|c: char| !c.is_ascii_digit()).next()?)
}

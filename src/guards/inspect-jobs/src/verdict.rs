//! What a job's files say about it.

use ci_guards_diagnose::{Facts, Signs};
use ci_guards_step::text;
use serde_json::Value;

use crate::records::{File, Job, Kind};

const TRACEBACK: &str = "Traceback (most recent call last)";
const FATAL: [&str; 7] = [
    "Segmentation fault",
    "Fatal Python error",
    "core dumped",
    "DUE TO TIME LIMIT",
    "oom-kill",
    "oom_kill",
    "*** JOB ",
];
const BAD_STATES: [&str; 7] =
    ["FAILED", "TIMEOUT", "OUT_OF_MEMORY", "CANCELLED", "NODE_FAIL", "PREEMPTED", "BOOT_FAIL"];

#[derive(Debug, PartialEq, Eq)]
pub(crate) enum Verdict {
    Succeeded,
    /// The reason, and the line that shows it.
    Failed(&'static str, String),
    NoResult,
}

impl Verdict {
    pub(crate) fn name(&self) -> &'static str {
        match self {
            Self::Succeeded => "succeeded",
            Self::Failed(..) => "failed",
            Self::NoResult => "no-result",
        }
    }
}

/// The last traceback with its exception, or else the last fatal line.
pub(crate) fn fault_in(log: &str) -> Option<String> {
    let Some(start) = log.rfind(TRACEBACK) else {
        return log
            .lines()
            .rfind(|line| FATAL.iter().any(|sign| line.contains(sign)))
            .map(|line| text::excerpt(line, 400));
    };
    // torchrun puts `[rank0]: ` before each line.
    let prefix = log[..start].rsplit('\n').next().unwrap_or("");
    let lines: Vec<_> =
        log[start..].lines().map(|line| line.strip_prefix(prefix).unwrap_or(line)).collect();
    let end = lines
        .iter()
        .skip(1)
        .position(|line| !line.starts_with(' '))
        .map_or(lines.len(), |at| at + 2);
    Some(
        lines[end.saturating_sub(30)..end]
            .iter()
            .map(|line| text::excerpt(line, 400))
            .collect::<Vec<_>>()
            .join("\n"),
    )
}

pub(crate) fn parsed(file: &File) -> serde_json::Result<Value> {
    serde_json::from_str(&file.text())
}

/// Whether a result file tells of success. `None` if it tells nothing.
fn outcome(file: &File) -> Option<bool> {
    match (file.kind, parsed(file)) {
        (Kind::Pickle, _) if file.bytes > Some(0) => {
            Some(!file.path.rsplit('/').next()?.contains("error"))
        }
        (Kind::Json, Ok(result)) => {
            let status = result["status"].as_str().map(str::to_lowercase);
            let has_error = result
                .get("error")
                .is_some_and(|error| ![Value::Null, false.into(), "".into()].contains(error));
            match (result["success"].as_bool(), status.as_deref()) {
                (Some(false), _)
                | (_, Some("failed" | "failure" | "error" | "cancelled" | "timeout")) => {
                    Some(false)
                }
                (Some(true), _)
                | (_, Some("success" | "succeeded" | "completed" | "ok" | "passed" | "done")) => {
                    Some(true)
                }
                _ if has_error => Some(false),
                (_, None) => Some(true),
                (_, Some(_)) => None,
            }
        }
        _ => None,
    }
}

pub(crate) fn of(job: &Job) -> Verdict {
    let logs = || job.files.iter().filter(|file| file.kind == Kind::Log).map(|file| file.text());
    let fault = logs().filter_map(|log| fault_in(&log)).next_back();
    let bad_result = job
        .files
        .iter()
        .find(|file| outcome(file) == Some(false))
        .map(|file| format!("{} reports a failure", file.path));
    let bad_state = job.slurm.as_deref().filter(|state| BAD_STATES.contains(state));
    let has_succeeded = job.files.iter().any(|file| outcome(file) == Some(true))
        || job.slurm.as_deref() == Some("COMPLETED") && fault.is_none();
    if has_succeeded && bad_result.is_none() && bad_state.is_none() {
        return Verdict::Succeeded;
    }
    let last_line = fault.as_ref().and_then(|fault| fault.lines().last()).map(str::to_owned);
    let Some(line) =
        last_line.or(bad_result).or(bad_state.map(|state| format!("Slurm says {state}")))
    else {
        return Verdict::NoResult;
    };

    let (mut signs, mut facts) = (Signs::default(), Facts::default());
    job.files.iter().for_each(|file| signs.search(&file.content, 0));
    let has = |words: &[&str]| logs().any(|log| words.iter().any(|word| log.contains(word)));
    facts.sign = signs.strongest().map(|sign| sign.reason);
    facts.oom_killed = bad_state == Some("OUT_OF_MEMORY") || has(&["oom-kill", "oom_kill"]);
    facts.timed_out = bad_state == Some("TIMEOUT") || has(&["DUE TO TIME LIMIT"]);
    facts.cancelled =
        !facts.timed_out && (bad_state == Some("CANCELLED") || has(&["CANCELLED AT"]));
    facts.signal = has(&["Segmentation fault", "core dumped"]).then_some(11);
    Verdict::Failed(facts.reason().name(), line)
}

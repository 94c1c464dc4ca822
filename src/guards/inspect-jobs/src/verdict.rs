//! What a job's files say about it.

use std::borrow::Cow;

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
    let fault = logs(job).filter_map(|log| fault_in(&log)).next_back();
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
    Verdict::Failed(diagnose(job, bad_state), line)
}

fn logs(job: &Job) -> impl DoubleEndedIterator<Item = Cow<'_, str>> {
    job.files.iter().filter(|file| file.kind == Kind::Log).map(File::text)
}

fn diagnose(job: &Job, bad_state: Option<&str>) -> &'static str {
    let (mut signs, mut facts) = (Signs::default(), Facts::default());
    job.files.iter().for_each(|file| signs.search(&file.content, 0));
    let has = |words: &[&str]| logs(job).any(|log| words.iter().any(|word| log.contains(word)));
    facts.sign = signs.strongest().map(|sign| sign.reason);
    facts.oom_killed = bad_state == Some("OUT_OF_MEMORY") || has(&["oom-kill", "oom_kill"]);
    facts.timed_out = bad_state == Some("TIMEOUT") || has(&["DUE TO TIME LIMIT"]);
    facts.cancelled =
        !facts.timed_out && (bad_state == Some("CANCELLED") || has(&["CANCELLED AT"]));
    facts.signal = has(&["Segmentation fault", "core dumped"]).then_some(11);
    facts.reason().name()
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Each file is a name and its content. An empty `slurm` is no state.
    fn judged(files: &[(&str, &str)], slurm: &str) -> &'static str {
        let file = |(path, content): &(&str, &str)| File {
            path: format!("error/{path}"),
            kind: match path.rsplit('.').next() {
                Some("json") => Kind::Json,
                Some("pkl") => Kind::Pickle,
                _ => Kind::Log,
            },
            bytes: Some(content.len() as u64),
            content: content.as_bytes().to_vec(),
        };
        let slurm = (!slurm.is_empty()).then(|| slurm.to_owned());
        of(&Job { files: files.iter().map(file).collect(), slurm, ..Job::default() }).name()
    }

    #[test]
    fn a_result_file_speaks_for_its_job() {
        let table = [
            ("r.json", "{}", "succeeded"),
            ("r.json", r#"{"status": "OK", "error": "a retry"}"#, "succeeded"),
            ("r.json", r#"{"error": null}"#, "succeeded"),
            ("r.json", r#"{"error": "no GPU"}"#, "failed"),
            ("r.json", r#"{"success": false, "status": "done"}"#, "failed"),
            ("r.json", r#"{"status": "running"}"#, "no-result"),
            ("r.json", "{", "no-result"),
            ("result.pkl", "x", "succeeded"),
            ("result.pkl", "", "no-result"),
            ("error.pkl", "x", "failed"),
        ];
        for (name, content, expected) in table {
            assert_eq!(judged(&[(name, content)], ""), expected, "{name} {content}");
        }
    }

    #[test]
    fn a_sign_of_failure_beats_one_of_success() {
        let (good, crash) = (("r.json", "{}"), ("a.log", "Segmentation fault"));
        assert_eq!(judged(&[], "COMPLETED"), "succeeded");
        assert_eq!(judged(&[], "RUNNING"), "no-result");
        assert_eq!(judged(&[crash], "COMPLETED"), "failed");
        assert_eq!(judged(&[good], "TIMEOUT"), "failed");
        assert_eq!(judged(&[good, ("error.pkl", "x")], ""), "failed");
    }

    #[test]
    fn a_traceback_ends_with_its_exception() {
        let log =
            format!("[r0]: {TRACEBACK}:\n[r0]:   a\n[r0]:   b\n[r0]:   c\n[r0]: KeyError\nbye\n");
        assert_eq!(fault_in(&log), Some(format!("{TRACEBACK}:\n  a\n  b\n  c\nKeyError")));
    }
}

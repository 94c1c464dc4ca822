//! Puts the end of `run` or `hold` into words, fields and outputs.

use ci_guards_slurm::Job;
use ci_guards_step::{Halt, Report, State, Step};

use crate::dispatch::History;
use crate::verdict::Verdict;

const RECLAIM: &str = "leave it to a later step under `if: always()`, which runs";

pub(crate) fn of(
    verdict: Result<Verdict, Halt>,
    left: &Result<Vec<Job>, Halt>,
    history: &History,
    step: &Step,
) -> Report {
    let last = history.last.as_ref();
    let exit_code = if let Ok(verdict) = &verdict { verdict.exit_code } else { None };
    let doubt = match left {
        Ok(jobs) if jobs.is_empty() => None,
        Ok(jobs) => Some(
            jobs.iter()
                .map(|job| format!("job {} is still {}", job.id, job.state))
                .collect::<Vec<_>>()
                .join(", "),
        ),
        Err(halt) => Some(halt.to_string()),
    };
    let unconfirmed = doubt
        .as_ref()
        .map(|doubt| format!("could not confirm that the job has left the queue ({doubt})"));
    // A job that recorded its end lets go of its nodes by itself.
    let may_leak =
        unconfirmed.as_ref().filter(|_| last.is_none_or(|last| last.records.end.is_none()));

    let mut report = match (verdict, may_leak) {
        (Err(halt), Some(doubt)) => {
            Report::halted(&halt, &format!("the command's fate is unknown, and the guard {doubt}"))
        }
        (Err(halt @ Halt::Signal(_)), None) => Report::halted(&halt, "no job is left running"),
        (Err(halt), None) => Report::halted(&halt, "the command has no result"),
        (Ok(verdict), Some(doubt)) if left.is_err() => Report::new(
            State::QueryFailed,
            "not-released",
            format!("{}, and the guard {doubt}", verdict.message),
        ),
        (Ok(verdict), _) => {
            unconfirmed.iter().for_each(|doubt| step.warn(doubt));
            let report = Report::new(verdict.state, &verdict.reason, verdict.message)
                .quote("what came back", &verdict.said);
            advice(&verdict.reason).into_iter().fold(report, Report::advise)
        }
    };
    if may_leak.is_some() {
        report = report.advise_command(RECLAIM, "reclaim-slurm-jobs --this-job");
    }

    let nodes = last.map_or(&[][..], |last| &last.nodes);
    let (id, mode) = (last.map(|last| last.id), last.map(|last| last.mode.words().0));
    report
        .output("job-id", id.map(|id| id.to_string()).unwrap_or_default())
        .output("mode", mode.unwrap_or(""))
        .output("nodes", nodes.join(","))
        .output("exit-code", exit_code.map(|code| code.to_string()).unwrap_or_default())
        .field("job_id", id)
        .field("mode", mode)
        .field("nodes", nodes)
        .field("exit_code", exit_code)
        .field("job_state", last.and_then(|last| last.job.as_ref()).map(|job| job.state.as_str()))
        .field("attempts", history.tries)
        .field("excluded", history.excluded.clone())
        .field("released", doubt.is_none())
}

fn advice(reason: &str) -> Option<&'static str> {
    Some(match reason {
        "submit-refused" | "can-never-start" => {
            "compare the request with the partition's limits, in `scontrol show partition`"
        }
        "never-placed" | "lost-race" => {
            "see who holds the nodes with `squeue`, and raise --queue-timeout or --spill-cap"
        }
        "launch-failed" => {
            "check that the nodes can write to --shared-dir, and read their slurmd logs"
        }
        "node-check-failed" => "the check's output is above. Repair or drain those nodes",
        "vanished" => {
            "check that --shared-dir is shared with the nodes. If it lags, raise --timeout"
        }
        "node-failure" | "preempted" | "requeued" => {
            "the command is not at fault. Run the step again"
        }
        "cleanup-failed" => "its output is above. Check the nodes for what it left running",
        _ => return None,
    })
}

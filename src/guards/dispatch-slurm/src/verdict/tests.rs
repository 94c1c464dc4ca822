use ci_guards_step::Fault;
use serde_json::json;

use super::*;
use crate::folder::{Attempt, End, Records};
use crate::placement::Mode;

const PASSED: End =
    End { has_run: true, exit_code: 0, was_signalled: false, cleanup_code: 0, log_bytes: 0 };

/// An empty `state` is a job that is no longer listed.
fn submitted(state: &str, end: Option<End>) -> Submitted {
    Submitted {
        id: 1,
        mode: Mode::Open,
        attempt: Attempt::default(),
        records: Records { end, ..Records::default() },
        job: (!state.is_empty()).then(|| Job::new(1, "ci", state)),
        nodes: vec!["n1".to_owned(), "n2".to_owned()],
    }
}

fn in_words(next: Next) -> String {
    match next {
        Next::Over(verdict) => format!("{} {}", verdict.state.exit_code(false), verdict.reason),
        Next::Retry(verdict, without) => {
            format!("retry {} without {}", verdict.reason, without.join(","))
        }
        Next::Move(_) => "move".to_owned(),
    }
}

#[test]
fn only_a_whole_record_of_exit_0_that_the_scheduler_does_not_deny_is_ok() {
    let table = [
        ("COMPLETED", Some(PASSED), "0 completed"),
        ("", Some(PASSED), "0 completed"),
        ("COMPLETED", None, "4 vanished"),
        ("", None, "4 vanished"),
        ("FAILED", None, "1 signal"),
        ("FAILED", Some(PASSED), "1 job-failed"),
        ("TIMEOUT", Some(PASSED), "1 timeout"),
        ("PENDING", Some(PASSED), "1 requeued"),
        ("COMPLETED", Some(End { was_signalled: true, ..PASSED }), "1 signal"),
        ("COMPLETED", Some(End { cleanup_code: 1, ..PASSED }), "1 cleanup-failed"),
        ("COMPLETED", Some(End { has_run: false, ..PASSED }), "retry launch-failed without n1,n2"),
        ("FAILED", Some(End { exit_code: 3, cleanup_code: 1, ..PASSED }), "1 command-failed"),
        ("FAILED", Some(End { exit_code: 137, ..PASSED }), "1 signal"),
    ];
    for (state, end, expected) in table {
        assert_eq!(in_words(judge(&submitted(state, end), &[])), expected, "{state} {end:?}");
    }
}

#[test]
fn a_job_that_never_began_is_tried_again_unless_it_was_ended() {
    let table = [
        ("", "4 vanished"),
        ("CANCELLED", "1 job-cancelled"),
        ("FAILED", "retry launch-failed without n1"),
    ];
    for (state, expected) in table {
        assert_eq!(in_words(without_a_start(&submitted(state, None))), expected);
    }
    for (bad, without) in [("n2", "n2"), ("a-host", "n1,n2")] {
        let mut job = submitted("FAILED", Some(End { has_run: false, ..PASSED }));
        job.records.bad_nodes.push(bad.to_owned());
        assert_eq!(
            in_words(judge(&job, &[])),
            format!("retry node-check-failed without {without}")
        );
    }
}

#[test]
fn the_schedulers_words_are_read() {
    let table = [
        ("PENDING", "PartitionTimeLimit", [true, true, false]),
        ("PENDING", "launch_failed_requeued_held", [true, false, true]),
        ("PENDING", "JobHoldMaxRequeue", [true, false, true]),
        ("RUNNING", "None", [false; 3]),
    ];
    for (state, reason, expected) in table {
        let mut job = Job::new(1, "ci", state);
        job.reason = reason.to_owned();
        assert_eq!(
            [has_bad_end, can_never_start, is_held_after_requeue].map(|is| is(&job)),
            expected
        );
    }
}

#[test]
fn an_inner_guard_speaks_for_its_own_exit_code_and_a_red_run_phase_always() {
    let table = [
        (0, "run-phase", State::Ok, "0 inner"),
        (0, "run-phase", State::Failed, "1 inner"),
        (0, "run-phase", State::ConfirmedEmpty, "3 inner"),
        (0, "gate-tier", State::Failed, "0 completed"),
        (4, "gate-tier", State::QueryFailed, "4 inner"),
        (1, "run-phase", State::Ok, "1 command-failed"),
        (1, "run-phase", State::ConfirmedEmpty, "1 command-failed"),
    ];
    for (code, guard, state, expected) in table {
        let inner = json!({ "guard": guard, "state": state, "reason": "inner", "message": "",
            "exit_code": state.exit_code(false), "counts": {} });
        let verdict = of_command(code, &[serde_json::from_value(inner).unwrap()]);
        assert_eq!(verdict.exit_code, Some(code));
        assert_eq!(in_words(Next::Over(verdict)), expected, "{code} {guard} {state:?}");
    }
}

#[test]
fn a_verdict_keeps_its_evidence() {
    let job = submitted("TIMEOUT", Some(End { exit_code: 143, ..PASSED }));
    assert!(matches!(judge(&job, &[]), Next::Over(Verdict { exit_code: Some(143), .. })));
    let refusal = QueryError::new("sbatch", Fault::Exit(1), "no such node");
    assert_eq!(Verdict::refused(&refusal).said, "no such node");
    let last =
        Verdict::new(State::Failed, "launch-failed", String::new()).with_no_node_left(&refusal);
    assert!(last.said == "no such node" && last.message.contains("excluded nodes"));
}

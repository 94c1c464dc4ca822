use ci_guards_process::supervise::Stopped;
use ci_guards_runners::{Ended, Runner};
use serde_json::json;

use super::*;

const SELF: &str = "run-phase";

#[test]
fn only_exit_0_with_whole_evidence_of_a_pass_is_ok_and_only_agreement_is_empty() {
    for case in 0..1 << 6 {
        let [passed, failed, found, has_gap, timed_out, misused] =
            std::array::from_fn(|bit| case >> bit & 1 == 1);
        for exit in [Exit::Code(0), Exit::Code(1), Exit::Code(5), Exit::Signal(9)] {
            let counts = Counts::new(passed.into(), failed.into(), 1);
            let mut evidence = Account::default();
            (evidence.tally.counts, evidence.found, evidence.no_tests_code) =
                (counts, found, Some(5));
            evidence.gap = has_gap.then(|| Gap::broke_off(""));
            evidence.misuse = misused.then(String::new);
            let mut observed = Observed::default();
            observed.ended.exit = Some(exit);
            observed.ended.stopped = timed_out.then_some(Stopped::Timeout(Default::default()));

            let state = judge(&observed, Some(&evidence)).state;
            let sound = found && !has_gap && !failed && !timed_out && !misused;
            assert_eq!(
                state == State::Ok,
                sound && passed && exit == Exit::Code(0),
                "{observed:?}"
            );
            let may_be_empty = matches!(exit, Exit::Code(0 | 5));
            assert_eq!(
                state == State::ConfirmedEmpty,
                sound && !passed && may_be_empty,
                "{observed:?}"
            );
        }
    }
}

fn ran(passed: u64, failed: u64) -> Evidence {
    let tests = Counts::new(passed, failed, 0).into();
    vec![Run { runner: Runner::PYTEST, tests, ..Run::default() }].into()
}

fn with_gap(mut evidence: Evidence, gap: Gap) -> Evidence {
    evidence.add_gap(gap);
    evidence
}

fn misused() -> Evidence {
    let mut evidence = ran(0, 0);
    evidence.runs.push(Run { ended: Ended::Refused(String::new()), ..Run::default() });
    evidence
}

fn of_unknown_runner() -> Evidence {
    vec![Run::default()].into()
}

fn inner(guard: &str, state: State, passed: u64) -> InnerResult {
    let counts = if guard == SELF { json!({ "passed": passed }) } else { json!({}) };
    let result = json!({ "guard": guard, "state": state, "reason": "inner", "message": "",
        "exit_code": state.exit_code(false), "counts": counts, "judges_tests": guard == SELF });
    serde_json::from_value(result).unwrap()
}

fn observed(code: i32, console: Evidence, inner: &[InnerResult]) -> Observed {
    let mut observed = Observed { console, ..Observed::default() };
    (observed.ended.exit, observed.ended.inner) = (Some(Exit::Code(code)), Ok(inner.to_vec()));
    observed
}

fn exit_code(observed: &Observed, no_tests: bool) -> u8 {
    judge(
        observed,
        evidence(observed, &plan::Evidence { no_tests, ..plan::Evidence::default() }).as_ref(),
    )
    .state
    .exit_code(false)
}

#[test]
fn a_report_outranks_the_log_unless_the_run_broke_off_or_failed() {
    let table = [
        (0, ran(1, 0), Evidence::default(), 0),
        (0, Evidence::default(), ran(1, 0), 4),
        (0, ran(1, 0), ran(0, 1), 1),
        (0, ran(1, 0), misused(), 1),
        (0, ran(1, 0), with_gap(ran(1, 0), Gap::new("", "")), 0),
        (0, ran(1, 0), with_gap(ran(1, 0), Gap::broke_off("")), 4),
        (5, of_unknown_runner(), ran(0, 0), 3),
        (5, ran(0, 0), misused(), 1),
        (5, ran(0, 0), ran(1, 0), 1),
        (5, ran(1, 0), ran(0, 0), 1),
    ];
    for (code, reports, console, expected) in table {
        let observed = Observed { reports: Some(reports), ..observed(code, console, &[]) };
        assert_eq!(exit_code(&observed, false), expected, "{observed:?}");
    }
    let alone = [ran(1, 0), ran(1, 1), ran(0, 0)]
        .map(|report| {
            ci_guards_runners::judge(Sources { reports: Some(&report), ..Sources::default() })
        })
        .map(|account| judge_reports(&account).state.exit_code(false));
    assert_eq!(alone, [0, 1, 3]);
}

#[test]
fn an_inner_run_phase_adds_passes_and_hides_nothing() {
    let table = [
        (Evidence::default(), 2, Some(2), 0),
        (Evidence::default(), 0, Some(0), 3),
        (ran(1, 0), 2, Some(2), 0),
        (ran(3, 0), 2, Some(3), 0),
        (misused(), 0, Some(0), 1),
        (ran(1, 1), 2, Some(1), 1),
        (with_gap(ran(1, 0), Gap::broke_off("")), 2, Some(1), 4),
    ];
    for (console, relayed, passed, expected) in table {
        let observed = observed(0, console, &[inner(SELF, State::Ok, relayed)]);
        let counted = evidence(&observed, &plan::Evidence::default())
            .map(|evidence| evidence.tally.counts.passed);
        assert_eq!((counted, exit_code(&observed, false)), (passed, expected), "{observed:?}");
    }
    assert_eq!(
        exit_code(&observed(0, Evidence::default(), &[inner("other", State::Ok, 0)]), false),
        4
    );
}

#[test]
fn an_inner_guard_is_empty_for_the_whole_only_if_nothing_else_ran() {
    use State::{ConfirmedEmpty, Failed, QueryFailed};
    let table = [
        (3, ran(0, 0), SELF, ConfirmedEmpty, false, 3),
        (0, ran(0, 0), SELF, ConfirmedEmpty, false, 3),
        (3, ran(1, 0), SELF, ConfirmedEmpty, false, 1),
        (3, ran(0, 1), SELF, ConfirmedEmpty, false, 1),
        (3, ran(1, 1), SELF, ConfirmedEmpty, false, 1),
        (3, ran(0, 0), "other", ConfirmedEmpty, false, 1),
        (3, ran(0, 0), "other", ConfirmedEmpty, true, 3),
        (1, ran(0, 0), SELF, ConfirmedEmpty, false, 1),
        (4, ran(1, 0), "other", QueryFailed, false, 4),
        (0, ran(1, 0), "other", QueryFailed, false, 0),
        (0, ran(1, 0), SELF, Failed, true, 1),
    ];
    for (code, console, guard, state, no_tests, expected) in table {
        let observed = observed(code, console, &[inner(guard, state, 0)]);
        assert_eq!(exit_code(&observed, no_tests), expected, "{observed:?}");
    }
}

#[test]
fn a_kill_for_memory_explains_missing_evidence() {
    let observed = Observed { oom: Oom::Killed(1), ..observed(0, Evidence::default(), &[]) };
    let verdict = judge(&observed, Some(&Account::default()));
    assert_eq!((verdict.state, &*verdict.reason), (State::QueryFailed, "host-oom"));
}

#[test]
fn an_inner_guards_cause_and_advice_pass_through_whatever_the_log_says() {
    let mut inner = inner(SELF, State::Failed, 0);
    inner.verdict = Verdict { cause: Some("disk-full".into()), ..inner.verdict }.advise("this");
    let verdict = judge(&observed(1, Evidence::default(), std::slice::from_ref(&inner)), None);
    assert_eq!(verdict, Verdict { message: "run-phase: ".into(), ..inner.verdict });
}

//! Running jobs, holds, and how they end.

use serde_json::json;

use super::*;

#[test]
fn only_a_whole_record_of_exit_0_that_the_scheduler_does_not_deny_is_ok() {
    // A record is the stage, the exit code, whether a signal came, and the clean-up's exit code.
    let table = [
        "1 7 Completed / end=ran,0,0,0 => exit 0 completed",
        "1 empty / end=ran,0,0,0 => exit 0 completed",
        "1 7 Failed / end=ran,0,0,0 => exit 1 job-failed",
        "1 7 Timeout / end=ran,0,0,0 => exit 1 timeout",
        "1 7 Pending / end=ran,0,0,0 => exit 1 requeued",
        "1 7 Completed / end=ran,0,1,0 => exit 1 signal",
        "1 7 Completed / end=ran,0,0,1 => exit 1 cleanup-failed",
        "1 7 Failed / end=ran,3,0,1 => exit 1 command-failed",
        "1 7 Failed / end=ran,137,0,0 => exit 1 signal",
        "1 7 Failed / end=broken,1,0,0 => exit 4 setup-failed",
        "1 7 Completed / started => poll\n60 - / started => poll\n61 - / started => exit 4 vanished",
        "1 7 Completed / started => poll\n30 - / end=ran,0,0,0 => exit 0 completed",
        "1 7 Failed / started => poll\n3 - / started => poll\n61 - / started => exit 1 signal",
        "1 7 NodeFail / started => poll\n2.9 - / started => poll\n3 - / started => exit 1 node-failure",
        "1 - / end=ran,0,0,0 => list\n1 7 Completing / end=ran,0,0,0 => poll\n9 7 Completing / end=ran,0,0,0 => poll
         10.5 - / end=ran,0,0,0 => poll\n12 - / end=ran,0,0,0 => list\n12 7 OutOfMemory / end=ran,0,0,0 => exit 1 host-oom",
        "1 error / end=ran,0,0,0 => poll\n61 error / unreadable => exit 0 completed, degrade",
        // A job that was missing from one listing is not over.
        "1 empty / started => poll\n61 7 Running / started => poll\n200 - / started => list",
    ];
    for rows in table {
        assert!(play(policy(), &[RUNNING, rows]).0.excluded.is_empty());
    }
    let exit_code = |rows| play(policy(), &[RUNNING, rows]).0.exit_code;
    assert_eq!([table[3], table[7], table[9]].map(exit_code), [Some(0), Some(3), None]);
    let is_clear = |rows| play(policy(), &[RUNNING, rows]).0.is_clear;
    assert_eq!([table[0], table[4], table[10]].map(is_clear), [true, false, true]);
}

#[test]
fn a_running_job_outlasts_an_outage_of_one_source_but_not_of_both() {
    let table = [
        "14 - / started => poll\n14.9 - / started => list\n419 error / started => poll\n420 - / started => exit 4 query-error",
        "15 error / started => poll\n500 7 Allocated / started => poll",
        "1 - / unreadable => poll\n100 7 Running / unreadable => poll\n115 error / started => poll",
        "1 - / unreadable => poll\n60 error / unreadable => poll\n61 error / unreadable => exit 4 query-error",
        "1 7 Completed / unreadable => poll\n61 - / unreadable => exit 4 vanished",
    ];
    let blind = table.map(|rows| play(policy(), &[RUNNING, rows]).0.is_blind());
    assert_eq!(blind, [false, false, false, true, true]);
    let (state, _) = play(policy(), &[RUNNING, table[3]]);
    assert!(said(&state).ends_with(
        "job 7 started on n1\n(trying again)\n(tracking the job by its status files instead)\n"
    ));
    // Until its row has been seen, a job is looked for sooner.
    play(
        policy(),
        &[SUBMITTED, "0 error / started => poll\n0.4 - / started => poll\n0.6 - / started => list"],
    );
    let brief = Policy { timeout: Duration::from_secs(2), ..policy() };
    play(brief, &[RUNNING, "1 - / unreadable => poll\n2 - / unreadable => list"]);
}

#[test]
fn only_the_named_interruptions_and_bad_nodes_run_the_command_again() {
    let retrying = || Policy { retries: 1, bad_node_exit: Some(75), ..policy() };
    let again = "2000 place Open => submit 2 Open\n2000 id 8 => list\n2999 8:2 Pending / => poll";
    let twice = "3001 - / started => poll\n3001 8:2 Preempted / end=ran,0,1,0 => exit 1 preempted";
    let (state, _) = play(
        retrying(),
        &[RUNNING, "2000 7 Preempted / end=ran,0,1,0 => place, warn", again, twice],
    );
    assert!(
        state.tries == 2 && state.excluded.is_empty() && state.effects.contains(&Effect::FinishLog)
    );
    for rows in [
        "1 7 Pending / end=ran,0,1,0 => place, cancel [7], warn",
        "1 7 NodeFail / end=ran,0,1,0 => exit 1 node-failure",
        "1 7 Cancelled / end=ran,75,0,0 => exit 1 job-cancelled",
        "1 7 Failed / end=ran,1,0,0 => exit 1 command-failed",
    ] {
        assert!(play(retrying(), &[RUNNING, rows]).0.excluded.is_empty());
    }
    play(
        retrying(),
        &[SUBMITTED, "1000 7 Pending / => void\n1000 void yes => exit 1 never-placed"],
    );

    let table = [
        ("end=ran,75,0,0", "n1,n2"),
        ("end=unfit,1,0,0 bad=n2", "n2"),
        ("end=unfit,1,0,0 bad=a-host", "n1,n2"),
        ("end=unfit,1,0,0", "n1,n2"),
    ];
    for (records, excluded) in table {
        let (state, _) = play(
            retrying(),
            &[RUNNING, &format!("1 7 Failed - n[1-2] / {records} => place, warn")],
        );
        assert_eq!(Vec::from_iter(state.excluded).join(","), excluded);
    }
    let no_other_node = "1 7 Failed - n1 / end=ran,75,0,0 => place, warn
        1 place Open => submit 2 Open\n1 sbatch No. => void\n1 void yes => exit 1 bad-node";
    assert_eq!(play(retrying(), &[RUNNING, no_other_node]).0.exit_code, Some(75));
}

#[test]
fn a_hold_runs_its_command_only_on_nodes_that_are_its_alone() {
    let hold = || Policy { kind: JobKind::Hold, bad_node_exit: Some(75), ..policy() };
    let table = [
        "1 6:x Running - n[1-2]; 7 Running / ready => place, cancel [7], warn",
        "1 7 Completing / ready => poll",
        "1 - / end=unfit,1,0,0 => poll\n1 7 Failed / end=unfit,1,0,0 => place, warn",
        "1 error / ready => poll\n1.6 - / ready => list\n60 error / ready => poll\n61 error / ready => exit 4 query-error",
        "1 error / started => poll\n30 7 Running / started => poll\n44 - / started => poll\n70 error / started => poll",
    ];
    for rows in table {
        play(hold(), &[RUNNING, rows]);
    }
    let ready = "1 - / ready => list\n1 5:x Running - n2; 6:x Completing - n1; 7 Running - n1; 8:x Running - n1 / ready => runcommand";
    let table = [
        "9 exited 0 => poll\n9 7 Completed / end=ran,0,0,0 => exit 0 completed",
        "9 exited 2 => poll\n9 7 Completed / end=ran,0,0,1 => exit 1 command-failed",
        "9 exited 0 => poll\n9 7 Completed / end=ran,0,0,1 => exit 1 cleanup-failed",
        "9 exited 75 => poll\n9 7 Completed / end=ran,0,0,0 => place, warn",
        "9 stopped 0 => poll\n9 7 Cancelled / end=ran,0,1,0 => exit 1 job-cancelled",
        "9 stopped 0 => poll\n9 7 Completed / end=ran,0,0,0 => exit 1 allocation-ended",
        "9 unstartable => poll\n9 7 Completed / end=ran,0,0,0 => exit 1 command-failed",
        "9 exited 0 => poll\n68 7 Running / ready => poll\n69 - / ready => exit 4 query-timeout",
    ];
    for rows in table {
        play(hold(), &[RUNNING, ready, rows]);
    }
}

#[test]
fn an_inner_guard_decides_and_a_lost_result_is_never_green() {
    let red = json!({ "guard": "run-phase", "state": "ConfirmedEmpty", "reason": "no-tests", "message": "",
        "cause": "disk-full", "judges_tests": true, "exit_code": 3, "counts": {} });
    let (red, lost) =
        (Ok(vec![serde_json::from_value(red).unwrap()]), Err(error(Fault::Inaccessible, "")));
    let table = [
        (0, &red, "3 no-tests"),
        (1, &red, "1 command-failed"),
        (0, &lost, "4 no-evidence"),
        (1, &lost, "1 command-failed"),
    ];
    assert_eq!(verdict::of_command(3, &red).cause.as_deref(), Some("disk-full"));
    for (code, inner, expected) in table {
        let verdict = verdict::of_command(code, inner);
        assert_eq!(format!("{} {}", verdict.state.exit_code(false), verdict.reason), expected);
    }
}

#[test]
fn a_retry_avoids_the_failed_node_unless_no_job_can_do_without_it() {
    let retrying = || Policy { retries: 1, retry_on: vec![Interruption::NodeFailure], ..policy() };
    let lost = "1 7 NodeFail - n[1-2] / end=ran,0,1,0 => finddownnodes";
    let table = [
        ("1 down n2 => place, warn", "n2"),
        ("1 down => place, warn", "n1,n2"),
        (
            "1 down n2 => place, warn\n1 place Open => submit 2 Open\n1 sbatch No. => void\n1 void yes => place",
            "",
        ),
    ];
    for (rows, shunned) in table {
        let (state, _) = play(retrying(), &[RUNNING, lost, rows]);
        assert_eq!(Vec::from_iter(state.shunned()).join(","), shunned);
    }
}

#[test]
fn a_job_that_may_be_requeued_is_green_only_after_its_last_run() {
    let retry_on = vec![Interruption::Preempted, Interruption::NodeFailure];
    let requeuing = Policy { retries: 1, may_requeue: true, retry_on, ..policy() };
    let requeued = "1 7 Pending / end=ran,0,0,0 => finddownnodes";
    let again =
        "1 down => resume\n1 resumed => list\n1000 7 Pending / => poll\n1000 - / started => poll";
    let table: [&[&str]; 5] = [
        &[requeued, again, "1001 7 Completed / end=ran,0,0,0 => exit 0 completed"],
        &[
            requeued,
            again,
            "1001 7 Pending / end=ran,0,0,0 => finddownnodes\n1001 down => exit 1 requeued",
        ],
        &[requeued, "1 down n1 => place, cancel [7], warn"],
        &["1 7 Running / end=ran,0,0,0 restarted => finddownnodes", again],
        &[
            "1 7 Completing / end=ran,0,0,0 => poll\n61 7 Completing / end=ran,0,0,0 => exit 4 end-unknown",
        ],
    ];
    for rows in table {
        play(requeuing.clone(), &[&[RUNNING], rows].concat());
    }
}

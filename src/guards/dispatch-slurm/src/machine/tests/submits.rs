//! Submits, and whose job a row is.

use super::*;

#[test]
fn a_lost_reply_is_looked_up_by_its_token_and_never_runs_twice() {
    let lost = "0 place Open => submit 1 Open\n0 sbatch timed out => list";
    let table = [
        "1 5:x Pending; 8 Pending / => list\n1 8 Running / => poll",
        "1 8:comment Pending / => list",
        "1 error / started => list",
        "1 error / => list\n59 error / => list\n60 error / => exit 4 query-error",
        "1 missing / => exit 4 command-missing",
        "1 8:12 Pending / => void\n1 void yes => submit 2 Open after 50ms\n2 sbatch => list\n2 empty / => void\n2 void yes => submit 3 Open after 100ms",
        "1 empty / => void\n1 void no => list\n60 empty / => void\n60 void no => exit 4 partial-reply",
        "60 empty / => void\n60 void yes => exit 4 query-error",
        "1 empty / => void\n1 void error => exit 4 query-error",
        "1 error / => list\n1 empty / => void\n1 void yes => submit 2 Open after 100ms",
        "1 empty / => void\n1 void yes => submit 2 Open after 50ms\n2 sbatch No. => void\n2 void yes => exit 1 submit-refused",
        // The first submit turns up after all.
        "1 empty / => void\n1 void yes => submit 2 Open after 50ms\n1 id 9 => list\n1 8 Pending; 9:2 Pending / => poll, cancel [8]\n3 8 Completing; 9:2 Pending / => poll",
    ];
    for rest in table {
        assert!(!play(policy(), &[lost, rest]).0.is_clear, "{rest}");
    }
    assert_eq!(play(policy(), &[lost, table[0]]).0.job.id, 8);
}

#[test]
fn a_refusal_is_final_unless_something_can_change() {
    let table = [
        "0 place Open => submit 1 Open\n0 sbatch missing => exit 4 command-missing",
        "0 place Open => submit 1 Open\n0 sbatch No project. => void\n0 void yes => exit 1 submit-refused",
        "0 place Queued => submit 1 Queued\n0 sbatch No. => void\n0 void yes => place\n0 place Queued => exit 1 submit-refused",
        "0 place Open => submit 1 Open\n0 sbatch node configuration => void\n0 void yes => exit 1 submit-refused",
        "0 place Open => submit 1 Open
         0 sbatch QOSMaxSubmitJobPerUserLimit => submit 1 Open after 500ms
         100 sbatch QOSMaxSubmitJobPerUserLimit => submit 1 Open after 1s
         999.75 sbatch QOSMaxSubmitJobPerUserLimit => submit 1 Open after 250ms
         1000 sbatch QOSMaxSubmitJobPerUserLimit => exit 1 never-placed",
    ];
    for rows in table {
        let (state, _) = play(policy(), &[rows]);
        assert!(state.is_clear && state.last_job().is_none(), "{rows}");
    }
    assert_eq!(verdict_of(play(policy(), &[table[1]])).quotes[0].words, "No project.");
    let gone = "0 place Reserved => submit 1 Reserved\n0 sbatch No. => void\n0 void yes => place\n0 place ReservationGone => submit 2 ReservationGone";
    let after_limit = "0 place Open => submit 1 Open\n500 sbatch MaxSubmitJob => submit 1 Open after 500ms\n560 sbatch => list\n560 error / => list";
    for rows in [gone, after_limit] {
        play(policy(), &[rows]);
    }
}

#[test]
fn one_node_gives_way_once_if_the_tasks_do_not_fit() {
    let table = [
        "0 place Open => submit 1 Open
         0 sbatch node configuration => void
         0 void yes => submit 2 Open widened
         0 sbatch node configuration => void
         0 void yes => exit 1 submit-refused",
        "0 place Open => submit 1 Open\n0 sbatch Invalid account => void\n0 void yes => exit 1 submit-refused",
        "0 place Open => submit 1 Open
         0 id 7 => list
         0 7 Pending NoSuitableNodes / => void
         0 void yes => submit 2 Open widened, cancel [7]
         0 id 8 => list
         0 8:2 Pending NoSuitableNodes / => poll
         60 8:2 Pending NoSuitableNodes / => void
         60 void yes => exit 1 can-never-start",
        "0 place Open => submit 1 Open\n0 id 7 => list\n0 7 Pending OverPartitionLimit / => poll",
    ];
    for rows in table {
        play(Policy { may_widen: true, ..policy() }, &[rows]);
    }
}

#[test]
fn an_id_is_ours_only_once_its_row_had_our_token() {
    let (state, _) = play(
        policy(),
        &[
            SUBMITTED,
            "0 7:x Running / => poll\n59 7:x Running / => poll\n60 7:x Running / => void\n60 void yes => exit 4 vanished",
        ],
    );
    assert!(state.proven.is_empty() && !state.owns(&row("7:x Running")) && !state.is_clear);
    assert_eq!(state.token(2), "abc-2");

    let (renamed, _) = play(policy(), &[RUNNING, "15 7:x Running; 8:x Running / started => poll"]);
    assert_eq!((Vec::from_iter(renamed.proven), renamed.job.row.is_some()), (vec![7], true));
    // The command has named a job of its own after this one.
    let (parent, _) =
        play(policy(), &[SUBMITTED, "0 7:comment Running; 9 Pending / started => poll"]);
    assert_eq!(Vec::from_iter(parent.proven), [7]);
    let (wrapped, _) = play(policy(), &[SUBMITTED, "0 7:x Running; 12 Pending / => poll"]);
    assert_eq!(wrapped.last_job().unwrap().id, 12);
}

#[test]
fn the_cluster_that_sbatch_names_is_asked_only_if_the_job_is_not_here() {
    let routed = "0 place Open => submit 1 Open\n0 id 7;west => list";
    play(policy(), &[routed, "0 7 Pending / => poll\n2 empty / => void"]);
    let (state, _) =
        play(policy(), &[routed, "0 7:x Running / => list, use west\n0 error / started => poll"]);
    assert!(state.proven.is_empty());
}

//! The time in the queue.

use super::*;

fn reserving() -> Policy {
    Policy { reservation: Some("ci".to_owned()), spill_cap: 1, ..policy() }
}

#[test]
fn the_queue_is_listed_ever_more_slowly_and_once_more_at_the_deadline() {
    let rows = "0 7 Pending - / => poll
                0.9 - / => poll
                0.99 - / => list
                1 7 Pending busy / => poll
                2.9 - / => poll
                3 error / => poll
                7 error / => poll
                14.5 - / => poll
                14.9 - / => list
                15 7 Pending busy / => poll
                29.5 - / => poll
                29.8 - / => list
                999 7 Pending full / => poll
                999.8 - / => list";
    let (state, _) = play(policy(), &[SUBMITTED, rows]);
    let expected = "submitted job 7\njob 7 is queued: reason busy\n(trying again)\njob 7 is queued: reason full\n";
    assert!(said(&state).ends_with(expected), "{}", said(&state));
    for end in [
        "1000 7 Pending / => void\n1000 void yes => exit 1 never-placed",
        "1000 7 Allocated / => void\n1000 void no => poll\n1001 7 Completed / end=ran,0,0,0 => exit 0 completed",
        "1000 7 Failed - n1 / => void\n1000 void yes => place, warn",
        "1000 error / => void\n1000 void yes => exit 4 query-error",
    ] {
        play(policy(), &[SUBMITTED, rows, end]);
    }
    play(policy(), &[SUBMITTED, "0 missing / => void\n0 void yes => exit 4 command-missing"]);
    assert_eq!([0, 5, 60].map(|age| tick(Duration::from_secs(age)).as_millis()), [10, 100, 250]);
}

#[test]
fn files_are_read_often_in_each_new_phase_however_late_it_begins() {
    let late = "500 place Open => submit 1 Open\n500 id 7 => list";
    let holding = Policy { kind: JobKind::Hold, ..policy() };
    for (policy, rows) in [
        (policy(), "500 7 Pending / => poll"),
        (policy(), "500 7 Running / started => poll\n500 - / started => poll"),
        (holding, "500 7 Running / started => poll\n500 - / started => poll"),
    ] {
        let soon = Action::Poll { after: tick(Duration::ZERO), list: false };
        assert_eq!(play(policy, &[late, rows]).1, soon, "{rows}");
    }
}

#[test]
fn only_what_helps_is_said_of_a_waiting_job() {
    let table = [
        ("-", "N/A", None),
        ("busy", "N/A", Some("reason busy")),
        ("-", "2030-01-01", Some("expected start 2030-01-01")),
        ("early", "2030-01-01", Some("reason early, expected start 2030-01-01")),
    ];
    for (reason, start, expected) in table {
        let mut job = row(&format!("7 Pending {reason}"));
        job.start = start.to_owned();
        assert_eq!(verdict::waiting(&job).as_deref(), expected);
    }
}

#[test]
fn a_job_that_never_begins_is_given_up_or_placed_again() {
    let table = [
        "0 7 Pending OverPartitionLimit - quick / => poll\n14 7 Pending OverPartitionLimit - quick / => poll\n15 7 Pending OverPartitionLimit - quick / => void\n15 void yes => exit 1 can-never-start",
        "0 7 Pending OverPartitionLimit - a,b / => poll\n15 7 Pending OverPartitionLimit - a,b / => checkpartitions\n15 fits yes => poll\n99 7 Pending OverPartitionLimit - a,b / => poll",
        "0 7 Pending OverPartitionLimit - a,b / => poll\n15 7 Pending OverPartitionLimit - a,b / => checkpartitions\n15 fits no => void\n15 void yes => exit 1 can-never-start",
        "0 7 Pending NoSuitableNodes - a,b / => poll\n99 7 Pending NoSuitableNodes - a,b / => poll",
        "0 7 Pending BadQos - a,b / => poll\n59 7 Pending BadQos - a,b / => poll\n60 7 Pending BadQos - a,b / => void\n60 void yes => exit 1 can-never-start",
        // Another reason, or a listing that fails, starts the time again.
        "0 7 Pending BadQos / => poll\n30 7 Pending busy / => poll\n60 7 Pending BadQos / => poll",
        "0 7 Pending BadQos / => poll\n30 error / => poll\n60 7 Pending BadQos / => poll",
        "0 7 Running OverPartitionLimit / => poll",
        "0 7 Pending / => poll\n1 empty / => void\n1 void yes => exit 4 vanished",
        "0 7 Cancelled / => void\n0 void yes => exit 1 job-cancelled",
        "0 7 Deadline - n1 / => void\n0 void yes => exit 1 timeout",
        "0 7 Cancelled - n1 / => void\n0 void yes => findfailedprologs\n0 prologs => exit 1 job-cancelled",
        "0 7 Pending HeldAfterLaunch / => void\n0 void yes => place, cancel [7], warn",
    ];
    for rows in table {
        assert!(play(policy(), &[SUBMITTED, rows]).0.excluded.is_empty());
    }
    for rows in [
        "0 7 Cancelled - n[2-3] / => void\n0 void yes => findfailedprologs\n0 prologs n2 => place, warn",
        "0 7 Failed broke n[2-3] / => void\n0 void yes => place, warn",
    ] {
        assert_eq!(Vec::from_iter(play(policy(), &[SUBMITTED, rows]).0.excluded), ["n2"]);
        let refused = "0 place Open => submit 2 Open\n0 sbatch No. => void\n0 void yes => exit 1 launch-failed";
        assert!(
            verdict_of(play(policy(), &[SUBMITTED, rows, refused]))
                .message
                .ends_with("excluded nodes")
        );
    }
}

#[test]
fn five_launches_may_fail() {
    let launch = |n| {
        let end = if n == 5 { "exit 1 launch-failed" } else { "place, warn" };
        format!(
            "0 place Open => submit {n} Open\n0 id {n} => list\n0 {n}:{n} Failed - n{n} / => void\n0 void yes => {end}"
        )
    };
    let (state, _) = play(policy(), &[&(1..=5).map(launch).collect::<Vec<_>>().join("\n")]);
    assert_eq!((state.tries, state.excluded.len()), (5, 5));
}

#[test]
fn only_the_lowest_ids_borrow() {
    let borrowing = "0 place Borrowed => submit 1 Borrowed\n0 id 7 => list";
    let admitted =
        "0 7 Pending HeldByUser; 8:b Pending; 5:b Failed; 6:x Running / => poll, release 7
                    1 7 Pending HeldByUser / => poll, release 7
                    3 7 Pending full / => poll
                    7 7 Pending HeldByUser; 6:b Running / => poll";
    play(reserving(), &[borrowing, admitted]);
    let beaten =
        "0 7 Pending HeldByUser; 6:b Pending / => void\n0 void yes => submit 2 Queued, cancel [7]";
    let (state, _) = play(reserving(), &[borrowing, beaten]);
    assert!(state.tries == 0 && state.last_job().is_some());
    play(policy(), &[SUBMITTED, "0 7 Pending HeldByUser / => poll"]);
}

#[test]
fn a_job_in_the_reservation_moves_only_to_a_better_place() {
    let queued = "0 place Queued => submit 1 Queued\n0 id 7 => list";
    let table = [
        "44 7 Pending / => poll\n45 7 Pending / => place\n45 place Reserved => poll\n89 7 Pending / => poll",
        "45 7 Pending / => place\n45 place Borrowed => void\n45 void yes => submit 2 Borrowed, cancel [7]",
        "0 7 Pending ReservationDeleted / => place\n0 place ReservationGone => void",
        "0 7 Pending NoSuitableNodes / => place\n0 place ReservationGone => void\n0 void yes => submit 2 ReservationGone, cancel [7]",
        "0 7 Pending NoSuitableNodes / => place\n0 place Borrowed => poll\n60 7 Pending NoSuitableNodes / => place\n60 place Borrowed => void\n60 void yes => exit 1 can-never-start",
    ];
    for rows in table {
        play(reserving(), &[queued, rows]);
    }
    let late = "0 id 7 => list\n1000 7 Pending / => void";
    for (kind, mode, reason) in [
        (JobKind::Hold, "Reserved", "lost-race"),
        (JobKind::Hold, "Queued", "never-placed"),
        (JobKind::Run, "Reserved", "never-placed"),
    ] {
        let (start, end) = (
            format!("0 place {mode} => submit 1 {mode}"),
            format!("1000 void yes => exit 1 {reason}"),
        );
        play(Policy { kind, ..reserving() }, &[&start, late, &end]);
    }
}

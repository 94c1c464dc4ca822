//! Jobs that another tool submitted.

use super::*;

fn follow(rows: &str) -> (State, Action) {
    play_from(State::following(policy(), 8), &[rows])
}

#[test]
fn green_needs_the_end_of_every_task() {
    let vanishes = "0 8:task Running; 9:task Running / => poll\n1 8:task Completed / => examine(none)\n1 age 0 => askaccounting";
    let table = [
        ("0 8 Unknown / => poll\n1 8 Completed; 50 Failed / => exit 0 completed", Some(0)),
        ("0 8:task Completed / => examine(none)\n0 age 299 => exit 0 completed", Some(0)),
        (
            "0 8:task Completed / => examine(none)\n0 age 300 => askaccounting\n0 sacct => exit 4 end-unknown",
            None,
        ),
        (
            "0 8:task Running / => poll\n300 8:task Completed / => examine(none)\n300 age 0 => askaccounting",
            None,
        ),
        (
            "0 8:task Completed / => examine(none)\n0 code - => askaccounting\n0 sacct 8 Running; 10 Failed => exit 1 command-failed",
            None,
        ),
        (
            "0 8:task Completed; 9:task Timeout / => examine(some(9))\n0 code 143 => exit 1 timeout",
            Some(143),
        ),
        ("0 50 Completed / => askaccounting\n0 sacct error => exit 4 unknown-job", None),
        ("0 empty / => askaccounting\n0 sacct 8 Running => exit 4 end-unknown", None),
        (&format!("{vanishes}\n1 sacct error => exit 4 end-unknown"), None),
        (&format!("{vanishes}\n1 sacct 9 Completed => exit 0 completed"), Some(0)),
    ];
    for (rows, exit_code) in table {
        assert_eq!(follow(rows).0.exit_code, exit_code, "{rows}");
    }
    let counted = "0 8:task Running; 9:task Failed; 10:task Failed / => poll
        1 8:task Completed / => examine(some(9))\n1 code 3 => exit 1 command-failed";
    let message = "2 of the 3 parts of job 8 failed; job 9 exited with code 3";
    assert_eq!(verdict_of(follow(counted)).message, message);
}

#[test]
fn a_failed_task_is_named_by_its_index() {
    let task = |id, index, state| Job {
        part_of: Some(PartOf::Array(8)),
        task: Some(index),
        ..Job::new(id, "", state)
    };
    let mut tasks = crate::machine::tasks::Tasks::new(8);
    let rows = [task(8, 18, JobState::Completed), task(9, 17, JobState::Failed)];
    tasks.observe(&rows, Duration::ZERO);
    let message = "1 of the 2 parts of job 8 failed; task 17: job 9 exited with code 3";
    assert_eq!(tasks.verdict(true, Some(3)).message, message);
}

#[test]
fn a_followed_job_is_given_up_only_for_what_has_lasted() {
    for rows in [
        "0 8 Pending BadQos / => poll\n59 8 Pending BadQos / => poll\n60 8 Pending BadQos / => exit 1 can-never-start",
        "0 8 Pending BadQos / => poll\n1 8 Running - n1 / => poll\n60 8 Pending BadQos / => poll",
        "0 8 Pending BadQos / => poll\n1 error / => poll\n60 8 Pending BadQos / => poll",
        "0 8:task Pending BadQos; 9:task Pending / => poll\n60 8:task Pending BadQos; 9:task Pending / => poll",
        "999 8 Pending / => poll\n1000 8 Pending / => exit 1 never-placed",
        "0 8 Running - n1 / => poll\n1000 8 Pending / => poll\n1014 - / => poll\n1015 - / => list",
        "0 error / => poll\n59 8 Running / => poll\n60 error / => list\n120 error / => exit 4 query-error",
        "0 missing / => exit 4 command-missing",
    ] {
        follow(rows);
    }
}

//! Tables for the state machine. A row is `SECONDS OBSERVATION => ACTION, EFFECT…`.
//!
//! A poll is `QUEUE / RECORDS`. The queue is `-` if it was not listed, `error`, `empty`, or rows of
//! `ID[:SUBMIT] STATE [REASON [NODES [PARTITIONS]]]`, with the names of the enums' variants. Submit `x`
//! is a stranger's job, `b` one that borrows, and `task` or a label such as `8_[2-6]` a part of the array 8.

mod ends;
mod follows;
mod submits;
mod waits;

use ci_guards_core::Verdict;
use ci_guards_slurm::{Job, JobState, PartOf, Tag, Waiting};

use super::*;
use crate::mode::Mode;
use crate::policy::{Interruption, JobKind, Policy};
use crate::records::{Records, parse_end};

/// Up to job 7, which is submitted and not yet listed.
const SUBMITTED: &str = "0 place Open => submit 1 Open
                         0 id 7 => list";
const RUNNING: &str = "0 place Open => submit 1 Open
                       0 id 7 => list
                       0 7 Running - n1 / started => poll";

fn policy() -> Policy {
    let seconds = Duration::from_secs;
    Policy {
        kind: JobKind::Run,
        time: seconds(300),
        timeout: seconds(60),
        interval: seconds(15),
        queue_timeout: seconds(1000),
        reservation: None,
        spill_cap: 0,
        retries: 0,
        retry_on: vec![Interruption::Preempted],
        may_requeue: false,
        bad_node_exit: None,
        may_widen: false,
    }
}

fn error(fault: Fault, said: &str) -> QueryError {
    QueryError::new("a query", fault, said)
}

fn named<T: std::fmt::Debug>(name: &str, all: impl IntoIterator<Item = T>) -> Option<T> {
    all.into_iter().find(|one| format!("{one:?}").split('(').next() == Some(name))
}

fn row(text: &str) -> Job {
    use JobState::*;
    use Waiting::*;
    let words: Vec<_> = text.split_whitespace().collect();
    let (id, submit) = words[0].split_once(':').unwrap_or((words[0], "1"));
    let states = [Pending, Running, Allocated(""), Completing, Completed, Failed, Cancelled];
    let ends = [Timeout, Deadline, OutOfMemory, NodeFail, Preempted, Unknown(String::new())];
    let state = named(words[1], states).or(named(words[1], ends));
    let mut job = Job::new(id.parse().unwrap(), "other", state.unwrap());
    match submit {
        "x" => {}
        label if label.starts_with("8_") => job = job.labelled(label).unwrap(),
        "task" => job.part_of = Some(PartOf::Array(8)),
        "b" => job.comment = Tag::new("other-1".to_owned(), None, Some("ci".to_owned())).comment(),
        "comment" => job.comment = Tag::new("abc-1".to_owned(), None, None).comment(),
        number => job.name = format!("ci.abc-{number}"),
    }
    [job.reason, job.nodes, job.partitions] = [2, 3, 4]
        .map(|index| words.get(index).filter(|word| **word != "-").unwrap_or(&"").to_string());
    let holds = [HeldByUser, HeldAfterLaunch, ReservationDeleted];
    let reasons = holds.into_iter().chain([OverPartitionLimit, NoSuitableNodes, BadQos]);
    let unlisted = if job.reason.is_empty() { Unstated } else { Other };
    job.waiting = named(&job.reason, reasons).unwrap_or(unlisted);
    job
}

fn records(text: &str, id: u64) -> Result<Records, QueryError> {
    let mut records = Records::default();
    for word in text.split_whitespace() {
        records.started = Some((id, vec!["n1".to_owned()]));
        match word.split_once('=').unwrap_or((word, "")) {
            ("unreadable", _) => return Err(error(Fault::Unreachable, "")),
            ("restarted", _) => records.has_restarted = true,
            ("ready", _) => records.is_ready = true,
            ("bad", node) => records.bad_nodes.push(node.to_owned()),
            ("end", fields) => {
                let end = parse_end(&format!("{} 0 0 0\n", fields.replace(',', " ")));
                records.end = Some((end.unwrap(), Ok(Vec::new())));
            }
            _ => assert_eq!(word, "started"),
        }
    }
    Ok(records)
}

fn observation(text: &str, state: &State) -> Observation {
    let modes = [Mode::Open, Mode::Reserved, Mode::Borrowed, Mode::Queued, Mode::ReservationGone];
    let exited = |code: &str, was_stopped| {
        Observation::CommandEnded(CommandEnd::Exited {
            code: code.parse().unwrap(),
            inner: Ok(Vec::new()),
            was_stopped,
        })
    };
    match text.split_once(' ').unwrap_or((text, "")) {
        ("place", name) => {
            let mode = named(name, modes).unwrap();
            Observation::Placed { mode, has_room: mode == Mode::Reserved }
        }
        ("id", number) => Observation::Replied(Ok(number.parse().unwrap())),
        ("sbatch", "missing") => Observation::Replied(Err(error(Fault::Missing, ""))),
        ("sbatch", said) => Observation::Replied(Err(error(Fault::Exit(1), said))),
        ("void", "error") => Observation::Voided(Err(error(Fault::Unwritable, ""))),
        ("void", answer) => Observation::Voided(Ok(answer == "yes")),
        ("prologs", nodes) => {
            Observation::FailedPrologs(nodes.split_whitespace().map(str::to_owned).collect())
        }
        ("down", nodes) => {
            Observation::DownNodes(nodes.split_whitespace().map(str::to_owned).collect())
        }
        ("resumed", _) => Observation::Resumed,
        ("code", code) => {
            Observation::Examined { exit_code: code.parse().into_iter().next(), memory: None }
        }
        ("age", age) => {
            let memory = (Duration::from_secs(age.parse().unwrap()), Duration::from_secs(300));
            Observation::Examined { exit_code: None, memory: Some(memory) }
        }
        ("sacct", "error") => Observation::Accounted(Err(error(Fault::Missing, ""))),
        ("sacct", rows) => {
            Observation::Accounted(Ok(rows.split_terminator(';').map(row).collect()))
        }
        ("unrecorded", list) => Observation::Unrecorded(ci_guards_slurm::indices::of_flag(list)),
        ("fits", answer) => Observation::PartitionsChecked { may_fit: answer == "yes" },
        ("exited", code) => exited(code, false),
        ("stopped", code) => exited(code, true),
        ("unstartable", _) => {
            Observation::CommandEnded(CommandEnd::NotStarted(error(Fault::Missing, "")))
        }
        _ => {
            let (queue, recorded) = text.split_once('/').unwrap();
            let queue = match queue.trim() {
                "-" => None,
                "error" => Some(Err(error(Fault::Exit(1), ""))),
                "missing" => Some(Err(error(Fault::Missing, ""))),
                "empty" => Some(Ok(Vec::new())),
                rows => Some(Ok(rows.split(';').map(row).collect())),
            };
            Observation::Polled(Poll { queue, records: records(recorded, state.job.id.max(7)) })
        }
    }
}

fn in_words(action: &Action, effects: &[Effect]) -> String {
    let action = match action {
        Action::Submit(Submission { after, number, mode, is_widened }) => {
            let pause = if after.is_zero() { String::new() } else { format!(" after {after:?}") };
            format!("submit {number} {mode:?}{}{pause}", if *is_widened { " widened" } else { "" })
        }
        Action::Poll { list, .. } => if *list { "list" } else { "poll" }.to_owned(),
        Action::Finish(Ok(verdict)) => {
            format!("exit {} {}", verdict.state.exit_code(false), verdict.reason)
        }
        Action::Finish(Err(error)) => format!("exit 4 {}", error.fault.reason()),
        other => format!("{other:?}").to_lowercase(),
    };
    let effects = effects.iter().filter_map(|effect| match effect {
        Effect::Cancel(ids) => Some(format!("cancel {ids:?}")),
        Effect::Release(id) => Some(format!("release {id}")),
        Effect::UseCluster(name) => Some(format!("use {name}")),
        Effect::Degrade(..) => Some("degrade".to_owned()),
        Effect::Warn(_) => Some("warn".to_owned()),
        _ => None,
    });
    [action].into_iter().chain(effects).collect::<Vec<_>>().join(", ")
}

/// Returns the state, with all effects, and the last action.
#[track_caller]
fn play(policy: Policy, tables: &[&str]) -> (State, Action) {
    play_from(State::new(policy, "abc"), tables)
}

#[track_caller]
fn play_from(mut state: State, tables: &[&str]) -> (State, Action) {
    let mut action = next(&mut state, Observation::Start, Duration::ZERO);
    assert!(matches!(action, Action::Place | Action::Poll { list: true, .. }));
    for line in tables.iter().flat_map(|table| table.lines()) {
        let (seen, expected) = line.trim().split_once(" => ").unwrap();
        let (seconds, seen) = seen.split_once(' ').unwrap();
        let (seen, before) = (observation(seen, &state), state.effects.len());
        action = next(&mut state, seen, Duration::from_secs_f64(seconds.parse().unwrap()));
        assert_eq!(
            in_words(&action, &state.effects[before..]),
            expected,
            "at `{}` in {tables:#?}",
            line.trim()
        );
    }
    (state, action)
}

fn said(state: &State) -> String {
    let lines = state.effects.iter().filter_map(|effect| match effect {
        Effect::Say(line) => Some(format!("{line}\n")),
        Effect::Note(_, remedy) => Some(format!("({remedy})\n")),
        _ => None,
    });
    lines.collect()
}

fn verdict_of((_, action): (State, Action)) -> Verdict {
    let Action::Finish(Ok(verdict)) = action else { panic!("{action:?}") };
    verdict
}

//! `--list`: what would run, and where it would if the timings came true.

use std::borrow::Cow;

use ci_guards_core::{Sorting, State, Verdict, text};
use ci_guards_step::Step;

use super::board::Board;
use super::ledger::Standing;
use crate::item::Due;
use crate::launch::Launch;
use crate::plan::Schedule;
use crate::pool::host::{self, Host};
use crate::pool::slot::Slot;
use crate::queue;
use crate::verdict::undelivered;

const UNTIMED_SECONDS: f64 = 0.01;

pub(super) fn list_tests(board: Board, step: &Step) -> Verdict {
    let suite = &board.suite;
    let has_ended = |id: &&usize| matches!(board.ledger.standings[**id], Standing::Ended { .. });
    let is_refused = |id: &&usize| board.sizing().refusal(**id, None).is_some();
    warn_of_refused(
        suite.needs.keys().filter(has_ended).filter(is_refused).map(|id| suite.label(*id).into()),
        "test",
        step,
    );
    let time = |id| if suite.is_timed() { suite.expected(id) } else { (UNTIMED_SECONDS, 0.0) };
    let (starts, _) = queue::play(board.queue, time);
    print(starts, &board.solo, |id| suite.label(id).to_owned(), "test", step)
}

pub(crate) fn list_items(
    launch: &Launch,
    schedule: &Schedule,
    items: &[Due],
    hosts: &[Host],
) -> Verdict {
    let largest = host::largest(hosts);
    let is_refused = |due: &Due| {
        let name = due.item.text.to_string_lossy();
        due.item.need.as_ref().is_some_and(|need| need.refusal(&name, largest, schedule).is_some())
    };
    let (refused, items): (Vec<Due>, Vec<_>) = items.iter().partition(|due| is_refused(due));
    warn_of_refused(refused.iter().map(|due| due.item.label()), "item", launch.step);
    let (solo, shared): (Vec<Due>, Vec<_>) =
        items.iter().partition(|due| due.item.is_among(&schedule.solo));
    let slots = Slot::all(schedule, hosts, shared.len(), launch.step);
    let queue = Due::queue(&shared, Slot::floor(&slots, schedule), largest);
    let time = |id: usize| (shared[id].seconds.unwrap_or(UNTIMED_SECONDS), 0.0);
    let (starts, _) = queue::play(queue, time);
    let (alone, all) = (Vec::from_iter(shared.len()..items.len()), [&shared[..], &solo].concat());
    print(starts, &alone, |id| all[id].item.label().into_owned(), "item", launch.step)
}

fn warn_of_refused<'a>(mut names: impl Iterator<Item = Cow<'a, str>>, noun: &str, step: &Step) {
    if let Some(first) = names.next() {
        let all = text::count(1 + names.count(), noun);
        step.warn(&format!(
            "{all} would not start for lack of GPUs or of a clear mark, such as {first}"
        ));
    }
}

/// `starts` has each one's slot.
fn print(
    mut starts: Vec<(usize, usize)>,
    solo: &[usize],
    name: impl Fn(usize) -> String,
    noun: &str,
    step: &Step,
) -> Verdict {
    starts.order_by_key(|(_, slot)| *slot);
    let places = starts.iter().map(|(id, slot)| (*id, format!("slot {slot}")));
    let places = places.chain(solo.iter().map(|id| (*id, "alone".to_owned())));
    let lines: Vec<_> =
        places.map(|(id, place)| format!("{place}\t{}\n", text::line(&name(id)))).collect();
    match step.relay(lines.concat().as_bytes()) {
        Ok(()) => Verdict::new(
            State::Ok,
            "listed",
            format!("{} would run", text::count(lines.len(), noun)),
        ),
        Err(error) => undelivered(&error.to_string()),
    }
}

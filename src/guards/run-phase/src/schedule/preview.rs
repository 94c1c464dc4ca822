//! `--list`: what would run, and where it would if the timings came true.

use ci_guards_ci::secrets::mask;
use ci_guards_core::{State, Verdict, text};
use ci_guards_gpu::Device;
use ci_guards_step::Step;

use super::board::Board;
use super::ledger::Standing;
use super::queue::{self, Batch, Entry, Queue};
use crate::item::Item;
use crate::launch::Launch;
use crate::plan::Each;
use crate::pool::cards::Cards;
use crate::pool::slot::Slot;
use crate::shard::timings::Timings;
use crate::verdict::undelivered;

const UNTIMED_SECONDS: f64 = 0.01;

pub(super) fn list_tests(board: &Board, slots: usize, step: &Step) -> Verdict {
    let (suite, mut shared) = (&board.suite, board.ledger.ids(|it| it == Standing::Due));
    shared.retain(|id| board.solo.binary_search(id).is_err());
    let queue = Queue::new(&suite.batches(&shared), suite.is_timed(), slots);
    let time = |id| if suite.is_timed() { suite.expected(id) } else { (UNTIMED_SECONDS, 0.0) };
    let (starts, _) = queue::play(queue, time);
    print(starts, &board.solo, |id| mask(suite.name(id)).into_owned(), "test", step)
}

pub(crate) fn list_items(
    launch: &Launch,
    each: &Each,
    items: &[&Item],
    devices: Vec<Device>,
) -> Verdict {
    let (schedule, step) = (&each.schedule, launch.step);
    let (timings, labels) = (
        Timings::read(each.timings.as_deref(), step),
        Vec::from_iter(items.iter().map(|item| item.label())),
    );
    let millis = timings.millis(&labels);
    let weight = |id: usize| millis.as_ref().map_or(1.0, |millis| millis[id] as f64 / 1000.0);
    let (solo, shared): (Vec<_>, Vec<_>) =
        (0..items.len()).partition(|id| items[*id].is_among(&schedule.solo));
    let batch = |&id: &usize| Batch {
        tests: vec![Entry { id, weight: weight(id), is_tied: false }],
        fixtures: 0.0,
        failed_before: timings.failed_last_time(&labels[id]),
    };
    let slots = Slot::all(schedule, &Cards::new(devices), shared.len(), step).len();
    let queue = Queue::new(&Vec::from_iter(shared.iter().map(batch)), millis.is_some(), slots);
    let (starts, _) = queue::play(queue, |id| (weight(id), 0.0));
    print(starts, &solo, |id| labels[id].to_string(), "item", step)
}

/// `starts` has each one's slot.
fn print(
    mut starts: Vec<(usize, usize)>,
    solo: &[usize],
    name: impl Fn(usize) -> String,
    noun: &str,
    step: &Step,
) -> Verdict {
    starts.sort_by_key(|(_, slot)| *slot);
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

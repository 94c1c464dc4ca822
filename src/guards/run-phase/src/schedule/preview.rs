//! `--list`: what would run, and where it would if the timings came true.

use ci_guards_ci::secrets::mask;
use ci_guards_core::{State, Verdict, text};
use ci_guards_gpu::Device;
use ci_guards_step::Step;

use super::board::Board;
use crate::item::Due;
use crate::launch::Launch;
use crate::plan::Schedule;
use crate::pool::cards::Cards;
use crate::pool::slot::Slot;
use crate::queue;
use crate::verdict::undelivered;

const UNTIMED_SECONDS: f64 = 0.01;

pub(super) fn list_tests(board: Board, step: &Step) -> Verdict {
    let suite = &board.suite;
    let time = |id| if suite.is_timed() { suite.expected(id) } else { (UNTIMED_SECONDS, 0.0) };
    let (starts, _) = queue::play::<Device>(board.queue, time);
    print(starts, &board.solo, |id| mask(suite.name(id)).into_owned(), "test", step)
}

pub(crate) fn list_items(
    launch: &Launch,
    schedule: &Schedule,
    items: &[Due],
    devices: Vec<Device>,
) -> Verdict {
    let (solo, shared): (Vec<Due>, Vec<_>) =
        items.iter().partition(|due| due.item.is_among(&schedule.solo));
    let (largest, cards) = (devices.len(), Cards::new(devices));
    let slots = Slot::all(schedule, &cards, shared.len(), launch.step);
    let queue = Due::queue(&shared, Slot::floor(&slots, schedule, &cards), largest);
    let time = |id: usize| (shared[id].seconds.unwrap_or(UNTIMED_SECONDS), 0.0);
    let (starts, _) = queue::play::<Device>(queue, time);
    let (alone, all) = (Vec::from_iter(shared.len()..items.len()), [&shared[..], &solo].concat());
    print(starts, &alone, |id| all[id].item.label().into_owned(), "item", launch.step)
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

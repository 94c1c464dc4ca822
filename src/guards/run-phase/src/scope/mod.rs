//! Which items this run of a phase takes, and in what order.

mod listing;
pub(crate) mod pytest;

use std::cmp::Reverse;
use std::time::Duration;

use ci_guards_core::{Verdict, text};
use ci_guards_process::Program;
use ci_guards_step::Step;

use crate::item::Item;
use crate::launch::Launch;
use crate::plan::{Each, Listing};
use crate::shard::record::Share;
use crate::shard::timings::Timings;
use crate::split::{self, Shard};

const LISTING_TIME: Duration = Duration::from_secs(600);

/// The items of all shards.
pub(crate) fn list(listing: &Listing, launch: &Launch) -> Result<Vec<Item>, Verdict> {
    let texts = match listing {
        Listing::Files(globs) => listing::files(globs),
        Listing::Lines(script) => {
            let limit = launch.run.limits.process.timeout.unwrap_or(LISTING_TIME);
            let lister = launch.prepare(Program::script(script));
            listing::lines(lister, launch.deadline.cap(limit), launch.step)
        }
        Listing::Tests(arguments) => {
            pytest::test_ids(arguments, launch.deadline.cap(LISTING_TIME), launch)
        }
    }?;
    launch.step.done_waiting();
    Ok(Item::list(texts))
}

/// This shard's items, with the longest first where their times are known.
pub(crate) fn share<'a>(
    items: &'a [Item],
    each: &Each,
    phase: &str,
    step: &Step,
) -> (Vec<&'a Item>, Share) {
    for solo in each.schedule.solo.iter().filter(|solo| !items.iter().any(|it| solo.matches(it))) {
        step.warn(&format!("--solo {} matches no item", solo.text));
    }
    let shard = each.shard.unwrap_or(Shard::WHOLE);
    let labels: Vec<_> = items.iter().map(Item::label).collect();
    let millis = Timings::read(each.timings.as_deref(), step).millis(&labels);
    let shards = split::assign(&labels, millis.as_deref(), shard.count);

    let mut own: Vec<_> = items.iter().filter(|item| shards[item.index] == shard.number).collect();
    let share = Share {
        list_length: items.len(),
        list: split::digest(labels.iter().map(|label| (&**label, 0))),
        split: split::digest(labels.iter().map(|label| &**label).zip(shards)),
        given: own.iter().map(|item| item.label().into_owned()).collect(),
    };
    if each.shard.is_some() {
        let all = text::count(items.len(), "item");
        step.say(&format!("run-phase: {phase}: shard {shard} has {} of {all}", own.len()));
    }
    own.sort_by_key(|item| Reverse(millis.as_ref().map(|millis| millis[item.index])));
    (own, share)
}

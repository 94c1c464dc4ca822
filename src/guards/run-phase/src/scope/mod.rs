//! Which items this run of a phase takes.

mod listing;
pub(crate) mod pytest;

use std::time::Duration;

use ci_guards_core::{Verdict, text};
use ci_guards_process::Program;

use crate::item::{Due, Item};
use crate::launch::Launch;
use crate::need::Need;
use crate::plan::{Each, Listing, Schedule};
use crate::shard::journal::Journal;
use crate::shard::record::Unit;
use crate::shard::timings::Timings;
use crate::{sizes, split};

const LISTING_TIME: Duration = Duration::from_secs(600);

/// The items of all shards.
pub(crate) fn list(
    listing: &Listing,
    schedule: &Schedule,
    launch: &Launch,
) -> Result<Vec<Item>, Verdict> {
    let mut items = match listing {
        Listing::Files(globs) => listing::files(globs, launch.step).map(Item::list),
        Listing::Lines(script) => {
            let limit = launch.run.limits.process.timeout.unwrap_or(LISTING_TIME);
            let lister = launch.prepare(Program::script(script));
            listing::lines(lister, launch.deadline.cap(limit), launch.step).map(Item::list)
        }
        Listing::Tests(arguments) => {
            pytest::tests(arguments, launch.deadline.cap(LISTING_TIME), launch)
        }
    }?;
    launch.step.done_waiting();
    for item in &mut items {
        item.need = Need::of(&item.text.to_string_lossy(), item.need.as_ref(), schedule);
    }
    let names = items.iter().map(|item| item.text.to_string_lossy());
    sizes::unmatched(schedule, names).for_each(|warning| launch.step.warn(&warning));
    Ok(items)
}

/// This shard's items.
pub(crate) fn share<'a>(
    items: &'a [Item],
    each: &Each,
    journal: &Journal,
    launch: &Launch,
) -> Vec<Due<'a>> {
    let (phase, step) = (launch.name, launch.step);
    for solo in each.schedule.solo.iter().filter(|solo| !items.iter().any(|it| solo.matches(it))) {
        step.warn(&format!("--solo {} matches no item", solo.text));
    }
    let labels: Vec<_> = items.iter().map(Item::label).collect();
    let timings = Timings::read(each.timings.as_deref(), step);
    let millis = timings.millis(&labels);
    let cost = |item: &Item| {
        let millis = millis.as_ref().map_or(1, |millis| millis[item.index]);
        millis.saturating_mul(sizes::weight(item.gpus(), &each.schedule))
    };
    let is_sized = items.iter().any(|item| item.need.is_some());
    let costs = is_sized.then(|| Vec::from_iter(items.iter().map(cost)));
    let shards = split::assign(
        &labels,
        costs.as_deref().or(millis.as_deref()),
        each.shard.map_or(1, |it| it.count),
    );
    let is_own = journal.deal(Unit::Process, &labels, &shards);

    let own: Vec<_> = items.iter().filter(|item| is_own[item.index]).collect();
    if let Some(shard) = each.shard {
        let all = text::count(items.len(), "item");
        step.say(&format!("run-phase: {phase}: shard {shard} has {} of {all}", own.len()));
    }
    let due = |item: &'a Item| Due {
        item,
        seconds: millis.as_ref().map(|millis| millis[item.index] as f64 / 1000.0),
        failed_before: timings.failed_last_time(&labels[item.index]),
    };
    own.into_iter().map(due).collect()
}

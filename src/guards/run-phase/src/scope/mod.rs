//! Which items this run of a phase takes, and in what order.

mod listing;
pub(crate) mod pytest;

use std::cmp::Reverse;
use std::ffi::OsString;
use std::time::Duration;

use ci_guards_core::text;
use ci_guards_process::Program;
use ci_guards_step::Step;

use crate::item::Item;
use crate::launch::Launch;
use crate::shard::record::Share;
use crate::shard::timings::Timings;
use crate::split::{self, Shard};
use crate::verdict::Verdict;

const LISTING_TIME: Duration = Duration::from_secs(600);

/// This shard's items, with the longest first where their times are known.
pub(crate) fn of(launch: &Launch, step: &Step) -> Result<(Vec<Item>, Share), Verdict> {
    let settings = &launch.phase.settings;
    let items = Item::list(list(launch, step)?);
    step.done_waiting();
    for pattern in
        settings.solo.iter().filter(|pattern| !items.iter().any(|item| pattern.matches(item)))
    {
        step.warn(&format!("--solo {} matches no item", pattern.text));
    }
    let shard = settings.shard.unwrap_or(Shard::WHOLE);
    let labels: Vec<_> = items.iter().map(Item::label).collect();
    let millis = Timings::read(settings.timings.as_deref(), step).millis(&labels);
    let shards = split::assign(&labels, millis.as_deref(), shard.count);

    let mut own: Vec<_> =
        items.iter().filter(|item| shards[item.index] == shard.number).cloned().collect();
    let share = Share {
        list_length: items.len(),
        list: split::digest(labels.iter().map(|label| (&**label, 0))),
        split: split::digest(labels.iter().map(|label| &**label).zip(shards)),
        given: own.iter().map(|item| item.label().into_owned()).collect(),
    };
    if settings.shard.is_some() {
        step.say(&format!(
            "run-phase: {}: shard {shard} has {} of {}",
            launch.phase.name,
            own.len(),
            text::count(items.len(), "item")
        ));
    }
    own.sort_by_key(|item| Reverse(millis.as_ref().map(|millis| millis[item.index])));
    Ok((own, share))
}

fn list(launch: &Launch, step: &Step) -> Result<Vec<OsString>, Verdict> {
    let (phase, settings) = (launch.phase, &launch.phase.settings);
    let prepare = |program| launch.prepare(program, phase);
    if let Some(script) = &settings.each_from {
        let limit = settings.timeout.map_or(LISTING_TIME, |limit| limit.0);
        listing::lines(prepare(Program::script(script)), phase.within_deadline(limit), step)
    } else if let Some(arguments) = &settings.each_test {
        let (python_path, limit) =
            (settings.variable("PYTHONPATH"), phase.within_deadline(LISTING_TIME));
        pytest::test_ids(arguments, &settings.command, python_path, prepare, limit, step)
    } else {
        listing::files(&settings.each)
    }
}

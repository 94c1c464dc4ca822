//! Runs a phase's items: one after another with live output, or side by side in worker processes.

mod cards;
mod output;
pub(crate) mod ports;
mod preload;
mod progress;
mod slot;

use std::sync::PoisonError;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::thread;
use std::time::{Duration, Instant};

use ci_guards_core::{State, Verdict, text};
use ci_guards_diagnose::Reason;
use ci_guards_gpu::Device;
use ci_guards_memory::Oom;
use ci_guards_process::pool::Pool;

use crate::item::Item;
use crate::judge;
use crate::launch::Launch;
use crate::logs::Logs;
use crate::memory::Meters;
use crate::outcome::{ProcessOutcome, Ran};
use crate::plan::{Gpus, Jobs, Schedule};
use crate::verdict::{failed, red};
use cards::Cards;
use progress::Progress;
use slot::{Common, Slot};

/// Each outcome with its item's index, and the items that did not run.
type Round<'a> = (Vec<(usize, ProcessOutcome)>, Vec<&'a Item>);

/// `items` are in the order in which they should start. `devices` are the usable GPUs.
pub(crate) fn run(
    launch: &Launch,
    schedule: &Schedule,
    items: &[&Item],
    devices: Vec<Device>,
    logs: &Logs,
    meters: &mut Meters,
) -> Ran {
    let common = Common {
        launch,
        schedule,
        logs,
        started: Instant::now(),
        pool: Pool::new(launch.deadline.0, launch.step),
        progress: Progress::new(launch.name, items.len()),
        cards: Cards::new(devices),
        warm: preload::plan(&schedule.preload, &launch.run.invocation, launch.step),
        claims: Default::default(),
        ports: Default::default(),
        lost_slot: Default::default(),
    };
    let (solo, shared): (Vec<&Item>, Vec<_>) =
        items.iter().partition(|item| item.is_among(&schedule.solo));
    let slots = slots(&common, shared.len());
    let slot_count = slots.len().max(1);
    let (mut done, mut left) = if schedule.jobs.is_some() {
        side_by_side(&common, slots, shared, solo, meters)
    } else {
        let only = vec![(Slot::alone(&common), meters)];
        common.pool.run([shared, solo].concat(), only, |(slot, meters)| slot.work(&common, meters))
    };
    done.sort_by_key(|(index, _)| *index);
    left.sort_by_key(|item| item.index);
    Ran {
        processes: done.into_iter().map(|(_, process)| process).collect(),
        not_run: left.iter().map(|item| item.label().into_owned()).collect(),
        stop: (!left.is_empty()).then(|| why_stopped(&common)),
        slots: slot_count,
    }
}

/// Runs `shared` on the slots and then `solo`, and measures all workers together.
fn side_by_side<'a>(
    common: &Common<'a>,
    slots: Vec<Slot>,
    shared: Vec<&'a Item>,
    solo: Vec<&'a Item>,
    meters: &mut Meters,
) -> Round<'a> {
    let (step, heartbeat) = (common.launch.step, common.launch.run.limits.heartbeat);
    let (is_over, kills, largest) =
        (AtomicBool::new(false), meters.kernel.kills(), AtomicU64::new(0));
    let work = |slot: Slot| {
        let mut own = Meters::new(Some(Gpus::Hidden));
        let done = slot.work(common, &mut own);
        largest.fetch_max(own.usage.peak_bytes.unwrap_or(0), Ordering::Relaxed);
        done
    };
    let rounds = || {
        let (mut done, mut left) = common.pool.run(shared, slots, work);
        let (done_alone, left_alone) = common.pool.run(solo, vec![Slot::alone(common)], work);
        done.extend(done_alone);
        left.extend(left_alone);
        (done, left)
    };
    let (done, left) = thread::scope(|scope| {
        let watcher =
            scope.spawn(|| common.progress.watch(heartbeat, &mut meters.usage, &is_over, step));
        let round = meters.gpus.during(step, &is_over, rounds);
        watcher.thread().unpark();
        round
    });
    meters.usage.raise_peak(largest.into_inner());
    let is_blamed =
        done.iter().any(|(_, process)| process.verdict.reason == Reason::HostOom.name());
    if let (oom @ Oom::Killed(_), false) = (meters.kernel.kills().since(kills), is_blamed) {
        step.warn(&format!("{}: {}", common.launch.name, judge::killed(oom)));
    }
    (done, left)
}

/// The verdict that the items which did not run would give the phase.
fn why_stopped(common: &Common) -> Verdict {
    let lost_slot = common.lost_slot.lock().unwrap_or_else(PoisonError::into_inner).take();
    match (common.launch.step.checkpoint(), common.launch.deadline.left(), lost_slot) {
        (Err(signal), ..) => {
            red(State::Interrupted(signal), Reason::Cancelled, format!("stopped by {signal}"))
        }
        (_, Some(Duration::ZERO), _) => failed(Reason::Timeout, "the --deadline has passed"),
        (_, _, Some(why)) => why,
        _ => failed(Reason::TestsFailed, "--fail-fast stopped the phase"),
    }
}

fn slots(common: &Common, items: usize) -> Vec<Slot> {
    let schedule = common.schedule;
    let groups = schedule.gpus_each.map(|each| common.cards.in_groups(each));
    let room = groups.as_ref().map(|groups| groups.len().saturating_mul(schedule.jobs_per_gpu));
    #[expect(clippy::disallowed_methods, reason = "fewer workers are only slower")]
    let wanted = match schedule.jobs {
        Some(Jobs::Auto) => {
            room.unwrap_or_else(|| thread::available_parallelism().map_or(1, usize::from))
        }
        Some(Jobs::Exactly(jobs)) => jobs,
        None => 1,
    };
    if let Some(room) = room.filter(|room| *room < wanted) {
        let room = text::count(room, "job");
        common.launch.step.warn(&format!("--jobs is {wanted}, but the GPUs have room for {room}"));
    }
    let count = wanted.min(room.unwrap_or(wanted)).min(items).min(Jobs::MOST);
    let slot = |number: usize| Slot {
        number,
        devices: groups.as_ref().map(|groups| groups[number % groups.len()].clone()),
        has_neighbours: count > 1,
    };
    (0..count).map(slot).collect()
}

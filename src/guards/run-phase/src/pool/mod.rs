//! Runs a phase's items: one after another with live output, or side by side in worker processes.

mod cards;
mod output;
mod ports;
mod preload;
mod progress;
mod queue;
mod slot;

use std::collections::VecDeque;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::thread;
use std::time::Instant;

use ci_guards_core::{parallel, text};
use ci_guards_gpu::Device;
use ci_guards_memory::Oom;
use ci_guards_step::Step;

use crate::attempt::Meters;
use crate::item::Item;
use crate::launch::Launch;
use crate::outcome::Ran;
use crate::settings::Jobs;
use cards::Cards;
use progress::Progress;
use queue::Queue;
use slot::{Common, Slot};

/// `items` are in the order in which they should start. `devices` are the usable GPUs.
pub(crate) fn run(
    launch: &Launch,
    items: &[Item],
    devices: Vec<Device>,
    meters: &mut Meters,
    step: &Step,
) -> Ran {
    let settings = &launch.phase.settings;
    let common = Common {
        launch,
        step,
        started: Instant::now(),
        queue: Queue::new(settings.fail_fast, launch.phase.deadline),
        progress: Progress::new(&launch.phase.name, items.len()),
        cards: Cards::new(devices),
        warm: preload::plan(settings, step),
        claims: Default::default(),
        ports: Default::default(),
        printer: Default::default(),
    };
    let (solo, shared): (VecDeque<_>, VecDeque<_>) =
        items.iter().partition(|item| item.is_among(&settings.solo));
    let slots = slots(&common, shared.len());
    let slot_count = slots.len().max(1);

    let mut processes = Vec::new();
    if settings.is_pooled() {
        let (done, kills) = (AtomicBool::new(false), meters.kernel.kills());
        let largest_process = AtomicU64::new(0);
        let mut rounds = || {
            common.queue.fill(shared.clone());
            let work = |slot: &Slot| {
                let mut own = Meters::of_slot(common.claims.clone());
                let done = slot.work(&common, &mut own);
                largest_process.fetch_max(own.usage.peak_bytes.unwrap_or(0), Ordering::Relaxed);
                done
            };
            processes.extend(parallel::map(&slots, slots.len(), work).into_iter().flatten());
            common.queue.fill(solo.clone());
            if !solo.is_empty() {
                processes.extend(work(&Slot::alone(&common)));
            }
        };
        thread::scope(|scope| {
            let watcher =
                scope.spawn(|| common.progress.watch(settings, &mut meters.usage, &done, step));
            meters.gpus.during(step, &done, &mut rounds);
            done.store(true, Ordering::Relaxed);
            watcher.thread().unpark();
        });
        meters.usage.raise_peak(largest_process.into_inner());
        let is_blamed = processes.iter().any(|(_, process)| process.verdict.reason == "host-oom");
        if let (oom @ Oom::Killed(_), false) = (meters.kernel.kills().since(kills), is_blamed) {
            step.warn(&format!("{}: {}", launch.phase.name, crate::judge::killed(oom)));
        }
    } else {
        common.queue.fill(shared.into_iter().chain(solo).collect());
        processes = Slot::alone(&common).work(&common, meters);
    }
    processes.sort_by_key(|(index, _)| *index);
    let (not_run, stop) = common.queue.finish(step);
    Ran {
        processes: processes.into_iter().map(|(_, process)| process).collect(),
        not_run,
        stop,
        slots: slot_count,
    }
}

fn slots(common: &Common, items: usize) -> Vec<Slot> {
    let settings = &common.launch.phase.settings;
    let groups = settings.cards_each().map(|each| common.cards.in_groups(each));
    let room = groups
        .as_ref()
        .map(|groups| groups.len().saturating_mul(settings.jobs_per_gpu.map_or(1, usize::from)));
    #[expect(clippy::disallowed_methods, reason = "fewer workers are only slower")]
    let wanted = match settings.jobs {
        Some(Jobs::Auto) => {
            room.unwrap_or_else(|| thread::available_parallelism().map_or(1, usize::from))
        }
        Some(Jobs::Exactly(jobs)) => jobs,
        None => 1,
    };
    if let Some(room) = room.filter(|room| *room < wanted) {
        common.step.warn(&format!(
            "--jobs is {wanted}, but the GPUs have room for {}",
            text::count(room, "job")
        ));
    }
    let count = wanted.min(room.unwrap_or(wanted)).min(items).min(Jobs::MOST);
    let slot = |number: usize| Slot {
        number,
        devices: groups.as_ref().map(|groups| groups[number % groups.len()].clone()),
        has_neighbours: count > 1,
    };
    (0..count).map(slot).collect()
}

//! Runs a phase's items: one after another with live output, or side by side in worker processes.

pub(crate) mod cards;
pub(crate) mod host;
pub(crate) mod output;
pub(crate) mod ports;
mod preload;
pub(crate) mod progress;
mod shift;
pub(crate) mod slot;
mod waiting;
pub(crate) mod workplace;

use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::sync::{Mutex, PoisonError};
use std::thread;
use std::time::{Duration, Instant};

use ci_guards_core::{Sorting, State, Verdict, parallel};
use ci_guards_diagnose::Reason;
use ci_guards_memory::Oom;

use crate::item::Due;
use crate::judge;
use crate::launch::Launch;
use crate::logs::Logs;
use crate::memory::Meters;
use crate::outcome::{ProcessOutcome, Ran};
use crate::plan::{Gpus, Schedule};
use crate::shard::journal::Journal;
use crate::sizes;
use crate::verdict::{failed, red};
use host::Host;
use progress::Progress;
use shift::{Common, MOST_FALSE_STARTS};
use slot::Slot;
use waiting::Waiting;

/// Each outcome with its item's index.
type Done = Vec<(usize, ProcessOutcome)>;

pub(crate) fn run(
    launch: &Launch,
    schedule: &Schedule,
    items: &[Due],
    hosts: &[Host],
    logs: &Logs,
    journal: &Journal,
    meters: &mut Meters,
) -> Ran {
    let (mut resumed, mut due) = (Vec::new(), Vec::new());
    for one in items {
        match journal.passed(&one.item.label()) {
            Some(outcome) => resumed.push((one.item.index, outcome)),
            None => due.push(*one),
        }
    }
    let (solo, shared): (Vec<Due>, Vec<_>) =
        due.iter().partition(|due| due.item.is_among(&schedule.solo));
    let slot_count = Slot::all(schedule, hosts, shared.len(), launch.step).len().max(1);
    let common = Common {
        launch,
        schedule,
        logs,
        journal,
        started: Instant::now(),
        pool: Waiting::new(launch),
        progress: Progress::new(launch.name, due.len()).until(launch.deadline.0),
        largest: host::largest(hosts),
        gpu_time: Default::default(),
        warm: preload::plan(&schedule.preload, &launch.run.invocation, launch.step),
        claims: Default::default(),
        lost_slot: Default::default(),
        may_postpone: Default::default(),
        has_postponed: Default::default(),
    };
    let rounds = |work: &(dyn Fn(&Slot) -> Done + Sync)| {
        let (mut shared, mut solo, mut done) = (shared.clone(), solo.clone(), Vec::new());
        let mut round = |items: &mut Vec<_>, slots: &[Slot]| {
            let queue =
                |items: &[Due]| Due::queue(items, Slot::floor(slots, schedule), common.largest);
            let all = || parallel::map(slots, slots.len(), work).into_iter().flatten();
            done.extend(common.pool.offer(items, queue, all));
        };
        let left = || hosts.iter().filter(|host| !host.is_lost());
        let mut run = |items: &mut Vec<_>, is_solo: bool| {
            let slots = |most: usize, items: usize| {
                let hosts = left().filter(|host| host.false_starts() <= most);
                match is_solo {
                    true => Vec::from_iter(Slot::alone(schedule, hosts)),
                    false => Slot::all(schedule, hosts, items, launch.step),
                }
            };
            common.may_postpone.store(left().count() > 1, Ordering::Relaxed);
            round(items, &slots(MOST_FALSE_STARTS, items.len()));
            common.may_postpone.store(false, Ordering::Relaxed);
            // What is left goes to the soundest nodes, and then to any, since it may fit only there.
            for most in left().map(Host::false_starts).min().into_iter().chain([usize::MAX]) {
                if !items.is_empty() && common.has_postponed.load(Ordering::Relaxed) {
                    round(items, &slots(most, items.len()));
                }
            }
        };
        host::despite_losses(hosts, || {
            run(&mut shared, false);
            run(&mut solo, true);
        });
        (done, Vec::from_iter(shared.iter().chain(&solo).map(|due| due.item)))
    };
    let (mut done, mut left) = if schedule.jobs.is_some() {
        let ((done, left), oom) = side_by_side(launch, &common.progress, meters, |measured| {
            rounds(&|slot| {
                let mut done = Vec::new();
                measured(&mut |meters| done = common.work(slot, meters));
                done
            })
        });
        warn_of_kills(oom, done.iter().map(|(_, outcome)| outcome), launch);
        (done, left)
    } else {
        let meters = Mutex::new(meters);
        rounds(&|slot| {
            common.work(slot, &mut meters.lock().unwrap_or_else(PoisonError::into_inner))
        })
    };
    done.append(&mut resumed);
    let lost_slot = common.lost_slot.lock().unwrap_or_else(PoisonError::into_inner).take();
    let least = left.iter().map(|item| item.gpus().unwrap_or(0)).min();
    let stranded =
        least.filter(|least| (host::largest(hosts) + 1..=common.largest).contains(least));
    let lost_slot = stranded.map(sizes::stranded).or(lost_slot);
    let gpu_time =
        std::mem::take(&mut *common.gpu_time.lock().unwrap_or_else(PoisonError::into_inner));
    done.order_by_key(|(index, _)| *index);
    left.order_by_key(|item| item.index);
    Ran {
        processes: done.into_iter().map(|(_, process)| process).collect(),
        not_run: left.iter().map(|item| item.label().into_owned()).collect(),
        stop: (!left.is_empty()).then(|| why_stopped(launch, lost_slot)),
        slots: slot_count,
        gpu_time: schedule
            .gpus_each
            .map(|_| gpu_time.over(host::gpu_seconds(hosts, common.started))),
        ..Ran::default()
    }
}

/// Gives a slot's work meters of its own.
pub(crate) type Measured<'a> = &'a (dyn Fn(&mut dyn FnMut(&mut Meters)) + Sync);

/// Measures all workers together while `rounds` puts them to work. Also returns their OOM kills.
pub(crate) fn side_by_side<T>(
    launch: &Launch,
    progress: &Progress,
    meters: &mut Meters,
    rounds: impl FnOnce(Measured) -> T,
) -> (T, Oom) {
    let (step, heartbeat) = (launch.step, launch.run.limits.heartbeat);
    let (is_over, kills, largest) =
        (AtomicBool::new(false), meters.kernel.kills(), AtomicU64::new(0));
    let measured = |work: &mut dyn FnMut(&mut Meters)| {
        let mut own = Meters::new(Some(Gpus::Hidden));
        work(&mut own);
        largest.fetch_max(own.usage.peak_bytes.unwrap_or(0), Ordering::Relaxed);
    };
    let result = thread::scope(|scope| {
        let watcher = scope.spawn(|| progress.watch(heartbeat, &mut meters.usage, &is_over, step));
        let result = meters.gpus.during(step, &is_over, || rounds(&measured));
        watcher.thread().unpark();
        result
    });
    meters.usage.raise_peak(largest.into_inner());
    (result, meters.kernel.kills().since(kills))
}

/// An OOM kill that is no outcome's reason may have hit another job.
pub(crate) fn warn_of_kills<'a>(
    oom: Oom,
    mut outcomes: impl Iterator<Item = &'a ProcessOutcome>,
    launch: &Launch,
) {
    let is_blamed = outcomes.any(|outcome| outcome.verdict.reason == Reason::HostOom.name());
    if let (Oom::Killed(_), false) = (oom, is_blamed) {
        launch.step.warn(&format!("{}: {}", launch.name, judge::killed(oom)));
    }
}

/// The verdict that the items which did not run would give the phase.
pub(crate) fn why_stopped(launch: &Launch, lost_slot: Option<Verdict>) -> Verdict {
    match (launch.step.checkpoint(), launch.deadline.left(), lost_slot) {
        (Err(signal), ..) => {
            red(State::Interrupted(signal), Reason::Cancelled, format!("stopped by {signal}"))
        }
        (_, Some(Duration::ZERO), _) => {
            let flag = if launch.run.limits.phase.is_some() { "--deadline" } else { "--timeout" };
            Verdict::new(State::Failed, Reason::Timeout.name(), format!("the {flag} has passed"))
                .advise(format!("split the phase, or raise {flag} if it was still making progress"))
        }
        (_, _, Some(why)) => why,
        _ => failed(Reason::TestsFailed, "--fail-fast stopped the phase"),
    }
}

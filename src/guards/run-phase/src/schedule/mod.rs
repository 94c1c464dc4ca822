//! Runs a plain pytest command test by test. Each slot runs the command, and its pytest takes tests
//! from one queue through the plugin.

mod board;
mod ending;
mod junit;
mod ledger;
mod preview;
mod shares;
mod shift;
mod sizing;
mod slot;
mod stray;
mod suite;
mod summary;
mod trial;
mod watch;

use std::fs::File;
use std::sync::{Mutex, PoisonError};
use std::time::Instant;

use ci_guards_core::parallel::{self, lock};
use ci_guards_core::{State, Verdict};
use ci_guards_diagnose::Reason;

use crate::evidence::reports::ReportWatch;
use crate::launch::{Deadline, Launch};
use crate::memory::Meters;
use crate::outcome::{ProcessOutcome, Ran};
use crate::plan::Each;
use crate::plugin::Plugin;
use crate::pool;
use crate::pool::host::{self, Host};
use crate::pool::progress::Progress;
use crate::pool::slot::Slot;
use crate::shard::journal::Journal;
use crate::verdict::red;
use board::{Board, Setting};
use ledger::Standing;
pub(crate) use preview::list_items;
use shares::Shares;
use slot::Crew;

pub(crate) enum Done {
    Ran(Ran),
    /// Under `--list`.
    Listed(Verdict),
    /// This shard got none of so many tests.
    NoneOf(usize),
}

/// An error is the verdict of a phase that could start no slot.
pub(crate) fn run(
    launch: &Launch,
    each: &Each,
    hosts: &[Host],
    log: Option<&File>,
    journal: &Journal,
    meters: &mut Meters,
) -> Result<Done, Verdict> {
    let (started, step, schedule) = (Instant::now(), launch.step, &each.schedule);
    // `--timeout` bounds the user's command, however many processes stand in for it.
    let timeout = launch.run.limits.process.timeout.and_then(|limit| started.checked_add(limit));
    let launch = &Launch {
        deadline: Deadline(launch.deadline.0.into_iter().chain(timeout).min()),
        ..*launch
    };
    let plugin = &Plugin::unpack().map_err(|error| {
        let message = format!("could not write pytest's plugin to a temporary folder: {error}");
        red(State::QueryFailed, Reason::Infrastructure, message)
    })?;
    let progress = &Progress::new(launch.name, 0).until(launch.deadline.0);
    let shares = &Shares::new(plugin, launch.run.is_on_all_nodes);
    let slots = Slot::all(schedule, hosts, usize::MAX, step);
    let floor = Slot::floor(&slots, schedule);
    let setting = Setting { launch, each, journal, progress, started };
    let board = Mutex::new(Board::new(setting, floor));
    let mut reports = ReportWatch::default();
    reports.before_start(&launch.run.invocation.junit);

    let crew = Crew { setting, board: &board, plugin, shares, needs_option: false.into(), log };
    let ((), oom) = pool::side_by_side(launch, progress, meters, |measured| {
        let work = |slot: &Slot| measured(&mut |meters| crew.work(slot, meters));
        let first = if schedule.lists { &slots[..slots.len().min(1)] } else { &slots };
        parallel::map(first, first.len(), work);
        if lock(&board).is_through() && !schedule.lists {
            host::despite_losses(hosts, || {
                let alone = Slot::alone(schedule, hosts);
                let floor = Slot::floor(alone.as_slice(), schedule);
                let has_tests = lock(&board).start_solo_round(floor);
                alone.iter().filter(|_| has_tests).for_each(work);
            });
        }
    });
    let mut board = board.into_inner().unwrap_or_else(PoisonError::into_inner);
    let gpu_time = std::mem::take(&mut board.gpu_time).over(host::gpu_seconds(hosts, started));
    if let Err(why) = shares.check(board.processes.measured) {
        board.processes.trouble.get_or_insert(ProcessOutcome::new(why));
    }
    pool::warn_of_kills(oom, board.ledger.failures.values().map(|(outcome, _)| outcome), launch);
    let has_share = board.ledger.standings.iter().any(|standing| *standing != Standing::Foreign);
    let has_tests = || board.ledger.due > 0 || board.ledger.tally().counts.ran() > 0;
    Ok(if board.is_open() && schedule.lists && has_tests() {
        Done::Listed(preview::list_tests(board, step))
    } else if board.is_open() && !has_share && board.suite.len() > 0 {
        Done::NoneOf(board.suite.len())
    } else {
        let ran = summary::conclude(board, setting, slots.len(), reports, log);
        Done::Ran(Ran { gpu_time: schedule.gpus_each.map(|_| gpu_time), ..ran })
    })
}

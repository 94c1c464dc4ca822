//! Shows what a pool is doing: a bar on a terminal, and a heartbeat in a CI log.

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::thread;
use std::time::{Duration, Instant};

use ci_guards_core::{Sorting, duration, text};
use ci_guards_process::proc::Process;
use ci_guards_step::Step;

use crate::memory::{SAMPLE_INTERVAL, Usage, sample_interval};

const BAR_WIDTH: usize = 20;

pub(crate) struct Progress<'a> {
    phase: &'a str,
    total: AtomicUsize,
    deadline: Option<Instant>,
    state: Mutex<State>,
}

struct State {
    /// By slot.
    running: BTreeMap<usize, (String, Instant)>,
    ended: usize,
    red: usize,
    last_line: Instant,
}

impl<'a> Progress<'a> {
    pub(crate) fn new(phase: &'a str, total: usize) -> Self {
        let state = State { running: BTreeMap::new(), ended: 0, red: 0, last_line: Instant::now() };
        Self { phase, total: total.into(), deadline: None, state: Mutex::new(state) }
    }

    /// From then on, [`Self::watch`] keeps a stalled reader of the log from holding the slots up.
    pub(crate) fn until(self, deadline: Option<Instant>) -> Self {
        Self { deadline, ..self }
    }

    /// Returns the line that announces the item, where only one runs at a time.
    pub(crate) fn start(&self, slot: usize, item: &str) -> String {
        let mut state = self.state();
        state.running.insert(slot, (item.to_owned(), Instant::now()));
        self.title(state.ended + 1, item)
    }

    /// Returns the start of the line above the item's output.
    pub(crate) fn end(&self, slot: usize, is_green: bool) -> String {
        let mut state = self.state();
        (state.ended, state.last_line) = (state.ended + 1, Instant::now());
        state.red += usize::from(!is_green);
        let item = state.running.remove(&slot).map(|(item, _)| item).unwrap_or_default();
        self.title(state.ended, &item)
    }

    /// For tests, whose number shows late, and which print no line each.
    pub(crate) fn expect(&self, total: usize) {
        self.total.store(total, Ordering::Relaxed);
    }

    pub(crate) fn begin(&self, slot: usize, test: &str) {
        self.state().running.insert(slot, (test.to_owned(), Instant::now()));
    }

    /// `is_green` is `None` for a test that will be tried again.
    pub(crate) fn count(&self, slot: usize, is_green: Option<bool>) {
        let mut state = self.state();
        state.running.remove(&slot);
        state.ended += usize::from(is_green.is_some());
        state.red += usize::from(is_green == Some(false));
    }

    fn total(&self) -> usize {
        self.total.load(Ordering::Relaxed)
    }

    /// Runs until `done`, and samples the memory of all workers together.
    pub(crate) fn watch(
        &self,
        heartbeat: Duration,
        usage: &mut Usage,
        done: &AtomicBool,
        step: &Step,
    ) {
        let (mut next_sample, mut memory) = (Instant::now(), String::new());
        while !done.load(Ordering::Relaxed) {
            thread::park_timeout(SAMPLE_INTERVAL.min(heartbeat));
            let now = Instant::now();
            if self.deadline.is_some_and(|deadline| now >= deadline) {
                step.console.is_late.store(true, Ordering::Relaxed);
            }
            if now >= next_sample {
                match Process::all() {
                    Ok(all) => {
                        let bytes = Process::below(all, &[std::process::id()])
                            .iter()
                            .map(|one| one.rss_bytes)
                            .sum();
                        usage.add_sample(bytes);
                        memory = format!("; memory {}", text::size(bytes));
                    }
                    Err(error) => step.degrade(
                        "how much memory is in use",
                        &error,
                        "the reported peak may be too low",
                    ),
                }
                next_sample = now + sample_interval(now.elapsed());
            }
            let mut state = self.state();
            let (bar, status) = (self.bar(&state), self.status(&state));
            let is_due = state.last_line.elapsed() >= heartbeat;
            if is_due {
                state.last_line = now;
            }
            drop(state);
            if !step.show_status(&format!("{bar} {status}")) && is_due {
                let (phase, status) = (self.phase, text::excerpt(&status, 2000));
                step.say(&format!("run-phase: {phase}: {status}{memory}"));
            }
        }
    }

    fn title(&self, number: usize, item: &str) -> String {
        format!("run-phase: {}: [{number}/{}] {item}", self.phase, self.total())
    }

    fn bar(&self, state: &State) -> String {
        let filled = BAR_WIDTH * state.ended / self.total().max(1);
        "█".repeat(filled) + &"░".repeat(BAR_WIDTH.saturating_sub(filled))
    }

    fn status(&self, state: &State) -> String {
        let mut running: Vec<_> = state.running.values().collect();
        running.order_by_key(|(_, since)| *since);
        let describe = |(item, since): &(String, Instant)| {
            let took = duration::display(Duration::from_secs(since.elapsed().as_secs()));
            format!("{item} ({took})")
        };
        let running: Vec<_> = running.into_iter().map(describe).collect();
        let red = if state.red > 0 { format!(", {} red", state.red) } else { String::new() };
        let running = if running.is_empty() {
            "starting".to_owned()
        } else {
            format!("running {}", running.join(", "))
        };
        format!("{} of {} done{red}; {running}", state.ended, self.total())
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

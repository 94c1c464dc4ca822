//! Samples each GPU's memory while a command runs.

use std::sync::atomic::{AtomicBool, Ordering};
use std::thread;
use std::time::{Duration, Instant};

use ci_guards_core::{Answer, Fault, Halt};
use ci_guards_gpu::{Gpu, Vendor};
use ci_guards_step::{Call, Step};

const FIRST_SAMPLE: Duration = Duration::from_millis(250);
const INTERVAL: Duration = Duration::from_secs(1);
pub(crate) const PROBE_TIME: Duration = Duration::from_secs(30);

#[derive(Debug, Clone)]
pub(crate) struct GpuPeaks {
    /// The vendors still worth asking.
    vendors: Vec<Vendor>,
    /// Whether the phase asked for GPUs.
    expected: bool,
    /// Each GPU, with its highest `used_bytes`.
    pub(crate) cards: Vec<(Vendor, Gpu)>,
}

impl GpuPeaks {
    pub(crate) fn new(hidden: bool, expected: bool) -> Self {
        Self {
            vendors: if hidden { Vec::new() } else { Vendor::ALL.into() },
            expected,
            cards: Vec::new(),
        }
    }

    /// Runs `work`, and samples until it returns or sets `done`. That also ends a probe that hangs.
    pub(crate) fn during<T>(
        &mut self,
        step: &Step,
        done: &AtomicBool,
        work: impl FnOnce() -> T,
    ) -> T {
        thread::scope(|scope| {
            let sampler = scope.spawn(|| {
                let mut pause = FIRST_SAMPLE;
                // A probe also parks, so it may have used up the wake-up that announced the end.
                while !self.vendors.is_empty() && !done.load(Ordering::Relaxed) {
                    thread::park_timeout(pause);
                    if done.load(Ordering::Relaxed) {
                        return;
                    }
                    let started = Instant::now();
                    self.sample(step, done);
                    // Asking a driver takes seconds on some hosts.
                    pause = (started.elapsed() * 10).clamp(INTERVAL, PROBE_TIME);
                }
            });
            let result = work();
            done.store(true, Ordering::Relaxed);
            sampler.thread().unpark();
            result
        })
    }

    fn sample(&mut self, step: &Step, done: &AtomicBool) {
        for vendor in self.vendors.clone() {
            match vendor.cards(Call::within(step, PROBE_TIME).unless(done)) {
                Ok(Answer::Found(cards)) => cards.iter().for_each(|card| self.add(vendor, card)),
                Err(Halt::Signal(_) | Halt::Usage(_)) => {}
                Err(_) if done.load(Ordering::Relaxed) => {}
                Ok(Answer::Empty) => self.vendors.retain(|other| *other != vendor),
                Err(Halt::Query(error)) => {
                    self.vendors.retain(|other| *other != vendor);
                    // A display adapter, or a container that was given no GPU, is nothing to warn about.
                    let has_no_tools = matches!(
                        error.fault,
                        Fault::Missing | Fault::Withheld(_) | Fault::Inaccessible
                    );
                    if !has_no_tools || self.expected && self.cards.is_empty() {
                        step.degrade(
                            "how much GPU memory is in use",
                            &error,
                            "the reported peak may be too low",
                        );
                    }
                }
            }
        }
    }

    fn add(&mut self, vendor: Vendor, card: &Gpu) {
        match self.cards.iter_mut().find(|(known, gpu)| (*known, gpu.index) == (vendor, card.index))
        {
            Some((_, peak)) => peak.used_bytes = peak.used_bytes.max(card.used_bytes),
            None => self.cards.push((vendor, card.clone())),
        }
    }
}

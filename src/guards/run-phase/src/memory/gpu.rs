//! Samples each GPU's memory while a command runs.

use std::collections::HashMap;
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread;
use std::time::{Duration, Instant};

use ci_guards_core::Fault;
use ci_guards_gpu::{Depth, Gpu, VARIABLES, Variables, Vendor};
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
    /// The command's variables that select GPUs.
    variables: HashMap<&'static str, String>,
    /// Each of the phase's GPUs, with its highest `used_bytes`.
    pub(crate) cards: Vec<(Vendor, Gpu)>,
}

impl GpuPeaks {
    pub(crate) fn new(hidden: bool, expected: bool) -> Self {
        Self {
            vendors: if hidden { Vec::new() } else { Vendor::ALL.into() },
            expected,
            variables: HashMap::new(),
            cards: Vec::new(),
        }
    }

    /// Samples only the GPUs that these variables select.
    pub(crate) fn select(&mut self, variable: Variables) {
        self.variables =
            VARIABLES.iter().filter_map(|name| Some((*name, variable(name)?))).collect();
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
        let (variable, call) = (
            |name: &str| self.variables.get(name).cloned(),
            Call::within(step, PROBE_TIME).unless(done),
        );
        let Ok(job) = ci_guards_gpu::survey(&self.vendors, Depth::Memory, &variable, call) else {
            return;
        };
        let mut answered = Vec::new();
        for usable in job.vendors {
            let Some(vendor) = usable.vendor.filter(|_| !usable.selected.is_empty()) else {
                continue;
            };
            answered.push(vendor);
            for card in usable.selected {
                self.add(vendor, &Gpu { used_bytes: card.used_bytes.or(card.live_bytes), ..card });
            }
        }
        // A probe that the command's end cut short says nothing about its driver.
        if done.load(Ordering::Relaxed) {
            return;
        }
        self.vendors = answered;
        for (_, error) in job.unanswered {
            // A display adapter, or a container that was given no GPU, is nothing to warn about.
            let has_no_tools =
                matches!(error.fault, Fault::Missing | Fault::Withheld(_) | Fault::Inaccessible);
            if !has_no_tools || self.expected && self.cards.is_empty() {
                let question = "how much GPU memory is in use";
                step.degrade(question, &error, "the reported peak may be too low");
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

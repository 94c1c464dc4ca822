//! How much memory a phase used.

pub(crate) mod gpu;

use std::time::Duration;

use ci_guards_core::text::size;
use ci_guards_memory::Kernel;
use ci_guards_step::Step;

use crate::plan::{Gpus, Run};
use gpu::GpuPeaks;

pub(crate) const SAMPLE_INTERVAL: Duration = Duration::from_millis(250);
const LONGEST_INTERVAL: Duration = Duration::from_secs(2);
const COLUMNS: usize = 32;
const BARS: [char; 8] = ['▁', '▂', '▃', '▄', '▅', '▆', '▇', '█'];

/// The pause after a sample that took `cost`. Reading every process takes long on a large host. It
/// also does on a host that is short of memory, where the samples must go on.
pub(crate) fn sample_interval(cost: Duration) -> Duration {
    (cost * 50).clamp(SAMPLE_INTERVAL, LONGEST_INTERVAL)
}

pub(crate) fn of_limit(used: Option<u64>, limit: Option<u64>) -> String {
    match (used, limit) {
        (Some(used), Some(limit)) => format!("{} of {}", size(used), size(limit)),
        (Some(used), None) => size(used),
        (None, _) => "-".to_owned(),
    }
}

/// What is measured while a phase's processes run.
pub(crate) struct Meters {
    pub(crate) kernel: Kernel,
    pub(crate) usage: Usage,
    pub(crate) gpus: GpuPeaks,
}

impl Meters {
    /// GPUs that are hidden are not sampled.
    pub(crate) fn new(gpus: Option<Gpus>) -> Self {
        let gpus = GpuPeaks::new(gpus == Some(Gpus::Hidden), gpus.is_some());
        Self { kernel: Kernel::new("/proc".as_ref()), usage: Usage::default(), gpus }
    }

    /// The meters of a phase, which sample the GPUs that its command sees.
    pub(crate) fn of(run: Option<&Run>) -> Self {
        let here = |run: &Run| if run.is_on_all_nodes { Some(Gpus::Hidden) } else { run.gpus };
        let mut meters = Self::new(run.and_then(here));
        let variable =
            |name: &str| Some(run?.invocation.variable(name)?.to_string_lossy().into_owned());
        meters.gpus.select(&variable);
        meters
    }

    /// Warns if a kernel file could not be read, since the report then lacks a figure.
    pub(crate) fn note_failures(&self, step: &Step) {
        let _limits = (self.kernel.limit_bytes(), self.kernel.swap_limit_bytes());
        if let Some(error) = self.kernel.take_failure() {
            step.degrade("the memory limits and OOM kills", &error, "they are reported as unknown");
        }
    }
}

/// The memory of a phase's processes over time, in a fixed amount of space.
#[derive(Debug, Clone, Default)]
pub(crate) struct Usage {
    /// The highest sample of each stretch of time. Stretches double as the phase goes on.
    stretches: Vec<u64>,
    halvings: u32,
    samples: usize,
    pub(crate) peak_bytes: Option<u64>,
    pub(crate) peak_swap_bytes: Option<u64>,
}

impl Usage {
    pub(crate) fn add_sample(&mut self, bytes: u64) {
        if self.samples >> self.halvings == COLUMNS {
            self.stretches =
                self.stretches.chunks(2).filter_map(|pair| pair.iter().copied().max()).collect();
            self.halvings += 1;
        }
        match self.stretches.get_mut(self.samples >> self.halvings) {
            Some(highest) => *highest = bytes.max(*highest),
            None => self.stretches.push(bytes),
        }
        self.samples += 1;
        self.raise_peak(bytes);
    }

    pub(crate) fn raise_peak(&mut self, bytes: u64) {
        self.peak_bytes = self.peak_bytes.max((bytes > 0).then_some(bytes));
    }

    pub(crate) fn sparkline(&self) -> String {
        let top = self.stretches.iter().copied().max().unwrap_or(0).max(1);
        self.stretches.iter().map(|bytes| BARS[(bytes * 7 / top) as usize]).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn one_stalled_sample_does_not_end_the_sampling() {
        let pauses = [1, 20, 3000].map(|cost| sample_interval(Duration::from_millis(cost)));
        assert_eq!(pauses, [250, 1000, 2000].map(Duration::from_millis));
    }

    #[test]
    fn a_long_run_keeps_its_shape_and_its_spike() {
        let mut usage = Usage::default();
        (0..4096).for_each(|sample| usage.add_sample(if sample == 1000 { 700 } else { 100 }));
        assert_eq!(usage.sparkline(), format!("{}█{}", "▂".repeat(7), "▂".repeat(24)));
        assert_eq!(usage.peak_bytes, Some(700));
    }
}

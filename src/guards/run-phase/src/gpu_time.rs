//! Where the time of a phase's GPUs went. Records hold it in this form.

use std::time::Duration;

use ci_guards_core::Sorting;
use serde::{Deserialize, Serialize};

use crate::split::Shard;

const MOST_COSTS: usize = 10;

#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub(crate) struct GpuTime {
    /// The GPU-seconds of all tries of all tests or items.
    pub(crate) used: f64,
    /// The rest of the time for which the slots had the GPUs.
    pub(crate) idle: f64,
    /// The highest first.
    pub(crate) costliest: Vec<Cost>,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub(crate) struct Cost {
    pub(crate) name: String,
    pub(crate) gpus: usize,
    pub(crate) gpu_seconds: f64,
}

/// The shards whose records say how they used their GPUs.
pub(crate) type OfShards = Vec<(Shard, GpuTime)>;

impl GpuTime {
    /// Notes a test that saw `gpus`, and had so much of them to itself.
    pub(crate) fn add(&mut self, name: &str, gpus: usize, own: f64, took: Duration) {
        let gpu_seconds = own * took.as_secs_f64();
        self.used += gpu_seconds;
        self.rank(name, gpus, gpu_seconds);
    }

    /// The slots had so many GPU-seconds.
    pub(crate) fn over(self, held: f64) -> Self {
        Self { idle: (held - self.used).max(0.0), ..self }
    }

    /// `None` without any shard.
    pub(crate) fn total(shards: &OfShards) -> Option<Self> {
        shards.iter().fold(None, |total: Option<Self>, (_, own)| {
            let mut total = total.unwrap_or_default();
            (total.used, total.idle) = (total.used + own.used, total.idle + own.idle);
            own.costliest.iter().for_each(|it| total.rank(&it.name, it.gpus, it.gpu_seconds));
            Some(total)
        })
    }

    pub(crate) fn held(&self) -> f64 {
        self.used + self.idle
    }

    fn rank(&mut self, name: &str, gpus: usize, gpu_seconds: f64) {
        let all = &mut self.costliest;
        let least = all.get(MOST_COSTS - 1).map_or(0.0, |last| last.gpu_seconds);
        match all.iter_mut().find(|cost| cost.name == name) {
            Some(tried_before) => tried_before.gpu_seconds += gpu_seconds,
            None if gpu_seconds > least => {
                all.push(Cost { name: name.to_owned(), gpus, gpu_seconds })
            }
            None => return,
        }
        all.order_by(|a, b| b.gpu_seconds.total_cmp(&a.gpu_seconds));
        all.truncate(MOST_COSTS);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn cost_is_gpus_times_seconds_over_all_tries_and_shards() {
        let (mut time, seconds) = (GpuTime::default(), Duration::from_secs);
        (1..=12).for_each(|n| time.add(&n.to_string(), 1, 0.5, seconds(n)));
        [2, 1].into_iter().for_each(|took| time.add("large", 8, 8.0, seconds(took)));
        let time = time.over(80.0);
        assert_eq!((time.used, time.idle, time.costliest[0].gpu_seconds), (63.0, 17.0, 24.0));
        let mut other = GpuTime::default();
        other.add("other", 2, 2.0, seconds(4));
        let total = GpuTime::total(&vec![(Shard::WHOLE, time), (Shard::WHOLE, other)]).unwrap();
        let names = Vec::from_iter(total.costliest.iter().map(|cost| &*cost.name));
        assert_eq!(names.join(" "), "large other 12 11 10 9 8 7 6 5");
        assert_eq!(total.held(), 88.0);
    }
}

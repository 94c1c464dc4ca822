//! The GPUs that the slots share out, and which of them still work.

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use ci_guards_core::Halt;
use ci_guards_gpu::Device;

use crate::gpus::Probe;
use crate::launch::Launch;
use crate::nodes::node::Node;

/// Asking the driver is slow, so after an item that passed it is asked at most this often.
const PROBE_INTERVAL: Duration = Duration::from_secs(2);

pub(crate) struct Cards(Mutex<Known>);

struct Known {
    /// A GPU that is removed from this list never returns to it.
    usable: Vec<Device>,
    asked: Instant,
}

impl Cards {
    pub(crate) fn new(usable: Vec<Device>) -> Self {
        Self(Mutex::new(Known { usable, asked: Instant::now() }))
    }

    pub(crate) fn usable(&self) -> Vec<Device> {
        self.known().usable.clone()
    }

    pub(crate) fn in_groups(&self, each: usize) -> Vec<Vec<Device>> {
        self.known().usable.chunks_exact(each).map(<[_]>::to_vec).collect()
    }

    /// Takes GPUs out of use, for all slots.
    pub(crate) fn retire(&self, devices: &[Device]) {
        self.known().usable.retain(|device| !devices.contains(device));
    }

    /// The first of `devices` that is out of use.
    pub(crate) fn first_failed<'a>(&self, devices: &'a [Device]) -> Option<&'a Device> {
        let known = self.known();
        devices.iter().find(|device| !known.usable.contains(device))
    }

    /// Asks the driver again after an item has ended.
    pub(crate) fn probe(&self, has_failed: bool, node: Option<&Arc<Node>>, launch: &Launch) {
        let mut known = self.known();
        if !has_failed && known.asked.elapsed() < PROBE_INTERVAL {
            return;
        }
        known.asked = Instant::now();
        let Some(vendor) = known.usable.first().map(|device| device.vendor) else { return };
        drop(known);
        let working = match node {
            Some(node) => node.working_gpus(Probe::of(launch), vendor, launch.step),
            None => Probe::of(launch).working(vendor, launch.step),
        };
        match working {
            Ok(now) => self.known().usable.retain(|device| now.contains(device)),
            Err(_) if node.is_some_and(|node| node.loss().is_some()) => {}
            Err(Halt::Query(error)) => launch.step.degrade(
                "whether the GPUs still work",
                &error,
                "items keep running on them",
            ),
            Err(Halt::Signal(_) | Halt::Usage(_)) => {}
        }
    }

    fn known(&self) -> MutexGuard<'_, Known> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

//! The GPUs that the slots share out, and which of them still work.

use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use ci_guards_core::Halt;
use ci_guards_gpu::Device;

use crate::gpus;
use crate::launch::Launch;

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
    pub(crate) fn probe(&self, has_failed: bool, launch: &Launch) {
        let mut known = self.known();
        if !has_failed && known.asked.elapsed() < PROBE_INTERVAL {
            return;
        }
        known.asked = Instant::now();
        let Some(vendor) = known.usable.first().map(|device| device.vendor) else { return };
        drop(known);
        match gpus::working(vendor, launch) {
            Ok(now) => self.known().usable.retain(|device| now.contains(device)),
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

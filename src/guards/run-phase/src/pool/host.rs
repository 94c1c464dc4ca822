//! A machine that takes slots.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::time::Instant;

use ci_guards_gpu::Device;

use super::cards::Cards;
use crate::nodes::node::Node;

pub(crate) struct Host {
    /// `None` for the guard's own machine.
    pub(crate) node: Option<Arc<Node>>,
    pub(crate) cores: usize,
    pub(crate) cards: Cards,
    gpus_at_first: usize,
    false_starts: AtomicUsize,
}

impl Host {
    pub(crate) fn new(node: Option<Arc<Node>>, cores: usize, devices: Vec<Device>) -> Self {
        let (gpus_at_first, false_starts) = (devices.len(), 0.into());
        Self { node, cores, gpus_at_first, cards: Cards::new(devices), false_starts }
    }

    pub(crate) fn here(devices: Vec<Device>) -> Self {
        Self::new(None, cores(), devices)
    }

    /// What follows a slot's name in messages.
    pub(crate) fn place(&self) -> String {
        self.node.iter().map(|node| format!(" on {}", node.name())).collect()
    }

    /// How many items in a row have not got as far as their tests here.
    pub(super) fn false_starts(&self) -> usize {
        self.false_starts.load(Relaxed)
    }

    pub(super) fn note_start(&self, is_false: bool) {
        if is_false {
            self.false_starts.fetch_add(1, Relaxed);
        } else {
            self.false_starts.store(0, Relaxed);
        }
    }

    pub(crate) fn is_lost(&self) -> bool {
        self.node.as_ref().is_some_and(|node| node.loss().is_some())
    }
}

#[expect(clippy::disallowed_methods, reason = "fewer workers are only slower")]
pub(crate) fn cores() -> usize {
    std::thread::available_parallelism().map_or(1, usize::from)
}

/// Calls `round` again for as long as a node is lost during it, since the slots of the others may
/// have ended before it gave its work back.
pub(crate) fn despite_losses(hosts: &[Host], mut round: impl FnMut()) {
    let left = || hosts.iter().filter(|host| !host.is_lost()).count();
    let mut before = usize::MAX;
    while std::mem::replace(&mut before, left()) > before {
        round();
    }
}

/// The most GPUs that one process can still get.
pub(crate) fn largest(hosts: &[Host]) -> usize {
    let left = hosts.iter().filter(|host| !host.is_lost());
    left.map(|host| host.cards.usable().len()).max().unwrap_or(0)
}

/// What the hosts have offered since then, each until it was lost.
pub(crate) fn gpu_seconds(hosts: &[Host], since: Instant) -> f64 {
    let of_host = |host: &Host| {
        let end = host.node.as_ref().and_then(|node| node.lost_at()).unwrap_or_else(Instant::now);
        host.gpus_at_first as f64 * end.saturating_duration_since(since).as_secs_f64()
    };
    hosts.iter().map(of_host).sum()
}

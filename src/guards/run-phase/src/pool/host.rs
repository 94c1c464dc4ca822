//! A machine that takes slots.

use std::sync::Arc;

use ci_guards_gpu::Device;

use super::cards::Cards;
use crate::nodes::node::Node;

pub(crate) struct Host {
    /// `None` for the guard's own machine.
    pub(crate) node: Option<Arc<Node>>,
    pub(crate) cores: usize,
    pub(crate) cards: Cards,
}

impl Host {
    pub(crate) fn here(devices: Vec<Device>) -> Self {
        Self { node: None, cores: cores(), cards: Cards::new(devices) }
    }

    /// What follows a slot's name in messages.
    pub(crate) fn place(&self) -> String {
        self.node.iter().map(|node| format!(" on {}", node.name())).collect()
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

//! NVIDIA GPUs, from NVML where a library can be loaded, and from `nvidia-smi` otherwise.

mod exit;
mod instances;
#[cfg(not(target_feature = "crt-static"))]
pub(crate) mod nvml;
pub(crate) mod rows;
pub(crate) mod smi;

use ci_guards_core::text::number;
use ci_guards_core::{Fault, Halt, QueryError};
use ci_guards_step::Call;

use crate::bus;
use crate::model::{Depth, Gpu, Holder, Vendor};
use crate::tree::Tree;
use exit::{NO_DEVICE, NO_DRIVER, NO_LIBRARY};

/// What the kernel keeps of `nvidia-cuda-mps-server`, which shares an exclusive GPU among its clients.
const MPS_SERVER: &str = "nvidia-cuda-mps";

pub(crate) fn cards(tree: &Tree, depth: Depth, call: Call) -> Result<Vec<Gpu>, Halt> {
    let mut cards = match ask_driver(depth, call) {
        // These look the same on a host without a GPU and on one with a dead driver.
        Err(Halt::Query(error))
            if matches!(
                error.fault,
                Fault::Missing | Fault::Exit(NO_DEVICE | NO_DRIVER | NO_LIBRARY)
            ) =>
        {
            none_unless_seen(tree, error)?
        }
        answer => answer?,
    };
    let needs_holders = |card: &Gpu| match depth {
        Depth::Memory => card.is_in_system_memory() && card.used_bytes.is_none(),
        Depth::Health => false,
        Depth::Occupancy => card.is_in_system_memory() || card.exclusive && card.mig.is_none(),
    };
    if cards.iter().any(needs_holders) {
        let holders = holders(&cards, call)?;
        for card in cards.iter_mut().filter(|card| needs_holders(card)) {
            let own: Vec<_> = holders.iter().filter(|holder| holder.card == card.index).collect();
            add_holders(card, &own, tree)?;
        }
    }
    Ok(cards)
}

/// No driver answered. That means no GPU only if the kernel shows none either.
pub(crate) fn none_unless_seen(tree: &Tree, error: QueryError) -> Result<Vec<Gpu>, QueryError> {
    let Some(sign) = bus::sign(tree, Some(Vendor::Nvidia))? else { return Ok(Vec::new()) };
    Err(QueryError::new(error.asked, error.fault, format!("{}\n{sign}", error.said)))
}

fn add_holders(card: &mut Gpu, holders: &[&Holder], tree: &Tree) -> Result<(), QueryError> {
    for holder in holders.iter().filter(|_| card.exclusive) {
        let name = holder.pid.map(|pid| tree.read(&format!("proc/{pid}/comm"))).transpose()?;
        card.taken |= name.flatten().is_none_or(|name| name.trim() != MPS_SERVER);
    }
    if card.is_in_system_memory() {
        // A process's own figure lacks what it took with `malloc`.
        let whole = card.used_bytes.filter(|_| !holders.is_empty());
        card.live_bytes = whole.or_else(|| holders.iter().map(|holder| holder.used_bytes).sum());
        if card.total_bytes.is_none() {
            let kib = |line: &str| {
                number::<u64>(line.strip_prefix("MemTotal:")?.strip_suffix("kB")?.trim())
            };
            card.total_bytes =
                tree.require("proc/meminfo")?.lines().find_map(kib).map(|kib| kib << 10);
        }
    }
    Ok(())
}

pub(crate) fn holders(cards: &[Gpu], call: Call) -> Result<Vec<Holder>, Halt> {
    #[cfg(not(target_feature = "crt-static"))]
    if let Some(holders) = nvml::holders(call)? {
        return Ok(holders);
    }
    smi::holders(cards, call)
}

fn ask_driver(depth: Depth, call: Call) -> Result<Vec<Gpu>, Halt> {
    #[cfg(not(target_feature = "crt-static"))]
    if let Some(cards) = nvml::cards(depth, call)? {
        return Ok(cards);
    }
    smi::cards(depth, call)
}

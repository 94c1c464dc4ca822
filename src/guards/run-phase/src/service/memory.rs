//! Confirms that the services gave their GPU memory back. A driver frees it some time after a kill.

use std::time::Duration;

use ci_guards_core::{Halt, text};
use ci_guards_gpu::{Depth, Gpu, Holder, Vendor};
use ci_guards_process::proc::Process;
use ci_guards_step::{Call, Wait};

use crate::launch::Launch;
use crate::memory::gpu::PROBE_TIME;

/// The driver's own use varies by this much.
const SLACK_BYTES: u64 = 256 << 20;

/// The cards that the phase sees, before its services start.
pub(super) struct Baseline(Vec<(Vendor, Vec<Gpu>)>);

impl Baseline {
    pub(super) fn take(launch: &Launch) -> Result<Self, Halt> {
        let variable =
            |name: &str| Some(launch.run.invocation.variable(name)?.to_string_lossy().into_owned());
        let call = Call::within(launch.step, PROBE_TIME);
        let job = ci_guards_gpu::survey(&Vendor::ALL, Depth::Memory, &variable, call)?;
        // A phase that needs GPUs has already failed on this.
        for (_, error) in &job.unanswered {
            let question = "how much GPU memory is in use";
            launch.step.degrade(question, error, "its release is not confirmed");
        }
        let seen = job.vendors.into_iter().filter_map(|own| Some((own.vendor?, own.selected)));
        Ok(Self(seen.collect()))
    }

    /// What is still held when the time is up. `own` were the services' processes.
    pub(super) fn await_release(
        &self,
        own: &[Process],
        wait: &mut Wait,
    ) -> Result<Option<String>, Halt> {
        for (vendor, before) in &self.0 {
            loop {
                let now = wait.retry(|call| vendor.cards(Depth::Memory, call))?;
                let holders = wait.retry(|call| vendor.holders(&now, call))?;
                let held = |card: &Gpu| held(before, card, holders.items(), own);
                match now.iter().find_map(held) {
                    None => break,
                    held if wait.is_over() => return Ok(held),
                    Some(_) => wait.pause()?,
                }
            }
        }
        Ok(None)
    }
}

pub(super) const RELEASE_TIME: Duration = Duration::from_secs(120);

/// Memory that grew is ours, unless another process on the card explains it.
fn held(before: &[Gpu], card: &Gpu, holders: &[Holder], own: &[Process]) -> Option<String> {
    let before = before.iter().find(|earlier| earlier.index == card.index)?;
    let on_card = || holders.iter().filter(|holder| holder.card == card.index);
    if let Some(process) =
        own.iter().find(|own| on_card().any(|holder| holder.pid == Some(own.pid)))
    {
        return Some(format!("{process} still holds GPU {}", card.index));
    }
    let grown = card.used_bytes?.saturating_sub(before.used_bytes?);
    (grown > SLACK_BYTES && !card.is_in_system_memory() && on_card().next().is_none()).then(|| {
        format!("GPU {} still has {} more in use than before", card.index, text::size(grown))
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn memory_is_held_by_our_process_or_if_nobody_else_explains_it() {
        let card = |mib: u64| Gpu { used_bytes: Some(mib << 20), ..Gpu::default() };
        let ours = Process::find(std::process::id()).unwrap();
        let table = [
            (600, None, false),
            (9000, None, true),
            (9000, Some(1), false),
            (500, Some(ours.pid), true),
        ];
        for (mib, pid, expected) in table {
            let holders = Vec::from_iter(pid.map(|_| Holder { card: 0, pid, used_bytes: None }));
            let held = held(&[card(500)], &card(mib), &holders, std::slice::from_ref(&ours));
            assert_eq!(held.is_some(), expected, "{mib} MiB, {pid:?}");
        }
    }
}

//! Finds the GPUs that a phase's commands could use.

use ci_guards_core::{Halt, State, Verdict, text};
use ci_guards_diagnose::Reason;
use ci_guards_gpu::{Depth, Device, Usable, Variables, Vendor};
use ci_guards_step::Call;

use crate::launch::Launch;
use crate::memory::gpu::PROBE_TIME;
use crate::plan::Gpus;
use crate::verdict::halted;

/// Calls `ask` with the variables of the phase's command, and the time that a driver may take.
fn with_phase<T>(launch: &Launch, ask: impl FnOnce(Variables, Call) -> T) -> T {
    let variable =
        |name: &str| Some(launch.run.invocation.variable(name)?.to_string_lossy().into_owned());
    let limit = launch.run.limits.process.timeout.map_or(PROBE_TIME, |limit| limit.min(PROBE_TIME));
    ask(&variable, Call::within(launch.step, limit))
}

pub(crate) fn usable(wanted: usize, launch: &Launch) -> Result<Usable, Halt> {
    with_phase(launch, |variable, call| ci_guards_gpu::usable(wanted, variable, call))
}

/// The devices of one vendor that still work.
pub(crate) fn working(vendor: Vendor, launch: &Launch) -> Result<Vec<Device>, Halt> {
    let job = with_phase(launch, |variable, call| {
        ci_guards_gpu::survey(&[vendor], Depth::Health, variable, call)
    })?;
    match job.failure(vendor) {
        Some(error) => Err(error.clone().into()),
        None => Ok(job.vendors.into_iter().flat_map(|usable| usable.devices).collect()),
    }
}

/// Fails if there are too few. A phase that asks for none gets an empty list.
pub(crate) fn required(launch: &Launch) -> Result<Vec<Device>, Verdict> {
    let Some(Gpus::AtLeast(wanted)) = launch.run.gpus else { return Ok(Vec::new()) };
    launch.step.waiting_for("the GPU driver");
    let usable = usable(wanted, launch).map_err(|halt| {
        let advice = "check the driver with nvidia-smi or rocm-smi; after a driver update, reboot";
        halted(&halt, Reason::Infrastructure, "could not count the GPUs", advice)
    })?;
    if usable.count >= wanted {
        return Ok(usable.devices);
    }
    let message = format!(
        "the phase needs {}, but {} of the host's {} can be used",
        text::count(wanted, "GPU"),
        usable.count,
        usable.cards
    );
    let verdict = Verdict::new(State::Failed, Reason::Infrastructure.name(), message)
        .quote("why", &usable.limits.join("\n"));
    Err(verdict
        .advise("run this phase on a host with enough GPUs, and give its container access to them"))
}

//! Finds the GPUs that a phase's commands could use.

use ci_guards_core::{Halt, State, Verdict, text};
use ci_guards_diagnose::Reason;
use ci_guards_gpu::{Device, Usable};
use ci_guards_step::Call;

use crate::launch::Launch;
use crate::memory::gpu::PROBE_TIME;
use crate::plan::Gpus;
use crate::verdict::halted;

pub(crate) fn usable(wanted: usize, launch: &Launch) -> Result<Usable, Halt> {
    let variable =
        |name: &str| Some(launch.run.invocation.variable(name)?.to_string_lossy().into_owned());
    let limit = launch.run.limits.process.timeout.map_or(PROBE_TIME, |limit| limit.min(PROBE_TIME));
    ci_guards_gpu::usable(wanted, &variable, Call::within(launch.step, limit))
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

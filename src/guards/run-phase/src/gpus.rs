//! Finds the GPUs that a phase's commands could use.

use ci_guards_core::{Halt, State, text};
use ci_guards_diagnose::Reason;
use ci_guards_gpu::{Device, Usable};
use ci_guards_step::{Call, Step};

use crate::memory::gpu::PROBE_TIME;
use crate::settings::{Gpus, Settings};
use crate::verdict::Verdict;

pub(crate) fn usable(wanted: usize, settings: &Settings, step: &Step) -> Result<Usable, Halt> {
    let variable = |name: &str| Some(settings.variable(name)?.to_string_lossy().into_owned());
    let limit = settings.timeout.map_or(PROBE_TIME, |limit| limit.0.min(PROBE_TIME));
    ci_guards_gpu::usable(wanted, &variable, Call::within(step, limit))
}

/// Fails if there are too few. A phase that asks for none gets an empty list.
pub(crate) fn required(settings: &Settings, step: &Step) -> Result<Vec<Device>, Verdict> {
    let at_least =
        if let Some(Gpus::AtLeast(wanted)) = settings.gpus { Some(wanted) } else { None };
    let Some(wanted) = at_least.max(settings.cards_each()) else { return Ok(Vec::new()) };
    step.waiting_for("the GPU driver");
    let usable = usable(wanted, settings, step).map_err(|halt| {
        Verdict::halted(&halt, Reason::Infrastructure, "could not count the GPUs")
            .advise("check the driver with nvidia-smi or rocm-smi; after a driver update, reboot")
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
    let verdict = Verdict::red(State::Failed, Reason::Infrastructure, message)
        .quote("why", &usable.limits.join("\n"));
    Err(verdict
        .advise("run this phase on a host with enough GPUs, and give its container access to them"))
}

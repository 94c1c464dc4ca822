//! Finds the GPUs that a phase's commands could use.

use std::collections::BTreeMap;
use std::time::Duration;

use ci_guards_core::{Halt, State, Verdict, text};
use ci_guards_diagnose::Reason;
use ci_guards_gpu::{Depth, Device, VARIABLES, Variables, Vendor};
use ci_guards_step::{Call, Step};
use serde::{Deserialize, Serialize};

use crate::launch::Launch;
use crate::memory::gpu::PROBE_TIME;
use crate::plan::Gpus;
use crate::verdict::halted;

/// How a phase asks the driver, on whichever machine.
#[derive(Serialize, Deserialize)]
pub(crate) struct Probe {
    /// What the phase sets, over the machine's own variables.
    variables: BTreeMap<String, String>,
    limit: Duration,
}

impl Probe {
    pub(crate) fn of(launch: &Launch) -> Self {
        let mut variables = launch.run.invocation.env.clone();
        variables.retain(|name, _| VARIABLES.contains(&name.as_str()));
        let limit = launch.run.limits.process.timeout.map_or(PROBE_TIME, |it| it.min(PROBE_TIME));
        Self { variables, limit }
    }

    fn ask<T>(&self, step: &Step, ask: impl FnOnce(Variables, Call) -> T) -> T {
        let variable = |name: &str| {
            self.variables.get(name).cloned().or_else(|| ci_guards_gpu::inherited(name))
        };
        ask(&variable, Call::within(step, self.limit))
    }

    /// The devices of one vendor that still work.
    pub(crate) fn working(&self, vendor: Vendor, step: &Step) -> Result<Vec<Device>, Halt> {
        let job = self.ask(step, |variable, call| {
            ci_guards_gpu::survey(&[vendor], Depth::Health, variable, call)
        })?;
        match job.failure(vendor) {
            Some(error) => Err(error.clone().into()),
            None => Ok(job.vendors.into_iter().flat_map(|usable| usable.devices).collect()),
        }
    }

    /// Fails if there are too few.
    pub(crate) fn required(&self, wanted: usize, step: &Step) -> Result<Vec<Device>, Verdict> {
        let usable = self.ask(step, |variable, call| ci_guards_gpu::usable(wanted, variable, call));
        let usable = usable.map_err(|halt| {
            let advice =
                "check the driver with nvidia-smi or rocm-smi; after a driver update, reboot";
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
        Err(verdict.advise(
            "run this phase on a host with enough GPUs, and give its container access to them",
        ))
    }
}

/// This machine's. A phase that asks for none, or that runs on other nodes, gets an empty list.
pub(crate) fn required(launch: &Launch) -> Result<Vec<Device>, Verdict> {
    let (Some(Gpus::AtLeast(wanted)), false) = (launch.run.gpus, launch.run.is_on_all_nodes) else {
        return Ok(Vec::new());
    };
    launch.step.waiting_for("the GPU driver");
    Probe::of(launch).required(wanted, launch.step)
}

//! Finds NVIDIA and AMD GPUs, their health and their holders. A host without a GPU is `Empty`; a
//! driver that does not answer is an error.

mod amd;
mod bus;
#[cfg(fuzzing)]
pub mod fuzz;
mod job;
mod model;
mod nvidia;
pub mod remote;
mod tree;
mod visibility;

use std::process::ExitCode;

use ci_guards_core::{Answer, Halt, NonEmpty, QueryError};
use ci_guards_step::Call;

pub use job::JobGpus;
pub use model::{Ailment, Depth, Device, Gpu, Holder, Instance, Usable, Vendor};
use tree::Tree;
pub use visibility::{VARIABLES, Variables, only};

/// The variables that hide every GPU from a child. PyTorch needs all three to agree.
pub const HIDE_ALL: [(&str, &str); 3] =
    [("CUDA_VISIBLE_DEVICES", ""), ("ROCR_VISIBLE_DEVICES", ""), ("HIP_VISIBLE_DEVICES", "-1")];

impl Vendor {
    /// Every vendor.
    pub const ALL: [Self; 2] = [Self::Nvidia, Self::Amd];

    /// The processes that compute on `cards`.
    pub fn holders(self, cards: &[Gpu], call: Call) -> Result<Answer<NonEmpty<Holder>>, Halt> {
        Ok(Answer::from_complete(match self {
            Self::Nvidia => nvidia::holders(cards, call)?,
            Self::Amd => call.in_thread(amd::DRIVER, || amd::holders(&Tree::here()))??,
        }))
    }

    /// The number of this vendor's GPUs on the PCI bus, whether or not a driver lists them.
    pub fn on_bus(self) -> Result<usize, QueryError> {
        Ok(bus::cards(&Tree::here(), Some(self))?.len())
    }

    /// All of the host's GPUs of this vendor. [`survey`] tells which are a job's.
    pub fn cards(self, depth: Depth, call: Call) -> Result<Vec<Gpu>, Halt> {
        match self {
            Self::Nvidia => nvidia::cards(&Tree::here(), depth, call),
            // The driver serves these files, and can hang in a reset.
            Self::Amd => {
                Ok(call.in_thread(amd::DRIVER, move || amd::cards(&Tree::here(), depth))??)
            }
        }
    }
}

/// This process's own variables, as [`Variables`].
pub fn inherited(name: &str) -> Option<String> {
    Some(std::env::var_os(name)?.to_string_lossy().into_owned())
}

/// Asks the drivers of `vendors` for the GPUs of a job with these variables. A driver's failure is
/// part of the answer.
pub fn survey(
    vendors: &[Vendor],
    depth: Depth,
    variable: Variables,
    call: Call,
) -> Result<JobGpus, Halt> {
    let mut answers = Vec::new();
    for &vendor in vendors {
        answers.push(match vendor.cards(depth, call) {
            Ok(cards) => (vendor, Ok(cards)),
            Err(Halt::Query(error)) => (vendor, Err(error)),
            Err(signal) => return Err(signal),
        });
    }
    let other = (depth > Depth::Memory).then(|| bus::require_no_other(&Tree::here()).err());
    let job = JobGpus::new(answers, other.flatten(), variable);
    for doubt in job.vendors.iter().filter_map(|usable| usable.doubt.as_ref()) {
        call.step.warn(doubt);
    }
    Ok(job)
}

/// The healthy GPUs of one vendor, for a child with these variables: see [`JobGpus::best`].
pub fn usable(wanted: usize, variable: Variables, call: Call) -> Result<Usable, Halt> {
    let job = survey(&Vendor::ALL, Depth::Health, variable, call)?;
    let usable = job.best(wanted)?;
    if let Some(error) = job.failure(Vendor::Nvidia) {
        call.step.degrade("which NVIDIA GPUs there are", error, "only AMD's are counted");
    }
    for card in &usable.selected {
        for warning in card.ailments.iter().filter(|ailment| !ailment.is_fault()) {
            call.step.warn(&format!("GPU {} {warning}", card.index));
        }
    }
    Ok(usable)
}

/// A driver call can hang, so NVML is asked in a second copy of the program. A guard that uses this
/// lib calls this first in `main`, and exits with the code if there is one.
pub fn serve_probe() -> Option<ExitCode> {
    #[cfg(not(target_feature = "crt-static"))]
    return nvidia::nvml::serve();
    #[cfg(target_feature = "crt-static")]
    None
}

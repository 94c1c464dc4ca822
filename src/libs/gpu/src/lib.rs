//! Finds NVIDIA and AMD GPUs, their health and their holders. A host without a GPU is `Empty`; a
//! driver that does not answer is an error.

mod amd;
#[cfg(fuzzing)]
pub mod fuzz;
mod model;
mod nvidia;
pub mod remote;
mod sysfs;
mod visibility;

use std::path::Path;
use std::process::ExitCode;

use ci_guards_core::{Answer, Halt, NonEmpty, QueryError};
use ci_guards_step::Call;

use model::Depth;
pub use model::{Ailment, Device, Gpu, Holder, Usable, Vendor};
pub use visibility::only;

/// The variables that hide every GPU from a child. PyTorch needs all three to agree.
pub const HIDE_ALL: [(&str, &str); 3] =
    [("CUDA_VISIBLE_DEVICES", ""), ("ROCR_VISIBLE_DEVICES", ""), ("HIP_VISIBLE_DEVICES", "-1")];

/// At least one GPU.
pub type Gpus = NonEmpty<Gpu>;

impl Vendor {
    /// Every vendor.
    pub const ALL: [Self; 2] = [Self::Nvidia, Self::Amd];

    /// The GPUs and their memory.
    pub fn cards(self, call: Call) -> Result<Answer<Gpus>, Halt> {
        self.ask(Depth::Memory, call)
    }

    /// The GPUs, their memory and their health.
    pub fn examine(self, call: Call) -> Result<Answer<Gpus>, Halt> {
        self.ask(Depth::Health, call)
    }

    /// The processes that compute on `cards`.
    pub fn holders(self, cards: &[Gpu], call: Call) -> Result<Answer<NonEmpty<Holder>>, Halt> {
        Ok(Answer::from_complete(match self {
            Self::Nvidia => nvidia::holders(cards, call)?,
            Self::Amd => call.in_thread(amd::DRIVER, || amd::holders(Path::new("/")))??,
        }))
    }

    /// The number of this vendor's GPUs on the PCI bus, whether or not a driver lists them.
    pub fn on_bus(self) -> Result<usize, QueryError> {
        sysfs::count_cards(Path::new("/"), self)
    }

    /// Which of `cards` a child could use, if `variable` gives its variables.
    pub fn usable(self, cards: &[Gpu], variable: &dyn Fn(&str) -> Option<String>) -> Usable {
        visibility::usable(self, cards, variable)
    }

    fn ask(self, depth: Depth, call: Call) -> Result<Answer<Gpus>, Halt> {
        let root = Path::new("/");
        Ok(Answer::from_complete(match self {
            Self::Nvidia => nvidia::cards(root, depth, call)?,
            // The driver serves these files, and can hang in a reset.
            Self::Amd => call.in_thread(amd::DRIVER, move || amd::cards(root, depth))??,
        }))
    }
}

/// Counts the healthy GPUs of the best-equipped vendor, for a child whose variables `variable` gives.
/// A driver that does not answer is an error, unless the other vendor already has `wanted` GPUs.
/// An integrated graphics unit never stands in for an NVIDIA GPU.
pub fn usable(
    wanted: usize,
    variable: &dyn Fn(&str) -> Option<String>,
    call: Call,
) -> Result<Usable, Halt> {
    let (mut best, mut unanswered) = (Usable::default(), None);
    for vendor in Vendor::ALL {
        let cards = match vendor.examine(call) {
            Ok(Answer::Found(cards)) => cards,
            Ok(Answer::Empty) => continue,
            Err(Halt::Query(error)) => {
                unanswered.get_or_insert(error);
                continue;
            }
            Err(signal) => return Err(signal),
        };
        let is_second_vendor = best.vendor.is_some() || unanswered.is_some();
        if is_second_vendor && cards.iter().all(|card| card.integrated) {
            continue;
        }
        let usable = vendor.usable(&cards, variable);
        for card in cards.iter().filter(|card| usable.selected.contains(&card.index)) {
            for warning in card.ailments.iter().filter(|ailment| !ailment.is_fault()) {
                call.step.warn(&format!("GPU {} {warning}", card.index));
            }
        }
        if usable.count >= wanted {
            if let Some(error) = unanswered {
                call.step.degrade("which NVIDIA GPUs there are", &error, "only AMD's are counted");
            }
            return Ok(usable);
        }
        best = if usable.count >= best.count { usable } else { best };
    }
    unanswered.map_or(Ok(best), |error| Err(error.into()))
}

/// A driver call can hang, so NVML is asked in a second copy of the program. A guard that uses this
/// lib calls this first in `main`, and exits with the code if there is one.
pub fn serve_probe() -> Option<ExitCode> {
    #[cfg(not(target_feature = "crt-static"))]
    return nvidia::nvml::serve();
    #[cfg(target_feature = "crt-static")]
    None
}

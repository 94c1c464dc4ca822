//! Finds NVIDIA and AMD GPUs. A host without a GPU is `Empty`; a driver that does not answer is an
//! error.

mod amd;
#[cfg(fuzzing)]
pub mod fuzz;
mod nvidia;
#[cfg(not(target_feature = "crt-static"))]
mod nvml;
mod sysfs;
mod visibility;

use std::path::Path;
use std::process::ExitCode;

use ci_guards_step::{Answer, Call, Halt, NonEmpty};
use serde::{Deserialize, Serialize};

/// The variables that hide every GPU from a child. PyTorch needs all three to agree.
pub const HIDE_ALL: [(&str, &str); 3] =
    [("CUDA_VISIBLE_DEVICES", ""), ("ROCR_VISIBLE_DEVICES", ""), ("HIP_VISIBLE_DEVICES", "-1")];

pub type Gpus = NonEmpty<Gpu>;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Vendor {
    Nvidia,
    Amd,
}

/// A card. Its memory is the whole card's, other jobs' included; `None` is unknown, not zero.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Gpu {
    pub index: u32,
    pub uuid: String,
    pub name: String,
    pub total_bytes: Option<u64>,
    pub used_bytes: Option<u64>,
    /// The UUIDs of its instances, if it is in MIG mode.
    pub mig: Option<Vec<String>>,
    /// A container sees the host's AMD cards, whether or not it may use them.
    pub denied: bool,
}

/// How many GPUs a child could use, and what limits that.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Usable {
    pub count: usize,
    pub cards: usize,
    pub limits: Vec<String>,
}

impl Vendor {
    pub const ALL: [Self; 2] = [Self::Nvidia, Self::Amd];

    pub fn cards(self, call: Call) -> Result<Answer<Gpus>, Halt> {
        let root = Path::new("/");
        Ok(Answer::from_complete(match self {
            Self::Nvidia => nvidia::cards(root, call)?,
            Self::Amd => amd::cards(root)?,
        }))
    }
}

/// Counts the GPUs of the best-equipped vendor, for a child whose variables `variable` gives.
/// A driver that does not answer is an error, unless the other vendor already has `wanted` GPUs.
pub fn usable(
    wanted: usize,
    variable: &dyn Fn(&str) -> Option<String>,
    call: Call,
) -> Result<Usable, Halt> {
    let (mut best, mut unanswered) = (Usable::default(), None);
    for vendor in Vendor::ALL {
        match vendor.cards(call) {
            Ok(Answer::Empty) => {}
            Ok(Answer::Found(cards)) => {
                let usable = visibility::usable(vendor, &cards, variable);
                if usable.count >= wanted {
                    return Ok(usable);
                }
                best = if usable.count >= best.count { usable } else { best };
            }
            Err(halt) => unanswered = unanswered.or(Some(halt)),
        }
    }
    unanswered.map_or(Ok(best), Err)
}

/// A driver call can hang, so NVML is asked in a second copy of the program. A guard that uses this
/// lib calls this first in `main`, and exits with the code if there is one.
pub fn serve_probe() -> Option<ExitCode> {
    #[cfg(not(target_feature = "crt-static"))]
    if std::env::args_os().nth(1).is_some_and(|flag| flag == nvml::PROBE_FLAG) {
        return Some(nvml::serve());
    }
    None
}

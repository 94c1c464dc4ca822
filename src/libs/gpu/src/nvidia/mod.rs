//! NVIDIA GPUs, from NVML where a library can be loaded, and from `nvidia-smi` otherwise.

mod exit;
#[cfg(not(target_feature = "crt-static"))]
pub(crate) mod nvml;
pub(crate) mod rows;
pub(crate) mod smi;

use std::path::Path;

use ci_guards_core::{Fault, Halt, QueryError, files};
use ci_guards_step::Call;

use crate::model::{Depth, Gpu, Holder, Vendor};
use crate::sysfs;
use exit::{NO_DEVICE, NO_DRIVER, NO_LIBRARY};

pub(crate) fn cards(root: &Path, depth: Depth, call: Call) -> Result<Vec<Gpu>, Halt> {
    match ask_driver(depth, call) {
        // These look the same on a host without a GPU and on one with a dead driver.
        Err(Halt::Query(error))
            if matches!(
                error.fault,
                Fault::Missing | Fault::Exit(NO_DEVICE | NO_DRIVER | NO_LIBRARY)
            ) =>
        {
            let sign = if sysfs::count_cards(root, Vendor::Nvidia)? > 0 {
                "The PCI bus has an NVIDIA GPU."
            } else if files::metadata(&root.join("dev/dxg"))?.is_found() {
                "WSL 2 offers a GPU as /dev/dxg."
            } else {
                return Ok(Vec::new());
            };
            Err(QueryError::new(error.asked, error.fault, format!("{}\n{sign}", error.said)).into())
        }
        answer => answer,
    }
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

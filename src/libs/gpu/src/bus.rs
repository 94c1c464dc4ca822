//! The accelerators that the kernel shows without their vendor's tools.

use ci_guards_core::{Fault, QueryError};

use crate::model::Vendor;
use crate::tree::{Tree, unreadable};

pub(crate) const DEVICES: &str = "sys/bus/pci/devices";
const DISPLAY: &str = "0x03";
const ACCELERATOR: &str = "0x12";

/// Makers whose display adapters compute nothing. Any other maker's may be a GPU.
const DISPLAY_ONLY: [&str; 18] = [
    // Management controllers: ASPEED, Matrox, Huawei, Nuvoton, Silicon Motion, XGI and HP.
    "0x1a03", "0x102b", "0x19e5", "0x1050", "0x126f", "0x18ca", "0x103c",
    // Virtual machines: QEMU, virtio, QXL, Cirrus, VMware, Hyper-V, VirtualBox, Parallels, bhyve,
    // Amazon and Google.
    "0x1234", "0x1af4", "0x1b36", "0x1013", "0x15ad", "0x1414", "0x80ee", "0x1ab8", "0xfb5d",
    "0x1d0f", "0x1ae0",
];
/// The ES1000 and the Rage XL, which are the consoles of old servers.
const AMD_CONSOLES: [&str; 2] = ["0x515e", "0x4752"];
/// The fixed addresses of an Intel processor's own graphics unit and neural unit.
const IN_INTEL_PROCESSOR: [&str; 2] = ["0000:00:02.", "0000:00:0b."];

/// Files that show an accelerator which the PCI bus does not, with what they mean.
pub(crate) const SIGNS: [(&str, Option<Vendor>, &str); 7] = [
    ("dev/dxg", Some(Vendor::Nvidia), "WSL 2 offers a GPU"),
    ("dev/nvidia0", Some(Vendor::Nvidia), "There is an NVIDIA GPU"),
    ("dev/nvgpu", Some(Vendor::Nvidia), "A Jetson has its GPU"),
    ("dev/nvhost-ctrl-gpu", Some(Vendor::Nvidia), "A Jetson has its GPU"),
    ("sys/bus/platform/drivers/gk20a", Some(Vendor::Nvidia), "A Jetson has its GPU's driver"),
    ("dev/neuron0", None, "There is an AWS Neuron device"),
    ("dev/accel0", None, "There is a TPU"),
];

/// The PCI addresses of a vendor's GPUs. `None` stands for the vendors that we cannot read.
pub(crate) fn cards(tree: &Tree, wanted: Option<Vendor>) -> Result<Vec<String>, QueryError> {
    // Some virtual machines have no PCI bus. With no sysfs at all, nothing is known.
    if !tree.has("sys/bus")? {
        return Err(unreadable("sys/bus", "it is missing"));
    }
    let mut cards = Vec::new();
    for address in tree.names(DEVICES)? {
        let file = |name| format!("{DEVICES}/{address}/{name}");
        let class = tree.require(&file("class"))?;
        if !class.starts_with(DISPLAY) && !class.starts_with(ACCELERATOR) {
            continue;
        }
        let is_console = |id: String| AMD_CONSOLES.contains(&id.trim());
        let vendor = match tree.require(&file("vendor"))?.trim() {
            "0x10de" => Some(Vendor::Nvidia),
            "0x1002" if tree.read(&file("device"))?.is_some_and(is_console) => continue,
            "0x1002" => Some(Vendor::Amd),
            "0x8086" if IN_INTEL_PROCESSOR.iter().any(|at| address.starts_with(at)) => continue,
            maker if class.starts_with(DISPLAY) && DISPLAY_ONLY.contains(&maker) => continue,
            _ => None,
        };
        if vendor == wanted {
            cards.push(address);
        }
    }
    Ok(cards)
}

/// A sentence that says what shows such a GPU, if anything does.
pub(crate) fn sign(tree: &Tree, wanted: Option<Vendor>) -> Result<Option<String>, QueryError> {
    if let Some(address) = cards(tree, wanted)?.first() {
        let what = match wanted {
            Some(vendor) => format!("an {vendor} GPU"),
            None => {
                let maker = tree.require(&format!("{DEVICES}/{address}/vendor"))?;
                format!("an accelerator of the vendor {}", maker.trim())
            }
        };
        return Ok(Some(format!("The PCI bus has {what} at {address}.")));
    }
    for (file, vendor, meaning) in SIGNS {
        if vendor == wanted && tree.has(file)? {
            return Ok(Some(format!("{meaning} at /{file}.")));
        }
    }
    Ok(None)
}

/// Fails if the host has an accelerator that is neither NVIDIA's nor AMD's.
pub(crate) fn require_no_other(tree: &Tree) -> Result<(), QueryError> {
    let Some(sign) = sign(tree, None)? else { return Ok(()) };
    let fault = Fault::Withheld("only NVIDIA and AMD GPUs can be read".to_owned());
    Err(QueryError::new("the host's accelerator", fault, sign))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_accelerator_of_any_maker_is_seen_and_a_console_is_not() {
        let table = [
            ("0000:03:00.0", "0x8086", "0x030000", true),
            ("0000:29:00.0", "0x8086", "0x038000", true),
            ("0000:00:05.0", "0x8086", "0x030000", true),
            ("0000:19:00.0", "0x1da3", "0x120000", true),
            ("0000:c1:00.0", "0x19e5", "0x120000", true),
            ("0000:01:00.0", "0x1ed5", "0x030200", true),
            ("0000:00:02.0", "0x8086", "0x030000", false),
            ("0000:00:0b.0", "0x8086", "0x120000", false),
            ("0000:02:00.0", "0x1a03", "0x030000", false),
            ("0000:05:00.0", "0x19e5", "0x030000", false),
            ("0000:00:08.0", "0x1414", "0x030000", false),
            ("0000:03:00.0", "0x8086", "0x020000", false),
            ("0000:01:00.0", "0x10de", "0x030200", false),
        ];
        for (address, maker, class, is_other) in table {
            let file = |name, text: &str| (format!("{DEVICES}/{address}/{name}"), text.to_owned());
            let files =
                [file("vendor", maker), file("class", class), ("sys/bus".into(), "".into())];
            let seen = require_no_other(&Tree::Copy(files.into()));
            assert_eq!(seen.is_err(), is_other, "{address} {maker} {class}");
        }
    }
}

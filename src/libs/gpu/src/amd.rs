//! AMD cards, from sysfs. ROCm numbers them in the order of KFD's nodes, not of `/dev/dri`.

use std::path::Path;
use std::{fs, io};

use ci_guards_step::text::number;
use ci_guards_step::{Fault, QueryError};

use crate::{Gpu, Vendor, sysfs};

const NODES: &str = "sys/class/kfd/kfd/topology/nodes";

pub(crate) fn cards(root: &Path) -> Result<Vec<Gpu>, QueryError> {
    let mut nodes = sysfs::entries(&root.join(NODES))?;
    nodes.sort_by_key(|node| (node.as_os_str().len(), node.clone()));
    let mut cards = Vec::new();
    for (index, file) in (0..).zip(nodes.iter().map(|node| node.join("properties"))) {
        match fs::read_to_string(&file) {
            Ok(properties) => cards.extend(card(root, &properties)),
            // A device cgroup shuts the node of a card that is another job's.
            Err(error) if error.kind() == io::ErrorKind::PermissionDenied => {
                cards.push(Gpu {
                    name: format!("AMD node {index}"),
                    denied: true,
                    ..Gpu::default()
                });
            }
            Err(error) => return Err(sysfs::unreadable(&file, &error)),
        }
    }
    for (index, card) in (0..).zip(&mut cards) {
        card.index = index;
    }
    if cards.is_empty() && sysfs::has_card(root, Vendor::Amd)? {
        let fault = Fault::Withheld("it lists no compute node".to_owned());
        return Err(QueryError::new("the amdgpu driver", fault, "The PCI bus has an AMD GPU."));
    }
    Ok(cards)
}

/// `None` for a node that is a processor.
fn card(root: &Path, properties: &str) -> Option<Gpu> {
    let property = |name: &str| -> Option<u64> {
        properties.lines().find_map(|line| number(line.strip_prefix(name)?.strip_prefix(' ')?))
    };
    property("simd_count").filter(|count| *count > 0)?;
    let render_node = format!("renderD{}", property("drm_render_minor").unwrap_or(0));
    let device = root.join("sys/class/drm").join(&render_node).join("device");
    // The memory and the name are extras, and unknown where a card lacks the file.
    #[expect(clippy::disallowed_methods, reason = "each caller decides what a missing file means")]
    let read = |file: &str| fs::read_to_string(device.join(file)).ok();
    let name =
        read("product_name").map(|name| name.trim().to_owned()).filter(|name| !name.is_empty());
    let can_open =
        |path: &str| fs::OpenOptions::new().read(true).write(true).open(root.join(path)).is_ok();
    Some(Gpu {
        index: 0,
        uuid: format!("GPU-{:016x}", property("unique_id").unwrap_or(0)),
        name: name.unwrap_or_else(|| "AMD GPU".to_owned()),
        total_bytes: read("mem_info_vram_total").and_then(|text| number(&text)),
        used_bytes: read("mem_info_vram_used").and_then(|text| number(&text)),
        mig: None,
        denied: !may_use(&root.join("dev/kfd")) || !can_open(&format!("dev/dri/{render_node}")),
    })
}

/// Opening `/dev/kfd` would register this process on every card.
fn may_use(device: &Path) -> bool {
    #[cfg(unix)]
    return rustix::fs::access(device, rustix::fs::Access::READ_OK | rustix::fs::Access::WRITE_OK)
        .is_ok();
    #[cfg(not(unix))]
    device.exists()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn host(files: &[(&str, &str)]) -> Result<Vec<Gpu>, QueryError> {
        let root = tempfile::tempdir().unwrap();
        for (name, content) in files {
            let path = root.path().join(name.replace("NODES", NODES));
            fs::create_dir_all(path.parent().unwrap()).unwrap();
            fs::write(path, content).unwrap();
        }
        cards(root.path())
    }

    #[test]
    fn cards_come_in_node_order_and_need_their_device_files() {
        let cards = host(&[
            ("NODES/0/properties", "cpu_cores_count 8\nsimd_count 0\n"),
            ("NODES/10/properties", "simd_count 416\ndrm_render_minor 128\n"),
            ("NODES/2/properties", "simd_count 416\ndrm_render_minor 129\nunique_id 255\n"),
            ("sys/class/drm/renderD129/device/mem_info_vram_used", "4096\n"),
            ("dev/kfd", ""),
            ("dev/dri/renderD129", ""),
        ]);
        let seen: Vec<_> =
            cards.unwrap().into_iter().map(|c| (c.index, c.uuid, c.used_bytes, c.denied)).collect();
        let uuid = |last: &str| format!("GPU-00000000000000{last}");
        assert_eq!(seen, [(0, uuid("ff"), Some(4096), false), (1, uuid("00"), None, true)]);
    }

    #[test]
    fn no_card_a_card_without_a_driver_and_no_sysfs_differ() {
        let pci = |class| {
            host(&[
                ("sys/bus/pci/devices/a/vendor", "0x1002\n"),
                ("sys/bus/pci/devices/a/class", class),
            ])
        };
        assert_eq!(pci("0x040300\n"), Ok(vec![]));
        assert_eq!(pci("0x120000\n").unwrap_err().asked, "the amdgpu driver");
        assert_eq!(host(&[]).unwrap_err().fault, Fault::Inaccessible);
    }
}

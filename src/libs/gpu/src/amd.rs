//! AMD GPUs, from sysfs. ROCm numbers them in the order of KFD's nodes, not of `/dev/dri`.

use std::io::ErrorKind;
use std::path::{Path, PathBuf};

use ci_guards_core::text::number;
use ci_guards_core::{Fault, QueryError, files};

use crate::model::{Ailment, Depth, Gpu, Holder, Vendor};
use crate::sysfs;

pub(crate) const DRIVER: &str = "the amdgpu driver";
pub(crate) const NODES: &str = "sys/class/kfd/kfd/topology/nodes";
/// The graphics unit of a desktop or laptop processor has 4 to 44 SIMDs, and a compute GPU has hundreds.
const MOST_INTEGRATED_SIMDS: u64 = 48;

/// A KFD node that is a GPU.
struct Node {
    folder: PathBuf,
    /// `None` if a device cgroup shuts the node, because the GPU is another job's.
    properties: Option<String>,
}

pub(crate) fn cards(root: &Path, depth: Depth) -> Result<Vec<Gpu>, QueryError> {
    let nodes = nodes(root)?;
    if nodes.is_empty() && sysfs::count_cards(root, Vendor::Amd)? > 0 {
        let fault = Fault::Withheld("it lists no compute node".to_owned());
        return Err(QueryError::new(DRIVER, fault, "The PCI bus has an AMD GPU."));
    }
    let card = |(index, node): (u32, Node)| match node.properties {
        Some(properties) => card(root, index, &properties, depth),
        None => Ok(Gpu { index, name: "AMD GPU".to_owned(), denied: true, ..Gpu::default() }),
    };
    (0..).zip(nodes).map(card).collect()
}

/// KFD keeps a folder for each process that has opened it, under the host's pid.
pub(crate) fn holders(root: &Path) -> Result<Vec<Holder>, QueryError> {
    let processes = sysfs::entries(&root.join("sys/class/kfd/kfd/proc"))?;
    let mut holders = Vec::new();
    for (card, node) in (0..).zip(nodes(root)?).filter(|(_, node)| node.properties.is_some()) {
        let Some(id) = read_number(&node.folder.join("gpu_id"))? else { continue };
        for process in &processes {
            if let used_bytes @ Some(1..) = read_number(&process.join(format!("vram_{id}")))? {
                let pid = process.file_name().and_then(|name| number(name.to_str()?));
                holders.push(Holder { card, pid, used_bytes });
            }
        }
    }
    Ok(holders)
}

fn nodes(root: &Path) -> Result<Vec<Node>, QueryError> {
    let mut nodes = Vec::new();
    for folder in sysfs::entries(&root.join(NODES))? {
        let file = folder.join("properties");
        #[expect(clippy::disallowed_methods, reason = "a refusal is an answer here")]
        let properties = match std::fs::read_to_string(&file) {
            Err(error) if error.kind() == ErrorKind::PermissionDenied => None,
            read => Some(read.map_err(|error| files::unreadable(&file, error))?),
        };
        match properties.as_deref().map(|properties| property(properties, "simd_count")) {
            Some(None) => return Err(files::unreadable(&file, "it has no simd_count")),
            // A processor.
            Some(Some(0)) => {}
            _ => nodes.push(Node { folder, properties }),
        }
    }
    Ok(nodes)
}

pub(crate) fn property(properties: &str, name: &str) -> Option<u64> {
    properties.lines().find_map(|line| number(line.strip_prefix(name)?.strip_prefix(' ')?))
}

fn card(root: &Path, index: u32, properties: &str, depth: Depth) -> Result<Gpu, QueryError> {
    let property = |name| property(properties, name).unwrap_or(0);
    let render_node = format!("renderD{}", property("drm_render_minor"));
    let device = root.join("sys/class/drm").join(&render_node).join("device");
    let name = files::read_text(&device.join("product_name"), 1)?.found();
    let name = name.as_deref().map(str::trim).filter(|name| !name.is_empty());
    let render_node = root.join("dev/dri").join(render_node);
    let can_open = std::fs::OpenOptions::new().read(true).write(true).open(render_node).is_ok();
    let mut card = Gpu {
        index,
        uuid: format!("GPU-{:016x}", property("unique_id")),
        name: name.unwrap_or("AMD GPU").to_owned(),
        total_bytes: read_number(&device.join("mem_info_vram_total"))?,
        used_bytes: read_number(&device.join("mem_info_vram_used"))?,
        denied: !may_use(&root.join("dev/kfd")) || !can_open,
        integrated: property("simd_count") <= MOST_INTEGRATED_SIMDS,
        ..Gpu::default()
    };
    if depth == Depth::Health && !card.denied {
        add_ailments(&mut card, &device.join("ras"))?;
    }
    Ok(card)
}

/// A GPU without the folder `ras` does not record errors.
fn add_ailments(card: &mut Gpu, ras: &Path) -> Result<(), QueryError> {
    let mut uncorrected = 0_u64;
    for file in sysfs::entries(ras)? {
        if file.to_string_lossy().ends_with("_err_count") {
            let counts = files::read_text(&file, 1)?.or_missing(&file)?;
            let count =
                property(&counts, "ue:").ok_or_else(|| files::unreadable(&file, &counts))?;
            uncorrected = uncorrected.saturating_add(count);
        }
    }
    if uncorrected > 0 {
        card.add(Ailment::Uncorrected(uncorrected));
    }
    let pages = files::read_text(&ras.join("gpu_vram_bad_pages"), 16)?.found();
    for page in pages.iter().flat_map(|pages| pages.lines()) {
        match page.split_whitespace().last() {
            Some("P") => card.add(Ailment::RetirementPending),
            Some("F") => card.add(Ailment::RetirementFailed),
            _ => {}
        }
    }
    Ok(())
}

fn read_number(file: &Path) -> Result<Option<u64>, QueryError> {
    let parse =
        |text: String| number(&text).ok_or_else(|| files::unreadable(file, "it holds no number"));
    files::read_text(file, 1)?.found().map(parse).transpose()
}

/// Opening `/dev/kfd` would register this process on every GPU.
#[cfg(unix)]
fn may_use(device: &Path) -> bool {
    rustix::fs::access(device, rustix::fs::Access::READ_OK | rustix::fs::Access::WRITE_OK).is_ok()
}

#[cfg(not(unix))]
fn may_use(_: &Path) -> bool {
    false
}

#[cfg(test)]
#[expect(clippy::disallowed_methods, reason = "the tests make their own files")]
mod tests {
    use std::fs;

    use super::*;

    fn host(files: &[(&str, &str)]) -> Result<Vec<Gpu>, QueryError> {
        cards(sysfs(files).path(), Depth::Health)
    }

    fn sysfs(files: &[(&str, &str)]) -> tempfile::TempDir {
        let root = tempfile::tempdir().unwrap();
        for (name, content) in files {
            let path = root.path().join(name.replace("NODES", NODES));
            fs::create_dir_all(path.parent().unwrap()).unwrap();
            fs::write(path, content).unwrap();
        }
        root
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

    const NODE: (&str, &str) = ("NODES/1/properties", "simd_count 416\ndrm_render_minor 128\n");

    #[test]
    fn uncorrected_errors_and_unretired_pages_are_faults() {
        let ailments = |file: &str, content| {
            let file = format!("sys/class/drm/renderD128/device/ras/{file}");
            host(&[NODE, (&file, content), ("dev/kfd", ""), ("dev/dri/renderD128", "")])
                .map(|cards| cards[0].ailments.clone())
        };
        let table = [
            ("umc_err_count", "ue: 0\nce: 9\n", None),
            ("gfx_err_count", "ue: 2\nce: 0\n", Some(Ailment::Uncorrected(2))),
            ("gpu_vram_bad_pages", "0x1 : 0x1000 : R\n", None),
            ("gpu_vram_bad_pages", "0x1 : 0x1000 : P\n", Some(Ailment::RetirementPending)),
            ("gpu_vram_bad_pages", "0x1 : 0x1000 : F\n", Some(Ailment::RetirementFailed)),
        ];
        for (file, content, expected) in table {
            assert_eq!(ailments(file, content), Ok(Vec::from_iter(expected)), "{content}");
        }
        assert!(ailments("umc_err_count", "Query currently inaccessible\n").is_err());
    }

    #[test]
    fn a_file_that_does_not_parse_is_an_error() {
        assert!(host(&[("NODES/1/properties", "cpu_cores")]).is_err());
        assert!(host(&[NODE, ("sys/class/drm/renderD128/device/mem_info_vram_used", "")]).is_err());
    }

    #[test]
    fn a_holder_has_memory_on_the_card() {
        let root = sysfs(&[
            ("NODES/0/properties", "simd_count 0\n"),
            NODE,
            ("NODES/1/gpu_id", "77\n"),
            ("sys/class/kfd/kfd/proc/40/vram_77", "4096\n"),
            ("sys/class/kfd/kfd/proc/41/vram_77", "0\n"),
            ("sys/class/kfd/kfd/proc/42/vram_78", "1\n"),
        ]);
        let expected = Holder { card: 0, pid: Some(40), used_bytes: Some(4096) };
        assert_eq!(holders(root.path()), Ok(vec![expected]));
    }
}

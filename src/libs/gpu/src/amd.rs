//! AMD GPUs, from sysfs. ROCm numbers them in the order of KFD's nodes, not of `/dev/dri`.

use ci_guards_core::text::number;
use ci_guards_core::{Fault, QueryError, Sorting};

use crate::bus;
use crate::model::{Ailment, Depth, Gpu, Holder, Vendor};
use crate::tree::{Tree, unreadable};

pub(crate) const DRIVER: &str = "the amdgpu driver";
pub(crate) const NODES: &str = "sys/class/kfd/kfd/topology/nodes";
/// KFD keeps a folder here for each process that has opened it, under the host's pid.
const PROCESSES: &str = "sys/class/kfd/kfd/proc";
/// The graphics unit of a desktop or laptop processor has 4 to 44 SIMDs, and a compute GPU has hundreds.
const MOST_INTEGRATED_SIMDS: u64 = 48;

/// A KFD node that is a GPU: a whole card, or one of its partitions.
struct Node {
    index: u32,
    folder: String,
    properties: String,
    /// The card's folder, which has the memory and error files of all its partitions.
    card: String,
}

/// The nodes that we may read.
struct Topology {
    nodes: Vec<Node>,
    /// The index of each node that a device cgroup shuts, because it is another job's.
    shut: Vec<u32>,
}

pub(crate) fn cards(tree: &Tree, depth: Depth) -> Result<Vec<Gpu>, QueryError> {
    let topology = topology(tree)?;
    let shut = |&index| Gpu { index, name: "AMD GPU".to_owned(), denied: true, ..Gpu::default() };
    let mut cards: Vec<_> = topology.shut.iter().map(shut).collect();
    for node in &topology.nodes {
        let mut card = card(tree, node)?;
        (card.total_bytes, card.used_bytes) = memory(tree, node, &topology)?;
        if depth > Depth::Memory && !card.denied {
            add_ailments(&mut card, tree, &format!("{}/ras", node.card))?;
        }
        cards.push(card);
    }
    cards.order_by_key(|card| card.index);
    // A processor's graphics unit does not stand in for a card that the driver has not taken.
    if cards.iter().all(|card| card.integrated)
        && bus::cards(tree, Some(Vendor::Amd))?.len() > cards.len()
    {
        let fault = Fault::Withheld("it lists no compute node".to_owned());
        return Err(QueryError::new(DRIVER, fault, "The PCI bus has an AMD GPU without one."));
    }
    Ok(cards)
}

pub(crate) fn holders(tree: &Tree) -> Result<Vec<Holder>, QueryError> {
    let mut holders = Vec::new();
    for node in topology(tree)?.nodes {
        holders.extend(holders_of(tree, &node)?);
    }
    Ok(holders)
}

fn holders_of(tree: &Tree, node: &Node) -> Result<Vec<Holder>, QueryError> {
    let mut holders = Vec::new();
    let Some(id) = tree.number(&format!("{}/gpu_id", node.folder))? else { return Ok(holders) };
    for pid in tree.names(PROCESSES)? {
        if let used_bytes @ Some(1..) = tree.number(&format!("{PROCESSES}/{pid}/vram_{id}"))? {
            holders.push(Holder { card: node.index, pid: number(&pid), used_bytes });
        }
    }
    Ok(holders)
}

fn topology(tree: &Tree) -> Result<Topology, QueryError> {
    let (mut nodes, mut shut, names) = (Vec::new(), Vec::new(), tree.names(NODES)?);
    let on_bus = if names.is_empty() { Vec::new() } else { bus::cards(tree, Some(Vendor::Amd))? };
    for name in names {
        let (index, folder) = ((nodes.len() + shut.len()) as u32, format!("{NODES}/{name}"));
        let file = format!("{folder}/properties");
        if tree.is_shut(&file) {
            shut.push(index);
            continue;
        }
        let properties = tree.require(&file)?;
        match property(&properties, "simd_count") {
            None => return Err(unreadable(&file, "it has no simd_count")),
            // A processor.
            Some(0) => {}
            Some(_) => {
                let card = card_folder(&properties, &on_bus);
                nodes.push(Node { index, folder, properties, card });
            }
        }
    }
    Ok(Topology { nodes, shut })
}

/// A partition's render node is a platform device. Its `location_id` is its card's PCI address,
/// with the partition's number in the place of the function.
fn card_folder(properties: &str, on_bus: &[String]) -> String {
    let on_bus = property(properties, "location_id").and_then(|location| {
        let domain = property(properties, "domain").unwrap_or(0);
        let slot =
            format!("{domain:04x}:{:02x}:{:02x}", (location >> 8) & 255, (location >> 3) & 31);
        let addresses = [location & 7, 0].map(|function| format!("{slot}.{function}"));
        addresses.into_iter().find(|address| on_bus.contains(address))
    });
    match on_bus {
        Some(address) => format!("{}/{address}", bus::DEVICES),
        None => format!("sys/class/drm/{}/device", render_node(properties)),
    }
}

fn render_node(properties: &str) -> String {
    format!("renderD{}", property(properties, "drm_render_minor").unwrap_or(0))
}

fn property(properties: &str, name: &str) -> Option<u64> {
    properties.lines().find_map(|line| number(line.strip_prefix(name)?.strip_prefix(' ')?))
}

fn card(tree: &Tree, node: &Node) -> Result<Gpu, QueryError> {
    let property = |name| property(&node.properties, name).unwrap_or(0);
    let name = tree.read(&format!("{}/product_name", node.card))?;
    let name = name.as_deref().map(str::trim).filter(|name| !name.is_empty());
    // Opening `/dev/kfd` would register this process on every GPU.
    let may_use = tree.may_open("dev/kfd")
        && tree.can_open(&format!("dev/dri/{}", render_node(&node.properties)));
    Ok(Gpu {
        index: node.index,
        uuid: format!("GPU-{:016x}", property("unique_id")),
        name: name.unwrap_or("AMD GPU").to_owned(),
        denied: !may_use,
        integrated: property("simd_count") <= MOST_INTEGRATED_SIMDS,
        ..Gpu::default()
    })
}

/// The size of the memory that the node computes in, and how much of that is in use.
fn memory(
    tree: &Tree,
    node: &Node,
    topology: &Topology,
) -> Result<(Option<u64>, Option<u64>), QueryError> {
    let of_card = |name| tree.number(&format!("{}/{name}", node.card));
    let bank = tree.read(&format!("{}/mem_banks/0/properties", node.folder))?;
    let size = bank.and_then(|bank| property(&bank, "size_in_bytes")).filter(|size| *size > 0);
    let vram = of_card("mem_info_vram_total")?.filter(|vram| *vram > 0);
    // An APU computes in the system's memory. Its VRAM is a small carve-out, zero or missing.
    let is_in_system_memory = size > vram;
    let used =
        of_card(if is_in_system_memory { "mem_info_gtt_used" } else { "mem_info_vram_used" })?;
    let parts: Vec<_> = topology.nodes.iter().filter(|other| other.card == node.card).collect();
    let mode = tree.read(&format!("{}/current_compute_partition", node.card))?;
    let is_split = parts.len() > 1
        || mode.is_some_and(|mode| ["DPX", "TPX", "QPX", "CPX"].contains(&mode.trim()));
    if !is_split && !is_in_system_memory {
        return Ok((vram, used));
    }
    let size = size.or(vram.map(|vram| vram / parts.len() as u64));
    if used.is_none() && !tree.has(PROCESSES)? {
        return Ok((size, None));
    }
    let held = |node| -> Result<u64, QueryError> {
        let held = holders_of(tree, node)?.into_iter().filter_map(|holder| holder.used_bytes);
        Ok(held.fold(0, u64::saturating_add))
    };
    // What no process accounts for is spread over the partitions, unless a shut one may hold it.
    let mut rest = used.filter(|_| !is_split || topology.shut.is_empty()).unwrap_or(0);
    for part in &parts {
        rest = rest.saturating_sub(held(part)?);
    }
    Ok((size, Some(held(node)?.saturating_add(rest / parts.len() as u64))))
}

/// A GPU without the folder `ras` does not record errors.
fn add_ailments(card: &mut Gpu, tree: &Tree, ras: &str) -> Result<(), QueryError> {
    // A driver may have the counts under both names.
    let (mut plain, mut in_aca) = (0_u64, 0_u64);
    for name in tree.names(ras)? {
        let sum = match &name {
            name if name.ends_with("_err_count") => &mut plain,
            name if name.starts_with("aca_") => &mut in_aca,
            _ => continue,
        };
        let file = format!("{ras}/{name}");
        let counts = tree.require(&file)?;
        let count = property(&counts, "ue:").ok_or_else(|| unreadable(&file, &counts))?;
        *sum = sum.saturating_add(count);
    }
    if let count @ 1.. = plain.max(in_aca) {
        card.add(Ailment::Uncorrected(count));
    }
    let pages = tree.read(&format!("{ras}/gpu_vram_bad_pages"))?;
    for page in pages.iter().flat_map(|pages| pages.lines()) {
        match page.split_whitespace().last() {
            Some("P") => card.add(Ailment::RetirementPending),
            Some("F") => card.add(Ailment::RetirementFailed),
            _ => {}
        }
    }
    Ok(())
}

#[cfg(test)]
#[expect(clippy::disallowed_methods, reason = "the tests make their own files")]
mod tests {
    use std::fs;

    use super::*;

    fn host(files: &[(&str, &str)]) -> Result<Vec<Gpu>, QueryError> {
        cards(&Tree::Local(sysfs(files).path().into()), Depth::Health)
    }

    fn sysfs(files: &[(&str, &str)]) -> tempfile::TempDir {
        let root = tempfile::tempdir().unwrap();
        if !files.is_empty() {
            fs::create_dir_all(root.path().join("sys/bus")).unwrap();
        }
        for (name, content) in files {
            let card = "sys/bus/pci/devices/0001:c5:00.0";
            let path = root.path().join(name.replace("NODES", NODES).replace("CARD", card));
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
        let unit = [
            ("NODES/1/properties", "simd_count 4\n"),
            ("sys/bus/pci/devices/a/vendor", "0x1002\n"),
            ("sys/bus/pci/devices/a/class", "0x030000\n"),
        ];
        assert!(host(&unit).is_ok() && host(&[&unit, &CARD[..2]].concat()).is_err());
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
            ("aca_umc", "ue: 0\nce: 2\nde: 0\n", None),
            ("aca_umc", "ue: 5\nce: 2\nde: 0\n", Some(Ailment::Uncorrected(5))),
            ("gpu_vram_bad_pages", "0x1 : 0x1000 : R\n", None),
            ("gpu_vram_bad_pages", "0x1 : 0x1000 : P\n", Some(Ailment::RetirementPending)),
            ("gpu_vram_bad_pages", "0x1 : 0x1000 : F\n", Some(Ailment::RetirementFailed)),
        ];
        for (file, content, expected) in table {
            assert_eq!(ailments(file, content), Ok(Vec::from_iter(expected)), "{content}");
        }
        assert!(ailments("umc_err_count", "Query currently inaccessible\n").is_err());
    }

    /// A card at 0001:c5:00.0, whose first node has a memory bank of 1000 bytes.
    const CARD: [(&str, &str); 8] = [
        ("CARD/vendor", "0x1002\n"),
        ("CARD/class", "0x120000\n"),
        (
            "NODES/1/properties",
            "simd_count 608\nlocation_id 50432\ndomain 1\ndrm_render_minor 128\n",
        ),
        ("NODES/1/mem_banks/0/properties", "heap_type 1\nsize_in_bytes 1000\n"),
        ("NODES/1/gpu_id", "71\n"),
        ("sys/class/kfd/kfd/proc/9/vram_71", "300\n"),
        ("dev/kfd", ""),
        ("dev/dri/renderD128", ""),
    ];

    #[test]
    fn partitions_share_their_cards_health_and_not_each_others_memory() {
        let second = [
            (
                "NODES/2/properties",
                "simd_count 608\nlocation_id 50433\ndomain 1\ndrm_render_minor 129\n",
            ),
            ("NODES/2/mem_banks/0/properties", "heap_type 1\nsize_in_bytes 1000\n"),
            ("NODES/2/gpu_id", "72\n"),
            ("dev/dri/renderD129", ""),
            ("CARD/mem_info_vram_total", "2000\n"),
            ("CARD/mem_info_vram_used", "320\n"),
            ("CARD/ras/aca_umc", "ue: 1\nce: 0\nde: 0\n"),
        ];
        let cards = host(&[&CARD[..], &second].concat()).unwrap();
        let seen: Vec<_> =
            cards.iter().map(|c| (c.total_bytes, c.used_bytes, c.faults().count())).collect();
        assert_eq!(seen, [(Some(1000), Some(310), 1), (Some(1000), Some(10), 1)]);
    }

    #[test]
    fn an_apu_is_measured_in_the_systems_memory() {
        let (total, used) = ("CARD/mem_info_vram_total", "CARD/mem_info_vram_used");
        let table: [(&[_], _); 4] = [
            (&[(total, "50\n"), (used, "40\n"), ("CARD/mem_info_gtt_used", "700\n")], 700),
            (&[(total, "0\n"), (used, "0\n")], 300),
            (&[], 300),
            (&[(total, "1000\n"), (used, "400\n"), ("CARD/mem_info_gtt_used", "700\n")], 400),
        ];
        for (files, expected) in table {
            let cards = host(&[&CARD[..], files].concat()).unwrap();
            assert_eq!((cards[0].total_bytes, cards[0].used_bytes), (Some(1000), Some(expected)));
        }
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
        assert_eq!(holders(&Tree::Local(root.path().into())), Ok(vec![expected]));
    }
}

//! Applies `CUDA_VISIBLE_DEVICES` and its kin, which NVML and sysfs ignore.

use ci_guards_core::Sorting;
use ci_guards_core::text::number;

use crate::model::{Device, Gpu, Usable, Vendor};

const CUDA: &str = "CUDA_VISIBLE_DEVICES";
const ORDER: &str = "CUDA_DEVICE_ORDER";
const BUS_ORDER: &str = "PCI_BUS_ID";
const ROCR: &str = "ROCR_VISIBLE_DEVICES";
const HIP: &str = "HIP_VISIBLE_DEVICES";
const OPENCL: &str = "GPU_DEVICE_ORDINAL";

/// The variables that decide which GPUs a job has.
pub const VARIABLES: [&str; 5] = [CUDA, ORDER, ROCR, HIP, OPENCL];

/// Gives the value of a job's variable.
pub type Variables<'a> = &'a dyn Fn(&str) -> Option<String>;

#[derive(Clone)]
struct Candidate<'a> {
    /// The MIG instance's, or else the GPU's.
    uuid: &'a str,
    card: &'a Gpu,
    /// What names it in a child's own list, which replaces the inherited one.
    entry: String,
}

pub(crate) fn usable(vendor: Vendor, cards: &[Gpu], variable: Variables) -> Usable {
    let mut usable = Usable { cards: cards.len(), vendor: Some(vendor), ..Usable::default() };
    let mut devices = candidates(cards, &mut usable.limits);
    let set = |name: &'static str| variable(name).map(|value| (name, value));
    let (is_listed, is_in_bus_order);
    match vendor {
        Vendor::Nvidia => {
            let list = set(CUDA);
            let is_plain =
                |card: &Gpu| !card.denied && card.mig.is_none() && card.faults().next().is_none();
            is_listed = list.is_some();
            is_in_bus_order = !is_listed && cards.iter().all(is_plain);
            if is_in_bus_order {
                renumber(&mut devices);
            }
            if let Some(list) = list {
                let has_number = list.1.split(',').any(|entry| number::<u32>(entry).is_some());
                let is_guessed = has_number
                    && variable(ORDER).is_none_or(|order| order != BUS_ORDER)
                    && sort_fastest_first(&mut devices);
                let all = devices.len();
                devices = select(&devices, &list, vendor, &mut usable);
                usable.doubt = (is_guessed && devices.len() < all).then(|| {
                    format!(
                        "{CUDA} is '{}', and CUDA numbers unlike GPUs by its own estimate of their speed, so \
                         those with more memory are taken to come first; set {ORDER}={BUS_ORDER}, or list UUIDs",
                        list.1
                    )
                });
            }
        }
        Vendor::Amd => {
            let opencl = || set(OPENCL).filter(|(_, list)| !list.is_empty());
            let (rocr, above) = (set(ROCR), set(HIP).or_else(|| set(CUDA)).or_else(opencl));
            (is_listed, is_in_bus_order) = (rocr.is_some() || above.is_some(), false);
            // ROCR applies first, renumbers what it leaves, and stays in force in a child.
            if let Some(list) = rocr {
                devices = select(&devices, &list, vendor, &mut usable);
            }
            renumber(&mut devices);
            if let Some(list) = above {
                devices = select(&devices, &list, vendor, &mut usable);
            }
        }
    }
    let mut selected: Vec<&Gpu> = match is_listed {
        true => devices.iter().map(|device| device.card).collect(),
        false => cards.iter().filter(|card| !card.denied).collect(),
    };
    // A processor's graphics unit counts only if there is no other GPU, or if the list names no other.
    let has_other = match is_listed {
        true => selected.iter().any(|card| !card.integrated),
        false => cards.iter().any(|card| !card.integrated),
    };
    for unit in selected.extract_if(.., |card| has_other && card.integrated) {
        usable.limits.push(format!("GPU {} is a processor's graphics unit", unit.index));
    }
    for card in cards.iter().filter(|card| selected.iter().any(|own| std::ptr::eq(*own, *card))) {
        usable.limits.extend(card.faults().map(|fault| format!("GPU {} {fault}", card.index)));
        usable.selected.push(card.clone());
    }
    for Candidate { uuid, card, entry } in devices {
        if card.faults().next().is_none() && !(has_other && card.integrated) {
            let (card, uuid) = (card.index, uuid.to_owned());
            usable.devices.push(Device { vendor, card, uuid, entry, is_in_bus_order });
        }
    }
    Usable { count: usable.devices.len(), ..usable }
}

/// Whether only AMD's own variables name GPUs.
pub(crate) fn prefers_amd(variable: Variables) -> bool {
    variable(CUDA).is_none() && [ROCR, HIP].into_iter().any(|name| variable(name).is_some())
}

/// The variables that show a child just these devices, which are of one [`Usable`].
pub fn only(devices: &[Device]) -> Vec<(&'static str, String)> {
    let list = devices.iter().map(|device| &*device.entry).collect::<Vec<_>>().join(",");
    let mut variables = vec![(CUDA, list.clone())];
    match devices.first() {
        // ROCR's variable would reach every runtime, but some versions of Ray refuse to start with it.
        Some(first) if first.vendor == Vendor::Amd => variables.extend([
            (HIP, list.clone()),
            (OPENCL, list),
            ("OMP_DEFAULT_DEVICE", first.entry.clone()),
        ]),
        Some(first) if first.is_in_bus_order => variables.push((ORDER, BUS_ORDER.to_owned())),
        _ => {}
    }
    variables
}

/// What a runtime lists before any variable applies.
fn candidates<'a>(cards: &'a [Gpu], limits: &mut Vec<String>) -> Vec<Candidate<'a>> {
    let mut devices = Vec::new();
    for card in cards {
        let named = |uuid: &'a str| Candidate { uuid, card, entry: uuid.to_owned() };
        match &card.mig {
            _ if card.denied => {
                limits.push(format!("no access to the device files of GPU {}", card.index));
            }
            Some(none) if none.is_empty() => {
                limits.push(format!("GPU {} is in MIG mode with no instance", card.index));
            }
            Some(instances) => devices.extend(instances.iter().map(|mig| named(&mig.uuid))),
            None => devices.push(named(&card.uuid)),
        }
    }
    devices
}

fn renumber(devices: &mut [Candidate]) {
    devices.iter_mut().enumerate().for_each(|(number, device)| device.entry = number.to_string());
}

/// CUDA does not publish how it ranks GPUs, so the size of a model's memory stands in for its speed.
/// A GPU that tells no size keeps its place. Returns whether there are several models.
fn sort_fastest_first(devices: &mut [Candidate]) -> bool {
    let is_ranked = |device: &Candidate| device.card.total_bytes.is_some();
    let mut ranked: Vec<_> = devices.iter().filter(|device| is_ranked(device)).cloned().collect();
    let is_mixed = ranked.iter().any(|device| device.card.name != ranked[0].card.name);
    // With ECC, a card has less memory than its twin without.
    let size = |name: &str| {
        let same = devices.iter().filter(|device| device.card.name == name);
        same.filter_map(|device| device.card.total_bytes).max()
    };
    ranked.order_by_key(|device| std::cmp::Reverse(size(&device.card.name)));
    for (place, device) in devices.iter_mut().filter(|device| is_ranked(device)).zip(ranked) {
        *place = device;
    }
    is_mixed
}

/// The list ends at its first invalid entry. A repeat is one, except in AMD's runtimes above ROCR.
fn select<'a>(
    devices: &[Candidate<'a>],
    (name, list): &(&str, String),
    vendor: Vendor,
    usable: &mut Usable,
) -> Vec<Candidate<'a>> {
    usable.limits.push(format!("{name} is '{list}'"));
    let (mut positions, mut chosen) = (Vec::new(), Vec::new());
    for entry in list.split(',').map(str::trim) {
        let by_uuid = || {
            let mut matching = (0..devices.len()).filter(|i| {
                starts_with(devices[*i].uuid, entry) || starts_with(&devices[*i].card.uuid, entry)
            });
            let first = matching.next().filter(|_| entry.len() > "GPU-".len())?;
            let is_same_card = |other: usize| devices[other].card.uuid == devices[first].card.uuid;
            matching.all(is_same_card).then_some(first)
        };
        match number(entry).or_else(by_uuid).filter(|position: &usize| *position < devices.len()) {
            Some(position) if !positions.contains(&position) => {
                positions.push(position);
                let mut device = devices[position].clone();
                // Whatever CUDA's order is, the same entry gives a child the same GPU.
                if vendor == Vendor::Nvidia {
                    device.entry = entry.to_owned();
                }
                chosen.push(device);
            }
            Some(_) if vendor == Vendor::Amd && *name != ROCR => {}
            Some(_) => break,
            None => {
                if ["GPU-", "MIG-"].iter().any(|kind| starts_with(entry, kind)) {
                    usable.unmatched.get_or_insert(entry.to_owned());
                }
                break;
            }
        }
    }
    chosen
}

/// Whether an entry of a list is the UUID of this GPU, or of one of its instances.
pub(crate) fn names(entry: &str, card: &Gpu) -> bool {
    starts_with(&card.uuid, entry)
        || card.mig.iter().flatten().any(|instance| starts_with(&instance.uuid, entry))
}

/// A UUID is hexadecimal, in any letter case.
fn starts_with(uuid: &str, prefix: &str) -> bool {
    uuid.get(..prefix.len()).is_some_and(|start| start.eq_ignore_ascii_case(prefix))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::Ailment;

    fn count(vendor: Vendor, variables: &[(&str, &str)]) -> usize {
        let cards = ["GPU-aa1", "GPU-aa2", "GPU-bb3"]
            .map(|uuid| Gpu { uuid: uuid.to_owned(), ..Gpu::default() });
        let variable = |name: &str| {
            variables.iter().find(|(n, _)| name.starts_with(n)).map(|(_, v)| v.to_string())
        };
        usable(vendor, &cards, &variable).count
    }

    #[test]
    fn cuda_lists_end_at_the_first_invalid_entry() {
        assert_eq!(count(Vendor::Nvidia, &[("HIP", "-1")]), 3);
        let table = [
            ("", 0),
            ("-1", 0),
            ("2,0", 2),
            ("0,7,1", 1),
            ("0,0", 1),
            ("GPU-b,GPU-aa2", 2),
            ("GPU-AA2", 1),
            ("GPU-aa", 0),
            ("all", 0),
        ];
        for (list, expected) in table {
            assert_eq!(count(Vendor::Nvidia, &[("CUDA", list)]), expected, "{list:?}");
        }
    }

    #[test]
    fn rocr_renumbers_before_hip_and_cuda_is_hips_fallback() {
        assert_eq!(count(Vendor::Amd, &[("ROCR", "2,1"), ("HIP", "1,2")]), 1);
        assert_eq!(count(Vendor::Amd, &[("CUDA", "0")]), 1);
        assert_eq!(count(Vendor::Amd, &[("CUDA", "0"), ("HIP", "0,1")]), 2);
        assert_eq!(count(Vendor::Amd, &[("ROCR", ""), ("HIP", "0")]), 0);
    }

    #[test]
    fn a_sick_card_keeps_its_number_and_does_not_count() {
        let card = |index| Gpu { index, uuid: format!("GPU-{index}"), ..Gpu::default() };
        let mut cards = [0, 1, 2].map(card);
        cards[0].add(Ailment::NeedsReset);
        cards[1].add(Ailment::RemapPending);
        let seen = |list: &str| usable(Vendor::Nvidia, &cards, &|_| Some(list.to_owned()));
        let both = seen("0,1");
        assert_eq!((both.count, both.devices[0].to_string()), (1, "GPU 1".to_owned()));
        assert_eq!((both.selected.len(), &*both.limits[1]), (2, "GPU 0 needs a reset"));
        assert_eq!((seen("2").limits.len(), seen("2,7").unmatched), (1, None));
        assert_eq!(seen("2,GPU-7").unmatched.unwrap(), "GPU-7");
    }

    #[test]
    fn a_child_is_given_a_device_in_the_terms_of_the_inherited_list() {
        let last = |vendor, is_one_lost, (name, list): (&str, &str)| {
            let mut cards = [0, 1, 2].map(|index| Gpu {
                index,
                uuid: format!("GPU-{index}a"),
                ..Gpu::default()
            });
            if is_one_lost {
                cards[0].add(Ailment::Lost);
            }
            let usable =
                usable(vendor, &cards, &|asked| asked.starts_with(name).then(|| list.to_owned()));
            let variables = only(&usable.devices[usable.count - 1..]);
            variables.into_iter().map(|(_, value)| value).collect::<Vec<_>>().join(" ")
        };
        assert_eq!(last(Vendor::Nvidia, false, ("none", "")), "2 PCI_BUS_ID");
        assert_eq!(last(Vendor::Nvidia, true, ("none", "")), "GPU-2a");
        assert_eq!(last(Vendor::Nvidia, true, ("CUDA", "0, GPU-1")), "GPU-1");
        assert_eq!(last(Vendor::Amd, false, ("ROCR", "0,2")), "1 1 1 1");
        assert_eq!(last(Vendor::Amd, false, ("HIP", "0,2")), "2 2 2 2");
        assert_eq!(last(Vendor::Amd, false, ("HIP", "0,0,GPU-2a")), "2 2 2 2");
        assert_eq!(last(Vendor::Amd, false, ("GPU_DEVICE", "1")), "1 1 1 1");
    }

    #[test]
    fn a_number_counts_the_larger_model_first_unless_the_order_is_set() {
        let seen = |models: &[(&str, u64)], list: &str, order: Option<&str>| {
            let card = |(index, &(name, size)): (u32, &(&str, u64))| {
                let (uuid, name) = (format!("GPU-{index}a"), name.to_owned());
                Gpu { index, uuid, name, total_bytes: Some(size), ..Gpu::default() }
            };
            let cards: Vec<_> = (0..).zip(models).map(card).collect();
            let variable =
                |name: &str| if name == CUDA { Some(list) } else { order }.map(Into::into);
            let usable = usable(Vendor::Nvidia, &cards, &variable);
            (usable.devices[0].card, usable.doubt.is_some())
        };
        let mixed = [("T400", 4), ("H100", 80)];
        assert_eq!(seen(&mixed, "0", None), (1, true));
        assert_eq!(seen(&mixed, "1", Some("FASTEST_FIRST")), (0, true));
        assert_eq!(seen(&mixed, "0,1", None), (1, false));
        assert_eq!(seen(&mixed, "0", Some(BUS_ORDER)), (0, false));
        assert_eq!(seen(&mixed, "GPU-0a", None), (0, false));
        assert_eq!(seen(&[("L40S", 45), ("L40S", 48)], "0", None), (0, false));
    }

    #[test]
    fn a_graphics_unit_keeps_its_number_and_counts_only_if_it_alone_is_named() {
        let cards = [0, 1].map(|index| Gpu { index, integrated: index == 0, ..Gpu::default() });
        for (list, expected) in [(None, "1"), (Some("0,1"), "1"), (Some("0"), "0")] {
            let variable = |name: &str| list.filter(|_| name == HIP).map(Into::into);
            assert_eq!(only(&usable(Vendor::Amd, &cards, &variable).devices)[0].1, expected);
        }
    }
}

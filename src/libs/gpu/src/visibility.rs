//! Applies `CUDA_VISIBLE_DEVICES` and its kin, which NVML and sysfs ignore.

use crate::model::{Device, Gpu, Usable, Vendor};

/// A device's own UUID, and its GPU.
type Candidate<'a> = (&'a str, &'a Gpu);

pub(crate) fn usable(
    vendor: Vendor,
    cards: &[Gpu],
    variable: &dyn Fn(&str) -> Option<String>,
) -> Usable {
    let mut usable = Usable { cards: cards.len(), vendor: Some(vendor), ..Usable::default() };
    let mut devices: Vec<Candidate> = Vec::new();
    for card in cards {
        match &card.mig {
            _ if card.denied => {
                usable.limits.push(format!("no access to the device files of GPU {}", card.index));
            }
            Some(none) if none.is_empty() => {
                usable.limits.push(format!("GPU {} is in MIG mode with no instance", card.index));
            }
            Some(instances) => devices.extend(instances.iter().map(|uuid| (uuid.as_str(), card))),
            None => devices.push((&card.uuid, card)),
        }
    }
    let set = |name: &'static str| variable(name).map(|value| (name, value));
    let filters = match vendor {
        Vendor::Nvidia => [set("CUDA_VISIBLE_DEVICES"), None],
        // ROCR applies first, and renumbers what it leaves.
        Vendor::Amd => [
            set("ROCR_VISIBLE_DEVICES"),
            set("HIP_VISIBLE_DEVICES").or_else(|| set("CUDA_VISIBLE_DEVICES")),
        ],
    };
    if filters.iter().all(Option::is_none) {
        usable.selected.extend(cards.iter().filter(|card| !card.denied).map(|card| card.index));
    }
    // A child's own list replaces this one. ROCR's stays in force below it.
    let inherited = filters[usize::from(vendor == Vendor::Amd)].clone();
    let is_plain =
        |card: &Gpu| !card.denied && card.mig.is_none() && card.faults().next().is_none();
    let is_in_bus_order =
        vendor == Vendor::Nvidia && inherited.is_none() && cards.iter().all(is_plain);
    for (name, list) in filters.into_iter().flatten() {
        devices = select(&devices, &list);
        let refused = list.split(',').nth(devices.len()).map(str::trim);
        if let Some(uuid) =
            refused.filter(|entry| ["GPU-", "MIG-"].iter().any(|kind| starts_with(entry, kind)))
        {
            usable.unmatched = Some(uuid.to_owned());
        }
        usable.limits.push(format!("{name} is '{list}'"));
    }
    for (position, (uuid, card)) in devices.into_iter().enumerate() {
        if !usable.selected.contains(&card.index) {
            usable.selected.push(card.index);
        }
        if card.faults().next().is_none() {
            let entry = match inherited.as_ref().and_then(|(_, list)| list.split(',').nth(position))
            {
                Some(entry) => entry.trim().to_owned(),
                None if is_in_bus_order || vendor == Vendor::Amd => position.to_string(),
                None => uuid.to_owned(),
            };
            let (card, uuid) = (card.index, uuid.to_owned());
            usable.devices.push(Device { vendor, card, uuid, entry, is_in_bus_order });
        }
    }
    for card in cards.iter().filter(|card| usable.selected.contains(&card.index)) {
        usable.limits.extend(card.faults().map(|fault| format!("GPU {} {fault}", card.index)));
    }
    Usable { count: usable.devices.len(), ..usable }
}

/// The variables that show a child just these devices, which are of one [`Usable`].
pub fn only(devices: &[Device]) -> Vec<(&'static str, String)> {
    let list = devices.iter().map(|device| &*device.entry).collect::<Vec<_>>().join(",");
    let second = devices.first().and_then(|device| match device.vendor {
        Vendor::Amd => Some(("HIP_VISIBLE_DEVICES", list.clone())),
        Vendor::Nvidia => {
            device.is_in_bus_order.then(|| ("CUDA_DEVICE_ORDER", "PCI_BUS_ID".into()))
        }
    });
    [("CUDA_VISIBLE_DEVICES", list)].into_iter().chain(second).collect()
}

/// The list ends at its first invalid entry.
fn select<'a>(devices: &[Candidate<'a>], list: &str) -> Vec<Candidate<'a>> {
    let mut chosen = Vec::new();
    for entry in list.split(',').map(str::trim) {
        let by_uuid = || {
            let mut matching = (0..devices.len()).filter(|i| {
                let (uuid, card) = devices[*i];
                starts_with(uuid, entry) || starts_with(&card.uuid, entry)
            });
            let first = matching.next().filter(|_| entry.len() > "GPU-".len())?;
            matching.all(|other| devices[other].1.uuid == devices[first].1.uuid).then_some(first)
        };
        match ci_guards_core::text::number(entry).or_else(by_uuid) {
            Some(index) if index < devices.len() && !chosen.contains(&index) => chosen.push(index),
            _ => break,
        }
    }
    chosen.into_iter().map(|index| devices[index]).collect()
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
        assert_eq!((both.selected, &*both.limits[1]), (vec![0, 1], "GPU 0 needs a reset"));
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
        assert_eq!(last(Vendor::Amd, false, ("ROCR", "0,2")), "1 1");
        assert_eq!(last(Vendor::Amd, false, ("HIP", "0,2")), "2 2");
    }
}

//! Applies `CUDA_VISIBLE_DEVICES` and its kin, which NVML and sysfs ignore.

use crate::{Gpu, Usable, Vendor};

pub(crate) fn usable(
    vendor: Vendor,
    cards: &[Gpu],
    variable: &dyn Fn(&str) -> Option<String>,
) -> Usable {
    let mut limits = Vec::new();
    let mut devices = Vec::new();
    for card in cards {
        match &card.mig {
            _ if card.denied => {
                limits.push(format!("no access to the device files of GPU {}", card.index))
            }
            Some(none) if none.is_empty() => {
                limits.push(format!("GPU {} is in MIG mode with no instance", card.index))
            }
            Some(instances) => {
                devices.extend(instances.iter().map(|uuid| [uuid.as_str(), &card.uuid]))
            }
            None => devices.push([card.uuid.as_str(); 2]),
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
    for (name, list) in filters.into_iter().flatten() {
        devices = select(&devices, &list);
        limits.push(format!("{name} is '{list}'"));
    }
    Usable { count: devices.len(), cards: cards.len(), limits }
}

/// A device is its own UUID and its card's. The list ends at its first invalid entry.
fn select<'a>(devices: &[[&'a str; 2]], list: &str) -> Vec<[&'a str; 2]> {
    let mut chosen = Vec::new();
    for entry in list.split(',').map(str::trim) {
        let by_uuid = || {
            let mut matching = (0..devices.len())
                .filter(|i| devices[*i].iter().any(|uuid| uuid.starts_with(entry)));
            let first = matching.next().filter(|_| entry.len() > "GPU-".len())?;
            matching.all(|other| devices[other][1] == devices[first][1]).then_some(first)
        };
        match entry.parse().map_or_else(|_| by_uuid(), Some) {
            Some(index) if index < devices.len() && !chosen.contains(&index) => chosen.push(index),
            _ => break,
        }
    }
    chosen.into_iter().map(|index| devices[index]).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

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
}

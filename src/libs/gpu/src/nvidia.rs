//! NVIDIA cards, from NVML where a library can be loaded, and from `nvidia-smi` otherwise.

use std::path::Path;

use ci_guards_step::text::number;
use ci_guards_step::{Call, Fault, Halt, Program, QueryError};

use crate::{Gpu, Vendor, sysfs};

const QUERY: [&str; 2] = [
    "--query-gpu=index,uuid,name,memory.total,memory.used,mig.mode.current",
    "--format=csv,noheader,nounits",
];
/// `nvidia-smi`'s exit codes for no device, no driver and no library.
pub(crate) const NO_DEVICE: i32 = 6;
pub(crate) const NO_DRIVER: i32 = 9;
pub(crate) const NO_LIBRARY: i32 = 12;

pub(crate) fn cards(root: &Path, call: Call) -> Result<Vec<Gpu>, Halt> {
    match ask_driver(call) {
        // These look the same on a host without a GPU and on one with a dead driver.
        Err(Halt::Query(error))
            if matches!(
                error.fault,
                Fault::Missing | Fault::Exit(NO_DEVICE | NO_DRIVER | NO_LIBRARY)
            ) =>
        {
            if !sysfs::has_card(root, Vendor::Nvidia)? {
                return Ok(Vec::new());
            }
            let said = format!("{}\nThe PCI bus has an NVIDIA GPU.", error.said);
            Err(QueryError::new(error.asked, error.fault, said).into())
        }
        answer => answer,
    }
}

fn ask_driver(call: Call) -> Result<Vec<Gpu>, Halt> {
    #[cfg(not(target_feature = "crt-static"))]
    match crate::nvml::ask(call) {
        Err(Halt::Query(error)) if error.fault == Fault::Exit(NO_LIBRARY) => {}
        answer => return answer,
    }
    let reply = ask_smi(&QUERY, call)?;
    let rows = reply.lines().map(card).collect::<Option<Vec<_>>>();
    let mut cards = rows.ok_or_else(|| unreadable("a row is not in the form asked for", &reply))?;
    if cards.iter().any(|card| card.mig.is_some()) {
        let listing = ask_smi(&["-L"], call)?;
        if !cards.iter().all(|card| listing.contains(&card.uuid)) {
            return Err(unreadable("it does not list every card", &listing));
        }
        add_instances(&mut cards, &listing);
    }
    Ok(cards)
}

fn ask_smi(args: &[&str], call: Call) -> Result<String, Halt> {
    let reply = Program::new("nvidia-smi").args(args).ask(call)?;
    let text = String::from_utf8_lossy(&reply.stdout).into_owned();
    if reply.stderr.to_lowercase().contains("error") {
        return Err(QueryError::new("nvidia-smi", Fault::Complained, reply.stderr).into());
    }
    // With no card it exits 6, so silence is no answer either.
    if !text.ends_with('\n') {
        return Err(unreadable("it is empty or cut off", &text));
    }
    Ok(text)
}

fn unreadable(problem: &str, reply: &str) -> Halt {
    QueryError::new("nvidia-smi", Fault::Unreadable(problem.to_owned()), reply).into()
}

pub(crate) fn card(row: &str) -> Option<Gpu> {
    let cells: Vec<_> = row.split(',').map(str::trim).collect();
    let [index, uuid, name @ .., total, used, mig] = cells.as_slice() else { return None };
    let index = number(index)?;
    // Anything else, such as `[N/A]` or `[Insufficient Permissions]`, is unknown.
    let bytes = |mib: &str| number::<u32>(mib).map(|mib| u64::from(mib) << 20);
    (!name.is_empty()).then(|| Gpu {
        index,
        uuid: uuid.to_string(),
        name: name.join(", "),
        total_bytes: bytes(total),
        used_bytes: bytes(used),
        mig: (*mig == "Enabled").then(Vec::new),
        denied: false,
    })
}

/// `nvidia-smi -L` lists each card's instances below it.
pub(crate) fn add_instances(cards: &mut [Gpu], listing: &str) {
    let mut parent = None;
    for uuid in listing
        .lines()
        .filter_map(|line| line.rsplit_once("(UUID: ")?.1.trim_end().strip_suffix(')'))
    {
        if !uuid.starts_with("MIG-") {
            parent = cards.iter().position(|card| card.uuid == uuid);
        } else if let Some(instances) = parent.and_then(|index| cards[index].mig.as_mut()) {
            instances.push(uuid.to_owned());
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_value_that_is_withheld_is_unknown() {
        let gpu = card("1, GPU-ab, NVIDIA A100, 40960, [Insufficient Permissions], [N/A]").unwrap();
        assert_eq!(
            (gpu.index, gpu.total_bytes, gpu.used_bytes, gpu.mig),
            (1, Some(40 << 30), None, None)
        );
        for row in
            ["", "No devices were found", "0, GPU-ab, 40960, 0, [N/A]", "x, a, b, 1, 1, [N/A]"]
        {
            assert_eq!(card(row), None, "{row}");
        }
    }
}

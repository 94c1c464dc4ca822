//! The GPUs of another host, which has only a shell.

use std::collections::BTreeMap;

use ci_guards_core::text::number;
use ci_guards_core::{Fault, QueryError};

use crate::job::JobGpus;
use crate::model::{Depth, Gpu, Usable, Vendor};
use crate::nvidia::rows::{self, Reply};
use crate::nvidia::smi::{FORMAT, IN_WSL};
use crate::tree::Tree;
use crate::{amd, bus, nvidia};

/// The line between the reply of `nvidia-smi` and the kernel's files.
const SEPARATOR: &str = "--files--";

/// A POSIX script that lists the host's GPUs for [`usable`].
pub fn script() -> String {
    let (fields, nodes, devices) =
        (rows::fields(Depth::Health).join(","), amd::NODES, bus::DEVICES);
    let signs = bus::SIGNS.map(|(file, ..)| format!("/{file}")).join(" ");
    format!(
        "fields={fields} format={FORMAT} in_wsl={IN_WSL} nodes=/{nodes} devices=/{devices} \
         signs='{signs}' separator={SEPARATOR}\n{}",
        include_str!("remote.sh")
    )
}

/// The healthy GPUs in the output of [`script`]. A GPU in MIG mode counts once.
pub fn usable(output: &str, wanted: usize) -> Result<Usable, QueryError> {
    let (reply, files) =
        output.split_once(&format!("\n{SEPARATOR}")).ok_or_else(|| unreadable(output))?;
    let tree = copy(files);
    let tree = || tree.as_ref().map_err(QueryError::clone);
    let nvidia = match reply {
        "absent" => tree().and_then(|tree| {
            nvidia::none_unless_seen(tree, QueryError::new(rows::NAME, Fault::Missing, ""))
        }),
        reply => nvidia_cards(reply),
    };
    let amd = tree().and_then(|tree| amd::cards(tree, Depth::Health));
    let other = tree().and_then(bus::require_no_other).err();
    JobGpus::new(vec![(Vendor::Nvidia, nvidia), (Vendor::Amd, amd)], other, &|_| None).best(wanted)
}

fn nvidia_cards(output: &str) -> Result<Vec<Gpu>, QueryError> {
    let (head, body) = output.split_once('\n').unwrap_or((output, ""));
    match head.split_whitespace().collect::<Vec<_>>()[..] {
        // A site's wrapper may answer every question as `nvidia-smi -L` does.
        ["nvidia", "0", _] if body.starts_with("GPU ") => {
            let listed = (0..).zip(body.lines().filter(|line| line.starts_with("GPU ")));
            Ok(listed.map(|(index, _)| Gpu { index, ..Gpu::default() }).collect())
        }
        ["nvidia", code, fields] => {
            let code = number(code).ok_or_else(|| unreadable(output))?;
            let reply = Reply { code, stdout: format!("{body}\n"), stderr: String::new() };
            let cards = reply.cards(&fields.split(',').collect::<Vec<_>>())?;
            Ok(cards.into_iter().map(|card| Gpu { mig: None, ..card }).collect())
        }
        _ => Err(unreadable(output)),
    }
}

/// Reads lines of `/PATH:TEXT`. Any other line is a complaint about a file.
fn copy(lines: &str) -> Result<Tree, QueryError> {
    let mut texts = BTreeMap::<_, String>::new();
    for line in lines.lines().filter(|line| !line.is_empty()) {
        // A PCI address has colons too, and no file that is shown has a slash in its text.
        let name = line.rfind('/').filter(|_| line.starts_with('/'));
        let colon = name.and_then(|name| Some(name + line[name..].find(':')?));
        let colon = colon.ok_or_else(|| unreadable(line))?;
        let text = texts.entry(line[1..colon].to_owned()).or_default();
        text.extend([&line[colon + 1..], "\n"]);
    }
    Ok(Tree::Copy(texts))
}

fn unreadable(output: &str) -> QueryError {
    let fault = Fault::Unreadable("it is not in the requested format".to_owned());
    QueryError::new("the list of GPUs", fault, output)
}

#[cfg(test)]
#[cfg(unix)]
mod tests {
    use std::time::Duration;

    use ci_guards_process::Program;
    use ci_guards_step::{Call, Step};

    use super::*;

    /// The stand-in is the end-to-end tests' own.
    fn count(host: &str) -> Result<usize, Fault> {
        let folder = tempfile::tempdir().unwrap();
        let set_up = r#"cd "$0"; printf '#!/bin/bash\n%s' "$1" >nvidia-smi; chmod +x nvidia-smi
            echo "$2" >host; GPU_HOST=host PATH=$PWD:$PATH sh -euc "$3""#;
        let stand_in = include_str!("../../../../tests/src/nvidia-smi.sh");
        let shell = Program::script(set_up).args([folder.path()]).args([stand_in, host, &script()]);
        let reply = shell.ask(Call::within(&Step::for_test(), Duration::from_secs(60))).unwrap();
        let usable = usable(&String::from_utf8_lossy(&reply.stdout), 2);
        usable.map(|usable| usable.count).map_err(|error| error.fault)
    }

    #[test]
    fn only_healthy_cards_count_on_a_driver_of_any_age() {
        for driver in ["works", "old", "inforom"] {
            assert_eq!(
                count(&format!("{driver}\n0 -1\n0 -1 reset\n0 -1 lost\n0 2")),
                Ok(2),
                "{driver}"
            );
        }
        assert_eq!(count("mismatch"), Err(Fault::Exit(18)));
    }

    #[test]
    fn the_kernels_files_are_judged_as_on_this_host() {
        let count = |reply: &str, files: &str| {
            let output = format!("{reply}\n{SEPARATOR}\n/sys/bus:\n{files}");
            usable(&output, 1).map(|usable| usable.count).map_err(|error| error.asked)
        };
        let card = "/sys/bus/pci/devices/0000:01:00.0";
        let on_bus = |maker| format!("{card}/vendor:{maker}\n{card}/class:0x038000\n");
        let node = |name, simds, location| {
            let file = format!("/{}/{name}/properties", amd::NODES);
            format!("{file}:simd_count {simds}\n{file}:location_id {location}\n")
        };
        let amd = [on_bus("0x1002"), node(0, 0, 0), node(1, 416, 256), node(2, 4, 512)].concat();
        assert_eq!(count("absent", ""), Ok(0));
        assert_eq!(count("absent", &amd), Ok(1));
        assert_eq!(count("nvidia 9 index\nNVIDIA-SMI has failed", &amd), Ok(1));
        assert_eq!(count("absent", &format!("{amd}{card}/ras/aca_umc:ue: 2\n")), Ok(0));
        assert!(count("absent", &format!("{amd}grep: {card}/ras/aca_umc: I/O error\n")).is_err());
        assert_eq!(count("absent", "/dev/nvgpu:\n"), Err("nvidia-smi".to_owned()));
        assert!(count("absent", &on_bus("0x8086")).is_err() && usable("", 1).is_err());
    }
}

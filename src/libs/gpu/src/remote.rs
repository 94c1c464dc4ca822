//! The GPUs of another host, which has only a shell.

use ci_guards_core::text::number;
use ci_guards_core::{Fault, QueryError};

use crate::model::{Depth, Gpu, Usable, Vendor};
use crate::nvidia::rows::{self, Reply};
use crate::nvidia::smi::{FORMAT, IN_WSL};
use crate::{amd, visibility};

/// A POSIX script that lists the host's GPUs for [`usable`].
pub fn script() -> String {
    let (fields, nodes) = (rows::fields(Depth::Health).join(","), amd::NODES);
    let body = include_str!("remote.sh");
    format!("fields={fields} format={FORMAT} in_wsl={IN_WSL} nodes=/{nodes}\n{body}")
}

/// The healthy GPUs in the output of [`script`]. A GPU in MIG mode counts once.
pub fn usable(output: &str) -> Result<Usable, QueryError> {
    let unreadable = || {
        QueryError::new(
            "the list of GPUs",
            Fault::Unreadable("it is not in the requested format".to_owned()),
            output,
        )
    };
    let (head, body) = output.split_once('\n').unwrap_or((output, ""));
    let healthy = |count| (0..).take(count).map(|index| Gpu { index, ..Gpu::default() }).collect();
    let (vendor, mut cards): (_, Vec<Gpu>) = match head.split_whitespace().collect::<Vec<_>>()[..] {
        // A site's wrapper may answer every question as `nvidia-smi -L` does.
        ["nvidia", "0", _] if body.starts_with("GPU ") => {
            (Vendor::Nvidia, healthy(body.lines().filter(|line| line.starts_with("GPU ")).count()))
        }
        ["nvidia", code, fields] => {
            let code = number(code).ok_or_else(unreadable)?;
            let reply = Reply { code, stdout: format!("{body}\n"), stderr: String::new() };
            (Vendor::Nvidia, reply.cards(&fields.split(',').collect::<Vec<_>>())?)
        }
        ["amd"] => {
            let simds: Option<Vec<_>> =
                body.lines().map(|line| amd::property(line, "simd_count")).collect();
            (
                Vendor::Amd,
                healthy(simds.ok_or_else(unreadable)?.iter().filter(|simds| **simds > 0).count()),
            )
        }
        _ => return Err(unreadable()),
    };
    cards.iter_mut().for_each(|card| card.mig = None);
    Ok(visibility::usable(vendor, &cards, &|_| None))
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
        let usable = usable(&String::from_utf8_lossy(&reply.stdout));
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
    fn amd_nodes_count_unless_one_cannot_be_read() {
        assert_eq!(usable("amd\nsimd_count 0\nsimd_count 416\n").unwrap().count, 1);
        assert!(usable("amd\nsimd_count 416\ncannot read x\n").is_err() && usable("").is_err());
    }
}

//! The container that a client is talking about. No engine records which client made a container,
//! and only the client's own requests name it.

use std::collections::BTreeSet;
use std::os::unix::fs::FileExt;

use ci_guards_core::files;
use procfs_core::FromBufRead;
use procfs_core::process::{MMPermissions, MMapPath, MemoryMaps};

use crate::proc::{self, Process, Sight};

const PREFIX: &[u8] = b"/containers/";
const ID_BYTES: usize = 64;
/// A client's heap has a few megabytes.
const LARGEST_MAP: u64 = 128 << 20;

/// The ids in its requests to start a container or to wait for one. `None` if its memory is closed.
#[expect(clippy::disallowed_methods, reason = "the caller then looks for other proof")]
pub(super) fn requested_ids(client: &Process) -> Option<BTreeSet<String>> {
    let path = format!("/proc/{}/mem", client.pid);
    let memory = files::without_blocking().read(true).open(path).ok()?;
    let maps = proc::read(client, "smaps").ok().and_then(Sight::seen)?;
    let mut heaps = Vec::new();
    for map in MemoryMaps::from_buf_read(&maps[..]).ok()? {
        let (start, length) = (map.address.0, map.address.1 - map.address.0);
        let used = map.extension.map.get("Rss").copied().unwrap_or(0);
        // Go reserves large tables, and hardly touches them.
        if map.perms.contains(MMPermissions::WRITE)
            && matches!(map.pathname, MMapPath::Anonymous | MMapPath::Heap | MMapPath::Other(_))
            && length <= LARGEST_MAP
            && used >= length / 64
        {
            heaps.push((start, length));
        }
    }
    let mut ids = BTreeSet::new();
    for (start, length) in heaps {
        let mut bytes = vec![0; length as usize];
        if memory.read_exact_at(&mut bytes, start).is_ok() {
            ids.extend(ids_in(&bytes));
        }
    }
    Some(ids)
}

fn ids_in(bytes: &[u8]) -> impl Iterator<Item = String> {
    memchr::memmem::find_iter(bytes, PREFIX).filter_map(|at| {
        let (id, rest) = bytes[at + PREFIX.len()..].split_at_checked(ID_BYTES)?;
        let is_request =
            ["/start", "/wait", "/attach"].iter().any(|end| rest.starts_with(end.as_bytes()));
        (is_request && id.iter().all(u8::is_ascii_hexdigit))
            .then(|| String::from_utf8_lossy(id).into_owned())
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_request_to_run_it_names_a_container() {
        let [a, b] = ["a", "b"].map(|digit| digit.repeat(ID_BYTES));
        let heap = format!("{b} /containers/{b}/json /v1.41/containers/{a}/wait? /containers/{b}");
        assert_eq!(Vec::from_iter(ids_in(heap.as_bytes())), [a]);
    }
}

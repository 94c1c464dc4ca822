//! The cgroup that accounts for this process's memory.

use std::path::{Path, PathBuf};

use ci_guards_core::{Answer, QueryError, files};
use ci_guards_machine::mounts;

use crate::counters::{Reading, limit, value};

/// cgroup v1 writes a number near 2^63 for no limit.
const NO_LIMIT: u64 = 1 << 60;

#[derive(Debug, Clone)]
pub(crate) struct Cgroup {
    v2: bool,
    mount: PathBuf,
    folder: PathBuf,
}

impl Cgroup {
    /// `None` where no memory controller is mounted.
    pub(crate) fn find(proc: &Path) -> Result<Option<Self>, QueryError> {
        match (files::read_text(&proc.join("self/cgroup"), 1)?, mounts::read(proc)?) {
            (Answer::Found(membership), Answer::Found(mounts)) => {
                Ok(Self::among(&membership, mounts))
            }
            _ => Ok(None),
        }
    }

    fn among(membership: &str, mounts: Vec<mounts::Mount>) -> Option<Self> {
        let has_memory = |list: &str| list.split(',').any(|name| name == "memory");
        let groups =
            || membership.lines().filter_map(|line| line.split_once(':')?.1.split_once(':'));
        // On a host with both, the memory controller is in v1.
        let (controllers, path) = groups()
            .find(|(list, _)| has_memory(list))
            .or_else(|| groups().find(|(list, _)| list.is_empty()))?;
        let (v2, path) = (controllers.is_empty(), Path::new(path));
        // A later mount covers an earlier one. In a container it starts at the container's cgroup.
        let mount = mounts.into_iter().rfind(|mount| {
            let is_v1_memory = mount.kind == "cgroup" && has_memory(&mount.options);
            (if v2 { mount.kind == "cgroup2" } else { is_v1_memory })
                && path.starts_with(&mount.root)
        })?;
        let below: PathBuf = path.iter().skip(mount.root.iter().count()).collect();
        Some(Self { v2, folder: mount.point.join(below), mount: mount.point })
    }

    pub(crate) fn kills(&self) -> Reading {
        if !self.v2 {
            return value(&self.folder.join("memory.oom_control"), "oom_kill");
        }
        // A cgroup without the controller is counted in the nearest one above that has it.
        let kills = |folder: &Path| value(&folder.join("memory.events"), "oom_kill").transpose();
        self.up_the_tree().find_map(kills).transpose()
    }

    pub(crate) fn memory_limit(&self) -> Reading {
        if self.v2 { self.lowest("memory.max") } else { self.v1_limit("hierarchical_memory_limit") }
    }

    pub(crate) fn swap_limit(&self) -> Reading {
        if self.v2 {
            return self.lowest("memory.swap.max");
        }
        let limits = self.v1_limit("hierarchical_memsw_limit")?.zip(self.memory_limit()?);
        Ok(limits.map(|(with_swap, without)| with_swap.saturating_sub(without)))
    }

    fn v1_limit(&self, key: &str) -> Reading {
        Ok(value(&self.folder.join("memory.stat"), key)?.filter(|limit| *limit < NO_LIMIT))
    }

    fn lowest(&self, file: &str) -> Reading {
        let limits = self.up_the_tree().filter_map(|folder| limit(&folder.join(file)).transpose());
        Ok(limits.collect::<Result<Vec<_>, _>>()?.into_iter().min())
    }

    fn up_the_tree(&self) -> impl Iterator<Item = &Path> {
        self.folder.ancestors().take_while(|folder| folder.starts_with(&self.mount))
    }
}

//! The cgroup that accounts for this process's memory.

use std::path::{Path, PathBuf};

use ci_guards_core::{Answer, QueryError};
use ci_guards_machine::procfs;
use procfs_core::ProcessCGroups;
use procfs_core::process::MountInfo;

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
        match (procfs::read(&proc.join("self/cgroup"))?, procfs::mounts(proc)?) {
            (Answer::Found(groups), Answer::Found(mounts)) => Ok(Self::among(&groups, mounts)),
            _ => Ok(None),
        }
    }

    fn among(ProcessCGroups(groups): &ProcessCGroups, mounts: Vec<MountInfo>) -> Option<Self> {
        // On a host with both, the memory controller is in v1.
        let v1 = groups.iter().find(|group| group.controllers.iter().any(|name| name == "memory"));
        let group = v1.or_else(|| groups.iter().find(|group| group.controllers.is_empty()))?;
        let (v2, path) = (v1.is_none(), Path::new(&group.pathname));
        // A later mount covers an earlier one. In a container it starts at the container's cgroup.
        let mount = mounts.into_iter().rfind(|mount| {
            let is_v1 = mount.fs_type == "cgroup" && mount.super_options.contains_key("memory");
            (if v2 { mount.fs_type == "cgroup2" } else { is_v1 }) && path.starts_with(&mount.root)
        })?;
        let below: PathBuf = path.iter().skip(Path::new(&mount.root).iter().count()).collect();
        Some(Self { v2, folder: mount.mount_point.join(below), mount: mount.mount_point })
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

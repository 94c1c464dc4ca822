//! Where the guard itself runs, and so what it can see.

use std::path::Path;

use ci_guards_core::{Answer, QueryError, files};
use ci_guards_machine::procfs;
use ci_guards_process::proc::{self, Process};

use crate::processes::{Group, container_id};

/// The kernel gives its first pid namespace this fixed inode.
const HOST_PID_NAMESPACE: &str = "pid:[4026531836]";

#[derive(Debug, Clone, Default)]
pub(crate) struct Place {
    /// The pids of the guard and of its ancestors.
    pub(crate) lineage: Vec<u32>,
    /// The runner's process for this job.
    pub(crate) worker: Option<Process>,
    /// The id of the container that the guard runs in.
    pub(crate) container: Option<String>,
    pub(crate) hostname: String,
    pub(crate) slurm_job: Option<String>,
    pub(crate) sees_all_processes: bool,
}

impl Place {
    pub(crate) fn here() -> Result<Self, QueryError> {
        let proc = Path::new("/proc");
        let mut lineage = vec![Process::read(std::process::id())?.or_missing(&proc.join("self"))?];
        while let Some(last) = lineage.last()
            && let Answer::Found(parent) = Process::read(last.parent_pid())?
        {
            lineage.push(parent);
        }
        let group = Group::of(&lineage[0])?;
        // In a cgroup namespace, only the files that the engine mounts have the id in their path.
        let mounts = procfs::mounts(proc)?.or_missing(&proc.join("self/mountinfo"))?;
        let mut own_files = mounts.iter().filter(|mount| {
            ["/etc/hostname", "/etc/hosts"].iter().any(|name| mount.mount_point == Path::new(name))
        });
        let by_mounts = || own_files.find_map(|mount| container_id(&mount.root));
        let namespace = files::link_target(&proc.join("self/ns/pid"))?.found();
        Ok(Self {
            lineage: lineage.iter().map(|process| process.pid).collect(),
            worker: lineage.into_iter().find(proc::is_worker),
            container: group.container.or_else(by_mounts),
            hostname: hostname()?,
            slurm_job: group.slurm_job,
            sees_all_processes: namespace
                .is_none_or(|namespace| namespace == Path::new(HOST_PID_NAMESPACE)),
        })
    }

    /// Whether a container hides the host's processes.
    pub(crate) fn is_boxed_in(&self) -> bool {
        self.container.is_some() && !self.sees_all_processes
    }
}

pub(crate) fn hostname() -> Result<String, QueryError> {
    let path = Path::new("/proc/sys/kernel/hostname");
    Ok(files::read_text(path, 1)?.or_missing(path)?.trim().to_owned())
}

//! The host's processes, with what tells whose they are.

use std::collections::HashSet;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use ci_guards_ci::Stamp;
use ci_guards_core::{Answer, QueryError, files};
use ci_guards_process::proc::{self, Process, Sight};

use crate::job::stamp_in;

/// The runners' own long-lived processes.
pub(crate) const LISTENERS: [&str; 2] = ["Runner.Listener", "Agent.Listener"];

/// What decides whether a process is ended.
#[derive(Debug, Clone, Default)]
pub(crate) struct Traits {
    pub(crate) pid: u32,
    pub(crate) parent: u32,
    /// The pid of the process that made its process group.
    pub(crate) leader: u32,
    pub(crate) program: Option<PathBuf>,
    /// A runner's worker is above it, so its job is still running.
    pub(crate) has_worker: bool,
    /// The kernel's name for it, cut to 15 bytes, and the program's own. The latter is never shown.
    pub(crate) names: Vec<String>,
    pub(crate) stamp: Option<Stamp>,
    /// Its environment is another user's.
    pub(crate) is_unreadable: bool,
    pub(crate) group: Group,
    pub(crate) has_gpu_open: bool,
    /// It reads the guard's output, as `tee` does.
    pub(crate) is_reader: bool,
}

/// What a process's cgroups say of it.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub(crate) struct Group {
    pub(crate) container: Option<String>,
    pub(crate) slurm_job: Option<String>,
}

impl Group {
    pub(crate) fn of(process: &Process) -> Result<Self, QueryError> {
        let cgroups = proc::read(process, "cgroup")?.seen().unwrap_or_default();
        Ok(Self::parse(&String::from_utf8_lossy(&cgroups)))
    }

    pub(crate) fn parse(cgroups: &str) -> Self {
        let slurm_job = |line: &str| {
            let mut parts = line.split('/').skip_while(|part| {
                !part.starts_with("slurm") && !part.ends_with("slurmstepd.scope")
            });
            let below = parts
                .next()
                .filter(|part| !part.ends_with(".service"))
                .and(parts.find(|part| !part.starts_with("uid_")));
            below.map(str::to_owned)
        };
        Self {
            container: cgroups.lines().find_map(container_id),
            slurm_job: cgroups.lines().find_map(slurm_job),
        }
    }
}

/// The last full container id in a path. Podman's monitor is outside the container that it names.
pub(crate) fn container_id(path: &str) -> Option<String> {
    let parts = path.rsplit('/').filter(|part| !part.contains("conmon"));
    parts
        .flat_map(|part| part.split(['-', '.', ':']))
        .find(|word| is_full_id(word))
        .map(str::to_owned)
}

pub(crate) fn is_full_id(word: &str) -> bool {
    word.len() == 64 && word.bytes().all(|byte| byte.is_ascii_hexdigit())
}

/// The processes that carry a runner's stamp or are a runner, those of `pids`, those that
/// descend from either, and with `with_gpu_open` those that have a GPU's device file open.
pub(crate) fn scan(
    pids: &[u32],
    with_gpu_open: bool,
) -> Result<Vec<(Process, Traits)>, QueryError> {
    let mut outputs = Vec::new();
    for stream in ["/proc/self/fd/1", "/proc/self/fd/2"] {
        outputs.extend(
            files::link_target(stream.as_ref())?
                .found()
                .filter(|target| target.to_string_lossy().starts_with("pipe:")),
        );
    }
    let (all, mut stamps) = (Process::all()?, Vec::new());
    let mut wanted: HashSet<_> = pids.iter().copied().collect();
    for process in &all {
        let environ = proc::read(process, "environ")?;
        let is_unreadable = environ == Sight::Refused;
        let stamp = environ.seen().and_then(|environ| stamp_in(&environ));
        wanted.extend(stamp.is_some().then_some(process.pid));
        stamps.push((stamp, is_unreadable));
    }
    let with_descendants = |is_root: &dyn Fn(&Process) -> bool| -> HashSet<u32> {
        let roots: Vec<_> = all.iter().filter(|one| is_root(one)).map(|one| one.pid).collect();
        Process::below(all.clone(), &roots).iter().map(|one| one.pid).chain(roots).collect()
    };
    let wanted = with_descendants(&|one| wanted.contains(&one.pid) || wanted.contains(&one.group));
    let working = with_descendants(&proc::is_worker);
    let mut found = Vec::new();
    for (process, (stamp, is_unreadable)) in all.into_iter().zip(stamps) {
        let has_gpu_open = with_gpu_open
            && proc::open_files(&process)?
                .seen()
                .iter()
                .flatten()
                .any(|[_, target]| is_gpu(target));
        if has_gpu_open || wanted.contains(&process.pid) || LISTENERS.contains(&&*process.name) {
            let traits = Traits {
                pid: process.pid,
                parent: process.parent_pid(),
                leader: process.group,
                program: proc::link(&process, "exe")?.seen(),
                has_worker: working.contains(&process.pid),
                names: [process.name.clone()].into_iter().chain(program(&process)?).collect(),
                stamp,
                is_unreadable,
                group: Group::of(&process)?,
                has_gpu_open,
                is_reader: proc::link(&process, "fd/0")?
                    .seen()
                    .is_some_and(|input| outputs.contains(&input)),
            };
            found.push((process, traits));
        }
    }
    Ok(found)
}

/// Whether `folder` is the same folder to that process. Runners in containers share only the path.
pub(crate) fn shares_folder(pid: u32, folder: &str) -> bool {
    let id = |path: &str| match files::metadata(path.as_ref()) {
        Ok(Answer::Found(file)) => Some((file.dev(), file.ino())),
        _ => None,
    };
    id(folder).is_some_and(|own| id(&format!("/proc/{pid}/root{folder}")) == Some(own))
}

fn program(process: &Process) -> Result<Option<String>, QueryError> {
    let name = |line: Vec<u8>| {
        let first = line.split(|byte| *byte == 0).next()?;
        Some(String::from_utf8_lossy(first.rsplit(|byte| *byte == b'/').next()?).into_owned())
    };
    Ok(proc::read(process, "cmdline")?.seen().and_then(name))
}

fn is_gpu(device: &Path) -> bool {
    let device = device.to_string_lossy();
    let is_numbered = |prefix| {
        device
            .strip_prefix(prefix)
            .is_some_and(|rest: &str| rest.starts_with(|c: char| c.is_ascii_digit()))
    };
    device == "/dev/kfd" || is_numbered("/dev/nvidia") || is_numbered("/dev/dri/renderD")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_cgroup_names_its_container_or_slurm_job() {
        let id = "ab".repeat(32);
        let table = [
            ("0::/system.slice/docker-ID.scope", true, None),
            ("4:memory:/docker/ID\n0::/", true, None),
            ("0::/machine.slice/libpod-ID.scope/container", true, None),
            ("0::/machine.slice/libpod-conmon-ID.scope", false, None),
            ("6:freezer:/slurm_n1/uid_5/job_7/step_0", false, Some("job_7")),
            (
                "0::/system.slice/n1_slurmstepd.scope/sEKNKTV3WPV500/step_0",
                false,
                Some("sEKNKTV3WPV500"),
            ),
            ("0::/system.slice/slurmd.service/x", false, None),
            ("0::/system.slice/actions.runner.a.b.service", false, None),
        ];
        for (cgroups, is_container, job) in table {
            let expected = Group {
                container: is_container.then(|| id.clone()),
                slurm_job: job.map(str::to_owned),
            };
            assert_eq!(Group::parse(&cgroups.replace("ID", &id)), expected, "{cgroups}");
        }
    }

    #[test]
    fn only_a_cards_own_device_file_is_a_gpu() {
        let devices =
            ["/dev/nvidia0", "/dev/kfd", "/dev/dri/renderD128", "/dev/nvidiactl", "/tmp/dev/kfd"];
        assert_eq!(devices.map(|device| is_gpu(device.as_ref())), [true, true, true, false, false]);
    }
}

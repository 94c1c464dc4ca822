//! Chooses what to end or delete. It does no I/O, and whatever it cannot prove stays.

use std::collections::{HashMap, HashSet};
use std::path::{Component, Path, PathBuf};
use std::time::SystemTime;

use ci_guards_ci::Stamp;
use globset::GlobMatcher;

use crate::engine::Container;
use crate::job::Job;
use crate::place::Place;
use crate::processes::{LISTENERS, Traits};

/// Programs of the system, which a job may have restarted with its own environment.
const DAEMONS: [&str; 38] = [
    "nvidia-persistenced",
    "nv-fabricmanager",
    "nvidia-imex",
    "nv-hostengine",
    "nvsm",
    "nvlsm",
    "nvidia-powerd",
    "nvidia-gridd",
    "nvidia-vgpud",
    "nvidia-vgpu-mgr",
    "nvidia-cuda-mps-control",
    "nvidia-cuda-mps-server",
    "rdcd",
    "dcgm-exporter",
    "node_exporter",
    "node-exporter",
    "nvidia_gpu_exporter",
    "amd-metrics-exporter",
    "Xorg",
    "Xwayland",
    "gnome-shell",
    "kwin_wayland",
    "kwin_x11",
    "sway",
    "weston",
    "dockerd",
    "containerd",
    "containerd-shim-runc-v2",
    "conmon",
    "rootlesskit",
    "kubelet",
    "systemd",
    "sshd",
    "slurmd",
    "slurmstepd",
    "munged",
    "Runner.Worker",
    "Agent.Worker",
];
/// Parts of the names of further daemons, and of their containers and images.
const DAEMON_WORDS: [&str; 5] =
    ["-exporter", "_exporter", "device-plugin", "dcgm", "nvidia/driver"];
/// Where the system's programs are installed.
const INSTALLED: [&str; 5] = ["/usr", "/bin", "/sbin", "/opt", "/snap"];
/// The starts of the labels that orchestrators and other CI systems give their containers.
const MANAGERS: [&str; 8] = [
    "io.kubernetes.",
    "com.docker.swarm.",
    "com.hashicorp.nomad.",
    "com.amazonaws.ecs.",
    "com.gitlab.gitlab-runner.",
    "com.buildkite.",
    "devcontainer.local_folder",
    "PODMAN_SYSTEMD_UNIT",
];
/// The kernel keeps this many bytes of a program's name.
const NAME_BYTES: usize = 15;
const DESCENDS: &str = "a leftover started it";
pub(super) const HOLDS_GPU: &str = "it holds a GPU, and --whole-host is set";

pub(super) struct Rules<'a> {
    pub(super) job: Option<&'a Job>,
    /// Pruning keeps what changed since then, and everything if that is unknown.
    pub(super) prune_before: Option<SystemTime>,
    pub(super) place: &'a Place,
    pub(super) this_job: bool,
    pub(super) whole_host: bool,
    pub(super) named: &'a [String],
    pub(super) keep: &'a [GlobMatcher],
    /// The ids of the containers in which a runner was seen.
    pub(super) runner_containers: Vec<String>,
    /// The ids of the containers that may be someone else's.
    pub(super) foreign_containers: Vec<String>,
    /// The tracking ids of the processes that began before this job. Any other may be a later job's.
    pub(super) earlier_ids: HashSet<String>,
    /// The tracking ids of finished jobs that ran in this runner's folder under another name.
    pub(super) former_ids: HashSet<String>,
    /// The ids of the containers that a leftover client runs.
    pub(super) clients_containers: Vec<String>,
}

/// How an engine's host sees this runner.
#[derive(Debug, Default)]
pub(super) struct View {
    /// The work folder's paths there. With none, mounts prove nothing.
    pub(super) work: Vec<PathBuf>,
    /// The work folder's paths as this job's programs see them.
    pub(super) own_work: Vec<PathBuf>,
    pub(super) label: Option<String>,
    /// The labels that this runner had before it last registered.
    pub(super) former_labels: Vec<String>,
    /// The ids of the containers that mount another runner's work folder.
    pub(super) neighbours: HashSet<String>,
}

impl View {
    /// Whether its label or its mounts tie it to this runner.
    pub(super) fn is_tied_to(&self, container: &Container) -> bool {
        match runner_labels(container).next() {
            Some(_) if self.label.is_some() => {
                let is_ours =
                    |label| self.label.iter().chain(&self.former_labels).any(|own| own == label);
                runner_labels(container).any(is_ours)
            }
            _ => container
                .mounts
                .iter()
                .any(|mount| self.work.iter().any(|work| is_below(&mount.source, work))),
        }
    }

    /// A runner that registers anew gets a new label. Only its own job containers mount its `_temp`.
    pub(super) fn labels_of_job_containers(&self, containers: &[Container]) -> Vec<String> {
        let is_temp = |path: &Path| {
            self.work
                .iter()
                .any(|work| is_below(path, work) && path.starts_with(work.join("_temp")))
        };
        let is_jobs = |container: &&Container| {
            container.mounts.iter().any(|mount| is_temp(&mount.source))
                && self.other_owner(container).is_none()
        };
        containers.iter().filter(is_jobs).flat_map(runner_labels).cloned().collect()
    }

    /// What says that it is someone else's. This outweighs any tie.
    pub(super) fn other_owner(&self, container: &Container) -> Option<&'static str> {
        let labels = &container.config.labels;
        let is_in_work = |folder: &String| {
            self.work.iter().chain(&self.own_work).any(|work| is_below(folder.as_ref(), work))
        };
        let is_composed = labels.keys().any(|key| key.starts_with("com.docker.compose.project"));
        if container.restarts {
            Some("it has a restart policy")
        } else if is_composed && !labels.get(Container::COMPOSE_FOLDER).is_some_and(is_in_work) {
            Some("its Compose project is not in the work folder")
        } else if labels.keys().any(|key| MANAGERS.iter().any(|start| key.starts_with(start))) {
            Some("another system manages it")
        } else {
            self.neighbours.contains(&container.id).then_some("it mounts another runner's folder")
        }
    }
}

/// A cache entry or an image.
#[derive(Debug)]
pub(super) struct Stored<'a> {
    pub(super) names: &'a [String],
    pub(super) changed: SystemTime,
    pub(super) is_in_use: bool,
}

impl Rules<'_> {
    /// Why each of `all` is to be ended, by pid. `ended` are the pids of the proven leftovers that
    /// have gone already. `containers` is `None` if an engine did not answer.
    pub(super) fn processes(
        &self,
        all: &[&Traits],
        ended: &[u32],
        containers: Option<&[&Container]>,
    ) -> HashMap<u32, &'static str> {
        let (mut chosen, mut heirs) = (HashMap::new(), HashMap::<_, Vec<_>>::new());
        let mut proven: Vec<_> = ended.to_vec();
        let leaders: HashMap<_, _> = all.iter().map(|one| (one.pid, one.leader)).collect();
        for process in all {
            if let Some(why) = self.process(process, false, containers) {
                chosen.insert(process.pid, why);
                proven.extend((why != HOLDS_GPU).then_some(process.pid));
            }
            // An orphan keeps its process group. Any other process goes only with its parent.
            let is_orphan =
                !process.has_worker && leaders.get(&process.parent) != Some(&process.leader);
            for elder in [process.parent].into_iter().chain(is_orphan.then_some(process.leader)) {
                heirs.entry(elder).or_default().push(process);
            }
        }
        while let Some(elder) = proven.pop() {
            for heir in heirs.remove(&elder).unwrap_or_default() {
                if self.process(heir, true, containers) == Some(DESCENDS) {
                    chosen.insert(heir.pid, DESCENDS);
                    proven.push(heir.pid);
                }
            }
        }
        chosen
    }

    fn process(
        &self,
        process: &Traits,
        has_leftover_above: bool,
        containers: Option<&[&Container]>,
    ) -> Option<&'static str> {
        let Traits { group, names, .. } = process;
        let is_sheltered = |id: &String| match containers {
            Some(all) => all.iter().any(|container| {
                container.id == *id
                    && (self.is_protected(container)
                        || self.is_this_jobs(container)
                        || is_system(container))
            }),
            None => true,
        };
        let is_spared = self.place.lineage.contains(&process.pid)
            || process.is_reader
            || names.iter().any(|name| is_daemon(name) || self.is_kept(name))
            || group.slurm_job.is_some() && group.slurm_job != self.place.slurm_job
            || group.container != self.place.container
                && group.container.as_ref().is_some_and(is_sheltered);
        if is_spared {
            return None;
        }
        // A job can hand its environment to a service that it deploys.
        let is_foreign = group.container != self.place.container
            && group.container.as_ref().is_some_and(|id| self.foreign_containers.contains(id));
        let proof = match &process.stamp {
            _ if is_foreign => None,
            // A stamp of its own decides, also one whose id was blanked to keep it alive.
            Some(stamp) => self.stamp(stamp),
            None => has_leftover_above.then_some(DESCENDS),
        };
        // A job's own program can have such a name too.
        let may_be_daemon = names.iter().any(|name| has_daemon_word(name));
        proof
            .filter(|_| {
                !process.program.as_deref().is_some_and(|path| self.is_installed_daemon(path))
            })
            .or((self.whole_host && process.has_gpu_open && !may_be_daemon).then_some(HOLDS_GPU))
    }

    fn is_installed_daemon(&self, program: &Path) -> bool {
        program.file_name().is_some_and(|name| has_daemon_word(&name.to_string_lossy()))
            && INSTALLED.iter().any(|top| program.starts_with(top))
            && !self.job.iter().flat_map(|job| &job.work).any(|work| program.starts_with(work))
    }

    fn stamp(&self, stamp: &Stamp) -> Option<&'static str> {
        let own = &self.job?.stamp;
        let (id, own_id) = (stamp.id.as_ref()?, own.id.as_ref()?);
        // To keep a daemon alive, users also set the id to a word such as `0`.
        let is_runners = |id: &str| ["github_", "vsts_"].iter().any(|kind| id.starts_with(kind));
        let is_same_runner = stamp.runner == own.runner
            || stamp.runner[1] == own.runner[1] && self.former_ids.contains(id);
        if stamp.system != own.system || !is_same_runner || is_runners(own_id) && !is_runners(id) {
            return None;
        }
        if id == own_id {
            self.this_job.then_some("this job left it")
        } else {
            self.earlier_ids.contains(id).then_some("an earlier job left it")
        }
    }

    /// Why the container is to be removed.
    pub(super) fn container(&self, container: &Container, view: &View) -> Option<&'static str> {
        // A runner in a container has to mount its work folder, or one above it.
        let mounts_all_work = || {
            container
                .mounts
                .iter()
                .any(|mount| view.work.iter().any(|work| work.starts_with(&mount.source)))
        };
        let may_be_runner = self.place.container.is_some()
            && runner_labels(container).next().is_none()
            && mounts_all_work();
        if self.is_protected(container) || may_be_runner {
            return None;
        }
        if self.named.contains(&container.name) {
            return Some("--container names it");
        }
        if self.is_this_jobs(container) {
            return None;
        }
        let is_unclaimed = view.other_owner(container).is_none();
        if is_unclaimed && self.clients_containers.contains(&container.id) {
            return Some("a leftover client runs it");
        }
        let is_ours = is_unclaimed && view.is_tied_to(container);
        match self.job.filter(|_| is_ours) {
            Some(job) if container.began() < job.start => Some("an earlier job left it"),
            Some(_) if self.this_job => Some("this job left it"),
            _ => (self.whole_host && !is_system(container)).then_some("--whole-host is set"),
        }
    }

    /// Whether it stays although nothing says that it is someone else's.
    pub(super) fn is_unexplained(&self, container: &Container, view: &View) -> bool {
        self.container(container, view).is_none()
            && view.other_owner(container).is_none()
            && !self.is_protected(container)
            && !is_system(container)
    }

    /// Whether pruning may delete it.
    pub(super) fn may_prune(&self, stored: &Stored) -> bool {
        self.prune_before.is_some_and(|start| stored.changed < start)
            && !stored.is_in_use
            && !stored.names.iter().any(|name| self.is_kept(name))
    }

    /// What no flag can remove.
    fn is_protected(&self, container: &Container) -> bool {
        // An engine makes the start of the id the host name, which is a sign where /proc has none.
        let hostname = &self.place.hostname;
        self.place.container.as_ref() == Some(&container.id)
            || hostname.len() >= 12 && container.id.starts_with(hostname)
            || self.runner_containers.contains(&container.id)
            || self.is_kept(&container.name)
            || self.is_kept(&container.config.image)
    }

    /// Whether it may be this job's own job or service container.
    fn is_this_jobs(&self, container: &Container) -> bool {
        runner_labels(container).next().is_some()
            && self.job.is_none_or(|job| container.began() >= job.start)
    }

    pub(super) fn is_kept(&self, name: &str) -> bool {
        self.keep.iter().any(|pattern| pattern.is_match(name))
    }
}

/// The labels that look like a runner's: six hexadecimal digits.
fn runner_labels(container: &Container) -> impl Iterator<Item = &String> {
    container
        .config
        .labels
        .keys()
        .filter(|key| key.len() == 6 && key.bytes().all(|byte| byte.is_ascii_hexdigit()))
}

fn is_daemon(name: &str) -> bool {
    let is_same =
        |daemon: &&str| name == *daemon || name.len() == NAME_BYTES && daemon.starts_with(name);
    DAEMONS.iter().chain(&LISTENERS).any(is_same)
}

fn is_system(container: &Container) -> bool {
    has_daemon_word(&container.name)
        || has_daemon_word(&container.config.image)
        || container.config.labels.contains_key("io.kubernetes.pod.name")
}

fn has_daemon_word(name: &str) -> bool {
    DAEMON_WORDS.iter().any(|word| name.contains(word))
}

/// Compares whole parts, so that `runner-10` is not below `runner-1`.
fn is_below(path: &Path, folder: &Path) -> bool {
    path.starts_with(folder)
        && path != folder
        && !path.components().any(|part| part == Component::ParentDir)
}

#[cfg(test)]
mod tests;

//! The kernel's OOM counters and memory limits, for cgroup v1 and v2. A missing file is unknown,
//! never zero.

use std::path::{Path, PathBuf};

use ci_guards_step::text::number;

/// cgroup v1 writes a number near 2^63 for no limit.
const NO_LIMIT: u64 = 1 << 60;

#[derive(Debug, Clone)]
pub struct Kernel {
    proc: PathBuf,
    cgroup: Option<Cgroup>,
}

#[derive(Debug, Clone)]
struct Cgroup {
    v2: bool,
    mount: PathBuf,
    folder: PathBuf,
}

/// Counters never reset, so two readings are compared.
#[derive(Debug, Clone, Copy, Default)]
pub struct Kills {
    own: Option<u64>,
    host: Option<u64>,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub enum Oom {
    /// In the guard's own cgroup.
    Killed(u64),
    /// Somewhere on the host: in a container of the command's, or in another job.
    Elsewhere,
    #[default]
    None,
    Unknown,
}

impl Kills {
    pub fn since(self, before: Self) -> Oom {
        let rise = |now: Option<u64>, before: Option<u64>| Some(now?.saturating_sub(before?));
        match (rise(self.own, before.own), rise(self.host, before.host)) {
            (Some(kills @ 1..), _) => Oom::Killed(kills),
            (_, Some(1..)) => Oom::Elsewhere,
            (None, None) => Oom::Unknown,
            _ => Oom::None,
        }
    }
}

impl Kernel {
    pub fn new(proc: &Path) -> Self {
        Self { proc: proc.to_owned(), cgroup: find_cgroup(proc) }
    }

    pub fn kills(&self) -> Kills {
        let own = self.cgroup.as_ref().and_then(|cgroup| match cgroup.v2 {
            // A cgroup without the controller is counted in the nearest one above that has it.
            true => cgroup
                .up_the_tree()
                .find_map(|folder| value(&folder.join("memory.events"), "oom_kill")),
            false => value(&cgroup.folder.join("memory.oom_control"), "oom_kill"),
        });
        Kills { own, host: value(&self.proc.join("vmstat"), "oom_kill") }
    }

    /// The lower of the cgroup's limit and the machine's memory.
    pub fn limit_bytes(&self) -> Option<u64> {
        let own = self.cgroup.as_ref().and_then(|cgroup| match cgroup.v2 {
            true => cgroup.lowest("memory.max"),
            false => value(&cgroup.folder.join("memory.stat"), "hierarchical_memory_limit"),
        });
        own.into_iter()
            .chain(self.kibibytes("meminfo", "MemTotal:"))
            .filter(|limit| *limit < NO_LIMIT)
            .min()
    }

    /// How much swap the phase may use.
    pub fn swap_limit_bytes(&self) -> Option<u64> {
        let own = self.cgroup.as_ref().and_then(|cgroup| match cgroup.v2 {
            true => cgroup.lowest("memory.swap.max"),
            false => {
                let limit = |key| {
                    value(&cgroup.folder.join("memory.stat"), key).filter(|limit| *limit < NO_LIMIT)
                };
                Some(
                    limit("hierarchical_memsw_limit")?
                        .saturating_sub(limit("hierarchical_memory_limit")?),
                )
            }
        });
        own.into_iter().chain(self.kibibytes("meminfo", "SwapTotal:")).min()
    }

    pub fn swap_of(&self, pid: u32) -> Option<u64> {
        self.kibibytes(&format!("{pid}/status"), "VmSwap:")
    }

    fn kibibytes(&self, file: &str, key: &str) -> Option<u64> {
        value(&self.proc.join(file), key)?.checked_mul(1024)
    }
}

impl Cgroup {
    fn up_the_tree(&self) -> impl Iterator<Item = &Path> {
        self.folder.ancestors().take_while(|folder| folder.starts_with(&self.mount))
    }

    /// `max`, for no limit, is no number.
    fn lowest(&self, file: &str) -> Option<u64> {
        self.up_the_tree().filter_map(|folder| number(&read(&folder.join(file))?)).min()
    }
}

fn find_cgroup(proc: &Path) -> Option<Cgroup> {
    let (membership, mounts) =
        (read(&proc.join("self/cgroup"))?, read(&proc.join("self/mountinfo"))?);
    let has_memory = |list: &str| list.split(',').any(|name| name == "memory");
    let groups = || membership.lines().filter_map(|line| line.split_once(':')?.1.split_once(':'));
    // On a host with both, the memory controller is in v1.
    let (controllers, path) = groups()
        .find(|(list, _)| has_memory(list))
        .or_else(|| groups().find(|(list, _)| list.is_empty()))?;
    let v2 = controllers.is_empty();
    // A later mount covers an earlier one.
    mounts.lines().rev().find_map(|line| {
        let (place, kind) = line.split_once(" - ")?;
        let is_wanted = match kind.split(' ').collect::<Vec<_>>()[..] {
            ["cgroup2", ..] => v2,
            ["cgroup", _, options] => !v2 && has_memory(options),
            _ => false,
        };
        let mut fields = place
            .split(' ')
            .skip(3)
            .map(|field| PathBuf::from(field.replace("\\040", " ").replace("\\134", "\\")));
        // In a container the mount starts at the container's own cgroup.
        let (root, mount) = (fields.next().filter(|_| is_wanted)?, fields.next()?);
        let Ok(below) = Path::new(path).strip_prefix(root) else { return None };
        let folder = mount.join(below);
        Some(Cgroup { v2, mount, folder })
    })
}

fn read(file: &Path) -> Option<String> {
    // A counter that cannot be read is unknown, which is never taken for zero.
    let Ok(bytes) = std::fs::read(file) else { return None };
    Some(String::from_utf8_lossy(&bytes).into_owned())
}

/// The number after `key`, in a file of such lines.
fn value(file: &Path, key: &str) -> Option<u64> {
    read(file)?.lines().find_map(|line| {
        let mut words = line.split_whitespace();
        words.next().filter(|word| *word == key).and(words.next()).and_then(number)
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    struct Host(tempfile::TempDir);

    impl Host {
        fn new(files: &[(&str, &str)]) -> Self {
            let host = Self(tempfile::tempdir().unwrap());
            host.write("meminfo", "MemTotal:  1000 kB\nSwapTotal: 8 kB\n");
            files.iter().for_each(|(name, content)| host.write(name, content));
            host
        }

        fn write(&self, name: &str, content: &str) {
            let path = self.0.path().join(name);
            std::fs::create_dir_all(path.parent().unwrap()).unwrap();
            std::fs::write(path, content.replace("ROOT", self.0.path().to_str().unwrap())).unwrap();
        }

        fn oom_after(&self, name: &str, content: &str) -> Oom {
            let kernel = Kernel::new(self.0.path());
            let before = kernel.kills();
            self.write(name, content);
            kernel.kills().since(before)
        }

        fn limits(&self) -> [Option<u64>; 2] {
            let kernel = Kernel::new(self.0.path());
            [kernel.limit_bytes(), kernel.swap_limit_bytes()]
        }
    }

    #[test]
    fn v2_counts_kills_and_not_pressure_and_has_the_lowest_limit_up_the_tree() {
        let host = Host::new(&[
            ("self/cgroup", "0::/slice/runner/step\n"),
            ("self/mountinfo", "30 1 0:26 / ROOT/cg rw shared:4 - cgroup2 cgroup2 rw\n"),
            ("cg/slice/runner/memory.events", "max 0\noom 0\noom_kill 3\n"),
            ("cg/slice/runner/memory.max", "max\n"),
            ("cg/slice/runner/memory.swap.max", "0\n"),
            ("cg/slice/memory.max", "4096\n"),
        ]);
        assert_eq!(host.limits(), [Some(4096), Some(0)]);
        assert_eq!(
            host.oom_after("cg/slice/runner/memory.events", "max 9\noom 9\noom_kill 3\n"),
            Oom::None
        );
        assert_eq!(host.oom_after("cg/slice/runner/memory.events", "oom_kill 5\n"), Oom::Killed(2));
    }

    #[test]
    fn v1_is_found_from_inside_a_container() {
        let host = Host::new(&[
            ("self/cgroup", "4:cpu,memory:/docker/ab\n0::/\n"),
            (
                "self/mountinfo",
                "1 1 0:1 / ROOT/v2 rw - cgroup2 none rw\n2 1 0:2 /docker/ab ROOT/cg ro - cgroup cgroup rw,cpu,memory\n",
            ),
            ("cg/memory.oom_control", "oom_kill_disable 0\noom_kill 0\n"),
            ("cg/memory.stat", "hierarchical_memory_limit 9223372036854771712\n"),
        ]);
        assert_eq!(host.limits(), [Some(1_024_000), Some(8192)]);
        assert_eq!(
            host.oom_after("cg/memory.oom_control", "oom_kill_disable 0\noom_kill 1\n"),
            Oom::Killed(1)
        );
    }

    #[test]
    fn the_hosts_counter_alone_is_only_a_hint() {
        assert_eq!(
            Host::new(&[("vmstat", "oom_kill 1\n")]).oom_after("vmstat", "oom_kill 2\n"),
            Oom::Elsewhere
        );
        assert_eq!(Host::new(&[]).oom_after("vmstat", "oom_kill 2\n"), Oom::Unknown);
    }
}

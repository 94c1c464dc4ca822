#![expect(clippy::disallowed_methods, reason = "the tests make their own files")]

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

#[test]
#[cfg(unix)]
fn a_limit_that_cannot_be_read_is_not_the_hosts_memory() {
    let host = Host::new(&[
        ("self/cgroup", "0::/job\n"),
        ("self/mountinfo", "30 1 0:26 / ROOT/cg rw - cgroup2 cgroup2 rw\n"),
        ("cg/job/memory.swap.max", "lots\n"),
    ]);
    std::os::unix::fs::symlink("gone", host.0.path().join("cg/job/memory.max")).unwrap();
    assert_eq!(host.limits(), [None, None]);
    let kernel = Kernel::new(host.0.path());
    assert_eq!(kernel.take_failure(), None);
    kernel.limit_bytes();
    assert_eq!(kernel.take_failure(), Some(kernel.memory_limit().unwrap_err()));

    host.write("self/mountinfo", "30 1 0:26 /");
    assert!(Kernel::new(host.0.path()).memory_limit().is_err());
    assert_eq!(host.limits(), [None, None]);
}

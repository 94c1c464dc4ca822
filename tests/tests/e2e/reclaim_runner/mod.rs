//! reclaim-runner, with real processes, Docker and Podman. The GPU driver is a stand-in.
//!
//! Every test has its own pid and mount namespaces, and a PATH without the machine's own engine.

mod containers;
mod folders;
mod gpus;
mod podman;
mod processes;
mod pruning;
mod sweep;
mod wrappers;

use std::env;
use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::process::Command;

use ci_guards_tests::gpu_host::{GpuHost, Interface};
use ci_guards_tests::{Run, Start, bin_dir, command, eventually, is_alive, read};

const GUARD: &str = "reclaim-runner";
const SECRET: &str = "s3cret-of-another-job";
const TOOLS: [&str; 14] = [
    "bash", "sh", "unshare", "mount", "grep", "sed", "sleep", "yes", "setpriv", "touch", "cat",
    "mkdir", "ln", "tee",
];

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum System {
    GitHub,
    Azure,
}

/// One of the host's runners.
pub(crate) struct Runner {
    system: System,
    name: String,
    home: PathBuf,
}

impl Runner {
    fn new(system: System, home: PathBuf) -> Self {
        let name = home.file_name().unwrap().to_str().unwrap().to_owned();
        std::fs::create_dir_all(home.join("_work/repo/repo")).unwrap();
        std::fs::write(home.join(".runner"), format!("\u{feff}{{\"agentName\": \"{name}\"}}"))
            .unwrap();
        Self { system, name, home }
    }

    fn work(&self, below: &str) -> String {
        self.home.join("_work").join(below).display().to_string()
    }

    /// As the runner computes it for its job and service containers.
    pub(crate) fn label(&self) -> String {
        let text = match self.system {
            System::GitHub => read(self.home.join(".runner")).replace('\u{feff}', ""),
            System::Azure => self.home.display().to_string(),
        };
        let mut digest = command("sh");
        digest.args(["-c", r#"printf %s "$0" | sha256sum"#, &text.to_lowercase()]).run().stdout[..6]
            .to_owned()
    }

    fn variables(&self, job: &str) -> Vec<(&'static str, String)> {
        match self.system {
            System::GitHub => vec![
                ("RUNNER_NAME", self.name.clone()),
                ("RUNNER_TEMP", self.work("_temp")),
                (
                    "RUNNER_TRACKING_ID",
                    if job.is_empty() { String::new() } else { format!("github_{job}") },
                ),
                ("GITHUB_JOB", job.to_owned()),
                ("GITHUB_WORKSPACE", self.work("repo/repo")),
                ("GITHUB_EVENT_PATH", self.work("_temp/_github_workflow/event.json")),
            ],
            System::Azure => vec![
                ("AGENT_ID", self.name.len().to_string()),
                ("AGENT_HOMEDIRECTORY", self.home.display().to_string()),
                ("AGENT_WORKFOLDER", self.work("")),
                (
                    "VSTS_PROCESS_LOOKUP_ID",
                    if job.is_empty() { String::new() } else { format!("vsts_{job}") },
                ),
            ],
        }
    }

    /// What GitHub's runner does first in a job. File times can lag by a tick of the kernel.
    pub(crate) fn begin_job(&self) {
        let (now, clock) = (std::time::SystemTime::now(), self.home.join("clock"));
        eventually("a file's time has caught up", || {
            std::fs::write(&clock, "tick").unwrap();
            clock.metadata().unwrap().modified().unwrap() > now
        });
        std::fs::create_dir_all(self.work("_temp/_github_workflow")).unwrap();
        std::fs::write(self.work("_temp/_github_workflow/event.json"), "{}").unwrap();
    }

    /// Leaves `script` running as a process of `job`, and returns its pid.
    pub(crate) fn leave(&self, job: &str, script: &str) -> String {
        let detach = r#"setsid env --default-signal bash -c "$0" </dev/null &>/dev/null & echo $!"#;
        let mut bash = command("bash");
        let run =
            bash.args(["-c", detach, script]).envs(self.variables(job)).env("TOKEN", SECRET).run();
        let pid = run.expect_exit(0).stdout.trim().to_owned();
        // Not any "wait": a process that is still starting can be waiting for the disk.
        let is_asleep = || {
            let wchan = read(format!("/proc/{pid}/wchan"));
            wchan.contains("nanosleep") || wchan == "do_wait"
        };
        eventually("the process has settled", || {
            !read(format!("/proc/{pid}/cmdline")).contains("--default-signal") && is_asleep()
        });
        pid
    }
}

pub(crate) struct Host {
    pub(crate) gpus: GpuHost,
    path: OsString,
}

impl Host {
    /// It has Docker inside `with_docker`, and no GPU until `gpus` describes one.
    pub(crate) fn new(interface: Interface) -> Self {
        let gpus = GpuHost::new(interface);
        gpus.describe("unloaded");
        let docker = env::var_os("DOCKERD_PID").map(|_| "docker");
        let tools = gpus.0.only_programs(&TOOLS.into_iter().chain(docker).collect::<Vec<_>>());
        let path = env::join_paths([gpus.0.folder("bin"), tools]).unwrap();
        Self { gpus, path }
    }

    pub(crate) fn path(&self, name: &str) -> PathBuf {
        self.gpus.0.path(name)
    }

    pub(crate) fn runner(&self, system: System, name: &str) -> Runner {
        Runner::new(system, self.path(name))
    }

    /// `program` as a step of the runner's job `now`.
    pub(crate) fn step(&self, runner: &Runner, program: impl AsRef<Path>) -> Command {
        let mut step = self.gpus.guard(program.as_ref().to_str().unwrap());
        step.env("PATH", &self.path).env("GUARD", bin_dir().join(GUARD));
        step.envs(runner.variables("now")).envs(docker_host());
        step
    }

    fn guard(&self, runner: &Runner, words: &str) -> Command {
        let mut guard = self.step(runner, GUARD);
        guard.args(shlex::split(words).unwrap()).arg("--json");
        guard
    }

    fn run(&self, runner: &Runner, words: &str) -> Run {
        let run = self.guard(runner, words).run();
        run.expect_no_text(SECRET);
        run
    }

    /// Runs `script` below a new worker process, whose start is the job's.
    fn job(&self, runner: &Runner, script: &str) -> Run {
        let name =
            if runner.system == System::GitHub { "bin/Runner.Worker" } else { "bin/Agent.Worker" };
        command("install")
            .args(["-D", "/bin/bash"])
            .arg(runner.home.join(name))
            .run()
            .expect_exit(0);
        self.step(runner, runner.home.join(name)).args(["-ec", &format!("{script}\nexit")]).run()
    }

    /// Runs a script of the test's own, in the host's folder.
    #[track_caller]
    pub(crate) fn sh(&self, script: &str) -> String {
        let mut bash = command("bash");
        let run =
            bash.args(["-ec", script]).envs(docker_host()).current_dir(self.gpus.0.root()).run();
        run.expect_exit(0).stdout.trim().to_owned()
    }

    /// The names of all containers, in order.
    fn containers(&self) -> String {
        self.sh("set -o pipefail; docker ps -a --format '{{.Names}}' | sort | xargs")
    }
}

fn docker_host() -> Option<(&'static str, OsString)> {
    env::var_os("DOCKERD_PID").and(Some(("DOCKER_HOST", env::var_os("DOCKER_HOST")?)))
}

fn alive<const N: usize>(pids: [&String; N]) -> [bool; N] {
    pids.map(|pid| is_alive(pid))
}

/// The names in a list of the result, in order.
fn names(run: &Run, field: &str) -> String {
    let result = run.json();
    let mut names: Vec<_> = result[field]
        .as_array()
        .unwrap()
        .iter()
        .map(|item| item["name"].as_str().unwrap())
        .collect();
    names.sort_unstable();
    names.join(" ")
}

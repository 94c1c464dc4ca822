//! The scenes in which the manual's commands print what its pages show.

use std::process::Command;
use std::time::{Duration, SystemTime};

use ci_guards_tests::arm::{self, Arm};
use ci_guards_tests::cluster::with_cluster;
use ci_guards_tests::devops::{self, DevOps};
use ci_guards_tests::git::in_repository;
use ci_guards_tests::gpu_host::{GpuHost, Interface};
use ci_guards_tests::sshd::Hosts;
use ci_guards_tests::{Sandbox, Start, command, isolated, read, repo, with_docker};
use serde_json::json;

use super::transcript::Scene;
use super::{blocks, fenced, pages};
use crate::reclaim_runner::{Host, System};

/// Makes a test of each scene and its pages, and lists the pages in `PLAYED`.
macro_rules! play {
    ($($scene:ident: $($page:literal),+;)+) => {
        const PLAYED: &[&str] = &[$($($page),+),+];
        mod output_is_true_in {
            $(#[test] fn $scene() { super::$scene([$($page),+]) })+
        }
    };
}

play! {
    a_test_suite: "run-phase.md", "run-phase-settings.md";
    two_shards: "run-phase-shards.md";
    four_gpus: "run-phase-parallel.md";
    a_branch: "gate-tier.md", "troubleshooting.md";
    careless_workflows: "pin-check.md";
    a_cluster: "dispatch-slurm.md", "dispatch-slurm-sbatch.md", "dispatch-slurm-login.md",
        "reclaim-slurm-jobs.md", "results.md";
    remote_hosts: "wait-ssh.md", "inspect-jobs.md";
    a_runner_with_leftovers: "reclaim-runner.md";
    a_slower_benchmark: "check-metrics.md";
    a_gated_build: "approve-gate.md";
    a_full_quota: "reclaim-gpu-quota.md";
}

#[test]
fn no_output_in_the_manual_is_without_a_scene() {
    for page in pages() {
        let name = page.strip_prefix(repo()).unwrap().to_str().unwrap();
        for (language, block) in fenced(&page) {
            let is_known = match language.as_str() {
                "console" => PLAYED.iter().any(|played| name == format!("docs/{played}")),
                // Diagrams, and the generated usage lines.
                "text" => name == "ARCHITECTURE.md" || name.starts_with("docs/reference/"),
                other => ["sh", "yaml", "json", "rust", "toml"].contains(&other),
            };
            assert!(is_known, "{name}: output needs a `console` block and a scene:\n{block}");
        }
    }
}

#[test]
fn the_picture_shows_what_the_guard_prints() {
    isolated(|| {
        let picture = read(repo().join("docs/demo.svg")).replace("\n</tspan>", "");
        let text: String =
            picture.split('<').filter_map(|tag| Some(tag.split_once('>')?.1)).collect();
        let (_, run) = text.rsplit_once("$ ").unwrap();
        let (line, shown) = run.split_once("[exit 4]").unwrap().0.split_once('\n').unwrap();

        let sandbox = Sandbox::default();
        let error = "slurm_load_jobs error: Unable to contact slurm controller (connect failure)";
        sandbox.script("bin/squeue", &format!("echo '{error}' >&2; exit 1"));
        let scene = Scene::new(|| {
            let mut bash = command("bash");
            bash.env("PATH", sandbox.path_variable());
            bash
        });
        // The picture wraps long lines.
        let words = |text: &str| scene.masked(text.replace('\n', " ").trim());
        let printed = scene.output_of(line);
        assert_eq!(
            words(&shown.replace("&gt;", ">")),
            words(&printed),
            "run scripts/demo --picture"
        );
    });
}

const MODEL_TESTS: &str = r#"import pytest
def test_forward(): pass
def test_backward(): pass
@pytest.mark.skip(reason="needs two GPUs")
def test_sharded(): pass
"#;
const ONE_TEST: &str = "def test_it(): pass\n";
/// The plugins that other tests use would double pytest's start-up time.
const NO_PLUGINS: [(&str, &str); 1] = [("PYTEST_DISABLE_PLUGIN_AUTOLOAD", "1")];

fn bash_in(sandbox: &Sandbox) -> Command {
    let mut bash = command("bash");
    bash.current_dir(sandbox.root()).envs(NO_PLUGINS);
    bash
}

fn bash_on(host: &GpuHost) -> Command {
    let mut bash = host.guard("/bin/bash");
    bash.envs(NO_PLUGINS);
    bash
}

/// The first block in this language on the page, for a file that the page shows before it is used.
fn file_on(page: &str, language: &str) -> String {
    blocks(language).into_iter().find(|(path, _)| path.ends_with(format!("docs/{page}"))).unwrap().1
}

fn minutes_ago(minutes: u64) -> String {
    let then = SystemTime::now() - Duration::from_secs(minutes * 60);
    humantime::format_rfc3339_seconds(then).to_string()
}

fn a_test_suite([guide, settings]: [&str; 2]) {
    let project = Sandbox::default();
    let scene = Scene::new(|| bash_in(&project));
    project.write("tests/test_model.py", MODEL_TESTS);
    scene.play(guide);
    project.write("tests/test_model.py", ONE_TEST);
    project.write("tests/test_data.py", ONE_TEST);
    project.write(".ci-guards.yml", file_on(settings, "yaml"));
    scene.play(settings);
}

/// The merge that the page shows is that of the page's own commands.
fn two_shards([page]: [&str; 1]) {
    isolated(|| {
        let host = GpuHost::new(Interface::NvidiaSmi);
        host.describe("works\n0 -1\n0 -1");
        host.0.write("tests/test_model.py", ONE_TEST);
        host.0.write("tests/test_data.py", ONE_TEST);
        let scene = Scene::new(|| bash_on(&host)).in_any_order();
        scene.output_of(&file_on(page, "sh"));
        scene.play(page);
    });
}

fn four_gpus([page]: [&str; 1]) {
    isolated(|| {
        let host = GpuHost::new(Interface::NvidiaSmi);
        host.describe("works\n0 -1\n0 -1\n0 -1\n0 -1");
        for name in ["attention", "conv", "data", "optim"] {
            let body = if name == "conv" { "os.kill(os.getpid(), 11)" } else { "time.sleep(2)" };
            let head = "import os, time, pytest\npytestmark = pytest.mark.gpu";
            let tests = format!("{head}\ndef test_forward(): {body}\ndef test_backward(): pass");
            host.0.write(&format!("tests/test_{name}.py"), tests);
        }
        host.0.write("pytest.ini", "[pytest]\nmarkers = gpu");
        Scene::new(|| bash_on(&host)).in_any_order().masking("/slot . ran /d").play(page);
    });
}

fn a_branch(pages: [&str; 2]) {
    let project = Sandbox::default();
    project.write(".ci-guards.yml", file_on(pages[0], "yaml"));
    in_repository(
        project.root(),
        "git init -qb main; change README.md docs/index.rst src/model.py tests/test_model.py
         git checkout -qb topic; change tests/test_model.py",
    );
    pages.into_iter().for_each(|page| Scene::new(|| bash_in(&project)).play(page));
}

fn careless_workflows([guide]: [&str; 1]) {
    let project = Sandbox::default();
    let scene = Scene::new(|| bash_in(&project));
    let unpinned = "name: CI\non: pull_request\njobs:\n  test:\n    runs-on: gpu\n    steps:\n      - uses: actions/checkout@v4\n";
    project.write(".github/workflows/ci.yml", unpinned);
    scene.play(guide);
}

fn a_cluster([guide, sbatch, login, reclaim, results]: [&str; 5]) {
    with_cluster("", |cluster| {
        let (project, hosts) = (Sandbox::default(), Hosts::default());
        project.write("tests/test_model.py", ONE_TEST);
        project.write("job.sh", file_on(sbatch, "sh"));
        let bash = || {
            let mut bash = cluster.command("bash");
            bash.current_dir(project.root()).envs(NO_PLUGINS).env("CI_GUARDS_SSH_KEY", hosts.key());
            bash
        };
        let scene = || Scene::new(bash).masking(r"s/\bn[1-4]\b/NODE/g; /^job [0-9]+ is queued/d");
        scene().play(guide);
        scene().play(sbatch);

        // Bash reads this file when sshd starts it.
        let profile = r#"declare -p PATH SLURM_CONF PYTEST_DISABLE_PLUGIN_AUTOLOAD >"$0""#;
        bash().args(["-c", profile]).arg(hosts.path(".bashrc")).run().expect_exit(0);
        let config = with_aliases(hosts.start(2201));
        scene().with_flags("dispatch-slurm", &[&config]).play(login);

        for name in ["ci-unit-123", "ci-e2e-123", "ci-unit-124"] {
            cluster.start_job(name);
        }
        scene().play(reclaim);
        scene().play(results);
    });
}

/// Gives the first sshd the names that the manual uses, and returns the flag for those settings.
fn with_aliases(hosts: &Hosts) -> String {
    hosts.shell("sed -i 's/alias\\*/login1 vm1 vm2/' config");
    format!("--ssh-config={}", hosts.path("config").display())
}

fn remote_hosts([wait, inspect]: [&str; 2]) {
    isolated(|| {
        let hosts = Hosts::default();
        let config = with_aliases(hosts.start(2201));
        let traceback = "Traceback (most recent call last):\n  File \"train.py\", line 2, in <module>\nKeyError: 'learning_rate'\n";
        hosts.sandbox.write("jobs/train-41/result.json", r#"{"success": true}"#);
        hosts.sandbox.write("jobs/train-42/train.err", traceback);
        hosts.shell("cd jobs; touch -d '-2 hours' train-41{/*,}; touch -d '-5 min' train-42{/*,}");
        let scene = |guard| {
            let bash = || {
                let mut bash = bash_in(&hosts.sandbox);
                bash.env("CI_GUARDS_SSH_KEY", hosts.key());
                bash
            };
            Scene::new(bash).with_flags(guard, &[&config])
        };
        scene("wait-ssh").masking(r"s/\bvm[12]\b/HOST/").play(wait);
        scene("inspect-jobs").play(inspect);
    });
}

fn a_runner_with_leftovers([page]: [&str; 1]) {
    with_docker(|| {
        let host = Host::new(Interface::NvidiaSmi);
        let runner = host.runner(System::GitHub, "gpu-1");
        host.sh("ln -s /bin/sleep vllm");
        let pid = runner.leave("e2e", &format!("exec '{}' 600", host.path("vllm").display()));
        host.gpus.describe(&format!("works\n6000 -1 good {pid}\n0 -1"));
        let label = runner.label();
        host.sh(&format!("docker create --network none --name redis --label {label} bb sleep 600"));
        runner.begin_job();
        let data = host.sh("docker info --format '{{.DockerRootDir}}'");
        Scene::new(|| host.step(&runner, "/bin/bash"))
            .showing(host.path("gpu-1").display(), "/opt/runner")
            .showing(data, "/var/lib/docker")
            .masking("s/ and [0-9]+ inodes//; s/pid [0-9]+/pid N/")
            .play(page);
    });
}

fn a_slower_benchmark([page]: [&str; 1]) {
    let project = Sandbox::default();
    for (name, run) in [("bench.json", "slow"), ("ci/bench-main.json", "main")] {
        project.write(name, read(repo().join(format!("tests/fixtures/metrics/pytest-{run}.json"))));
    }
    let steps = (1..=500)
        .map(|step| format!("step {step} loss: {:.3}\n", 1.9 + 100.0 / f64::from(step + 50)));
    project.write("train.log", steps.collect::<String>());
    Scene::new(|| bash_in(&project)).play(page);
}

fn a_gated_build([page]: [&str; 1]) {
    isolated(|| {
        let (service, folder) = (DevOps::start(), Sandbox::default());
        service.gated(512).world().approvals[0]["createdOn"] = json!(minutes_ago(12));
        let project = service.org() + devops::PROJECT;
        let bash = || {
            let mut bash = bash_in(&folder);
            bash.env("AZURE_DEVOPS_EXT_PAT", devops::TOKEN).env("REVIEWED_COMMIT", devops::HEAD);
            bash
        };
        Scene::new(bash)
            .with_flags("approve-gate", &["--org", &service.org(), "--project", devops::PROJECT])
            .showing(
                project.replace(' ', "%20").replace('é', "%C3%A9"),
                "https://dev.azure.com/ORG/GPU",
            )
            .showing(devops::HEAD, "3f9c2d7e8b1a4c6059d2e7f10b8a3c4d5e6f7a81")
            .play(page);
    });
}

fn a_full_quota([page]: [&str; 1]) {
    isolated(|| {
        let machine = |name, minutes| {
            let mut machine = arm::machine(name, 2020);
            machine["properties"]["timeCreated"] = json!(minutes_ago(minutes));
            machine["properties"]["hardwareProfile"]["vmSize"] = json!(arm::SIZE);
            machine["properties"]["storageProfile"]["dataDisks"] = json!([]);
            machine["tags"] = json!({});
            machine
        };
        let azure = Arm::full_of(&[machine("test-480", 600), machine("test-511", 20)]);
        let (runner, (_server, create)) = (Sandbox::default(), azure.create_script());
        // It prints the error as `az` does, without the link at its end.
        let as_az = r#"sed -E 's/.*"code":"(\w+)","message":"(.*) Submit.*/ERROR: (\1) \2\n/'"#;
        let script = format!(r#"reply=$({create}) || {{ printf %s "$reply" | {as_az}; exit 1; }}"#);
        runner.script("create-vm.sh", &format!("{script}\necho created test-512"));
        let bash = || {
            let mut bash = bash_in(&runner);
            bash.env("AZURE_ACCESS_TOKEN", arm::TOKEN).env("SUBSCRIPTION", arm::SUBSCRIPTION);
            bash.env("TMPDIR", runner.root());
            bash
        };
        Scene::new(bash)
            .with_flags(
                "reclaim-gpu-quota",
                &["--endpoint", &azure.server.url, "--pause=0", "--interval=0.02"],
            )
            .play(page);
    });
}

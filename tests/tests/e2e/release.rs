//! The static binaries and the packages in `dist/`. `scripts/release test` runs these.

#![cfg(feature = "release")]

use std::path::PathBuf;

use ci_guards_tests::act::export;
use ci_guards_tests::azure::{Log, Task, asset, extension_of, held_by, task_name};
use ci_guards_tests::cluster::with_cluster;
use ci_guards_tests::devops::DevOps;
use ci_guards_tests::server::FileServer;
use ci_guards_tests::tls::Authority;
use ci_guards_tests::{Sandbox, Start, command, github, guards, isolated, repo};

const VERSION: &str = env!("CARGO_PKG_VERSION");

fn dist(file: &str) -> PathBuf {
    let path = repo().join("dist").join(file);
    assert!(path.exists(), "{} is missing: run scripts/release", path.display());
    path
}

fn binary(guard: &str) -> PathBuf {
    dist(&asset(guard))
}

fn packed_task(guard: &str) -> Task {
    let suffix = if cfg!(target_arch = "aarch64") { "Arm64" } else { "" };
    Task::from_extension(&dist(&extension_of(guard)), &(task_name(guard) + suffix))
}

#[test]
fn binaries_are_static_stripped_and_run_in_an_empty_chroot() {
    isolated(|| {
        for guard in &guards() {
            let elf = command("readelf").args(["-W", "-l", "-S", "-d"]).arg(binary(guard)).run();
            elf.expect_text(".text")
                .expect_no_text("INTERP")
                .expect_no_text("NEEDED")
                .expect_no_text(".symtab");
            let root = Sandbox::default();
            std::fs::copy(binary(guard), root.path("guard")).unwrap();
            let run = command("chroot").arg(root.root()).args(["/guard", "--version"]).run();
            assert_eq!(run.expect_exit(0).stdout, format!("{guard} {VERSION}\n"));
        }
    });
}

#[test]
fn each_binary_is_within_8_mb() {
    for guard in guards() {
        let size = binary(&guard).metadata().unwrap().len();
        assert!(size <= 8_000_000, "{guard} has {size} bytes");
    }
}

#[test]
fn the_extensions_hold_every_guard_and_have_room_for_one_more() {
    for guard in guards() {
        let task = packed_task(&guard);
        let run = task.apply(&mut command("node"), &[("emptyOk", "perhaps")]).run();
        assert_eq!(Log::of(run.expect_exit(2)).outputs["state"], "usage");
        for held in held_by(&guard) {
            command("cmp")
                .arg(binary(&held))
                .arg(task.folder.join(asset(&held)))
                .run()
                .expect_exit(0);
        }
    }
    let [first, second] =
        ["run-phase", "check-metrics"].map(|it| dist(&extension_of(it)).metadata().unwrap().len());
    assert!(first < 19_000_000, "the first extension has {first} bytes");
    let grown = second + (first + second) / guards().len() as u64;
    assert!(grown < 19_000_000, "a further task would take {second} bytes past 19 MB");
}

#[test]
fn the_static_binary_takes_a_private_ca_and_no_other() {
    let (authority, other) = (Authority::default(), Authority::default());
    let devops = DevOps::start_with(Some(&authority));
    devops.gated(7);
    let list = || devops.client(command(binary("approve-gate")), &["list"]);
    list().run().expect_exit(4).expect_text("certificate is not trusted");
    list().arg("--ca-file").arg(other.certificate()).run().expect_exit(4);
    assert!(devops.server.requests().is_empty());
    list().arg("--ca-file").arg(authority.certificate()).run().expect_result(0, "pending");
    for variable in ["AGENT_CAINFO", "NODE_EXTRA_CA_CERTS", "SSL_CERT_FILE"] {
        list().env(variable, authority.certificate()).run().expect_result(0, "pending");
    }
}

#[test]
fn a_release_commit_installs_the_release_binary() {
    with_cluster("", |cluster| {
        let action = export(&cluster.sandbox);
        std::fs::copy(dist("SHA256SUMS"), action.join("SHA256SUMS")).unwrap();
        let served = cluster.sandbox.folder("served");
        std::os::unix::fs::symlink(dist(""), served.join(format!("v{VERSION}"))).unwrap();
        let (server, step) = (FileServer::start(served), github::Step::default());

        cluster.submit("ci-a-1", &["--hold"]);
        let mut install = cluster.command(action.join("scripts/install"));
        install.args(["--exec", "reclaim-slurm-jobs"]).env("CI_GUARDS_MIRROR", &server.url);
        install.envs([("CI_GUARDS_INPUT_PREFIX", "ci-"), ("CI_GUARDS_INPUT_SUFFIX", "-1")]);
        step.apply(&mut install).run().expect_exit(0);
        assert_eq!((step.outputs()["state"].as_str(), cluster.queue()), ("ok", vec![]));
    });
}

#[test]
fn the_task_runs_from_the_packed_extension() {
    with_cluster("", |cluster| {
        let task = packed_task("reclaim-slurm-jobs");
        cluster.submit("ci-a-1", &["--hold"]);
        let run =
            task.apply(&mut cluster.command("node"), &[("prefix", "ci-"), ("suffix", "-1")]).run();
        assert_eq!(Log::of(run.expect_exit(0)).outputs["state"], "ok");
        assert_eq!(cluster.queue(), [0; 0]);
    });
}

//! What `scripts/release` left in `dist/`. `scripts/test` runs these once that is built.

use std::path::PathBuf;

use ci_guards_tests::act::export;
use ci_guards_tests::azure::{Log, Task};
use ci_guards_tests::cluster::with_cluster;
use ci_guards_tests::devops::DevOps;
use ci_guards_tests::server::FileServer;
use ci_guards_tests::tls::Authority;
use ci_guards_tests::{Sandbox, Start, command, github, guards, isolated, read, repo};

const VERSION: &str = env!("CARGO_PKG_VERSION");

fn dist(file: &str) -> PathBuf {
    let path = repo().join("dist").join(file);
    assert!(path.exists(), "{} is missing: run scripts/release", path.display());
    path
}

fn binary(guard: &str) -> PathBuf {
    dist(&format!("{guard}-{}-linux", std::env::consts::ARCH))
}

#[test]
fn binaries_are_static_stripped_and_run_in_an_empty_chroot() {
    isolated(|| {
        let sums = read(dist("SHA256SUMS"));
        let built: Vec<_> = guards().into_iter().filter(|guard| sums.contains(guard)).collect();
        assert!(!built.is_empty());
        for guard in &built {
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
fn reclaim_is_at_most_2_5_mb() {
    assert!(binary("reclaim-slurm-jobs").metadata().unwrap().len() <= 2_500_000);
}

#[test]
fn approve_gate_is_at_most_6_mb() {
    assert!(binary("approve-gate").metadata().unwrap().len() <= 6_000_000);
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
        let (sandbox, vsix) = (Sandbox::default(), dist(&format!("ci-guards-{VERSION}.vsix")));
        assert!(
            vsix.metadata().unwrap().len() < 19_000_000,
            "tfx has failed to publish above 19 MB"
        );
        command("unzip").arg(vsix).current_dir(sandbox.root()).run().expect_exit(0);
        let task = Task { folder: sandbox.path("ReclaimSlurmJobs"), sandbox };

        cluster.submit("ci-a-1", &["--hold"]);
        let run =
            task.apply(&mut cluster.command("node"), &[("prefix", "ci-"), ("suffix", "-1")]).run();
        assert_eq!(Log::of(run.expect_exit(0)).outputs["state"], "ok");
        assert_eq!(cluster.queue(), [0; 0]);
    });
}

#[test]
fn the_archive_unpacks_over_a_prefix_with_working_completions() {
    let prefix = Sandbox::default();
    let archive = dist(&format!("ci-guards-{VERSION}-{}-linux.tar.gz", std::env::consts::ARCH));
    command("tar").arg("xf").arg(archive).current_dir(prefix.root()).run().expect_exit(0);
    command(prefix.path("ci-guards/bin/approve-gate")).arg("--version").run().expect_exit(0);
    assert!(read(prefix.path("ci-guards/share/doc/ci-guards/NOTICES")).contains("rustls "));

    let complete = r#"source ci-guards/share/bash-completion/completions/approve-gate
        read -r _ _ function _ <<<"$(complete -p approve-gate | sed 's/-o [a-z]* //g')"
        COMP_WORDS=(approve-gate "$@") COMP_CWORD=$#
        "$function" approve-gate "${COMP_WORDS[-1]}" "${COMP_WORDS[-2]}"
        echo "${COMPREPLY[@]}""#;
    for (words, offered) in [
        ("tr", "triage"),
        ("approve --comm", "--commit --comment"),
        ("list --comm", ""),
        ("list --ci az", "azure"),
    ] {
        let run = command("bash")
            .args(["-c", complete, "-"])
            .args(words.split(' '))
            .current_dir(prefix.root())
            .run();
        assert_eq!(run.expect_exit(0).stdout.trim(), offered);
    }
}

//! `scripts/release pack` and `tag` in a fork, with small files in place of the binaries.

use std::collections::BTreeSet;
use std::path::Path;

use ci_guards_tests::git::in_repository;
use ci_guards_tests::{Sandbox, Start, cargo_variables, command, guards, read, repo};
use serde_json::Value;

const VERSION: &str = env!("CARGO_PKG_VERSION");

fn release(fork: &Path, word: &str) -> std::process::Command {
    let mut release = command(fork.join("scripts/release"));
    release.arg(word).envs(cargo_variables());
    release
}

fn task(fork: &Path, extension: &str, name: &str) -> Value {
    let json = in_repository(
        fork,
        &format!("unzip -p dist/ci-guards-{VERSION}{extension}.vsix {name}/task.json"),
    );
    serde_json::from_str(&json).unwrap()
}

#[test]
fn a_fork_releases_under_its_own_name_by_changing_one_setting() {
    let sandbox = Sandbox::default();
    let sources = "Cargo.toml Cargo.lock README.md LICENSE-MIT LICENSE-APACHE package-lock.json .gitignore \
                   completions scripts src tasks tests/Cargo.toml tests/src";
    let fork = sandbox.copy_from_repo("fork", &sources.split(' ').collect::<Vec<_>>());
    for tools in [".tools", "node_modules"] {
        std::os::unix::fs::symlink(repo().join(tools), fork.join(tools)).unwrap();
    }
    for (guard, architecture) in
        guards().iter().flat_map(|guard| [(guard, "x86_64"), (guard, "aarch64")])
    {
        sandbox.write(
            &format!("fork/dist/{guard}-{architecture}-linux"),
            format!("{guard} {architecture}"),
        );
    }
    in_repository(
        &fork,
        "sed -i s,com/org/,com/lab/, Cargo.toml; git init -qb main; git add -A; git commit -qm fork",
    );

    release(&fork, "pack").run().expect_exit(0);
    let sums = read(fork.join("dist/SHA256SUMS"));
    release(&fork, "pack").env("TZ", "Asia/Tokyo").run().expect_exit(0);
    assert_eq!(read(fork.join("dist/SHA256SUMS")), sums);

    let committed: Value =
        serde_json::from_str(&read(repo().join("tasks/RunPhase/task.json"))).unwrap();
    let (intel, arm) = (task(&fork, "", "RunPhase"), task(&fork, "-aarch64", "RunPhaseArm64"));
    assert_eq!([&intel["name"], &arm["name"]], ["RunPhase", "RunPhaseArm64"]);
    assert_eq!(
        BTreeSet::from([&committed, &intel, &arm].map(|task| task["id"].to_string())).len(),
        3
    );
    assert!(intel["helpUrl"].as_str().unwrap().contains("/lab/ci-guards/"));
    let manifest = in_repository(&fork, "unzip -p dist/*-aarch64.vsix extension.vsixmanifest");
    assert!(
        manifest.contains(r#"Publisher="lab""#) && manifest.contains(r#"Id="ci-guards-arm64""#),
        "{manifest}"
    );
    let carried =
        in_repository(&fork, "unzip -p dist/*-aarch64.vsix 'DispatchSlurmArm64/run-phase-*'");
    assert_eq!(carried, "run-phase aarch64");

    let refused = release(&fork, "tag").env("GITHUB_REPOSITORY", "other/ci-guards").run();
    refused.expect_exit(1).expect_text("Set `repository`");
    let tagged = release(&fork, "tag").env("GITHUB_REPOSITORY", "lab/ci-guards").run();
    assert_eq!(tagged.expect_exit(0).stdout, format!("v{VERSION}\n"));
    let added = in_repository(
        &fork,
        &format!("git status --short; git diff --name-status main v{VERSION}"),
    );
    assert_eq!(added, "A\tSHA256SUMS");
    assert_eq!(in_repository(&fork, &format!("git show v{VERSION}:SHA256SUMS")), sums.trim());
    release(&fork, "tag").run().expect_exit(1).expect_text("already released");

    // A copy that has published the committed ids keeps them.
    in_repository(
        &fork,
        r#"printf '[workspace.metadata.ci-guards]\ntask-ids = "as-committed"\n' >>Cargo.toml"#,
    );
    release(&fork, "pack").run().expect_exit(0);
    assert_eq!(task(&fork, "", "RunPhase")["id"], committed["id"]);
}

//! `scripts/release pack`, `wheel` and `tag` in a fork, with small scripts in place of the binaries.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use ci_guards_tests::azure::{Task, asset, extension_of, held_by, task_name};
use ci_guards_tests::git::in_repository;
use ci_guards_tests::{
    Sandbox, Start, bin_dir, cargo_variables, command, github, guards, read, repo,
};
use serde_json::{Value, json};

const VERSION: &str = env!("CARGO_PKG_VERSION");

fn release(fork: &Path, word: &str) -> std::process::Command {
    let mut release = command(fork.join("scripts/release"));
    // With the settings and the folder of this test's own build, xtask has nothing to compile.
    let settings = std::env::vars().filter(|(name, _)| {
        (name.starts_with("CARGO_") || name.starts_with("RUST"))
            && !["CARGO_PKG_", "CARGO_MANIFEST_"].iter().any(|own| name.starts_with(own))
    });
    release.env("CARGO_TARGET_DIR", std::env::current_exe().unwrap().ancestors().nth(3).unwrap());
    release.arg(word).envs(cargo_variables()).envs(settings);
    release
}

fn task(fork: &Path, extension: &str, name: &str) -> Value {
    let json = in_repository(
        fork,
        &format!("unzip -p dist/ci-guards-{VERSION}{extension}.vsix {name}/task.json"),
    );
    serde_json::from_str(&json).unwrap()
}

fn committed_task(name: &str) -> Value {
    serde_json::from_str(&read(repo().join(format!("tasks/{name}/task.json")))).unwrap()
}

/// A copy of this repository that belongs to `lab`, with binaries in `dist/`.
fn fork(sandbox: &Sandbox, architectures: &[&str]) -> PathBuf {
    let sources = "Cargo.toml Cargo.lock README.md LICENSE-MIT LICENSE-APACHE package-lock.json .gitignore \
                   scripts src tasks templates tests/Cargo.toml tests/src";
    let fork = sandbox.copy_from_repo("fork", &sources.split(' ').collect::<Vec<_>>());
    let (root, manifest) = (repo(), repo().join("Cargo.toml"));
    let xtask =
        json!(["run", "-q", "--manifest-path", manifest, "--bin=xtask", "--", "--root", root]);
    sandbox.write("fork/.cargo/config.toml", format!("alias.xtask = {xtask}"));
    for tools in [".tools", "node_modules"] {
        std::os::unix::fs::symlink(repo().join(tools), fork.join(tools)).unwrap();
    }
    for architecture in architectures {
        for guard in guards() {
            let script = format!("#!/bin/sh\necho {guard} for {architecture}\n");
            sandbox.write(&format!("fork/dist/{guard}-{architecture}-linux"), script);
        }
    }
    in_repository(
        &fork,
        "sed -i s,com/org/,com/lab/, Cargo.toml; git init -qb main; git add -A; git commit -qm fork",
    );
    fork
}

#[test]
fn a_fork_releases_under_its_own_name_by_changing_one_setting() {
    let sandbox = Sandbox::default();
    let fork = fork(&sandbox, &["x86_64", "aarch64"]);
    release(&fork, "pack").run().expect_exit(0);
    let sums = read(fork.join("dist/SHA256SUMS"));
    release(&fork, "pack").env("TZ", "Asia/Tokyo").run().expect_exit(0);
    assert_eq!(read(fork.join("dist/SHA256SUMS")), sums);

    let committed = committed_task("RunPhase");
    let (intel, arm) = (task(&fork, "", "RunPhase"), task(&fork, "-aarch64", "RunPhaseArm64"));
    assert_eq!([&intel["name"], &arm["name"]], ["RunPhase", "RunPhaseArm64"]);
    assert_eq!(
        BTreeSet::from([&committed, &intel, &arm].map(|task| task["id"].to_string())).len(),
        3
    );
    assert!(intel["helpUrl"].as_str().unwrap().contains("/lab/ci-guards/"));
    let manifest =
        in_repository(&fork, "unzip -p dist/ci-guards-[0-9]*-aarch64.vsix extension.vsixmanifest");
    assert!(
        manifest.contains(r#"Publisher="lab""#) && manifest.contains(r#"Id="ci-guards-arm64""#),
        "{manifest}"
    );
    let overview = in_repository(&fork, "unzip -p dist/ci-guards-[0-9]*-aarch64.vsix overview.md");
    assert!(
        overview.contains("task: RunPhaseArm64@1") && !overview.contains("/org/"),
        "{overview}"
    );
    in_repository(
        &fork,
        "unzip -l dist/ci-guards-[0-9]*-aarch64.vsix icon.png RunPhaseArm64/binaries-aarch64-linux.br",
    );
    let extras = in_repository(&fork, "unzip -p dist/*extras*-aarch64.vsix extension.vsixmanifest");
    assert!(extras.contains(r#"Id="ci-guards-extras-arm64""#), "{extras}");
    assert!(
        !extras.contains("RunPhase") && !manifest.contains("CheckMetrics"),
        "{manifest}{extras}"
    );
    assert!(manifest.contains("<Icon>icon.png</Icon>"), "{manifest}");

    let refused = release(&fork, "tag").env("GITHUB_REPOSITORY", "other/ci-guards").run();
    refused.expect_exit(1).expect_text("Set `repository`");
    let tagged = release(&fork, "tag").env("GITHUB_REPOSITORY", "lab/ci-guards").run();
    assert_eq!(tagged.expect_exit(0).stdout, format!("v{VERSION}\n"));
    let added = in_repository(
        &fork,
        &format!("git status --short; git diff --name-status main v{VERSION}"),
    );
    let components = in_repository(&fork, "printf 'M\\t%s\\n' templates/* | LC_ALL=C sort");
    assert_eq!(added, format!("A\tSHA256SUMS\n{components}"));
    assert_eq!(in_repository(&fork, &format!("git show v{VERSION}:SHA256SUMS")), sums.trim());
    release(&fork, "tag").run().expect_exit(1).expect_text("already released");
    expect_pinned_components(&fork);
}

/// Runs a component's script as a runner without bash does.
fn run_component(fork: &Path, commit: &str, name: &str, job: &Sandbox) -> std::process::Command {
    let text = in_repository(fork, &format!("git show {commit}:templates/{name}.yml"));
    let jobs: Value = serde_saphyr::from_str(text.split_once("\n---\n").unwrap().1).unwrap();
    let lines = ["before_script", "script"].map(|key| jobs["$[[ inputs.as ]]"][key].as_array());
    let lines: Vec<_> = lines.into_iter().flatten().flatten().flat_map(Value::as_str).collect();
    let script = lines.join("\n");
    assert!(!script.contains("$[["), "an input of {name} would be read as shell");
    let mut shell = command("sh");
    shell.args(["-ec", &script]).current_dir(job.root()).env("CI_PROJECT_DIR", job.root());
    shell.env("CI_GUARDS_MIRROR", "file:///proc/self/cwd");
    shell
}

fn expect_pinned_components(fork: &Path) {
    let (tag, job) = (format!("v{VERSION}"), Sandbox::default());
    let run = |commit: &str, name: &str| run_component(fork, commit, name, &job);
    run(&tag, "wait-ssh").run().expect_exit(4).expect_text("could not download");
    std::os::unix::fs::symlink(fork.join("dist"), job.path(&tag)).unwrap();
    run("main", "wait-ssh").run().expect_exit(4).expect_text("this commit is not a release");
    let folder = job.script("bin/wait-ssh", "echo our own").parent().unwrap().to_owned();
    let own = |name| run("main", name).env("CI_GUARDS_BIN_DIR", &folder).run();
    own("wait-ssh").expect_exit(0).expect_text("our own");
    own("pin-check").expect_exit(4).expect_text("pin-check is not an executable file");

    let installed = |guard: &str| job.path(&format!(".ci-guards/bin/{guard}"));
    run(&tag, "dispatch-slurm").run().expect_exit(0).expect_text("dispatch-slurm for ");
    assert!(installed("run-phase").exists() && !installed("wait-ssh").exists());
    run(&tag, "install").env("CI_GUARDS_WANTED", "a; b").run().expect_exit(4).expect_text("no a;-");
    run(&tag, "install").run().expect_exit(0);
    assert!(guards().iter().all(|guard| installed(guard).exists()));

    std::fs::write(installed("wait-ssh"), "#!/bin/sh\necho changed").unwrap();
    in_repository(fork, &format!("echo 'echo changed' >>dist/{}", asset("wait-ssh")));
    let refused = run(&tag, "wait-ssh").run();
    refused.expect_exit(4).expect_text("does not have the checksum").expect_no_text("changed");
}

fn expect_working_wheel(fork: &Path, sandbox: &Sandbox) {
    release(fork, "wheel").run().expect_exit(0).expect_text("judges a suite");
    let metadata = in_repository(fork, "unzip -p dist/*.whl '*/METADATA'");
    assert!(metadata.contains("/lab/") && !metadata.contains("Requires-"), "{metadata}");

    // This is how uvx lays it out and starts it.
    let unpack = "mkdir ../tool; unzip -qj dist/*.whl '*/scripts/*' -d ../tool/bin
        echo 'echo $PATH' >>../tool/bin/wait-ssh";
    in_repository(fork, unpack);
    sandbox.folder("tool/lib/python3.11/site-packages/ci_guards-1.dist-info");
    let bin = sandbox.path("tool/bin").display().to_string();
    let launch = |words: &[&str]| {
        command(format!("{bin}/ci-guards")).args(words).env("PATH", format!("{bin}:/bin")).run()
    };
    let names = Vec::from_iter(BTreeSet::from_iter(guards()));
    launch(&[]).expect_exit(2).expect_text(&names.join(" "));
    launch(&["../bin/wait-ssh"]).expect_exit(2).expect_text("there is no guard named");
    launch(&["wait-ssh"]).expect_exit(0).expect_text(&format!("\n/bin:{bin}\n"));
    sandbox.folder("tool/lib/python3.11/site-packages/pytest-9.dist-info");
    launch(&["wait-ssh"]).expect_exit(0).expect_text(&format!("\n{bin}:/bin\n"));
}

#[test]
fn every_way_to_install_gives_the_packed_binary_and_the_size_limit_counts_every_guard() {
    let (sandbox, architecture) = (Sandbox::default(), std::env::consts::ARCH);
    let fork = fork(&sandbox, &[architecture]);
    in_repository(
        &fork,
        r#"printf '[workspace.metadata.ci-guards]\ntask-ids = "as-committed"\n' >>Cargo.toml"#,
    );
    // The wheel must run a real suite.
    let real = bin_dir().join("run-phase");
    let stand_in = format!(
        "#!/bin/sh\n[ \"$1\" = --from-inputs ] || exec '{}' \"$@\"\necho run-phase for a task\n",
        real.display()
    );
    sandbox.write(&format!("fork/dist/{}", asset("run-phase")), stand_in);
    release(&fork, "pack").run().expect_exit(0);
    expect_working_wheel(&fork, &sandbox);
    let extension = fork.join("dist").join(extension_of("wait-ssh"));
    expect_working_tasks(&fork);
    expect_working_archive(
        &fork.join(format!("dist/ci-guards-{VERSION}-{architecture}-linux.tar.gz")),
    );

    in_repository(&fork, &format!("cp dist/SHA256SUMS .; ln -s dist v{VERSION}"));
    let mut install = command(fork.join("scripts/install"));
    install.args(["--exec", "wait-ssh"]).env("CI_GUARDS_MIRROR", "file:///proc/self/cwd");
    let step = github::Step::default();
    step.apply(install.current_dir(&fork)).run().expect_exit(0).expect_text("wait-ssh for ");

    let limit = extension.metadata().unwrap().len() + 1000;
    let grow = format!(
        "sed -i 's/^MOST_EXTENSION_BYTES=.*/MOST_EXTENSION_BYTES={limit}/' scripts/lib/release/pack.sh
         head -c 2000 /dev/urandom >>dist/{}",
        asset("wait-ssh")
    );
    in_repository(&fork, &grow);
    release(&fork, "pack").run().expect_exit(1).expect_text(&format!("the limit is {limit}"));
    in_repository(&fork, "rm dist/wait-ssh-*");
    release(&fork, "pack").run().expect_exit(1).expect_text("dist/ has no wait-ssh-");
}

fn expect_working_tasks(fork: &Path) {
    let suffix = if cfg!(target_arch = "aarch64") { "Arm64" } else { "" };
    assert_eq!(held_by("dispatch-slurm")[..3], ["dispatch-slurm", "run-phase", "gate-tier"]);
    for guard in guards() {
        let extension = fork.join("dist").join(extension_of(&guard));
        let task = Task::from_extension(&extension, &(task_name(&guard) + suffix));
        task.apply(&mut command("node"), &[])
            .run()
            .expect_exit(0)
            .expect_text(&format!("{guard} for "));
        for file in held_by(&guard).iter().map(|held| asset(held)) {
            assert_eq!(read(task.folder.join(&file)), read(fork.join("dist").join(&file)));
        }
        // A copy that has published the committed ids keeps them.
        let is_committed = task.definition()["id"] == committed_task(&task_name(&guard))["id"];
        assert_eq!(is_committed, suffix.is_empty());
    }
}

fn expect_working_archive(archive: &Path) {
    let prefix = Sandbox::default();
    command("tar").arg("xf").arg(archive).current_dir(prefix.root()).run().expect_exit(0);
    command(prefix.path("ci-guards/bin/approve-gate")).run().expect_text("approve-gate for ");
    assert!(read(prefix.path("ci-guards/share/doc/ci-guards/NOTICES")).contains("rustls "));
    for script in ["zsh/site-functions/_wait-ssh", "fish/vendor_completions.d/wait-ssh.fish"] {
        assert!(read(prefix.path("ci-guards/share").join(script)).contains("timeout"));
    }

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

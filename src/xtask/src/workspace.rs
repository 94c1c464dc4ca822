//! Finds the guards and asks each for its interface, so that a new one needs no entry here.

use std::collections::BTreeSet;
use std::ffi::OsStr;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use anyhow::{Context, Result, ensure};
use ci_guards_step::interface::{DESCRIBE_FLAG, Interface};
use serde::Deserialize;

pub struct Workspace {
    pub root: PathBuf,
    pub version: String,
    pub repository: String,
    pub guards: Vec<Interface>,
}

#[derive(Deserialize)]
struct Metadata {
    workspace_root: PathBuf,
    packages: Vec<Package>,
}

#[derive(Deserialize)]
struct Package {
    name: String,
    version: String,
    repository: Option<String>,
    manifest_path: PathBuf,
}

#[derive(Deserialize)]
struct BuildMessage {
    executable: Option<PathBuf>,
}

impl Workspace {
    pub fn read(dir: &Path) -> Result<Self> {
        let cargo = std::env::var_os("CARGO").unwrap_or_else(|| "cargo".into());
        let metadata = run(&cargo, &["metadata", "--no-deps", "--format-version=1"], dir)?;
        let Metadata { workspace_root: root, mut packages } = serde_json::from_str(&metadata)?;
        packages.retain(|package| package.manifest_path.starts_with(root.join("src/guards")));
        packages.sort_by(|a, b| a.name.cmp(&b.name));
        let first = packages.first().context("src/guards holds no package")?;

        // The whole workspace, as the tests build it, so that one build serves both.
        let build =
            ["build", "-q", "--workspace", "--bins", "--message-format=json-render-diagnostics"];
        let mut built = Vec::new();
        for line in run(&cargo, &build, &root)?.lines() {
            built.extend(serde_json::from_str::<BuildMessage>(line)?.executable);
        }
        let guards = packages.iter().map(|package| describe(package, &built, &root));
        let guards = guards.collect::<Result<Vec<_>>>()?;
        let ids: BTreeSet<_> = guards.iter().map(|guard| &guard.task_id).collect();
        ensure!(
            ids.len() == guards.len(),
            "two guards share a task id; give the new one a fresh GUID"
        );

        let repository = first.repository.clone().context("Cargo.toml names no repository")?;
        Ok(Self { version: first.version.clone(), repository, guards, root })
    }

    /// The major version, as in `task: NAME@1`.
    pub fn major(&self) -> &str {
        self.version.split('.').next().unwrap_or(&self.version)
    }

    /// The other guards that this one copies to a remote machine, separated by spaces.
    pub fn carried_by(&self, guard: &str) -> Result<String> {
        let list = self.root.join(format!("src/guards/{guard}/carried.txt"));
        let names = if list.try_exists()? { std::fs::read_to_string(list)? } else { String::new() };
        Ok(names.split_whitespace().collect::<Vec<_>>().join(" "))
    }

    /// `owner/name`, as in `uses:`.
    pub fn slug(&self) -> String {
        let parts: Vec<_> = self.repository.trim_end_matches('/').split('/').collect();
        parts[parts.len().saturating_sub(2)..].join("/")
    }
}

fn describe(package: &Package, built: &[PathBuf], root: &Path) -> Result<Interface> {
    let name = &package.name;
    let binary =
        built.iter().find(|path| path.file_stem().is_some_and(|stem| stem == name.as_str()));
    let binary =
        binary.with_context(|| format!("the package {name} builds no binary of that name"))?;
    let guard: Interface = serde_json::from_str(&run(binary.as_os_str(), &[DESCRIBE_FLAG], root)?)?;
    let inputs = guard.inputs().map(|(input, _)| &input.help);
    let helps: Vec<_> = inputs.chain(guard.outputs.iter().map(|output| &output.help)).collect();
    ensure!(
        !helps.iter().any(|help| help.contains("${{")),
        "{name}: GitHub's runner refuses an action with an expression in a description"
    );
    // The installer and the task handler find a guard by this one name.
    let in_own_folder = package.manifest_path == root.join(format!("src/guards/{name}/Cargo.toml"));
    ensure!(guard.name == *name && in_own_folder, "{name}: its folder and command need its name");
    let variables: BTreeSet<_> = guard.inputs().map(|(input, _)| input.variable()).collect();
    ensure!(variables.len() == guard.inputs().count(), "{name}: two of its inputs share a name");
    ensure!(!guard.contracts.is_empty(), "{name}: its Spec has no contract");
    Ok(guard)
}

fn run(program: &OsStr, args: &[&str], dir: &Path) -> Result<String> {
    let mut command = Command::new(program);
    command.args(args).current_dir(dir).stderr(Stdio::inherit());
    // `cargo run` sets these. ring's build script watches them, and would build again.
    for (name, _) in std::env::vars_os() {
        let is_set = |start| name.to_string_lossy().starts_with(start);
        if is_set("CARGO_PKG_") || is_set("CARGO_MANIFEST_") {
            command.env_remove(name);
        }
    }
    let output = command.output().with_context(|| format!("could not start {command:?}"))?;
    ensure!(output.status.success(), "{command:?} ended with {}", output.status);
    Ok(String::from_utf8(output.stdout)?)
}

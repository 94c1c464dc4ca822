//! gate-tier in real git repositories, under both CI systems' variables.

mod changes;
mod elsewhere;
mod gates;
mod generated;
mod plan;
mod require;
mod reruns;
mod settings;
mod skips;
mod sweep;
mod verdict;
mod wrappers;

use std::path::{Path, PathBuf};
use std::process::Command;

use ci_guards_tests::git::Remote;
use ci_guards_tests::{Run, guard};
use serde_json::{Value, json};

const GUARD: &str = "gate-tier";
const SETTINGS: &str = r#"version: 1
ignore: ["**/*.md", "docs/**", LICENSE]
tiers:
  unit: {}
  e2e:
    paths: ["src/**", "tests/e2e/**"]
    events: [pull_request, push, manual]
    branches: [main]
    drafts: false
    forks: false
    labels: [run-gpu]
    jobs: [e2e_mixed, e2e_disagg]
"#;

#[derive(Debug, Clone, Copy)]
enum System {
    GitHub,
    Azure,
}

const BOTH: [System; 2] = [System::GitHub, System::Azure];

fn local(folder: &Path, words: &[&str]) -> Command {
    let mut command = guard(GUARD);
    command.current_dir(folder).args(words).arg("--json");
    command
}

/// A checkout, and the variables that a CI system gives a step in it.
struct Job {
    folder: PathBuf,
    variables: Vec<(&'static str, String)>,
}

impl Job {
    fn github(folder: PathBuf, event: &str, payload: &Value) -> Self {
        let path = folder.with_extension("json");
        std::fs::write(&path, payload.to_string()).unwrap();
        let variables = [
            ("GITHUB_ACTIONS", "true"),
            ("GITHUB_EVENT_NAME", event),
            ("GITHUB_EVENT_PATH", path.to_str().unwrap()),
        ];
        Self { folder, variables: variables.map(|(name, value)| (name, value.to_owned())).into() }
    }

    fn azure(folder: PathBuf, reason: &str, reference: &str) -> Self {
        let job = Self { folder, variables: Vec::new() };
        job.with("TF_BUILD", "True")
            .with("BUILD_REASON", reason)
            .with("BUILD_SOURCEBRANCH", reference)
    }

    fn pull_request(system: System, remote: &Remote) -> Self {
        let folder = remote.shallow_checkout("refs/pull/1/merge");
        match system {
            System::GitHub => Self::github(folder, "pull_request", &pull_request_payload(remote)),
            System::Azure => Self::azure(folder, "PullRequest", "refs/pull/1/merge")
                .with("SYSTEM_PULLREQUEST_TARGETBRANCH", "refs/heads/main")
                .with("SYSTEM_PULLREQUEST_SOURCECOMMITID", &remote.id("topic"))
                .with("SYSTEM_PULLREQUEST_ISFORK", "False"),
        }
    }

    fn push(system: System, remote: &Remote, reference: &str, before: &str) -> Self {
        let folder = remote.shallow_checkout(reference);
        match system {
            System::GitHub => Self::github(
                folder,
                "push",
                &json!({ "ref": reference, "before": before, "after": remote.id(reference) }),
            ),
            System::Azure => Self::azure(folder, "IndividualCI", reference),
        }
    }

    fn with(mut self, name: &'static str, value: &str) -> Self {
        self.variables.push((name, value.to_owned()));
        self
    }

    fn command(&self, words: &[&str]) -> Command {
        let mut command = local(&self.folder, words);
        command.envs(self.variables.clone());
        command
    }
}

fn pull_request_payload(remote: &Remote) -> Value {
    let side = |branch| json!({ "sha": remote.id(branch), "ref": branch, "repo": { "full_name": "org/project" } });
    json!({ "action": "synchronize", "pull_request": { "number": 1, "draft": false, "labels": [], "base": side("main"), "head": side("topic") } })
}

/// Checks which tiers run, and the exit code that goes with that.
#[track_caller]
fn expect_tiers(run: &Run, expected: &[&str]) -> Value {
    let result = run.expect_exit(if expected.is_empty() { 3 } else { 0 }).json();
    let running: Vec<_> = result["tiers"]
        .as_object()
        .unwrap()
        .iter()
        .filter(|(_, tier)| tier["run"] == true)
        .map(|(name, _)| name)
        .collect();
    assert!(running == expected, "expected {expected:?} from {run}");
    result
}

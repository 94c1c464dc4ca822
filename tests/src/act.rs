//! Runs a workflow under `act`, with this repository as a pinned action.

use std::path::{Path, PathBuf};
use std::process::Command;

use tempfile::TempDir;

use crate::{Sandbox, Start, bin_dir, command, guards, repo};

/// The commit that the test workflows pin.
const PINNED: &str = "org/ci-guards@0123456789abcdef0123456789abcdef01234567";

/// The artifact actions as the examples pin them, each with its inputs and a script that stands in.
const ARTIFACT_ACTIONS: [(&str, &str, &str); 2] = [
    (
        "actions/upload-artifact@bbbca2ddaa5d8feaa63e36b76fdaad77386f024f",
        "{name: {}, path: {}, overwrite: {}}",
        r#"install -Dt "$ARTIFACTS/${{ inputs.name }}" ${{ inputs.path }}"#,
    ),
    (
        "actions/download-artifact@3e5f45b2cfb9172054b4087a40e8e0b5a5461e7c",
        "{pattern: {}, merge-multiple: {}}",
        r#"test '${{ inputs.merge-multiple }}' = true; cp "$ARTIFACTS"/${{ inputs.pattern }}/* ."#,
    ),
];

/// What the runner unpacks for `uses:`, less what only a build reads. act copies it for each step.
pub fn export(sandbox: &Sandbox) -> PathBuf {
    let manifests = Vec::from_iter(guards().iter().map(|it| format!("src/guards/{it}/Cargo.toml")));
    let mut paths = vec!["action.yml", "actions", "reclaim", "scripts/install", "Cargo.toml"];
    paths.push("src/guards/dispatch-slurm/carried.txt");
    paths.extend(manifests.iter().map(String::as_str));
    sandbox.copy_from_repo("export", &paths)
}

pub struct Act {
    sandbox: Sandbox,
    /// act cannot run a step from a path with a space in it.
    home: TempDir,
}

impl Default for Act {
    fn default() -> Self {
        assert!(
            crate::isolation::is_inside(),
            "act reaches outward when it starts: isolate the test"
        );
        // On a terminal, act drops the unread output of a step that fails. Without one it uses a
        // pipe, as GitHub's runner does. The test has a mount namespace of its own.
        command("mount").args(["--bind", "/dev/null", "/dev/ptmx"]).run().expect_exit(0);
        let sandbox = Sandbox::default();
        let init = "git init -q; git remote add origin https://github.com/org/project; \
                    git -c user.name=test -c user.email=test@example.com commit -q --allow-empty -m first";
        command("bash")
            .args(["-ec", init])
            .current_dir(sandbox.folder("workspace"))
            .run()
            .expect_exit(0);
        export(&sandbox);
        Self { sandbox, home: TempDir::new_in("/tmp").unwrap() }
    }
}

impl Act {
    pub fn job(&self, workflow: &str, job: &str) -> Command {
        let mut act = self.workflow(workflow);
        act.args(["--job", job]);
        act
    }

    pub fn workflow(&self, workflow: &str) -> Command {
        self.in_checkout(
            &self.sandbox.path("workspace"),
            &repo().join("tests/workflows").join(workflow),
        )
    }

    /// Lets the workflow upload and download artifacts. Each is a folder in the one that is returned.
    pub fn store_artifacts(&self, act: &mut Command) -> PathBuf {
        for (action, inputs, script) in ARTIFACT_ACTIONS {
            let steps = serde_json::json!([{ "shell": "bash", "run": script }]);
            let definition =
                format!("inputs: {inputs}\nruns: {{using: composite, steps: {steps}}}");
            self.sandbox.write(&format!("{action}/action.yml"), definition);
            act.arg(format!("--local-repository={action}={}", self.sandbox.path(action).display()));
        }
        let store = self.sandbox.folder("artifacts");
        act.arg(format!("--env=ARTIFACTS={}", store.display()));
        store
    }

    pub fn in_checkout(&self, checkout: &Path, workflow: &Path) -> Command {
        let mut act = command("act");
        act.current_dir(checkout)
            .env("HOME", self.home.path())
            // With more threads, act 0.2.87 can die of "concurrent map writes" when two jobs look
            // up a `--local-repository` at once.
            .env("GOMAXPROCS", "1")
            .args(["--container-daemon-socket", "-", "--platform", "ubuntu-latest=-self-hosted"])
            .args(["--no-cache-server", "--workflows"])
            .arg(workflow)
            .arg(format!("--local-repository={PINNED}={}", self.sandbox.path("export").display()))
            .arg(format!("--env=CI_GUARDS_BIN_DIR={}", bin_dir().display()));
        act
    }
}

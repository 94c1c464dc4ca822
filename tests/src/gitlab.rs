//! A GitLab job's variables, and whole pipelines under gitlab-ci-local.

use std::path::{Path, PathBuf};
use std::process::Command;

use crate::git::in_repository;
use crate::{Run, Start, bin_dir, repo};

/// Makes `command` job 11 of pipeline 7.
pub fn job<'c>(command: &'c mut Command, checkout: &Path) -> &'c mut Command {
    command.env("CI_PROJECT_DIR", checkout).envs([
        ("GITLAB_CI", "true"),
        ("CI_SERVER_URL", "http://127.0.0.1:1"),
        ("CI_PROJECT_PATH", "lab/solver"),
        ("CI_PIPELINE_ID", "7"),
        ("CI_JOB_ID", "11"),
    ])
}

/// Where that job's guards put their results.
pub fn results(checkout: &Path) -> PathBuf {
    checkout.join(".ci-guards/11")
}

/// Runs the pipeline in `file` for a push to `main`, with the PATH and the variables of `bash`.
pub fn run_pipeline(bash: &mut Command, project: &Path, file: &str) -> Run {
    assert!(crate::isolation::is_inside(), "gitlab-ci-local may reach out: isolate the test");
    // It puts paths into its scripts without quotes. Only a file's variables reach a child pipeline.
    let plain = tempfile::tempdir().unwrap();
    let clone = plain.path().join("project");
    in_repository(
        project,
        &format!(
            "git clone -q . {0}; cd {0}; git remote set-url origin http://127.0.0.1:1/lab/solver.git
             echo 'GITLAB_CI: \"true\"' >.gitlab-ci-local-variables.yml",
            clone.display()
        ),
    );
    bash.args(["-c", r#"PATH=$0:$PATH exec "$@""#]).arg(bin_dir());
    bash.args(
        [".tools/node22/bin/node", "node_modules/.bin/gitlab-ci-local"].map(|p| repo().join(p)),
    );
    bash.args(["--shell-isolation", "--no-color", "--file", file]);
    bash.env("HOME", plain.path()).current_dir(clone).run()
}

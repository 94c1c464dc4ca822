//! A Buildkite job's variables, and a stand-in for `buildkite-agent` that records its calls.

use std::process::Command;

use crate::{Sandbox, read};

const RECORDER: &str = r#"
cd "$(dirname "$0")/../agent" || exit
[[ ! -e down ]] || { echo "fatal: 503 Service Unavailable" >&2; exit 1; }
case "$1 $2" in
  "meta-data set") cat >"$3" ;;
  "annotate --style") cat >>"annotation-$3" ;;
  *) exit 64 ;;
esac"#;

/// Makes `command` a job of the step `test`. The agent records into the sandbox's `agent/`.
pub fn job<'c>(command: &'c mut Command, sandbox: &Sandbox) -> &'c mut Command {
    sandbox.folder("agent");
    sandbox.script("bin/buildkite-agent", RECORDER);
    command.env("PATH", sandbox.path_variable()).envs([
        ("BUILDKITE", "true"),
        ("BUILDKITE_AGENT_ACCESS_TOKEN", "agent-token"),
        ("BUILDKITE_ORGANIZATION_SLUG", "lab"),
        ("BUILDKITE_PIPELINE_SLUG", "solver"),
        ("BUILDKITE_BUILD_NUMBER", "7"),
        ("BUILDKITE_JOB_ID", "job-1"),
        ("BUILDKITE_STEP_KEY", "test"),
    ])
}

/// The meta-data with this key, or `annotation-STYLE`.
pub fn recorded(sandbox: &Sandbox, name: &str) -> String {
    read(sandbox.path("agent").join(name))
}

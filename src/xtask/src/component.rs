//! GitLab's CI/CD components. Only their YAML reaches a pipeline, so each carries its installer.
//! Inputs travel in variables, so none can reach the shell as code.

use anyhow::{Result, ensure};
use ci_guards_step::interface::{INPUTS_FLAG, Interface, Kind};

use crate::wording::{NOTICE, input_help, quoted};
use crate::workspace::Workspace;

/// A component is a job of its own. That is no use for cleaning up another job's machine, or for
/// the approvals of Azure DevOps.
pub fn suits(guard: &Interface) -> bool {
    !["approve-gate", "reclaim-runner"].contains(&guard.name.as_str())
}

pub fn for_guard(guard: &Interface, workspace: &Workspace) -> Result<String> {
    let name = &guard.name;
    let (mut inputs, mut variables) = (String::new(), String::new());
    for (input, default) in guard.inputs() {
        let key = &input.name;
        ensure!(!["as", "job-stage"].contains(&&**key), "{name}: its component needs `{key}`");
        let default = match (input.kind, default) {
            (Kind::Switch, "true" | "false") => format!("{default}\n      type: boolean"),
            _ => quoted(default),
        };
        let help = quoted(&input_help(input));
        inputs.push_str(&format!(
            "    {key}:\n      description: {help}\n      default: {default}\n"
        ));
        let value = match input.kind {
            // The variables in a script are for its own shell to expand.
            Kind::TrailingCommand => format!(r#"{{value: "$[[ inputs.{key} ]]", expand: false}}"#),
            // A variable cannot be a boolean, and the space makes it text.
            Kind::Switch => format!(r#""$[[ inputs.{key} ]] ""#),
            _ => format!(r#""$[[ inputs.{key} ]]""#),
        };
        variables.push_str(&format!("    {}: {value}\n", input.variable()));
    }
    let (stage, when) = if guard.cleans_up { (".post", "\n  when: always") } else { ("test", "") };
    let installer = installer(name, &workspace.carried_by(name)?, workspace);
    Ok(format!(
        r#"# {NOTICE}
# {about}
spec:
  inputs:
    as:
      description: The job's name
      default: {name}
    job-stage:
      description: The job's stage
      default: {stage}
{inputs}---
"$[[ inputs.as ]]":
  stage: "$[[ inputs.job-stage ]]"{when}
  variables:
{variables}  script:
    - |
{installer}    - exec {name} {INPUTS_FLAG} gitlab
  artifacts:
    when: always
    paths: [.ci-guards/$CI_JOB_ID]
    reports:
      dotenv: .ci-guards/$CI_JOB_ID/{name}.env
      junit: .ci-guards/$CI_JOB_ID/junit-*.xml
      codequality: .ci-guards/$CI_JOB_ID/codequality.json
"#,
        about = guard.about,
    ))
}

pub fn on_path(workspace: &Workspace) -> String {
    let names: Vec<_> = workspace.guards.iter().map(|guard| guard.name.as_str()).collect();
    let installer =
        installer(&format!("${{CI_GUARDS_WANTED:-{}}}", names.join(" ")), "", workspace);
    format!(
        r#"# {NOTICE}
# Put the guards on PATH: those that the variable CI_GUARDS_WANTED names, or else all
spec:
  inputs:
    as:
      description: The name of the hidden job that your jobs extend
      default: .ci-guards
---
"$[[ inputs.as ]]":
  before_script:
    - |
{installer}"#
    )
}

/// The lines of a block in `script`.
fn installer(wanted: &str, carried: &str, workspace: &Workspace) -> String {
    let Workspace { repository, version, .. } = workspace;
    let settings = format!(
        "wanted=\"{wanted}\" carried='{carried}'\n  releases='{repository}/releases/download' tag=v{version}"
    );
    let script = include_str!("component.sh").replace(": SETTINGS", &settings);
    script.lines().skip(1).map(|line| format!("      {line}\n")).collect()
}

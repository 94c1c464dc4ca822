//! The steps that run a POSIX shell, and the options that the runner starts it with.

use std::collections::HashSet;

use super::subject::Subject;
use crate::pipeline::{PipelineKind, azure_steps, github_steps};
use crate::shell::{Options, ShellStep};
use crate::yaml::{Node, Scalar};
use crate::{buildkite, gitlab};

/// Of all scripts in a GitLab pipeline, with what each job inherits.
pub(super) const MOST_SCRIPT_MIB: usize = 16;

/// Actions and workflows that run an input as shell, with that input and the shell.
const TAKERS: [(&str, &str, &str); 4] = [
    ("pytorch/test-infra/.github/workflows/linux_job", "script", "bash -eo pipefail"),
    ("pytorch/test-infra/.github/workflows/macos_job", "script", "bash -eo pipefail"),
    ("nick-fields/retry@", "command", "bash"),
    ("addnab/docker-run-action@", "run", "sh"),
];

/// `None` if they are too long.
pub(super) fn shell_steps<'a>(subject: &'a Subject) -> Option<Vec<ShellStep<'a>>> {
    let root = subject.root;
    Some(match subject.kind {
        PipelineKind::GitLab => of_gitlab(root)?,
        PipelineKind::Buildkite => {
            buildkite::steps(root).into_iter().filter_map(|step| of_buildkite(step, root)).collect()
        }
        PipelineKind::Action => github_steps(root.get("runs"))
            .into_iter()
            .filter_map(|step| github([step, root.get("runs"), root]))
            .collect(),
        PipelineKind::Workflow => {
            let of_job = |(id, job): (&'a Scalar, &'a Node)| {
                let steps = github_steps(job).into_iter().chain([job]);
                let name = job.get("name").text().unwrap_or(&id.text);
                steps
                    .filter_map(move |it| Some(ShellStep { job: name, ..github([it, job, root])? }))
            };
            root.get("jobs").entries().into_iter().flat_map(of_job).collect()
        }
        PipelineKind::Azure => {
            let (mut steps, mut for_cmd) = (Vec::new(), Vec::new());
            azure_steps(root, &mut steps);
            on_windows(root, &mut for_cmd);
            let for_cmd: HashSet<_> = for_cmd.into_iter().map(std::ptr::from_ref).collect();
            steps
                .into_iter()
                .filter_map(|it| azure(it, for_cmd.contains(&std::ptr::from_ref(it))))
                .collect()
        }
    })
}

fn names_windows(labels: &Node) -> bool {
    let mut is_named = false;
    labels.visit_scalars(&mut |label| is_named |= label.text.to_lowercase().contains("windows"));
    is_named
}

/// `before_script` and `script` share a shell, and `after_script` has its own.
fn of_gitlab<'a>(root: &'a Node<'a>) -> Option<Vec<ShellStep<'a>>> {
    let pipeline = gitlab::Pipeline::new(root);
    let (mut steps, mut budget) = (Vec::new(), MOST_SCRIPT_MIB << 20);
    for job in pipeline.jobs() {
        if pipeline.setting(&job, "tags").is_some_and(names_windows) {
            continue;
        }
        let mut lines = |key| pipeline.lines(&job, key, &mut budget);
        let shells = [[lines("before_script")?, lines("script")?].concat(), lines("after_script")?];
        steps.extend(shells.map(|lines| ShellStep {
            lines,
            options: Options::STRICT,
            environment: pipeline.variables(&job).into_iter().rev().collect(),
            ..ShellStep::default()
        }));
    }
    Some(steps)
}

/// The agent joins the commands, and runs them with `bash -e -c`. A pipeline cannot change that.
fn of_buildkite<'a>(step: &'a Node<'a>, root: &'a Node<'a>) -> Option<ShellStep<'a>> {
    let is_windows = step.own("agents").or(root.own("agents")).is_some_and(names_windows);
    (!is_windows).then(|| ShellStep {
        lines: buildkite::commands(step),
        escapes_dollars: true,
        options: Options { errexit: true, pipefail: false },
        title: step.get("label").text().unwrap_or(""),
        environment: [root, step].into_iter().filter_map(|holder| holder.own("env")).collect(),
        ..ShellStep::default()
    })
}

/// The defaults of the step's job and workflow apply.
fn github<'a>(place: [&'a Node<'a>; 3]) -> Option<ShellStep<'a>> {
    let [step, job, _] = place;
    let uses = step.get("uses").text().unwrap_or("");
    let taker = TAKERS.iter().find(|(name, ..)| uses.starts_with(name));
    let script = taker.map_or(step.get("run"), |(_, key, _)| step.get("with").get(key)).scalar()?;
    let setting = |key: &str| {
        let defaults = place[1..].iter().map(|holder| holder.get("defaults").get("run"));
        std::iter::once(step).chain(defaults).find_map(|holder| holder.get(key).text())
    };
    let options = match (taker, setting("shell").map(str::to_lowercase).as_deref()) {
        (Some((.., shell)), _) => {
            Options::of_command_line(step.get("with").get("shell").text().unwrap_or(shell))?
        }
        (_, None) if names_windows(job.get("runs-on")) => return None,
        (_, None | Some("sh")) => Options { errexit: true, pipefail: false },
        (_, Some("bash")) => Options::STRICT,
        (_, Some(custom)) if custom.contains(" -l") && has_strict_profile(job) => Options::STRICT,
        (_, Some(custom)) => Options::of_command_line(custom)?,
    };
    let environment = place.iter().rev().map(|holder| holder.get("env")).collect();
    Some(ShellStep {
        lines: vec![script],
        title: step.get("name").text().unwrap_or(""),
        options,
        folder: setting("working-directory"),
        environment,
        place: Some(place),
        ..ShellStep::default()
    })
}

/// This action writes `set -eo pipefail` into the profile that a login shell reads.
fn has_strict_profile(job: &Node) -> bool {
    let mut actions = github_steps(job).into_iter().filter_map(|step| step.get("uses").text());
    actions.any(|name| name.starts_with("conda-incubator/setup-miniconda@"))
}

/// The Azure steps below a `pool` of Windows machines.
fn on_windows<'a>(node: &'a Node<'a>, steps: &mut Vec<&'a Node<'a>>) {
    if names_windows(node.get("pool")) {
        return azure_steps(node, steps);
    }
    let parts = ["stages", "jobs"].into_iter().flat_map(|key| node.items_of(key));
    parts.for_each(|part| on_windows(part, steps));
}

fn azure<'a>(step: &'a Node<'a>, is_windows: bool) -> Option<ShellStep<'a>> {
    let inputs = step.get("inputs");
    let task =
        step.get("task").text().map(|task| task.split('@').next().unwrap_or(task).to_lowercase());
    let is_inline =
        inputs.get("targetType").text().is_some_and(|kind| kind.eq_ignore_ascii_case("inline"));
    let is_bash = inputs.get("scriptType").text() == Some("bash");
    let (script, is_path) = match task.as_deref() {
        None if step.has("bash") => (step.get("bash"), false),
        None | Some("cmdline") if is_windows => return None,
        None => (step.get("script"), false),
        Some("cmdline") => (inputs.get("script"), false),
        Some("bash") if is_inline => (inputs.get("script"), false),
        Some("bash") => (inputs.get("filePath"), true),
        Some("azurecli") if is_bash && inputs.has("inlineScript") => {
            (inputs.get("inlineScript"), false)
        }
        Some("azurecli") if is_bash => (inputs.get("scriptPath"), true),
        Some(_) => return None,
    };
    let folder =
        [step, inputs].into_iter().find_map(|holder| holder.get("workingDirectory").text());
    Some(ShellStep {
        lines: vec![script.scalar()?],
        title: step.get("displayName").text().unwrap_or(""),
        folder,
        environment: vec![step.get("env")],
        is_path,
        ..ShellStep::default()
    })
}

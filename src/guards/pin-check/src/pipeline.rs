//! Tells pipelines from other YAML, and finds their jobs and steps.

use std::path::Path;

use crate::yaml::Node;
use crate::{buildkite, gitlab};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum PipelineKind {
    Workflow,
    Action,
    Azure,
    GitLab,
    Buildkite,
}

const AZURE_ROOTS: [&str; 6] = ["steps", "jobs", "stages", "extends", "resources", "variables"];
const AZURE_STEPS: [&str; 12] = [
    "task",
    "script",
    "bash",
    "pwsh",
    "powershell",
    "checkout",
    "template",
    "download",
    "downloadBuild",
    "getPackage",
    "publish",
    "reviewApp",
];
const AZURE_JOBS: [&str; 4] = ["job", "deployment", "stage", "template"];

pub(crate) fn is_in_workflows(path: &Path) -> bool {
    path.parent().is_some_and(|folder| folder.ends_with(".github/workflows"))
}

fn is_named_action(path: &Path) -> bool {
    path.file_name().is_some_and(|name| name == "action.yml" || name == "action.yaml")
}

fn is_named_azure(path: &Path) -> bool {
    let name = path.file_name().map(|name| name.to_string_lossy().to_lowercase());
    name.is_some_and(|name| name.starts_with("azure-pipelines"))
}

/// Whether the path alone says that this is a pipeline.
pub(crate) fn has_telling_name(path: &Path) -> bool {
    is_in_workflows(path) || is_named_action(path) || is_named_azure(path) || gitlab::has_name(path)
}

/// The keys at the root, read line by line. This works on a file that is cut off or broken.
fn root_keys(text: &str) -> impl Iterator<Item = &str> {
    let lines = text.split(['\n', '\r']).map(|line| (line, line.trim_start()));
    let mut lines = lines
        .filter(|(_, rest)| {
            !rest.is_empty() && !rest.starts_with(['#', '%']) && !rest.starts_with("---")
        })
        .peekable();
    let indent = lines.peek().map_or(0, |(line, rest)| line.len() - rest.len());
    lines
        .filter(move |(line, rest)| line.len() - rest.len() <= indent)
        .filter_map(|(_, rest)| Some(rest.split_once(':')?.0.trim_end().trim_matches(['"', '\''])))
}

pub(crate) fn is_any(word: &str, words: &[&str]) -> bool {
    words.iter().any(|known| known.eq_ignore_ascii_case(word))
}

/// A quick look, which spares most other YAML the parser.
pub(crate) fn is_worth_parsing(path: &Path, text: &str) -> bool {
    let is_root = |key: &str| {
        is_any(key, &AZURE_ROOTS[..5])
            || key.starts_with(['{', '$'])
            || is_any(key, &["runs", "include"])
    };
    let is_flow = || text.lines().any(|line| line.starts_with('{') || line.starts_with("--- {"));
    has_telling_name(path)
        || gitlab::has_place(path)
        || buildkite::has_place(path)
        || root_keys(text).any(is_root)
        || is_flow()
        || ["script:", " extends:"].iter().any(|key| text.contains(key))
}

/// Whether a file that cannot be parsed was meant as a pipeline.
pub(crate) fn looks_like_one(path: &Path, text: &str, is_named: bool) -> bool {
    let has_root = |keys: &[&str]| root_keys(text).any(|key| is_any(key, keys));
    if is_in_workflows(path)
        || gitlab::has_name(path)
        || is_named_action(path) && text.contains("runs") && text.contains("using")
        || is_named && has_root(&["on"]) && has_root(&["jobs"])
    {
        return true;
    }
    let lines = || text.split(['\n', '\r']).map(str::trim_start);
    let is_template = lines().any(|line| line.starts_with("{{") || line.starts_with("{%"));
    let has_azure_item = || {
        let keys =
            lines().filter_map(|line| Some(line.strip_prefix('-')?.split_once(':')?.0.trim()));
        keys.into_iter()
            .any(|key| is_any(key, &AZURE_STEPS) || is_any(key, &AZURE_JOBS) || key == "repository")
    };
    let is_packit =
        || text.contains("- job: copr_build") || text.contains("- job: propose_downstream");
    let has_shape = has_root(&AZURE_ROOTS[..5])
        && (has_root(&["pool", "pr"]) || has_azure_item() && !is_packit());
    let is_other = is_template || has_root(&["apiVersion", "kind"]);
    let is_placed = gitlab::has_place(path) && (text.contains("script:") || has_root(&["include"]))
        || buildkite::has_place(path) && has_root(&["steps"]);
    !is_other && (has_shape || is_placed || is_named_azure(path))
}

/// A file that the user names may be a workflow or an action wherever it is.
pub(crate) fn kind_of(path: &Path, root: &Node, is_named: bool) -> Option<PipelineKind> {
    let has_workflow_shape = root.has("on") && root.get("jobs").is_map();
    if is_azure(root) && !has_workflow_shape && !gitlab::has_name(path) {
        Some(PipelineKind::Azure)
    } else if root.get("runs").is_map() && (is_named_action(path) || is_named) {
        Some(PipelineKind::Action)
    } else if is_in_workflows(path) || is_named && has_workflow_shape {
        Some(PipelineKind::Workflow)
    } else if buildkite::is_pipeline(path, root) {
        Some(PipelineKind::Buildkite)
    } else if gitlab::is_pipeline(path, root) {
        Some(PipelineKind::GitLab)
    } else {
        None
    }
}

fn is_azure(root: &Node) -> bool {
    let lists = |key: &str, is_item: &dyn Fn(&Node) -> bool| {
        root.items_of(key).into_iter().any(|item| match item.text() {
            Some(text) => text.starts_with("${{") && root.has("parameters"),
            None => is_item(item),
        })
    };
    let has_any = |node: &Node, keys: &[&str]| keys.iter().any(|key| node.has(key));
    // Cloud Build and Drone also have `steps` with `script`, and Packit has `job` with `trigger`.
    let is_step = |step: &Node| {
        let names_an_image =
            step.has("image") || step.get("name").text().is_some_and(|n| n.contains(['/', ':']));
        has_any(step, &AZURE_STEPS) && !names_an_image
    };
    let is_job = |job: &Node| has_any(job, &AZURE_JOBS) && !job.has("trigger");
    let resources = root.get("resources");
    let has_resource =
        |list: &str, key: &str| resources.items_of(list).iter().any(|item| item.has(key));
    !root.has("apiVersion")
        && (lists("steps", &is_step)
            || lists("jobs", &is_job)
            || lists("stages", &is_job)
            || root.get("extends").has("template")
            || has_resource("repositories", "repository")
            || has_resource("containers", "container"))
}

/// The steps of a GitHub job or composite action.
pub(crate) fn github_steps<'n, 's>(holder: &'n Node<'s>) -> Vec<&'n Node<'s>> {
    fn add<'n, 's>(steps: Vec<&'n Node<'s>>, all: &mut Vec<&'n Node<'s>>) {
        for step in steps {
            all.push(step);
            add(step.items_of("parallel"), all);
            add(step.get("parallel").items_of("steps"), all);
        }
    }
    let mut all = Vec::new();
    add(holder.items_of("steps"), &mut all);
    all
}

/// Calls `visit` for the root of an Azure pipeline and each stage and job, with all that is around
/// it, outermost first. Jobs that are handed to a template count too.
pub(crate) fn azure_scopes<'n, 's>(root: &'n Node<'s>, visit: &mut dyn FnMut(&[&'n Node<'s>])) {
    fn descend<'n, 's>(
        node: &'n Node<'s>,
        around: &mut Vec<&'n Node<'s>>,
        visit: &mut dyn FnMut(&[&'n Node<'s>]),
    ) {
        let is_scope = around.is_empty() || AZURE_JOBS[..3].iter().any(|key| node.has(key));
        if is_scope {
            around.push(node);
            visit(around);
        }
        let values = node
            .entries()
            .into_iter()
            .filter(|(key, _)| !is_any(&key.text, &["steps", "variables"]));
        for child in values.map(|(_, value)| value).chain(node.items()) {
            if child.scalar().is_none() {
                descend(child, around, visit);
            }
        }
        if is_scope {
            around.pop();
        }
    }
    descend(root, &mut Vec::new(), visit);
}

/// Every step of an Azure pipeline, also those of deployments and those handed to a template.
pub(crate) fn azure_steps<'n, 's>(node: &'n Node<'s>, steps: &mut Vec<&'n Node<'s>>) {
    for item in node.items().into_iter().filter(|item| item.is_map()) {
        if AZURE_STEPS.iter().any(|key| *key != "template" && item.has(key)) {
            steps.push(item);
        } else {
            azure_steps(item, steps);
        }
    }
    node.entries().into_iter().for_each(|(_, value)| azure_steps(value, steps));
}

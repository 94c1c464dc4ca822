//! Buildkite's pipelines: which files they are, and where their steps stand.

use std::path::Path;

use crate::yaml::{Node, Scalar};

const COMMANDS: [&str; 2] = ["command", "commands"];

/// Whether the agent would look for it there. Other YAML is kept in those folders too.
pub(crate) fn has_place(path: &Path) -> bool {
    path.file_stem().is_some_and(|stem| stem == "buildkite")
        || path.iter().any(|part| part == ".buildkite")
        || path.parent().is_some_and(|folder| folder.ends_with("buildkite"))
}

/// Drone and Woodpecker have steps with `commands` too, but no `label`, `agents` or `plugins`.
pub(crate) fn is_pipeline(path: &Path, root: &Node) -> bool {
    let has_any = |step: &Node, keys: &[&str]| keys.iter().any(|key| step.own(key).is_some());
    let is_step = |step: &&Node| match has_place(path) {
        true => has_any(step, &["command", "commands", "plugins", "trigger", "block"]),
        false => {
            root.is_map()
                && has_any(step, &["label", "agents"])
                && has_any(step, &["command", "commands", "plugins"])
        }
    };
    !root.has("apiVersion") && steps(root).iter().any(is_step)
}

/// Every step, also those in groups. The root may be the list itself.
pub(crate) fn steps<'n, 's>(root: &'n Node<'s>) -> Vec<&'n Node<'s>> {
    let own = root.own("steps").unwrap_or(root).items().into_iter().filter(|step| step.is_map());
    own.flat_map(|step| if step.own("steps").is_some() { steps(step) } else { vec![step] })
        .collect()
}

pub(crate) fn commands<'n, 's>(step: &'n Node<'s>) -> Vec<&'n Scalar<'s>> {
    let lists = COMMANDS.iter().filter_map(|key| step.own(key));
    lists.flat_map(Node::items).filter_map(Node::scalar).collect()
}

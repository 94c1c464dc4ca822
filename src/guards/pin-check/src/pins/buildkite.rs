//! Where references stand in Buildkite's pipelines.

use super::finder::{Finder, git_target};
use super::image::{Context, Values, dollar_name};
use super::image_name::is_hex;
use super::reference::{Pin, Repository, Target};
use crate::buildkite::steps;
use crate::finding::Rule;
use crate::yaml::{Node, Scalar};

const BRACKETS: [(&str, &str); 3] = [("{{", "}}"), ("${", "}"), ("$", "")];

pub(super) fn pipeline<'n, 's>(root: &'n Node<'s>, finder: &mut Finder) {
    for step in steps(root) {
        let mut images = Vec::from_iter(step.own("image").or(root.own("image")));
        // A plugin is a name, or a name with its settings. They may form a list or one mapping.
        let plugins = step.own("plugins").into_iter();
        for entry in
            plugins.flat_map(|all| all.items().into_iter().chain(all.is_map().then_some(all)))
        {
            entry.scalar().into_iter().for_each(|name| plugin(name, finder));
            for (name, settings) in entry.entries() {
                plugin(name, finder);
                images.extend(images_of(&name.text, settings));
            }
        }
        let resolve = |expression: &str| values(root, step, expression);
        let context = Context { brackets: &BRACKETS, resolve: &resolve, takes_alias: false };
        images.into_iter().filter_map(Node::scalar).for_each(|image| context.check(image, finder));
    }
}

/// Another plugin's `image` may be one that it builds, or that of a virtual machine.
fn images_of<'n, 's>(plugin: &str, settings: &'n Node<'s>) -> Vec<&'n Node<'s>> {
    let name = plugin.split('#').next().unwrap_or(plugin).trim_end_matches(".git");
    let holders = match name.trim_end_matches("-buildkite-plugin").rsplit('/').next() {
        Some("docker" | "podman") => vec![settings],
        Some("kubernetes") => {
            let pods = ["podSpec", "podSpecPatch"].map(|key| settings.get(key));
            let lists = pods.iter().flat_map(|it| [it.get("containers"), it.get("initContainers")]);
            lists.chain([settings.get("sidecars")]).flat_map(Node::items).collect()
        }
        _ => Vec::new(),
    };
    holders.into_iter().filter_map(|holder| holder.own("image")).collect()
}

/// Variables are filled in at the upload, when a step's own `env` does not apply yet.
fn values<'n, 's>(root: &'n Node<'s>, step: &'n Node<'s>, expression: &str) -> Values<'n, 's> {
    let matrix = step.get("matrix");
    let nodes = match expression.trim_matches(['{', '}', ' ']).strip_prefix("matrix") {
        Some(axis) => {
            let of =
                |holder: &'n Node<'s>| axis.strip_prefix('.').map_or(holder, |it| holder.get(it));
            let added = matrix.items_of("adjustments").into_iter().map(|one| of(one.get("with")));
            of(matrix.own("setup").unwrap_or(matrix)).items().into_iter().chain(added).collect()
        }
        None => Vec::from_iter(root.get("env").own(dollar_name(expression))),
    };
    Values { literals: nodes.into_iter().filter_map(Node::scalar).collect(), ..Values::default() }
}

fn plugin(at: &Scalar, finder: &mut Finder) {
    let text = at.text.trim();
    // `kubernetes` is built into the agent's controller.
    if text.starts_with(['.', '/']) || text.starts_with("file://") || text == "kubernetes" {
        return;
    }
    let (name, revision) = text.split_once('#').unwrap_or((text, ""));
    if revision.contains('$') || revision.is_empty() && name.contains('$') {
        return finder.unchecked(Rule::UnpinnedAction, at, "its value is not in this file");
    }
    let on_github = name.trim_start_matches("https://").strip_prefix("github.com/");
    let repository = match (on_github, name.split_once('/')) {
        (Some(path), _) => Some(path.splitn(3, '/').take(2).collect::<Vec<_>>().join("/")),
        (None, None) => Some(format!("buildkite-plugins/{name}-buildkite-plugin")),
        (None, Some((owner, _))) if owner.contains(['.', ':']) => None,
        (None, Some(_)) => Some(format!("{name}-buildkite-plugin")),
    };
    let target = match repository.map(|name| name.trim_end_matches(".git").to_lowercase()) {
        Some(name) => git_target(Repository::GitHub(name), revision),
        None => Target::Manual("it is not fetched from GitHub over HTTPS".to_owned()),
    };
    let pin = if is_hex(revision, 40) { Pin::Pinned } else { Pin::Unpinned };
    if let Some(added) = finder.add(Rule::UnpinnedAction, at, text, pin, target, revision.len()) {
        added.form = Some("put a full commit SHA after the `#`");
    }
}

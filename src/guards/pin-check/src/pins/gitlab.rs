//! Where references stand in GitLab's pipelines.

use std::path::Path;

use super::finder::{Finder, git_target};
use super::image::{Context, Piece, Values, dollar_name, pieces};
use super::image_name::is_hex;
use super::reference::{Pin, Repository, Target};
use crate::finding::Rule;
use crate::gitlab::{Job, Pipeline, each_included, listed};
use crate::yaml::{Node, Scalar};

const BRACKETS: [(&str, &str); 3] = [("$[[", "]]"), ("${", "}"), ("$", "")];
const RULE: Rule = Rule::UnpinnedTemplate;
const UNKNOWN: &str = "its value is not in this file";

pub(super) fn pipeline<'n, 's>(root: &'n Node<'s>, path: &Path, finder: &mut Finder) {
    let pipeline = Pipeline::new(root);
    listed(root.get("include")).into_iter().for_each(|one| include(one, finder));
    for job in pipeline.jobs() {
        let children = pipeline.setting(&job, "trigger").and_then(|trigger| trigger.own("include"));
        children.into_iter().flat_map(listed).for_each(|one| include(one, finder));

        let resolve = |expression: &str| variable_values(&pipeline, &job, expression);
        let context = Context { brackets: &BRACKETS, resolve: &resolve, takes_alias: false };
        for name in images(&pipeline, &job) {
            // The jobs that extend a hidden one have given its variables their values.
            if !(job.is_hidden && finder.seen.contains(&name.span.start)) {
                context.check(name, finder);
            }
        }
    }
    if root.own("variables").is_some() {
        each_included(root, path, &mut |included| handed_down(&pipeline, included, finder));
    }
}

fn images<'n, 's>(pipeline: &Pipeline<'n, 's>, job: &Job<'n, 's>) -> Vec<&'n Scalar<'s>> {
    let holders = ["image", "services"].into_iter().filter_map(|it| pipeline.setting(job, it));
    let holders = holders.flat_map(listed).filter_map(|one| pipeline.resolved(one));
    let names = holders.flat_map(listed).map(|holder| holder.own("name").unwrap_or(holder));
    names.filter_map(|name| pipeline.resolved(name)?.scalar()).collect()
}

/// A pipeline's variables hold in the files that it includes, and replace those at their top.
fn handed_down(pipeline: &Pipeline, included: &Node, finder: &mut Finder) {
    let (inner, top) = (Pipeline::new(included), Job::bare());
    let resolve = |expression: &str| variable_values(pipeline, &top, expression);
    let context = Context { brackets: &BRACKETS, resolve: &resolve, takes_alias: false };
    for job in inner.jobs() {
        for image in images(&inner, &job) {
            if let [Piece::Expression(expression)] = pieces(image.text.trim(), &BRACKETS)[..]
                && !job.sets(dollar_name(expression))
                && let Some(value) = pipeline.variable(&top, dollar_name(expression))
            {
                context.check(value, finder);
            }
        }
    }
}

/// The matrix comes first. A rule may replace the value that the job or the pipeline gives.
fn variable_values<'n, 's>(
    pipeline: &Pipeline<'n, 's>,
    job: &Job<'n, 's>,
    expression: &str,
) -> Values<'n, 's> {
    let mut values = Values::default();
    let name = dollar_name(expression);
    let matrix = pipeline.setting(job, "parallel").and_then(|parallel| parallel.own("matrix"));
    let legs = matrix.and_then(|matrix| pipeline.resolved(matrix)).map_or_else(Vec::new, listed);
    let in_legs = legs.iter().filter_map(|leg| leg.own(name)).flat_map(Node::items);
    values.literals.extend(in_legs.filter_map(Node::scalar));
    if legs.is_empty() || legs.iter().any(|leg| leg.own(name).is_none()) {
        let own = pipeline.variable(job, name);
        values.is_partial = own.is_none();
        let rules = pipeline.setting(job, "rules").map_or_else(Vec::new, listed);
        let of_rules = rules.into_iter().filter_map(|it| it.own("variables")?.own(name)?.scalar());
        values.literals.extend(own.into_iter().chain(of_rules));
    }
    values
}

/// `local`, `artifact` and `template` come from the repository, the pipeline or the server itself.
fn include(entry: &Node, finder: &mut Finder) {
    let field = |key: &str| entry.own(key).and_then(Node::scalar);
    if let Some(at) = field("component") {
        let text = at.text.trim();
        let (address, revision) = text.rsplit_once('@').unwrap_or((text, ""));
        // The project's path stands between the server and the component's name.
        let below = address.split_once('/').and_then(|(_, below)| below.rsplit_once('/'));
        let project = below.map_or("", |(project, _)| project);
        at_revision(at, text, project, revision, "put a full commit SHA after the `@`", finder);
    } else if let Some(project) = field("project") {
        let name = project.text.trim().trim_matches('/');
        if let Some(at) = field("ref") {
            let (revision, form) = (at.text.trim(), "set `ref` to a full commit SHA");
            at_revision(at, &format!("{name}@{revision}"), name, revision, form, finder);
        } else {
            let target = Target::Manual("it has no `ref`, so it follows the default branch".into());
            finder.add(RULE, project, name, Pin::Unpinned, target, 0);
        }
    } else if let Some(at) = field("remote").or(entry.scalar()).filter(|it| it.text.contains("://"))
    {
        let text = at.text.trim();
        let is_pinned = field("integrity").is_some()
            || text.split(['/', '=', '&']).any(|part| is_hex(part, 40));
        if !is_pinned && text.contains('$') {
            return finder.unchecked(RULE, at, UNKNOWN);
        }
        let pin = if is_pinned { Pin::Pinned } else { Pin::Unpinned };
        let target = Target::Manual("it downloads no file".to_owned());
        if let Some(added) = finder.add(RULE, at, text, pin, target, 0) {
            added.form = Some("add `integrity`, or use an address with a full commit SHA");
        }
    } else if let Some(at) = field("remote") {
        finder.unchecked(RULE, at, UNKNOWN);
    }
}

fn at_revision(
    at: &Scalar,
    text: &str,
    project: &str,
    revision: &str,
    form: &'static str,
    finder: &mut Finder,
) {
    // The commit that the pipeline itself runs for needs no pin.
    if revision.starts_with('$') && dollar_name(revision).eq_ignore_ascii_case("ci_commit_sha") {
        return;
    }
    // An `include` cannot see the variables of the file.
    if revision.contains('$') || revision.is_empty() && text.starts_with('$') {
        return finder.unchecked(RULE, at, UNKNOWN);
    }
    let pin = if is_hex(revision, 40) { Pin::Pinned } else { Pin::Unpinned };
    let target = git_target(Repository::GitLab(project.to_owned()), revision);
    if let Some(added) = finder.add(RULE, at, text, pin, target, revision.len()) {
        added.form = Some(form);
    }
}

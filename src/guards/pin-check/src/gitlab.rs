//! GitLab's pipelines: which files they are, and what a job inherits.

use std::collections::{HashMap, HashSet};
use std::path::Path;

use ci_guards_ci::GITLAB_KEYWORDS;

use crate::entry::nearest_with;
use crate::source::Source;
use crate::yaml::{self, Node, REFERENCE, Scalar};

const DEFAULTS: [&str; 5] = ["after_script", "before_script", "image", "services", "tags"];
/// GitLab follows ten levels of `!reference`.
const MOST_HOPS: usize = 10;
/// Far more than GitLab's eleven levels of `extends` come to in practice.
const MOST_ANCESTORS: usize = 100;
/// GitLab's own limit.
const MOST_INCLUDES: usize = 150;

pub(crate) fn has_name(path: &Path) -> bool {
    path.file_stem().is_some_and(|stem| stem.to_string_lossy().ends_with("gitlab-ci"))
}

/// Whether it is in a folder that holds included files, among other things.
pub(crate) fn has_place(path: &Path) -> bool {
    path.iter().any(|part| part == ".gitlab" || part == ".gitlab-ci")
}

/// An included file may have any name, and Travis and conda have a `script` too.
pub(crate) fn is_pipeline(path: &Path, root: &Node) -> bool {
    let has_any = |node: &Node, keys: &[&str]| keys.iter().any(|key| node.own(key).is_some());
    let is_job = |(name, job): (&Scalar, &Node)| {
        let runs = has_any(job, &["script", "before_script", "after_script"]);
        let is_placed = has_any(job, &["stage", "extends", "rules", "needs", "image", "tags"]);
        let parents = job.own("extends").map_or_else(Vec::new, Node::texts);
        match has_place(path) {
            _ if parents.iter().any(|parent| parent.starts_with('.')) => true,
            true => runs || has_any(job, &["extends", "trigger", "image"]),
            false => {
                runs && !job.has("provider") && (is_placed || name.text.starts_with(['.', '$']))
            }
        }
    };
    let includes = listed(root.get("include"));
    root.is_map() && has_name(path)
        || !has_any(root, &["apiVersion", "language"])
            && (root.entries().into_iter().any(is_job)
                || includes.iter().any(|it| has_any(it, &["component", "remote", "file"])))
}

/// A list's items, or the one value that stands for a list.
pub(crate) fn listed<'n, 's>(node: &'n Node<'s>) -> Vec<&'n Node<'s>> {
    if node.is_map() { vec![node] } else { node.items() }
}

/// Visits the files of the repository that `root`, which is at `path`, includes at any depth.
#[expect(clippy::disallowed_methods, reason = "the walk reports a pipeline that is unreadable")]
pub(crate) fn each_included(root: &Node, path: &Path, visit: &mut dyn FnMut(&Node)) {
    let locals = |root: &Node| -> Vec<String> {
        let all = listed(root.get("include")).into_iter();
        let names = all.filter_map(|one| one.own("local").unwrap_or(one).text());
        let inside = names.filter(|name| !name.contains(':') && !name.contains(".."));
        inside.map(|name| name.trim_start_matches('/').to_owned()).collect()
    };
    let folder = path.parent().unwrap_or(path);
    let top = nearest_with(folder, &[".git", ".gitlab-ci.yml"]).ok().flatten().unwrap_or(folder);
    let (mut waiting, mut seen) = (locals(root), HashSet::new());
    while let Some(name) = waiting.pop().filter(|_| seen.len() < MOST_INCLUDES) {
        if seen.insert(name.clone())
            && let Ok(source) = Source::read(name.clone(), &top.join(&name))
            && let Ok(documents) = yaml::parse(&source.text)
            && let Some(included) = documents.last()
        {
            waiting.extend(locals(included));
            visit(included);
        }
    }
}

/// A job and all that it extends in this file. Of two values, the earlier one's holds.
pub(crate) struct Job<'n, 's> {
    /// Whether it only serves other jobs.
    pub(crate) is_hidden: bool,
    lineage: Vec<&'n Node<'s>>,
}

impl Job<'_, '_> {
    /// One that has nothing but the defaults.
    pub(crate) fn bare() -> Self {
        Self { is_hidden: true, lineage: Vec::new() }
    }

    /// Whether it has its own value for this variable.
    pub(crate) fn sets(&self, name: &str) -> bool {
        self.lineage.iter().any(|it| it.own("variables").is_some_and(|all| all.own(name).is_some()))
    }
}

pub(crate) struct Pipeline<'n, 's> {
    root: &'n Node<'s>,
    by_name: HashMap<&'n str, &'n Node<'s>>,
}

impl<'n, 's> Pipeline<'n, 's> {
    pub(crate) fn new(root: &'n Node<'s>) -> Self {
        let entries = root.entries().into_iter();
        Self { root, by_name: entries.map(|(name, node)| (&*name.text, node)).collect() }
    }

    /// The hidden ones come last, and then a job that has nothing but the defaults. Other files
    /// may use those.
    pub(crate) fn jobs(&self) -> Vec<Job<'n, 's>> {
        let entries = self.root.entries().into_iter();
        let mut jobs: Vec<_> = entries
            .filter(|(name, job)| job.is_map() && !GITLAB_KEYWORDS.contains(&&*name.text))
            .map(|(name, job)| Job {
                is_hidden: name.text.starts_with('.'),
                lineage: self.lineage(job),
            })
            .collect();
        jobs.sort_by_key(|job| job.is_hidden);
        jobs.push(Job::bare());
        jobs
    }

    fn lineage(&self, job: &'n Node<'s>) -> Vec<&'n Node<'s>> {
        let (mut lineage, mut waiting, mut seen) = (Vec::new(), vec![job], HashSet::new());
        while let Some(next) = waiting.pop().filter(|_| lineage.len() < MOST_ANCESTORS) {
            lineage.push(next);
            let names = next.own("extends").map_or_else(Vec::new, Node::texts);
            let new = names.into_iter().take(MOST_ANCESTORS).filter(|name| seen.insert(*name));
            waiting.extend(new.filter_map(|name| self.by_name.get(name)));
        }
        lineage
    }

    pub(crate) fn setting(&self, job: &Job<'n, 's>, key: &str) -> Option<&'n Node<'s>> {
        let own = |key: &str| job.lineage.iter().find_map(|holder| holder.own(key));
        let inherits = own("inherit")
            .and_then(|inherit| inherit.own("default"))
            .is_none_or(|it| it.text() == Some("true") || it.texts().contains(&key));
        let default = || {
            let set = self.by_name.get("default").and_then(|default| default.own(key));
            set.or(self.by_name.get(key).copied()).filter(|_| inherits && DEFAULTS.contains(&key))
        };
        self.resolved(own(key).or_else(default)?)
    }

    /// Each mapping of variables, the one that holds first.
    pub(crate) fn variables(&self, job: &Job<'n, 's>) -> Vec<&'n Node<'s>> {
        let own = job.lineage.iter().filter_map(|holder| holder.own("variables"));
        own.chain(self.by_name.get("variables").copied())
            .filter_map(|it| self.resolved(it))
            .collect()
    }

    pub(crate) fn variable(&self, job: &Job<'n, 's>, name: &str) -> Option<&'n Scalar<'s>> {
        let set = self.variables(job).into_iter().find_map(|all| self.resolved(all.own(name)?))?;
        set.own("value").unwrap_or(set).scalar()
    }

    /// What a `!reference` names, or any other node itself. `None` if it is not in this file.
    pub(crate) fn resolved(&self, mut node: &'n Node<'s>) -> Option<&'n Node<'s>> {
        for _ in 0..=MOST_HOPS {
            let Some(path) = node.own(REFERENCE).map(Node::texts) else { return Some(node) };
            let (first, rest) = path.split_first()?;
            let lineage = self.lineage(self.by_name.get(first)?);
            let below = |holder: &'n Node<'s>| rest.iter().try_fold(holder, |at, key| at.own(key));
            node = lineage.into_iter().find_map(below)?;
        }
        None
    }

    /// The lines of a script, with each `!reference` in its place. `None` past `budget` bytes.
    pub(crate) fn lines(
        &self,
        job: &Job<'n, 's>,
        key: &str,
        budget: &mut usize,
    ) -> Option<Vec<&'n Scalar<'s>>> {
        let mut waiting = Vec::from_iter(self.setting(job, key).map(|node| (node, 0)));
        let mut lines = Vec::new();
        while let Some((node, hops)) = waiting.pop() {
            let node = self.resolved(node);
            let length = node.and_then(Node::text).map_or(0, str::len);
            *budget = budget.checked_sub(length + 16)?;
            match node {
                Some(Node::Scalar(line)) => lines.push(line),
                Some(list) if hops < MOST_HOPS => {
                    waiting.extend(list.items().into_iter().rev().map(|item| (item, hops + 1)));
                }
                _ => {}
            }
        }
        Some(lines)
    }
}

//! A workflow's `on`.

use crate::wildcard::wildcard;
use crate::yaml::{Node, Scalar};

pub(super) const PULL_REQUESTS: [&str; 2] = ["pull_request", "pull_request_target"];

pub(super) struct Trigger<'a> {
    /// The key or item that names the event.
    pub(super) name: &'a Scalar<'a>,
    filters: &'a Node<'a>,
}

/// The branches or the tags that a trigger takes.
pub(super) enum Filter<'a> {
    Only(Vec<&'a str>),
    AllBut(Vec<&'a str>),
}

impl<'a> Trigger<'a> {
    pub(super) fn of(workflow: &'a Node<'a>, event: &str) -> Option<Self> {
        let on = workflow.get("on");
        let listed =
            || on.items().into_iter().filter_map(Node::scalar).find(|item| item.text == event);
        match on.entry(event) {
            Some((name, filters)) => Some(Self { name, filters }),
            None => listed().map(|name| Self { name, filters: &Node::Null }),
        }
    }

    pub(super) fn types(&self) -> Vec<&'a str> {
        match self.filters.get("types").texts() {
            types if types.is_empty() => vec!["opened", "synchronize", "reopened"],
            types => types,
        }
    }

    pub(super) fn branches(&self) -> Filter<'a> {
        self.filter("branches", "tags")
    }

    pub(super) fn tags(&self) -> Filter<'a> {
        self.filter("tags", "branches")
    }

    /// A filter on the other kind alone shuts this kind out.
    fn filter(&self, kind: &str, other: &str) -> Filter<'a> {
        let list = |key: &str| Some(self.filters.get(key).texts()).filter(|list| !list.is_empty());
        let lists = |kind: &str| (list(kind), list(&format!("{kind}-ignore")));
        match (lists(kind), lists(other)) {
            ((Some(patterns), _), _) => Filter::Only(patterns),
            ((_, Some(patterns)), _) => Filter::AllBut(patterns),
            (_, (None, None)) => Filter::AllBut(Vec::new()),
            _ => Filter::Only(Vec::new()),
        }
    }
}

impl Filter<'_> {
    /// A name that no list mentions, as a contributor's branch would be.
    const ANY_NAME: &'static str = "some-unlisted-name";

    fn takes(&self, name: &str) -> bool {
        let fits =
            |pattern: &&&str| wildcard(pattern.trim_start_matches('!'), name) || **pattern == name;
        match self {
            Self::Only(patterns) => {
                patterns.iter().rfind(fits).is_some_and(|last| !last.starts_with('!'))
            }
            Self::AllBut(patterns) => !patterns.iter().any(|pattern| fits(&pattern)),
        }
    }

    pub(super) fn takes_any(&self) -> bool {
        self.takes(Self::ANY_NAME)
    }

    pub(super) fn overlaps(&self, other: &Self) -> bool {
        let lists = [self, other].into_iter().flat_map(|filter| match filter {
            Self::Only(patterns) => patterns.as_slice(),
            _ => &[],
        });
        lists.chain(&[Self::ANY_NAME]).any(|name| self.takes(name) && other.takes(name))
    }
}

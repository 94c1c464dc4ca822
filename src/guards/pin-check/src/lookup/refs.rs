//! A repository's branches and tags, from `git ls-remote`.

use std::collections::BTreeMap;

use ci_guards_core::{Fault, Halt, QueryError};
use ci_guards_git::{Git, RemoteRef};
use ci_guards_step::Wait;

/// The commit of each name.
#[derive(Debug, Default)]
pub(crate) struct Refs {
    branches: BTreeMap<String, String>,
    pub(crate) tags: BTreeMap<String, String>,
}

pub(super) fn list(url: &str, wait: &mut Wait) -> Result<Refs, Halt> {
    if wait.is_spent() {
        let fault = Fault::Unavailable("the deadline passed before this lookup started".to_owned());
        return Err(QueryError::new("git ls-remote", fault, "").into());
    }
    wait.retry(|call| Git::new(call).remote_refs(url)).map(Refs::new)
}

impl Refs {
    fn new(listing: Vec<RemoteRef>) -> Self {
        let mut refs = Self::default();
        for RemoteRef { name, id, .. } in listing {
            if let Some(branch) = name.strip_prefix("refs/heads/") {
                refs.branches.insert(branch.to_owned(), id);
            } else if let Some(tag) = name.strip_prefix("refs/tags/") {
                // The plain row of an annotated tag is the tag itself. The `^{}` row is its commit.
                match tag.strip_suffix("^{}") {
                    Some(tag) => drop(refs.tags.insert(tag.to_owned(), id)),
                    None => drop(refs.tags.entry(tag.to_owned()).or_insert(id)),
                }
            }
        }
        refs
    }

    /// The commit that `revision` names, and the name to write beside it.
    pub(crate) fn resolve(&self, revision: &str) -> Result<(&str, String), String> {
        let (branch, tag) =
            (revision.strip_prefix("refs/heads/"), revision.strip_prefix("refs/tags/"));
        let name = branch.or(tag).unwrap_or(revision);
        let on_branch = self.branches.get(name).filter(|_| tag.is_none());
        match (on_branch, self.tags.get(name).filter(|_| branch.is_none())) {
            (Some(_), Some(_)) => Err(format!("`{name}` is both a branch and a tag")),
            (Some(commit), None) => Ok((commit, name.to_owned())),
            (None, Some(commit)) => {
                Ok((commit, self.best_tag(commit, name).unwrap_or(name).to_owned()))
            }
            (None, None) if branch.is_some() && self.tags.contains_key(name) => {
                Err(format!("there is no branch `{name}`. For the tag, write `refs/tags/{name}`"))
            }
            (None, None) => Err(format!("there is no branch or tag `{name}`")),
        }
    }

    /// The most specific tag on `commit`. One that starts with `family` comes first.
    pub(crate) fn best_tag(&self, commit: &str, family: &str) -> Option<&str> {
        let tags = self.tags.iter().filter(|(_, id)| id.eq_ignore_ascii_case(commit));
        tags.map(|(tag, _)| tag.as_str()).max_by_key(|tag| {
            let numbers: Vec<_> = tag
                .split(|c: char| !c.is_ascii_digit())
                .filter_map(ci_guards_core::text::number::<u64>)
                .collect();
            let is_release =
                tag.trim_start_matches('v').chars().all(|c| c.is_ascii_digit() || c == '.');
            let is_kin = is_in_family(tag, family);
            (is_kin && !numbers.is_empty(), is_release, numbers.len(), numbers, is_kin)
        })
    }
}

/// `v4` and `v4.2.2` are in the family `v4`, and `v41` is not.
pub(crate) fn is_in_family(tag: &str, family: &str) -> bool {
    let rest = tag.trim_start_matches('v').strip_prefix(family.trim_start_matches('v'));
    rest.is_some_and(|rest| rest.is_empty() || rest.starts_with('.'))
}

//! A repository's branches and tags, from `git ls-remote`.

use std::collections::BTreeMap;

use ci_guards_step::{Fault, Halt, Program, QueryError, Wait};

use crate::pins::is_hex;

/// What git says when asking again cannot help.
const LASTING: [&str; 7] = [
    "not found",
    "does not appear to be a git repository",
    "Authentication failed",
    "terminal prompts disabled",
    "Permission denied",
    "returned error: 40",
    "certificate",
];

/// The commit of each name.
#[derive(Debug, Default)]
pub(crate) struct Refs {
    branches: BTreeMap<String, String>,
    pub(crate) tags: BTreeMap<String, String>,
}

pub(super) fn list(url: &str, wait: &mut Wait) -> Result<Refs, Halt> {
    // Credentials in `--github-url` must not reach a log.
    let credentials =
        url.split_once("://").and_then(|(_, rest)| rest.split('/').next()?.rsplit_once('@'));
    let hide = |text: &str| {
        credentials.map_or(text.to_owned(), |(user, _)| text.replace(&format!("{user}@"), ""))
    };
    let asked = format!("git ls-remote {}", hide(url));
    if wait.is_spent() {
        let fault = Fault::Unavailable("the deadline passed before its turn".to_owned());
        return Err(QueryError::new(asked, fault, "").into());
    }
    wait.retry(|call| {
        let git =
            Program::new("git").called(&asked).env("GIT_TERMINAL_PROMPT", "0").env("LC_ALL", "C");
        let (fault, said) = match git.args(["ls-remote", "--heads", "--tags", "--", url]).ask(call)
        {
            Ok(reply) if reply.stderr.contains("error:") => (Fault::Complained, reply.stderr),
            Ok(reply) => match Refs::parse(&String::from_utf8_lossy(&reply.stdout)) {
                Ok(refs) => return Ok(refs),
                Err(problem) => (Fault::Unreadable(problem.to_owned()), reply.stderr),
            },
            Err(Halt::Query(error)) if LASTING.iter().any(|sign| error.said.contains(sign)) => {
                let cause = "there is no such repository, or git has no credentials for it";
                (Fault::Refused(cause.to_owned()), error.said)
            }
            Err(Halt::Query(error)) => (error.fault, error.said),
            Err(signal) => return Err(signal),
        };
        Err(QueryError::new(&asked, fault, hide(&said)).into())
    })
}

impl Refs {
    pub(crate) fn parse(listing: &str) -> Result<Self, &'static str> {
        if !listing.ends_with('\n') {
            return Err("it is empty or cut off");
        }
        let mut refs = Self::default();
        for line in listing.lines() {
            let row = line.split_once('\t').filter(|(id, _)| is_hex(id, 40));
            let (id, name) = row.ok_or("a line is no commit and name")?;
            if let Some(branch) = name.strip_prefix("refs/heads/") {
                refs.branches.insert(branch.to_owned(), id.to_owned());
            } else if let Some(tag) = name.strip_prefix("refs/tags/") {
                // The plain row of an annotated tag is the tag itself. The `^{}` row is its commit.
                match tag.strip_suffix("^{}") {
                    Some(tag) => drop(refs.tags.insert(tag.to_owned(), id.to_owned())),
                    None => drop(refs.tags.entry(tag.to_owned()).or_insert_with(|| id.to_owned())),
                }
            }
        }
        Ok(refs)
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
                .filter_map(ci_guards_step::text::number::<u64>)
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

//! Collects the references of one document.

use std::collections::HashSet;

use super::reference::{Pin, Reference, Repository, Slot, Target};
use crate::finding::Rule;
use crate::source::Source;
use crate::yaml::Scalar;

#[derive(Debug, Default)]
pub(crate) struct Found {
    pub(crate) references: Vec<Reference>,
    pub(crate) aliases: Vec<String>,
}

pub(super) struct Finder<'a> {
    pub(super) source: &'a Source,
    pub(super) found: Found,
    /// An anchored value is reported once, where it is written.
    pub(super) seen: HashSet<usize>,
}

impl Finder<'_> {
    /// Adds the reference that `at` holds. Its pin takes the place of its last `tail` bytes.
    pub(super) fn add(
        &mut self,
        rule: Rule,
        at: &Scalar,
        text: &str,
        pin: Pin,
        target: Target,
        tail: usize,
    ) -> Option<&mut Reference> {
        if !self.seen.insert(at.span.start) {
            return None;
        }
        let (written, target, tail) = match at.written_in(&self.source.text) {
            Some(written) => (written, target, tail),
            None => (at.span.clone(), Target::Manual("it is folded or escaped".to_owned()), 0),
        };
        self.found.references.push(Reference {
            rule,
            text: text.to_owned(),
            spot: self.source.spot(written.clone()),
            pin,
            target,
            slot: Slot::Text(written.end - tail..written.end),
            span: at.span.clone(),
            comment: None,
            form: None,
        });
        self.found.references.last_mut()
    }

    pub(super) fn unchecked(&mut self, rule: Rule, at: &Scalar, why: &str) {
        let (pin, target) = (Pin::Unchecked(why.to_owned()), Target::Manual(why.to_owned()));
        self.add(rule, at, at.text.trim(), pin, target, 0);
    }
}

/// A repository's name may come from an untrusted pull request, and goes into a URL.
pub(super) fn git_target(repository: Repository, revision: &str) -> Target {
    let is_sound = |name: &str, most_parts: usize| {
        name.split('/').count() <= most_parts
            && name.split('/').all(|p| !["", ".", ".."].contains(&p))
    };
    let is_plain = |byte: u8| byte.is_ascii_alphanumeric() || b"-_./".contains(&byte);
    let is_valid = match &repository {
        Repository::GitHub(name) => {
            is_sound(name, 2) && name.contains('/') && name.bytes().all(is_plain)
        }
        // GitLab nests up to 20 groups.
        Repository::GitLab(name) => is_sound(name, 22) && name.bytes().all(is_plain),
        Repository::Azure(name) => is_sound(name, 2) && !name.contains('$'),
    };
    if is_valid && !revision.is_empty() {
        Target::Git { repository, revision: revision.to_owned() }
    } else {
        Target::Manual("it does not name a repository and a revision".to_owned())
    }
}

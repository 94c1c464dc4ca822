//! Finds the references in a pipeline, and says whether each is pinned.

mod azure;
mod comment;
mod github;
mod image;

use std::collections::HashSet;
use std::ops::Range;

pub(crate) use comment::{Layout, is_alone};
pub(crate) use image::Image;

use crate::finding::{Finding, Rule, Spot, Unchecked};
use crate::pipeline::Kind;
use crate::settings::Settings;
use crate::source::Source;
use crate::yaml::{Node, Scalar};

#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) enum Pin {
    Pinned,
    Unpinned,
    /// Why it cannot be resolved.
    Unchecked(String),
    /// A bare word on Azure: an image, or the name of a container resource.
    Alias,
}

/// A git repository, as a pipeline names it.
#[derive(Debug, Clone, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub(crate) enum Repository {
    GitHub(String),
    Azure(String),
}

/// Whom to ask for the pin.
#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) enum Target {
    Git {
        repository: Repository,
        revision: String,
    },
    Image(Image),
    /// Why `--fix` cannot write it.
    Manual(String),
}

/// Where a pin is written.
#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) enum Slot {
    /// In place of this text.
    Text(Range<usize>),
    /// As a new `ref`, beside the key that starts here.
    NewRef { beside: usize },
}

#[derive(Debug, Clone)]
pub(crate) struct Reference {
    pub(crate) rule: Rule,
    pub(crate) text: String,
    pub(crate) spot: Spot,
    pub(crate) pin: Pin,
    pub(crate) target: Target,
    pub(crate) slot: Slot,
    /// The whole scalar.
    pub(crate) span: Range<usize>,
    /// The comment that belongs to a pinned revision, without its `#`.
    pub(crate) comment: Option<String>,
}

pub(crate) fn is_hex(text: &str, digits: usize) -> bool {
    text.len() == digits && text.bytes().all(|byte| byte.is_ascii_hexdigit())
}

impl Reference {
    /// The text without its revision, tag or digest.
    pub(crate) fn name(&self) -> &str {
        match self.rule {
            Rule::UnpinnedImage => image::split(&self.text).0,
            _ => self.text.split('@').next().unwrap_or(&self.text),
        }
    }

    /// Whether the user wants it pinned.
    pub(crate) fn is_wanted(&self, settings: &Settings) -> bool {
        settings.is_on(self.rule)
            && !self.spot.ignored.contains(&self.rule)
            && !settings.allows(self.name(), &self.text)
    }

    /// Nothing, if it is pinned.
    pub(crate) fn verdict(&self) -> Option<Result<Finding, Unchecked>> {
        let (text, spot) =
            (|| ci_guards_step::text::excerpt(&self.text, 300), || self.spot.clone());
        let why = match &self.pin {
            Pin::Pinned => return None,
            Pin::Unchecked(why) => why,
            Pin::Alias => "no file that was read declares a container resource of this name",
            Pin::Unpinned => {
                let (lacks, form) = match self.rule {
                    Rule::UnpinnedImage => ("a digest", "add `@sha256:…`"),
                    Rule::UnpinnedTemplate => ("a commit", "set `ref` to a full commit SHA"),
                    _ => ("a commit", "put a full commit SHA after the `@`"),
                };
                let fix = match &self.target {
                    Target::Manual(why) => format!("{form}. `--fix` cannot: {why}"),
                    _ => format!("{form}, or run `pin-check --fix`"),
                };
                let problem = format!("`{}` is not pinned to {lacks}", text());
                return Some(Ok(Finding::new(self.rule, spot(), problem, fix)));
            }
        };
        Some(Err(Unchecked { spot: spot(), why: format!("`{}`: {why}", text()) }))
    }
}

#[derive(Debug, Default)]
pub(crate) struct Found {
    pub(crate) references: Vec<Reference>,
    pub(crate) aliases: Vec<String>,
}

pub(crate) fn find(kind: Kind, root: &Node, source: &Source) -> Found {
    let mut finder = Finder { source, found: Found::default(), seen: HashSet::new() };
    match kind {
        Kind::Workflow => github::workflow(root, &mut finder),
        Kind::Action => github::action(root, &mut finder),
        Kind::Azure => azure::pipeline(root, &mut finder),
    }
    let mut found = finder.found;
    found.references.sort_by_key(|reference| reference.span.start);
    comment::attach(&mut found.references, root, source);
    found
}

struct Finder<'a> {
    source: &'a Source,
    found: Found,
    /// An anchored value is reported once, where it is written.
    seen: HashSet<usize>,
}

impl Finder<'_> {
    /// Adds the reference that `at` holds. Its pin takes the place of its last `tail` bytes.
    fn add(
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
        });
        self.found.references.last_mut()
    }

    fn unchecked(&mut self, rule: Rule, at: &Scalar, why: &str) {
        let (pin, target) = (Pin::Unchecked(why.to_owned()), Target::Manual(why.to_owned()));
        self.add(rule, at, at.text.trim(), pin, target, 0);
    }
}

/// A repository's name may come from a stranger's pull request, and goes into a URL.
fn git_target(repository: Repository, revision: &str) -> Target {
    let is_sound = |name: &str, most_parts: usize| {
        name.split('/').count() <= most_parts
            && name.split('/').all(|p| !["", ".", ".."].contains(&p))
    };
    let is_plain = |byte: u8| byte.is_ascii_alphanumeric() || b"-_./".contains(&byte);
    let is_valid = match &repository {
        Repository::GitHub(name) => {
            is_sound(name, 2) && name.contains('/') && name.bytes().all(is_plain)
        }
        Repository::Azure(name) => is_sound(name, 2) && !name.contains('$'),
    };
    if is_valid && !revision.is_empty() {
        Target::Git { repository, revision: revision.to_owned() }
    } else {
        Target::Manual("it does not name a repository and a revision".to_owned())
    }
}

//! An event, in terms that are the same on every platform.

use std::str::FromStr;

use ci_guards_core::{Fault, QueryError, text};
use clap::ValueEnum;

use crate::variable::Variable;

/// The kinds of event, as the flags and the settings name them.
#[derive(Debug, Clone, Copy, PartialEq, Eq, ValueEnum)]
#[value(rename_all = "snake_case")]
pub enum EventKind {
    PullRequest,
    Push,
    Tag,
    Manual,
    Schedule,
    MergeQueue,
    /// Such as another pipeline's completion.
    #[value(skip)]
    Other,
    /// Any of these, where the CI system does not tell which.
    #[value(skip)]
    Unknown,
}

/// What started a run.
#[derive(Debug, Clone)]
pub struct Event {
    pub kind: EventKind,
    /// No CI system started it.
    pub is_local: bool,
    /// The branch of a push, or the base branch of a pull request or merge queue.
    pub branch: Option<String>,
    pub default_branch: Option<String>,
    /// `None` where the system does not say.
    pub draft: Option<bool>,
    pub fork: Option<bool>,
    pub labels: Option<Vec<String>>,
    /// The labels that this very event adds.
    pub added_labels: Vec<String>,
    /// The run repeats an earlier event, so a pull request's labels and base may be out of date.
    pub is_replayed: bool,
    /// The pull request's number on GitHub.
    pub number: Option<u64>,
    /// GitHub's `author_association`.
    pub author: Option<String>,
    /// The `tiers` input of a manual run.
    pub chosen: Option<String>,
    pub base: Base,
    /// `None` for the work tree.
    pub head: Option<String>,
}

/// What the changes of a run are counted from.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Base {
    /// From the merge base with this commit.
    Revision(String),
    /// The same, but a test merge's first parent is newer than what the event names.
    Target(String),
    /// From the merge base with this branch of `origin`, which a reused checkout may have out of date.
    Branch(String),
    /// From this commit, which must be an ancestor.
    Before(String),
    DefaultBranch,
    /// Every run of this kind counts as a change.
    NotCompared,
    Unknown(&'static str),
}

impl Base {
    pub(crate) fn of_branch(branch: Option<String>) -> Self {
        branch.map_or(Self::Unknown("its base branch is not named"), Self::Branch)
    }
}

/// The labels in a list with commas.
pub(crate) fn labels_in(list: &str) -> Vec<String> {
    list.split(',').map(str::trim).filter(|label| !label.is_empty()).map(str::to_owned).collect()
}

/// The short name of a branch that may be given as `refs/heads/…`.
pub(crate) fn short_name(reference: &str) -> &str {
    reference.strip_prefix("refs/heads/").unwrap_or(reference)
}

/// The name that a checkout has for a branch of `origin`.
pub fn on_origin(branch: &str) -> String {
    format!("refs/remotes/origin/{}", short_name(branch))
}

impl Event {
    /// An event of which only the kind is known.
    pub fn new(kind: EventKind) -> Self {
        let base = match kind {
            EventKind::PullRequest | EventKind::MergeQueue => Base::DefaultBranch,
            EventKind::Push => Base::Unknown("the commit before this push is not known"),
            EventKind::Tag => Base::Unknown("a tag has nothing to be compared with"),
            EventKind::Manual | EventKind::Schedule | EventKind::Other | EventKind::Unknown => {
                Base::NotCompared
            }
        };
        let (draft, fork) = (Some(false), Some(false));
        Self {
            kind,
            is_local: false,
            branch: None,
            draft,
            fork,
            labels: Some(Vec::new()),
            added_labels: Vec::new(),
            is_replayed: false,
            number: None,
            author: None,
            default_branch: None,
            chosen: None,
            base,
            head: None,
        }
    }

    /// An event of which nothing is known, and why not.
    pub(crate) fn unknown(why: &'static str) -> Self {
        let base = Base::Unknown(why);
        Self { draft: None, fork: None, labels: None, base, ..Self::new(EventKind::Unknown) }
    }

    /// A push of `refs/heads/…` or `refs/tags/…`. Other systems see GitHub's merge queue only as a
    /// push to `gh-readonly-queue/TARGET/pr-…`.
    pub(crate) fn push(reference: &str) -> Self {
        let branch = short_name(reference);
        let entry = branch.strip_prefix("gh-readonly-queue/");
        if let Some((target, _)) = entry.and_then(|entry| entry.rsplit_once('/')) {
            let (branch, base) = (Some(target.to_owned()), Base::Revision(on_origin(target)));
            return Self { branch, base, ..Self::new(EventKind::MergeQueue) };
        }
        match reference.starts_with("refs/tags/") {
            true => Self::new(EventKind::Tag),
            false => Self { branch: Some(branch.to_owned()), ..Self::new(EventKind::Push) },
        }
    }
}

impl EventKind {
    /// Its name in the flags, the settings and the results.
    pub fn name(self) -> String {
        let unnamed = if self == Self::Unknown { "unknown" } else { "other" };
        self.to_possible_value().map_or(unnamed.to_owned(), |value| value.get_name().to_owned())
    }
}

impl FromStr for EventKind {
    type Err = String;

    fn from_str(name: &str) -> Result<Self, String> {
        ValueEnum::from_str(name, false).map_err(|_| {
            let names: Vec<_> = Self::value_variants().iter().map(|kind| kind.name()).collect();
            let hint = text::suggestion(name, names.iter().map(String::as_str));
            format!("`{name}` is not an event; {hint}")
        })
    }
}

pub(crate) fn required(variable: Variable) -> Result<String, QueryError> {
    variable.text().ok_or_else(|| not_set(variable))
}

pub(crate) fn not_set(variable: Variable) -> QueryError {
    unreadable(format!("{variable} is not set"))
}

pub(crate) fn unreadable(problem: impl AsRef<str>) -> QueryError {
    QueryError::new("the event", Fault::Inaccessible, problem)
}

//! What started the run, in terms that are the same on GitHub, on Azure and on a laptop.

mod azure;
mod github;

use std::str::FromStr;

use ci_guards_step::{Ci, Fault, QueryError};
use clap::ValueEnum;

use crate::args::Comparison;

#[derive(Debug, Clone, Copy, PartialEq, Eq, ValueEnum)]
#[value(rename_all = "snake_case")]
pub(crate) enum Kind {
    PullRequest,
    Push,
    Tag,
    Manual,
    Schedule,
    MergeQueue,
    /// Such as another pipeline's completion.
    #[value(skip)]
    Other,
}

impl Kind {
    pub(crate) fn name(self) -> String {
        self.to_possible_value()
            .map_or_else(|| "other".to_owned(), |value| value.get_name().to_owned())
    }
}

impl FromStr for Kind {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        ValueEnum::from_str(text, false).map_err(|_| {
            let names: Vec<_> = Self::value_variants().iter().map(|kind| kind.name()).collect();
            format!(
                "`{text}` is no event; {}",
                ci_guards_config::suggestion(text, names.iter().map(String::as_str))
            )
        })
    }
}

#[derive(Debug, Clone)]
pub(crate) struct Event {
    pub(crate) kind: Kind,
    /// No CI system started it.
    pub(crate) is_local: bool,
    pub(crate) branch: Option<String>,
    /// `None` where the system does not say.
    pub(crate) draft: Option<bool>,
    pub(crate) fork: Option<bool>,
    pub(crate) labels: Vec<String>,
    /// The `tiers` input of a manual run.
    pub(crate) chosen: Option<String>,
    pub(crate) base: Base,
    /// `None` for the work tree.
    pub(crate) head: Option<String>,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) enum Base {
    /// From the merge base with this commit.
    Revision(String),
    /// The same, but a test merge's first parent is newer than what the event names.
    Target(String),
    /// From this commit, which must be an ancestor.
    Before(String),
    DefaultBranch,
    /// Every run of this kind counts as a change.
    NotCompared,
    Unknown(&'static str),
}

impl Event {
    pub(crate) fn new(kind: Kind) -> Self {
        let base = match kind {
            Kind::PullRequest | Kind::MergeQueue => Base::DefaultBranch,
            Kind::Push => Base::Unknown("the commit before this push is not known"),
            Kind::Tag => Base::Unknown("a tag has nothing to be compared with"),
            Kind::Manual | Kind::Schedule | Kind::Other => Base::NotCompared,
        };
        let (draft, fork) = (Some(false), Some(false));
        Self {
            kind,
            is_local: false,
            branch: None,
            draft,
            fork,
            labels: Vec::new(),
            chosen: None,
            base,
            head: None,
        }
    }

    pub(crate) fn read(ci: Ci, flags: &Comparison) -> Result<Self, QueryError> {
        let mut event = match (flags.event, ci) {
            (Some(kind), _) => Self { is_local: ci == Ci::None, ..Self::new(kind) },
            (None, Ci::None) => Self { is_local: true, ..Self::new(Kind::PullRequest) },
            (None, Ci::GitHub) => github::read()?,
            (None, Ci::Azure) => azure::read()?,
        };
        event.base = flags.base.clone().map_or(event.base, Base::Revision);
        event.head = flags.head.clone().or(event.head);
        Ok(event)
    }

    /// A push of `refs/heads/…` or `refs/tags/…`.
    fn push(reference: &str) -> Self {
        let branch = reference.strip_prefix("refs/heads/").unwrap_or(reference);
        match reference.starts_with("refs/tags/") {
            true => Self::new(Kind::Tag),
            false => Self { branch: Some(branch.to_owned()), ..Self::new(Kind::Push) },
        }
    }
}

fn variable(name: &str) -> Option<String> {
    std::env::var_os(name)
        .map(|value| value.to_string_lossy().into_owned())
        .filter(|value| !value.is_empty())
}

fn required(name: &str) -> Result<String, QueryError> {
    variable(name).ok_or_else(|| unreadable(format!("{name} is not set")))
}

fn unreadable(problem: impl AsRef<str>) -> QueryError {
    QueryError::new("the event", Fault::Inaccessible, problem)
}

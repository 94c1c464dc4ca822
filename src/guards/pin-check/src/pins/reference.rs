//! A reference to an action, an image or a repository.

use std::ops::Range;

use super::image_name::{Image, split_tag};
use crate::finding::{Finding, Remarks, Rule, Spot, Unchecked};
use crate::settings::Settings;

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
    GitLab(String),
}

/// Where to look up the pin.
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
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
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
    /// How to pin it, if that is not the usual way of its rule.
    pub(crate) form: Option<&'static str>,
}

impl Reference {
    /// The text without its revision, tag or digest.
    pub(crate) fn name(&self) -> &str {
        match self.rule {
            Rule::UnpinnedImage => split_tag(&self.text).0,
            _ => self.text.split(self.separator()).next().unwrap_or(&self.text),
        }
    }

    /// What stands before its revision. A Buildkite plugin has a `#`.
    pub(crate) fn separator(&self) -> char {
        if self.text.contains('#') { '#' } else { '@' }
    }

    /// Whether the user wants it pinned.
    pub(crate) fn is_wanted(&self, settings: &Settings) -> bool {
        settings.is_on(self.rule)
            && !self.spot.ignored.contains(&self.rule)
            && !settings.allows(self.name(), &self.text)
    }

    /// Adds its finding or remark. A pinned reference has none.
    pub(crate) fn judge(&self, remarks: &mut Remarks) {
        let (text, spot) =
            (|| ci_guards_core::text::excerpt(&self.text, 300), || self.spot.clone());
        let why = match &self.pin {
            Pin::Pinned => return,
            Pin::Unchecked(why) => why,
            Pin::Alias => "no file that was read declares a container resource of this name",
            Pin::Unpinned => {
                let (lacks, form) = match self.rule {
                    Rule::UnpinnedImage => ("a digest", "add `@sha256:…`"),
                    Rule::UnpinnedTemplate => ("a commit", "set `ref` to a full commit SHA"),
                    _ => ("a commit", "put a full commit SHA after the `@`"),
                };
                let form = self.form.unwrap_or(form);
                let fix = match &self.target {
                    Target::Manual(why) => format!("{form}. `--fix` cannot do this: {why}"),
                    _ => format!("{form}, or run `pin-check --fix`"),
                };
                let problem = format!("`{}` is not pinned to {lacks}", text());
                return remarks.findings.push(Finding::new(self.rule, spot(), problem, fix));
            }
        };
        remarks.unchecked.push(Unchecked { spot: spot(), why: format!("`{}`: {why}", text()) });
    }
}

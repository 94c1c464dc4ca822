//! What every rule of the audit is, and what it is shown.

use crate::entry::Entry;
use crate::finding::{Finding, Spot};
use crate::pipeline::PipelineKind;
use crate::shell::Site;
use crate::source::Source;
use crate::yaml::{Node, Scalar};

/// A rule overrides the hooks that it needs. It returns findings, and changes nothing.
pub(super) trait Audit {
    /// Judges a GitHub workflow as a whole.
    fn workflow(&self, _: &Subject) -> Vec<Finding> {
        Vec::new()
    }

    /// Judges any other pipeline as a whole.
    fn pipeline(&self, _: &Subject) -> Vec<Finding> {
        Vec::new()
    }

    /// Whether [`Self::command`] could find something in this shell. This spares most steps the parser.
    fn may_apply(&self, _script: &str) -> bool {
        false
    }

    /// Judges one command of a step, or of a script that a step calls.
    fn command(&self, _: &Site) -> Option<Finding> {
        None
    }
}

/// One document of a pipeline file.
pub(crate) struct Subject<'a> {
    pub(crate) kind: PipelineKind,
    pub(crate) root: &'a Node<'a>,
    pub(crate) source: &'a Source,
    pub(crate) entry: &'a Entry,
}

impl Subject<'_> {
    pub(super) fn spot(&self, at: &Scalar) -> Spot {
        self.source.spot(at.written_in(&self.source.text).unwrap_or(at.span.clone()))
    }

    pub(super) fn jobs(&self) -> impl Iterator<Item = &Node<'_>> {
        self.root.get("jobs").entries().into_iter().map(|(_, job)| job)
    }
}

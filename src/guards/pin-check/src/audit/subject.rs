//! What the rules about a whole pipeline are shown.

use crate::entry::Entry;
use crate::finding::Spot;
use crate::pipeline::PipelineKind;
use crate::source::Source;
use crate::yaml::{Node, Scalar};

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

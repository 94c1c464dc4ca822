//! Finds the references in a pipeline, and says whether each is pinned.

mod azure;
mod buildkite;
mod comment;
mod finder;
mod github;
mod gitlab;
mod image;
mod image_name;
mod reference;

use std::collections::HashSet;
use std::path::Path;

pub(crate) use comment::{Layout, is_alone};
use finder::{Finder, Found};
pub(crate) use image_name::{Image, is_hex, split_tag};
pub(crate) use reference::{Pin, Reference, Repository, Slot, Target};

use crate::pipeline::PipelineKind;
use crate::source::Source;
use crate::yaml::Node;

pub(crate) fn find(kind: PipelineKind, root: &Node, source: &Source, path: &Path) -> Found {
    let mut finder = Finder { source, found: Found::default(), seen: HashSet::new() };
    match kind {
        PipelineKind::Workflow => github::workflow(root, &mut finder),
        PipelineKind::Action => github::action(root, &mut finder),
        PipelineKind::Azure => azure::pipeline(root, &mut finder),
        PipelineKind::GitLab => gitlab::pipeline(root, path, &mut finder),
        PipelineKind::Buildkite => buildkite::pipeline(root, &mut finder),
    }
    let mut found = finder.found;
    found.references.sort_by_key(|reference| reference.span.start);
    comment::attach(&mut found.references, root, source);
    found
}

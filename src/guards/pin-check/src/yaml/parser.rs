//! Builds the tree from granit-parser's events, within limits.

use std::collections::HashMap;
use std::ops::Range;

use granit_parser::{Event, Parser, ScalarStyle};

use super::node::{Node, REFERENCE, Scalar};

const MOST_DEPTH: usize = 128;
/// With aliases expanded. A scalar counts once more for each 64 bytes.
const MOST_NODES: usize = 1_000_000;

#[derive(Debug)]
pub(crate) struct Error {
    pub(crate) offset: usize,
    pub(crate) message: String,
}

/// A node, with what it amounts to once its aliases are expanded.
#[derive(Clone)]
struct Sized<'s> {
    node: Node<'s>,
    weight: usize,
    height: usize,
}

struct Open {
    anchor: usize,
    is_reference: bool,
    first_child: usize,
    weight_before: usize,
    height: usize,
}

#[derive(Default)]
struct Builder<'s> {
    /// Finished documents, and then the children of each open collection.
    nodes: Vec<Node<'s>>,
    open: Vec<Open>,
    anchors: HashMap<usize, Sized<'s>>,
    weight: usize,
}

/// Returns each document.
pub(crate) fn parse(text: &str) -> Result<Vec<Node<'_>>, Error> {
    let mut builder = Builder::default();
    let options = granit_parser::options! { emit_comments: false };
    for event in Parser::new_from_str_with_options(text, options) {
        let (event, span) = event.map_err(|error| Error {
            offset: error.marker().byte_offset().unwrap_or(0).min(text.len()),
            message: error.info(),
        })?;
        let mut span = span.byte_range().unwrap_or(0..0);
        // The span of a block scalar runs on over the blank lines after it.
        span.end = span.start
            + text
                .get(span.clone())
                .map_or(0, |written| written.trim_end_matches([' ', '\t', '\r', '\n']).len());
        let offset = span.start;
        builder.take(event, span).map_err(|message| Error { offset, message })?;
    }
    Ok(builder.nodes)
}

impl<'s> Builder<'s> {
    fn take(&mut self, event: Event<'s>, span: Range<usize>) -> Result<(), String> {
        let is_reference = matches!(&event, Event::SequenceStart { tag: Some(tag), .. } if tag.suffix() == "reference");
        match event {
            Event::Scalar { value, style, anchor_id, .. } => {
                let weight = 1 + value.len() / 64;
                let is_block =
                    matches!(style, ScalarStyle::Literal { .. } | ScalarStyle::Folded { .. });
                let node = match style {
                    ScalarStyle::Plain { .. } => Node::plain(value, span),
                    _ if is_block && value.trim().is_empty() => Node::Null,
                    _ => Node::Scalar(Scalar { text: value, span, is_block }),
                };
                self.weight += weight;
                self.add(Sized { node, weight, height: 0 }, anchor_id)
            }
            Event::Alias { anchor_id, .. } => {
                let target = self.anchors.get(&anchor_id).cloned();
                let target = target.ok_or("an alias stands inside its own anchor")?;
                self.weight += target.weight;
                self.add(target, 0)
            }
            Event::SequenceStart { anchor_id, .. } | Event::MappingStart { anchor_id, .. } => {
                let (first_child, weight_before) = (self.nodes.len(), self.weight);
                self.open.push(Open {
                    anchor: anchor_id,
                    is_reference,
                    first_child,
                    weight_before,
                    height: 1,
                });
                self.weight += 1;
                self.check_limits(0)
            }
            Event::SequenceEnd { .. } => self.close(|children| Node::List(children.collect())),
            Event::MappingEnd { .. } => self.close(|mut children| {
                let pairs = std::iter::from_fn(|| children.next().zip(children.next()));
                let named = pairs.filter_map(|pair| match pair {
                    (Node::Scalar(key), value) => Some((key, value)),
                    _ => None,
                });
                Node::Map(named.collect())
            }),
            _ => Ok(()),
        }
    }

    fn close(&mut self, make: fn(std::vec::Drain<Node<'s>>) -> Node<'s>) -> Result<(), String> {
        let open = self.open.pop().ok_or("a collection ends that never began")?;
        let mut node = make(self.nodes.drain(open.first_child..));
        if open.is_reference {
            let key = Scalar { text: REFERENCE.into(), span: 0..0, is_block: false };
            node = Node::Map([(key, node)].into());
        }
        let weight = self.weight - open.weight_before;
        self.add(Sized { node, weight, height: open.height }, open.anchor)
    }

    fn add(&mut self, sized: Sized<'s>, anchor: usize) -> Result<(), String> {
        self.check_limits(sized.height)?;
        if anchor != 0 {
            self.anchors.insert(anchor, sized.clone());
        }
        if let Some(parent) = self.open.last_mut() {
            parent.height = parent.height.max(sized.height + 1);
        }
        self.nodes.push(sized.node);
        Ok(())
    }

    fn check_limits(&self, height: usize) -> Result<(), String> {
        if self.open.len() + height > MOST_DEPTH {
            Err(format!("it is nested more than {MOST_DEPTH} levels deep"))
        } else if self.weight > MOST_NODES {
            Err("it has more than a million nodes, with its aliases expanded".to_owned())
        } else {
            Ok(())
        }
    }
}

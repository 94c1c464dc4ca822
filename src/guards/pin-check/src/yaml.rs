//! YAML as a plain tree with positions. No schema is applied, so new keys and odd types pass.

use std::borrow::Cow;
use std::collections::HashMap;
use std::ops::Range;
use std::rc::Rc;

use granit_parser::{Event, Parser, ScalarStyle};

const MOST_DEPTH: usize = 128;
/// With aliases expanded. A scalar counts once more for each 64 bytes.
const MOST_NODES: usize = 1_000_000;

#[derive(Debug, Clone)]
pub(crate) struct Scalar<'s> {
    pub(crate) text: Cow<'s, str>,
    /// Quotes included. A block scalar starts at its first character of content.
    pub(crate) span: Range<usize>,
    pub(crate) is_block: bool,
}

impl Scalar<'_> {
    /// Where the value is written in `source`, without quotes and white space.
    pub(crate) fn written_in(&self, source: &str) -> Option<Range<usize>> {
        let value = self.text.trim();
        let start = self.span.start + source.get(self.span.clone())?.find(value)?;
        Some(start..start + value.len())
    }
}

#[derive(Debug, Clone)]
pub(crate) enum Node<'s> {
    Null,
    Scalar(Scalar<'s>),
    List(Rc<[Node<'s>]>),
    Map(Rc<[(Scalar<'s>, Node<'s>)]>),
}

const NULL: &Node<'static> = &Node::Null;

/// `${{ if … }}`, `${{ each … }}` and `<<` put what is below them in their own place.
fn is_insertion(key: &Scalar) -> bool {
    let directive = key.text.strip_prefix("${{").map(str::trim_start);
    let words = ["if", "else", "each", "insert"];
    key.text == "<<"
        || directive.is_some_and(|rest| words.iter().any(|word| rest.starts_with(word)))
}

impl<'s> Node<'s> {
    pub(crate) fn scalar(&self) -> Option<&Scalar<'s>> {
        if let Self::Scalar(scalar) = self { Some(scalar) } else { None }
    }

    pub(crate) fn text(&self) -> Option<&str> {
        self.scalar().map(|scalar| scalar.text.trim())
    }

    pub(crate) fn is_null(&self) -> bool {
        matches!(self, Self::Null)
    }

    pub(crate) fn is_map(&self) -> bool {
        matches!(self, Self::Map(_))
    }

    /// A mapping's entries, with those of each insertion in its place.
    pub(crate) fn entries(&self) -> Vec<(&Scalar<'s>, &Self)> {
        let mut entries = Vec::new();
        self.visit_entries(&mut |key, value| entries.push((key, value)));
        entries
    }

    fn visit_entries<'n>(&'n self, visit: &mut impl FnMut(&'n Scalar<'s>, &'n Self)) {
        let Self::Map(entries) = self else { return };
        for (key, value) in entries.iter() {
            match value {
                _ if !is_insertion(key) => visit(key, value),
                Self::List(items) => items.iter().for_each(|item| item.visit_entries(visit)),
                _ => value.visit_entries(visit),
            }
        }
    }

    /// Every value of a key, whatever its case. Each branch of a condition may give one.
    pub(crate) fn all(&self, name: &str) -> Vec<&Self> {
        let mut values = Vec::new();
        self.visit_entries(&mut |key, value| {
            values.extend(key.text.eq_ignore_ascii_case(name).then_some(value));
        });
        values
    }

    pub(crate) fn entry(&self, name: &str) -> Option<(&Scalar<'s>, &Self)> {
        let mut first = None;
        self.visit_entries(&mut |key, value| {
            first = first.or(key.text.eq_ignore_ascii_case(name).then_some((key, value)));
        });
        first
    }

    pub(crate) fn get(&self, name: &str) -> &Self {
        self.entry(name).map_or(NULL, |(_, value)| value)
    }

    pub(crate) fn has(&self, name: &str) -> bool {
        self.entry(name).is_some()
    }

    /// A list's items, with those of each insertion in its place. A scalar is a list of one.
    pub(crate) fn items(&self) -> Vec<&Self> {
        fn flatten<'n, 's>(item: &'n Node<'s>, into: &mut Vec<&'n Node<'s>>) {
            match item {
                Node::List(items) => items.iter().for_each(|item| flatten(item, into)),
                Node::Map(entries)
                    if entries.iter().all(|(k, _)| is_insertion(k) && k.text != "<<") =>
                {
                    entries.iter().for_each(|(_, value)| flatten(value, into));
                }
                _ => into.push(item),
            }
        }
        let mut items = Vec::new();
        if matches!(self, Self::List(_) | Self::Scalar(_)) {
            flatten(self, &mut items);
        }
        items
    }

    /// The items of every list under this key.
    pub(crate) fn items_of(&self, name: &str) -> Vec<&Self> {
        self.all(name).into_iter().flat_map(Self::items).collect()
    }

    pub(crate) fn texts(&self) -> Vec<&str> {
        self.items().into_iter().filter_map(Self::text).collect()
    }

    /// Every key and value, at any depth.
    pub(crate) fn visit_scalars<'n>(&'n self, visit: &mut impl FnMut(&'n Scalar<'s>)) {
        match self {
            Self::Null => {}
            Self::Scalar(scalar) => visit(scalar),
            Self::List(items) => items.iter().for_each(|item| item.visit_scalars(visit)),
            Self::Map(entries) => entries.iter().for_each(|(key, value)| {
                visit(key);
                value.visit_scalars(visit);
            }),
        }
    }
}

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
        let span = span.byte_range().unwrap_or(0..0);
        let offset = span.start;
        builder.take(event, span).map_err(|message| Error { offset, message })?;
    }
    Ok(builder.nodes)
}

impl<'s> Builder<'s> {
    fn take(&mut self, event: Event<'s>, span: Range<usize>) -> Result<(), String> {
        match event {
            Event::Scalar { value, style, anchor_id, .. } => {
                let weight = 1 + value.len() / 64;
                let is_block =
                    matches!(style, ScalarStyle::Literal { .. } | ScalarStyle::Folded { .. });
                let node = match style {
                    ScalarStyle::Plain { .. }
                        if matches!(&*value, "" | "~" | "null" | "Null" | "NULL") =>
                    {
                        Node::Null
                    }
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
                self.open.push(Open { anchor: anchor_id, first_child, weight_before, height: 1 });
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
        let node = make(self.nodes.drain(open.first_child..));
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

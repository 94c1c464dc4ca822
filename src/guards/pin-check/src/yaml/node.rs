//! The tree, and the ways to look things up in it.

use std::borrow::Cow;
use std::ops::Range;
use std::rc::Rc;

#[derive(Debug, Clone, PartialEq)]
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

#[derive(Debug, Clone, PartialEq)]
pub(crate) enum Node<'s> {
    Null,
    Scalar(Scalar<'s>),
    List(Rc<[Node<'s>]>),
    Map(Rc<[(Scalar<'s>, Node<'s>)]>),
}

/// GitLab's `!reference [a, b]` becomes a mapping from this key to the list.
pub(crate) const REFERENCE: &str = "!reference";

const NULL: &Node<'static> = &Node::Null;

/// `${{ if … }}`, `${{ each … }}` and `<<` put what is below them in their own place.
fn is_insertion(key: &Scalar) -> bool {
    let directive = key.text.strip_prefix("${{").map(str::trim_start);
    let words = ["if", "else", "each", "insert"];
    key.text == "<<"
        || directive.is_some_and(|rest| words.iter().any(|word| rest.starts_with(word)))
}

impl<'s> Node<'s> {
    /// A scalar without quotes.
    pub(super) fn plain(text: Cow<'s, str>, span: Range<usize>) -> Self {
        match &*text {
            "" | "~" | "null" | "Null" | "NULL" => Self::Null,
            _ => Self::Scalar(Scalar { text, span, is_block: false }),
        }
    }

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

    /// A key's value by YAML's own rules: case counts, and a merged key gives way to a written one.
    pub(crate) fn own(&self, name: &str) -> Option<&Self> {
        let Self::Map(entries) = self else { return None };
        let written = entries.iter().rev().find(|(key, _)| key.text == name);
        written.map(|(_, value)| value).or_else(|| {
            let mut merges = entries.iter().rev().filter(|(key, _)| key.text == "<<");
            merges.find_map(|(_, merged)| match merged {
                Self::List(several) => several.iter().find_map(|one| one.own(name)),
                one => one.own(name),
            })
        })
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

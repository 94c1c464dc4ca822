//! The attributes and text of a report's elements.

use std::borrow::Cow;

use ci_guards_core::text::number;
use quick_xml::escape;

/// A start tag's attributes, still escaped.
#[derive(Clone, Copy)]
pub(super) struct Tag<'a>(&'a str);

impl<'a> Tag<'a> {
    pub(super) fn new(markup: &'a str) -> Self {
        let inside = markup.strip_prefix("<").unwrap_or(markup);
        let inside = inside.strip_suffix(">").unwrap_or(inside);
        Self(inside.strip_suffix("/").unwrap_or(inside))
    }

    /// Read as HTML, so that a script's missing or stray quote does not hide a later `status`.
    #[expect(clippy::disallowed_methods, reason = "only a tag's last, cut-off value fails")]
    pub(super) fn attributes(self) -> impl Iterator<Item = (&'a str, Cow<'a, str>)> {
        let name_length =
            self.0.bytes().position(|it| it.is_ascii_whitespace()).unwrap_or(self.0.len());
        let mut attributes = quick_xml::events::attributes::Attributes::html(self.0, name_length);
        attributes.with_checks(false);
        attributes.map_while(Result::ok).map(|attribute| (attribute.key.0, attribute.value))
    }

    pub(super) fn get(self, name: &str) -> Option<Cow<'a, str>> {
        self.attributes().find(|(key, _)| *key == name).map(|(_, value)| value)
    }

    pub(super) fn total(self, name: &str) -> u64 {
        self.get(name).and_then(|value| number::<u32>(&value)).unwrap_or(0).into()
    }
}

/// Runners write characters that XML forbids, so text that does not unescape stays as it is.
pub(super) fn unescaped(text: &str) -> Cow<'_, str> {
    #[expect(clippy::disallowed_methods, reason = "parsing is no query")]
    escape::unescape(text).unwrap_or(Cow::Borrowed(text))
}

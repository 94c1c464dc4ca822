//! The attributes and text of a report's elements.

use std::borrow::Cow;

use ci_guards_core::text::number;
use quick_xml::escape;

type Attribute<'a> = (&'a str, Cow<'a, str>);

/// A start tag's attributes, still escaped.
#[derive(Clone, Copy)]
pub(super) struct Tag<'a>(&'a str);

impl<'a> Tag<'a> {
    pub(super) fn new(markup: &'a str) -> Self {
        let inside = markup.strip_prefix("<").unwrap_or(markup);
        let inside = inside.strip_suffix(">").unwrap_or(inside);
        Self(inside.strip_suffix("/").unwrap_or(inside))
    }

    pub(super) fn attributes(self) -> impl Iterator<Item = Attribute<'a>> {
        let mut at = self.0.bytes().position(|it| it.is_ascii_whitespace()).unwrap_or(self.0.len());
        let mut others = None;
        std::iter::from_fn(move || match others.is_none().then(|| self.plain(&mut at)).flatten() {
            None if at < self.0.len() => others.get_or_insert_with(|| self.as_html(at)).next(),
            plain => plain,
        })
    }

    /// Takes ` key="value"`, the form of nearly every attribute, in a fraction of the general time.
    fn plain(self, at: &mut usize) -> Option<Attribute<'a>> {
        let bytes = self.0.as_bytes();
        let key = *at + 1;
        let equals = key + bytes.get(key..)?.iter().position(|it| !it.is_ascii_lowercase())?;
        if bytes[*at] != b' ' || equals == key || !matches!(bytes[equals..], [b'=', b'"', ..]) {
            return None;
        }
        let end = equals + 2 + memchr::memchr(b'"', &bytes[equals + 2..])?;
        *at = end + 1;
        Some((&self.0[key..equals], Cow::Borrowed(&self.0[equals + 2..end])))
    }

    /// So that a script's missing or stray quote does not hide a later `status`.
    #[expect(clippy::disallowed_methods, reason = "only a tag's last, cut-off value fails")]
    fn as_html(self, from: usize) -> impl Iterator<Item = Attribute<'a>> {
        let mut attributes = quick_xml::events::attributes::Attributes::html(self.0, from);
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

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #[test]
        fn the_short_cut_changes_no_attribute(rest in r#"( a="é b"| time="1"|[ \na="'é/]){0,12}"#) {
            let inside = format!("t {rest}").replace("t  ", "t ");
            let tag = Tag(&inside);
            prop_assert_eq!(Vec::from_iter(tag.attributes()), Vec::from_iter(tag.as_html(1)));
        }
    }
}

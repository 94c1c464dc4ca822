//! The bytes of a file as text. A program's output is UTF-8, and is never guessed at.

use std::borrow::Cow;

use encoding_rs::{Encoding, UTF_8, UTF_16BE, UTF_16LE};

/// A file's text: UTF-8, unless a byte-order mark says UTF-16. Bad bytes become U+FFFD.
pub fn text(bytes: &[u8]) -> Cow<'_, str> {
    decoded(bytes, Encoding::for_bom(bytes).unwrap_or((UTF_8, 0)))
}

/// As [`text`], for a YAML or XML document, which may be UTF-16 without a mark.
pub fn document(bytes: &[u8]) -> Cow<'_, str> {
    decoded(bytes, of_document(bytes))
}

/// By the standard library: `Encoding::decode` would link the tables of every legacy encoding.
fn decoded<'a>(bytes: &'a [u8], (encoding, mark): (&Encoding, usize)) -> Cow<'a, str> {
    let bytes = &bytes[mark..];
    if encoding == UTF_8 {
        return str::from_utf8(bytes).map_or_else(|_| String::from_utf8_lossy(bytes), Cow::from);
    }
    let unit = if encoding == UTF_16BE { u16::from_be_bytes } else { u16::from_le_bytes };
    let (pairs, rest) = bytes.as_chunks();
    let units = pairs.iter().copied().map(unit).chain(rest.iter().map(|_| 0xfffd));
    String::from_utf16_lossy(&Vec::from_iter(units)).into()
}

/// The encoding of a YAML or XML document, and the length of its byte-order mark.
///
/// Without a mark, both specs say that the first character is ASCII, so a zero byte gives the order:
/// <https://yaml.org/spec/1.2.2/#52-character-encodings>, <https://www.w3.org/TR/xml/#sec-guessing>.
pub fn of_document(bytes: &[u8]) -> (&'static Encoding, usize) {
    Encoding::for_bom(bytes).unwrap_or(match bytes {
        [1..=255, 0, ..] => (UTF_16LE, 0),
        [0, 1..=255, ..] => (UTF_16BE, 0),
        _ => (UTF_8, 0),
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_mark_is_honoured_and_only_a_document_may_go_without() {
        let marked: [&[u8]; 4] =
            [b"a\xc3\xa9", b"\xef\xbb\xbfa\xc3\xa9", b"\xff\xfea\0\xe9\0", b"\xfe\xff\0a\0\xe9"];
        assert_eq!(marked.map(text), ["aé"; 4]);
        assert_eq!(marked.map(document), ["aé"; 4]);
        assert_eq!([document(b"a\0\xe9\0"), document(b"\0a\0\xe9")], ["aé"; 2]);
        assert_eq!(text(b"\xff\xfea\0b"), "a\u{fffd}");
        assert_eq!(text(b"1\x002\0"), "1\x002\0");
    }
}

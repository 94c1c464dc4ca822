//! Keeps outside text from being read as anything but text.

use std::borrow::Cow;
use std::io;
use std::path::Path;

/// One line that no runner reads as a command and no terminal as an escape sequence.
pub fn line(text: &str) -> String {
    // A fold has no early exit, so it is vectorised.
    let is_plain = text.bytes().fold(true, |is_plain, byte| is_plain & matches!(byte, b' '..=b'~'));
    if is_plain && !text.contains("##") && !text.trim_start().starts_with("::") {
        return text.to_owned();
    }
    let mut safe = String::with_capacity(text.len());
    for c in text.chars() {
        match c {
            '\n' => safe.push_str("\\n"),
            '\r' => safe.push_str("\\r"),
            '\t' => safe.push_str("\\t"),
            c if c.is_control() || is_invisible(c) => safe.extend(c.escape_unicode()),
            c => safe.push(c),
        }
    }
    // `##[` and `##vso` count anywhere in a line, `::` after any white space.
    let mut from = 0;
    while let Some(at) = safe[from..].find("##").map(|offset| from + offset) {
        let rest = &safe.as_bytes()[at + 2..];
        if rest.starts_with(b"[") || rest.get(..3).is_some_and(|w| w.eq_ignore_ascii_case(b"vso")) {
            safe.replace_range(at..at + 2, "**");
        }
        from = at + 1;
    }
    if safe.trim_start().starts_with("::") {
        safe.insert(safe.len() - safe.trim_start().len(), '\\');
    }
    safe
}

/// Characters that reorder a line, or that a runner's string search may skip over.
fn is_invisible(c: char) -> bool {
    matches!(
        c,
        '\u{ad}' | '\u{200b}'..='\u{200f}' | '\u{2028}'..='\u{202e}' | '\u{2060}'..='\u{206f}' | '\u{feff}'
    )
}

/// Each line of `text`, made safe by [`line`].
pub(crate) fn lines(text: &str) -> impl Iterator<Item = String> {
    text.lines().map(|one| line(&one.replace('\t', "    ")))
}

/// One line of Markdown that shows `text` literally, also in a table cell.
pub(crate) fn markdown(text: &str) -> String {
    let mut safe = String::with_capacity(text.len());
    for c in line(text).chars() {
        if "\\`*_[]<>|&~$#@".contains(c) {
            safe.push_str(&format!("&#{};", u32::from(c)));
        } else {
            safe.push(c);
        }
    }
    safe
}

/// `text`, cut to `limit` characters with an ellipsis if it is longer.
pub fn excerpt(text: &str, limit: usize) -> String {
    match text.char_indices().nth(limit) {
        Some((end, _)) => format!("{}…", &text[..end]),
        None => text.to_owned(),
    }
}

/// `word` as a POSIX shell must be given it.
pub fn shell_word(word: &str) -> Cow<'_, str> {
    // Only a NUL is refused, and no argument can hold one.
    shlex::try_quote(word).unwrap_or(Cow::Borrowed("''"))
}

/// A file's text, as editors and PowerShell save it: UTF-8 or UTF-16, with or without a BOM.
pub fn decode(bytes: &[u8]) -> Cow<'_, str> {
    let utf16 = |bytes: &[u8], unit: fn([u8; 2]) -> u16| {
        let units: Vec<_> = bytes.as_chunks().0.iter().map(|pair| unit(*pair)).collect();
        Cow::Owned(String::from_utf16_lossy(&units))
    };
    match bytes {
        [0xef, 0xbb, 0xbf, rest @ ..] => String::from_utf8_lossy(rest),
        [0xff, 0xfe, rest @ ..] => utf16(rest, u16::from_le_bytes),
        [0xfe, 0xff, rest @ ..] => utf16(rest, u16::from_be_bytes),
        [1..=255, 0, ..] => utf16(bytes, u16::from_le_bytes),
        [0, 1..=255, ..] => utf16(bytes, u16::from_be_bytes),
        // The strict check is several times faster than the lossy one.
        _ => str::from_utf8(bytes).map_or_else(|_| String::from_utf8_lossy(bytes), Cow::Borrowed),
    }
}

/// Reads a regular file of at most `most_mib` MiB. A pipe or device could block, or never end.
pub fn read_limited(path: &Path, most_mib: u64) -> io::Result<Vec<u8>> {
    match std::fs::metadata(path)? {
        file if !file.is_file() => Err(io::Error::other("it is not a regular file")),
        file if file.len() > most_mib << 20 => {
            Err(io::Error::other(format!("it is larger than {most_mib} MiB")))
        }
        _ => std::fs::read(path),
    }
}

/// `512 KiB`, `40 MiB`, `1.5 GiB`.
pub fn size(bytes: u64) -> String {
    match bytes >> 20 {
        0 => format!("{} KiB", bytes >> 10),
        mib @ 1..1024 => format!("{mib} MiB"),
        mib => format!("{:.1} GiB", mib as f64 / 1024.0),
    }
}

/// The number that `text` is, apart from white space.
#[expect(clippy::disallowed_methods, reason = "parsing is no query")]
pub fn number<T: std::str::FromStr>(text: &str) -> Option<T> {
    text.trim().parse().ok()
}

/// An environment variable's text. An empty one counts as unset.
pub fn variable(name: &str) -> Option<String> {
    let value = std::env::var_os(name)?.to_string_lossy().trim().to_owned();
    (!value.is_empty()).then_some(value)
}

/// `1 job`, `2 jobs`.
pub fn count(number: usize, noun: &str) -> String {
    format!("{number} {noun}{}", if number == 1 { "" } else { "s" })
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::{Config, RngSeed};

    use super::*;

    #[test]
    fn defuses_commands_and_keeps_ordinary_text() {
        let table = [
            ("café | 東京 a::b ## c", "café | 東京 a::b ## c"),
            ("x\n::error::y", "x\\n::error::y"),
            ("x\r::error::y", "x\\r::error::y"),
            ("  ::add-mask::y", "  \\::add-mask::y"),
            ("a ###[error]b ##VsO[c]", "a #**[error]b **VsO[c]"),
            ("\u{1b}[2J\u{202e}", "\\u{1b}[2J\\u{202e}"),
        ];
        for (text, expected) in table {
            assert_eq!(line(text), expected);
        }
    }

    #[test]
    fn markdown_cannot_leave_its_cell() {
        assert_eq!(markdown("a|b\n<i>"), "a&#124;b&#92;n&#60;i&#62;");
    }

    #[test]
    fn decodes_what_editors_save() {
        let files: [&[u8]; 5] = [
            b"a\xc3\xa9",
            b"\xef\xbb\xbfa\xc3\xa9",
            b"\xff\xfea\0\xe9\0",
            b"\xfe\xff\0a\0\xe9",
            b"a\0\xe9\0",
        ];
        assert_eq!(files.map(decode), ["aé"; 5]);
    }

    #[test]
    fn excerpts_end_on_a_character() {
        assert_eq!((excerpt("ééé", 2), excerpt("éé", 2)), ("éé…".to_owned(), "éé".to_owned()));
    }

    proptest! {
        #![proptest_config(Config { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() })]

        #[test]
        fn no_text_survives_as_a_command(text in "(#|##|::|:|vso|VSO|\\[| |\u{a0}|\r|\n|é|.){0,12}") {
            let safe = line(&text);
            prop_assert!(!safe.contains(['\r', '\n']));
            prop_assert!(!safe.trim_start().starts_with("::"));
            prop_assert!(!safe.contains("##[") && !safe.to_lowercase().contains("##vso"));
        }
    }
}

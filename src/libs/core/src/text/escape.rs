//! Escapes untrusted text, so that no runner, terminal or shell interprets it.

use std::borrow::Cow;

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
        if is_command(&safe[at..]) {
            safe.replace_range(at..at + 2, "**");
        }
        from = at + 1;
    }
    if safe.trim_start().starts_with("::") {
        safe.insert(safe.len() - safe.trim_start().len(), '\\');
    }
    safe
}

/// Whether `text` starts with what a runner reads as a command anywhere in a line.
pub fn is_command(text: &str) -> bool {
    text.starts_with("##[")
        || text.get(..5).is_some_and(|start| start.eq_ignore_ascii_case("##vso"))
}

/// Characters that reorder a line, or that a runner's string search may skip over.
fn is_invisible(c: char) -> bool {
    matches!(
        c,
        '\u{ad}' | '\u{200b}'..='\u{200f}' | '\u{2028}'..='\u{202e}' | '\u{2060}'..='\u{206f}' | '\u{feff}'
    )
}

/// Each line of `text`, made safe by [`line`].
pub fn lines(text: &str) -> impl Iterator<Item = String> {
    text.lines().map(|one| line(&one.replace('\t', "    ")))
}

/// `word` as a POSIX shell must be given it.
pub fn shell_word(word: &str) -> Cow<'_, str> {
    String::from_utf8_lossy(&shell_bytes(word)).into_owned().into()
}

/// As [`shell_word`], for a word that need not be text.
#[expect(clippy::disallowed_methods, reason = "only a NUL is refused, and no argument holds one")]
pub fn shell_bytes(word: impl AsRef<std::ffi::OsStr>) -> Vec<u8> {
    shlex::bytes::try_quote(word.as_ref().as_encoded_bytes()).map_or(b"''".to_vec(), Vec::from)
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

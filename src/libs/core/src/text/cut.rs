//! Where text may be cut. The masking knows a secret only whole, so no cut may fall inside one.

use std::ops::Range;
use std::sync::OnceLock;

/// The bytes of a secret that starts before a place in a text, and ends after it.
pub type SecretAcross = fn(&str, usize) -> Option<Range<usize>>;

static SECRET_ACROSS: OnceLock<SecretAcross> = OnceLock::new();

/// Tells all later cuts how to find a secret.
pub fn cut_around(secrets: SecretAcross) {
    SECRET_ACROSS.get_or_init(|| secrets);
}

fn moved(text: &str, mut at: usize, side: fn(Range<usize>) -> usize) -> usize {
    while let Some(secret) = SECRET_ACROSS.get().and_then(|across| across(text, at)) {
        at = side(secret);
    }
    at
}

/// Where to end text that must end by `at`.
pub fn cut_before(text: &str, at: usize) -> usize {
    moved(text, at, |secret| secret.start)
}

/// Where to start text that must not start before `at`.
pub fn cut_after(text: &str, at: usize) -> usize {
    moved(text, at, |secret| secret.end)
}

/// Where to start the end of a stream, if its first `surplus` bytes must go: at the next line, or else
/// at the next word.
pub fn tail_start(bytes: &[u8], surplus: usize) -> usize {
    let Some(last_gone) = surplus.checked_sub(1) else { return 0 };
    let rest = bytes.get(last_gone..).unwrap_or_default().trim_ascii_end();
    let line = rest.iter().position(|byte| *byte == b'\n');
    let gap = line.or_else(|| rest.iter().position(u8::is_ascii_whitespace));
    gap.map_or(bytes.len(), |gap| surplus + gap)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_tail_starts_with_a_whole_line_or_word() {
        let table = [
            ("a b\nc\n", 0, "a b\nc\n"),
            ("a b\nc\n", 1, "c\n"),
            ("a b\nc\n", 4, "c\n"),
            ("abc d\n", 1, "d\n"),
            ("abc\n", 1, ""),
            ("", 1, ""),
        ];
        for (text, surplus, expected) in table {
            assert_eq!(&text[tail_start(text.as_bytes(), surplus)..], expected);
        }
    }
}

//! Patterns for names and shell words.

use gix_glob::wildmatch::Mode;

/// Whether `text` fits `pattern`, in which `*` also crosses a slash. Most patterns are used once,
/// so none is compiled.
pub(crate) fn wildcard(pattern: &str, text: &str) -> bool {
    gix_glob::wildmatch(pattern.into(), text.into(), Mode::empty())
}

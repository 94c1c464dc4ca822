//! Values that arrive as text.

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

//! A report in the form that each reader takes.

pub(crate) mod json;
pub(crate) mod markdown;
pub(crate) mod terminal;

use ci_guards_ci::{Annotation, Platform};
use ci_guards_core::text;

/// The line that makes raw text an annotation, on a platform that has them.
pub(crate) fn annotation(platform: Platform, raw: Annotation) -> Option<String> {
    let (title, message) = (raw.title.map(safe_title), safe_message(raw.message));
    platform.annotation(Annotation { title: title.as_deref(), message: &message, ..raw })
}

pub(crate) fn safe_title(raw: &str) -> String {
    text::excerpt(&text::line(raw), 200)
}

/// GitHub keeps 4,096 characters.
pub(crate) fn safe_message(raw: &str) -> String {
    text::excerpt(&text::lines(raw).collect::<Vec<_>>().join("\n"), 4000)
}

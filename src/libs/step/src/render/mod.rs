//! A report in the form that each reader takes.

pub(crate) mod json;
pub(crate) mod markdown;
pub(crate) mod terminal;

use ci_guards_ci::{Annotation, Platform};
use ci_guards_core::text;

/// The line that makes raw text an annotation, on a platform that has them.
pub(crate) fn annotation(platform: Platform, raw: Annotation) -> Option<String> {
    // GitHub keeps 4,096 characters.
    let message = text::excerpt(&text::lines(raw.message).collect::<Vec<_>>().join("\n"), 4000);
    let title = raw.title.map(|title| text::excerpt(&text::line(title), 200));
    platform.annotation(Annotation { title: title.as_deref(), message: &message, ..raw })
}

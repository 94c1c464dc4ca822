//! A report in the form that each reader takes.

pub(crate) mod azure;
pub(crate) mod github;
pub(crate) mod json;
mod level;
pub(crate) mod markdown;
pub(crate) mod terminal;

pub(crate) use level::Level;

use crate::Place;
use crate::ci::Ci;
use ci_guards_core::text;

/// The line that makes `message` an annotation, on a system that has them.
pub(crate) fn annotation(
    ci: Ci,
    level: Level,
    title: Option<&str>,
    place: Option<&Place>,
    message: &str,
) -> Option<String> {
    // GitHub keeps 4,096 characters.
    let message = text::excerpt(&text::lines(message).collect::<Vec<_>>().join("\n"), 4000);
    let title = title.map(|title| text::excerpt(&text::line(title), 200));
    let title = title.as_deref();
    match ci {
        Ci::GitHub => Some(github::annotation(
            level,
            title,
            place.map(|p| p.within(ci_guards_ci::github::WORKSPACE)),
            &message,
        )),
        Ci::Azure => Some(azure::annotation(
            level,
            title,
            place.map(|p| p.within(ci_guards_ci::azure::SOURCES)),
            &message,
        )),
        Ci::None => None,
    }
}

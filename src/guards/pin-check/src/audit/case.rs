//! A command that may fail, and what happens then. The rules about false greens each read this.

use std::ops::Range;

use super::programs::{EXCUSES, has_any, is_excused, is_housekeeping};
use super::suspect::Suspect;
use super::trial::Story;
use crate::finding::{Finding, Rule};
use crate::shell::Site;

pub(super) struct Case<'a> {
    pub(super) site: &'a Site<'a>,
    pub(super) suspect: Suspect<'a>,
    pub(super) story: Story,
}

impl Case<'_> {
    /// Names a place in the story.
    pub(super) fn place(&self, at: &Option<Range<usize>>) -> String {
        at.clone().map_or("later code".to_owned(), |at| format!("line {}", self.site.spot(at).line))
    }

    /// A branch that says this does not take the failure for an answer.
    pub(super) fn warns_of_failure(&self) -> bool {
        let said = &self.story.said;
        said.contains("warn") && has_any(said, &["could not", "unable to", "failed to"])
    }

    /// Whether nothing depends on the command, or the script says that it may fail.
    pub(super) fn is_harmless(&self) -> bool {
        let Self { site, story, .. } = self;
        is_housekeeping(site)
            || has_any(&story.said, &EXCUSES)
            || has_any(&story.said, &["everything", "running all", "fallback", "falling back"])
            || is_excused(site.title, &site.script.text, &site.span)
    }

    /// A finding at the `$(…)` that the command starts, or else at the command.
    pub(super) fn finding(&self, rule: Rule, problem: String, fix: String) -> Finding {
        let span = self.site.starts_substitution.clone().unwrap_or(self.site.span.clone());
        Finding::new(rule, self.site.spot(span), problem, fix)
    }
}

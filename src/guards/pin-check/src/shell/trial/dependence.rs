//! What depends on the failure, where a thorough trial cannot work out a value.

use std::ops::Range;

use super::state::{Branching, Trial};
use crate::shell::syntax::{Command, Part, Simple};
use crate::shell::value::{Cause, Value};

pub(super) const PIPE_STATUS: &str = "PIPESTATUS[0]";

impl Trial<'_> {
    /// How the code at `span` depends on the failure, by the variables and files that it names.
    pub(super) fn dependence(&self, span: &Range<usize>) -> Option<Cause> {
        let text = self.follows_status().then(|| self.site.text_of(span))?;
        let words = text.split(|c: char| !c.is_alphanumeric() && c != '_');
        let named = words.filter_map(|word| self.state.variables.get(word)?.cause);
        let last = self.state.last.cause.filter(|_| text.contains("$?"));
        let piped = text.contains("PIPESTATUS") && self.state.variables.contains_key(PIPE_STATUS);
        let is_traced = piped || self.state.written.iter().any(|file| text.contains(file));
        named.chain(last).chain(is_traced.then_some(Cause::Output)).min()
    }

    pub(super) fn follows_status(&self) -> bool {
        self.goal.prints.is_none()
    }

    /// Whether a variable holds the failure for a caller, a trap, or a script that sources this one.
    pub(super) fn outlives_scope(&self) -> bool {
        let (before, after) =
            self.site.script_text().split_at_checked(self.site.span.start).unwrap_or_default();
        self.state.variables.iter().any(|(name, value)| {
            let is_shared = || before.contains("trap ") || after.matches(&**name).count() < 2;
            let holds = value.cause == Some(Cause::Status) && name != PIPE_STATUS && name != "!";
            holds && (!self.site.ends_the_script() || is_shared())
        })
    }

    /// Notes a choice at `at`. What the skipped code would have set now depends on the failure too.
    pub(super) fn note_branching(
        &mut self,
        [taken, skipped]: [Option<&Command>; 2],
        at: &Range<usize>,
        cause: Option<Cause>,
    ) {
        let (Some(cause), Some(is_bypass)) = (cause, self.goal.is_bypass) else { return };
        let branching = Branching { taken, skipped, test: self.site.text_of(at) };
        if self.state.bypassed.is_none() && is_bypass(branching) {
            self.state.bypassed = Some((at.clone(), cause));
        }
        let Some(skipped) = skipped else { return };
        skipped.any_simple(&mut |simple| {
            let leaves = matches!(simple.name(), Some("exit" | "return" | "break" | "continue"));
            self.state.is_recorded |= simple.records() || leaves && !simple.fails();
            for (name, value) in &simple.assignments {
                // An array that it fills stays empty, and a flag stays unset.
                let is_list = matches!(value.parts.first(), Some(Part::List(_)));
                let known = self.earlier(name).filter(|_| !is_list);
                let text = known.or((is_list || value.literal().is_some()).then(String::new));
                self.state.variables.insert(name.clone(), Value { text, cause: Some(cause) });
            }
            false
        });
    }

    fn earlier(&self, name: &str) -> Option<String> {
        if let Some(value) = self.state.variables.get(name) {
            return value.text.clone();
        }
        let mut sets = |simple: &Simple| simple.assignments.iter().any(|(set, _)| set == name);
        let last = self.site.before().into_iter().find(|one| one.any_simple(&mut sets))?;
        let (_, value) = last.simple()?.assignments.iter().find(|(set, _)| set == name)?;
        value.literal().map(str::to_owned)
    }
}

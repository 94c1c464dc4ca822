//! What a trial is asked, and what it tells.

use std::ops::Range;

use super::value::{Cause, Status};
use crate::shell::Simple;

#[derive(Clone, Copy)]
pub(crate) struct Fault<'a> {
    /// The site's own command, or one in the function that it calls.
    pub(crate) command: &'a Simple,
    pub(crate) code: i64,
    pub(crate) prints: &'a str,
    /// Its status is a verdict, so whatever is shown a trace of it may be its judge.
    pub(crate) is_test: bool,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Leave {
    Exit,
    Return,
    Break,
    Continue,
}

#[derive(Debug, Clone)]
pub(crate) struct Ending {
    pub(crate) leave: Leave,
    pub(super) status: Status,
    /// Why the branch that leaves was taken, if it was because of the failure.
    pub(crate) cause: Option<Cause>,
    /// Like each place in a story, it is in the site's script, or else `None`.
    pub(crate) at: Option<Range<usize>>,
}

/// What the failure keeps from happening, from the least to the worst.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Loss {
    Setting,
    Search,
    Work,
    /// Later steps are handed a trace of it, and those that read it are in another file.
    Handover,
    Wait,
    /// A removal runs, and has nothing to remove.
    Sweep,
    Removal,
    /// Code that may fail the step.
    Check,
    /// Code that does nothing but fail the step.
    Verdict,
    Tests,
}

#[derive(Debug, Clone)]
pub(crate) struct Omission {
    pub(crate) loss: Loss,
    pub(crate) cause: Cause,
    /// The choice that leads to it.
    pub(crate) at: Option<Range<usize>>,
}

#[derive(Default)]
pub(crate) struct Story {
    /// The step ends with success, and no later one objects.
    pub(crate) passes: bool,
    /// The first way out with success that the failure has chosen.
    pub(crate) ending: Option<Ending>,
    pub(crate) omissions: Vec<Omission>,
    /// What the branches that the failure chose have printed, in lower case.
    pub(crate) said: String,
    /// Where the failure's status was compared with that very number.
    pub(crate) compared: Option<Range<usize>>,
    /// Its ending or its comparison rests on an assumption.
    pub(crate) is_assumed: bool,
}

impl Story {
    /// The worst of the omissions that matter, if the step passes in spite of it.
    pub(crate) fn worst(&self, matters: impl Fn(&Omission) -> bool) -> Option<&Omission> {
        self.omissions.iter().rev().filter(|it| self.passes && matters(it)).max_by_key(|it| it.loss)
    }
}

//! What a trial looks for, and what it knows on its way.

use std::collections::BTreeMap;
use std::ops::Range;

use crate::shell::options::Options;
use crate::shell::site::Site;
use crate::shell::syntax::{Command, Simple};
use crate::shell::value::{Cause, Status, Value};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Leave {
    Exit,
    Return,
    Break,
    Continue,
    /// The scope ran to its end.
    End,
}

/// A way out with success.
#[derive(Debug, Clone)]
pub(crate) struct Ending {
    pub(crate) leave: Leave,
    pub(crate) at: Range<usize>,
    /// Why the branch that leaves was taken, if it was because of the failure.
    pub(crate) cause: Option<Cause>,
    /// What that branch printed, in lower case.
    pub(crate) said: String,
    /// Where the failure's status was compared with that very number.
    pub(crate) compared: Option<Range<usize>>,
    /// The branching on the way that the goal objects to, and why it went that way.
    pub(crate) bypassed: Option<(Range<usize>, Cause)>,
    /// The failure was put where code that the trial does not see may judge it.
    pub(crate) is_recorded: bool,
}

/// A choice that the failure has decided. With neither branch, the empty answer satisfies an
/// assertion or goes to later steps.
#[derive(Clone, Copy)]
pub(crate) struct Branching<'c> {
    pub(crate) taken: Option<&'c Command>,
    /// It is a whole loop if the loop's list is empty.
    pub(crate) skipped: Option<&'c Command>,
    /// The condition, as it is written.
    pub(crate) test: &'c str,
}

pub(crate) struct Goal<'g> {
    pub(crate) is_reached: &'g dyn Fn(&Ending) -> bool,
    /// What the command prints as it fails. With `None` it prints as usual, and only its status counts.
    pub(crate) prints: Option<&'g str>,
    /// Whether a choice passes over something that matters. With it the trial is thorough: it also
    /// follows arrays, `<(…)`, loops over lists, awk's sums, and whatever else mentions the result.
    pub(crate) is_bypass: Option<&'g dyn Fn(Branching) -> bool>,
    /// Whether a command can neither make up for the failure nor judge it.
    pub(crate) is_aside: &'g dyn Fn(&Simple) -> bool,
}

impl<'g> Goal<'g> {
    pub(crate) fn new(is_reached: &'g dyn Fn(&Ending) -> bool) -> Self {
        Self { is_reached, prints: Some(""), is_bypass: None, is_aside: &Simple::is_chatter }
    }
}

/// Why the next command is not run.
pub(super) enum Stop {
    Reached(Ending),
    Left(Leave, Status),
    Undecided,
}

pub(super) type Flow = Result<Status, Stop>;

#[derive(Clone, Default)]
pub(super) struct State {
    pub(super) variables: BTreeMap<String, Value>,
    /// The files that hold the failed command's output, as they are written.
    pub(super) written: Vec<String>,
    pub(super) last: Status,
    /// That of the last `$(…)`.
    pub(super) substituted: Status,
    pub(super) options: Options,
    pub(super) said: String,
    pub(super) bypassed: Option<(Range<usize>, Cause)>,
    pub(super) compared: Option<Range<usize>>,
    pub(super) is_recorded: bool,
}

/// What surrounds a command.
#[derive(Clone, Copy, Default)]
pub(super) struct Frame<'a> {
    /// Its status is tested, so `-e` does not apply.
    pub(super) is_tested: bool,
    pub(super) cause: Option<Cause>,
    /// The outermost call that led into this function, and how many there are.
    pub(super) call: Option<(&'a Range<usize>, usize)>,
}

pub(super) struct Trial<'a> {
    pub(super) site: &'a Site<'a>,
    pub(super) failure: i64,
    pub(super) goal: &'a Goal<'a>,
    /// Until the site is reached, only the commands that hold it are entered.
    pub(super) is_seeking: bool,
    pub(super) steps: usize,
    pub(super) state: State,
}

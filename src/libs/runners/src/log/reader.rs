//! What each test runner's file provides.

use ci_guards_diagnose::Needles;

use super::ledger::{Found, Told};
use super::line::Line;
use crate::run::Runner;

/// Only lines that hold a word of some format are parsed. The fast search compares a word's first
/// four bytes, so it needs that many, and they must be rare in other output. `\n` starts a line.
pub(super) struct Format {
    pub(super) runner: Runner,
    pub(super) words: &'static [&'static str],
    /// Further words, while a reader [shares](Watch::Shares) or [hosts](Watch::Hosts).
    pub(super) wider_words: &'static [&'static str],
    /// Whether the line closes a failed run. It is asked while another runner's run is open.
    pub(super) closes_failed_run: fn(&str) -> bool,
    pub(super) reader: fn() -> Box<dyn Reader>,
}

/// Which lines a reader needs now.
#[derive(Clone, Copy)]
pub(super) enum Watch {
    /// Those with any format's words, unless another reader's run is open.
    Idle,
    /// Those with the wider words too.
    Shares,
    /// The same, but no other reader sees a line, because its tests are other runners.
    Hosts,
    /// Those with these words. No other reader sees a line.
    Owns(&'static Needles),
}

pub(super) trait Reader: Send {
    fn read(&mut self, line: &Line, found: &mut Found);

    fn watch(&self) -> Watch {
        Watch::Idle
    }

    /// Whether it is echoing what a test printed, so that any run in there is a child.
    fn is_capturing(&self) -> bool {
        false
    }

    /// Adds what it has held back, and any run that is still open. `told` is the other stream's.
    fn finish(&mut self, found: &mut Found, told: &Told);
}

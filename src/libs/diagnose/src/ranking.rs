//! Picks the error that caused the failure from those in a stretch of log.

use crate::Reason;
use crate::line::LineKind;
use crate::table::{Family, Weight};

/// How many ordinary lines after an error show that the program went on, and that the error is
/// of no account. Python flushes stdout after its traceback, so an exception takes more.
const AFTER_MESSAGE: Patience = Patience { went_on: 1, survived: 30 };
const AFTER_EXCEPTION: Patience = Patience { went_on: 20, survived: 500 };
/// Programs often shrug off a failed request, and stop soon after one that they cannot do without.
const AFTER_REQUEST: Patience = Patience { went_on: 1, survived: 6 };

struct Patience {
    went_on: u32,
    survived: u32,
}

#[derive(Debug, Clone)]
pub(crate) struct Finding {
    pub(crate) family: Option<&'static Family>,
    pub(crate) weight: Weight,
    pub(crate) is_exception: bool,
    /// Its traceback shows where it came from.
    pub(crate) has_frames: bool,
    /// A handler or a background thread may have printed it.
    pub(crate) may_be_handled: bool,
    /// It is in the table, has a traceback, or ended the program.
    pub(crate) is_conclusive: bool,
    pub(crate) rank: String,
    pub(crate) line: String,
    /// The traceback that ends in the line, or else the line.
    pub(crate) excerpt: String,
}

impl Finding {
    pub(crate) fn reason(&self) -> Option<Reason> {
        self.family?.reason
    }

    /// Whether the host or the GPU is at fault.
    pub(crate) fn blames_host(&self) -> bool {
        self.family.is_some_and(Family::blames_host)
    }

    /// Makes it the program's own error, whatever its words.
    pub(crate) fn clear_host(&mut self) {
        if self.blames_host() {
            (self.family, self.weight) = (None, Weight::Error);
        }
    }

    fn is_request(&self) -> bool {
        self.family.is_some_and(Family::is_request)
    }

    fn patience(&self, is_fatal: bool) -> Patience {
        match (is_fatal, self.is_request()) {
            (true, _) => AFTER_EXCEPTION,
            (false, true) => AFTER_REQUEST,
            (false, false) => AFTER_MESSAGE,
        }
    }
}

#[derive(Debug, Default)]
pub(crate) struct Ranking {
    pub(crate) best: Option<Finding>,
    lines_since: u32,
    is_retried: bool,
    /// A launcher or another rank has since reacted to a failure.
    is_confirmed: bool,
}

impl Ranking {
    pub(crate) fn add(&mut self, mut new: Finding) {
        if self.is_outranked_by(&new) {
            // It explains a death that was reported, as `what():` does after `terminate called`.
            new.is_conclusive |= self.best.as_ref().is_some_and(|best| best.weight == Weight::Echo);
            let is_confirmed = new.weight == Weight::Echo;
            *self = Self { best: Some(new), is_confirmed, ..Self::default() };
        } else if new.weight == Weight::Echo {
            self.is_confirmed = true;
            self.best.iter_mut().for_each(|best| best.is_conclusive = true);
        } else if self.best.as_ref().is_some_and(|best| best.reason() == new.reason()) {
            // The same fault again: a retry did not help.
            (self.lines_since, self.is_retried) = (0, false);
        }
    }

    /// Takes in a line that is no error.
    pub(crate) fn pass(&mut self, kind: LineKind, rank: &str) {
        let Some(best) = &self.best else { return };
        let is_other_rank = !best.rank.is_empty() && !rank.is_empty() && best.rank != rank;
        match kind {
            _ if is_other_rank => {}
            LineKind::Retry if best.weight != Weight::Verdict => {
                (self.is_retried, self.is_confirmed) = (true, false);
            }
            LineKind::Progress | LineKind::Success => {
                self.lines_since += 1;
                let is_fatal =
                    best.is_exception || self.is_confirmed || best.weight == Weight::Verdict;
                let has_recovered = self.is_retried || kind == LineKind::Success && !is_fatal;
                if has_recovered || self.lines_since >= best.patience(is_fatal).survived {
                    *self = Self::default();
                }
            }
            _ => {}
        }
    }

    pub(crate) fn is_outranked_by(&self, new: &Finding) -> bool {
        let Some(best) = &self.best else { return true };
        // A handler's traceback was survived if the program printed more than a farewell after it.
        let was_handled = best.may_be_handled && self.lines_since > 1;
        let is_fatal = best.is_exception && !was_handled && !new.is_exception || self.is_confirmed;
        let went_on = self.lines_since >= best.patience(is_fatal).went_on;
        let is_later_rank = !best.rank.is_empty() && !new.rank.is_empty() && best.rank != new.rank;
        let adds_a_family = best.family.is_none() && new.family.is_some();
        match (best.weight, new.weight) {
            (Weight::Verdict, _) => self.lines_since > 0 && new.weight >= Weight::Error,
            (_, Weight::Verdict) => true,
            // NCCL's exception quotes its last warning on a later line.
            (Weight::Echo, Weight::Echo) => {
                adds_a_family || best.is_exception && best.rank == new.rank && new.blames_host()
            }
            (Weight::Echo, Weight::FollowUp) => went_on || adds_a_family,
            (Weight::Echo, _) => true,
            (Weight::FollowUp, Weight::Echo) => {
                !best.is_conclusive && new.family.is_some() && (went_on || !new.blames_host())
            }
            (_, Weight::Echo) => false,
            _ if went_on => true,
            _ if is_later_rank && best.is_exception => false,
            (_, Weight::FollowUp) => adds_a_family && best.weight == Weight::FollowUp,
            // Of several messages about one fault, the first is nearest to its cause.
            _ => !(best.blames_host() && best.reason() == new.reason() && !best.is_exception),
        }
    }
}

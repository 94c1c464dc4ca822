//! The pytest runs that have printed their banner and no summary yet, and how they are related.

use crate::log::ledger::Kin;
use crate::test::Counts;

/// Deeper runs are only counted.
const MOST_OPEN: usize = 10_000;

#[derive(Default)]
pub(super) struct Run {
    pub(super) rank: String,
    pub(super) is_captured: bool,
    pub(super) root: Option<String>,
    pub(super) size: Option<u64>,
    /// `--last-failed` found something to run.
    pub(super) is_rerun: bool,
    /// It cannot be a child of the runs before it.
    pub(super) is_peer: bool,
}

#[derive(Default)]
pub(super) struct OpenRuns {
    runs: Vec<Run>,
    beyond_limit: usize,
    /// A child was open beside several other runs, so any summary may be any run's.
    is_tangled: bool,
}

impl OpenRuns {
    pub(super) fn len(&self) -> usize {
        self.runs.len() + self.beyond_limit
    }

    pub(super) fn is_empty(&self) -> bool {
        self.runs.is_empty()
    }

    pub(super) fn open(&mut self, mut run: Run) {
        let first = self.runs.first();
        run.is_peer =
            first.is_some_and(|first| !first.rank.is_empty() && !run.rank.starts_with(&first.rank));
        run.is_captured &= !run.is_peer;
        run.is_captured |= !run.is_peer && self.runs.last().is_some_and(|last| last.is_captured);
        if self.runs.len() < MOST_OPEN { self.runs.push(run) } else { self.beyond_limit += 1 }
    }

    /// Gives a line of the header to the latest run that lacks it. A run that is still printing its
    /// header has started no test, so the runs after it are not its children.
    pub(super) fn fill<T>(&mut self, field: fn(&mut Run) -> &mut Option<T>, value: T) {
        if let Some(at) = self.runs.iter_mut().rposition(|run| field(run).is_none()) {
            *field(&mut self.runs[at]) = Some(value);
            self.runs[at + 1..].iter_mut().for_each(|run| run.is_peer |= !run.is_captured);
        }
    }

    pub(super) fn mark_rerun(&mut self) {
        self.runs.last_mut().into_iter().for_each(|run| run.is_rerun = true);
    }

    pub(super) fn latest_is_child(&self) -> bool {
        self.runs.last().is_some_and(|run| run.is_captured)
    }

    /// The runs that never closed.
    pub(super) fn take_all(&mut self) -> Vec<Run> {
        std::mem::take(self).runs
    }

    /// Closes the run that printed these counts, and returns its relation to the runs that stay
    /// open.
    pub(super) fn close(&mut self, counts: Counts) -> Option<(Run, Kin)> {
        if let Some(left) = self.beyond_limit.checked_sub(1) {
            self.beyond_limit = left;
            return Some((Run::default(), Kin::Peer));
        }
        let last = self.runs.len().checked_sub(1)?;
        let children = self.runs.iter().filter(|run| run.is_captured).count();
        self.is_tangled |= children > 0 && self.runs.len() - children > 1;

        // A run that ends while a later one is open is not that one's parent.
        let fits = |run: &Run| run.size == Some(counts.total());
        let is_last = self.runs[last].size.is_none() || self.runs[last].is_captured;
        let at = self.runs.iter().rposition(fits).filter(|_| !is_last).unwrap_or(last);
        let kin = match self.runs[at].is_captured {
            true if self.is_tangled && counts.failed > 0 => Kin::Unknown,
            true => Kin::Child,
            false if at < last || self.is_rank(at) => Kin::Peer,
            false => Kin::Unknown,
        };
        let run = self.runs.remove(at);
        self.runs[at..].iter_mut().for_each(|run| run.is_peer = true);
        self.is_tangled &= !self.runs.is_empty();
        Some((run, kin))
    }

    /// Whether the run has the same tests as the one around it.
    fn is_rank(&self, at: usize) -> bool {
        let run = &self.runs[at];
        let same_size =
            run.size.is_some() && self.runs[..at].iter().any(|other| other.size == run.size);
        run.is_peer || !run.rank.is_empty() || same_size && run.size > Some(1)
    }
}

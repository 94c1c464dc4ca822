//! The pytest runs that have printed their banner and no summary yet, and how they are related.

use super::syntax::is_mark;
use crate::evidence::console::ledger::Kin;
use crate::evidence::{Counts, Failure};

/// Deeper runs are only counted.
const MOST_OPEN: usize = 10_000;

#[derive(Default)]
pub(super) struct Run {
    pub(super) rank: String,
    /// The test or file that was running when this run started.
    pub(super) host: String,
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
        self.runs.len().checked_sub(1).is_some_and(|at| self.is_child(at))
    }

    fn is_child(&self, at: usize) -> bool {
        let (run, first) = (&self.runs[at], &self.runs[0]);
        let roots = run.root.as_deref().zip(first.root.as_deref());
        // Another run's output may be appended to either one. Marks before a `/` are a folder's name.
        let extends = |a: &str, b: &str| {
            b.is_empty()
                || a.strip_prefix(b)
                    .is_some_and(|rest| !rest.trim_start_matches(is_mark).starts_with('/'))
        };
        let has_other_root = roots.is_some_and(|(a, b)| !extends(a, b) && !extends(b, a));
        run.is_captured || has_other_root && !run.is_peer
    }

    /// Closes the run that printed these counts, and returns its relation to the runs that stay
    /// open.
    pub(super) fn close(&mut self, counts: Counts, failures: &[Failure]) -> Option<(Run, Kin)> {
        if let Some(left) = self.beyond_limit.checked_sub(1) {
            self.beyond_limit = left;
            return Some((Run::default(), Kin::Peer));
        }
        let last = self.runs.len().checked_sub(1)?;
        let children = (0..=last).filter(|at| self.is_child(*at)).count();
        self.is_tangled |= children > 0 && self.runs.len() - children > 1;

        // A run that ends while a later one is open is not that one's parent.
        let fits = |run: &Run| run.size == Some(counts.total());
        let is_last = self.runs[last].size.is_none() || self.runs[last].is_captured;
        let at = self.runs.iter().rposition(fits).filter(|_| !is_last).unwrap_or(last);
        let kin = match self.is_child(at) {
            true if self.is_tangled && counts.failed > 0 => Kin::Unknown,
            true => Kin::Child,
            false if at < last || self.is_rank(at, failures) => Kin::Peer,
            false => Kin::Unknown,
        };
        let run = self.runs.remove(at);
        self.runs[at..].iter_mut().for_each(|run| run.is_peer = true);
        self.is_tangled &= !self.runs.is_empty();
        Some((run, kin))
    }

    /// Whether the run has the same tests as the one around it.
    fn is_rank(&self, at: usize, failures: &[Failure]) -> bool {
        let run = &self.runs[at];
        let same_size =
            run.size.is_some() && self.runs[..at].iter().any(|other| other.size == run.size);
        let file = |id: &'_ str| id.split("::").next().map(str::to_owned);
        let is_host = |failure: &Failure| {
            failure.name == run.host || same_size && file(&failure.name) == file(&run.host)
        };
        run.is_peer
            || !run.rank.is_empty()
            || same_size && run.size > Some(1)
            || failures.iter().any(is_host)
    }
}

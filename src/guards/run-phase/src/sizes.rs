//! How many GPUs a test or item needs, and what becomes of one that cannot have them.

use ci_guards_core::{State, Verdict, text};
use ci_guards_diagnose::Reason;

use crate::need::Need;
use crate::plan::{GpusFor, Schedule};
use crate::verdict::failed;

pub(crate) const UNHEEDED: &str = "some tests have the mark gpus(N), which has no effect without --gpus-each or in a worker of xdist, so they saw whatever GPUs their process had";

/// Why a test is not started.
pub(crate) enum Refusal {
    Skipped(String),
    Failed(Verdict),
}

impl Need {
    /// The mark is closer to the test than any glob, and of the globs the last one counts.
    pub(crate) fn of(name: &str, mark: Option<&Self>, schedule: &Schedule) -> Option<Self> {
        schedule.gpus_each?;
        let rule = || schedule.gpus_for.iter().rfind(|rule| rule.glob.covers(name));
        mark.cloned().or_else(|| Some(Self::Gpus(rule()?.gpus)))
    }

    /// `None` for a test that can run where a process gets up to `largest` GPUs.
    pub(crate) fn refusal(
        &self,
        name: &str,
        largest: usize,
        schedule: &Schedule,
    ) -> Option<Refusal> {
        let gpus = match self {
            Self::Gpus(gpus) if *gpus <= largest => return None,
            Self::Gpus(gpus) => text::count(*gpus, "GPU"),
            Self::Unclear(problem) => {
                return Some(Refusal::Failed(failed(Reason::TestsFailed, problem)));
            }
        };
        let message = format!("it needs {gpus}, and can get only {largest}");
        Some(if schedule.may_skip.iter().any(|glob| glob.matches_test(name)) {
            Refusal::Skipped(message)
        } else {
            Refusal::Failed(too_few(message).advise("or pass --may-skip, if another job runs it"))
        })
    }
}

fn too_few(message: String) -> Verdict {
    Verdict::new(State::Failed, Reason::Infrastructure.name(), message)
        .advise("run it on a host with enough working GPUs")
}

/// Why tests that had room at the start did not run.
pub(crate) fn stranded(gpus: usize) -> Verdict {
    too_few(format!("no machine has {} left", text::count(gpus, "working GPU")))
}

/// What a second of a test weighs when the shards are dealt, in a list in which some have sizes.
pub(crate) fn weight(declared: Option<usize>, schedule: &Schedule) -> u64 {
    let own = |gpus: usize| gpus.saturating_mul(schedule.jobs_per_gpu);
    declared.map(own).or(schedule.gpus_each).unwrap_or(1).max(1) as u64
}

/// A rule that matches nothing is most likely misspelt.
pub(crate) fn unmatched<'a>(
    schedule: &'a Schedule,
    names: impl Iterator<Item = impl AsRef<str>> + Clone + 'a,
) -> impl Iterator<Item = String> + 'a {
    let is_unmatched =
        move |rule: &&GpusFor| !names.clone().any(|it| rule.glob.covers(it.as_ref()));
    let rules = schedule.gpus_for.iter().filter(is_unmatched);
    rules.map(|rule| format!("--gpus-for {} matches nothing", rule.glob.text))
}

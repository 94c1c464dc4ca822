//! One try of one test, and its verdict. This module does no I/O.

use std::sync::LazyLock;
use std::time::Duration;

use ci_guards_ci::Place;
use ci_guards_core::{State, Verdict};
use ci_guards_diagnose::Reason;
use ci_guards_process::supervise::{Ended, Exit};
use ci_guards_runners::{Account, Outcome, Run, Tally, Test};
use regex::Regex;

use crate::judge;
use crate::observed::Observed;
use crate::outcome::ProcessOutcome;
use crate::patterns::{Matches, Patterns};
use crate::plugin::event::Told;
use crate::verdict::{failed, in_words, passed};

/// Errors after which a process's GPU context, memory or communicator may fail every later test.
#[expect(clippy::unwrap_used, reason = "the pattern is fixed, and a test uses it")]
static POISON: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(concat!(
        r"(?i-u)(cuda|hip|rocm|hsa|[rn]ccl|cu(blas|dnn|solver|sparse|fft)|(hip|roc)blas|miopen|gpu|xpu)",
        r"[ _]?(runtime|driver|api|internal|system|remote|unhandled|kernel)?[ _]?(error|status|failure|out of memory)",
        r"|illegal (memory access|address|instruction)|device-side assert|misaligned address|launch failure",
        r"|memory access fault|DistBackendError|communicator was aborted|OutOfMemoryError|RESOURCE_EXHAUSTED",
    ))
    .unwrap()
});

pub(super) struct Trial {
    pub(super) test: Test,
    pub(super) verdict: Verdict,
    /// A failure's traceback and captured output.
    pub(super) text: String,
    /// pytest's own `testcase` elements, if it writes a report.
    pub(super) cases: String,
    pub(super) matches: Matches,
}

impl Trial {
    /// The test failed if any rank failed it, and is skipped only if all skipped it.
    pub(super) fn of_ranks(ranks: Vec<Told>, patterns: &Patterns) -> Self {
        let weight = |trial: &Self| match trial.test.outcome {
            Outcome::Failed(_) => 4,
            Outcome::Flaky => 3,
            Outcome::Passed => 2,
            Outcome::XFailed => 1,
            Outcome::Skipped(_) | Outcome::Unfinished => 0,
        };
        let trials = ranks.into_iter().rev().map(|told| Self::told(told, false, patterns));
        trials.max_by_key(weight).unwrap_or_else(|| {
            Self::lost(
                "",
                None,
                failed(Reason::TestsFailed, "pytest gave no result"),
                Duration::ZERO,
            )
        })
    }

    pub(super) fn told(mut told: Told, is_file: bool, patterns: &Patterns) -> Self {
        let (text, cases) = (std::mem::take(&mut told.text), std::mem::take(&mut told.cases));
        let idle = Test::new(&told.name, Outcome::Skipped("only its fixtures ran".to_owned()));
        let test = if is_file { told.into_file() } else { told.into_test() }.unwrap_or(idle);
        let (counts, mut matches) = (test.outcome.counts(), Matches::default());
        if counts.failed == 0 {
            let skipped = || Verdict::new(State::Ok, "tests-skipped", in_words(counts));
            let verdict = if counts.ran() > 0 { passed(Some(counts)) } else { skipped() };
            return Self { test, verdict, text, cases, matches };
        }
        matches.search(patterns, text.as_bytes(), 0);
        let ended = Ended { exit: Some(Exit::Code(1)), ..Ended::default() };
        // The frames tell more than a traceback that `--tb` has cut short.
        let has_frames = test.fault().is_some_and(|fault| !fault.frames.is_empty());
        let kept_output = if has_frames { String::new() } else { text.clone() };
        let observed = Observed { ended, matches, kept_output, ..Observed::default() };
        let runs = vec![Run { tests: [test.clone()].into_iter().collect(), ..Run::default() }];
        let account = Account { tally: tally_of(&test), runs, found: true, ..Account::default() };
        let mut verdict = judge::judge(&observed, Some(&account));
        let message = test.fault().and_then(|fault| fault.message.lines().next());
        verdict.message = message.unwrap_or("it failed").to_owned();
        Self { test, verdict, text, cases, matches: observed.matches }
    }

    /// A test whose process ended, for the reason in `verdict`.
    pub(super) fn lost(name: &str, place: Option<Place>, verdict: Verdict, took: Duration) -> Self {
        let outcome = Outcome::failed(&verdict.message, place);
        let test = Test { took: Some(took), ..Test::new(name, outcome) };
        let (text, cases, matches) = (verdict.message.clone(), String::new(), Matches::default());
        Self { test, verdict, text, cases, matches }
    }

    /// A test that was not started.
    pub(super) fn skipped(name: &str, reason: String) -> Self {
        let test = Test::new(name, Outcome::Skipped(reason));
        let verdict = Verdict::new(State::Ok, "tests-skipped", in_words(test.outcome.counts()));
        let (text, cases, matches) = Default::default();
        Self { test, verdict, text, cases, matches }
    }

    /// A traceback also quotes source code, so only its errors count.
    pub(super) fn may_poison(&self) -> bool {
        match &self.test.outcome {
            Outcome::Failed(fault) => {
                let mut errors = self.text.lines().filter(|line| line.starts_with("E "));
                [Reason::GpuOom, Reason::Infrastructure]
                    .iter()
                    .any(|it| it.name() == self.verdict.reason)
                    || POISON.is_match(&fault.message)
                    || errors.any(|line| POISON.is_match(line))
            }
            Outcome::XFailed => POISON.is_match(&self.text),
            _ => false,
        }
    }

    pub(super) fn outcome(&self, label: String) -> ProcessOutcome {
        ProcessOutcome {
            item: Some(label),
            tally: Some(tally_of(&self.test)),
            took: self.test.took.unwrap_or_default(),
            ..ProcessOutcome::new(self.verdict.clone())
        }
    }
}

fn tally_of(test: &Test) -> Tally {
    let mut tally = Tally::default();
    tally.add(&[test.clone()].into_iter().collect());
    tally
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn only_a_fault_of_the_device_asks_for_a_fresh_process() {
        let table = [
            ("RuntimeError: CUDA error: an illegal memory access was encountered", true),
            ("RuntimeError: HIP error: invalid device function", true),
            ("cupy_backends.cuda.api.runtime.CUDARuntimeError: cudaErrorLaunchFailure", true),
            ("RuntimeError: cuDNN error: CUDNN_STATUS_EXECUTION_FAILED", true),
            ("torch.OutOfMemoryError: CUDA out of memory. Tried to allocate 2 GiB", true),
            ("DistBackendError: NCCL communicator was aborted on rank 0", true),
            ("AssertionError: Tensor-likes are not close on cuda:0", false),
            ("KeyError: 'nccl'", false),
        ];
        for (message, expected) in table {
            let text = format!("    # CUDA error is what we fear\nE   {message}");
            let told =
                json!({ "name": "t", "outcome": "failed", "message": message, "text": text });
            let trial =
                Trial::told(serde_json::from_value(told).unwrap(), false, &Patterns::default());
            assert_eq!(trial.may_poison(), expected, "{message}");
        }
    }
}

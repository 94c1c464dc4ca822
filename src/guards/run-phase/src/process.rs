//! Runs one process of a phase until it passes or may not be tried again.

use std::collections::HashSet;
use std::ffi::OsStr;
use std::fs::File;
use std::time::{Duration, Instant};

use ci_guards_core::{Fault, QueryError, State};
use ci_guards_diagnose::Reason;
use ci_guards_memory::Oom;
use ci_guards_process::Program;
use ci_guards_process::supervise::{self, Exit};
use ci_guards_step::Step;

use crate::args::Phase;
use crate::attempt::{self, Meters, Observed};
use crate::evidence::combine::combine;
use crate::evidence::console::Matches;
use crate::evidence::reports::ReportWatch;
use crate::evidence::{Evidence, Tally};
use crate::judge;
use crate::outcome::ProcessOutcome;
use crate::verdict::Verdict;

/// Grows with each retry, so that a transient fault has time to end.
const FIRST_PAUSE: Duration = Duration::from_millis(250);
const LONGEST_PAUSE: Duration = Duration::from_secs(10);

pub(crate) struct Process<'a> {
    pub(crate) phase: &'a Phase,
    pub(crate) log: Option<&'a File>,
    pub(crate) step: &'a Step,
}

impl Process<'_> {
    pub(crate) fn run(
        &self,
        program: &dyn Fn() -> Program,
        item: Option<&OsStr>,
        meters: &mut Meters,
    ) -> ProcessOutcome {
        let (started, step) = (Instant::now(), self.step);
        let item = item.map(|item| item.to_string_lossy().into_owned());
        let label = item
            .as_ref()
            .map_or_else(|| self.phase.name.clone(), |item| format!("{}: {item}", self.phase.name));
        let (mut retried, mut earlier_failures) = (Vec::new(), Tally::default());
        let mut pause = self.phase.settings.retry_delay.unwrap_or(FIRST_PAUSE);
        loop {
            let (mut outcome, observed) =
                match attempt::run(program(), self.phase, self.log, meters, step) {
                    Ok(observed) => (self.conclude(&observed, &label), observed),
                    Err(error) => (ProcessOutcome::new(not_started(&error)), Observed::default()),
                };
            let has_time = self.phase.time_left().is_none_or(|left| left > pause);
            if has_time && self.may_retry(&outcome, &observed.matches, retried.len(), &label) {
                step.say(&format!(
                    "run-phase: {label}: {}: {}; trying again",
                    outcome.verdict.reason, outcome.verdict.message
                ));
                if step.sleep(pause).is_ok() {
                    pause = pause.saturating_mul(4).min(LONGEST_PAUSE).max(pause);
                    outcome.tally.iter().for_each(|tally| earlier_failures.merge(tally));
                    retried.push(outcome.verdict.reason);
                    continue;
                }
            }
            if !retried.is_empty() {
                step.warn(&format!(
                    "{label} took {} attempts, after {}",
                    retried.len() + 1,
                    retried.join(", ")
                ));
                count_as_flaky(&mut outcome, &earlier_failures);
            }
            observed.report_files.iter().for_each(|report| step.publish_tests(&label, report));
            return ProcessOutcome { item, retried, took: started.elapsed(), ..outcome };
        }
    }

    fn conclude(&self, observed: &Observed, label: &str) -> ProcessOutcome {
        let (step, ended) = (self.step, &observed.ended);
        let evidence = judge::evidence(observed, &self.phase.settings);
        let mut verdict = judge::judge(observed, evidence.as_ref());

        if matches!(verdict.state, State::Ok | State::ConfirmedEmpty) {
            if let Oom::Killed(_) = observed.oom {
                step.warn(&format!("{label}: {}", judge::killed(observed.oom)));
            }
            let was_ignored = |code: u8| code != 0 && ended.exit != Some(Exit::Code(code.into()));
            for inner in ended.inner_results().iter().filter(|inner| was_ignored(inner.exit_code)) {
                step.warn(&format!(
                    "{label}: the command ignored that {} ended as {}",
                    inner.guard,
                    inner.verdict.state.name()
                ));
            }
            if let Err(error) = &ended.inner {
                let unknown = "could not tell whether a guard inside the command failed";
                verdict = Verdict::halted(&error.clone().into(), Reason::NoEvidence, unknown)
                    .advise("mount /proc, or set TMPDIR to a folder that has room and that the command leaves alone");
            }
            if let Some(error) = &ended.lost_output {
                verdict = Verdict::undelivered(error);
            }
        } else if observed.oom == Oom::Unknown && verdict.reason == Reason::Signal.name() {
            let error = QueryError::new("the kernel's OOM counter", Fault::Inaccessible, "");
            step.degrade("whether memory ran out", &error, "the reason stays `signal`");
        }

        if !ended.survivors.is_empty() {
            step.warn(&format!(
                "{label}: could not kill {}, which may still hold a GPU",
                listed(&ended.survivors)
            ));
        } else if !ended.leftovers.is_empty() {
            let stays = self.phase.settings.no_tests && ended.exit == Some(Exit::Code(0));
            let fate = if stays { "it keeps running" } else { "it was terminated" };
            step.say(&format!(
                "run-phase: {label}: the command left {} running; {fate}",
                listed(&ended.leftovers)
            ));
        }
        ProcessOutcome {
            tally: evidence.and_then(tally_to_show),
            exit: ended.exit,
            last_test: observed.last_test.clone(),
            survivors: ended.survivors.iter().map(ToString::to_string).collect(),
            ..ProcessOutcome::new(verdict)
        }
    }

    fn may_retry(
        &self,
        outcome: &ProcessOutcome,
        matches: &Matches,
        retries_so_far: usize,
        label: &str,
    ) -> bool {
        let (settings, verdict) = (&self.phase.settings, &outcome.verdict);
        let is_failure = matches!(verdict.state, State::Failed | State::QueryFailed);
        let is_wanted = settings.retry_on.iter().any(|reason| reason.name() == verdict.reason)
            || is_failure && matches.retry_if;
        if !is_wanted
            || verdict.is_interrupted()
            || retries_so_far >= settings.retries.unwrap_or(0).into()
        {
            return false;
        }
        let obstacle = if matches.retry_unless {
            "not retrying, because the log matches --retry-unless"
        } else if !outcome.survivors.is_empty() {
            "not retrying, because a process of the last attempt is still running"
        } else {
            return true;
        };
        self.step.say(&format!("run-phase: {label}: {obstacle}"));
        false
    }
}

/// `--report-only`: as a command that exited 0 and wrote every report there is.
pub(crate) fn judge_reports(phase: &Phase, step: &Step) -> ProcessOutcome {
    let reports = ReportWatch::read_all(&phase.settings.junit);
    reports.files.iter().for_each(|report| step.publish_tests(&phase.name, report));
    let evidence = combine(&Evidence::default(), Some(&reports.evidence), phase.settings.ranks);
    let verdict = judge::judge_reports(&evidence);
    ProcessOutcome { tally: tally_to_show(evidence), ..ProcessOutcome::new(verdict) }
}

fn tally_to_show(Evidence { mut tally, found, .. }: Evidence) -> Option<Tally> {
    // Names picked from a log mean nothing where the summary counts no such test.
    if tally.counts.failed == 0 {
        tally.failures.clear();
    }
    if tally.counts.skipped == 0 {
        tally.skip_reasons.clear();
    }
    // Each rank names the test that it failed.
    let mut seen = HashSet::new();
    tally.failures.retain(|failure| seen.insert((failure.name.clone(), failure.message.clone())));
    (found || tally.counts.failed > 0).then_some(tally)
}

fn count_as_flaky(outcome: &mut ProcessOutcome, earlier: &Tally) {
    if let (State::Ok, Some(tally)) = (outcome.verdict.state, &mut outcome.tally) {
        let mut names: Vec<_> = earlier
            .failures
            .iter()
            .map(|failure| &failure.name)
            .filter(|name| !tally.flaky_tests.contains(name))
            .collect();
        names.sort();
        names.dedup();
        tally.counts.flaky = (tally.counts.flaky + names.len() as u64).min(tally.counts.passed);
        names.into_iter().for_each(|name| tally.name_flaky(name));
        outcome.verdict = Verdict::passed(Some(tally.counts));
    }
}

fn not_started(error: &QueryError) -> Verdict {
    Verdict::red(State::Failed, Reason::CommandFailed, error.to_string())
        .quote("error output", &error.said)
        .advise("install the test runner, or activate the environment that has it")
}

fn listed(processes: &[supervise::Process]) -> String {
    ci_guards_core::text::excerpt(
        &processes.iter().map(ToString::to_string).collect::<Vec<_>>().join(", "),
        500,
    )
}

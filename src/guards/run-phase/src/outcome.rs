//! What became of each process and phase, and the verdicts over several of them.

use std::time::Duration;

use ci_guards_diagnose::Reason;
use ci_guards_step::supervise::Exit;
use ci_guards_step::{State, text};

use crate::attempt::Meters;
use crate::evidence::{Counts, Tally};
use crate::settings::Settings;
use crate::verdict::{Verdict, in_words, worst};

/// One process, after its last attempt.
#[derive(Debug)]
pub(crate) struct ProcessOutcome {
    /// Its file or line, under `--each`.
    pub(crate) item: Option<String>,
    pub(crate) verdict: Verdict,
    /// `None` without evidence.
    pub(crate) tally: Option<Tally>,
    pub(crate) exit: Option<Exit>,
    /// The reason of each attempt that was retried.
    pub(crate) retried: Vec<String>,
    pub(crate) last_test: Option<String>,
    pub(crate) survivors: Vec<String>,
    pub(crate) took: Duration,
}

pub(crate) struct PhaseOutcome {
    pub(crate) name: String,
    pub(crate) verdict: Verdict,
    pub(crate) processes: Vec<ProcessOutcome>,
    pub(crate) meters: Meters,
    pub(crate) empty_ok: bool,
    pub(crate) took: Duration,
}

impl ProcessOutcome {
    pub(crate) fn new(verdict: Verdict) -> Self {
        let (retried, survivors, took) = Default::default();
        Self {
            item: None,
            verdict,
            tally: None,
            exit: None,
            retried,
            last_test: None,
            survivors,
            took,
        }
    }
}

pub(crate) fn code_and_signal(exit: Option<Exit>) -> (Option<i32>, Option<i32>) {
    match exit {
        Some(Exit::Code(code)) => (Some(code), None),
        Some(Exit::Signal(signal)) => (None, Some(signal)),
        None => (None, None),
    }
}

/// `None` if no process left evidence.
pub(crate) fn total<'a>(processes: impl IntoIterator<Item = &'a ProcessOutcome>) -> Option<Tally> {
    processes.into_iter().filter_map(|process| process.tally.as_ref()).fold(None, |total, tally| {
        let mut total: Tally = total.unwrap_or_default();
        total.merge(tally);
        Some(total)
    })
}

pub(crate) fn of_phase(processes: &[ProcessOutcome], settings: &Settings) -> Verdict {
    let counts = total(processes).map(|tally| tally.counts);
    let verdict = match worst(processes, |process| process.verdict.rank()) {
        Some(ProcessOutcome { item: Some(item), verdict, .. }) if verdict.state != State::Ok => {
            let red = processes.iter().filter(|process| process.verdict.state != State::Ok).count();
            let message =
                format!("{red} of {} did not pass. {item}: {}", processes.len(), verdict.message);
            // `--empty-ok` must not forgive one file's tests going missing.
            let state =
                if verdict.state == State::ConfirmedEmpty { State::Failed } else { verdict.state };
            Verdict { state, message, ..verdict.clone() }
        }
        Some(ProcessOutcome { item: Some(_), .. }) => Verdict::passed(counts),
        Some(only) => only.verdict.clone(),
        None => Verdict::red(State::QueryFailed, Reason::NoEvidence, "no process was started"),
    };
    within_limits(verdict, counts.unwrap_or_default(), settings)
}

pub(crate) fn within_limits(verdict: Verdict, counts: Counts, settings: &Settings) -> Verdict {
    let too_few = settings
        .min_passed
        .filter(|least| counts.passed < *least)
        .map(|least| format!("--min-passed is {least}"));
    let too_many = settings
        .max_skipped
        .filter(|most| counts.skipped > *most)
        .map(|most| format!("--max-skipped is {most}"));
    match too_few.or(too_many) {
        Some(limit) if matches!(verdict.state, State::Ok | State::ConfirmedEmpty) => Verdict::red(
            State::Failed,
            Reason::TooFewTests,
            format!("{}, and {limit}", in_words(counts)),
        ),
        _ => verdict,
    }
}

/// The phase that speaks for the run, and the run's verdict. A phase in which no test ran does not
/// hide behind the others.
pub(crate) fn of_run(phases: &[PhaseOutcome]) -> Option<(&PhaseOutcome, Verdict)> {
    let all_empty = phases.iter().all(|phase| phase.verdict.state == State::ConfirmedEmpty);
    let is_forgiven =
        |phase: &PhaseOutcome| phase.empty_ok && phase.verdict.state == State::ConfirmedEmpty;
    let deciding = worst(phases, |phase| match phase.verdict.state {
        _ if is_forgiven(phase) => 0,
        _ => 1 + phase.verdict.rank(),
    })?;
    let mut verdict = deciding.verdict.clone();
    if verdict.state == State::Ok && phases.len() > 1 {
        verdict = Verdict::passed(
            total(phases.iter().flat_map(|phase| &phase.processes)).map(|tally| tally.counts),
        );
        verdict.message = format!("{}: {}", text::count(phases.len(), "phase"), verdict.message);
    } else {
        verdict.message = format!("{}: {}", deciding.name, verdict.message);
    }
    // Neither "no test ran" nor "nothing was done" is true of a run in which another phase ran.
    let any_ran = phases.iter().any(|phase| !phase.processes.is_empty());
    if verdict.state == State::ConfirmedEmpty && !all_empty
        || verdict.state == State::Usage && any_ran
    {
        verdict.state = State::Failed;
    }
    Some((deciding, verdict))
}

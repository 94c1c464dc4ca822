//! Why a process failed, from how it ended and from its log.

use std::collections::HashMap;

use ci_guards_core::{State, Verdict, duration, text};
use ci_guards_diagnose::{Facts, Reason, diagnose_with_tests};
use ci_guards_memory::Oom;
use ci_guards_process::supervise::Stopped;
use ci_guards_runners::{Account, Failure};

use crate::observed::{Observed, code_and_signal};
use crate::verdict::{caused_by, in_words, red};

pub(super) fn explain(observed: &Observed, evidence: Option<&Account>) -> Verdict {
    let tally = evidence.map(|evidence| &evidence.tally).filter(|tally| tally.counts.failed > 0);
    let stopped = observed.ended.stopped;
    let (exit_code, signal) = code_and_signal(observed.ended.exit);
    let mut facts = Facts {
        cancelled: matches!(stopped, Some(Stopped::Cancelled(_))),
        timed_out: matches!(stopped, Some(Stopped::Timeout(_))),
        fell_silent: matches!(stopped, Some(Stopped::Idle(_))),
        oom_killed: matches!(observed.oom, Oom::Killed(_)),
        exit_code,
        signal,
        tests_failed: tally.is_some(),
        collection_failed: tally.is_some_and(|tally| tally.collection_failed),
        ..Facts::default()
    };

    let tests = evidence.into_iter().flat_map(|it| &it.runs).flat_map(|run| run.tests.failed());
    let frames: HashMap<_, _> = tests
        .filter_map(|test| Some((test.name.as_str(), test.fault()?.frames.as_str())))
        .collect();
    let error = |failure: &Failure| match frames.get(failure.name.as_str()) {
        Some(frames) if !frames.is_empty() => format!("{}\n{frames}", failure.message),
        _ => failure.message.clone(),
    };
    let errors =
        tally.into_iter().flat_map(|tally| tally.failures.iter().map(error).chain([String::new()]));
    let errors: Vec<_> = errors.collect();
    let failures = errors.iter().map(String::as_str);
    // After a cancel or a kill for memory, the log's errors are only their effects.
    let diagnose = || diagnose_with_tests(&observed.kept_output, failures);
    let found = (!facts.cancelled && !facts.oom_killed).then(diagnose).flatten();
    // The guard's own signals end processes too, and launchers report that.
    let found = found.filter(|found| stopped.is_none() || !found.is_aftermath);
    let in_log = found.as_ref().and_then(|found| found.reason);
    let pattern = observed.matches.sign.as_ref();
    let pattern = pattern.filter(|(own, _)| in_log != Some(Reason::GpuOom) && in_log != Some(*own));
    facts.sign = pattern.map(|(own, _)| *own).or(in_log);
    let reason = facts.reason();
    let pattern = pattern.filter(|(own, _)| *own == reason);
    let found = found.filter(|_| pattern.is_none());
    let cause = found.as_ref().and_then(|found| found.cause);

    let mut parts = Vec::new();
    parts.extend(facts.oom_killed.then(|| killed(observed.oom)));
    parts.extend(pattern.map(|_| "the log matches one of your patterns".to_owned()));
    parts.extend(cause.map(|cause| cause.what().to_owned()));
    parts.extend((reason == Reason::CollectionError).then(|| "tests did not load".to_owned()));
    parts.extend(tally.map(|tally| in_words(tally.counts)));
    let shortfall = observed.coverage_shortfall().filter(|_| reason == Reason::CommandFailed);
    parts
        .extend(shortfall.map(|line| format!("coverage is too low: {}", text::excerpt(line, 200))));
    parts.extend(how_it_ended(stopped, &facts));
    if reason != Reason::TestsFailed && reason != Reason::CollectionError {
        parts.extend(observed.last_test.iter().map(|name| format!("last seen: {name}")));
    }

    let state = if let Some(Stopped::Cancelled(signal)) = stopped {
        State::Interrupted(signal)
    } else {
        State::Failed
    };
    let mut verdict = cause.into_iter().fold(red(state, reason, parts.join("; ")), caused_by);
    // The table of failed tests has their errors already.
    let error =
        found.filter(|found| found.cause.is_some() || found.is_conclusive && tally.is_none());
    if let Some(line) = pattern.map(|(_, line)| line).or(error.as_ref().map(|found| &found.line)) {
        verdict = verdict.quote("the log says", line);
    }
    if shortfall.is_some() {
        verdict.advice = vec!["add tests for the lines that the coverage report misses".into()];
    } else if reason == Reason::CommandFailed
        || reason == Reason::CollectionError && !facts.tests_failed
    {
        verdict = verdict.quote("the end of the output", &observed.last_lines);
    }
    if facts.fatal_signal() == Some(9) && reason == Reason::Signal {
        verdict.advice.insert(0, who_kills(observed.oom).into());
    }
    verdict
}

fn how_it_ended(stopped: Option<Stopped>, facts: &Facts) -> Option<String> {
    Some(match (stopped, facts.exit_code, facts.fatal_signal()) {
        (Some(Stopped::Cancelled(signal)), ..) => format!("stopped by {signal}"),
        (Some(Stopped::Timeout(limit)), ..) => {
            format!("still running after {}", duration::display(limit))
        }
        (Some(Stopped::Idle(limit)), ..) => format!("no output for {}", duration::display(limit)),
        (_, Some(code), Some(signal)) => {
            format!("exit code {code}, which suggests signal {signal}")
        }
        (_, None, Some(signal)) => format!("killed by signal {signal}"),
        (_, Some(0), _) => "the command still exited 0".to_owned(),
        (_, code, _) => format!("exit code {}", code?),
    })
}

pub(crate) fn killed(oom: Oom) -> String {
    let processes = if let Oom::Killed(kills @ 2..) = oom {
        format!("{kills} processes")
    } else {
        "a process".to_owned()
    };
    format!("the kernel killed {processes} in this step's cgroup for lack of memory")
}

fn who_kills(oom: Oom) -> &'static str {
    match oom {
        Oom::Elsewhere => {
            "suspect memory: the kernel killed a process on this host, outside this step's cgroup. If the tests run in a container, run the guard inside it"
        }
        Oom::Unknown => {
            "suspect memory: this host shows no OOM counter, so look in the kernel's log"
        }
        _ => "no OOM counter rose; look for another sender of SIGKILL, such as systemd-oomd",
    }
}

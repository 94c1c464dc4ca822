//! `watch`: follows a build to its end.

use std::time::{Duration, Instant};

use ci_guards_core::{Halt, State, duration};
use ci_guards_step::{Report, Wait};

use crate::api::Service;
use crate::args::Pace;
use crate::model::Build;
use crate::timeline::Timeline;
use crate::triage::{Diagnosis, finished};

enum Seen {
    Going(String),
    Ended(Box<Diagnosis>),
}

pub(crate) fn run(service: &Service, id: u64, pace: &Pace, timeout: Duration) -> Report {
    let mut states = Vec::new();
    let report = match follow(service, id, pace, timeout, &mut states) {
        Ok(Some(end)) => {
            let state = if end.reason == finished::SUCCEEDED { State::Ok } else { State::Failed };
            end.into_report(state, id)
        }
        Ok(None) => {
            let message = format!("build {id} has not ended within {}", duration::display(timeout));
            Report::new(State::QueryFailed, "not-finished", message)
                .advise_command("see what holds it", format!("approve-gate triage --build {id}"))
        }
        Err(halt) => Report::halted(&halt, &format!("could not read the state of build {id}")),
    };
    report.field("build", id).field("states", states)
}

fn follow(
    service: &Service,
    id: u64,
    pace: &Pace,
    timeout: Duration,
    states: &mut Vec<String>,
) -> Result<Option<Diagnosis>, Halt> {
    let mut wait = Wait::new(service.step, timeout, pace.interval);
    let mut last_answer = Instant::now();
    service.step.waiting_for(&format!("build {id} to end"));
    loop {
        let patience = pace.outage.saturating_sub(last_answer.elapsed());
        match look(service, id, patience.min(wait.left())) {
            Ok(Seen::Ended(diagnosis)) => {
                service.step.done_waiting();
                return Ok(Some(*diagnosis));
            }
            Ok(Seen::Going(state)) => {
                if states.last() != Some(&state) {
                    service.step.say(&format!("build {id}: {state}"));
                    states.push(state);
                }
                if wait.is_over() {
                    return Ok(None);
                }
                last_answer = Instant::now();
            }
            // After the first successful read, even a sign-in page or a 404 may be part of an
            // outage.
            Err(Halt::Query(error))
                if !states.is_empty() && last_answer.elapsed() < pace.outage && !wait.is_over() =>
            {
                wait.note(&error)
            }
            Err(halt) => return Err(halt),
        }
        wait.pause()?;
    }
}

fn look(service: &Service, id: u64, patience: Duration) -> Result<Seen, Halt> {
    let api = service.within(patience);
    let (build, timeline) = api.build_and_timeline(id)?;
    Ok(match build.is_finished() {
        true => Seen::Ended(Box::new(finished::explain(&api, &build, timeline.as_ref())?)),
        false => Seen::Going(state(&build, timeline.as_ref())),
    })
}

fn state(build: &Build, timeline: Option<&Timeline>) -> String {
    let Some(timeline) = timeline.filter(|_| build.status != "cancelling") else {
        return build.status.clone();
    };
    let holds = timeline
        .holds()
        .into_iter()
        .map(|(hold, record)| format!("{} for {}", hold.reason(), timeline.stage_of(record)));
    let all: Vec<_> =
        holds.chain(timeline.activity().iter().map(|job| format!("running {job}"))).collect();
    if all.is_empty() { "waiting for an agent".to_owned() } else { all.join("; ") }
}

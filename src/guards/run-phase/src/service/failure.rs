//! The ways in which a service fails a phase.

use std::time::Duration;

use ci_guards_core::{Fault, QueryError, State, Verdict, duration};
use ci_guards_process::supervise::{Ended, Exit};

use super::ready::Address;
use super::server::Server;
use crate::verdict::caused_by;

/// What ends the wait or the tests. A number is the place of a server in the order of their starts.
pub(super) enum Trouble {
    Exited(usize),
    NotReady(usize, Duration, String),
    Other(Verdict),
}

impl From<Verdict> for Trouble {
    fn from(verdict: Verdict) -> Self {
        Self::Other(verdict)
    }
}

impl Trouble {
    /// `ends` are those of the `servers`, which have all been stopped.
    pub(super) fn verdict(self, servers: &[Server], ends: &[Result<Ended, QueryError>]) -> Verdict {
        match self {
            Self::Other(verdict) => verdict,
            Self::Exited(number) => exited(&servers[number], &ends[number]),
            Self::NotReady(number, limit, lack) => {
                let Server { label, log, .. } = &servers[number];
                let message =
                    format!("{label} was not ready after {}: {lack}", duration::display(limit));
                Verdict::new(State::Failed, "service-not-ready", message)
                    .quote("the end of its log", &log.tail())
                    .advise("check that --ready names the address that it listens on, or raise --ready-timeout if it was still loading")
            }
        }
    }
}

fn exited(server: &Server, end: &Result<Ended, QueryError>) -> Verdict {
    let how = match end.as_ref().map(|ended| ended.exit) {
        Ok(Some(Exit::Code(code))) => Fault::Exit(code).to_string(),
        Ok(Some(Exit::Signal(signal))) => Fault::Killed(signal).to_string(),
        Ok(None) => "ended".to_owned(),
        Err(error) => format!("was lost ({})", error.in_full()),
    };
    let when = if server.is_ready { "before the tests had ended" } else { "before it was ready" };
    let cause = ci_guards_diagnose::diagnose(&server.log.text()).and_then(|found| found.cause);
    let why = cause.map_or(String::new(), |cause| format!(": {}", cause.what()));
    let advice = match end {
        Ok(Ended { exit: Some(Exit::Code(0)), .. }) => {
            "keep the server in the foreground: leave out `&`, `-d` or `--daemon`"
        }
        _ => "read the server's log above",
    };
    let verdict = Verdict::new(
        State::Failed,
        "service-failed",
        format!("{} {how} {when}{why}", server.label),
    );
    cause
        .into_iter()
        .fold(verdict.quote("the end of its log", &server.log.tail()).advise(advice), caused_by)
}

pub(super) fn port_taken(label: &str, address: &Address, holder: &str) -> Verdict {
    Verdict::new(
        State::Failed,
        "port-taken",
        format!("{address} is for {label}, but {holder} listens there"),
    )
    .advise("stop that process, or write {service.port} in --serve and --ready to get a free port")
}

pub(super) fn not_stopped(what: &str) -> Verdict {
    Verdict::new(
        State::Failed,
        "service-not-stopped",
        format!("after the services were stopped, {what}"),
    )
    .advise("clean the runner before its next job, with `reclaim-runner clean --this-job`")
}

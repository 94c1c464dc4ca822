//! The worker's own side: it takes requests on stdin, replies on stdout, and spools to stderr.

use std::io::{self, BufRead, Write};
use std::process::{ExitCode, Stdio};
use std::sync::mpsc;
use std::thread;

use ci_guards_core::{QueryError, Signal};
use ci_guards_step::Step;

use super::ended::{Ended, Limits, Unwatched};
use super::fork_server::ForkServer;
use super::protocol::{self, Reply, Request, SERVE_FLAG};
use super::supervisor;
use crate::program::Program;

/// Runs the worker, if this process was started as one. A guard that starts a [`super::Worker`] calls
/// this first in `main`, and exits with the code if there is one.
pub fn serve_worker() -> Option<ExitCode> {
    std::env::args_os().nth(1).filter(|flag| flag == SERVE_FLAG)?;
    Some(if serve().is_ok() { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}

fn serve() -> io::Result<()> {
    let step = Step::for_worker();
    step.signals.listen()?;
    let (sender, requests) = mpsc::channel();
    let signals = step.signals.clone();
    thread::Builder::new().spawn(move || {
        let _ = io::stdin().lock().lines().try_for_each(|line| sender.send(line));
        // If a command is running, the guard has been killed, and the command must not outlive it.
        signals.raise(Signal::Hangup);
    })?;

    let mut server = None;
    for request in requests {
        let result = match serde_json::from_str(&request?)? {
            Request::Run(command, limits) => run(command, limits, &mut server, &step),
            Request::StartServer(program, limit) => {
                ForkServer::start(program, limit, &step).map(|started| {
                    server = Some(started);
                    Ended::default()
                })
            }
        };
        io::stdout().write_all(&protocol::line(&Reply { result, notes: step.notes() })?)?;
    }
    Ok(())
}

fn run(
    program: Program,
    limits: Limits,
    server: &mut Option<ForkServer>,
    step: &Step,
) -> Result<Ended, QueryError> {
    supervisor::run(program, step, limits, &Unwatched, |program, outputs, leads_group| {
        match server.as_mut().map(|server| server.fork(program, &outputs[0], step)) {
            Some(Ok(pid)) => return Ok(pid),
            Some(Err(error)) => {
                step.warn(&format!(
                    "the warm interpreter failed, so each item starts a new one: {error}"
                ));
                *server = None;
            }
            None => {}
        }
        supervisor::spawn(program, Stdio::null(), outputs, leads_group)
    })
}

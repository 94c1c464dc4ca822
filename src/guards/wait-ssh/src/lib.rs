//! Waits until a real login runs a command on each host.

mod args;
mod command;
#[cfg(fuzzing)]
pub mod fuzz;
mod gate;
mod hosts;
mod probe;
mod report;
mod schedule;
mod watch;

use std::time::Duration;

pub use args::{Args, spec};
use ci_guards_core::{Answer, Fault, Halt, State};
use ci_guards_ssh::{Client, read_file_or_pipe};
use ci_guards_step::{Call, Report, Step, Wait};

/// Runs the guard.
pub fn run(args: Args, step: &Step) -> Report {
    let wait = Wait::new(step, args.timeout, Duration::from_secs(1));
    let until_deadline = || Call::within(step, wait.left() + Duration::from_secs(1));
    let client = match Client::within(&args.ssh, until_deadline()) {
        Ok(client) => client,
        Err(halt) => return Report::halted(&halt, "could not read ssh's settings"),
    };
    let hosts =
        match hosts_file(&args, until_deadline()).map(|file| hosts::list(&args.hosts, &file)) {
            Ok(Ok(Answer::Found(hosts))) => hosts,
            Ok(Ok(Answer::Empty)) => {
                return Report::new(State::ConfirmedEmpty, "no-host", "no host is listed")
                    .advise("check the step that should have listed the hosts");
            }
            Ok(Err(problem)) => return Report::usage(problem),
            Err(halt) => return Report::halted(&halt, "could not read --hosts-file"),
        };
    let misses = match schedule::watch_all(&args, &client, &hosts, &wait) {
        Ok(misses) => misses,
        Err(Halt::Query(error)) if error.fault == Fault::Exit(255) => {
            return Report::usage("ssh rejects its configuration").quote("ssh says", &error.said);
        }
        Err(halt) => return Report::halted(&halt, "could not read ssh's settings"),
    };
    let mut report = report::verdict(&hosts, &misses);
    if report.state() == State::Ok && !args.words.is_empty() {
        report = command::run(&args, &client, &hosts, step);
    }
    report::describe(report, &hosts, &misses)
}

fn hosts_file(args: &Args, call: Call) -> Result<String, Halt> {
    let Some(path) = args.hosts_file.clone() else { return Ok(String::new()) };
    call.step.waiting_for("--hosts-file");
    Ok(call.in_thread(&path.display().to_string(), move || read_file_or_pipe(&path))??)
}

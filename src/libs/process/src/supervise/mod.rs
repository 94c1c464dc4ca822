//! Runs the user's own command: its output passes through unchanged, and a time-out or cancel ends
//! its whole process tree.

pub(super) mod ended;
mod examine;
mod fork_server;
mod mailbox;
mod protocol;
mod pump;
mod serve;
mod supervisor;
mod tree;
mod worker;

use std::io::PipeWriter;
use std::process::Stdio;
use std::sync::Arc;
use std::time::Instant;

pub use ended::{Ended, Limits, Stopped, Unwatched, Watcher};
pub use serve::serve_worker;
pub use tree::{Exit, Tree};
pub use worker::Worker;

use crate::program::{Examination, Program};
use ci_guards_core::{Fault, QueryError};
use ci_guards_step::Step;

impl Program {
    /// Returns an error only if the command did not start, or its worker was lost.
    pub fn supervise(
        mut self,
        step: &Step,
        limits: Limits,
        watcher: &impl Watcher,
    ) -> Result<Ended, QueryError> {
        step.trace(|| format!("run: {}", self.shown()));
        let (name, started) = (self.name.clone(), Instant::now());
        let ended = match self.worker.take() {
            Some(worker) => worker.supervise(&self, step, limits, watcher),
            None => {
                supervisor::run(self, step, limits, watcher, |program, outputs, leads_group| {
                    supervisor::spawn(program, Stdio::inherit(), outputs, leads_group)
                })
            }
        }?;
        step.trace(|| {
            let end = match ended.exit {
                Some(Exit::Code(code)) => Fault::Exit(code).to_string(),
                Some(Exit::Signal(signal)) => Fault::Killed(signal).to_string(),
                None => "could not be ended".to_owned(),
            };
            format!("{name} {end}, after {:.3}s", started.elapsed().as_secs_f64())
        });
        Ok(ended)
    }

    /// Makes [`Self::supervise`] run the command in `worker`, with no stdin. The watcher then sees
    /// the output, all as pipe 0, and can ask for a stop. It gets no other call.
    pub fn in_worker(self, worker: Arc<Worker>) -> Self {
        Self { worker: Some(worker), ..self }
    }

    /// Makes a time-out first show the stacks of the command's processes, and run `script`.
    pub fn examined(self, script: Option<String>) -> Self {
        Self { examination: Some(Examination { script }), ..self }
    }

    /// Makes [`Self::supervise`] write a line with the command's pid to `listener` when it has
    /// started, and one with 0 when it has ended.
    pub fn announced_to(mut self, listener: Arc<PipeWriter>) -> Self {
        self.listeners.push(listener);
        self
    }
}

//! What a run has learnt. A failed query is recorded here, and the other queries go on.

use std::time::Duration;

use ci_guards_core::{Halt, QueryError};
use ci_guards_step::{Call, Step, Wait};
use serde::Serialize;
use serde_json::Value;

const TRIES: u32 = 3;

pub(crate) struct Findings<'a> {
    pub(crate) step: &'a Step,
    pub(crate) timeout: Duration,
    /// The report's table: what was checked, its state, and details.
    pub(crate) rows: Vec<[String; 3]>,
    pub(crate) problems: Vec<Problem>,
    pub(crate) failures: Vec<Failure>,
    pub(crate) gpus: Vec<Value>,
    pub(crate) disks: Vec<Value>,
    pub(crate) holders: Vec<Holder>,
    /// What was confirmed gone, or in a dry run what would be removed.
    pub(crate) removed: Vec<Item>,
    pub(crate) survivors: Vec<Item>,
}

/// A reason why the runner is not fit.
#[derive(Debug, PartialEq, Eq)]
pub(crate) struct Problem {
    pub(crate) reason: Reason,
    pub(crate) message: String,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Reason {
    Survivor,
    /// A cache entry beyond a limit could not be deleted.
    Undeletable,
    GpuUnhealthy,
    TooFewGpus,
    Busy,
    /// Memory is in use, and no process holds it.
    Leaked,
    DiskFull,
    NoEngine,
    RootOwned,
}

/// A question without an answer.
pub(crate) struct Failure {
    pub(crate) question: String,
    pub(crate) halt: Halt,
    /// Whether it was the GPU driver or the engine that failed.
    pub(crate) is_service: bool,
}

/// Something that `clean` removes.
#[derive(Debug, Clone, Serialize)]
pub(crate) struct Item {
    pub(crate) kind: &'static str,
    /// A pid, a full id or a path.
    pub(crate) id: String,
    pub(crate) name: String,
    pub(crate) why: String,
}

/// A process on a busy GPU. Nothing else of its environment or arguments is ever kept.
#[derive(Debug, Clone, Default, Serialize)]
pub(crate) struct Holder {
    /// `None` if only an open device file ties it to some GPU.
    pub(crate) gpu: Option<u32>,
    pub(crate) pid: Option<u32>,
    pub(crate) name: Option<String>,
    pub(crate) user: Option<String>,
    pub(crate) container: Option<String>,
    pub(crate) job: Option<String>,
    pub(crate) used_bytes: Option<u64>,
    /// False if the driver's pid may be of another pid namespace.
    pub(crate) is_confirmed: bool,
    /// Whether it could be a leftover that cannot be recognized.
    #[serde(skip)]
    pub(crate) is_unreadable: bool,
}

impl<'a> Findings<'a> {
    pub(crate) fn new(step: &'a Step, timeout: Duration) -> Self {
        Self {
            step,
            timeout,
            rows: Vec::new(),
            problems: Vec::new(),
            failures: Vec::new(),
            gpus: Vec::new(),
            disks: Vec::new(),
            holders: Vec::new(),
            removed: Vec::new(),
            survivors: Vec::new(),
        }
    }

    /// The time for one call that is not retried.
    pub(crate) fn call(&self) -> Call<'a> {
        Call::within(self.step, self.timeout)
    }

    pub(crate) fn retry<T>(
        &self,
        question: &str,
        ask: impl FnMut(Call) -> Result<T, Halt>,
    ) -> Result<T, Halt> {
        self.step.waiting_for(&format!("the query about {question}"));
        Wait::new(self.step, self.timeout, Duration::from_secs(1)).tries(TRIES).retry(ask)
    }

    /// Asks the driver or the engine. `None` after a failure, which is recorded.
    pub(crate) fn ask<T>(
        &mut self,
        question: &str,
        ask: impl FnMut(Call) -> Result<T, Halt>,
    ) -> Option<T> {
        let result = self.retry(question, ask);
        self.record(question, result, true)
    }

    /// Reads files, which can hang. `None` after a failure, which is recorded.
    pub(crate) fn read<T: Send + 'static>(
        &mut self,
        question: &str,
        read: impl FnOnce() -> Result<T, QueryError> + Send + 'static,
    ) -> Option<T> {
        let result = self.call().in_thread("the file system", read).and_then(|read| Ok(read?));
        self.record(question, result, false)
    }

    pub(crate) fn record<T>(
        &mut self,
        question: &str,
        result: Result<T, Halt>,
        is_service: bool,
    ) -> Option<T> {
        match result {
            Ok(answer) => return Some(answer),
            Err(halt) => {
                self.failures.push(Failure { question: question.to_owned(), halt, is_service })
            }
        }
        None
    }

    pub(crate) fn row(
        &mut self,
        subject: impl Into<String>,
        state: &str,
        detail: impl Into<String>,
    ) {
        self.rows.push([subject.into(), state.to_owned(), detail.into()]);
    }

    pub(crate) fn unfit(&mut self, reason: Reason, message: impl Into<String>) {
        self.problems.push(Problem { reason, message: message.into() });
    }

    /// Whether no job can expect this host to get better by itself. A neighbour's job will end.
    pub(crate) fn is_host_at_fault(&self) -> bool {
        self.problems.iter().any(|problem| problem.reason != Reason::Busy)
            || self.failures.iter().any(|failure| failure.is_service)
    }
}

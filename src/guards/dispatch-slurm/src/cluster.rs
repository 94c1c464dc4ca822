//! The scheduler and its submit host, with a timeout for each kind of query.

use std::time::{Duration, Instant};

use ci_guards_core::{Halt, QueryError, Signal};
use ci_guards_host::{Host, is_outage};
use ci_guards_slurm::{Access, Job, Show, Slurm, User};
use ci_guards_step::{Call, Step, Wait};

const LONGEST_PAUSE: Duration = Duration::from_secs(5);
/// Slurm's clients explain their own failure after 10 s.
const USUAL_LIMIT: Duration = Duration::from_secs(11);
/// What a call still gets once the time to clean up is over.
const LAST_CHANCE: Duration = Duration::from_millis(300);

#[derive(Debug)]
pub(crate) struct Connection {
    slurm: Slurm,
    user: User,
}

#[derive(Debug, Clone, Copy)]
pub(crate) struct Cluster<'a> {
    pub(crate) slurm: &'a Slurm,
    pub(crate) user: &'a User,
    pub(crate) step: &'a Step,
    timeout: Duration,
    /// When the runner will kill this step, which it has cancelled.
    deadline: Option<Instant>,
}

impl Connection {
    pub(crate) fn open(access: &Access, timeout: Duration, step: &Step) -> Result<Self, Halt> {
        let mut wait = Wait::new(step, timeout, LONGEST_PAUSE);
        let slurm = access.connect(&mut wait)?;
        let user = wait.retry(|call| User::find(&slurm, None, call))?;
        Ok(Self { slurm, user })
    }

    pub(crate) fn cluster<'a>(&'a self, timeout: Duration, step: &'a Step) -> Cluster<'a> {
        Cluster { slurm: &self.slurm, user: &self.user, step, timeout, deadline: None }
    }
}

/// Sets a signal apart from a failed query, for a caller that goes on after the latter.
pub(crate) fn unless_signalled<T>(
    result: Result<T, Halt>,
) -> Result<Result<T, QueryError>, Signal> {
    match result {
        Ok(answer) => Ok(Ok(answer)),
        Err(halt) => halt.into_failure().map(Err),
    }
}

/// Turns an error about an unusable file into a usage error. An outage stays a query error.
pub(crate) fn as_usage(flag: &str, halt: Halt) -> Halt {
    match halt {
        Halt::Query(error) if !is_outage(&error) && !error.fault.is_permanent() => {
            Halt::Usage(format!("{flag}: {}", error.in_full()))
        }
        halt => halt,
    }
}

impl<'a> Cluster<'a> {
    pub(crate) fn host(&self) -> &'a dyn Host {
        self.slurm.host()
    }

    /// The same cluster, where nothing is retried after `deadline`.
    pub(crate) fn until(self, deadline: Instant) -> Self {
        Self { deadline: Some(deadline), ..self }
    }

    pub(crate) fn is_out_of_time(&self) -> bool {
        self.deadline.is_some_and(|deadline| Instant::now() >= deadline)
    }

    /// How long to wait for an answer that is needed.
    pub(crate) fn patience(&self) -> Duration {
        self.deadline
            .map_or(self.timeout, |deadline| deadline.saturating_duration_since(Instant::now()))
    }

    pub(crate) fn wait(&self) -> Wait<'a> {
        Wait::new(self.step, self.patience(), LONGEST_PAUSE)
    }

    /// The time for one try, in a loop that will try again.
    pub(crate) fn call(&self) -> Call<'a> {
        let least = if self.deadline.is_some() { LAST_CHANCE } else { Duration::from_secs(1) };
        Call::within(self.step, self.patience().clamp(least, USUAL_LIMIT))
    }

    /// The timeout for work that grows with the size of its files. `None` after a cancel.
    pub(crate) fn at_length(&self, limit: Duration) -> Option<Call<'a>> {
        self.deadline.is_none().then(|| Call::within(self.step, limit))
    }

    /// Works on files. It retries while the host does not answer, and takes any answer as final.
    pub(crate) fn on_host<T>(
        &self,
        mut work: impl FnMut(&dyn Host, Call) -> Result<T, Halt>,
    ) -> Result<T, Halt> {
        if self.deadline.is_some() {
            return work(self.host(), self.call());
        }
        self.wait().retry(|call| match work(self.host(), call) {
            Err(Halt::Query(error)) if is_outage(&error) => Err(error.into()),
            answered => Ok(answered),
        })?
    }

    /// Runs an optional query. It has a safe default, so it gets only two tries.
    pub(crate) fn aside<T>(
        &self,
        question: &str,
        assumed: &str,
        ask: impl FnMut(Call) -> Result<T, Halt>,
    ) -> Result<Option<T>, Signal> {
        Ok(match unless_signalled(self.wait().tries(2).retry(ask))? {
            Ok(answer) => Some(answer),
            Err(error) => {
                self.step.degrade(question, &error, assumed);
                None
            }
        })
    }

    /// Logs a change that failed. Only a later read settles whether it was made.
    pub(crate) fn tried(&self, change: Result<(), Halt>) -> Result<(), Signal> {
        if let Err(error) = unless_signalled(change)? {
            self.step.say_quoting(&error.to_string(), &error.said);
        }
        Ok(())
    }

    /// A path as the user would type it on the runner.
    pub(crate) fn show(&self, path: &std::path::Path) -> String {
        let host = self.host().login().map(|name| format!("{name}:")).unwrap_or_default();
        format!("{host}{}", path.display())
    }
}

/// The limit for one of the scheduler's commands. It doubles each time that it was too short.
#[derive(Debug)]
pub(crate) struct Limit(Duration);

impl Limit {
    pub(crate) fn new(cluster: &Cluster) -> Self {
        Self(cluster.call().limit())
    }

    /// Lists the queue once, with the jobs that have just ended.
    pub(crate) fn list(
        &mut self,
        cluster: &Cluster,
    ) -> Result<Result<Vec<Job>, QueryError>, Signal> {
        self.ask(cluster, |call| {
            Ok(cluster.slurm.jobs_in_detail(cluster.user, Show::Recent, call)?.items().to_vec())
        })
    }

    pub(crate) fn ask<'a, T>(
        &mut self,
        cluster: &Cluster<'a>,
        ask: impl FnOnce(Call<'a>) -> Result<T, Halt>,
    ) -> Result<Result<T, QueryError>, Signal> {
        let result = unless_signalled(ask(Call::within(cluster.step, self.0)))?;
        if let Err(QueryError { fault: ci_guards_core::Fault::TimedOut(_), .. }) = result {
            self.0 = (self.0 * 2).min(cluster.timeout).max(self.0);
        }
        Ok(result)
    }
}

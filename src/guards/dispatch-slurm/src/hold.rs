//! `hold`: the command runs here, for as long as the job holds its nodes.

use std::sync::OnceLock;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::thread;
use std::time::{Duration, Instant};

use ci_guards_slurm::{self as slurm, Job, Show, hostlist};
use ci_guards_step::supervise::{Exit, Limits, Stopped, Tree, Watcher};
use ci_guards_step::{Call, Fault, Halt, Program, QueryError, State};

use crate::dispatch::{Dispatch, Next, Submitted};
use crate::follow::tick;
use crate::verdict::{self, Verdict};

#[derive(Default)]
struct Allocation {
    is_lost: AtomicBool,
    /// The command has ended, or is being ended.
    is_done: AtomicBool,
    done_since: OnceLock<Instant>,
}

impl Watcher for Allocation {
    fn output(&self, _: usize, _: &[u8]) {}

    fn tick(&self, _: Duration, _: &Tree) {}

    fn ending(&self) {
        self.done_since.get_or_init(Instant::now);
        self.is_done.store(true, Relaxed);
    }

    fn wants_stop(&self) -> bool {
        self.is_lost.load(Relaxed)
    }
}

impl Dispatch<'_> {
    pub(crate) fn hold(&mut self, job: &mut Submitted) -> Result<Next, Halt> {
        let Some(jobs) = self.await_ready(job)? else { return self.await_end(job, None) };
        if let Some(rival) = rival(&jobs, job) {
            let message = format!("job {} was given a node that job {} holds", job.id, rival.id);
            return Ok(Next::Retry(Verdict::new(State::Failed, "lost-race", message), Vec::new()));
        }

        let allocation = Allocation::default();
        let ran = thread::scope(|scope| {
            let watcher = scope.spawn(|| self.watch(job, &allocation));
            let ran = self.command(job).supervise(self.step, Limits::default(), &allocation);
            allocation.ending();
            watcher.thread().unpark();
            ran
        });
        self.stopping_since = allocation.done_since.get().copied();
        // Also after a signal: this needs no controller.
        let released = job.attempt.release();
        let ended = match ran {
            Ok(ended) => ended,
            Err(error) => {
                self.await_end(job, Some(Instant::now()))?;
                return Ok(Next::Over(Verdict::new(
                    State::Failed,
                    "command-failed",
                    error.in_full(),
                )));
            }
        };
        if let Some(Stopped::Cancelled(signal)) = ended.stopped {
            return Err(signal.into());
        }
        released.map_err(|error| {
            QueryError::new("the shared folder", Fault::Inaccessible, error.to_string())
        })?;

        let of_job = self.await_end(job, Some(Instant::now()))?;
        let exit_code = ended.exit.map_or(137, |exit| match exit {
            Exit::Code(code) => code,
            Exit::Signal(number) => 128 + number,
        });
        let of_command = verdict::of_command(exit_code, &ended.inner);
        Ok(Next::Over(match of_job {
            // The job's bad end explains the command's, and a failed clean-up does not.
            Next::Over(of_job)
                if of_job.state != State::Ok
                    && (of_command.state == State::Ok
                        || of_job.reason != verdict::CLEANUP_FAILED) =>
            {
                Verdict { exit_code: Some(exit_code), ..of_job }
            }
            _ if ended.stopped.is_some() => Verdict::new(
                State::Failed,
                "allocation-ended",
                format!("job {} ended before the command", job.id),
            ),
            _ => of_command,
        }))
    }

    /// The queue at the time when the nodes are ready. `None` if the job ended first.
    fn await_ready(&mut self, job: &mut Submitted) -> Result<Option<Vec<Job>>, Halt> {
        let (since, mut looked) = (Instant::now(), Instant::now());
        let mut wait = None;
        self.step.waiting_for(&format!("the nodes of job {} to be ready", job.id));
        while job.records.end.is_none() && !self.is_clear {
            if job.records.is_ready || looked.elapsed() >= self.args.interval {
                looked = Instant::now();
                let wait = wait.get_or_insert_with(|| {
                    ci_guards_step::Wait::new(self.step, self.timeout, self.args.interval)
                });
                match self.look(job, wait.left()) {
                    Ok(_)
                        if job.job.as_ref().is_none_or(|listed| {
                            listed.has_ended() || listed.is_pending() || listed.is_completing()
                        }) =>
                    {
                        break;
                    }
                    Ok(jobs) if job.records.is_ready => return Ok(Some(jobs)),
                    Ok(_) => {
                        *wait = ci_guards_step::Wait::new(
                            self.step,
                            self.timeout + self.args.interval,
                            self.args.interval,
                        )
                    }
                    Err(Halt::Query(error)) if !wait.is_over() => {
                        wait.note(&error);
                        wait.pause()?;
                    }
                    Err(halt) => return Err(halt),
                }
            }
            self.step.sleep(tick(since))?;
            self.read_records(job);
        }
        Ok(None)
    }

    fn command(&self, job: &Submitted) -> Program {
        let (id, nodes, count) =
            (job.id.to_string(), job.nodes.join(","), job.nodes.len().to_string());
        let reservation = self.args.reservation.as_deref().filter(|_| job.mode.uses_reservation());
        let variables = [
            ("JOB_ID", &*id),
            ("JOBID", &id),
            ("JOB_NODELIST", &nodes),
            ("JOB_NUM_NODES", &count),
            ("NNODES", &count),
        ];
        let variables =
            variables.into_iter().chain(reservation.map(|name| ("JOB_RESERVATION", name)));
        let command = Program::new(&self.args.words[0]).args(&self.args.words[1..]);
        variables.fold(command.env("CI_GUARDS_NODES", &nodes), |command, (name, value)| {
            command.env(&format!("SLURM_{name}"), value).env(&format!("SPUR_{name}"), value)
        })
    }

    /// A failed query does not mean that the nodes are lost.
    fn watch(&self, job: &Submitted, allocation: &Allocation) {
        let (since, mut looked) = (Instant::now(), Instant::now());
        while !allocation.is_done.load(Relaxed) {
            let mut is_lost = job.attempt.records().is_ok_and(|records| records.is_stopping);
            if looked.elapsed() >= self.args.interval {
                let call =
                    Call::within(self.step, Duration::from_secs(11)).unless(&allocation.is_done);
                let holds = |listed: &Job| {
                    listed.id == job.id && !listed.is_pending() && !listed.is_completing()
                };
                is_lost |= slurm::jobs_in_detail(&self.user, Show::Live, call)
                    .is_ok_and(|jobs| !jobs.items().iter().any(holds));
                looked = Instant::now();
            }
            if is_lost || since.elapsed() > self.args.time + self.timeout + Duration::from_secs(60)
            {
                self.step.say(&format!(
                    "job {} no longer holds its nodes; stopping the command",
                    job.id
                ));
                return allocation.is_lost.store(true, Relaxed);
            }
            thread::park_timeout(tick(since));
        }
    }
}

/// An earlier job on one of the same nodes, where a partition is set to oversubscribe.
fn rival<'j>(jobs: &'j [Job], own: &Submitted) -> Option<&'j Job> {
    let shares_a_node = |other: &Job| {
        hostlist::expand(&other.nodes)
            .is_some_and(|nodes| nodes.iter().any(|node| own.nodes.contains(node)))
    };
    jobs.iter().find(|other| other.id < own.id && other.state == "RUNNING" && shares_a_node(other))
}

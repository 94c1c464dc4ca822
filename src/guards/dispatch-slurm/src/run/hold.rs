//! `hold`'s command, which runs here for as long as the job holds its nodes.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Mutex, OnceLock, PoisonError};
use std::thread;
use std::time::{Duration, Instant};

use ci_guards_core::{Halt, QueryError};
use ci_guards_process::Program;
use ci_guards_process::supervise::{Ended, Exit, Limits, Tree, Watcher};
use ci_guards_slurm::Show;

use crate::cause::TAIL_BYTES;
use crate::cluster::Cluster;
use crate::machine::{CommandEnd, Submitted, tick};
use crate::run::description::Description;
use crate::run::folder::Attempt;
use crate::sbatch::environment;

/// Slurm enforces time limits once a minute.
const OVERRUN: Duration = Duration::from_secs(60);

#[derive(Default)]
struct Allocation {
    is_lost: AtomicBool,
    /// The command has ended, or is being ended.
    is_done: AtomicBool,
    done_since: OnceLock<Instant>,
    tail: Mutex<Vec<u8>>,
}

impl Watcher for Allocation {
    fn output(&self, _: usize, bytes: &[u8]) {
        let mut tail = self.tail.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some(surplus) =
            tail.len().checked_sub(TAIL_BYTES).filter(|surplus| *surplus > TAIL_BYTES)
        {
            tail.drain(..surplus);
        }
        tail.extend(bytes);
    }

    fn tick(&self, _: Duration, _: &Tree) {}

    fn ending(&self) {
        self.done_since.get_or_init(Instant::now);
        self.is_done.store(true, Relaxed);
    }

    fn wants_stop(&self) -> bool {
        self.is_lost.load(Relaxed)
    }
}

pub(crate) struct Held {
    pub(crate) end: CommandEnd,
    /// The end of what it printed.
    pub(crate) output: String,
    /// Why some of the command's output did not get through.
    pub(crate) lost_output: Option<String>,
    /// When the command began to be ended, which counts against the time to clean up.
    pub(crate) ending_since: Option<Instant>,
}

pub(crate) fn run(
    cluster: &Cluster,
    description: &Description,
    job: &Submitted,
    attempt: &Attempt,
) -> Result<Held, Halt> {
    let command = command(cluster, description, job, attempt.variables(cluster)?);
    let allocation = Allocation::default();
    let ran = thread::scope(|scope| {
        let watcher = scope.spawn(|| watch(cluster, description, job, attempt, &allocation));
        let ran = command.supervise(cluster.step, Limits::default(), &allocation);
        allocation.ending();
        watcher.thread().unpark();
        ran
    });
    let lost_output = if let Ok(ended) = &ran { ended.lost_output.clone() } else { None };
    let tail = allocation.tail.into_inner().unwrap_or_else(PoisonError::into_inner);
    Ok(Held {
        output: String::from_utf8_lossy(&tail).into_owned(),
        end: command_end(ran),
        lost_output,
        ending_since: allocation.done_since.get().copied(),
    })
}

fn command_end(ran: Result<Ended, QueryError>) -> CommandEnd {
    ran.map_or_else(CommandEnd::NotStarted, |ended| CommandEnd::Exited {
        code: match ended.exit {
            Some(Exit::Code(code)) => code,
            Some(Exit::Signal(number)) => 128 + number,
            None => 137,
        },
        inner: ended.inner,
        was_stopped: ended.stopped.is_some(),
    })
}

/// The command, with the variables that salloc would give it.
fn command(
    cluster: &Cluster,
    description: &Description,
    job: &Submitted,
    of_script: Vec<(String, String)>,
) -> Program {
    let (id, nodes, count) = (job.id.to_string(), job.nodes.join(","), job.nodes.len().to_string());
    let outer: Vec<_> = environment::of_outer_job(cluster.slurm.variables()).collect();
    let mut command = Program::new(&description.words[0])
        .args(&description.words[1..])
        .without_env(|name| outer.contains(&name))
        .env("CI_GUARDS_NODES", &nodes);
    // Spur's scripts lack some of these.
    let basics = [
        ("JOB_ID", &id),
        ("JOBID", &id),
        ("JOB_NODELIST", &nodes),
        ("JOB_NUM_NODES", &count),
        ("NNODES", &count),
    ];
    let reservation =
        description.policy.reservation.as_ref().filter(|_| job.mode.uses_reservation());
    for (name, value) in basics.into_iter().chain(reservation.map(|name| ("JOB_RESERVATION", name)))
    {
        command = command.env(&format!("SLURM_{name}"), value).env(&format!("SPUR_{name}"), value);
    }
    let of_allocation =
        of_script.into_iter().filter(|(name, _)| environment::describes_allocation(name));
    let place = cluster.slurm.cluster().map(|name| ("SLURM_CLUSTERS".to_owned(), name));
    of_allocation.chain(place).fold(command, |command, (name, value)| command.env(&name, value))
}

/// A failed query does not mean that the nodes are lost. The time limit still ends the wait.
fn watch(
    cluster: &Cluster,
    description: &Description,
    job: &Submitted,
    attempt: &Attempt,
    allocation: &Allocation,
) {
    let (since, mut listed_at, policy) = (Instant::now(), Instant::now(), &description.policy);
    let call = || cluster.call().unless(&allocation.is_done);
    while !allocation.is_done.load(Relaxed) {
        let records = attempt.records(cluster.host(), &job.records, call());
        let mut is_lost = matches!(records, Ok(records) if records.is_stopping);
        if listed_at.elapsed() >= policy.interval {
            let rows = cluster.slurm.jobs_in_detail(cluster.user, Show::Live, call());
            is_lost |= matches!(rows, Ok(rows) if !rows.items().iter().any(|row| row.id == job.id && row.holds_nodes()));
            listed_at = Instant::now();
        }
        if is_lost || since.elapsed() > policy.time + OVERRUN + policy.timeout {
            cluster
                .step
                .say(&format!("job {} no longer holds its nodes; stopping the command", job.id));
            return allocation.is_lost.store(true, Relaxed);
        }
        thread::park_timeout(tick(since.elapsed()));
    }
}

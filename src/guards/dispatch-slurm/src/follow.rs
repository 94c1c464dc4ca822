//! `follow`: takes over a job or array that another tool submitted.

use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;
use std::time::{Duration, Instant, SystemTime};

use ci_guards_core::{Fault, Halt, QueryError, Signal};
use ci_guards_slurm::{Job, JobFacts, JobId, PartOf, hostlist, indices};
use ci_guards_step::{Call, Report, Step};

use crate::args::{FollowArgs, WatchArgs};
use crate::cluster::{Cluster, Connection, Limit, as_usage, unless_signalled};
use crate::drive::{self, Driven};
use crate::leave::{self, Hurry, Left, Remains};
use crate::log::Relay;
use crate::machine::{Action, Observation, Poll, State};
use crate::policy::Policy;
use crate::records::Records;
use crate::report::{self, Subject};
use crate::sbatch::flags;
use crate::sbatch::values::{self, PathFacts};

/// Each task has logs of its own, so they are read less often than those of `run`.
const PACE: u32 = 4;
/// No record says how long the log is, so a file server gets this long to show its end.
const LOG_LAG: Duration = Duration::from_millis(500);
/// A submit that lies further in the future shows that the controller's clock cannot date the job.
const CLOCK_SLACK: Duration = Duration::from_secs(5);

struct Followed<'a> {
    id: JobId,
    args: &'a FollowArgs,
    began_at: SystemTime,
    /// When the job was submitted, in seconds since 1970.
    submitted: Option<u64>,
    submit_line: Option<String>,
    relay: Relay,
    /// The logs of each task that has started.
    logs: BTreeMap<JobId, Vec<PathBuf>>,
    /// When each of them last started, which a requeue changes.
    starts: BTreeMap<JobId, String>,
}

pub(crate) fn run(args: &FollowArgs, timeout: Duration, step: &Step) -> Result<Report, Halt> {
    step.reserve_stdout();
    let number = args
        .job_id
        .as_ref()
        .or(args.job_word.as_ref())
        .ok_or(Halt::Usage("name the job".to_owned()))?;
    let connection = Connection::open(&args.access, timeout, step)?;
    let cluster = &connection.cluster(timeout, step);
    number.cluster.iter().for_each(|name| cluster.slurm.use_cluster(name));
    let relay =
        Relay::new(cluster, args.watch.log.as_deref()).map_err(|halt| as_usage("--log", halt))?;
    let mut job = Followed {
        id: number.id,
        args,
        began_at: SystemTime::now(),
        submitted: None,
        submit_line: None,
        relay: relay.of_rewritten_logs(),
        logs: BTreeMap::new(),
        starts: BTreeMap::new(),
    };
    let WatchArgs { interval, queue_timeout, .. } = args.watch;
    let policy = Policy { timeout, interval, queue_timeout, ..Policy::default() };
    let mut state = State::following(policy, job.id);

    let verdict = drive::until_over(cluster, &mut job, &mut state);
    let calmly = step.checkpoint().and_then(|()| {
        let left = match &verdict {
            // An outage of the controller is no reason to end a job that may be doing well.
            Err(Halt::Query(error)) => Err(error.clone()),
            _ if state.tasks.is_over() => Ok(Vec::new()),
            _ => leave::named_job(cluster, job.id)?,
        };
        job.finish_log(cluster, &state).map(|()| left)
    });
    let jobs = calmly.unwrap_or_else(|_| {
        step.clean_up(|| cancel(cluster, &mut job, &state))
            .unwrap_or_else(|signal| Err(leave::interrupted(signal)))
    });
    step.done_waiting();

    let undelivered = job.relay.problem().map(str::to_owned);
    let kept = job
        .logs
        .values()
        .flatten()
        .next()
        .filter(|_| undelivered.is_some())
        .map(|path| cluster.show(path));
    let nodes: BTreeSet<_> = state
        .tasks
        .rows
        .values()
        .filter_map(|row| hostlist::expand(&row.nodes))
        .flatten()
        .collect();
    let subject = Subject {
        id: Some(job.id),
        nodes: &Vec::from_iter(nodes),
        state: state
            .tasks
            .first_failure()
            .or(state.tasks.rows.get(&job.id))
            .map(|row| row.state.word()),
        exit_code: state.exit_code,
        has_ended: state.tasks.is_over() && !matches!(verdict, Err(Halt::Query(_))),
        reclaim: format!("--job-id {}", job.id),
    };
    let failed = state.tasks.first_failure().and_then(|row| job.logs.get(&row.cancel_id()));
    #[expect(
        clippy::disallowed_methods,
        reason = "only a cancel fails it, which is then the result"
    )]
    let tail = job.relay.tail(cluster, failed.map_or(&[], |logs| logs)).unwrap_or_default();
    let report = report::of(verdict, &Remains { jobs, undelivered, kept, tail }, &subject, cluster);
    Ok(report.field("failed_tasks", indices::compact(&state.tasks.failed_indices())))
}

fn cancel(cluster: &Cluster, job: &mut Followed, state: &State) -> Result<Left, Signal> {
    let hurry = Hurry::since(cluster, Instant::now());
    // Until a listing has shown it, the id may be another user's job.
    if !state.tasks.rows.is_empty() {
        let rows = state.tasks.rows.values().filter(|row| !row.has_ended());
        let ids: BTreeSet<_> = rows.clone().map(Job::cancel_id).collect();
        cluster.tried(cluster.slurm.cancel_listed(
            &Vec::from_iter(ids),
            rows,
            hurry.cancelling.call(),
        ))?;
    }
    let left = leave::named_job(&hurry.confirming, job.id)?;
    job.finish_log(&hurry.delivering, state).map(|()| left)
}

impl Followed<'_> {
    /// A requeue renews a task's submit time.
    fn note_submit(&mut self, facts: &[JobFacts]) {
        let first_runs = facts.iter().filter(|task| task.restarts == 0);
        self.submitted = first_runs.filter_map(|task| task.submitted).chain(self.submitted).min();
        let line = facts.iter().find_map(|task| task.submit_line.clone());
        self.submit_line = self.submit_line.take().or(line);
    }

    /// How old the job was when it was taken over.
    fn age(&self) -> Option<Duration> {
        let submitted = SystemTime::UNIX_EPOCH.checked_add(Duration::from_secs(self.submitted?))?;
        match self.began_at.duration_since(submitted) {
            Ok(age) => Some(age),
            Err(ahead) => (ahead.duration() <= CLOCK_SLACK).then_some(Duration::ZERO),
        }
    }
}

impl Driven for Followed<'_> {
    fn act(
        &mut self,
        action: Action,
        cluster: &Cluster,
        state: &State,
        limit: &mut Limit,
    ) -> Result<Observation, Halt> {
        Ok(match action {
            Action::Poll { after, list } => {
                find_logs(cluster, self, state)?;
                if !self.relay.pump(cluster)? {
                    cluster.step.sleep(if list { after } else { after * PACE })?;
                }
                let queue = list.then(|| limit.list(cluster)).transpose()?;
                Observation::Polled(Poll { queue, records: Ok(Records::default()) })
            }
            Action::Examine(failed) => examine(cluster, self, failed)?,
            Action::AskAccounting => {
                if state.tasks.rows.is_empty() {
                    refuse_unlisted_array(cluster, self.id)?;
                }
                let ask = |call: Call| cluster.slurm.accounted(cluster.user, self.id, call);
                Observation::Accounted(unless_signalled(cluster.wait().tries(2).retry(ask))?)
            }
            Action::FindUnrecorded => {
                Observation::Unrecorded(unrecorded(cluster, self, &state.tasks.indices)?)
            }
            _ => Observation::OutOfTurn,
        })
    }

    fn finish_log(&mut self, cluster: &Cluster, state: &State) -> Result<(), Signal> {
        find_logs(cluster, self, state)?;
        if self.logs.values().flatten().next().is_some() && !cluster.is_out_of_time() {
            cluster.step.sleep(LOG_LAG)?;
        }
        // The log that Slurm names may be on the node's own disk.
        let least = self.args.job_log.as_ref().map(|_| 0);
        for path in self.logs.values().flatten() {
            if !self.relay.finish(cluster, path, least)? {
                cluster
                    .step
                    .warn(&format!("the job's log {} does not exist here", cluster.show(path)));
            }
        }
        self.relay.close(cluster)
    }
}

/// The tasks that were cancelled while they waited. Those leave no record, even in accounting.
fn unrecorded(
    cluster: &Cluster,
    job: &Followed,
    seen: &BTreeSet<u64>,
) -> Result<BTreeSet<u64>, Signal> {
    let asked = match &job.args.array {
        Some(asked) => Some(asked.clone()),
        None => {
            let question = "which tasks the array was submitted with";
            let ask = |call: Call| submitted_tasks(cluster, job, seen, call);
            cluster.aside(question, "counting those that were listed", ask)?
        }
    };
    let unseen = &asked.unwrap_or_default() - seen;
    if unseen.is_empty() {
        return Ok(unseen);
    }
    // The controller may have forgotten a task that ran.
    let ask = |call: Call| cluster.slurm.accounted(cluster.user, job.id, call);
    let accounted = cluster.aside("whether the unlisted tasks ran", "they count as failed", ask)?;
    Ok(&unseen - &accounted.iter().flatten().filter_map(|row| row.task).collect())
}

/// Only sbatch's command line proves what was asked for: a variable may have overridden the script's line.
fn submitted_tasks(
    cluster: &Cluster,
    job: &Followed,
    seen: &BTreeSet<u64>,
    call: Call,
) -> Result<BTreeSet<u64>, Halt> {
    let Some(&task) = seen.first() else { return Ok(BTreeSet::new()) };
    let line = match &job.submit_line {
        Some(line) => Some(line.clone()),
        None => cluster.slurm.submit_line(cluster.user, job.id, task, call)?.found(),
    };
    let asked = line.and_then(|line| flags::array_in(&line)).map(|list| indices::of_flag(&list));
    // With a task that the line lacks, a site's plugin has changed the array.
    Ok(asked.filter(|asked| asked.is_superset(seen)).unwrap_or_default())
}

fn refuse_unlisted_array(cluster: &Cluster, id: JobId) -> Result<(), Halt> {
    let ask = |call: Call| cluster.slurm.unlisted_arrays(cluster.user, &[id], call);
    if cluster.wait().retry(ask)?.is_empty() {
        return Ok(());
    }
    let why = format!(
        "it does not say which jobs are the tasks of array {id}, so follow each by its own id"
    );
    Err(QueryError::new("squeue", Fault::Withheld(why), "").into())
}

/// Starts to follow the logs of the tasks that have started since the last listing.
fn find_logs(cluster: &Cluster, job: &mut Followed, state: &State) -> Result<(), Signal> {
    // Of a heterogeneous job, only the leader has a script.
    let has_log = |row: &&Job| row.cancel_id() == row.id;
    let is_new = |row: &&Job| {
        !row.is_pending() && !row.nodes.is_empty() && job.starts.get(&row.id) != Some(&row.start)
    };
    let new: Vec<_> = state.tasks.rows.values().filter(has_log).filter(is_new).cloned().collect();
    let needs_facts = job.args.job_log.as_deref().is_none_or(values::needs_record);
    let facts = match needs_facts && !new.is_empty() {
        true => {
            cluster.aside("where the job's log is", "showing none; give --job-log", |call| {
                cluster.slurm.facts(job.id, call)
            })?
        }
        false => None,
    };
    job.note_submit(facts.as_deref().unwrap_or_default());
    for row in new {
        let facts = facts.iter().flatten().find(|facts| facts.id == row.id);
        let named =
            facts.filter(|_| job.args.job_log.is_none()).into_iter().flat_map(|facts| &facts.logs);
        let nodes = hostlist::expand(&row.nodes).unwrap_or_default();
        let of_task = PathFacts {
            id: row.id,
            task: row
                .task
                .filter(|_| matches!(row.part_of, Some(PartOf::Array(_))))
                .map(|index| (row.parent_id(), index)),
            name: &row.name,
            user: cluster.user.name(),
            first_node: nodes.first().map_or("", String::as_str),
            restarts: facts.map_or(0, |facts| facts.restarts),
            sluid: facts.and_then(|facts| facts.sluid.as_deref()),
        };
        let patterns = job
            .args
            .job_log
            .iter()
            .chain(named)
            .filter(|path| !path.is_empty() && *path != "/dev/null");
        let paths: Vec<PathBuf> =
            patterns.map(|pattern| values::log_path(pattern, &of_task).into()).collect();
        let known = job.logs.entry(row.id).or_default();
        for path in paths {
            if known.contains(&path) {
                job.relay.doubt(&path);
            } else {
                job.relay.add(cluster, &path, None)?;
                known.push(path);
            }
        }
        job.starts.insert(row.id, row.start);
    }
    Ok(())
}

fn examine(
    cluster: &Cluster,
    job: &mut Followed,
    failed: Option<JobId>,
) -> Result<Observation, Signal> {
    let facts =
        cluster.aside("the job's exit code and age", "using its state instead", |call| {
            cluster.slurm.facts(job.id, call)
        })?;
    let facts = facts.unwrap_or_default();
    let exit_code = facts.iter().find(|task| Some(task.id) == failed).map(|task| task.exit_code);
    job.note_submit(&facts);
    let Some(age) = job.age().filter(|_| failed.is_none()) else {
        return Ok(Observation::Examined { exit_code, memory: None });
    };
    let span = cluster.aside("how long ended jobs are listed", "asking accounting", |call| {
        cluster.slurm.memory_span(call)
    })?;
    Ok(Observation::Examined { exit_code, memory: span.map(|span| (age, span)) })
}

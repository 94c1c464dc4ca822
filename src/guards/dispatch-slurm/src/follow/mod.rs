//! `follow`: takes over a job or array that another tool submitted.

mod tasks;

use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;
use std::time::{Duration, Instant, SystemTime};

use ci_guards_core::{Halt, Signal};
use ci_guards_slurm::{Job, JobId, PartOf, SetupError, Show, hostlist};
use ci_guards_step::{Report, Step};

use self::tasks::Tasks;
use crate::args::FollowArgs;
use crate::cluster::{Cluster, Connection, as_usage, unless_signalled};
use crate::leave::{self, Hurry, Left, Remains};
use crate::log::Relay;
use crate::machine::{JobVerdict, tick, verdict};
use crate::report::{self, Subject};
use crate::sbatch::values::{self, PathFacts};

const FIRST_PAUSE: Duration = Duration::from_millis(250);
/// No record says how long the log is, so a file server gets this long to show its end.
const LOG_LAG: Duration = Duration::from_millis(500);

struct Followed<'a> {
    id: JobId,
    args: &'a FollowArgs,
    tasks: Tasks,
    relay: Relay,
    /// The logs of each task that has started.
    logs: BTreeMap<JobId, Vec<PathBuf>>,
}

pub(crate) fn run(args: &FollowArgs, timeout: Duration, step: &Step) -> Result<Report, SetupError> {
    step.reserve_stdout();
    let number =
        args.job_id.as_ref().or(args.job_word.as_ref()).ok_or("name the job".to_owned())?;
    let connection = Connection::open(&args.access, timeout, step)?;
    let cluster = &connection.cluster(timeout, step);
    number.cluster.iter().for_each(|name| cluster.slurm.use_cluster(name));
    let relay =
        Relay::new(cluster, args.watch.log.as_deref()).map_err(|halt| as_usage("--log", halt))?;
    let mut job = Followed {
        id: number.id,
        args,
        tasks: Tasks::new(number.id),
        relay,
        logs: BTreeMap::new(),
    };

    let verdict = until_over(cluster, &mut job);
    let calmly = step.checkpoint().and_then(|()| {
        let left = match &verdict {
            _ if job.tasks.is_over() => Ok(Vec::new()),
            // An outage of the controller is no reason to end a job that may be doing well.
            Err(Halt::Query(error)) => Err(error.clone()),
            _ => leave::named_job(cluster, job.id)?,
        };
        finish_logs(cluster, &mut job).map(|()| left)
    });
    let jobs = calmly.unwrap_or_else(|_| {
        step.clean_up(|| cancel(cluster, &mut job))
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
    let nodes: BTreeSet<_> =
        job.tasks.rows.values().filter_map(|row| hostlist::expand(&row.nodes)).flatten().collect();
    let subject = Subject {
        id: Some(job.id),
        nodes: &Vec::from_iter(nodes),
        state: job.tasks.first_failure().or(job.tasks.rows.get(&job.id)).map(|row| &*row.state),
        has_ended: job.tasks.is_over(),
        reclaim: format!("--job-id {}", job.id),
    };
    let failed = job.tasks.first_failure().and_then(|row| job.logs.get(&row.cancel_id()));
    #[expect(
        clippy::disallowed_methods,
        reason = "only a cancel fails it, which is then the result"
    )]
    let tail = job.relay.tail(cluster, failed.map_or(&[], |logs| logs)).unwrap_or_default();
    Ok(report::of(verdict, &Remains { jobs, undelivered, kept, tail }, &subject, cluster))
}

fn cancel(cluster: &Cluster, job: &mut Followed) -> Result<Left, Signal> {
    let hurry = Hurry::since(cluster, Instant::now());
    // Until a listing has shown it, the id may be another user's job.
    if !job.tasks.rows.is_empty() {
        let rows = job.tasks.rows.values().filter(|row| !row.has_ended());
        let ids: BTreeSet<_> = rows.clone().map(Job::cancel_id).collect();
        cluster.tried(cluster.slurm.cancel_listed(
            &Vec::from_iter(ids),
            rows,
            hurry.cancelling.call(),
        ))?;
    }
    let left = leave::named_job(&hurry.confirming, job.id)?;
    finish_logs(&hurry.delivering, job).map(|()| left)
}

fn until_over(cluster: &Cluster, job: &mut Followed) -> Result<JobVerdict, Halt> {
    let (started, began_at, watch) = (Instant::now(), SystemTime::now(), &job.args.watch);
    let (mut pause, mut said) = (FIRST_PAUSE, None);
    cluster.step.waiting_for(&format!("job {} to end", job.id));
    loop {
        let queue = cluster
            .wait()
            .retry(|call| cluster.slurm.jobs_in_detail(cluster.user, Show::Recent, call))?;
        job.tasks.observe(queue.items(), started.elapsed());
        find_logs(cluster, job)?;
        if job.tasks.is_over() {
            return judge(cluster, job, began_at);
        }
        if let Some(row) = job.tasks.waiting() {
            if verdict::can_never_start(row) {
                return Ok(verdict::never_starts(row));
            }
            if started.elapsed() >= watch.queue_timeout && job.logs.is_empty() {
                return Ok(verdict::not_placed(row, false, watch.queue_timeout));
            }
            if let Some(why) = verdict::waiting(row).filter(|why| said.as_ref() != Some(why)) {
                cluster.step.say(&format!("job {} is queued: {}", row.id, said.insert(why)));
            }
        }
        let next_listing = Instant::now() + pause.min(watch.interval);
        pause = FIRST_PAUSE.max(started.elapsed() / 4);
        while Instant::now() < next_listing {
            if !job.relay.pump(cluster)? {
                cluster.step.sleep(
                    (tick(started.elapsed()) * 4)
                        .min(next_listing.saturating_duration_since(Instant::now())),
                )?;
            }
        }
    }
}

/// Starts to follow the logs of the tasks that have started since the last listing.
fn find_logs(cluster: &Cluster, job: &mut Followed) -> Result<(), Signal> {
    // Of a heterogeneous job, only the leader has a script.
    let has_log = |row: &&Job| row.cancel_id() == row.id;
    let is_new =
        |row: &&Job| !row.is_pending() && !row.nodes.is_empty() && !job.logs.contains_key(&row.id);
    let new: Vec<_> = job.tasks.rows.values().filter(has_log).filter(is_new).cloned().collect();
    let facts = match (&job.args.job_log, new.is_empty()) {
        (None, false) => {
            cluster.aside("where the job's log is", "showing none; give --job-log", |call| {
                cluster.slurm.facts(job.id, call)
            })?
        }
        _ => None,
    };
    for row in new {
        let named =
            facts.iter().flatten().filter(|facts| facts.id == row.id).flat_map(|facts| &facts.logs);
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
        };
        let patterns = job
            .args
            .job_log
            .iter()
            .chain(named)
            .filter(|path| !path.is_empty() && *path != "/dev/null");
        let paths: Vec<PathBuf> =
            patterns.map(|pattern| values::log_path(pattern, &of_task).into()).collect();
        paths.iter().try_for_each(|path| job.relay.add(cluster, path, None))?;
        job.logs.insert(row.id, paths);
    }
    Ok(())
}

fn finish_logs(cluster: &Cluster, job: &mut Followed) -> Result<(), Signal> {
    if job.logs.values().flatten().next().is_some() && !cluster.is_out_of_time() {
        cluster.step.sleep(LOG_LAG)?;
    }
    // The log that Slurm names may be on the node's own disk.
    let least = job.args.job_log.as_ref().map(|_| 0);
    for path in job.logs.values().flatten() {
        if !job.relay.finish(cluster, path, least)? {
            cluster.step.warn(&format!("the job's log {} does not exist here", cluster.show(path)));
        }
    }
    job.relay.close(cluster)
}

/// The controller forgets an ended task after `MinJobAge`. After that, only accounting has its state.
fn judge(cluster: &Cluster, job: &mut Followed, began_at: SystemTime) -> Result<JobVerdict, Halt> {
    let failed = job.tasks.first_failure().map(|row| row.id);
    let needs_facts = failed.is_some() || job.tasks.is_array();
    let facts = match needs_facts {
        true => {
            cluster.aside("the job's exit code and age", "using its state instead", |call| {
                cluster.slurm.facts(job.id, call)
            })?
        }
        false => None,
    };
    let facts = facts.unwrap_or_default();
    let exit_code =
        facts.iter().find(|facts| Some(facts.id) == failed).map(|facts| facts.exit_code);

    let mut is_whole = !job.tasks.is_array() || failed.is_some();
    if let Some(submitted) = facts.iter().map(|facts| facts.submitted).min().filter(|_| !is_whole) {
        let age = match began_at
            .duration_since(SystemTime::UNIX_EPOCH + Duration::from_secs(submitted))
        {
            Ok(age) => age,
            // The controller's clock is ahead.
            Err(_) => Duration::ZERO,
        };
        let span =
            cluster.aside("how long ended jobs are listed", "asking accounting", |call| {
                cluster.slurm.memory_span(call)
            })?;
        is_whole = span.is_some_and(|span| age.max(job.tasks.longest_gap) < span);
    }
    if failed.is_some() || is_whole && !job.tasks.lacks_an_end() {
        return Ok(job.tasks.verdict(true, exit_code));
    }
    let accounted =
        cluster.wait().tries(2).retry(|call| cluster.slurm.accounted(cluster.user, job.id, call));
    Ok(match unless_signalled(accounted)? {
        Ok(rows) => {
            is_whole |= !rows.is_empty();
            job.tasks.add_accounted(rows);
            job.tasks.verdict(is_whole, None)
        }
        Err(error) => job.tasks.verdict(is_whole, None).quoting(&error.in_full()),
    })
}

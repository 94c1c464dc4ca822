//! The one loop of `run` and `hold`: it does what the state machine asks, and tells it the result.

use std::time::{Duration, Instant};

use ci_guards_core::{Halt, Signal};
use ci_guards_host::Command;
use ci_guards_slurm::Show;

use crate::cluster::{Cluster, Limit, unless_signalled};
use crate::machine::{self, Action, Effect, JobVerdict, Observation, Poll, State, Submission};
use crate::records::Records;
use crate::work::Work;
use crate::{hold, placement, submission};

/// Each read over ssh starts processes on a host that many people share.
const LOGIN_PACE: u32 = 4;

pub(crate) fn until_over(
    cluster: &Cluster,
    work: &mut Work,
    state: &mut State,
) -> Result<JobVerdict, Halt> {
    let (started, mut limit, mut seen) = (Instant::now(), Limit::new(cluster), Observation::Start);
    loop {
        let action = machine::next(state, seen, started.elapsed());
        for effect in std::mem::take(&mut state.effects) {
            apply(cluster, work, state, effect)?;
        }
        seen = match action {
            Action::Finish(verdict) => return Ok(verdict?),
            Action::Place => {
                let (mode, has_room) = placement::place(cluster, work.job, &state.excluded)?;
                Observation::Placed { mode, has_room }
            }
            Action::Submit(submission) => {
                let sbatch = prepare(cluster, work, state, submission)?;
                Observation::Replied(limit.ask(cluster, |call| cluster.slurm.submit(sbatch, call))?)
            }
            Action::Poll { after, list } => {
                Observation::Polled(poll(cluster, work, state, after, list.then_some(&mut limit))?)
            }
            Action::Void => Observation::Voided(unless_signalled(
                work.attempts[state.submits - 1].void(cluster),
            )?),
            Action::FindFailedPrologs => {
                Observation::FailedPrologs(placement::failed_prologs(cluster, &state.job.nodes)?)
            }
            Action::CheckPartitions => {
                let names = state.job.row.as_ref().map_or("", |row| &row.partitions);
                Observation::PartitionsChecked {
                    may_fit: placement::may_fit(cluster, work.job, names)?,
                }
            }
            Action::RunCommand => {
                work.follow_logs(cluster, &state.job)?;
                while work.relay.pump(cluster)? {}
                let attempt = &work.attempts[state.job.number - 1];
                let held = hold::run(cluster, work.job, &state.job, attempt)?;
                if let Err(signal) = cluster.step.checkpoint() {
                    work.stopping_since = held.ending_since;
                    return Err(signal.into());
                }
                held.lost_output.into_iter().for_each(|problem| work.relay.lose(problem));
                work.held_output = held.output;
                attempt.release(cluster)?;
                Observation::CommandEnded(held.end)
            }
        };
    }
}

fn apply(cluster: &Cluster, work: &mut Work, state: &State, effect: Effect) -> Result<(), Signal> {
    let step = cluster.step;
    match effect {
        Effect::Cancel(ids) => cluster.tried(cluster.slurm.cancel(&ids, cluster.call()))?,
        Effect::Release(id) => cluster.tried(cluster.slurm.release(id, cluster.call()))?,
        Effect::FinishLog => work.finish_logs(cluster, &state.job)?,
        Effect::UseCluster(name) => cluster.slurm.use_cluster(&name),
        Effect::Say(message) => step.say(&message),
        Effect::Note(error, remedy) => step.say_quoting(&format!("{error}; {remedy}"), &error.said),
        Effect::Warn(message) => step.warn(&message),
        Effect::Degrade(question, error, assumed) => step.degrade(question, &error, assumed),
        Effect::WaitingFor(what) => step.waiting_for(&what),
    }
    Ok(())
}

fn prepare(
    cluster: &Cluster,
    work: &mut Work,
    state: &State,
    submission: Submission,
) -> Result<Command, Halt> {
    cluster.step.sleep(submission.after)?;
    if work.attempts.len() < submission.number {
        work.attempts.push(work.folder.attempt(cluster, work.job, submission.number)?);
    }
    let attempt = &work.attempts[submission.number - 1];
    let tag = work.tag(state.token(submission.number), submission.mode);
    let arguments = submission::arguments(work.job, submission, &tag, attempt, &state.excluded);
    let sbatch = submission::sbatch(work.job, cluster.slurm).args(arguments);
    Ok(if cluster.host().login().is_some() {
        sbatch.in_folder(&work.folder.work())
    } else {
        sbatch
    })
}

fn poll(
    cluster: &Cluster,
    work: &mut Work,
    state: &State,
    after: Duration,
    list: Option<&mut Limit>,
) -> Result<Poll, Signal> {
    let nothing = Records::default();
    let known = if state.job.number == state.submits { &state.job.records } else { &nothing };
    if known.started.is_some() {
        work.follow_logs(cluster, &state.job)?;
    }
    // Once the end is recorded, the job's state is more urgent than the rest of the log.
    if known.end.is_some() || !work.relay.pump(cluster)? {
        let is_gentle = cluster.host().login().is_some() && list.is_none();
        cluster.step.sleep(if is_gentle { after * LOGIN_PACE } else { after })?;
    }
    let rows =
        |call| Ok(cluster.slurm.jobs_in_detail(cluster.user, Show::Recent, call)?.items().to_vec());
    let queue = list.map(|limit| limit.ask(cluster, rows)).transpose()?;
    let records = work.attempts[state.submits - 1].records(cluster.host(), known, cluster.call());
    Ok(Poll { queue, records: unless_signalled(records)? })
}

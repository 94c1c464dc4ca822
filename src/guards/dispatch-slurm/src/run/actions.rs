//! Carries out the actions of `run` and `hold`.

use std::time::Duration;

use ci_guards_core::{Halt, Signal};
use ci_guards_process::Program;

use crate::cluster::{Cluster, Limit, unless_signalled};
use crate::drive::Driven;
use crate::machine::{Action, Observation, Poll, State, Submission};
use crate::records::Records;
use crate::run::work::Work;
use crate::run::{hold, placement, submission};

/// Each read over ssh starts processes on a host that many people share.
const LOGIN_PACE: u32 = 4;

impl Driven for Work<'_> {
    fn act(
        &mut self,
        action: Action,
        cluster: &Cluster,
        state: &State,
        limit: &mut Limit,
    ) -> Result<Observation, Halt> {
        Ok(match action {
            Action::Place => {
                let (mode, has_room) = placement::place(cluster, self.job, &state.shunned())?;
                Observation::Placed { mode, has_room }
            }
            Action::Submit(submission) => {
                let sbatch = prepare(cluster, self, state, submission)?;
                Observation::Replied(limit.ask(cluster, |call| cluster.slurm.submit(sbatch, call))?)
            }
            Action::Poll { after, list } => {
                Observation::Polled(poll(cluster, self, state, after, list.then_some(limit))?)
            }
            Action::Void => Observation::Voided(unless_signalled(
                self.attempts[state.submits - 1].void(cluster),
            )?),
            Action::FindFailedPrologs => {
                Observation::FailedPrologs(placement::failed_prologs(cluster, &state.job.nodes)?)
            }
            Action::FindDownNodes => {
                Observation::DownNodes(placement::down_nodes(cluster, &state.job.nodes)?)
            }
            Action::Resume => {
                self.attempts.push(self.folder.attempt(cluster, self.job, state.submits)?);
                self.attempts[state.job.number - 1].resume(cluster)?;
                Observation::Resumed
            }
            Action::CheckPartitions => {
                let names = state.job.row.as_ref().map_or("", |row| &row.partitions);
                Observation::PartitionsChecked {
                    may_fit: placement::may_fit(cluster, self.job, names)?,
                }
            }
            Action::RunCommand => {
                self.follow_logs(cluster, &state.job)?;
                while self.relay.pump(cluster)? {}
                let attempt = &self.attempts[state.job.number - 1];
                let held = hold::run(cluster, self.job, &state.job, attempt)?;
                if let Err(signal) = cluster.step.checkpoint() {
                    self.stopping_since = held.ending_since;
                    return Err(signal.into());
                }
                held.lost_output.into_iter().for_each(|problem| self.relay.lose(problem));
                self.held_output = held.output;
                attempt.release(cluster)?;
                Observation::CommandEnded(held.end)
            }
            _ => Observation::OutOfTurn,
        })
    }

    fn finish_log(&mut self, cluster: &Cluster, state: &State) -> Result<(), Signal> {
        self.finish_logs(cluster, &state.job)
    }
}

fn prepare(
    cluster: &Cluster,
    work: &mut Work,
    state: &State,
    submission: Submission,
) -> Result<Program, Halt> {
    cluster.step.sleep(submission.after)?;
    if work.attempts.len() < submission.number {
        work.attempts.push(work.folder.attempt(cluster, work.job, submission.number)?);
    }
    let attempt = &work.attempts[submission.number - 1];
    let tag = work.tag(state.token(submission.number), submission.mode);
    let arguments = submission::arguments(work.job, submission, &tag, attempt, &state.shunned());
    let sbatch = submission::sbatch(work.job, cluster.slurm).args(arguments);
    Ok(if cluster.host().login().is_some() {
        sbatch.current_dir(&work.folder.work())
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
    } else if state.job.number == state.submits && state.job.row.is_some() {
        work.attempts[state.submits - 1].record_cluster(cluster)?;
    }
    // Once the end is recorded, the job's state is more urgent than the rest of the log.
    if known.end.is_some() || !work.relay.pump(cluster)? {
        let is_gentle = cluster.host().login().is_some() && list.is_none();
        cluster.step.sleep(if is_gentle { after * LOGIN_PACE } else { after })?;
    }
    let queue = list.map(|limit| limit.list(cluster)).transpose()?;
    let records = work.attempts[state.submits - 1].records(cluster.host(), known, cluster.call());
    Ok(Poll { queue, records: unless_signalled(records)? })
}

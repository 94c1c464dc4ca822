//! The one loop of `run`, `hold` and `follow`: it does what the state machine asks, and tells it
//! the result.

use std::time::Instant;

use ci_guards_core::{Halt, Signal, Verdict};

use crate::cluster::{Cluster, Limit};
use crate::machine::{self, Action, Effect, Observation, State};

/// What differs between a job that the guard submits and one that it takes over.
pub(crate) trait Driven {
    /// Carries out any action but `Finish`.
    fn act(
        &mut self,
        action: Action,
        cluster: &Cluster,
        state: &State,
        limit: &mut Limit,
    ) -> Result<Observation, Halt>;

    fn finish_log(&mut self, cluster: &Cluster, state: &State) -> Result<(), Signal>;
}

pub(crate) fn until_over(
    cluster: &Cluster,
    job: &mut impl Driven,
    state: &mut State,
) -> Result<Verdict, Halt> {
    let (started, mut limit, mut seen) = (Instant::now(), Limit::new(cluster), Observation::Start);
    loop {
        let action = machine::next(state, seen, started.elapsed());
        for effect in std::mem::take(&mut state.effects) {
            apply(cluster, job, state, effect)?;
        }
        seen = match action {
            Action::Finish(verdict) => return Ok(verdict?),
            action => job.act(action, cluster, state, &mut limit)?,
        };
    }
}

fn apply(
    cluster: &Cluster,
    job: &mut impl Driven,
    state: &State,
    effect: Effect,
) -> Result<(), Signal> {
    let step = cluster.step;
    match effect {
        Effect::Cancel(ids) => cluster.tried(cluster.slurm.cancel(&ids, cluster.call()))?,
        Effect::Release(id) => cluster.tried(cluster.slurm.release(id, cluster.call()))?,
        Effect::FinishLog => job.finish_log(cluster, state)?,
        Effect::UseCluster(name) => cluster.slurm.use_cluster(&name),
        Effect::Say(message) => step.say(&message),
        Effect::Note(error, remedy) => step.say_quoting(&format!("{error}; {remedy}"), &error.said),
        Effect::Warn(message) => step.warn(&message),
        Effect::Degrade(question, error, assumed) => step.degrade(question, &error, assumed),
        Effect::WaitingFor(what) => step.waiting_for(&what),
    }
    Ok(())
}

//! Asks the scheduler where there is room, and which nodes have failed.

use std::collections::BTreeSet;

use ci_guards_core::{Answer, Halt, Signal};
use ci_guards_slurm::{Node, Partition, Show};
use ci_guards_step::Call;

use crate::cluster::Cluster;
use crate::mode::{self, Mode};
use crate::policy::JobKind;
use crate::reservation;
use crate::run::description::Description;
use crate::sbatch::values;

/// The mode, and whether enough nodes are free.
pub(crate) fn place(
    cluster: &Cluster,
    job: &Description,
    excluded: &BTreeSet<String>,
) -> Result<(Mode, bool), Signal> {
    let has_room = |free: &[String]| {
        free.iter().filter(|node| !excluded.contains(*node)).count() >= job.fewest_nodes
    };
    let Some(name) = &job.policy.reservation else {
        if job.policy.kind == JobKind::Run {
            return Ok((Mode::Open, false));
        }
        let free = cluster.aside("whether nodes are free", "submitting anyway", |call| {
            free_open_nodes(cluster, job.partition.as_deref(), call)
        })?;
        return Ok((Mode::Open, free.is_some_and(|free| has_room(&free))));
    };
    let question = format!("whether the reservation {name} exists and has room");
    let mode = match cluster
        .aside(&question, "keeping it", |call| reservation::ask(cluster.slurm, name, call))?
    {
        None => Mode::ReservationUnknown,
        Some(Answer::Empty) => Mode::ReservationGone,
        Some(Answer::Found((_, free))) if has_room(&free) => Mode::Reserved,
        Some(Answer::Found(_)) if job.policy.spill_cap == 0 => Mode::Queued,
        Some(Answer::Found(_)) => {
            let jobs = cluster.aside(
                "how many jobs run outside the reservation",
                "staying in it",
                |call| cluster.slurm.jobs_in_detail(cluster.user, Show::Live, call),
            )?;
            match jobs.map(|jobs| mode::borrowed(jobs.items(), name).count()) {
                None => Mode::CountUnknown,
                Some(count) if count < job.policy.spill_cap => Mode::Borrowed,
                Some(_) => Mode::Queued,
            }
        }
    };
    Ok((mode, mode == Mode::Reserved))
}

/// A node in someone's reservation is not free.
fn free_open_nodes(
    cluster: &Cluster,
    partitions: Option<&str>,
    call: Call,
) -> Result<Vec<String>, Halt> {
    let active = cluster.slurm.reservations(call)?.into_iter().filter(|known| known.is_active);
    let reserved: Vec<_> = active.flat_map(|known| known.nodes).collect();
    let is_wanted = |node: &Node| {
        partitions.is_none_or(|all| {
            all.split(',').any(|name| node.partitions.iter().any(|has| has == name))
        })
    };
    let nodes = cluster.slurm.nodes(&[], call)?.into_iter();
    let free =
        nodes.filter(|node| node.is_free && is_wanted(node) && !reserved.contains(&node.name));
    Ok(free.map(|node| node.name).collect())
}

/// Whether the job is within the limits of one of these partitions, as far as can be told.
pub(crate) fn may_fit(cluster: &Cluster, job: &Description, names: &str) -> Result<bool, Signal> {
    let all = cluster.aside("the limits of the job's partitions", "waiting", |call| {
        cluster.slurm.partitions(call)
    })?;
    let is_too_small = |partition: &Partition| {
        partition.most_nodes < job.fewest_nodes
            || values::time(&partition.max_time).is_some_and(|most| most < job.policy.time)
    };
    let is_ruled_out = |name| {
        all.iter().flatten().any(|partition| partition.name == name && is_too_small(partition))
    };
    Ok(!names.split(',').all(is_ruled_out))
}

/// Those of `names` that were drained for their Prolog.
pub(crate) fn failed_prologs(cluster: &Cluster, names: &[String]) -> Result<Vec<String>, Signal> {
    let words = ("whether a Prolog failed", "assuming that the cancel was intended");
    nodes_that(cluster, names, words, |node| node.has_failed_prolog)
}

pub(crate) fn down_nodes(cluster: &Cluster, names: &[String]) -> Result<Vec<String>, Signal> {
    let words = ("whether a node is down", "going by the job's state");
    nodes_that(cluster, names, words, |node| node.is_down)
}

fn nodes_that(
    cluster: &Cluster,
    names: &[String],
    (question, assumed): (&str, &str),
    is_meant: fn(&Node) -> bool,
) -> Result<Vec<String>, Signal> {
    let nodes = cluster.aside(question, assumed, |call| cluster.slurm.nodes(names, call))?;
    let meant =
        nodes.into_iter().flatten().filter(|node| is_meant(node) && names.contains(&node.name));
    Ok(meant.map(|node| node.name).collect())
}

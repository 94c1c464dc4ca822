//! Reads the pools that a build's jobs wait in or run in.

use std::collections::BTreeSet;

use ci_guards_core::parallel::both;
use ci_guards_core::{Fault, Halt, QueryError};

use crate::api::{Api, each};
use crate::model::{Agent, Build, JobRequest, Pool};
use crate::timeline::{Record, Timeline};

#[derive(Debug)]
pub(super) struct PoolState {
    pub(super) pool: Pool,
    /// It starts agents as they are needed, so none need be online.
    pub(super) scales: bool,
    pub(super) agents: Vec<Agent>,
    /// Those of every project. `None` if they could not be read.
    pub(super) requests: Option<Vec<JobRequest>>,
}

pub(super) fn withheld(what: &str) -> QueryError {
    let cause = "it is empty, which can also mean that the token lacks Agent Pools: Read (vso.agentpools) on the pool";
    QueryError::new(what, Fault::Withheld(cause.to_owned()), "")
}

/// A build's number is unique in its project only, and a pool serves many.
pub(super) fn is_of(request: &JobRequest, build: &Build) -> bool {
    build.plan().is_some_and(|plan| plan.eq_ignore_ascii_case(&request.plan_id))
}

/// The build's own `queue` is its definition's default, so the pool is taken from each job.
pub(super) fn read(api: &Api, build: &Build, timeline: &Timeline) -> Result<Vec<PoolState>, Halt> {
    let jobs = || timeline.of_kind("Job").filter(|job| job.is_open());
    let is_on_an_agent = |job: &Record| job.is_running() && !job.details.worker_name.is_empty();
    if jobs().next().is_some() && jobs().all(is_on_an_agent) {
        return Ok(Vec::new());
    }
    let queues: BTreeSet<_> = jobs().filter_map(|job| job.details.queue_id).collect();
    let pools = if queues.is_empty() {
        search(api, build)?
    } else {
        each(&Vec::from_iter(queues), |queue| api.pool_of_queue(*queue))?
    };
    each(&pools, |pool| read_one(api, build, pool))
}

fn search(api: &Api, build: &Build) -> Result<Vec<Pool>, Halt> {
    let pools = api.pools()?;
    let has_request = each(&pools, |pool| {
        Ok(api.job_requests(pool.id)?.iter().any(|request| is_of(request, build)))
    })?;
    if pools.is_empty() {
        return Err(withheld("the list of pools").into());
    }
    Ok(pools
        .into_iter()
        .zip(has_request)
        .filter_map(|(pool, has_request)| has_request.then_some(pool))
        .collect())
}

fn read_one(api: &Api, build: &Build, pool: &Pool) -> Result<PoolState, Halt> {
    let read_agents = |with_capabilities| {
        if pool.is_hosted { Ok(Vec::new()) } else { api.agents(pool.id, with_capabilities) }
    };
    let read_scaling = || Ok(pool.starts_agents() || api.briefly().pool(pool.id)?.starts_agents());
    let (requests, (scales, agents)) =
        both(|| api.briefly().job_requests(pool.id), || both(read_scaling, || read_agents(false)));
    let requests = api.optional(
        requests,
        "which jobs wait in the pool",
        "using only the state of its agents",
    )?;

    let names_no_agent = |r: &JobRequest| {
        !r.matches_all_agents_in_pool && r.matched_agents.is_empty() && !r.demands.is_empty()
    };
    let needs_capabilities =
        requests.iter().flatten().any(|r| is_of(r, build) && r.is_waiting() && names_no_agent(r));
    let agents = if needs_capabilities { read_agents(true)? } else { agents? };

    let scales = api
        .optional(scales, "whether the pool starts its own agents", "assuming that it does not")?
        .unwrap_or(false);
    Ok(PoolState { pool: pool.clone(), scales, agents, requests })
}

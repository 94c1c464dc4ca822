//! Why a build that is not held by a check has no agent. Nothing here asks the service.

use ci_guards_core::QueryError;

use super::diagnosis::Diagnosis;
use super::pools::{PoolState, is_of, withheld};
use crate::model::{self, Agent, Build, JobRequest};
use crate::timeline::Timeline;

const ORDER: [&str; 5] =
    ["no-matching-agent", "agent-offline", "agent-disabled", "queued", "not-dispatching"];
const PARALLEL_JOBS: &str = "check Organization settings > Parallel jobs first: the organisation's limit may be used up, and the API does not report that";

/// A restart is advised only if `approvals_are_known`.
pub(super) fn explain(
    build: &Build,
    timeline: &Timeline,
    pools: &[PoolState],
    approvals_are_known: bool,
) -> Result<Diagnosis, QueryError> {
    let own = pools
        .iter()
        .flat_map(|state| state.requests.iter().flatten().map(move |request| (state, request)));
    let on_agents = timeline.activity();
    // A pool that starts its own agents assigns a job to one before that agent is up.
    let is_waiting = |state: &PoolState, request: &JobRequest| {
        let is_starting = state.scales && on_agents.is_empty() && request.receive_time.is_none();
        request.is_waiting() || request.is_running() && is_starting
    };
    let (mut waiting, mut assigned) = (Vec::new(), Vec::new());
    for (state, request) in own.filter(|(_, request)| is_of(request, build)) {
        if is_waiting(state, request) {
            waiting.push((state, Some(request)));
        } else if request.is_running() {
            assigned.push(format!("a job is assigned to {}", request.reserved_agent.name));
        }
    }
    let activity = if on_agents.is_empty() { assigned } else { on_agents };
    if waiting.is_empty() && activity.is_empty() {
        waiting = pools.iter().map(|state| (state, None)).collect();
    }
    let judged =
        waiting.into_iter().map(|(state, request)| judge(state, request, approvals_are_known));
    let judged = judged.collect::<Result<Vec<_>, _>>()?;
    Ok(
        match judged
            .into_iter()
            .min_by_key(|diagnosis| ORDER.iter().position(|reason| *reason == diagnosis.reason))
        {
            Some(diagnosis) => {
                diagnosis.because(activity.iter().map(|job| format!("meanwhile: {job}")))
            }
            None if activity.is_empty() => Diagnosis::new(
                "not-dispatching",
                "has no open check, and none of its jobs has reached a pool",
            )
            .because([format!("its status is {}", build.status)])
            .advise(PARALLEL_JOBS),
            None => Diagnosis::new("running", "is running")
                .because(activity)
                .advise(format!("`approve-gate watch --build {}` follows it", build.id)),
        },
    )
}

fn judge(
    state: &PoolState,
    request: Option<&JobRequest>,
    may_restart: bool,
) -> Result<Diagnosis, QueryError> {
    let pool = &state.pool.name;
    if state.agents.is_empty() && !state.scales {
        return Err(withheld(&format!("the list of agents in the pool `{pool}`")));
    }
    let matching: Vec<_> = state
        .agents
        .iter()
        .filter(|agent| request.is_none_or(|request| matches(agent, request)))
        .collect();
    let online: Vec<_> = matching.iter().filter(|agent| agent.status == "online").collect();
    let usable: Vec<_> = online.iter().filter(|agent| agent.enabled).collect();
    let is_any_idle = usable.iter().any(|agent| holder(agent, state).is_none());
    let ahead = request
        .map(|own| state.requests.iter().flatten().filter(|other| is_ahead(other, own)).count());
    let is_pool_busy =
        ahead > Some(0) || state.requests.iter().flatten().any(JobRequest::is_running);
    let is_assigned = request.is_some_and(JobRequest::is_running);
    let restart = |diagnosis: Diagnosis, advice: &str| {
        match may_restart {
        true => diagnosis.advise(advice),
        false => diagnosis.advise("the approvals could not be read, so look at the build's page before you touch an agent"),
    }
    };

    let diagnosis = if !state.scales && matching.is_empty() {
        let demands = request
            .iter()
            .flat_map(|request| &request.demands)
            .map(|demand| format!("it demands {demand}"));
        Diagnosis::new(ORDER[0], format!("has demands that no agent in the pool `{pool}` meets"))
            .because(demands)
            .advise(super::finished::DEMANDS)
    } else if !state.scales && online.is_empty() {
        let diagnosis = Diagnosis::new(
            ORDER[1],
            format!("waits in the pool `{pool}`, where every matching agent is offline"),
        );
        restart(
            diagnosis,
            "check that the agent's host is up, and start or restart its service. On that host, --agent-dir shows more",
        )
    } else if !state.scales && usable.is_empty() {
        Diagnosis::new(
            ORDER[2],
            format!(
                "waits in the pool `{pool}`, where every matching agent that is online is disabled"
            ),
        )
        .advise("ask who disabled it, and enable it under Organization settings > Agent pools")
    } else if !is_assigned && !is_any_idle && (!usable.is_empty() || is_pool_busy) {
        let position = ahead.map_or_else(
            || "an unknown position".to_owned(),
            |ahead| format!("about position {}", ahead + 1),
        );
        Diagnosis::new(ORDER[3], format!("is queued in the pool `{pool}`, at {position}"))
            .field("position", ahead.map(|ahead| ahead + 1))
            .advise("wait, or cancel a build that holds an agent")
    } else if !state.scales {
        let diagnosis = Diagnosis::new(
            ORDER[4],
            format!("waits in the pool `{pool}`, though a matching agent is idle"),
        );
        restart(
            diagnosis.advise(PARALLEL_JOBS),
            "if it is not, and the job has waited for minutes, restart the agent's service",
        )
    } else {
        Diagnosis::new(ORDER[4], format!("waits for the pool `{pool}` to start an agent"))
            .advise(PARALLEL_JOBS)
            .advise("a new agent can take minutes. If none comes, check the pool's maximum size and its provider's diagnostics and quota")
    };
    let since = request
        .map(|request| format!("its job has waited {}", model::age_in_words(&request.queue_time)));
    let status = request.and_then(|request| request.status_message.as_ref());
    let status = status.map(|message| format!("the pool says: {message}"));
    let agents = matching.iter().take(20).map(|agent| describe(agent, state));
    Ok(diagnosis
        .field("pool", pool.as_str())
        .because(since.into_iter().chain(status).chain(agents)))
}

fn matches(agent: &Agent, request: &JobRequest) -> bool {
    if request.matches_all_agents_in_pool {
        true
    } else if request.matched_agents.is_empty() {
        request
            .demands
            .iter()
            .filter_map(|demand| demand.as_str())
            .all(|demand| meets(agent, demand))
    } else {
        request.matched_agents.iter().any(|matched| matched.number() == Some(agent.id))
    }
}

/// A demand is `name` or `name -equals value`. Any other, such as a version, is taken as met.
fn meets(agent: &Agent, demand: &str) -> bool {
    let mut all = agent.user_capabilities.iter().chain(&agent.system_capabilities);
    match demand.split_once(" -equals ") {
        Some((name, value)) => {
            all.any(|(key, has)| key.eq_ignore_ascii_case(name) && has.eq_ignore_ascii_case(value))
        }
        None => demand.contains(" -") || all.any(|(key, _)| key.eq_ignore_ascii_case(demand)),
    }
}

/// It was queued earlier, and could take one of the same agents.
fn is_ahead(other: &JobRequest, own: &JobRequest) -> bool {
    let ids = |request: &JobRequest| {
        request.matched_agents.iter().map(model::Named::number).collect::<Vec<_>>()
    };
    let (theirs, ours) = (ids(other), ids(own));
    let competes =
        theirs.is_empty() || ours.is_empty() || theirs.iter().any(|id| ours.contains(id));
    other.is_waiting() && other.request_id < own.request_id && competes
}

fn holder<'s>(agent: &'s Agent, state: &'s PoolState) -> Option<&'s JobRequest> {
    let mut running = state.requests.iter().flatten().filter(|request| request.is_running());
    agent
        .assigned_request
        .as_ref()
        .or_else(|| running.find(|request| request.reserved_agent.number() == Some(agent.id)))
}

fn describe(agent: &Agent, state: &PoolState) -> String {
    let work = holder(agent, state).map_or_else(
        || "has no job".to_owned(),
        |job| {
            let build: String =
                job.owner.number().iter().map(|id| format!("build {id} of ")).collect();
            let since = model::age_in_words(job.assign_time.as_deref().unwrap_or(""));
            format!("has been held by {build}`{}` for {since}", job.definition.name)
        },
    );
    format!(
        "{} is {}, {}, and {work}",
        agent.name,
        agent.status,
        if agent.enabled { "enabled" } else { "disabled" }
    )
}

//! `triage`: one reason, its evidence and the next step.

mod diagnosis;
mod failure;
pub(crate) mod finished;
mod host;
mod pools;
mod queue;

use std::path::Path;

use ci_guards_core::parallel::both;
use ci_guards_core::{Halt, State};
use ci_guards_step::Report;

pub(crate) use self::diagnosis::Diagnosis;
use crate::api::Api;
use crate::commit::Source;
use crate::gate;
use crate::model::{self, Approval, Build};
use crate::timeline::{Hold, Record, Timeline};

pub(crate) fn run(api: &Api, id: u64, agent_dir: Option<&Path>) -> Report {
    let diagnosed = api.build_and_timeline(id).and_then(|(build, timeline)| {
        let diagnosis = match &timeline {
            _ if build.is_finished() => finished::explain(api, &build, timeline.as_ref())?,
            Some(timeline) => unfinished(api, &build, timeline)?,
            None => return Err(gate::no_timeline(id).into()),
        };
        match agent_dir {
            Some(folder) => host::inspect(api, folder, &build, diagnosis),
            None => Ok(diagnosis),
        }
    });
    let report = match diagnosed {
        Ok(diagnosis) => diagnosis.into_report(State::Ok, id),
        Err(halt) => Report::halted(&halt, &format!("could not tell what holds build {id}"))
            .advise("leave the agent as it is: the build may only be waiting for an approval"),
    };
    report.field("build", id).field("url", api.page_of(id))
}

fn unfinished(api: &Api, build: &Build, timeline: &Timeline) -> Result<Diagnosis, Halt> {
    let holds = timeline.holds();
    let read_approvals = || {
        let api = api.briefly();
        gate::open_approvals(
            &api,
            build.id,
            timeline,
            api.pending_approvals()?.as_deref().unwrap_or(&[]),
        )
    };
    let (approvals, pools) =
        both(read_approvals, || holds.is_empty().then(|| pools::read(api, build, timeline)));
    let approvals =
        api.optional(approvals, "which approvals are pending", "using only the timeline")?;

    let pending = approvals.as_deref().unwrap_or(&[]);
    let first = holds.first().map(|(hold, record)| (*hold, timeline.stage_of(record), *record));
    Ok(match (first, pools) {
        (Some((Hold::Approval, stage, _)), _) => awaiting_approval(api, build, &stage, pending),
        _ if !pending.is_empty() => awaiting_approval(api, build, "the build", pending),
        (Some((hold, stage, record)), _) => held(api, build, hold, &stage, record),
        (None, pools) => queue::explain(
            build,
            timeline,
            &pools.transpose()?.unwrap_or_default(),
            approvals.is_some(),
        )?,
    })
}

fn awaiting_approval(api: &Api, build: &Build, stage: &str, approvals: &[Approval]) -> Diagnosis {
    let waits = approvals.iter().map(|approval| {
        let (age, who) =
            (model::age_in_words(&approval.details.created_on), approval.approvers().join(", "));
        format!(
            "approval {} has waited {age}, has {} of {} approvers, and asks {who}",
            approval.id,
            approval.given(),
            approval.required()
        )
    });
    let source = Source::of(build);
    let commit = source
        .head()
        .map(|head| format!("it runs {head}{}", if source.is_fork { ", from a fork" } else { "" }));
    Diagnosis::new(Hold::Approval.reason(), "waits for an approval, and requests no agent until it is approved")
        .because([format!("{stage} is held by an approval")].into_iter().chain(waits).chain(commit))
        .advise(format!("review the commit, and run `approve-gate approve --build {} --commit SHA`, or approve on {}", build.id, api.page_of(build.id)))
        .field("commit", source.head())
}

fn held(api: &Api, build: &Build, hold: Hold, stage: &str, record: &Record) -> Diagnosis {
    let (finding, action) = match hold {
        Hold::Approval | Hold::Validation => {
            ("waits for a person to resume it", "resume or reject it")
        }
        Hold::Permission => (
            "lacks permission for a pool or other resource, which the list of approvals does not show",
            "have the resource's administrator press Permit within 7 days",
        ),
        Hold::Check => ("waits for a check other than an approval", "see what the check waits for"),
    };
    Diagnosis::new(hold.reason(), finding)
        .because([format!("{stage} is held by `{}` ({})", record.details.name, record.kind)])
        .advise(format!("{action}, on {}", api.page_of(build.id)))
}

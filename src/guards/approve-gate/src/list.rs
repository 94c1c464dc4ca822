//! `list`: the pending approvals. "None" counts only if the timelines agree.

use std::time::Duration;

use ci_guards_core::parallel::both;
use ci_guards_core::{Answer, Fault, Halt, NonEmpty, QueryError, State, text};
use ci_guards_step::{Report, Table, Wait};
use serde_json::{Value, json};

use crate::api::{Api, each};
use crate::commit::Source;
use crate::gate;
use crate::model::{self, Approval, Build};
use crate::timeline::Timeline;

/// How long a new build's timeline is waited for.
const SETTLING: Duration = Duration::from_secs(2);

#[derive(Debug, Clone)]
pub(crate) struct Pending {
    pub(crate) approval: Approval,
    pub(crate) build: Option<Build>,
}

pub(crate) fn run(api: &Api, build: Option<u64>) -> Report {
    let scope = build.map_or_else(|| "the project".to_owned(), |id| format!("build {id}"));
    match find(api, build) {
        Err(halt) => Report::halted(&halt, &format!("could not list the approvals of {scope}")),
        Ok(Answer::Empty) => {
            let message = format!("{scope} has no pending approval, and the timelines agree");
            describe(Report::new(State::ConfirmedEmpty, "none-pending", message), api, &[])
        }
        Ok(Answer::Found(all)) => {
            let message = format!("{scope} has {}", text::count(all.len(), "pending approval"));
            describe(Report::new(State::Ok, "pending", message), api, &all).advise_command(
                "review the commit, and then release its build",
                "approve-gate approve --build ID --commit SHA",
            )
        }
    }
}

fn find(api: &Api, build: Option<u64>) -> Result<Answer<NonEmpty<Pending>>, Halt> {
    let (listed, named) =
        both(|| api.pending_approvals(), || build.map(|id| api.build(id)).transpose());
    let (named, listed) = (named?, listed?);
    let builds = match (named, &listed) {
        (Some(build), _) => vec![build],
        (None, Some(all))
            if !all.is_empty() && all.iter().all(|approval| approval.build().is_some()) =>
        {
            return with_builds(api, all).map(Answer::from_complete);
        }
        (None, _) => api.unfinished_builds()?,
    };
    let builds: Vec<_> = builds.into_iter().filter(|build| !build.is_finished()).collect();
    let known = listed.as_deref().unwrap_or(&[]);
    let of_build = |build: &Build| {
        let approvals =
            gate::open_approvals(api, build.id, &known_timeline(api, build.id)?, known)?;
        Ok(approvals
            .into_iter()
            .map(|approval| Pending { approval, build: Some(build.clone()) })
            .collect::<Vec<_>>())
    };
    let mut all = each(&builds, of_build)?.concat();
    if listed.is_some() {
        check_listed(api, &all, known)?;
    }
    if build.is_none() {
        let others =
            known.iter().filter(|a| !all.iter().any(|pending| pending.approval.id == a.id));
        all.extend(
            others
                .map(|approval| Pending { approval: approval.clone(), build: None })
                .collect::<Vec<_>>(),
        );
    }
    Ok(Answer::from_complete(all))
}

fn known_timeline(api: &Api, build: u64) -> Result<Timeline, Halt> {
    let mut wait = Wait::new(api.step(), SETTLING.min(api.wait.left()), SETTLING);
    loop {
        match api.timeline(build)? {
            Some(timeline) => return Ok(timeline),
            None if wait.is_over() => return Err(gate::no_timeline(build).into()),
            None => wait.pause()?,
        }
    }
}

/// A list that hides one approval may hide others. It is read again, in case that one is new.
fn check_listed(api: &Api, found: &[Pending], listed: &[Approval]) -> Result<(), Halt> {
    let hidden_by = |list: &[Approval]| {
        found.iter().find(|pending| !list.iter().any(|a| a.id == pending.approval.id))
    };
    if hidden_by(listed).is_none() {
        return Ok(());
    }
    let Some(hidden) = api.pending_approvals()?.as_deref().and_then(hidden_by) else {
        return Ok(());
    };
    let cause = format!(
        "the timeline of build {} shows an approval that the list lacks. The token may not be allowed to list them",
        hidden.build_id().unwrap_or(0)
    );
    Err(QueryError::new("the list of approvals", Fault::Withheld(cause), "").into())
}

fn with_builds(api: &Api, approvals: &[Approval]) -> Result<Vec<Pending>, Halt> {
    let ids: Vec<_> = approvals.iter().filter_map(Approval::build).collect();
    let builds = api.optional(
        api.briefly().builds_by_id(&ids),
        "which commits the builds run",
        "listing the builds without their commits",
    )?;
    let pending = |approval: &Approval| {
        let build = builds.iter().flatten().find(|build| Some(build.id) == approval.build());
        Pending { approval: approval.clone(), build: build.cloned() }
    };
    Ok(approvals.iter().map(pending).collect())
}

impl Pending {
    fn build_id(&self) -> Option<u64> {
        self.build.as_ref().map(|build| build.id).or(self.approval.build())
    }

    fn pipeline(&self) -> &str {
        match (&self.approval.details.pipeline.name, &self.build) {
            (name, Some(build)) if name.is_empty() => &build.details.definition.name,
            (name, _) => name,
        }
    }

    fn row(&self) -> [String; 6] {
        let source = self.build.as_ref().map(Source::of);
        let request = source.as_ref().and_then(|s| {
            Some(format!("{}{}", s.pull_request?, if s.is_fork { " (fork)" } else { "" }))
        });
        [
            self.pipeline().to_owned(),
            self.build_id().map_or_else(|| "?".to_owned(), |id| id.to_string()),
            request.unwrap_or_else(|| "-".to_owned()),
            source.as_ref().and_then(Source::head).unwrap_or("?").to_owned(),
            model::age_in_words(&self.approval.details.created_on),
            self.approval.approvers().join(", "),
        ]
    }

    fn json(&self, api: &Api) -> Value {
        let source = self.build.as_ref().map(Source::of);
        json!({
            "id": self.approval.id,
            "status": self.approval.status,
            "pipeline": self.pipeline(),
            "build": self.build_id(),
            "url": self.build_id().map(|id| api.page_of(id)),
            "pull_request": source.as_ref().and_then(|source| source.pull_request),
            "fork": source.as_ref().map(|source| source.is_fork),
            "commit": source.as_ref().and_then(Source::head),
            "age_seconds": model::age(&self.approval.details.created_on).map(|age| age.as_secs()),
            "approvers": self.approval.approvers(),
        })
    }
}

/// Adds the approvals as a table, as JSON and as outputs.
pub(crate) fn describe(report: Report, api: &Api, all: &[Pending]) -> Report {
    let mut builds: Vec<_> = all.iter().filter_map(Pending::build_id).collect();
    builds.sort_unstable();
    builds.dedup();
    let header = ["PIPELINE", "BUILD", "PULL REQUEST", "COMMIT", "AGE", "WAITS FOR"];
    report
        .table(Table::new(header, all.iter().map(Pending::row)))
        .field("approvals", all.iter().map(|pending| pending.json(api)).collect::<Value>())
        .output("builds", builds.iter().map(u64::to_string).collect::<Vec<_>>().join(" "))
        .output(
            "approvals",
            all.iter().map(|pending| &*pending.approval.id).collect::<Vec<_>>().join(" "),
        )
}

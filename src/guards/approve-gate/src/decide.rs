//! `approve` and `reject`: one build's approvals, decided and read back.

use std::time::Duration;

use ci_guards_core::parallel::both;
use ci_guards_core::{Fault, Halt, QueryError, State, text};
use ci_guards_step::{Report, Wait};
use serde_json::{Value, json};

use crate::api::{Api, Sent, Service, each};
use crate::args::Deciding;
use crate::commit::{Refusal, Source};
use crate::gate;
use crate::list::{self, Pending};
use crate::model::{Approval, Build};

const LONGEST_PAUSE: Duration = Duration::from_secs(5);
/// How long a decision may take to show in a read.
const SETTLING: Duration = Duration::from_secs(10);
/// How long a change whose reply was lost is given to show, before it is sent again.
const BEFORE_RESENDING: Duration = Duration::from_millis(500);

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Decision {
    Approve,
    Reject,
}

impl Decision {
    /// The status that it leads to.
    fn status(self) -> &'static str {
        if self == Self::Approve { "approved" } else { "rejected" }
    }
}

enum Gate {
    Open(Box<Build>, Vec<Approval>),
    /// Why there is nothing to decide.
    Absent(String),
    Refused(Refusal),
}

pub(crate) fn run(
    service: &Service,
    id: u64,
    decision: Decision,
    how: &Deciding,
    timeout: Duration,
) -> Report {
    let api = service.within(timeout + how.wait.unwrap_or_default());
    let report = match await_gate(&api, id, decision, how) {
        Err(halt) => Report::halted(&halt, &format!("nothing was sent, because the gate of build {id} could not be read")),
        Ok(Gate::Refused(Refusal { reason, message })) => Report::new(State::Failed, reason, format!("{message}; nothing was sent"))
            .advise(format!("review the commit that {} shows, and name it with --commit", api.page_of(id))),
        Ok(Gate::Absent(why)) => list::describe(Report::new(State::ConfirmedEmpty, "none-pending", format!("build {id} {why}")), &api, &[])
            .advise(format!("--wait waits for a gate to appear, and `approve-gate triage --build {id}` says what the build is doing")),
        Ok(Gate::Open(build, mut approvals)) => {
            let report = if how.dry_run {
                let message = format!("{} of build {id} would be {}", text::count(approvals.len(), "approval"), decision.status());
                Report::new(State::Ok, "dry-run", message)
            } else {
                let api = service.within(timeout.min(api.wait.left()));
                conclude(send(&api, &mut approvals, decision, how), &approvals, decision, id)
            };
            let pending: Vec<_> = approvals.into_iter().map(|approval| Pending { approval, build: Some((*build).clone()) }).collect();
            list::describe(report, &api, &pending)
        }
    };
    report.field("build", id).field("dry_run", how.dry_run)
}

fn await_gate(api: &Api, id: u64, decision: Decision, how: &Deciding) -> Result<Gate, Halt> {
    let mut patience = Wait::new(api.step(), how.wait.unwrap_or_default(), LONGEST_PAUSE);
    api.step().waiting_for(&format!("build {id} to reach its gate"));
    let gate = loop {
        let (listed, read) =
            both(|| api.briefly().pending_approvals(), || api.build_and_timeline(id));
        let (build, timeline) = read?;
        if let Err(refusal) = permit(api, &build, decision, how)? {
            break Gate::Refused(refusal);
        }
        if build.is_finished() {
            break Gate::Absent(format!(
                "has ended as {}, so no approval is pending",
                build.details.result
            ));
        }
        // The timeline names each approval, so the list is needed only to confirm that there is none.
        let known = match &listed {
            Ok(Some(all)) => all.as_slice(),
            Ok(None) | Err(_) => &[],
        };
        let open = timeline
            .as_ref()
            .map(|timeline| gate::open_approvals(api, id, timeline, known))
            .transpose()?;
        match open {
            Some(open) if !open.is_empty() => {
                api.optional(listed, "which approvals are pending", "using only the timeline")?;
                break Gate::Open(Box::new(build), open);
            }
            _ if !patience.is_over() => patience.pause()?,
            None => return Err(gate::no_timeline(id).into()),
            Some(_) => {
                listed?;
                let hold = timeline.iter().flat_map(|timeline| timeline.holds()).next();
                let hold: String = hold
                    .iter()
                    .map(|(hold, _)| format!(" that can be decided here; it is {}", hold.reason()))
                    .collect();
                break Gate::Absent(format!("has no pending approval{hold}"));
            }
        }
    };
    api.step().done_waiting();
    Ok(gate)
}

fn permit(
    api: &Api,
    build: &Build,
    decision: Decision,
    how: &Deciding,
) -> Result<Result<(), Refusal>, Halt> {
    let source = Source::of(build);
    Ok(match &how.commit {
        Some(wanted) => source.completed(api, build)?.check(wanted, build),
        None if source.is_fork && decision == Decision::Approve && !build.is_finished() => {
            let message = format!(
                "build {} runs a fork's code or code of unknown origin, so it needs --commit",
                build.id
            );
            Err(Refusal { reason: "commit-required", message })
        }
        None => Ok(()),
    })
}

/// Whether sending it again would change nothing.
fn shows(decision: Decision, now: &Approval, before: &Approval, was_accepted: bool) -> bool {
    // An approver who has approved before adds nothing. Without steps, only the minimum tells.
    let is_counted = now.given() > before.given()
        || was_accepted && (now.given() > 0 || now.details.steps.is_empty());
    !now.is_open()
        || decision == Decision::Approve && is_counted && now.given().max(1) < now.required()
}

/// Sends the decision until each approval shows it. `approvals` is kept as last read.
/// Returns the service's refusal, if there was one.
fn send(
    api: &Api,
    approvals: &mut Vec<Approval>,
    decision: Decision,
    how: &Deciding,
) -> Result<Option<QueryError>, Halt> {
    let (before, mut wait) = (approvals.clone(), api.wait.clone());
    let has_landed = |now: &Approval, before: &Approval, was_accepted| {
        shows(decision, now, before, was_accepted)
    };
    loop {
        let open =
            approvals.iter().zip(&before).filter(|(now, before)| !has_landed(now, before, false));
        let comment = how.comment.as_deref().unwrap_or("");
        let updates: Value = open.map(|(now, _)| json!({ "approvalId": now.id, "status": decision.status(), "comment": comment })).collect();
        let sent = api.update_approvals(&updates)?;

        let was_accepted = matches!(sent, Sent::Accepted);
        let patience = match sent {
            Sent::Accepted => SETTLING,
            Sent::Lost(_) => BEFORE_RESENDING,
            Sent::Refused(_) | Sent::Blocked(_) => Duration::ZERO,
        };
        let mut settling = Wait::new(api.step(), patience.min(wait.left()), Duration::from_secs(1));
        loop {
            *approvals = each(&before, |approval| api.approval(&approval.id))?;
            if approvals
                .iter()
                .zip(&before)
                .all(|(now, before)| has_landed(now, before, was_accepted))
            {
                return Ok(None);
            }
            if settling.is_over() {
                break;
            }
            settling.pause()?;
        }
        match sent {
            Sent::Refused(error) => return Ok(Some(error)),
            Sent::Lost(error) if !wait.is_over() => wait.note(&error),
            Sent::Lost(error) | Sent::Blocked(error) => return Err(error.into()),
            Sent::Accepted => {
                let fault = Fault::Unreadable(
                    "it was accepted, but a later read does not show it".to_owned(),
                );
                return Err(QueryError::new("the decision", fault, "").into());
            }
        }
        wait.pause()?;
    }
}

fn conclude(
    sent: Result<Option<QueryError>, Halt>,
    approvals: &[Approval],
    decision: Decision,
    id: u64,
) -> Report {
    let wanted = decision.status();
    let other = approvals.iter().find(|approval| approval.status != wanted && !approval.is_open());
    match (sent, other, approvals.iter().find(|approval| approval.is_open())) {
        (Err(halt), ..) => Report::halted(&halt, &format!("could not confirm that build {id} is {wanted}"))
            .advise_command("the decision may have been recorded. Check the build's state", format!("approve-gate triage --build {id}")),
        (Ok(Some(refusal)), ..) => Report::new(State::Failed, "refused", format!("the service refused, and build {id} still waits"))
            .quote("error output", &refusal.in_full())
            .advise("the token's owner must be one of the approvers, and the check may forbid approving one's own run. The list of approvers is fixed when the run starts"),
        (_, Some(other), _) => Report::new(State::Failed, "decided-otherwise", format!("an approval of build {id} is {}, not {wanted}", other.status)),
        (_, _, Some(open)) => {
            let missing = text::count(open.required() - open.given().max(1), "more approver");
            Report::new(State::Failed, "more-approvers-needed", format!("build {id} is not released: it needs {missing}"))
                .advise("ask the approvers in the table")
        }
        _ => Report::new(State::Ok, wanted, format!("build {id} is {wanted}, and a later read shows it")),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// It is still open, and needs two of its three approvers.
    fn approved_by(given: usize) -> Approval {
        let steps =
            (0..3).map(|n| json!({ "status": if n < given { "approved" } else { "pending" } }));
        let steps: Value = steps.collect();
        serde_json::from_value(
            json!({ "id": "a", "status": "pending", "minRequiredApprovers": 2, "steps": steps }),
        )
        .unwrap()
    }

    #[test]
    fn an_open_approval_shows_ours_only_if_it_counted_and_more_are_needed() {
        // Approvers before and now, and the answer after a lost reply and after an accepted one.
        let table = [
            (0, 0, [false, false]),
            (0, 1, [true, true]),
            (1, 1, [false, true]),
            (1, 2, [false, false]),
        ];
        for (before, now, expected) in table {
            let (before, now) = (approved_by(before), approved_by(now));
            assert_eq!(
                [false, true].map(|accepted| shows(Decision::Approve, &now, &before, accepted)),
                expected
            );
            assert!(!shows(Decision::Reject, &now, &before, true));
        }
    }
}

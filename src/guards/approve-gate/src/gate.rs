//! One build's open approvals, from the list and the timeline together.

use ci_guards_core::{Fault, Halt, QueryError};

use crate::api::{Api, each};
use crate::model::Approval;
use crate::timeline::Timeline;

pub(crate) fn no_timeline(build: u64) -> QueryError {
    let fault =
        Fault::Withheld("it does not exist yet, so the build may still have a gate".to_owned());
    QueryError::new(format!("the timeline of build {build}"), fault, "")
}

/// `listed` are the project's pending approvals. One that only the timeline shows is read by its id.
pub(crate) fn open_approvals(
    api: &Api,
    build: u64,
    timeline: &Timeline,
    listed: &[Approval],
) -> Result<Vec<Approval>, Halt> {
    let ids: Vec<_> = timeline.open_approvals().map(|record| record.id.as_str()).collect();
    let is_in_timeline =
        |approval: &Approval| ids.iter().any(|id| approval.id.eq_ignore_ascii_case(id));
    let mut all: Vec<_> =
        listed.iter().filter(|a| a.build() == Some(build) || is_in_timeline(a)).cloned().collect();
    let unlisted: Vec<_> =
        ids.iter().filter(|id| !all.iter().any(|a| a.id.eq_ignore_ascii_case(id))).collect();
    all.extend(each(&unlisted, |id| api.approval(id))?.into_iter().filter(Approval::is_open));

    match all.iter().find_map(|approval| approval.build().filter(|owner| *owner != build)) {
        None => Ok(all),
        Some(other) => {
            let fault = Fault::Unreadable(format!("it names an approval of build {other}"));
            Err(QueryError::new(format!("the timeline of build {build}"), fault, "").into())
        }
    }
}

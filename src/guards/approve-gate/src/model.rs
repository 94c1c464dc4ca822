//! The service's responses. Only the fields that identify an object are required, and unknown
//! values are accepted.

use std::collections::BTreeMap;
use std::time::Duration;

use ci_guards_core::{duration, text};
use jiff::Timestamp;
use serde::Deserialize;
use serde_json::Value;

#[derive(Debug, Clone, Default, Deserialize)]
#[serde(default)]
pub(crate) struct Named {
    /// A number in some replies, and a string in others.
    id: Value,
    pub(crate) name: String,
}

impl Named {
    pub(crate) fn number(&self) -> Option<u64> {
        self.id.as_u64().or_else(|| text::number(self.id.as_str()?))
    }
}

#[derive(Debug, Clone, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Build {
    pub(crate) id: u64,
    pub(crate) status: String,
    #[serde(flatten)]
    pub(crate) details: BuildDetails,
}

#[derive(Debug, Clone, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct BuildDetails {
    pub(crate) result: String,
    pub(crate) reason: String,
    pub(crate) definition: Named,
    pub(crate) source_branch: String,
    pub(crate) source_version: String,
    pub(crate) trigger_info: Value,
    /// JSON inside a string.
    pub(crate) parameters: String,
    pub(crate) orchestration_plan: Value,
    pub(crate) repository: Value,
    pub(crate) validation_results: Vec<Issue>,
}

impl Build {
    pub(crate) fn is_finished(&self) -> bool {
        self.status == "completed"
    }

    pub(crate) fn plan(&self) -> Option<&str> {
        self.details.orchestration_plan["planId"].as_str()
    }
}

#[derive(Debug, Clone, Default, Deserialize)]
#[serde(default)]
pub(crate) struct Issue {
    #[serde(rename = "type", alias = "result")]
    pub(crate) kind: String,
    pub(crate) message: String,
}

#[derive(Debug, Clone, Deserialize)]
pub(crate) struct Approval {
    pub(crate) id: String,
    pub(crate) status: String,
    #[serde(flatten)]
    pub(crate) details: ApprovalDetails,
}

#[derive(Debug, Clone, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct ApprovalDetails {
    pub(crate) created_on: String,
    min_required_approvers: usize,
    pub(crate) steps: Vec<ApprovalStep>,
    pub(crate) pipeline: Pipeline,
}

#[derive(Debug, Clone, Default, Deserialize)]
#[serde(default)]
pub(crate) struct Pipeline {
    pub(crate) name: String,
    /// The build. The pipeline's own id is that of the definition.
    owner: Named,
}

#[derive(Debug, Clone, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct ApprovalStep {
    pub(crate) status: String,
    pub(crate) comment: String,
    assigned_approver: Value,
    actual_approver: Value,
}

impl ApprovalStep {
    pub(crate) fn person(&self) -> &str {
        let names =
            [&self.actual_approver, &self.assigned_approver].map(|who| who["displayName"].as_str());
        names.into_iter().flatten().next().unwrap_or("someone")
    }
}

impl Approval {
    pub(crate) fn build(&self) -> Option<u64> {
        self.details.pipeline.owner.number()
    }

    /// An unknown status may still hold the build.
    pub(crate) fn is_open(&self) -> bool {
        !["approved", "rejected", "skipped", "canceled", "timedOut", "failed", "completed"]
            .contains(&&*self.status)
    }

    pub(crate) fn given(&self) -> usize {
        self.details.steps.iter().filter(|step| step.status == "approved").count()
    }

    /// Without a minimum, every approver is needed.
    pub(crate) fn required(&self) -> usize {
        match self.details.min_required_approvers {
            0 => self.details.steps.len().max(1),
            minimum => minimum,
        }
    }

    /// Those who have not decided yet.
    pub(crate) fn approvers(&self) -> Vec<&str> {
        let open = self
            .details
            .steps
            .iter()
            .filter(|step| !["approved", "rejected"].contains(&&*step.status));
        open.map(ApprovalStep::person).collect()
    }
}

#[derive(Debug, Clone, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Pool {
    pub(crate) id: u64,
    #[serde(default)]
    pub(crate) name: String,
    #[serde(default)]
    pub(crate) is_hosted: bool,
    #[serde(default)]
    options: Value,
    /// A queue's summary of its pool has neither of these.
    agent_cloud_id: Option<u64>,
    target_size: Option<u64>,
}

impl Pool {
    /// Whether it starts agents as jobs need them: Microsoft's own pools, scale-set pools, and
    /// those that an agent cloud backs, such as Managed DevOps Pools.
    pub(crate) fn starts_agents(&self) -> bool {
        let is_elastic = self.options.as_str().is_some_and(|flags| flags.contains("elasticPool"));
        self.is_hosted || is_elastic || self.agent_cloud_id.or(self.target_size).is_some()
    }
}

#[derive(Debug, Clone, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Agent {
    pub(crate) id: u64,
    pub(crate) name: String,
    pub(crate) status: String,
    pub(crate) enabled: bool,
    pub(crate) assigned_request: Option<JobRequest>,
    #[serde(default)]
    pub(crate) system_capabilities: BTreeMap<String, String>,
    #[serde(default)]
    pub(crate) user_capabilities: BTreeMap<String, String>,
}

#[derive(Debug, Clone, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct JobRequest {
    pub(crate) request_id: u64,
    pub(crate) plan_id: String,
    pub(crate) owner: Named,
    pub(crate) definition: Named,
    pub(crate) queue_time: String,
    pub(crate) assign_time: Option<String>,
    pub(crate) receive_time: Option<String>,
    pub(crate) status_message: Option<String>,
    pub(crate) result: Option<String>,
    pub(crate) reserved_agent: Named,
    pub(crate) demands: Vec<Value>,
    pub(crate) matched_agents: Vec<Named>,
    pub(crate) matches_all_agents_in_pool: bool,
}

impl JobRequest {
    pub(crate) fn is_waiting(&self) -> bool {
        self.assign_time.is_none() && self.result.is_none()
    }

    pub(crate) fn is_running(&self) -> bool {
        self.assign_time.is_some() && self.result.is_none()
    }
}

/// The time since one of the service's time stamps.
pub(crate) fn age(stamp: &str) -> Option<Duration> {
    #[expect(clippy::disallowed_methods, reason = "an age is only shown, and then as unknown")]
    let time = stamp.parse::<Timestamp>().ok()?;
    // The service's clock may be ahead of this one.
    Some(Duration::from_secs(Timestamp::now().duration_since(time).as_secs().max(0).unsigned_abs()))
}

pub(crate) fn age_in_words(stamp: &str) -> String {
    age(stamp).map_or_else(|| "an unknown time".to_owned(), duration::display)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_age_honours_the_offset_and_is_never_negative() {
        let [utc, east] = ["2020-01-01T00:00:00.1234567Z", "2020-01-01T02:00:00.1234567+02:00"];
        assert!(age(utc).unwrap().abs_diff(age(east).unwrap()) < Duration::from_secs(600));
        assert_eq!(age("9000-01-01T00:00:00Z"), Some(Duration::ZERO));
        // .NET's default date, which the service sends for "never".
        assert_eq!([age("0001-01-01T00:00:00"), age("")], [None, None]);
    }
}

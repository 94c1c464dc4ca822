//! A build's timeline: its stages, checks, jobs and steps.

use serde::Deserialize;

use crate::model::{Issue, Named};

pub(crate) const APPROVAL: &str = "Checkpoint.Approval";
pub(crate) const AUTHORIZATION: &str = "Checkpoint.Authorization";

#[derive(Debug, Clone, Default, Deserialize)]
pub(crate) struct Timeline {
    pub(crate) records: Vec<Record>,
}

#[derive(Debug, Clone, Deserialize)]
pub(crate) struct Record {
    pub(crate) id: String,
    #[serde(rename = "type")]
    pub(crate) kind: String,
    #[serde(flatten)]
    pub(crate) details: RecordDetails,
}

#[derive(Debug, Clone, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct RecordDetails {
    parent_id: String,
    pub(crate) name: String,
    pub(crate) state: String,
    pub(crate) result: String,
    pub(crate) start_time: String,
    pub(crate) order: u64,
    pub(crate) queue_id: Option<u64>,
    pub(crate) worker_name: String,
    pub(crate) log: Named,
    pub(crate) task: Named,
    pub(crate) issues: Vec<Issue>,
}

impl Record {
    pub(crate) fn is_open(&self) -> bool {
        self.details.state != "completed"
    }

    pub(crate) fn is_running(&self) -> bool {
        self.details.state == "inProgress"
    }

    pub(crate) fn errors(&self) -> impl Iterator<Item = &str> {
        let errors = self.details.issues.iter().filter(|issue| issue.kind != "warning");
        errors.map(|issue| issue.message.as_str())
    }
}

/// What holds a build before any agent is asked for, in the order in which it is reported.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Hold {
    Approval,
    /// A `ManualValidation` task, which is no checkpoint.
    Validation,
    Permission,
    Check,
}

impl Hold {
    pub(crate) fn reason(self) -> &'static str {
        match self {
            Self::Approval | Self::Validation => "awaiting-approval",
            Self::Permission => "awaiting-permission",
            Self::Check => "awaiting-check",
        }
    }
}

impl Timeline {
    pub(crate) fn of_kind(&self, kind: &str) -> impl Iterator<Item = &Record> {
        self.records.iter().filter(move |record| record.kind == kind)
    }

    /// Each has the id of its approval.
    pub(crate) fn open_approvals(&self) -> impl Iterator<Item = &Record> {
        self.of_kind(APPROVAL).filter(|record| record.is_open())
    }

    pub(crate) fn holds(&self) -> Vec<(Hold, &Record)> {
        let hold = |record: &Record| match record.kind.as_str() {
            APPROVAL => Some(Hold::Approval),
            AUTHORIZATION => Some(Hold::Permission),
            "Task" if record.is_running() && record.details.task.name == "ManualValidation" => {
                Some(Hold::Validation)
            }
            kind => kind.starts_with("Checkpoint.").then_some(Hold::Check),
        };
        let open = self.records.iter().filter(|record| record.is_open());
        let mut holds: Vec<_> = open.filter_map(|record| Some((hold(record)?, record))).collect();
        holds.sort_by_key(|(hold, _)| *hold);
        holds
    }

    /// The stage or job that `record` is part of.
    pub(crate) fn around<'t>(&'t self, record: &'t Record, kind: &str) -> Option<&'t Record> {
        let parent = |record: &&Record| {
            self.records.iter().find(|other| other.id == record.details.parent_id)
        };
        std::iter::successors(Some(record), parent).take(10).find(|record| record.kind == kind)
    }

    pub(crate) fn stage_of(&self, record: &Record) -> String {
        match self.around(record, "Stage").map(|stage| stage.details.name.as_str()) {
            None | Some("" | "__default") => "the build".to_owned(),
            Some(name) => format!("the stage `{name}`"),
        }
    }

    /// Each job that is on an agent, with its current step.
    pub(crate) fn activity(&self) -> Vec<String> {
        let describe = |job: &Record| {
            let step = self
                .of_kind("Task")
                .find(|task| task.is_running() && task.details.parent_id == job.id);
            let step: String =
                step.iter().map(|task| format!(", at `{}`", task.details.name)).collect();
            let agent = Some(&job.details.worker_name).filter(|name| !name.is_empty());
            format!("`{}` on {}{step}", job.details.name, agent.map_or("an agent", |name| name))
        };
        let mut running: Vec<_> =
            self.of_kind("Job").filter(|job| job.is_running()).map(describe).collect();
        running.sort();
        running
    }
}

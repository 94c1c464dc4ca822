//! A row of the queue.

use ci_guards_step::NonEmpty;
use serde::Serialize;

/// The plain number of a job, an array task or a heterogeneous job's component.
pub type JobId = u64;

pub type Jobs = NonEmpty<Job>;

#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Job {
    pub id: JobId,
    #[serde(skip)]
    pub part_of: Option<PartOf>,
    pub name: String,
    pub user: String,
    pub state: String,
    pub nodes: String,
    pub reason: String,
    /// This and `start` are empty unless the job was listed in detail.
    #[serde(skip)]
    pub comment: String,
    /// When it started or is expected to, in the scheduler's words.
    #[serde(skip)]
    pub start: String,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum PartOf {
    Array(JobId),
    Heterogeneous(JobId),
}

impl Job {
    pub fn new(id: JobId, name: &str, state: &str) -> Self {
        let [name, state, user, nodes, reason] = [name, state, "", "", ""].map(str::to_owned);
        Self {
            id,
            part_of: None,
            name,
            user,
            state,
            nodes,
            reason,
            comment: String::new(),
            start: String::new(),
        }
    }

    /// The id to give `scancel`. It refuses a component of a heterogeneous job on its own.
    pub fn cancel_id(&self) -> JobId {
        match self.part_of {
            Some(PartOf::Heterogeneous(leader)) => leader,
            _ => self.id,
        }
    }

    /// The id whose cancel takes this job along: its array's, its leader's, or its own.
    pub fn parent_id(&self) -> JobId {
        match self.part_of {
            Some(PartOf::Array(parent) | PartOf::Heterogeneous(parent)) => parent,
            None => self.id,
        }
    }

    pub fn is_pending(&self) -> bool {
        self.state == "PENDING"
    }

    /// Whether it has let go of its nodes for good. An unknown state has not.
    pub fn has_ended(&self) -> bool {
        let ends = [
            "COMPLETED",
            "FAILED",
            "CANCELLED",
            "TIMEOUT",
            "NODE_FAIL",
            "PREEMPTED",
            "OUT_OF_MEMORY",
            "BOOT_FAIL",
            "DEADLINE",
        ];
        ends.contains(&self.state.as_str())
    }

    /// Whether it has been told to end, and still holds its nodes.
    pub fn is_completing(&self) -> bool {
        self.state == "COMPLETING"
    }
}

//! A row of the queue.

use std::str::FromStr;

use ci_guards_core::{NonEmpty, text};
use serde::Serialize;

use crate::{JobState, Waiting, indices};

/// The plain number of a job, an array task or a heterogeneous job's component.
pub type JobId = u64;

/// At least one job.
pub type Jobs = NonEmpty<Job>;

/// A job, as one row of `squeue` shows it.
#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
pub struct Job {
    /// Its own id, even if it is part of an array.
    pub id: JobId,
    /// The array or heterogeneous job that it belongs to.
    #[serde(skip)]
    pub part_of: Option<PartOf>,
    /// Its index in its array, unless the row stands for several tasks.
    #[serde(skip)]
    pub task: Option<u64>,
    /// If the row stands for tasks that have not started, the text of their indices.
    #[serde(skip)]
    pub unstarted: String,
    /// Its name.
    pub name: String,
    pub user: String,
    /// Its state.
    pub state: JobState,
    /// Its nodes, as a compact host list.
    pub nodes: String,
    /// The scheduler's reason for its state.
    pub reason: String,
    /// What that reason means, if the job waits.
    #[serde(skip)]
    pub waiting: Waiting,
    /// This, `start` and `partitions` are empty unless the job was listed in detail.
    #[serde(skip)]
    pub comment: String,
    /// When it started or is expected to, as the scheduler prints it.
    #[serde(skip)]
    pub start: String,
    /// Those that it may run in, separated by commas.
    #[serde(skip)]
    pub partitions: String,
}

/// A job as `sbatch --parsable` names it: `ID` or `ID;CLUSTER`.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct JobNumber {
    /// The job's id.
    pub id: JobId,
    /// The cluster, if sbatch named one.
    pub cluster: Option<String>,
}

impl JobNumber {
    pub(crate) fn read(word: &str) -> Option<Self> {
        let (id, cluster) = word.trim().split_once(';').unwrap_or((word.trim(), ""));
        let is_plain = |c: char| c.is_ascii_alphanumeric() || "-_.".contains(c);
        let id = text::number(id).filter(|id| *id > 0 && cluster.chars().all(is_plain))?;
        Some(Self { id, cluster: (!cluster.is_empty()).then(|| cluster.to_owned()) })
    }
}

impl FromStr for JobNumber {
    type Err = String;

    fn from_str(word: &str) -> Result<Self, String> {
        Self::read(word)
            .ok_or_else(|| format!("`{word}` is not the number of a job or of a whole array"))
    }
}

/// The larger job that a row belongs to.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum PartOf {
    /// A task of the array with this id.
    Array(JobId),
    /// A component of the heterogeneous job with this leader.
    Heterogeneous(JobId),
}

impl Job {
    /// A job of which only the id, name and state are known.
    pub fn new(id: JobId, name: &str, state: JobState) -> Self {
        let [name, user, nodes, reason] = [name, "", "", ""].map(str::to_owned);
        Self {
            id,
            part_of: None,
            task: None,
            unstarted: String::new(),
            name,
            user,
            state,
            nodes,
            reason,
            waiting: Waiting::Unstated,
            comment: String::new(),
            start: String::new(),
            partitions: String::new(),
        }
    }

    /// Adds what a label such as `4_7`, `4_[5-9]` or `8+1` says. `None` if it is malformed.
    pub fn labelled(mut self, label: &str) -> Option<Self> {
        if let Some((array, tasks)) = label.split_once('_') {
            self.part_of = Some(PartOf::Array(text::number(array)?));
            self.task = text::number(tasks);
            tasks.strip_prefix('[').unwrap_or("").clone_into(&mut self.unstarted);
        } else if let Some((leader, _)) = label.split_once('+') {
            self.part_of = Some(PartOf::Heterogeneous(text::number(leader)?));
        }
        Some(self)
    }

    /// The number by which the user knows it: `ARRAY_INDEX` for a task.
    pub fn label(&self) -> String {
        self.task_label_beside(|_| false).unwrap_or_else(|| self.id.to_string())
    }

    /// The indices of the array's tasks that the row stands for.
    pub fn indices(&self) -> impl Iterator<Item = u64> {
        self.task.into_iter().chain(indices::expand(&self.unstarted))
    }

    /// If dispatch-slurm named the job: the name that the user gave, and the CI run, if there was one.
    pub fn dispatched_as(&self) -> Option<(&str, Option<&str>)> {
        let is_id = |word: &str| word.len() == 12 && word.bytes().all(|b| b.is_ascii_hexdigit());
        let (rest, token) = self.name.rsplit_once('.')?;
        token.split_once('-').filter(|(id, n)| is_id(id) && text::number::<u32>(n).is_some())?;
        Some(match rest.rsplitn(3, '.').collect::<Vec<_>>()[..] {
            [owner, run, given] if is_id(owner) => (given, Some(run)),
            _ => (rest, None),
        })
    }

    /// The id to give `scancel`. It refuses a component of a heterogeneous job on its own.
    pub fn cancel_id(&self) -> JobId {
        match self.part_of {
            Some(PartOf::Heterogeneous(leader)) => leader,
            _ => self.id,
        }
    }

    /// `ARRAY_INDEX`, if it is a task that no cancel of these ids takes along. Slurm's `scancel`
    /// passes over a task's own number in silence.
    pub fn task_label_beside(&self, is_cancelled: impl Fn(JobId) -> bool) -> Option<String> {
        match self.part_of? {
            PartOf::Array(array) if !is_cancelled(array) => Some(format!("{array}_{}", self.task?)),
            _ => None,
        }
    }

    /// The id whose cancel takes this job along: its array's, its leader's, or its own.
    pub fn parent_id(&self) -> JobId {
        match self.part_of {
            Some(PartOf::Array(parent) | PartOf::Heterogeneous(parent)) => parent,
            None => self.id,
        }
    }

    /// Whether it is waiting to start.
    pub fn is_pending(&self) -> bool {
        matches!(self.state, JobState::Pending | JobState::Requeued(_) | JobState::SpecialExit)
    }

    /// Whether it has let go of its nodes for good. An unknown state has not.
    pub fn has_ended(&self) -> bool {
        matches!(self.state, JobState::Completed | JobState::Failed) || self.state.cause().is_some()
    }

    /// Whether it has nodes, and has not been told to end.
    pub fn holds_nodes(&self) -> bool {
        !self.is_pending() && !self.is_completing() && !self.has_ended()
    }

    /// Whether it has been told to end, and still holds its nodes.
    pub fn is_completing(&self) -> bool {
        self.state == JobState::Completing
    }
}

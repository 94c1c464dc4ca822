//! What the state machine and the loop tell each other.

use std::collections::BTreeSet;
use std::time::Duration;

use ci_guards_core::{QueryError, Verdict};
use ci_guards_slurm::{Job, JobId, JobNumber};

use crate::mode::Mode;
use crate::records::{Inner, Records};

/// What to do next. Each but `Finish` is answered by one [`Observation`].
#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) enum Action {
    /// Ask where there is room.
    Place,
    Submit(Submission),
    /// Sleep, list the queue if `list`, and then read the latest submit's records.
    Poll {
        after: Duration,
        list: bool,
    },
    /// Make sure that the latest submit never runs the command.
    Void,
    FindFailedPrologs,
    FindDownNodes,
    /// Let the requeued job run the command again, as the latest submit.
    Resume,
    /// Ask whether the limits of any of the job's partitions allow it.
    CheckPartitions,
    /// Run a hold's command, and then release the nodes.
    RunCommand,
    /// Ask the controller about a followed job that is over, and about its failed task if there is one.
    Examine(Option<JobId>),
    AskAccounting,
    /// Ask which tasks the array was submitted with that nothing has a record of.
    FindUnrecorded,
    Finish(Result<Verdict, QueryError>),
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) struct Submission {
    pub(crate) after: Duration,
    /// From 1. Each number has its own folder and token.
    pub(crate) number: usize,
    pub(crate) mode: Mode,
    /// Leave the number of nodes to the scheduler.
    pub(crate) is_widened: bool,
}

/// Something to do on the way, whose result only a later listing shows.
#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) enum Effect {
    Say(String),
    /// Log an error, and what is done about it.
    Note(QueryError, &'static str),
    Warn(String),
    /// The question, its error, and what is assumed.
    Degrade(&'static str, QueryError, &'static str),
    WaitingFor(String),
    Cancel(Vec<JobId>),
    Release(JobId),
    UseCluster(String),
    /// Deliver the rest of the log, since another job will follow.
    FinishLog,
}

#[derive(Debug)]
pub(crate) enum Observation {
    Start,
    Placed {
        mode: Mode,
        has_room: bool,
    },
    /// What sbatch said.
    Replied(Result<JobNumber, QueryError>),
    Polled(Poll),
    /// `false` if the job was first, and may be running the command.
    Voided(Result<bool, QueryError>),
    FailedPrologs(Vec<String>),
    DownNodes(Vec<String>),
    Resumed,
    PartitionsChecked {
        may_fit: bool,
    },
    CommandEnded(CommandEnd),
    Examined {
        exit_code: Option<i32>,
        /// How old the job was when it was taken over, and how long the controller lists an ended task.
        memory: Option<(Duration, Duration)>,
    },
    Accounted(Listing),
    Unrecorded(BTreeSet<u64>),
    /// The action was for another subcommand.
    OutOfTurn,
}

pub(crate) type Listing = Result<Vec<Job>, QueryError>;

#[derive(Debug)]
pub(crate) struct Poll {
    pub(crate) queue: Option<Listing>,
    pub(crate) records: Result<Records, QueryError>,
}

/// How a hold's command ended.
#[derive(Debug, Clone)]
pub(crate) enum CommandEnd {
    NotStarted(QueryError),
    Exited {
        code: i32,
        inner: Inner,
        /// The guard ended it, because the nodes were lost.
        was_stopped: bool,
    },
}

/// One job, and what is known of it.
#[derive(Debug, Clone)]
pub(crate) struct Submitted {
    pub(crate) id: JobId,
    /// The submit that made it.
    pub(crate) number: usize,
    pub(crate) mode: Mode,
    /// The cluster that sbatch named, until it is clear where to look.
    pub(crate) cluster: Option<String>,
    pub(crate) records: Records,
    /// Its row in the latest listing.
    pub(crate) row: Option<Job>,
    /// Some listing has had its row, with our token.
    pub(crate) was_listed: bool,
    pub(crate) nodes: Vec<String>,
    /// How often the same job has run before.
    pub(crate) restarts: u64,
}

impl Submitted {
    pub(crate) fn new(JobNumber { id, cluster }: JobNumber, number: usize, mode: Mode) -> Self {
        let (records, nodes) = (Records::default(), Vec::new());
        Self {
            id,
            number,
            mode,
            cluster,
            records,
            row: None,
            was_listed: false,
            nodes,
            restarts: 0,
        }
    }
}

/// What follows from one job's end.
#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) enum Fate {
    Over(Verdict),
    /// The nodes caused the failure. This is the result if no retry is left.
    Retry(Verdict, Vec<String>),
    /// It was cancelled on its nodes before it began, which is also how a failed Prolog looks.
    CancelledAtLaunch(Verdict),
    Move(Mode),
    Unknown(QueryError),
}

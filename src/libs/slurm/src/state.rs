//! A job's state, and why it waits. No other file reads Slurm's words for them.

use std::fmt;

use serde::{Serialize, Serializer};

/// A job's state. It displays as the scheduler's own word.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum JobState {
    /// It waits for its nodes.
    Pending,
    /// It waits too, after a requeue or the loss of its reservation.
    Requeued(&'static str),
    /// It failed, and was requeued and held.
    SpecialExit,
    /// It runs.
    Running,
    /// It has its nodes, and is being set up, paused, resized or the like.
    Allocated(&'static str),
    /// Its launch has just failed, and it will end or be requeued.
    LaunchFailed,
    /// It has been told to end, and still holds its nodes.
    Completing,
    /// Its script exited 0.
    Completed,
    /// Its script failed, or could not be launched.
    Failed,
    /// Someone cancelled it.
    Cancelled,
    /// It reached its time limit.
    Timeout,
    /// It reached its deadline.
    Deadline,
    /// It ran out of memory.
    OutOfMemory,
    /// It lost a node.
    NodeFail,
    /// One of its nodes did not boot.
    BootFail,
    /// Another job took its nodes.
    Preempted,
    /// Any other word. Such a job has neither ended nor passed.
    Unknown(String),
}

impl JobState {
    const KNOWN: [Self; 28] = [
        Self::Pending,
        Self::Requeued("REQUEUED"),
        Self::Requeued("REQUEUE_FED"),
        Self::Requeued("REQUEUE_HOLD"),
        Self::Requeued("RESV_DEL_HOLD"),
        Self::Requeued("EXPEDITING"),
        Self::SpecialExit,
        Self::Running,
        Self::Allocated("CONFIGURING"),
        Self::Allocated("POWER_UP_NODE"),
        Self::Allocated("RECONFIG_FAIL"),
        Self::Allocated("RESIZING"),
        Self::Allocated("REVOKED"),
        Self::Allocated("SIGNALING"),
        Self::Allocated("STAGE_OUT"),
        Self::Allocated("STOPPED"),
        Self::Allocated("SUSPENDED"),
        Self::LaunchFailed,
        Self::Completing,
        Self::Completed,
        Self::Failed,
        Self::Cancelled,
        Self::Timeout,
        Self::Deadline,
        Self::OutOfMemory,
        Self::NodeFail,
        Self::BootFail,
        Self::Preempted,
    ];

    /// Reads a field of `squeue` or `sacct`, which adds who cancelled a job.
    pub fn read(field: &str) -> Self {
        let word = field.split(' ').next().unwrap_or(field);
        let known = Self::KNOWN.into_iter().find(|state| state.word() == word);
        known.unwrap_or_else(|| Self::Unknown(field.to_owned()))
    }

    /// The scheduler's word.
    pub fn word(&self) -> &str {
        match self {
            Self::Pending => "PENDING",
            Self::SpecialExit => "SPECIAL_EXIT",
            Self::Running => "RUNNING",
            Self::LaunchFailed => "LAUNCH_FAILED",
            Self::Completing => "COMPLETING",
            Self::Completed => "COMPLETED",
            Self::Failed => "FAILED",
            Self::Cancelled => "CANCELLED",
            Self::Timeout => "TIMEOUT",
            Self::Deadline => "DEADLINE",
            Self::OutOfMemory => "OUT_OF_MEMORY",
            Self::NodeFail => "NODE_FAIL",
            Self::BootFail => "BOOT_FAIL",
            Self::Preempted => "PREEMPTED",
            Self::Requeued(word) | Self::Allocated(word) => word,
            Self::Unknown(word) => word,
        }
    }

    /// The category of the failure, if it was the scheduler that ended the job.
    pub fn cause(&self) -> Option<&'static str> {
        Some(match self {
            Self::Timeout | Self::Deadline => "slurm-time-limit",
            Self::OutOfMemory => "slurm-memory",
            Self::NodeFail | Self::BootFail => "slurm-node",
            Self::Preempted => "slurm-preempted",
            Self::Cancelled => "slurm-cancelled",
            _ => return None,
        })
    }

    /// Whether the job's latest run has failed.
    pub fn is_bad(&self) -> bool {
        matches!(self, Self::Failed | Self::LaunchFailed | Self::SpecialExit)
            || self.cause().is_some()
    }
}

impl fmt::Display for JobState {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.word())
    }
}

impl Serialize for JobState {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_str(self.word())
    }
}

/// What the scheduler's reason for a waiting job means.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Waiting {
    /// It gives none.
    Unstated,
    /// The job is on its user's hold.
    HeldByUser,
    /// The job could not be launched, and is held.
    HeldAfterLaunch,
    /// The job's reservation is gone.
    ReservationDeleted,
    /// The job asks for more time or nodes than a partition allows.
    OverPartitionLimit,
    /// A partition has no nodes that suit the job.
    NoSuitableNodes,
    /// A partition does not take the job's account or QOS, or the job by itself breaks a limit.
    NotAllowed,
    /// The job's QOS is invalid.
    BadQos,
    /// A job that it depends on has ended in the wrong way.
    DependencyFailed,
    /// Any other reason, which may pass. So may `InvalidAccount`: without accounting, Slurm 23.11
    /// and 24.05 can show it for as long as a good job waits.
    Other,
}

impl Waiting {
    pub(crate) fn read(reason: &str) -> Self {
        const SIGNS: [(&str, Waiting); 17] = [
            ("JobHeldUser", Waiting::HeldByUser),
            ("JobHoldMaxRequeue", Waiting::HeldAfterLaunch),
            ("requeued held", Waiting::HeldAfterLaunch),
            ("requeued_held", Waiting::HeldAfterLaunch),
            ("ReservationDeleted", Waiting::ReservationDeleted),
            ("PartitionNodeLimit", Waiting::OverPartitionLimit),
            ("PartitionTimeLimit", Waiting::OverPartitionLimit),
            ("PartitionConfig", Waiting::NoSuitableNodes),
            ("BadConstraints", Waiting::NoSuitableNodes),
            ("AccountNotAllowed", Waiting::NotAllowed),
            ("QOSNotAllowed", Waiting::NotAllowed),
            ("PerJob", Waiting::NotAllowed),
            ("PerNode", Waiting::NotAllowed),
            ("QOSMin", Waiting::NotAllowed),
            ("MaxMemPerLimit", Waiting::NotAllowed),
            ("InvalidQOS", Waiting::BadQos),
            ("DependencyNeverSatisfied", Waiting::DependencyFailed),
        ];
        let fallback = if matches!(reason, "" | "None") { Self::Unstated } else { Self::Other };
        SIGNS.iter().find(|(sign, _)| reason.contains(sign)).map_or(fallback, |(_, meant)| *meant)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Job;

    #[test]
    fn each_word_comes_back_and_an_unknown_state_has_not_ended() {
        assert!(JobState::KNOWN.iter().all(|state| JobState::read(state.word()) == *state));
        assert_eq!(JobState::read("CANCELLED by 7"), JobState::Cancelled);
        let job = |word| Job::new(1, "a", JobState::read(word));
        let unknown = job("COMPLETED_SOON");
        assert!(!unknown.has_ended() && unknown.state.word() == "COMPLETED_SOON");
        assert!(job("RESV_DEL_HOLD").is_pending() && !job("REQUEUE_HOLD").holds_nodes());
    }

    #[test]
    fn only_a_listed_reason_has_a_meaning() {
        let table = [
            ("None", Waiting::Unstated),
            ("InvalidAccount", Waiting::Other),
            ("Dependency", Waiting::Other),
            ("QOSMaxJobsPerUserLimit", Waiting::Other),
            ("QOSMaxWallDurationPerJobLimit", Waiting::NotAllowed),
            ("QOSMinGRES", Waiting::NotAllowed),
            ("AssocMaxCpuPerNode", Waiting::NotAllowed),
            ("QOSMaxNodePerUserLimit", Waiting::Other),
            ("launch failed requeued held", Waiting::HeldAfterLaunch),
            ("launch_failed_requeued_held", Waiting::HeldAfterLaunch),
        ];
        for (reason, expected) in table {
            assert_eq!(Waiting::read(reason), expected, "{reason}");
        }
    }
}

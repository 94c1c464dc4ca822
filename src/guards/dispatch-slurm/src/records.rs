//! What `job.sh` has recorded about one submit.

use ci_guards_core::{QueryError, text};
use ci_guards_slurm::{JobId, hostlist};
use ci_guards_step::InnerResult;

/// The results of the guards inside a command, or why some may be missing.
pub(crate) type Inner = Result<Vec<InnerResult>, QueryError>;

#[derive(Debug, Clone, Default)]
pub(crate) struct Records {
    /// The job's id and nodes.
    pub(crate) started: Option<(JobId, Vec<String>)>,
    /// The nodes of a hold have passed their check.
    pub(crate) is_ready: bool,
    /// A hold has been released or signalled, and may still be cleaning up.
    pub(crate) is_stopping: bool,
    /// The scheduler has started the job again, and it waits to be resumed.
    pub(crate) has_restarted: bool,
    pub(crate) bad_nodes: Vec<String>,
    pub(crate) end: Option<(End, Inner)>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) struct End {
    pub(crate) stage: Stage,
    pub(crate) exit_code: i32,
    pub(crate) was_signalled: bool,
    pub(crate) cleanup_code: i32,
    /// The command read to the end of an input whose writer had not finished.
    pub(crate) used_up_input: bool,
    /// The sizes of the log and of a separate stderr.
    pub(crate) log_bytes: [u64; 2],
}

/// How far the job got.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Stage {
    /// The job's own script could not do its part, so nothing is known about the nodes.
    Broken,
    /// A node failed its check.
    Unfit,
    Ran,
}

impl Records {
    pub(crate) fn end(&self) -> Option<End> {
        self.end.as_ref().map(|(end, _)| *end)
    }
}

pub(crate) fn parse_started(record: &str) -> Option<(JobId, Vec<String>)> {
    let (id, nodes) = record.strip_suffix('\n')?.split_once(' ')?;
    Some((text::number(id)?, hostlist::expand(nodes)?))
}

pub(crate) fn parse_end(record: &str) -> Option<End> {
    let words: Vec<_> = record.strip_suffix('\n')?.split(' ').collect();
    let [stage, exit_code, signalled, cleanup, used_up, log, errors] = words[..] else {
        return None;
    };
    Some(End {
        stage: match stage {
            "broken" => Stage::Broken,
            "unfit" => Stage::Unfit,
            "ran" => Stage::Ran,
            _ => return None,
        },
        exit_code: text::number(exit_code)?,
        was_signalled: signalled != "0",
        cleanup_code: text::number(cleanup)?,
        used_up_input: used_up != "0",
        log_bytes: [text::number(log)?, text::number(errors)?],
    })
}

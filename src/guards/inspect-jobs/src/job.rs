//! What was collected about a job, as plain data.

use std::borrow::Cow;
use std::time::Duration;

use ci_guards_core::{QueryError, encoding};

use crate::slurm::SlurmJob;

/// How much the search of one log may return.
pub(crate) const MOST_PASSAGE_BYTES: usize = 4 << 20;

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub(crate) enum FileKind {
    /// It is only listed.
    #[default]
    Other,
    Log,
    /// It may be a log under another name, and counts as one only if it shows a failure.
    Text,
    Json,
    Pickle,
}

impl FileKind {
    /// How much is read: the end of a log, and the start of a result.
    pub(crate) fn most_bytes(self) -> u64 {
        match self {
            Self::Other => 0,
            Self::Log => 64 << 10,
            Self::Text => 16 << 10,
            Self::Json => 8 << 20,
            Self::Pickle => 64,
        }
    }
}

#[derive(Debug, Default)]
pub(crate) struct File {
    /// From the folder that was named.
    pub(crate) path: String,
    pub(crate) kind: FileKind,
    pub(crate) bytes: Option<u64>,
    /// Since 1970, by the host's clock.
    pub(crate) modified: Option<Duration>,
    pub(crate) content: Vec<u8>,
    /// Why `content` is not all that was asked for.
    pub(crate) error: Option<QueryError>,
    /// Of a log that is longer than `content`: the passages around each sign of a failure.
    pub(crate) passages: String,
    /// Why those may not be all.
    pub(crate) unsearched: Option<QueryError>,
}

impl File {
    pub(crate) fn text(&self) -> Cow<'_, str> {
        encoding::text(&self.content)
    }

    pub(crate) fn name(&self) -> &str {
        self.path.rsplit('/').next().unwrap_or(&self.path)
    }

    /// Whether the file is larger than what is read of it.
    pub(crate) fn is_cut(&self) -> bool {
        self.bytes > Some(self.kind.most_bytes())
    }
}

/// A run of Python: in a virtual environment, or the probe.
#[derive(Debug, Default)]
pub(crate) struct Check {
    pub(crate) path: String,
    pub(crate) is_foreign: bool,
    pub(crate) output: String,
    pub(crate) status: Option<i32>,
}

impl Check {
    /// `None` if it was not run, or gave no answer.
    pub(crate) fn works(&self) -> Option<bool> {
        let status = self.status.filter(|status| *status != 0 || self.output.contains("Python"))?;
        Some(status == 0)
    }

    pub(crate) fn words(&self) -> String {
        match self.status {
            _ if self.is_foreign => "not run: its folder is another user's".to_owned(),
            Some(0) if self.works().is_some() => self.output.clone(),
            Some(0) => format!("{}\nit exited 0 without printing Python's version", self.output),
            Some(124 | 137 | 143) => format!("{}\nstopped at --probe-timeout", self.output),
            Some(status) => format!("{}\nexit {status}", self.output),
            None => format!("{}\nits exit code did not arrive", self.output),
        }
    }
}

#[derive(Debug, Default)]
pub(crate) struct Job {
    pub(crate) name: String,
    pub(crate) files: Vec<File>,
    pub(crate) environments: Vec<Check>,
    pub(crate) slurm: Vec<SlurmJob>,
    /// The folders and names that could not be read.
    pub(crate) errors: Vec<QueryError>,
    /// How long ago anything in it last changed.
    pub(crate) silence: Option<Duration>,
    /// Whether all of its records arrived.
    pub(crate) is_whole: bool,
}

impl Job {
    /// The failed reads of what belongs to the job for certain.
    pub(crate) fn read_errors(&self) -> impl Iterator<Item = &QueryError> {
        let certain = self.files.iter().filter(|file| file.kind != FileKind::Text);
        self.errors.iter().chain(certain.filter_map(|file| file.error.as_ref()))
    }

    /// The path of one of its files, from its own folder.
    pub(crate) fn path_of<'f>(&self, file: &'f File) -> &'f str {
        file.path.strip_prefix(&self.name).unwrap_or(&file.path)
    }

    /// Whether it is only a file beside the jobs that might have been a log.
    pub(crate) fn is_loose_text(&self) -> bool {
        matches!(&self.files[..], [only] if only.path == self.name && only.kind == FileKind::Text)
    }
}

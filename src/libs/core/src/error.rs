//! The ways in which a query gives no answer.

use std::time::Duration;

use crate::{Signal, duration};

/// A query without a trustworthy answer: what was asked, how it failed, and the error output.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error, serde::Serialize, serde::Deserialize)]
#[error("{asked} {fault}")]
pub struct QueryError {
    /// What was queried, such as a program, a URL or a file.
    pub asked: String,
    /// How the query failed.
    pub fault: Fault,
    /// The error output, such as stderr or a response body. It may be empty.
    pub said: String,
}

impl QueryError {
    /// An error whose output is trimmed, and cut to 2,000 characters.
    pub fn new(asked: impl Into<String>, fault: Fault, said: impl AsRef<str>) -> Self {
        let said = crate::text::excerpt(said.as_ref().trim(), 2000);
        Self { asked: asked.into(), fault, said }
    }

    /// The error and its output, as one text.
    pub fn in_full(&self) -> String {
        if self.said.is_empty() { self.to_string() } else { format!("{self}: {}", self.said) }
    }
}

/// How a query failed. It displays as the rest of a sentence that starts with what was queried.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error, serde::Serialize, serde::Deserialize)]
pub enum Fault {
    /// The program is not on PATH.
    #[error("is not on PATH")]
    Missing,
    /// The program could not be started, or its pipes failed.
    #[error("could not be run")]
    Io,
    /// A file or folder could not be read.
    #[error("could not be read")]
    Inaccessible,
    /// The program exited with this code.
    #[error("exited with code {0}")]
    Exit(i32),
    /// This signal killed the program.
    #[error("was killed by signal {0}")]
    Killed(i32),
    /// There was no answer within this time.
    #[error("did not answer within {}", duration::display(*.0))]
    TimedOut(Duration),
    /// The output exceeded this many bytes.
    #[error("printed more than {} KiB", .0 / 1024)]
    TooLong(usize),
    /// The program exited 0, but printed an error.
    #[error("exited 0 but reported an error")]
    Complained,
    /// The reply could not be parsed, for this reason.
    #[error("gave a reply that cannot be read: {0}")]
    Unreadable(String),
    /// The other side leaves out what the caller may not see, without saying so.
    #[error("may have left something out: {0}")]
    Withheld(String),
    /// What was asked for does not exist here.
    #[error("is unavailable: {0}")]
    Unavailable(String),
    /// The connection could not be made, or broke.
    #[error("gave no complete reply")]
    Unreachable,
    /// A transient HTTP error, such as 408, 429 or 5xx, which is worth a retry.
    #[error("answered with HTTP {0}")]
    Status(u16),
    /// A permanent refusal, which a retry will not change.
    #[error("was refused: {0}")]
    Refused(String),
    /// A file or stream could not be written.
    #[error("could not be written")]
    Unwritable,
}

impl Fault {
    /// The stable word for a report's `reason`.
    pub fn reason(&self) -> &'static str {
        match self {
            Self::Missing => "command-missing",
            Self::Io | Self::Inaccessible | Self::Exit(_) | Self::Killed(_) | Self::Complained => {
                "query-error"
            }
            Self::Unreachable | Self::Status(_) | Self::Unwritable => "query-error",
            Self::Refused(_) => "query-refused",
            Self::TimedOut(_) => "query-timeout",
            Self::TooLong(_) | Self::Unreadable(_) => "unreadable-reply",
            Self::Withheld(_) => "partial-reply",
            Self::Unavailable(_) => "unavailable",
        }
    }

    /// Whether a retry is pointless.
    pub fn is_permanent(&self) -> bool {
        matches!(self, Self::Missing | Self::Withheld(_) | Self::Unavailable(_) | Self::Refused(_))
    }
}

/// Why a guard stops before it has a result.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error, serde::Serialize, serde::Deserialize)]
pub enum Halt {
    /// A query failed.
    #[error(transparent)]
    Query(#[from] QueryError),
    /// A signal cancelled the step.
    #[error("stopped by {0}")]
    Signal(Signal),
    /// The flags or settings cannot be used, for this reason. Nothing was done.
    #[error("{0}")]
    Usage(String),
}

impl Halt {
    /// For a caller that carries on after any failure, and that only a signal stops.
    pub fn into_failure(self) -> Result<QueryError, Signal> {
        match self {
            Self::Query(error) => Ok(error),
            Self::Usage(problem) => Ok(QueryError::new("the request", Fault::Refused(problem), "")),
            Self::Signal(signal) => Err(signal),
        }
    }
}

impl From<Signal> for Halt {
    fn from(signal: Signal) -> Self {
        Self::Signal(signal)
    }
}

//! What a guard said on the way, and belongs in its result too.

use serde::{Deserialize, Serialize};

/// The warnings and the failed optional queries of a run so far.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct Notes {
    /// The optional queries that failed.
    pub degraded: Vec<Degraded>,
    /// The warnings.
    pub warnings: Vec<String>,
}

/// An optional query that failed, and what the guard assumed instead.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Degraded {
    /// What the guard wanted to know.
    pub question: String,
    /// Why the query failed.
    pub error: String,
    /// What the guard assumed or did instead.
    pub assumed: String,
}

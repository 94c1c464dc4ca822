//! The GPUs that a test or item declares.

use serde::Deserialize;

/// pytest's mark `gpus`, or a rule of `--gpus-for`.
#[derive(Debug, Clone, PartialEq, Eq, Deserialize)]
#[serde(untagged)]
pub(crate) enum Need {
    Gpus(usize),
    /// What is wrong with the mark.
    Unclear(String),
}

impl Need {
    /// One whose mark is unclear is never started.
    pub(crate) fn gpus(&self) -> usize {
        if let Self::Gpus(gpus) = self { *gpus } else { 0 }
    }
}

//! A guard inside another writes no step outputs. It tells the outer guard, through a file.

use std::ffi::OsString;
use std::fs::OpenOptions;
use std::io::{self, Write};

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use crate::{Report, State};

pub(crate) const VARIABLE: &str = "CI_GUARDS_OUTER";

/// The result of a guard that ran inside a wrapped command.
#[derive(Debug, Clone, Serialize, Deserialize)]
#[non_exhaustive]
pub struct InnerResult {
    pub guard: String,
    pub state: State,
    pub reason: String,
    pub message: String,
    pub exit_code: u8,
    /// Its JSON fields that are numbers.
    pub counts: Map<String, Value>,
}

impl InnerResult {
    /// Set for a command, this names the file that its guards append their results to.
    pub const VARIABLE: &str = VARIABLE;

    pub fn read_all(file: &std::path::Path) -> io::Result<Vec<Self>> {
        let bytes = crate::text::read_limited(file, 16)?;
        Ok(serde_json::Deserializer::from_slice(&bytes).into_iter().collect::<Result<_, _>>()?)
    }
}

pub(crate) struct Outer(OsString);

pub(crate) fn outer() -> Option<Outer> {
    std::env::var_os(VARIABLE).map(Outer)
}

impl Outer {
    pub(crate) fn tell(&self, guard: &str, report: &Report, exit_code: u8) -> io::Result<()> {
        let numbers = report.fields.iter().filter(|(_, value)| value.is_number());
        let result = InnerResult {
            guard: guard.to_owned(),
            state: report.state,
            reason: report.reason.clone(),
            message: report.message.clone(),
            exit_code,
            counts: numbers.map(|(name, value)| (name.clone(), value.clone())).collect(),
        };
        // On another node or in a container the file is out of reach. The exit code still arrives.
        let Ok(mut file) = OpenOptions::new().append(true).open(&self.0) else { return Ok(()) };
        file.write_all(format!("{}\n", serde_json::to_string(&result)?).as_bytes())
    }
}

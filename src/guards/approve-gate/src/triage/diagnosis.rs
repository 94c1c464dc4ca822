//! What `triage` found, before it becomes a report.

use ci_guards_core::State;
use ci_guards_diagnose::Cause;
use ci_guards_step::Report;
use serde_json::{Map, Value};

#[derive(Debug)]
#[must_use]
pub(crate) struct Diagnosis {
    pub(crate) reason: &'static str,
    /// Follows "build N".
    finding: String,
    evidence: Vec<String>,
    pub(super) log: String,
    pub(super) cause: Option<Cause>,
    advice: Vec<String>,
    fields: Map<String, Value>,
}

impl Diagnosis {
    pub(super) fn new(reason: &'static str, finding: impl Into<String>) -> Self {
        Self {
            reason,
            finding: finding.into(),
            evidence: Vec::new(),
            log: String::new(),
            cause: None,
            advice: Vec::new(),
            fields: Map::new(),
        }
    }

    pub(super) fn because(mut self, evidence: impl IntoIterator<Item = String>) -> Self {
        self.evidence.extend(evidence);
        self
    }

    pub(super) fn advise(mut self, advice: impl Into<String>) -> Self {
        self.advice.push(advice.into());
        self
    }

    pub(super) fn field(mut self, name: &str, value: impl Into<Value>) -> Self {
        self.fields.insert(name.to_owned(), value.into());
        self
    }

    pub(crate) fn into_report(self, state: State, build: u64) -> Report {
        let report = Report::new(
            state,
            self.reason,
            format!("build {build} {} ({})", self.finding, self.reason),
        )
        .quote("the end of its log", &self.log)
        .quote("evidence", &self.evidence.join("\n"))
        .field("cause", self.cause.map(Cause::name))
        .output("cause", self.cause.map_or("", Cause::name))
        .field("evidence", self.evidence)
        .field("next", self.advice.clone());
        let report = self
            .fields
            .into_iter()
            .fold(report, |report, (name, value)| report.field(&name, value));
        self.advice.into_iter().fold(report, Report::advise)
    }
}

//! A shard's items and their results. Later releases must still read this format.

use std::collections::BTreeMap;
use std::path::Path;
use std::time::Duration;

use ci_guards_ci::Place;
use ci_guards_core::{Halt, QueryError, State, Verdict, files};
use ci_guards_diagnose::Cause;
use ci_guards_step::Step;
use serde::{Deserialize, Serialize};

use super::document;
use super::origin::Origin;
use crate::evidence::{Counts, Tally};
use crate::outcome::ProcessOutcome;
use crate::plan::{self, Quota};
use crate::split::Shard;
use crate::verdict::caused_by;

const VERSION: u32 = 1;
const MOST_MIB: u64 = 256;
/// The most failures and flaky tests that are kept for one item.
const MOST_DETAILS: usize = 20;

#[derive(Debug, Clone, Serialize, Deserialize)]
pub(crate) struct Record {
    version: u32,
    /// The phase of the settings file, if the shard ran one.
    pub(super) phase: Option<String>,
    #[serde(flatten)]
    pub(super) origin: Origin,
    pub(super) shard: Shard,
    /// The limits that the shard left to the merge.
    pub(super) min_passed: Option<u64>,
    pub(super) max_skipped: Option<u64>,
    /// `None` if the shard did not get as far as listing.
    pub(super) share: Option<Share>,
    /// `None` until the shard has ended.
    pub(super) result: Option<Summary>,
    pub(super) items: Vec<Entry>,
}

/// The items that a shard was given, and what they were taken from.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub(crate) struct Share {
    /// The length and the digest of the whole list.
    pub(crate) list_length: usize,
    pub(crate) list: String,
    /// The digest of every item's shard.
    pub(crate) split: String,
    pub(crate) given: Vec<String>,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub(super) struct Summary {
    pub(super) state: String,
    pub(super) reason: String,
    cause: Option<String>,
    pub(super) message: String,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub(super) struct Entry {
    pub(super) item: String,
    #[serde(flatten)]
    pub(super) result: Summary,
    pub(super) seconds: f64,
    /// `None` without evidence.
    pub(super) tests: Option<Tests>,
}

#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub(super) struct Tests {
    #[serde(flatten)]
    counts: Counts,
    pub(super) failures: Vec<FailedTest>,
    #[serde(default)]
    flaky_tests: Vec<String>,
    #[serde(default)]
    skip_reasons: BTreeMap<String, u64>,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub(super) struct FailedTest {
    name: String,
    file: Option<String>,
    line: Option<u32>,
    message: String,
}

impl Record {
    /// Writes an unfinished record, so that no earlier one outlives a shard that is killed.
    pub(crate) fn begin(
        wanted: &plan::Record,
        shard: Shard,
        quota: Quota,
        step: &Step,
    ) -> Result<Self, Verdict> {
        let path = &wanted.path;
        let head = document::head(path).map_err(unrecorded)?;
        if !document::is_start_of(&head, r#""phase":"#, r#""shard":""#) {
            let path = path.display();
            return Err(Verdict::usage(format!(
                "--record would replace {path}, which is no record"
            ))
            .advise("give --record another path, or remove the file"));
        }
        let origin = Origin::here(wanted.run_id.as_deref(), step).unwrap_or_else(|halt| {
            if let Halt::Query(error) = halt {
                step.degrade("which commit this is", &error, "the record names none");
            }
            Origin::default()
        });
        let record = Self {
            version: VERSION,
            phase: wanted.phase.clone(),
            origin,
            shard,
            min_passed: quota.min_passed,
            max_skipped: quota.max_skipped,
            share: None,
            result: None,
            items: Vec::new(),
        };
        document::write(path, &record).map(|()| record).map_err(unrecorded)
    }

    pub(crate) fn finish(
        self,
        path: &Path,
        share: Option<Share>,
        verdict: &Verdict,
        processes: &[ProcessOutcome],
    ) -> Result<(), Verdict> {
        let items = processes.iter().filter_map(Entry::of).collect();
        let record = Self { share, result: Some(Summary::of(verdict)), items, ..self };
        document::write(path, &record).map_err(unrecorded)
    }

    pub(super) fn read(path: &Path) -> Result<Self, QueryError> {
        Self::parse(&files::read_text(path, MOST_MIB)?.or_missing(path)?)
            .map_err(|problem| files::unreadable(path, problem))
    }

    pub(crate) fn parse(text: &str) -> Result<Self, String> {
        document::parse(text, VERSION)
    }
}

fn unrecorded(error: QueryError) -> Verdict {
    Verdict::new(
        State::QueryFailed,
        "result-not-delivered",
        format!("the record {}", error.in_full()),
    )
}

impl Summary {
    fn of(verdict: &Verdict) -> Self {
        let state = verdict.state.name().to_owned();
        let cause = verdict.cause.clone();
        Self { state, reason: verdict.reason.clone(), cause, message: verdict.message.clone() }
    }

    /// A shard that was cancelled has failed, as far as the merge is concerned.
    pub(super) fn verdict(&self) -> Verdict {
        let state = match self.state.as_str() {
            "ok" => State::Ok,
            "confirmed-empty" => State::ConfirmedEmpty,
            "failed" | "usage" | "interrupted" => State::Failed,
            _ => State::QueryFailed,
        };
        let verdict = Verdict::new(state, &self.reason, &self.message);
        self.cause.as_deref().and_then(Cause::named).into_iter().fold(verdict, caused_by)
    }
}

impl Entry {
    fn of(process: &ProcessOutcome) -> Option<Self> {
        let tests = process.tally.as_ref().map(|tally| {
            let failures = tally.failures.iter().take(MOST_DETAILS).map(|failure| FailedTest {
                name: failure.name.clone(),
                file: failure.place.as_ref().map(|place| place.file.clone()),
                line: failure.place.as_ref().and_then(|place| place.line),
                message: failure.message.clone(),
            });
            Tests {
                counts: tally.counts,
                failures: failures.collect(),
                flaky_tests: tally.flaky_tests.iter().take(MOST_DETAILS).cloned().collect(),
                skip_reasons: tally.skip_reasons.clone(),
            }
        });
        let seconds = process.took.as_millis() as f64 / 1000.0;
        Some(Self {
            item: process.item.clone()?,
            result: Summary::of(&process.verdict),
            seconds,
            tests,
        })
    }

    pub(super) fn outcome(&self) -> ProcessOutcome {
        let tally = self.tests.as_ref().map(|tests| {
            let mut tally = Tally { counts: tests.counts, ..Tally::default() };
            for test in &tests.failures {
                let place = test.file.as_ref().map(|file| Place::new(file, test.line));
                tally.name_failure(&test.name, place, &test.message);
            }
            tests.flaky_tests.iter().for_each(|name| tally.name_flaky(name));
            for (reason, count) in &tests.skip_reasons {
                tally.explain_skips(reason, *count);
            }
            tally
        });
        let mut verdict = self.result.verdict();
        if verdict.state == State::Ok
            && self.tests.as_ref().is_some_and(|tests| tests.counts.failed > 0)
        {
            verdict =
                Verdict::new(State::Failed, "tests-failed", "its record counts a failed test");
        }
        let took = Duration::from_millis((self.seconds * 1000.0).round() as u64);
        ProcessOutcome {
            item: Some(self.item.clone()),
            tally,
            took,
            ..ProcessOutcome::new(verdict)
        }
    }
}

//! What the plugin says, as one JSON object a line.

use std::time::Duration;

use ci_guards_ci::Place;
use ci_guards_runners::{Outcome, Test};
use serde::Deserialize;

#[derive(Debug, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Event {
    Session(Opening),
    /// A file that did not load, or that skipped itself.
    File(Told),
    /// How many tests were collected.
    Planned(u64),
    /// How many more the user's selection has left out.
    Deselected(u64),
    Start(String),
    /// A test has failed, and its teardown is still to come.
    Failing(Told),
    Result(Told),
    End(Closing),
}

#[derive(Debug, Deserialize)]
pub(crate) struct Opening {
    /// Empty without a launcher.
    pub(crate) rank: String,
    /// The rank of the test that started the session, if one did.
    pub(crate) parent: Option<String>,
    pub(crate) folder: String,
    pub(crate) variant: String,
    pub(crate) is_rerun: bool,
    pub(crate) at: f64,
}

#[derive(Debug, Deserialize)]
pub(crate) struct Closing {
    pub(crate) at: f64,
    /// Why tests were left out.
    pub(crate) cut: Option<String>,
    /// pytest's error message about its arguments or a `conftest.py`.
    pub(crate) refused: Option<String>,
}

#[derive(Debug, Deserialize)]
pub(crate) struct Told {
    pub(crate) name: String,
    outcome: Word,
    #[serde(default)]
    seconds: f64,
    #[serde(default)]
    message: String,
    file: Option<String>,
    line: Option<u32>,
}

#[derive(Debug, Clone, Copy, Deserialize)]
#[serde(rename_all = "snake_case")]
enum Word {
    Passed,
    Flaky,
    Xfailed,
    Skipped,
    Failed,
    /// Only its fixtures ran, as under `--setup-only`.
    None,
}

impl Told {
    /// `None` for a test that has no outcome.
    pub(crate) fn into_test(self) -> Option<Test> {
        let outcome = match self.outcome {
            Word::Passed => Outcome::Passed,
            Word::Flaky => Outcome::Flaky,
            Word::Xfailed => Outcome::XFailed,
            Word::Skipped => Outcome::Skipped(self.message),
            Word::Failed => {
                Outcome::failed(self.message, self.file.map(|file| Place::new(&file, self.line)))
            }
            Word::None => return None,
        };
        // A test that moves the clock can make its time negative.
        let took = Duration::from_millis((self.seconds * 1000.0).round() as u64);
        Some(Test { name: self.name, outcome, took: Some(took) })
    }

    pub(crate) fn into_file(self) -> Option<Test> {
        let mut file = self.into_test()?;
        if let Outcome::Failed(fault) = &mut file.outcome {
            fault.did_not_load = true;
        }
        Some(file)
    }
}

//! How long each item took, kept between runs.

use std::collections::BTreeMap;
use std::path::Path;

use ci_guards_core::{QueryError, State, files};
use ci_guards_step::Step;
use serde::{Deserialize, Serialize};

use super::document;
use crate::outcome::ProcessOutcome;

const VERSION: u32 = 1;
const MOST_MIB: u64 = 64;

/// The file. A later release must still read this form.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub(crate) struct Timings {
    version: u32,
    seconds: BTreeMap<String, f64>,
}

impl Timings {
    const NONE: Self = Self { version: VERSION, seconds: BTreeMap::new() };

    /// A missing or damaged file gives no timings. That is safe, since they decide only the order.
    pub(crate) fn read(path: Option<&Path>, step: &Step) -> Self {
        path.map_or(Ok(Self::NONE), Self::load).unwrap_or_else(|error| {
            step.degrade("how long the items take", &error, "they all count as equally long");
            Self::NONE
        })
    }

    /// The expected time of each label, which is the median for an unknown one. `None` if none is known.
    pub(crate) fn millis(&self, labels: &[impl AsRef<str>]) -> Option<Vec<u64>> {
        let known = labels
            .iter()
            .map(|label| Some((self.seconds.get(label.as_ref())? * 1000.0).round() as u64));
        let known: Vec<_> = known.collect();
        let mut sorted: Vec<_> = known.iter().flatten().copied().collect();
        sorted.sort_unstable();
        let median = (*sorted.get(sorted.len() / 2)?).midpoint(sorted[(sorted.len() - 1) / 2]);
        Some(known.into_iter().map(|millis| millis.unwrap_or(median)).collect())
    }

    /// Adds the times of a run to the file. A failure is a warning: the tests' result stands.
    pub(crate) fn update(path: &Path, processes: &[ProcessOutcome], step: &Step) {
        let write = || {
            let mut timings =
                Self::load(path).or_else(|error| Self::set_aside(path, error, step))?;
            timings.add(processes);
            document::write(path, &timings)
        };
        if let Err(error) = write() {
            step.warn(&format!("could not update the timings: {}", error.in_full()));
        }
    }

    fn add(&mut self, processes: &[ProcessOutcome]) {
        for process in processes {
            let Some(item) = &process.item else { continue };
            let seconds = process.took.as_millis() as f64 / 1000.0;
            let known = self.seconds.entry(item.clone()).or_insert(seconds);
            // A failure may have cut the item short.
            *known = if process.verdict.state == State::Ok { seconds } else { seconds.max(*known) };
        }
    }

    fn load(path: &Path) -> Result<Self, QueryError> {
        let Some(text) = files::read_text(path, MOST_MIB)?.found() else { return Ok(Self::NONE) };
        Self::parse(&text).map_err(|problem| files::unreadable(path, problem))
    }

    pub(crate) fn parse(text: &str) -> Result<Self, String> {
        let timings: Self = document::parse(text, VERSION)?;
        match timings.seconds.iter().find(|(_, seconds)| **seconds < 0.0) {
            Some((item, _)) => Err(format!("the time of {item} is negative")),
            None => Ok(timings),
        }
    }

    /// Keeps a copy of damaged timings, or a later release's. Any other file is not replaced.
    fn set_aside(path: &Path, error: QueryError, step: &Step) -> Result<Self, QueryError> {
        const KEY: &str = r#""seconds":{"#;
        let Ok(true) = files::is_file(path) else { return Err(error) };
        // A crash can leave a file full of zeros.
        if !document::is_start_of(document::head(path)?.trim_end_matches('\0'), KEY, KEY) {
            return Err(files::unreadable(path, "it holds no timings, so it is left as it is"));
        }
        let mut kept = path.as_os_str().to_owned();
        kept.push(".unreadable");
        while files::link_metadata(kept.as_ref())?.is_found() {
            kept.push("~");
        }
        let mut old = files::open(path)?.or_missing(path)?;
        files::write_with(kept.as_ref(), |copy| std::io::copy(&mut old, copy).map(drop))?;
        step.warn(&format!(
            "a new timings file was written, and the old file is now {}",
            kept.display()
        ));
        Ok(Self::NONE)
    }
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use ci_guards_core::Verdict;

    use super::*;

    const RELEASED: &str = r#"{"version": 1, "seconds": {"a": 1, "b": 2.5, "c": 30, "gone": 900}}"#;

    #[test]
    fn an_unknown_item_counts_as_the_median_of_the_known() {
        let timings = Timings::parse(RELEASED).unwrap();
        assert_eq!(timings.millis(&["a", "new", "b", "c"]), Some(vec![1000, 2500, 2500, 30_000]));
        assert_eq!(timings.millis(&["a", "b", "new"]), Some(vec![1000, 2500, 1750]));
        assert_eq!(timings.millis(&["new"]), None);
    }

    #[test]
    fn a_failure_never_shortens_a_time() {
        let mut timings = Timings::parse(RELEASED).unwrap();
        let runs = [("a", State::Failed), ("b", State::Ok), ("c", State::Failed)];
        timings.add(&runs.map(|(item, state)| ProcessOutcome {
            item: Some(item.to_owned()),
            took: Duration::from_secs(2),
            ..ProcessOutcome::new(Verdict::new(state, "", ""))
        }));
        assert_eq!(Vec::from_iter(timings.seconds.into_values()), [2.0, 2.0, 30.0, 900.0]);
    }

    #[test]
    fn names_what_is_wrong_with_a_file() {
        let table = [
            (r#"{"version": 2, "ms": []}"#, "version 2"),
            (r#"{"a": 1}"#, "`version`"),
            (r#"{"version": 1, "seconds": {"a": -1}}"#, "negative"),
        ];
        for (text, cause) in table {
            assert!(Timings::parse(text).unwrap_err().contains(cause), "{text}");
        }
    }
}

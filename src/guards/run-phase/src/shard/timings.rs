//! How long each item or test took, and which failed last time, kept between runs.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::ops::ControlFlow;
use std::path::Path;
use std::time::Duration;

use ci_guards_ci::secrets::mask;
use ci_guards_core::{Halt, QueryError, State, files};
use ci_guards_step::Step;
use ci_guards_step::lock::{self, Locked};
use serde::{Deserialize, Serialize};

use super::document;
use crate::outcome::ProcessOutcome;

const VERSION: u32 = 1;
const MOST_MIB: u64 = 64;
const LOCK_TIME: Duration = Duration::from_secs(60);

/// The file. A later release must still read this form.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub(crate) struct Timings {
    version: u32,
    seconds: BTreeMap<String, f64>,
    #[serde(default, skip_serializing_if = "BTreeSet::is_empty")]
    failed: BTreeSet<String>,
}

/// A label, its time, and whether it passed. Without a time, only the outcome is noted.
pub(crate) type Timed<'a> = (&'a str, Option<Duration>, bool);

pub(crate) fn of_process(process: &ProcessOutcome) -> Option<Timed<'_>> {
    Some((process.item.as_ref()?, Some(process.took), process.verdict.state == State::Ok))
}

impl Timings {
    const NONE: Self = Self { version: VERSION, seconds: BTreeMap::new(), failed: BTreeSet::new() };

    /// A missing or damaged file gives no timings. That is safe, since they decide only the order.
    pub(crate) fn read(path: Option<&Path>, step: &Step) -> Self {
        path.map_or(Ok(Self::NONE), Self::load).unwrap_or_else(|error| {
            step.degrade("how long the items take", &error, "they all count as equally long");
            Self::NONE
        })
    }

    pub(crate) fn seconds(&self, label: &str) -> Option<f64> {
        self.seconds.get(label).copied()
    }

    pub(crate) fn failed_last_time(&self, label: &str) -> bool {
        self.failed.contains(label)
    }

    /// The expected time of each label. `None` if none is known. An unknown test gets its share of
    /// its file's time, and any other unknown label the median.
    pub(crate) fn millis(&self, labels: &[impl AsRef<str>]) -> Option<Vec<u64>> {
        let labels = || labels.iter().map(AsRef::as_ref);
        let mut tests_in = HashMap::<_, f64>::new();
        for (file, _) in labels().filter_map(|label| label.split_once("::")) {
            *tests_in.entry(file).or_default() += 1.0;
        }
        let of_file = |label: &str| {
            let (file, _) = label.split_once("::")?;
            Some(self.seconds(file)? / tests_in.get(file)?)
        };
        let seconds = labels().map(|label| self.seconds(label).or_else(|| of_file(label)));
        let known: Vec<_> = seconds.map(|it| Some((it? * 1000.0).round() as u64)).collect();
        let mut sorted: Vec<_> = known.iter().flatten().copied().collect();
        sorted.sort_unstable();
        let median = (*sorted.get(sorted.len() / 2)?).midpoint(sorted[(sorted.len() - 1) / 2]);
        Some(known.into_iter().map(|millis| millis.unwrap_or(median)).collect())
    }

    /// Adds a run to the file, which other steps may be updating too. A failure is a warning: the
    /// tests' result stands.
    pub(crate) fn update<'a>(path: &Path, run: impl IntoIterator<Item = Timed<'a>>, step: &Step) {
        let write = || {
            document::make_folder_of(path)?;
            let turn = lock::take(path, LOCK_TIME, step, |_| ControlFlow::Continue(()));
            if let Ok(Locked::TimedOut(_)) = turn {
                return Err(files::unreadable(path, "another process keeps it locked").into());
            } else if let Err(signal @ Halt::Signal(_)) = turn {
                return Err(signal);
            }
            // A disk without locks still gets the timings, and any other fault shows again here.
            let mut timings =
                Self::load(path).or_else(|error| Self::set_aside(path, error, step))?;
            timings.add(run);
            Ok(document::write(path, |file| {
                serde_json::to_writer_pretty(&mut *file, &timings)?;
                writeln!(file)
            })?)
        };
        if let Err(Halt::Query(error)) = write() {
            step.warn(&format!("could not update the timings: {}", error.in_full()));
        }
    }

    fn add<'a>(&mut self, run: impl IntoIterator<Item = Timed<'a>>) {
        for (label, took, has_passed) in run {
            let label = mask(label);
            if let Some(seconds) = took.map(|took| took.as_millis() as f64 / 1000.0) {
                let known = self.seconds.entry(label.to_string()).or_insert(seconds);
                // A failure may have cut the item short.
                *known = if has_passed { seconds } else { seconds.max(*known) };
            }
            if has_passed {
                self.failed.remove(&*label);
            } else {
                self.failed.insert(label.into_owned());
            }
        }
    }

    /// The lock of a first update makes an empty file.
    fn load(path: &Path) -> Result<Self, QueryError> {
        let text = files::read_text(path, MOST_MIB)?.found().filter(|text| !text.is_empty());
        let parse = |text: String| Self::parse(&text).map_err(|why| files::unreadable(path, why));
        text.map_or(Ok(Self::NONE), parse)
    }

    pub(crate) fn parse(text: &str) -> Result<Self, String> {
        let timings: Self = match document::version(text)? {
            VERSION => serde_json::from_str(text).map_err(|error| error.to_string())?,
            other => {
                Err(format!("it has version {other}, and this release reads version {VERSION}"))?
            }
        };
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
    use super::*;

    const RELEASED: &str = r#"{"version": 1, "seconds": {"a": 1, "b": 2.5, "c": 30, "gone": 900}}"#;

    #[test]
    fn an_unknown_item_counts_as_the_median_of_the_known() {
        let timings = Timings::parse(RELEASED).unwrap();
        assert_eq!(timings.millis(&["a", "new", "b", "c"]), Some(vec![1000, 2500, 2500, 30_000]));
        assert_eq!(timings.millis(&["a", "b", "new"]), Some(vec![1000, 2500, 1750]));
        assert_eq!(timings.millis(&["new"]), None);
        assert_eq!(timings.millis(&["c::x", "a", "c::y"]), Some(vec![15_000, 1000, 15_000]));
    }

    #[test]
    fn a_failure_never_shortens_a_time() {
        let mut timings = Timings::parse(RELEASED).unwrap();
        let took = Some(Duration::from_secs(2));
        timings.add([("a", took, false), ("b", took, true), ("c", took, false)]);
        timings.add([("a", None, true), ("new", None, false)]);
        assert_eq!(Vec::from_iter(timings.seconds.into_values()), [2.0, 2.0, 30.0, 900.0]);
        assert_eq!(Vec::from_iter(timings.failed), ["c", "new"]);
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

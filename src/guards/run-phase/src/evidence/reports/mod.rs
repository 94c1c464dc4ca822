//! Finds the JUnit files that a process wrote, as opposed to those that were there before it.

mod matches;

use std::collections::{BTreeMap, HashSet};
use std::hash::Hasher;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, PoisonError};
use std::thread;
use std::time::{Duration, SystemTime};

use ci_guards_ci::Platform;
use ci_guards_core::{QueryError, encoding, files, hash, text};
use ci_guards_step::Step;

use super::{Evidence, Gap, Hints, junit};
use crate::glob::Glob;
use matches::{DeadLinks, Matches, Stamp};

const MOST_MIB: u64 = 512;
/// File times move in steps of up to this length.
const CLOCK_STEP: Duration = Duration::from_millis(10);
/// How far the clock of a container's host or a file server may be behind this one.
const CLOCK_SKEW: Duration = Duration::from_secs(600);
const ADVICE: &str = "check that the runner writes its report there, and that it ran to completion";

/// The mtime, size and content hash, which `chmod`, `chown`, `ln`, `mv` and `cp -p` do not change.
/// The hash is `None` for a file that could not be read.
type Fingerprint = (SystemTime, u64, Option<u64>);

/// The reports that have counted for some process of a phase. None counts for two.
pub(crate) type Claims = Arc<Mutex<HashSet<((u64, u64), SystemTime)>>>;

/// Follows the reports over the processes that run one after another.
#[derive(Default)]
pub(crate) struct ReportWatch {
    matches: Vec<Matches>,
    old: HashSet<Fingerprint>,
    newest: Option<SystemTime>,
    /// When the process started. `--report-only` has none, and goes by the job's start.
    started: Option<SystemTime>,
    job_start: Option<SystemTime>,
    /// Why it is not known which files are old.
    unknown: Option<QueryError>,
    claims: Claims,
}

pub(crate) struct Reports {
    pub(crate) evidence: Evidence,
    pub(crate) files: Vec<PathBuf>,
}

impl ReportWatch {
    pub(crate) fn sharing(claims: Claims) -> Self {
        Self { claims, ..Self::default() }
    }

    /// Every report that the globs match, unless it was on the runner before this CI job began.
    pub(crate) fn read_all(globs: &[Glob]) -> Reports {
        Self::of_this_job(globs).read_new(&Hints::default())
    }

    /// Warns where [`Self::read_all`] leaves a report out, or cannot tell a report's age.
    pub(crate) fn warn_of_age(globs: &[Glob], step: &Step) {
        let mut watch = Self::of_this_job(globs);
        if watch.job_start.is_none() && Platform::detect() != Platform::Local {
            step.warn(
                "this job's start is not known, so a report that an earlier job left would count",
            );
        }
        let mut found = BTreeMap::new();
        for matches in &mut watch.matches {
            // `read_all` reports the error.
            let Ok(files) = matches.changes(DeadLinks::AreErrors) else { return };
            found.extend(files);
        }
        let old: Vec<_> = found.iter().filter(|(_, stamp)| watch.is_too_old(stamp)).collect();
        if let Some((first, _)) = old.first().filter(|_| old.len() < found.len()) {
            let (count, first) = (text::count(old.len(), "report"), first.display());
            step.warn(&format!("left out {count} from before this job began, such as {first}"));
        }
    }

    fn of_this_job(globs: &[Glob]) -> Self {
        let matches = globs.iter().cloned().map(Matches::new).collect();
        match Platform::detect().job_start() {
            Ok(job_start) => Self { matches, job_start, ..Self::default() },
            Err(error) => Self { matches, unknown: Some(error), ..Self::default() },
        }
    }

    /// Notes the reports that exist before a process starts.
    pub(crate) fn before_start(&mut self, globs: &[Glob]) {
        if self.unknown.is_some() || !self.matches.iter().map(Matches::glob).eq(globs) {
            let matches = globs.iter().cloned().map(Matches::new).collect();
            *self = Self { matches, ..Self::sharing(self.claims.clone()) };
        }
        self.started = Some(SystemTime::now());
        for number in 0..self.matches.len() {
            match self.matches[number].changes(DeadLinks::HoldNothing) {
                Ok(changed) => {
                    for (path, stamp) in changed {
                        self.note_old(&path, &stamp);
                    }
                }
                Err(error) => self.unknown = Some(error),
            }
        }
        // A file that is written within one step of the clock would get an old one's mtime.
        if let Some(Ok(age)) = self.newest.map(|newest| newest.elapsed()) {
            thread::sleep(CLOCK_STEP.saturating_sub(age));
        }
    }

    /// Reads the reports that the process wrote. Each glob must have one.
    pub(crate) fn read_new(&mut self, hints: &Hints) -> Reports {
        let mut reports = Reports { evidence: Evidence::default(), files: Vec::new() };
        let mut gaps = Vec::from_iter(
            self.unknown
                .iter()
                .map(|error| format!("could not tell old reports from new: {}", error.in_full())),
        );
        // Two globs, or a link, can lead to one file.
        let mut judged = BTreeMap::new();
        let mut seen = Vec::new();
        for number in 0..self.matches.len() {
            let mut has_new = false;
            // A watch misses a write through a hard link, so a full search decides.
            for is_last_try in [false, true] {
                let changed = match self.matches[number].changes(DeadLinks::AreErrors) {
                    Ok(changed) => changed,
                    Err(error) => {
                        gaps.push(format!(
                            "no report at {}: {}",
                            self.matches[number].glob(),
                            error.in_full()
                        ));
                        break;
                    }
                };
                for (path, stamp) in
                    changed.into_iter().filter(|(_, stamp)| !self.is_too_old(stamp))
                {
                    has_new |= *judged.entry(stamp.file).or_insert_with(|| {
                        let read = self.read_if_new(path, &stamp, hints, &mut reports, &mut seen);
                        read.unwrap_or_else(|problem| (gaps.push(problem), true).1)
                    });
                }
                if has_new {
                    break;
                } else if is_last_try || !self.matches[number].stop_watching() {
                    gaps.push(self.no_new_report(self.matches[number].glob()));
                    break;
                }
            }
        }
        seen.into_iter().for_each(|fingerprint| self.remember(fingerprint));
        gaps.into_iter().for_each(|problem| reports.evidence.add_gap(Gap::new(problem, ADVICE)));
        reports
    }

    /// Returns whether the report is new, and adds its fingerprint to `seen`.
    fn read_if_new(
        &self,
        path: PathBuf,
        stamp: &Stamp,
        hints: &Hints,
        reports: &mut Reports,
        seen: &mut Vec<Fingerprint>,
    ) -> Result<bool, String> {
        let unreadable =
            |why: String| format!("the report {} cannot be read: {why}", path.display());
        let content = content(&path);
        let fingerprint = fingerprint(stamp, &content);
        seen.push(fingerprint);
        if self.old.contains(&fingerprint) || self.old.contains(&(stamp.modified, stamp.size, None))
        {
            return Ok(false);
        }
        let mut claims = self.claims.lock().unwrap_or_else(PoisonError::into_inner);
        if !claims.insert((stamp.file, stamp.modified)) {
            return Err(format!(
                "the report {} has already counted for another item",
                path.display()
            ));
        }
        drop(claims);
        let content = content.map_err(|error| unreadable(error.said))?;
        reports
            .evidence
            .merge(junit::read(&encoding::document(&content), hints).map_err(unreadable)?);
        reports.files.push(path);
        Ok(true)
    }

    fn note_old(&mut self, path: &Path, stamp: &Stamp) {
        if !self.is_too_old(stamp) {
            self.remember(fingerprint(stamp, &content(path)));
        }
    }

    fn remember(&mut self, fingerprint: Fingerprint) {
        let is_past = fingerprint.0 <= SystemTime::now();
        self.newest = self.newest.max(is_past.then_some(fingerprint.0));
        self.old.insert(fingerprint);
    }

    fn is_too_old(&self, stamp: &Stamp) -> bool {
        self.started.is_some_and(|started| stamp.modified < started - CLOCK_SKEW)
            || self.job_start.is_some_and(|start| stamp.arrived < start)
    }

    fn no_new_report(&self, glob: &Glob) -> String {
        let why = match self.job_start {
            Some(_) => "it was on the runner before this job began",
            None => "this run did not write it",
        };
        match glob.files().as_deref() {
            Ok([first, ..]) => format!("the report {} is stale: {why}", first.display()),
            Ok([]) => format!("no report matches {glob}"),
            Err(error) => format!("no report at {glob}: {}", error.in_full()),
        }
    }
}

fn content(path: &Path) -> Result<Vec<u8>, QueryError> {
    files::read(path, MOST_MIB)?.or_missing(path)
}

fn fingerprint(stamp: &Stamp, content: &Result<Vec<u8>, QueryError>) -> Fingerprint {
    let hash = match content {
        Ok(bytes) => {
            let mut hasher = hash::Quick::default();
            hasher.write(bytes);
            Some(hasher.finish())
        }
        Err(_) => None,
    };
    (stamp.modified, stamp.size, hash)
}

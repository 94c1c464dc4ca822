//! Finds the JUnit files that a process wrote, as opposed to those that were there before it.

use std::collections::{BTreeSet, HashMap};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};
use std::{fs, io, thread};

use ci_guards_step::text;

use super::{Evidence, Gap, junit};
use crate::glob::Glob;

const MOST_MIB: u64 = 512;
/// File times move in steps of up to this length.
const CLOCK_STEP: Duration = Duration::from_millis(10);
const ADVICE: &str = "check that the runner writes its report there, and that it got to its end";

#[derive(PartialEq, Eq)]
struct Stamp {
    inode: u64,
    size: u64,
    changed: (i64, i64),
}

impl Stamp {
    fn of(path: &Path) -> io::Result<Self> {
        let file = fs::metadata(path)?;
        Ok(Self {
            inode: file.ino(),
            size: file.size(),
            changed: (file.ctime(), file.ctime_nsec()),
        })
    }
}

/// The reports that existed before a process started. `--report-only` knows of none.
#[derive(Default)]
pub(crate) struct Earlier {
    stamps: HashMap<PathBuf, Stamp>,
    /// Why it is not known which files are old.
    unknown: Option<String>,
}

pub(crate) struct Reports {
    pub(crate) evidence: Evidence,
    pub(crate) files: Vec<PathBuf>,
}

impl Earlier {
    pub(crate) fn look(globs: &[Glob]) -> Self {
        let mut earlier = Self::default();
        for glob in globs {
            let stamped = glob.files().and_then(|files| {
                files.into_iter().map(|f| Ok((Stamp::of(&f)?, f))).collect::<io::Result<Vec<_>>>()
            });
            match stamped {
                Ok(files) => {
                    earlier.stamps.extend(files.into_iter().map(|(stamp, file)| (file, stamp)))
                }
                Err(error) if error.kind() == io::ErrorKind::NotFound => {}
                Err(error) => {
                    earlier.unknown = Some(format!("could not tell old reports from new: {error}"))
                }
            }
        }
        // A file that is written again within one step of the clock would look unchanged.
        let now = SystemTime::UNIX_EPOCH.elapsed().map_or(0.0, |now| now.as_secs_f64());
        let age = |stamp: &Stamp| now - stamp.changed.0 as f64 - stamp.changed.1 as f64 / 1e9;
        if earlier.stamps.values().any(|stamp| age(stamp).abs() < CLOCK_STEP.as_secs_f64()) {
            thread::sleep(CLOCK_STEP);
        }
        earlier
    }

    /// Reads the new reports. Each glob must have one.
    pub(crate) fn read_new(&self, globs: &[Glob], ran_pytest: bool) -> Reports {
        let mut evidence = Evidence::default();
        self.unknown.iter().for_each(|problem| evidence.add_gap(Gap::new(problem, ADVICE)));
        let mut fresh = BTreeSet::new();
        for glob in globs {
            match self.new_files(glob) {
                Ok(files) => fresh.extend(files),
                Err(problem) => evidence.add_gap(Gap::new(problem, ADVICE)),
            }
        }
        let (mut files, mut inodes) = (Vec::new(), BTreeSet::new());
        for file in fresh {
            // Two globs, or a link, can lead to one file.
            if fs::metadata(&file).is_ok_and(|same| !inodes.insert((same.dev(), same.ino()))) {
                continue;
            }
            let bytes = text::read_limited(&file, MOST_MIB).map_err(|error| error.to_string());
            match bytes.and_then(|bytes| junit::read(&text::decode(&bytes), ran_pytest)) {
                Ok(report) => {
                    evidence.merge(report);
                    files.push(file);
                }
                Err(problem) => evidence.add_gap(Gap::new(
                    format!("the report {} cannot be read: {problem}", file.display()),
                    ADVICE,
                )),
            }
        }
        Reports { evidence, files }
    }

    fn new_files(&self, glob: &Glob) -> Result<Vec<PathBuf>, String> {
        let mut files = glob.files().map_err(|error| format!("no report at {glob}: {error}"))?;
        let first = files.first().ok_or_else(|| format!("no report matches {glob}"))?.clone();
        files.retain(|file| {
            !self.stamps.get(file).is_some_and(|old| Stamp::of(file).is_ok_and(|new| new == *old))
        });
        if files.is_empty() {
            return Err(format!(
                "the report {} is stale: this run did not write it",
                first.display()
            ));
        }
        Ok(files)
    }
}

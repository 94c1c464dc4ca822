//! What a phase will do. A plan is valid, has its defaults filled in, and never changes.

mod values;

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use ci_guards_diagnose::Reason;
use ci_guards_process::supervise;

use crate::glob::Glob;
use crate::invocation::Invocation;
use crate::item::ItemPattern;
use crate::patterns::Patterns;
use crate::quarantine::Quarantine;
use crate::service::spec::Wanted;
use crate::skips::SkipRules;
use crate::split::Shard;
pub(crate) use values::{Gpus, GpusFor, Jobs, Limit, Ranks};

pub(crate) struct Phase {
    pub(crate) name: String,
    pub(crate) folder: PathBuf,
    pub(crate) empty_ok: bool,
    pub(crate) quota: Quota,
    pub(crate) skips: SkipRules,
    pub(crate) plan: Plan,
}

impl Phase {
    /// Test by test, a required line may come from any one test.
    pub(crate) fn needs_all_output(&self) -> bool {
        matches!(&self.plan, Plan::Each(run, each)
            if each.listing.is_none() && !run.evidence.patterns.required.is_empty())
    }
}

pub(crate) enum Plan {
    /// Judge the records of shards.
    Merge { records: Vec<Glob>, run_id: Option<String>, timings: Option<PathBuf> },
    /// Judge the reports that another step wrote.
    Reports { junit: Vec<Glob>, ranks: Option<u32>, quarantine: Arc<Quarantine> },
    /// Run the command once.
    One(Run),
    /// Run the command for each item, or test by test.
    Each(Run, Box<Each>),
}

/// How many tests of a phase must pass, and how many may be skipped.
#[derive(Debug, Clone, Copy, Default)]
pub(crate) struct Quota {
    pub(crate) min_passed: Option<u64>,
    pub(crate) max_skipped: Option<u64>,
    /// The phase is a shard, and only the merge can tell that enough tests ran.
    pub(crate) is_left_to_merge: bool,
}

#[derive(Clone)]
pub(crate) struct Run {
    pub(crate) invocation: Invocation,
    pub(crate) limits: Limits,
    pub(crate) retry: Retry,
    pub(crate) evidence: Evidence,
    pub(crate) gpus: Option<Gpus>,
    pub(crate) lease: Option<Lease>,
    pub(crate) services: Wanted,
    /// The commands run on the nodes of a Slurm allocation.
    pub(crate) is_on_all_nodes: bool,
}

#[derive(Clone)]
pub(crate) struct Limits {
    pub(crate) process: supervise::Limits,
    /// `--deadline`
    pub(crate) phase: Option<Duration>,
    pub(crate) heartbeat: Duration,
    pub(crate) on_timeout: Option<String>,
}

#[derive(Clone)]
pub(crate) struct Retry {
    pub(crate) most: usize,
    pub(crate) reasons: Vec<Reason>,
    pub(crate) first_pause: Duration,
}

/// What to look for in a process's output.
#[derive(Clone, Default)]
pub(crate) struct Evidence {
    pub(crate) no_tests: bool,
    pub(crate) no_plugin: bool,
    pub(crate) ranks: Option<u32>,
    pub(crate) patterns: Patterns,
    pub(crate) quarantine: Arc<Quarantine>,
}

#[derive(Clone)]
pub(crate) struct Lease {
    pub(crate) path: PathBuf,
    pub(crate) timeout: Duration,
    pub(crate) is_kept: bool,
}

pub(crate) struct Each {
    /// `None` where the items are the tests that the command's own pytest collects.
    pub(crate) listing: Option<Listing>,
    pub(crate) shard: Option<Shard>,
    pub(crate) timings: Option<PathBuf>,
    pub(crate) record: Option<Record>,
    pub(crate) schedule: Schedule,
}

pub(crate) enum Listing {
    Files(Vec<Glob>),
    /// The lines that this script prints.
    Lines(String),
    /// The tests that pytest collects with these arguments.
    Tests(String),
}

pub(crate) struct Record {
    pub(crate) path: PathBuf,
    /// The phase's key in the settings file, if it has one.
    pub(crate) phase: Option<String>,
    pub(crate) run_id: Option<String>,
    pub(crate) resumes: bool,
    /// Under `--list`.
    pub(crate) is_read_only: bool,
    /// The command, with each setting that decides what an item does or whether it passes.
    pub(crate) command: String,
    /// The words of the command that may name a script.
    pub(crate) scripts: Vec<PathBuf>,
    /// The other files that the guard writes.
    pub(crate) outputs: Vec<PathBuf>,
}

/// How the items share the host.
pub(crate) struct Schedule {
    /// `None` runs them in the guard itself, with live output.
    pub(crate) jobs: Option<Jobs>,
    /// How many GPUs each process gets for itself or shares.
    pub(crate) gpus_each: Option<usize>,
    pub(crate) jobs_per_gpu: usize,
    pub(crate) gpus_for: Vec<GpusFor>,
    /// `--ranks gpus`
    pub(crate) ranks_follow_gpus: bool,
    pub(crate) solo: Vec<ItemPattern>,
    pub(crate) may_skip: Vec<ItemPattern>,
    /// Each item is one test, which may skip as it would among others.
    pub(crate) items_are_tests: bool,
    pub(crate) fails_fast: bool,
    pub(crate) test_timeout: Option<Duration>,
    /// Show what would run, and run nothing.
    pub(crate) lists: bool,
    pub(crate) preload: Vec<String>,
}

impl Retry {
    /// The pause grows with each try, so that a transient fault has time to end.
    pub(crate) fn pause_after(&self, tries: usize) -> Duration {
        const LONGEST: Duration = Duration::from_secs(10);
        let grow = |pause: Duration, _| pause.saturating_mul(4).min(LONGEST).max(pause);
        if tries == 0 { Duration::ZERO } else { (1..tries).fold(self.first_pause, grow) }
    }
}

impl Plan {
    /// `None` for a plan that starts no process.
    pub(crate) fn run(&self) -> Option<&Run> {
        match self {
            Self::One(run) | Self::Each(run, _) => Some(run),
            Self::Merge { .. } | Self::Reports { .. } => None,
        }
    }
}

//! The command line, and the phases that it selects.

use std::collections::HashSet;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use ci_guards_config::{FILE_NAME, SettingsFile};
use ci_guards_core::text::suggestion;
use ci_guards_step::{Contract, EmptyIs, Spec};
use clap::{CommandFactory, Parser};
use indexmap::IndexMap;
use serde::Deserialize;

use crate::settings::Settings;

/// Run a test command, and pass only with proof that tests ran
#[derive(Debug, Parser)]
#[command(name = "run-phase", version, long_about = None)]
pub struct Args {
    /// The phase's name in the log and the summary
    #[arg(long, value_name = "NAME", conflicts_with_all = ["phase", "all"])]
    name: Option<String>,

    /// Run this phase of .ci-guards.yml. Other flags override its settings
    #[arg(long, value_name = "NAME", conflicts_with = "all")]
    phase: Option<String>,

    /// Run every phase of .ci-guards.yml, in order
    #[arg(long, conflicts_with = "command")]
    all: bool,

    /// The settings file, if it is not the nearest .ci-guards.yml
    #[arg(long, value_name = "FILE")]
    config: Option<PathBuf>,

    #[command(flatten)]
    settings: Settings,
}

/// run-phase's keys in the settings file.
#[derive(Deserialize, schemars::JsonSchema)]
struct File {
    /// The test phases, in the order that `run-phase --all` runs them
    #[serde(default)]
    phases: IndexMap<String, Settings>,
}

#[derive(Clone)]
pub(crate) struct Phase {
    pub(crate) name: String,
    pub(crate) folder: PathBuf,
    pub(crate) settings: Settings,
    /// Whether its name is a key of the settings file, and not only a label.
    pub(crate) is_from_file: bool,
    /// When `--deadline` runs out, once the phase has started.
    pub(crate) deadline: Option<Instant>,
    /// Whether other items run in the same cgroup at the same time.
    pub(crate) has_neighbours: bool,
}

/// The guard's interface, from which its action, task and reference are generated.
pub fn spec() -> Spec {
    let meanings = [
        "tests ran and passed",
        "no test ran",
        "the command exited 0 without test results, or the test listing or GPU query failed",
        "the run failed, was killed or timed out",
    ];
    Spec::new(Args::command(), "Run a test phase", "a3f1c7d9-52be-4e06-8d7a-1c94b6e2f580")
        .judges_tests()
        .contract(Contract::new(EmptyIs::Red, meanings))
        .narrowing(&[
            "phase",
            "each",
            "each_from",
            "each_test",
            "gpus_each",
            "shard",
            "record",
            "merge",
            "junit",
            "min_passed",
            "max_skipped",
            "ranks",
            "retry_unless",
            "gpus",
            "lease",
        ])
        .scripts(&["each_from", "pattern", "retry_if", "retry_unless"])
        .settings(|| schemars::schema_for!(File).into())
        .output("passed", "How many tests passed, or `unknown` without evidence")
        .output("failed", "How many tests failed, or `unknown`")
        .output("skipped", "How many tests were skipped, or `unknown`")
        .output("flaky", "How many tests passed only on a retry, or `unknown`")
        .output("exit-code", "The command's own exit code, or `unknown` if it had none")
        .output("cause", "The family of the failure, such as `driver-mismatch`, or empty")
        .output("attempts", "1, plus the number of retries; 0 if nothing was started")
        .example("Pass only if tests ran", "run-phase -- pytest tests")
        .example(
            "One process for each file, taking turns on the GPU",
            "run-phase --each 'tests/test_*.py' --gpus 1 --lease /tmp/gpu.lock -- pytest {}",
        )
        .example(
            "Fill every GPU",
            "run-phase --each 'tests/test_*.py' --jobs auto --gpus-each 1 -- pytest {}",
        )
        .example(
            "Run a quarter of the files",
            "run-phase --each 'tests/test_*.py' --shard 1/4 --record records/1.json -- pytest {}",
        )
        .example(
            "Prove that the shards together ran everything",
            "run-phase --merge 'records/*.json'",
        )
        .example("Run a phase of .ci-guards.yml", "run-phase --phase cuda")
}

impl Args {
    /// Every selected phase, checked before the first one starts.
    pub(crate) fn phases(self) -> Result<Vec<Phase>, String> {
        let here = std::env::current_dir()
            .map_err(|error| format!("could not read the working folder: {error}"))?;
        if self.phase.is_none() && !self.all {
            if self.config.is_some() {
                return Err("--config needs --phase or --all".to_owned());
            }
            let name = self.name.unwrap_or_else(|| {
                if self.settings.no_tests { "command" } else { "tests" }.to_owned()
            });
            return Ok(vec![Phase::new(name, &here, self.settings)?]);
        }
        let file = SettingsFile::named_or_nearest(self.config.as_deref())?
            .ok_or_else(|| format!("there is no {FILE_NAME} in {} or above it", here.display()))?;
        let (File { mut phases }, path) = (file.read()?, file.path().display());
        if phases.is_empty() {
            return Err(format!("{path} has no `phases`"));
        }
        if let Some(wanted) = &self.phase {
            if !phases.contains_key(wanted) {
                return Err(format!(
                    "{path} has no phase `{wanted}`; {}",
                    suggestion(wanted, phases.keys().map(String::as_str))
                ));
            }
            phases.retain(|name, _| name == wanted);
        }
        let phase = |(name, settings): (String, Settings)| {
            let phase =
                Phase::new(name.clone(), file.folder(), self.settings.clone().over(settings));
            let phase = phase.map_err(|problem| format!("{path}, phase `{name}`: {problem}"))?;
            Ok(Phase { is_from_file: true, ..phase })
        };
        let phases = phases.into_iter().map(phase).collect::<Result<Vec<_>, String>>()?;
        let mut records = HashSet::new();
        let mut paths = phases
            .iter()
            .filter_map(|phase| Some(phase.folder.join(phase.settings.record.as_ref()?)));
        match paths.find(|path| !records.insert(path.clone())) {
            Some(path) => Err(format!("two phases would write the record {}", path.display())),
            None => Ok(phases),
        }
    }
}

impl Phase {
    fn new(name: String, base: &Path, settings: Settings) -> Result<Self, String> {
        settings.check()?;
        let folder = settings
            .working_directory
            .as_ref()
            .map_or_else(|| base.to_owned(), |folder| base.join(folder));
        Ok(Self {
            name,
            folder,
            settings,
            is_from_file: false,
            deadline: None,
            has_neighbours: false,
        })
    }

    /// The time until `--deadline`.
    pub(crate) fn time_left(&self) -> Option<Duration> {
        self.deadline.map(|deadline| deadline.saturating_duration_since(Instant::now()))
    }

    pub(crate) fn within_deadline(&self, limit: Duration) -> Duration {
        self.time_left().map_or(limit, |left| left.min(limit))
    }
}

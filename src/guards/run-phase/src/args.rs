//! The command line, and the phases that it selects.

use std::path::PathBuf;

use ci_guards_config::{FILE_NAME, SettingsFile};
use ci_guards_core::Halt;
use ci_guards_core::text::suggestion;
use ci_guards_step::{Contract, EmptyIs, Spec};
use clap::{CommandFactory, Parser};
use indexmap::IndexMap;
use serde::Deserialize;

use crate::paths::{LOG, Roles};
use crate::plan::{Phase, Plan};
use crate::quarantine;
use crate::settings::Settings;
use crate::settings::planning::{self, Name};

/// Run a test command, and pass only with proof that tests ran
#[derive(Debug, Parser)]
#[command(name = "run-phase", version, long_about = None)]
pub struct Args {
    #[command(flatten)]
    settings: Settings,

    /// The phase's name in the log and the summary
    #[arg(long, value_name = "NAME", conflicts_with_all = ["phase", "all"], help_heading = "Phases")]
    name: Option<String>,

    /// Run this phase of .ci-guards.yml. Other flags override its settings
    #[arg(long, value_name = "NAME", conflicts_with = "all", help_heading = "Phases")]
    phase: Option<String>,

    /// Run every phase of .ci-guards.yml, in order
    #[arg(long, conflicts_with = "command", help_heading = "Phases")]
    all: bool,

    /// The settings file, if it is not the nearest .ci-guards.yml
    #[arg(long, value_name = "FILE", help_heading = "Phases")]
    config: Option<PathBuf>,
}

/// run-phase's keys in the settings file.
#[derive(Deserialize, schemars::JsonSchema)]
struct File {
    /// The test phases, in the order that `run-phase --all` runs them
    #[serde(default)]
    phases: IndexMap<String, Settings>,
    /// Tests whose failures fail no run of run-phase until a date
    #[serde(default)]
    quarantine: Vec<quarantine::Entry>,
}

/// What a run without `--phase` takes from the settings file.
#[derive(Deserialize)]
struct ForEveryRun {
    #[serde(default)]
    quarantine: Vec<quarantine::Entry>,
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
            "gpus_for",
            "shard",
            "record",
            "merge",
            "run_id",
            "forbid_skip",
            "require_log",
            "forbid_log",
            "junit",
            "min_passed",
            "max_skipped",
            "ranks",
            "retry_unless",
            "gpus",
            "lease",
        ])
        .scripts(&[
            "serve", "ready", "each_from",
            "on_timeout",
            "pattern",
            "retry_if",
            "retry_unless",
            "forbid_skip",
            "allow_skip_reason",
            "require_log",
            "forbid_log",
        ])
        .settings(|| schemars::schema_for!(File).into())
        .output("passed", "How many tests passed, or `unknown` without evidence")
        .output("failed", "How many tests failed, or `unknown`")
        .output("skipped", "How many tests were skipped, or `unknown`")
        .output("flaky", "How many tests passed only on a retry, or `unknown`")
        .output("xfailed", "How many of the skipped tests ran and failed as expected, or `unknown`")
        .output("exit-code", "The command's own exit code, or `unknown` if it had none")
        .output("cause", "The family of the failure, such as `driver-mismatch`, or empty")
        .output("attempts", "1, plus the number of retries; 0 if nothing was started")
        .example("Pass only if tests ran", "run-phase -- pytest tests")
        .example("Fill every GPU", "run-phase --jobs auto --gpus-each 1 -- pytest tests")
        .example(
            "Run a quarter of the tests",
            "run-phase --jobs auto --gpus-each 1 --shard 1/4 --record records/1.json -- pytest tests",
        )
        .example(
            "Prove that the shards together ran everything",
            "run-phase --merge 'records/*.json'",
        )
        .example(
            "One process for each file, taking turns on the GPU",
            "run-phase --each 'tests/test_*.py' --gpus 1 --lease /tmp/gpu.lock -- pytest {}",
        )
        .example(
            "Test a server",
            "run-phase --serve 'vllm serve model --port {service.port}' --ready 'http://127.0.0.1:{service.port}/health' -- pytest",
        )
        .example("Run a phase of .ci-guards.yml", "run-phase --phase cuda")
}

impl Args {
    /// Every selected phase and the files that they name, checked before the first one starts.
    pub(crate) fn phases(self) -> Result<(Vec<Phase>, Roles), Halt> {
        let mut roles = Roles::default();
        let phases = self.select(&mut roles).map_err(Halt::Usage)?;
        phases.iter().try_for_each(|phase| give_roles(phase, &mut roles)).map_err(Halt::Usage)?;
        Ok((phases, roles))
    }

    fn select(self, roles: &mut Roles) -> Result<Vec<Phase>, String> {
        let here = std::env::current_dir()
            .map_err(|error| format!("could not read the working folder: {error}"))?;
        if self.phase.is_none() && !self.all {
            if self.config.is_some() {
                return Err("--config needs --phase or --all".to_owned());
            }
            // Such a run needs no settings file, and without its quarantine it is only stricter.
            let quarantine = match SettingsFile::nearest_to(&here) {
                Ok(Some(file)) => file.read::<ForEveryRun>()?.quarantine,
                Ok(None) | Err(_) => Vec::new(),
            };
            let settings = self.settings.with_quarantine(quarantine);
            return Ok(vec![planning::phase(Name::Label(self.name), &here, settings)?]);
        }
        let file = SettingsFile::named_or_nearest(self.config.as_deref())?
            .ok_or_else(|| format!("there is no {FILE_NAME} in {} or above it", here.display()))?;
        let (File { mut phases, quarantine }, path) = (file.read()?, file.path().display());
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
        roles.give("the settings file", file.path());
        let phase = |(name, settings): (String, Settings)| {
            let settings = self.settings.clone().with_quarantine(quarantine.clone()).over(settings);
            planning::phase(Name::Key(name.clone()), file.folder(), settings)
                .map_err(|problem| format!("{path}, phase `{name}`: {problem}"))
        };
        phases.into_iter().map(phase).collect()
    }
}

/// Phases may share a lease, timings or a log, but not a record.
fn give_roles(phase: &Phase, roles: &mut Roles) -> Result<(), String> {
    const RECORD: &str = "--record";
    let (timings, record) = match &phase.plan {
        Plan::Merge { timings, .. } => (timings.as_ref(), None),
        Plan::Each(_, each) => (each.timings.as_ref(), each.record.as_ref().map(|it| &it.path)),
        Plan::Reports { .. } | Plan::One(_) => (None, None),
    };
    let run = phase.plan.run();
    let lease = run.and_then(|run| run.lease.as_ref()).map(|lease| &lease.path);
    let log = run.and_then(|run| run.invocation.log.as_ref());
    for (role, path) in [("--lease", lease), ("--timings", timings), (RECORD, record), (LOG, log)] {
        let Some(path) = path.map(|path| phase.folder.join(path)) else { continue };
        roles.check(role, &path)?;
        if roles.give(role, &path) && role == RECORD {
            return Err(format!("two phases would write the record {}", path.display()));
        }
    }
    Ok(())
}

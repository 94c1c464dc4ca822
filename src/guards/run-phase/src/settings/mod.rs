//! A phase's settings. One struct is both the flags and a phase in `.ci-guards.yml`.

mod splitting;
mod values;

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::num::NonZeroUsize;
use std::path::PathBuf;
use std::time::Duration;

use ci_guards_config::{OneOrMany, TextOrNumber, one_or_many, parsed};
use ci_guards_core::duration;
use ci_guards_diagnose::Reason;
use serde::{Deserialize, Deserializer};

use crate::glob::Glob;
use crate::item::ItemPattern;
use crate::split::Shard;
pub(crate) use values::{Gpus, Jobs, Limit, LogRegex, Pattern};

const HEARTBEAT: Duration = Duration::from_secs(25);

#[derive(Debug, Clone, Default, clap::Args, Deserialize, schemars::JsonSchema)]
#[serde(default, deny_unknown_fields, rename_all = "kebab-case")]
#[schemars(rename = "Phase", transform = describe_run)]
pub(crate) struct Settings {
    /// Take the test counts from these JUnit files. A failure in the log still fails the run
    #[arg(long, value_name = "GLOB", help_heading = "Evidence")]
    #[serde(deserialize_with = "one_or_many")]
    #[schemars(with = "OneOrMany<String>")]
    pub(crate) junit: Vec<Glob>,

    /// Fail if fewer tests pass
    #[arg(long, value_name = "N", help_heading = "Evidence")]
    #[serde(deserialize_with = "parsed")]
    pub(crate) min_passed: Option<u64>,

    /// Fail if more tests are skipped
    #[arg(long, value_name = "N", help_heading = "Evidence")]
    #[serde(deserialize_with = "parsed")]
    pub(crate) max_skipped: Option<u64>,

    /// The tests run on N ranks: require N results, and count each test once. With 1, a nested run counts as a test's subprocess
    #[arg(long, value_name = "N", help_heading = "Evidence")]
    #[serde(deserialize_with = "parsed")]
    pub(crate) ranks: Option<u32>,

    /// Run nothing, and judge the JUnit files that another step wrote
    #[arg(long, help_heading = "Evidence")]
    pub(crate) report_only: bool,

    /// Require no test results, for a command that runs no tests, such as a build
    #[arg(long, help_heading = "Evidence")]
    pub(crate) no_tests: bool,

    /// Give a failure this reason if the log matches: infrastructure, gpu-oom or collection-error
    #[arg(long, value_name = "REASON=REGEX", help_heading = "Evidence")]
    #[serde(deserialize_with = "one_or_many")]
    #[schemars(with = "OneOrMany<String>")]
    pub(crate) pattern: Vec<Pattern>,

    /// Run one process for each matching file, put in place of {}
    #[arg(long, value_name = "GLOB", help_heading = "Running")]
    #[serde(deserialize_with = "one_or_many")]
    #[schemars(with = "OneOrMany<String>")]
    pub(crate) each: Vec<Glob>,

    /// Run one process for each line that this script prints, put in place of {}
    #[arg(long, value_name = "SCRIPT", help_heading = "Running")]
    pub(crate) each_from: Option<String>,

    /// Run one process for each test that pytest collects with these arguments, put in place of {}
    #[arg(long, value_name = "ARGS", allow_hyphen_values = true, help_heading = "Running")]
    pub(crate) each_test: Option<String>,

    /// Stop a process that runs for longer than this
    #[arg(long, value_name = "DURATION", help_heading = "Running")]
    #[serde(deserialize_with = "parsed")]
    #[schemars(with = "TextOrNumber")]
    pub(crate) timeout: Option<Limit>,

    /// Stop a process that prints nothing for this long
    #[arg(long, value_name = "DURATION", help_heading = "Running")]
    #[serde(deserialize_with = "parsed")]
    #[schemars(with = "TextOrNumber")]
    pub(crate) idle_timeout: Option<Limit>,

    /// After this long, start no more items and stop the running ones
    #[arg(long, value_name = "DURATION", help_heading = "Running")]
    #[serde(deserialize_with = "parsed")]
    #[schemars(with = "TextOrNumber")]
    pub(crate) deadline: Option<Limit>,

    /// After a timeout, wait this long before SIGKILL. The default is 4s
    #[arg(long, value_name = "DURATION", help_heading = "Running")]
    #[serde(deserialize_with = "parsed")]
    #[schemars(with = "TextOrNumber")]
    pub(crate) kill_after: Option<Limit>,

    /// Run a failed process again, up to this many times
    #[arg(long, value_name = "N", help_heading = "Running")]
    #[serde(deserialize_with = "parsed")]
    pub(crate) retries: Option<u8>,

    /// Retry failures with these reasons, such as infrastructure,hang
    #[arg(long, value_name = "REASON", value_delimiter = ',', help_heading = "Running")]
    #[serde(deserialize_with = "one_or_many")]
    #[schemars(with = "OneOrMany<String>")]
    pub(crate) retry_on: Vec<Reason>,

    /// Also retry a failure whose log matches this pattern
    #[arg(long, value_name = "REGEX", help_heading = "Running")]
    #[serde(deserialize_with = "one_or_many")]
    #[schemars(with = "OneOrMany<String>")]
    pub(crate) retry_if: Vec<LogRegex>,

    /// Never retry a failure whose log matches this pattern
    #[arg(long, value_name = "REGEX", help_heading = "Running")]
    #[serde(deserialize_with = "one_or_many")]
    #[schemars(with = "OneOrMany<String>")]
    pub(crate) retry_unless: Vec<LogRegex>,

    /// Wait this long before the first retry. The default is 250ms
    #[arg(long, value_name = "DURATION", value_parser = duration::parse, help_heading = "Running")]
    #[serde(deserialize_with = "any_duration")]
    #[schemars(with = "TextOrNumber")]
    pub(crate) retry_delay: Option<Duration>,

    /// Also write the command's output to this file
    #[arg(long, value_name = "FILE", help_heading = "Running")]
    pub(crate) log: Option<PathBuf>,

    /// Print the memory in use after this long without output. The default is 25s
    #[arg(long, value_name = "DURATION", help_heading = "Running")]
    #[serde(deserialize_with = "parsed")]
    #[schemars(with = "TextOrNumber")]
    pub(crate) heartbeat: Option<Limit>,

    /// Work in this folder. Relative paths start there
    #[arg(long, value_name = "DIR", help_heading = "Running")]
    pub(crate) working_directory: Option<PathBuf>,

    /// Hide all GPUs (none), or fail before the start if fewer than N are usable
    #[arg(long, value_name = "none|N", help_heading = "GPUs")]
    #[serde(deserialize_with = "parsed")]
    #[schemars(with = "TextOrNumber")]
    pub(crate) gpus: Option<Gpus>,

    /// Hold a host-wide lock on this file while the phase runs
    #[arg(long, value_name = "FILE", help_heading = "GPUs")]
    pub(crate) lease: Option<PathBuf>,

    /// Give up waiting for the lease after this long. The default is 1h
    #[arg(long, value_name = "DURATION", value_parser = duration::parse, help_heading = "GPUs")]
    #[serde(deserialize_with = "any_duration")]
    #[schemars(with = "TextOrNumber")]
    pub(crate) lease_timeout: Option<Duration>,

    /// Keep the lease until the CI job ends
    #[arg(long, help_heading = "GPUs")]
    pub(crate) keep_lease: bool,

    /// Run this many items at once. `auto` is as many as the GPUs allow, or else the number of cores
    #[arg(long, value_name = "N|auto", help_heading = "Side by side")]
    #[serde(deserialize_with = "parsed")]
    #[schemars(with = "TextOrNumber")]
    pub(crate) jobs: Option<Jobs>,

    /// Give each process this many GPUs of its own
    #[arg(long, value_name = "K", help_heading = "Side by side")]
    #[serde(deserialize_with = "parsed")]
    pub(crate) gpus_each: Option<NonZeroUsize>,

    /// Let this many processes share a GPU
    #[arg(long, value_name = "M", help_heading = "Side by side")]
    #[serde(deserialize_with = "parsed")]
    pub(crate) jobs_per_gpu: Option<NonZeroUsize>,

    /// Run matching items last and alone, with all GPUs
    #[arg(long, value_name = "GLOB", help_heading = "Side by side")]
    #[serde(deserialize_with = "one_or_many")]
    #[schemars(with = "OneOrMany<String>")]
    pub(crate) solo: Vec<ItemPattern>,

    /// Let matching items skip all their tests
    #[arg(long, value_name = "GLOB", help_heading = "Side by side")]
    #[serde(deserialize_with = "one_or_many")]
    #[schemars(with = "OneOrMany<String>")]
    pub(crate) may_skip: Vec<ItemPattern>,

    /// Start no more items after one has failed
    #[arg(long, help_heading = "Side by side")]
    pub(crate) fail_fast: bool,

    /// Import these Python modules once for each slot, and fork each pytest from there
    #[arg(long, value_name = "MODULE", value_delimiter = ',', help_heading = "Side by side")]
    #[serde(deserialize_with = "one_or_many")]
    #[schemars(with = "OneOrMany<String>")]
    pub(crate) preload: Vec<String>,

    /// Use the durations in this file to start the longest items first and balance the shards. A full run or a merge updates it
    #[arg(long, value_name = "FILE", help_heading = "Shards")]
    pub(crate) timings: Option<PathBuf>,

    /// Run only part I of N, counted from 1
    #[arg(long, value_name = "I/N", help_heading = "Shards")]
    #[serde(deserialize_with = "parsed")]
    #[schemars(with = "String")]
    pub(crate) shard: Option<Shard>,

    /// Write this shard's items and their results to this file, for --merge
    #[arg(long, value_name = "FILE", help_heading = "Shards")]
    pub(crate) record: Option<PathBuf>,

    /// Run nothing, and pass only if these records show that every item passed once
    #[arg(long, value_name = "GLOB", help_heading = "Shards")]
    #[serde(deserialize_with = "one_or_many")]
    #[schemars(with = "OneOrMany<String>")]
    pub(crate) merge: Vec<Glob>,

    /// The command to run
    #[arg(last = true, value_name = "COMMAND")]
    #[serde(alias = "run", deserialize_with = "script_or_words")]
    #[schemars(
        with = "OneOrMany<String>",
        description = "A script for bash, or a list of a program and its arguments"
    )]
    pub(crate) command: Vec<OsString>,

    /// Variables to set for the command
    #[arg(skip)]
    #[schemars(with = "BTreeMap<String, serde_json::Value>")]
    pub(crate) env: BTreeMap<String, String>,

    /// Pass even if no test ran
    #[arg(skip)]
    pub(crate) empty_ok: bool,
}

impl Settings {
    /// These settings, with those of `phase` for whatever they leave out.
    pub(crate) fn over(self, phase: Self) -> Self {
        fn either<T>(first: Vec<T>, second: Vec<T>) -> Vec<T> {
            if first.is_empty() { second } else { first }
        }
        // `--phase NAME --merge GLOB` takes the phase's limits and timings, and runs nothing.
        let phase = if self.merge.is_empty() {
            phase
        } else {
            let Self { min_passed, max_skipped, working_directory, timings, empty_ok, .. } = phase;
            Self {
                min_passed,
                max_skipped,
                working_directory,
                timings,
                empty_ok,
                ..Self::default()
            }
        };
        Self {
            junit: either(self.junit, phase.junit),
            min_passed: self.min_passed.or(phase.min_passed),
            max_skipped: self.max_skipped.or(phase.max_skipped),
            ranks: self.ranks.or(phase.ranks),
            report_only: self.report_only || phase.report_only,
            no_tests: self.no_tests || phase.no_tests,
            pattern: [self.pattern, phase.pattern].concat(),
            each: either(self.each, phase.each),
            each_from: self.each_from.or(phase.each_from),
            each_test: self.each_test.or(phase.each_test),
            deadline: self.deadline.or(phase.deadline),
            kill_after: self.kill_after.or(phase.kill_after),
            timeout: self.timeout.or(phase.timeout),
            idle_timeout: self.idle_timeout.or(phase.idle_timeout),
            retries: self.retries.or(phase.retries),
            retry_on: either(self.retry_on, phase.retry_on),
            retry_if: either(self.retry_if, phase.retry_if),
            retry_unless: either(self.retry_unless, phase.retry_unless),
            retry_delay: self.retry_delay.or(phase.retry_delay),
            log: self.log.or(phase.log),
            heartbeat: self.heartbeat.or(phase.heartbeat),
            working_directory: self.working_directory.or(phase.working_directory),
            gpus: self.gpus.or(phase.gpus),
            lease: self.lease.or(phase.lease),
            lease_timeout: self.lease_timeout.or(phase.lease_timeout),
            keep_lease: self.keep_lease || phase.keep_lease,
            jobs: self.jobs.or(phase.jobs),
            gpus_each: self.gpus_each.or(phase.gpus_each),
            jobs_per_gpu: self.jobs_per_gpu.or(phase.jobs_per_gpu),
            timings: self.timings.or(phase.timings),
            shard: self.shard.or(phase.shard),
            record: self.record.or(phase.record),
            solo: either(self.solo, phase.solo),
            may_skip: either(self.may_skip, phase.may_skip),
            merge: either(self.merge, phase.merge),
            fail_fast: self.fail_fast || phase.fail_fast,
            preload: either(self.preload, phase.preload),
            command: either(self.command, phase.command),
            env: phase.env,
            empty_ok: phase.empty_ok,
        }
    }

    /// The value that a variable has for the command.
    pub(crate) fn variable(&self, name: &str) -> Option<OsString> {
        self.env.get(name).map(Into::into).or_else(|| std::env::var_os(name))
    }

    pub(crate) fn heartbeat(&self) -> Duration {
        self.heartbeat.map_or(HEARTBEAT, |limit| limit.0)
    }

    /// Refuses settings that contradict each other, or that would have no effect.
    pub(crate) fn check(&self) -> Result<(), &'static str> {
        let (has_junit, has_command) = (!self.junit.is_empty(), !self.command.is_empty());
        let has_limits = self.min_passed.is_some() || self.max_skipped.is_some();
        let retries = self.retries.unwrap_or(0) > 0;
        let is_name = |name: &String| !name.is_empty() && !name.contains(['=', '\0']);
        let rules = [
            (self.report_only && !has_junit, "--report-only needs --junit"),
            (
                self.report_only && (has_command || self.is_split() || retries),
                "--report-only runs nothing: leave out the command, --each and --retries",
            ),
            (
                !self.report_only && !has_command && self.merge.is_empty(),
                "there is no command: put it after `--`, or give --phase",
            ),
            (
                self.no_tests && (has_junit || has_limits),
                "--no-tests reads no evidence: leave out --junit, --min-passed and --max-skipped",
            ),
            (
                retries && self.retry_on.is_empty() && self.retry_if.is_empty(),
                "--retries needs --retry-on, with the reasons to retry, or --retry-if",
            ),
            (self.retries.is_none() && !self.retry_on.is_empty(), "--retry-on needs --retries"),
            (
                self.retries.is_none()
                    && (self.retry_if.len() + self.retry_unless.len() > 0
                        || self.retry_delay.is_some()),
                "--retry-if, --retry-unless and --retry-delay need --retries",
            ),
            (self.ranks == Some(0), "--ranks takes a number above 0"),
            (
                self.no_tests && self.ranks.is_some(),
                "--no-tests reads no evidence: leave out --ranks",
            ),
            (
                self.retry_on.iter().any(|r| matches!(r, Reason::Cancelled | Reason::TooFewTests)),
                "cancelled and too-few-tests cannot be retried",
            ),
            (
                self.lease.is_none() && (self.keep_lease || self.lease_timeout.is_some()),
                "--keep-lease and --lease-timeout need --lease",
            ),
            (!self.env.keys().all(is_name), "a variable's name in `env` is empty or contains `=`"),
        ];
        rules
            .into_iter()
            .chain(self.splitting_rules())
            .find(|(broken, _)| *broken)
            .map_or(Ok(()), |(_, message)| Err(message))
    }
}

/// `run`, the action's name for it, is another name for `command`.
fn describe_run(schema: &mut schemars::Schema) {
    if let Some(properties) = schema.get_mut("properties") {
        properties["run"] = properties["command"].clone();
    }
}

fn any_duration<'de, D: Deserializer<'de>>(from: D) -> Result<Option<Duration>, D::Error> {
    duration::parse(&String::deserialize(from)?).map(Some).map_err(serde::de::Error::custom)
}

fn script_or_words<'de, D: Deserializer<'de>>(from: D) -> Result<Vec<OsString>, D::Error> {
    Ok(match OneOrMany::<OsString>::deserialize(from)? {
        OneOrMany::One(script) => {
            ci_guards_step::BASH.iter().map(Into::into).chain([script]).collect()
        }
        OneOrMany::Many(words) => words,
    })
}

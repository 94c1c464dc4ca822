//! A phase's settings. One struct is both the flags and a phase in `.ci-guards.yml`.

pub(crate) mod planning;
mod rules;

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
use crate::patterns::{LogRegex, Pattern, SkipRegex};
use crate::plan::{Gpus, GpusFor, Jobs, Limit, Ranks};
use crate::quarantine;
use crate::service::spec::{Ready, Service, Services};
use crate::split::Shard;

#[derive(Debug, Clone, Default, clap::Args, Deserialize, schemars::JsonSchema)]
#[serde(default, deny_unknown_fields, rename_all = "kebab-case")]
#[schemars(rename = "Phase", transform = describe_run)]
pub(crate) struct Settings {
    // The common flags have no heading, so `--help` shows them first.
    /// Run this many items or tests at once. `auto` is as many as the GPUs allow, or else the number of cores
    #[arg(long, value_name = "N|auto")]
    #[serde(deserialize_with = "parsed")]
    #[schemars(with = "TextOrNumber")]
    jobs: Option<Jobs>,

    /// Give each process this many GPUs of its own
    #[arg(long, value_name = "K")]
    #[serde(deserialize_with = "parsed")]
    gpus_each: Option<NonZeroUsize>,

    /// Run only part I of N, counted from 1. `auto` takes it from the parallel jobs of GitLab, Buildkite or Azure
    #[arg(long, value_name = "I/N")]
    #[serde(deserialize_with = "parsed")]
    #[schemars(with = "String")]
    shard: Option<Shard>,

    /// Write each result to this file as it comes, for --merge and --resume
    #[arg(long, value_name = "FILE")]
    record: Option<PathBuf>,

    /// Run nothing, and pass only if these records show that every item passed once
    #[arg(long, value_name = "GLOB")]
    #[serde(deserialize_with = "one_or_many")]
    #[schemars(with = "OneOrMany<String>")]
    merge: Vec<Glob>,

    /// Stop a process that runs for longer than this
    #[arg(long, value_name = "DURATION")]
    #[serde(deserialize_with = "parsed")]
    #[schemars(with = "TextOrNumber")]
    timeout: Option<Limit>,

    /// Take the test counts from these JUnit files. A failure in the log still fails the run
    #[arg(long, value_name = "GLOB")]
    #[serde(deserialize_with = "one_or_many")]
    #[schemars(with = "OneOrMany<String>")]
    junit: Vec<Glob>,

    /// Require no test results, for a command that runs no tests, such as a build
    #[arg(long)]
    no_tests: bool,

    /// Fail a test of pytest that runs for longer than this, and go on with the next one
    #[arg(long, value_name = "DURATION", help_heading = "Time-outs and retries")]
    #[serde(deserialize_with = "parsed")]
    #[schemars(with = "TextOrNumber")]
    test_timeout: Option<Limit>,

    /// Stop a process that prints nothing for this long
    #[arg(long, value_name = "DURATION", help_heading = "Time-outs and retries")]
    #[serde(deserialize_with = "parsed")]
    #[schemars(with = "TextOrNumber")]
    idle_timeout: Option<Limit>,

    /// After this long, start no more items and stop the running ones
    #[arg(long, value_name = "DURATION", help_heading = "Time-outs and retries")]
    #[serde(deserialize_with = "parsed")]
    #[schemars(with = "TextOrNumber")]
    deadline: Option<Limit>,

    /// After a timeout, wait this long before SIGKILL. The default is 4s
    #[arg(long, value_name = "DURATION", help_heading = "Time-outs and retries")]
    #[serde(deserialize_with = "parsed")]
    #[schemars(with = "TextOrNumber")]
    kill_after: Option<Limit>,

    /// Run this script before a timeout stops a process. $CI_GUARDS_PIDS lists the processes
    #[arg(long, value_name = "SCRIPT", help_heading = "Time-outs and retries")]
    on_timeout: Option<String>,

    /// Run a failed process or test again, up to this many times
    #[arg(long, value_name = "N", help_heading = "Time-outs and retries")]
    #[serde(deserialize_with = "parsed")]
    retries: Option<u8>,

    /// Retry failures with these reasons, such as infrastructure,hang
    #[arg(
        long,
        value_name = "REASON",
        value_delimiter = ',',
        help_heading = "Time-outs and retries"
    )]
    #[serde(deserialize_with = "one_or_many")]
    #[schemars(with = "OneOrMany<String>")]
    retry_on: Vec<Reason>,

    /// Also retry a failure whose log matches this pattern
    #[arg(long, value_name = "REGEX", help_heading = "Time-outs and retries")]
    #[serde(deserialize_with = "one_or_many")]
    #[schemars(with = "OneOrMany<String>")]
    retry_if: Vec<LogRegex>,

    /// Never retry a failure whose log matches this pattern
    #[arg(long, value_name = "REGEX", help_heading = "Time-outs and retries")]
    #[serde(deserialize_with = "one_or_many")]
    #[schemars(with = "OneOrMany<String>")]
    retry_unless: Vec<LogRegex>,

    /// Wait this long before the first retry. The default is 250ms
    #[arg(long, value_name = "DURATION", value_parser = duration::parse, help_heading = "Time-outs and retries")]
    #[serde(deserialize_with = "any_duration")]
    #[schemars(with = "TextOrNumber")]
    retry_delay: Option<Duration>,

    /// Let this many processes share a GPU
    #[arg(long, value_name = "M", help_heading = "Side by side")]
    #[serde(deserialize_with = "parsed")]
    jobs_per_gpu: Option<NonZeroUsize>,

    /// Give matching tests or items N GPUs of their own, as pytest's mark gpus(N) does
    #[arg(long, value_name = "GLOB=N", help_heading = "Side by side")]
    #[serde(deserialize_with = "one_or_many")]
    #[schemars(with = "OneOrMany<String>")]
    gpus_for: Vec<GpusFor>,

    /// Put slots on every node of the Slurm allocation. --jobs counts for each node
    #[arg(long, help_heading = "Side by side")]
    all_nodes: bool,

    /// Run matching items last and alone, with all GPUs
    #[arg(long, value_name = "GLOB", help_heading = "Side by side")]
    #[serde(deserialize_with = "one_or_many")]
    #[schemars(with = "OneOrMany<String>")]
    solo: Vec<ItemPattern>,

    /// Let matching items skip all their tests, and skip what needs more GPUs than there are
    #[arg(long, value_name = "GLOB", help_heading = "Side by side")]
    #[serde(deserialize_with = "one_or_many")]
    #[schemars(with = "OneOrMany<String>")]
    may_skip: Vec<ItemPattern>,

    /// Start no more items after one has failed
    #[arg(long, help_heading = "Side by side")]
    fail_fast: bool,

    /// Show which tests or items would run, and where. None is run
    #[arg(long, help_heading = "Side by side")]
    #[serde(skip)]
    list: bool,

    /// Use the durations in this file to start the longest items first and balance the shards. A full run or a merge updates it
    #[arg(long, value_name = "FILE", help_heading = "Shards")]
    timings: Option<PathBuf>,

    /// Run only what has not passed in the --record, unless the commit, the work tree or the command differs
    #[arg(long, help_heading = "Shards")]
    resume: bool,

    /// The id that the shards and the merge of one run share, if not the CI system's own
    #[arg(long, value_name = "ID", help_heading = "Shards")]
    run_id: Option<String>,

    /// Run one process for each matching file, put in place of {}
    #[arg(long, value_name = "GLOB", help_heading = "One process for each item")]
    #[serde(deserialize_with = "one_or_many")]
    #[schemars(with = "OneOrMany<String>")]
    each: Vec<Glob>,

    /// Run one process for each line that this script prints, put in place of {}
    #[arg(long, value_name = "SCRIPT", help_heading = "One process for each item")]
    each_from: Option<String>,

    /// Run one process for each test that pytest collects with these arguments, put in place of {}
    #[arg(
        long,
        value_name = "ARGS",
        allow_hyphen_values = true,
        help_heading = "One process for each item"
    )]
    each_test: Option<String>,

    /// Import these Python modules once for each slot, and fork each pytest from there
    #[arg(
        long,
        value_name = "MODULE",
        value_delimiter = ',',
        help_heading = "One process for each item"
    )]
    #[serde(deserialize_with = "one_or_many")]
    #[schemars(with = "OneOrMany<String>")]
    preload: Vec<String>,

    /// Hide all GPUs (none), or fail before the start if fewer than N are usable
    #[arg(long, value_name = "none|N", help_heading = "GPUs")]
    #[serde(deserialize_with = "parsed")]
    #[schemars(with = "TextOrNumber")]
    gpus: Option<Gpus>,

    /// Hold a host-wide lock on this file while the phase runs
    #[arg(long, value_name = "FILE", help_heading = "GPUs")]
    lease: Option<PathBuf>,

    /// Give up waiting for the lease after this long. The default is 1h
    #[arg(long, value_name = "DURATION", value_parser = duration::parse, help_heading = "GPUs")]
    #[serde(deserialize_with = "any_duration")]
    #[schemars(with = "TextOrNumber")]
    lease_timeout: Option<Duration>,

    /// Keep the lease until the CI job ends
    #[arg(long, help_heading = "GPUs")]
    keep_lease: bool,

    /// Run this script as a server beside the tests. {service.port} is a free port for it
    #[arg(long, value_name = "SCRIPT", help_heading = "Server")]
    serve: Option<String>,

    /// Start the tests once this holds: a URL that answers 2xx, tcp:PORT, log:REGEX or run:SCRIPT
    #[arg(long, value_name = "SIGN", help_heading = "Server")]
    #[serde(deserialize_with = "one_or_many")]
    #[schemars(with = "OneOrMany<String>")]
    ready: Vec<Ready>,

    /// Wait this long for a server to be ready. The default is 20m
    #[arg(long, value_name = "DURATION", help_heading = "Server")]
    #[serde(deserialize_with = "parsed")]
    #[schemars(with = "TextOrNumber")]
    ready_timeout: Option<Limit>,

    /// Fail if fewer tests pass
    #[arg(long, value_name = "N", help_heading = "Evidence")]
    #[serde(deserialize_with = "parsed")]
    min_passed: Option<u64>,

    /// Fail if more tests are skipped
    #[arg(long, value_name = "N", help_heading = "Evidence")]
    #[serde(deserialize_with = "parsed")]
    max_skipped: Option<u64>,

    /// Fail if a test is skipped for a reason that matches this pattern
    #[arg(long, value_name = "REGEX", help_heading = "Evidence")]
    #[serde(deserialize_with = "one_or_many")]
    #[schemars(with = "OneOrMany<String>")]
    forbid_skip: Vec<SkipRegex>,

    /// Let tests skip for a reason that matches, even if --forbid-skip does too or they find no GPU
    #[arg(long, value_name = "REGEX", help_heading = "Evidence")]
    #[serde(deserialize_with = "one_or_many")]
    #[schemars(with = "OneOrMany<String>")]
    allow_skip_reason: Vec<SkipRegex>,

    /// Fail a process unless a line of its output matches this pattern
    #[arg(long, value_name = "REGEX", help_heading = "Evidence")]
    #[serde(deserialize_with = "one_or_many")]
    #[schemars(with = "OneOrMany<String>")]
    require_log: Vec<LogRegex>,

    /// Fail a process if a line of its output matches this pattern
    #[arg(long, value_name = "REGEX", help_heading = "Evidence")]
    #[serde(deserialize_with = "one_or_many")]
    #[schemars(with = "OneOrMany<String>")]
    forbid_log: Vec<LogRegex>,

    /// The tests run on N ranks: require N results, and count each test once. With 1, a nested run counts as a test's subprocess. `gpus` is one for each GPU of the process
    #[arg(long, value_name = "N|gpus", help_heading = "Evidence")]
    #[serde(deserialize_with = "parsed")]
    #[schemars(with = "TextOrNumber")]
    ranks: Option<Ranks>,

    /// Run nothing, and judge the JUnit files that another step wrote
    #[arg(long, help_heading = "Evidence")]
    report_only: bool,

    /// Load no plugin into pytest, and read its results from the log
    #[arg(long, help_heading = "Evidence")]
    no_plugin: bool,

    /// Give a failure this reason if the log matches: infrastructure, gpu-oom or collection-error
    #[arg(long, value_name = "REASON=REGEX", help_heading = "Evidence")]
    #[serde(deserialize_with = "one_or_many")]
    #[schemars(with = "OneOrMany<String>")]
    pattern: Vec<Pattern>,

    /// Also write the command's output to this file
    #[arg(long, value_name = "FILE", help_heading = "Running")]
    log: Option<PathBuf>,

    /// Print the memory in use after this long without output. The default is 25s
    #[arg(long, value_name = "DURATION", help_heading = "Running")]
    #[serde(deserialize_with = "parsed")]
    #[schemars(with = "TextOrNumber")]
    heartbeat: Option<Limit>,

    /// Work in this folder. Relative paths start there
    #[arg(long, value_name = "DIR", help_heading = "Running")]
    working_directory: Option<PathBuf>,

    /// Several servers to run beside the tests, by name
    #[arg(skip)]
    #[schemars(with = "BTreeMap<String, Service>")]
    services: Services,

    /// The command to run
    #[arg(last = true, value_name = "COMMAND")]
    #[serde(alias = "run", deserialize_with = "script_or_words")]
    #[schemars(
        with = "OneOrMany<String>",
        description = "A script for bash, or a list of a program and its arguments"
    )]
    command: Vec<OsString>,

    /// Variables to set for the command
    #[arg(skip)]
    #[schemars(with = "BTreeMap<String, serde_json::Value>")]
    env: BTreeMap<String, String>,

    /// Tests whose failures do not fail this phase until a date
    #[arg(skip)]
    quarantine: Vec<quarantine::Entry>,

    /// Pass even if no test ran
    #[arg(skip)]
    empty_ok: bool,
}

impl Settings {
    /// With the entries that the settings file has for every run.
    pub(crate) fn with_quarantine(self, quarantine: Vec<quarantine::Entry>) -> Self {
        Self { quarantine, ..self }
    }

    fn has_items(&self) -> bool {
        !self.each.is_empty() || self.each_from.is_some() || self.each_test.is_some()
    }

    fn assigns_gpus(&self) -> bool {
        self.gpus_each.or(self.jobs_per_gpu).is_some() || !self.gpus_for.is_empty()
    }

    /// Whether the guard hands the tests to the command's pytest one by one.
    fn goes_test_by_test(&self) -> bool {
        let shares = self.jobs.is_some() || self.assigns_gpus() || self.shard.is_some();
        !self.has_items()
            && (shares
                || self.all_nodes
                || self.test_timeout.is_some()
                || self.record.is_some()
                || self.list)
    }

    /// These settings, with those of `phase` for whatever they leave out.
    pub(crate) fn over(self, mut phase: Self) -> Self {
        // `--phase NAME --merge GLOB` takes the phase's limits and timings, and runs nothing.
        if !self.merge.is_empty() {
            let mut kept = Self { empty_ok: phase.empty_ok, ..Self::default() };
            (kept.min_passed, kept.max_skipped) = (phase.min_passed, phase.max_skipped);
            (kept.working_directory, kept.timings) = (phase.working_directory, phase.timings);
            (kept.forbid_skip, kept.run_id) = (phase.forbid_skip, phase.run_id);
            kept.allow_skip_reason = phase.allow_skip_reason;
            phase = kept;
        }
        macro_rules! merged {
            (values: $($value:ident)*; lists: $($list:ident)*; switches: $($switch:ident)*) => {
                Self {
                    pattern: [self.pattern, phase.pattern].concat(),
                    env: phase.env,
                    quarantine: [self.quarantine, phase.quarantine].concat(),
                    $($value: self.$value.or(phase.$value),)*
                    $($list: if self.$list.is_empty() { phase.$list } else { self.$list },)*
                    $($switch: self.$switch || phase.$switch,)*
                }
            };
        }
        merged! {
            values: min_passed max_skipped ranks each_from each_test timeout test_timeout idle_timeout deadline
                kill_after on_timeout retries retry_delay log heartbeat working_directory gpus lease
                lease_timeout jobs gpus_each jobs_per_gpu timings shard record run_id serve
                ready_timeout;
            lists: junit each retry_on retry_if retry_unless gpus_for solo may_skip preload merge command
                forbid_skip allow_skip_reason require_log forbid_log ready services;
            switches: report_only no_tests no_plugin keep_lease all_nodes fail_fast list resume empty_ok
        }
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

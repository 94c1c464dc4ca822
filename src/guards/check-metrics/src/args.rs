//! The command line, and the same rules by name in `.ci-guards.yml`.

use std::path::PathBuf;
use std::time::Duration;

use ci_guards_config::{FILE_NAME, OneOrMany, SettingsFile, one_or_many};
use ci_guards_core::{duration, text};
use ci_guards_step::{Contract, EmptyIs, Spec};
use clap::{CommandFactory, Parser};
use indexmap::IndexMap;
use serde::Deserialize;

use crate::rule::{Expectation, Glob, LogPattern, Selector, Tolerance};

/// Check benchmark and accuracy numbers against limits, a baseline or their history
#[derive(Debug, Parser)]
#[command(name = "check-metrics", version)]
pub struct Args {
    #[command(flatten)]
    pub(crate) given: MetricRules,

    /// Use the rules of this name under `metrics` in the settings file. Flags add to them
    #[arg(long, value_name = "NAME", help_heading = "Settings file")]
    rules: Option<String>,

    /// The settings file, if it is not the nearest .ci-guards.yml
    #[arg(long, value_name = "FILE", help_heading = "Settings file")]
    config: Option<PathBuf>,

    /// Show the metrics that the files hold, and check nothing
    #[arg(long, conflicts_with = "update")]
    pub(crate) list: bool,

    /// Write the baseline or history after a pass
    #[arg(long)]
    pub(crate) update: bool,

    /// With --update, take these results as the new normal. This also starts a baseline or history
    #[arg(long, requires = "update")]
    pub(crate) accept: bool,

    /// The longest that one run of the --confirm script may take
    #[arg(long, value_name = "DURATION", default_value = "1h", value_parser = duration::parse)]
    #[arg(help_heading = "Noise")]
    pub(crate) timeout: Duration,
}

#[derive(Debug, Clone, Default, clap::Args, Deserialize, schemars::JsonSchema)]
#[serde(default, deny_unknown_fields, rename_all = "kebab-case")]
pub(crate) struct MetricRules {
    /// The result files, or folders of JSON files
    #[arg(value_name = "FILE")]
    #[serde(deserialize_with = "one_or_many")]
    #[schemars(with = "OneOrMany<String>")]
    pub(crate) files: Vec<PathBuf>,

    /// A fixed limit, such as 'accuracy >= 0.74' or 'median(step*) < 20ms'
    #[arg(long, value_name = "RULE")]
    #[serde(deserialize_with = "one_or_many")]
    #[schemars(with = "OneOrMany<String>")]
    pub(crate) expect: Vec<Expectation>,

    /// Compare with this earlier result, each of whose metrics must be there
    #[arg(long, value_name = "FILE")]
    pub(crate) baseline: Option<PathBuf>,

    /// Compare with the last results in this file, and set each limit from that metric's noise
    #[arg(long, value_name = "FILE", help_heading = "Noise")]
    pub(crate) history: Option<PathBuf>,

    /// Compare only these metrics. 'median(GLOB)' and the like reduce a series
    #[arg(long, value_name = "GLOB")]
    #[serde(deserialize_with = "one_or_many")]
    #[schemars(with = "OneOrMany<String>")]
    pub(crate) only: Vec<Selector>,

    /// How much worse a metric may be, such as 10%, 'gemm*=2%' or 'loss=+-0.01'. The default is 5%
    #[arg(long, value_name = "[GLOB=]AMOUNT")]
    #[serde(deserialize_with = "one_or_many")]
    #[schemars(with = "OneOrMany<String>")]
    pub(crate) tolerance: Vec<Tolerance>,

    /// Higher is better for these metrics, where the format does not say
    #[arg(long, value_name = "GLOB")]
    #[serde(deserialize_with = "one_or_many")]
    #[schemars(with = "OneOrMany<String>")]
    pub(crate) higher: Vec<Glob>,

    /// Lower is better for these metrics, where the format does not say
    #[arg(long, value_name = "GLOB")]
    #[serde(deserialize_with = "one_or_many")]
    #[schemars(with = "OneOrMany<String>")]
    pub(crate) lower: Vec<Glob>,

    /// Read the files as logs. Each match of the regex's group adds a value to the series NAME
    #[arg(long, value_name = "NAME=REGEX", help_heading = "Reading")]
    #[serde(deserialize_with = "one_or_many")]
    #[schemars(with = "OneOrMany<String>")]
    pub(crate) from_log: Vec<LogPattern>,

    /// The CSV columns that name a row, if those are not its text columns
    #[arg(long, value_name = "COLUMN", help_heading = "Reading")]
    #[serde(deserialize_with = "one_or_many")]
    #[schemars(with = "OneOrMany<String>")]
    pub(crate) row_key: Vec<String>,

    /// The kind of hardware that the results are from, in place of what the files say
    #[arg(long, value_name = "NAME", help_heading = "Reading")]
    pub(crate) hardware: Option<String>,

    /// A script that writes the result files again. A broken limit counts only if two more runs break it too
    #[arg(long, value_name = "SCRIPT", help_heading = "Noise")]
    pub(crate) confirm: Option<String>,

    /// Draw the series and their limits into this SVG file
    #[arg(long, value_name = "FILE")]
    pub(crate) plot: Option<PathBuf>,

    /// Where the script runs, if it is from the settings file.
    #[arg(skip)]
    #[serde(skip)]
    pub(crate) confirm_in: Option<PathBuf>,
}

#[derive(Default, Deserialize, schemars::JsonSchema)]
#[serde(default)]
struct File {
    /// check-metrics' rules, by name
    metrics: IndexMap<String, MetricRules>,
}

impl Args {
    /// The named rules with the flags on top.
    pub(crate) fn resolve(&self) -> Result<MetricRules, String> {
        let mut rules = self.given.clone();
        if let Some(name) = &self.rules {
            let file = SettingsFile::named_or_nearest(self.config.as_deref())?
                .ok_or_else(|| format!("--rules needs a {FILE_NAME}, and there is none"))?;
            let mut all = file.read::<File>()?.metrics;
            let named = all.swap_remove(name).ok_or_else(|| {
                let hint = text::suggestion(name, all.keys().map(String::as_str));
                format!("{} has no `{name}` under `metrics`; {hint}", file.path().display())
            })?;
            let placed = |path: PathBuf| file.folder().join(path);
            if rules.files.is_empty() {
                rules.files = named.files.into_iter().map(placed).collect();
            }
            rules = MetricRules {
                files: rules.files,
                expect: [named.expect, rules.expect].concat(),
                baseline: rules.baseline.or(named.baseline.map(placed)),
                history: rules.history.or(named.history.map(placed)),
                only: [named.only, rules.only].concat(),
                tolerance: [named.tolerance, rules.tolerance].concat(),
                higher: [named.higher, rules.higher].concat(),
                lower: [named.lower, rules.lower].concat(),
                from_log: [named.from_log, rules.from_log].concat(),
                row_key: [named.row_key, rules.row_key].concat(),
                hardware: rules.hardware.or(named.hardware),
                confirm_in: rules.confirm.is_none().then(|| file.folder().to_owned()),
                confirm: rules.confirm.or(named.confirm),
                plot: rules.plot.or(named.plot.map(placed)),
            };
        }
        let compares = rules.baseline.is_some() || rules.history.is_some();
        let problem = if rules.files.is_empty() {
            "name a result file"
        } else if rules.baseline.is_some() && rules.history.is_some() {
            "give --baseline or --history, and not both"
        } else if !compares && (self.update || !rules.tolerance.is_empty()) {
            "--update and --tolerance need --baseline or --history"
        } else if !compares && rules.expect.is_empty() && !self.list {
            "there is nothing to check: give --expect, --baseline or --history, or see --list"
        } else {
            return Ok(rules);
        };
        Err(problem.to_owned())
    }
}

/// The guard's description.
pub fn spec() -> Spec {
    let meanings = [
        "at least one metric was checked, and all hold",
        "the file is whole, and holds no measurement",
        "a file, metric or baseline is missing, stale, cut off or not comparable",
        "a limit is broken, a value is not finite, or the tool marked an error",
    ];
    Spec::new(Args::command(), "Check metrics", "6d1f4b7a-93c2-4e58-a0b6-27e9c5d38f14")
        .contract(Contract::new(EmptyIs::Red, meanings))
        .output("checked", "The number of checks that were made")
        .output("failed", "The number of checks that did not pass")
        .narrowing(&["expect", "baseline", "history", "only", "hardware", "rules"])
        .scripts(&["confirm"])
        .judges_tests()
        .settings(|| schemars::schema_for!(File).into())
        .example(
            "Fail if a benchmark is 5% slower, or is gone",
            "check-metrics bench.json --baseline ci/bench-main.json --tolerance 5%",
        )
        .example(
            "Require an accuracy",
            "check-metrics results.json --expect 'gsm8k*exact_match* >= 0.74'",
        )
        .example(
            "Check a training log",
            r"check-metrics train.log --from-log 'loss=loss: (\S+)' --expect 'last(loss) < 2.1' --expect 'count(loss) >= 500'",
        )
}

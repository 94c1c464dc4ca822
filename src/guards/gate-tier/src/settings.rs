//! gate-tier's keys in `.ci-guards.yml`.

use std::num::NonZeroU8;
use std::path::Path;
use std::str::FromStr;

use ci_guards_ci::EventKind;
use ci_guards_config::{FILE_NAME, OneOrMany, SettingsFile, one_or_many, parsed_or_null};
use ci_guards_core::text::suggestion;
use indexmap::{IndexMap, IndexSet};
use serde::de::IgnoredAny;
use serde::{Deserialize, Deserializer};

use crate::pattern_list::PatternList;
use crate::patterns::Pattern;
use crate::requirements::Requirements;

pub(crate) const DOCS: [&str; 5] = ["**/*.md", "**/*.rst", "docs/**", "doc/**", "LICENSE*"];
pub(crate) const DEFAULT_TIER: &str = "tests";
const PIPELINES: [&str; 13] = [
    ".github/workflows/*.y*ml",
    ".github/actions/**",
    "**/azure-pipelines*.yml",
    "**/azure-pipelines*.yaml",
    ".azure-pipelines/**",
    ".azuredevops/**/*.y*ml",
    ".pipelines/**",
    "**/*.gitlab-ci.yml",
    ".gitlab/**/*.y*ml",
    ".gitlab-ci/**",
    ".buildkite/**",
    "buildkite.y*ml",
    "buildkite/pipeline.*",
];
/// Each tier is also an output.
const OUTPUTS: [&str; 8] = ["state", "reason", "tiers", "matrix", "plan", "changed", "run", "all"];

#[derive(Default, Deserialize, schemars::JsonSchema)]
#[serde(default, rename_all = "kebab-case")]
struct File {
    /// Changes to these paths start no tier
    #[schemars(with = "OneOrMany<String>")]
    ignore: PatternList,
    /// Pipeline files in unusual places. A change to one makes every path match. `!pattern` takes files out
    #[schemars(with = "OneOrMany<String>")]
    pipelines: PatternList,
    /// A push to one of these branches counts as a pull request against the default branch
    #[schemars(with = "OneOrMany<String>")]
    pull_request_branches: PatternList,
    /// Apply `paths` to pushes too
    filter_pushes: bool,
    /// The tiers, by name
    #[schemars(with = "IndexMap<String, Option<Tier>>")]
    tiers: IndexMap<TierName, Option<Tier>>,
}

/// The tiers' keys as written, since `Tier` reads one without a value as absent.
#[derive(Default, Deserialize)]
#[serde(default)]
struct Written {
    tiers: IndexMap<String, Option<IndexMap<String, Option<IgnoredAny>>>>,
}

#[derive(Debug, Clone, Default, Deserialize, schemars::JsonSchema)]
#[serde(default, deny_unknown_fields, rename_all = "kebab-case")]
pub(crate) struct Tier {
    /// Run only if one of these paths changed
    #[schemars(with = "OneOrMany<String>")]
    pub(crate) paths: PatternList,
    /// Run only for these events: pull_request, push, tag, manual, schedule, merge_queue
    #[serde(deserialize_with = "one_or_many")]
    #[schemars(with = "OneOrMany<String>")]
    pub(crate) events: Vec<EventKind>,
    /// Run a push only on these branches
    #[schemars(with = "OneOrMany<String>")]
    pub(crate) branches: PatternList,
    /// Run a pull request or a merge queue only against these base branches
    #[schemars(with = "OneOrMany<String>")]
    pub(crate) targets: PatternList,
    /// `false` skips draft pull requests
    pub(crate) drafts: Option<bool>,
    /// `false` skips pull requests from forks
    pub(crate) forks: Option<bool>,
    /// A pull request with one of these labels runs the tier, unless `forks` forbids it
    #[serde(deserialize_with = "labels")]
    #[schemars(with = "OneOrMany<String>")]
    pub(crate) labels: Vec<String>,
    /// A pull request that would start the tier waits for one of these labels, and `verdict` fails until then
    #[serde(deserialize_with = "labels")]
    #[schemars(with = "OneOrMany<String>")]
    pub(crate) needs_label: Vec<String>,
    /// Count only the event that adds the label, so that each later push needs it added again. By default this holds for forks only
    pub(crate) fresh_label: Option<bool>,
    /// These authors need no label: owner, member, collaborator, contributor
    #[serde(deserialize_with = "one_or_many")]
    #[schemars(with = "OneOrMany<String>")]
    pub(crate) trusted: Vec<Association>,
    /// A pull request with one of these labels skips the tier, and `verdict` passes
    #[serde(deserialize_with = "labels")]
    #[schemars(with = "OneOrMany<String>")]
    pub(crate) skip_label: Vec<String>,
    /// A head commit whose message has one of these texts skips the tier, and `verdict` fails until a commit runs it
    #[serde(deserialize_with = "texts")]
    #[schemars(with = "OneOrMany<String>")]
    pub(crate) skip_text: Vec<String>,
    /// Overrides the top-level key for this tier
    pub(crate) filter_pushes: Option<bool>,
    /// The pipeline's jobs that make up the tier. The default is its name
    #[serde(deserialize_with = "one_or_many")]
    #[schemars(with = "OneOrMany<String>")]
    pub(crate) jobs: Vec<String>,
    /// Each job runs as this many shards, and `verdict` also requires its `JOB_merge` job
    #[serde(deserialize_with = "parsed_or_null")]
    pub(crate) shards: Option<NonZeroU8>,
    /// What `gate-tier require` checks
    pub(crate) requires: Requirements,
}

impl Tier {
    /// Settles a key without a value, and says how.
    fn assume(&mut self, key: &str) -> &'static str {
        match key {
            // The default would run a stranger's code.
            "forks" => {
                self.forks = Some(false);
                "it counts as `false`, and the tier skips a fork's code"
            }
            "drafts" => "it counts as `true`, and the tier runs for drafts",
            "fresh-label" => "only a fork needs the label again after a push",
            "filter-pushes" => "the top-level key decides",
            _ => "the tier has none",
        }
    }

    /// The jobs that have to pass.
    pub(crate) fn all_jobs(&self) -> Vec<String> {
        let merges = self.jobs.iter().filter(|_| self.shards.is_some()).map(|job| merge_job(job));
        self.jobs.iter().cloned().chain(merges).collect()
    }
}

/// The first of the `wanted` labels that is `present`. GitHub ignores their case.
pub(crate) fn first_among<'w>(wanted: &'w [String], present: &[String]) -> Option<&'w String> {
    wanted.iter().find(|own| present.iter().any(|label| label.eq_ignore_ascii_case(own)))
}

/// The job that runs `run-phase --merge` on the records of this job's shards.
pub(crate) fn merge_job(job: &str) -> String {
    format!("{job}_merge")
}

/// One string may hold several, one a line or with commas. A comma may also be part of a label.
fn labels<'de, D: Deserializer<'de>>(from: D) -> Result<Vec<String>, D::Error> {
    let texts: Vec<String> = one_or_many(from)?;
    let lines = texts.iter().flat_map(|text| text.trim().split('\n'));
    let all: IndexSet<_> =
        lines.flat_map(|line| line.split(',').chain([line])).map(str::trim).collect();
    Ok(all.into_iter().map(str::to_owned).collect())
}

/// One string may hold several, one a line.
fn texts<'de, D: Deserializer<'de>>(from: D) -> Result<Vec<String>, D::Error> {
    let texts: Vec<String> = one_or_many(from)?;
    if texts.iter().any(|text| text.trim().is_empty()) {
        return Err(serde::de::Error::custom("an empty text would match every commit"));
    }
    let lines = texts.iter().flat_map(|text| text.lines()).map(str::trim);
    Ok(lines.filter(|line| !line.is_empty()).map(str::to_owned).collect())
}

/// How a pull request's author is related to the repository: GitHub's `author_association`.
#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) struct Association(pub(crate) &'static str);

impl FromStr for Association {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        const KNOWN: [&str; 4] = ["owner", "member", "collaborator", "contributor"];
        let known = KNOWN.into_iter().find(|known| known.eq_ignore_ascii_case(text));
        known.map(Self).ok_or_else(|| {
            format!("`{text}` is not an author association; {}", suggestion(text, KNOWN))
        })
    }
}

#[derive(PartialEq, Eq, Hash)]
struct TierName(String);

impl<'de> Deserialize<'de> for TierName {
    fn deserialize<D: Deserializer<'de>>(from: D) -> Result<Self, D::Error> {
        let name = String::deserialize(from)?;
        let is_word = name.starts_with(|c: char| c.is_ascii_alphabetic() || c == '_')
            && name.chars().all(|c| c.is_ascii_alphanumeric() || "_-".contains(c));
        if is_word && !OUTPUTS.contains(&name.to_lowercase().as_str()) {
            return Ok(Self(name));
        }
        let rule = format!(
            "starts with a letter, has only letters, digits, `_` and `-`, and is none of {}",
            OUTPUTS.join(", ")
        );
        Err(serde::de::Error::custom(format!("`{name}` cannot name a tier: a name {rule}")))
    }
}

#[derive(Default)]
pub(crate) struct Settings {
    pub(crate) file: Option<SettingsFile>,
    pub(crate) ignore: Vec<Pattern>,
    /// Whether `ignore` is the user's, and so worth checking.
    pub(crate) has_own_ignore: bool,
    pub(crate) pipelines: Vec<Pattern>,
    pub(crate) pull_request_branches: PatternList,
    pub(crate) tiers: IndexMap<String, Tier>,
    /// One warning for each value that is not used as it is written.
    pub(crate) warnings: Vec<String>,
}

pub(crate) fn schema() -> serde_json::Value {
    schemars::schema_for!(File).into()
}

impl Settings {
    pub(crate) fn load(path: Option<&Path>) -> Result<Self, String> {
        let file = SettingsFile::named_or_nearest(path)?;
        let File { ignore, pipelines, pull_request_branches, filter_pushes, mut tiers } =
            file.as_ref().map_or(Ok(File::default()), SettingsFile::read)?;
        let written = file.as_ref().map_or(Ok(Written::default()), SettingsFile::read)?;
        let has_own_ignore = !ignore.is_empty() || ignore.problem.is_some();
        let mut settings = Self {
            ignore: if tiers.is_empty() && !has_own_ignore {
                parse(&DOCS)?
            } else {
                ignore.to_vec()
            },
            has_own_ignore,
            pipelines: all_pipelines(&pipelines, file.as_ref())?,
            pull_request_branches: pull_request_branches.of_branches(),
            file,
            ..Self::default()
        };
        if let Some(problem) = &settings.pull_request_branches.problem {
            return Err(settings.error_at("pull-request-branches", problem));
        }
        if let Some(problem) = settings.pull_request_branches.misnamed_branch() {
            settings.warnings.push(format!("`pull-request-branches` may miss a branch: {problem}"));
        }
        settings.warn_of(&ignore, "`ignore` is not used, so no file is ignored");
        settings
            .warn_of(&pipelines, "`pipelines` is not used, so every change makes every path match");
        if tiers.is_empty() {
            tiers.insert(TierName(DEFAULT_TIER.to_owned()), None);
        }
        for (TierName(name), tier) in tiers {
            let mut tier = tier.unwrap_or_default();
            let keys = written.tiers.get(&name).and_then(Option::as_ref).into_iter().flatten();
            for (key, _) in keys.filter(|(_, value)| value.is_none()) {
                let assumed = tier.assume(key);
                settings
                    .warnings
                    .push(format!("`{key}` in the tier {name} has no value, so {assumed}"));
            }
            tier.filter_pushes.get_or_insert(filter_pushes);
            settings.add(name, tier)?;
        }
        Ok(settings)
    }

    fn add(&mut self, name: String, mut tier: Tier) -> Result<(), String> {
        let has_label_options = tier.fresh_label == Some(true) || !tier.trusted.is_empty();
        if tier.needs_label.iter().all(String::is_empty)
            && (has_label_options || !tier.needs_label.is_empty())
        {
            let problem = format!(
                "the tier {name} has a label gate with no label; give one as `needs-label`"
            );
            return Err(self.error_at(&name, &problem));
        }
        let starting = [&tier.labels[..], &tier.needs_label].concat();
        if let Some(label) = first_among(&tier.skip_label, &starting) {
            let problem = format!("the label {label} would both start and skip the tier {name}");
            return Err(self.error_at(&name, &problem));
        }
        (tier.branches, tier.targets) =
            (tier.branches.into_branch_filter(), tier.targets.into_branch_filter());
        for (key, list) in
            [("paths", &tier.paths), ("branches", &tier.branches), ("targets", &tier.targets)]
        {
            self.warn_of(list, &format!("the tier {name} runs as if it had no `{key}`"));
        }
        if tier.jobs.is_empty() {
            tier.jobs.push(name.clone());
        }
        self.tiers.insert(name, tier);
        Ok(())
    }

    fn warn_of(&mut self, list: &PatternList, effect: &str) {
        self.warnings.extend(list.problem.iter().map(|problem| format!("{effect}: {problem}")));
    }

    fn error_at(&self, key: &str, problem: &str) -> String {
        let Some(file) = &self.file else { return problem.to_owned() };
        let line = file.line_of_key(key).map_or_else(String::new, |line| format!(":{line}"));
        format!("{}{line}: {problem}", file.path().display())
    }

    pub(crate) fn tier(&self, name: &str) -> Result<&Tier, String> {
        self.tiers.get(name).ok_or_else(|| {
            let hint = suggestion(name, self.tiers.keys().map(String::as_str));
            if self.file.is_none() {
                return format!("there is no tier `{name}`, and no settings file");
            }
            // The typo may be the file's, so point at the name that was probably meant.
            let meant = self.tiers.keys().find(|tier| hint.contains(&format!("`{tier}`")));
            self.error_at(
                meant.map_or("tiers", |tier| tier),
                &format!("there is no tier `{name}`; {hint}"),
            )
        })
    }
}

fn parse(patterns: &[&str]) -> Result<Vec<Pattern>, String> {
    patterns.iter().map(|text| text.parse()).collect()
}

/// The settings file comes last, so that no `!pattern` takes it out.
fn all_pipelines(own: &PatternList, file: Option<&SettingsFile>) -> Result<Vec<Pattern>, String> {
    if own.problem.is_some() {
        return parse(&["**"]);
    }
    let name = file.and_then(|file| file.path().file_name()?.to_str()).unwrap_or(FILE_NAME);
    let names = [FILE_NAME, name].map(|name| format!("**/{}", globset::escape(name)));
    Ok([parse(&PIPELINES)?, own.to_vec(), parse(&[&names[0], &names[1]])?].concat())
}

//! Reads `.ci-guards.yml`. This lib checks the file as a whole, and each guard reads its own keys.

mod values;

use std::path::{Path, PathBuf};

use ci_guards_core::text::suggestion;
use ci_guards_core::{encoding, files};
use serde::de::{DeserializeOwned, IgnoredAny};
use serde::{Deserialize, Deserializer};
use serde_path_to_error::Segment;
use serde_saphyr::Error;
pub use values::{OneOrMany, TextOrNumber, one_or_many, parsed, parsed_or_null};

/// The name of the settings file.
pub const FILE_NAME: &str = ".ci-guards.yml";
const MOST_MIB: u64 = 1;

/// Every guard's top-level keys, so that a typo is an error whichever guard meets it.
#[derive(Deserialize)]
#[serde(deny_unknown_fields, rename_all = "kebab-case")]
#[expect(dead_code, reason = "only the keys are checked")]
struct TopLevel {
    version: IgnoredAny,
    phases: Option<IgnoredAny>,
    quarantine: Option<IgnoredAny>,
    tiers: Option<IgnoredAny>,
    ignore: Option<IgnoredAny>,
    pipelines: Option<IgnoredAny>,
    pull_request_branches: Option<IgnoredAny>,
    filter_pushes: Option<IgnoredAny>,
    pin_check: Option<IgnoredAny>,
    metrics: Option<IgnoredAny>,
}

/// Read first: a newer file may have keys that would only mislead as errors.
#[derive(Deserialize)]
#[expect(dead_code, reason = "only the check matters")]
struct Versioned {
    #[serde(deserialize_with = "supported_version")]
    version: (),
}

fn supported_version<'de, D: Deserializer<'de>>(deserializer: D) -> Result<(), D::Error> {
    match String::deserialize(deserializer)?.as_str() {
        "1" => Ok(()),
        other => {
            Err(serde::de::Error::custom(format!("this release reads `version: 1`, not {other}")))
        }
    }
}

/// A settings file whose version and top-level keys are valid.
#[derive(Debug)]
pub struct SettingsFile {
    path: PathBuf,
    text: String,
}

impl SettingsFile {
    /// The nearest file from the working folder up to the top of its git checkout.
    fn find() -> Result<Option<Self>, String> {
        let here = std::env::current_dir()
            .map_err(|error| format!("could not read the working folder: {error}"))?;
        Self::nearest_to(&here)
    }

    /// The nearest file from the absolute path `here` up to the top of its git checkout.
    pub fn nearest_to(here: &Path) -> Result<Option<Self>, String> {
        let exists = |path: &Path| {
            files::link_metadata(path)
                .map(|found| found.is_found())
                .map_err(|error| error.in_full())
        };
        for folder in here.ancestors() {
            if exists(&folder.join(FILE_NAME))? {
                return Self::open(&folder.join(FILE_NAME)).map(Some);
            }
            let near_miss = folder.join(".ci-guards.yaml");
            if exists(&near_miss)? {
                return Err(format!("{} is not read: name it {FILE_NAME}", near_miss.display()));
            }
            if exists(&folder.join(".git"))? {
                break;
            }
        }
        Ok(None)
    }

    /// The file at `path` if one is given, or else the nearest.
    pub fn named_or_nearest(path: Option<&Path>) -> Result<Option<Self>, String> {
        path.map_or_else(Self::find, |path| Self::open(path).map(Some))
    }

    fn open(path: &Path) -> Result<Self, String> {
        let bytes = files::read(path, MOST_MIB).and_then(|found| found.or_missing(path));
        let bytes = bytes.map_err(|error| error.in_full())?;
        let path =
            std::path::absolute(path).map_err(|error| format!("{}: {error}", path.display()))?;
        Self::parse(path, &bytes)
    }

    fn parse(path: PathBuf, bytes: &[u8]) -> Result<Self, String> {
        let file = Self { path, text: encoding::document(bytes).into_owned() };
        if let Some(line) =
            file.text.lines().position(|line| line.contains(char::REPLACEMENT_CHARACTER))
        {
            return Err(format!(
                "{}:{}: this is not UTF-8; save the file as UTF-8",
                file.path.display(),
                line + 1
            ));
        }
        if file.text.lines().map(str::trim).all(|line| line.is_empty() || line.starts_with('#')) {
            return Err(format!(
                "{} is empty; it must start with `version: 1`",
                file.path.display()
            ));
        }
        file.read::<Versioned>()?;
        file.read::<TopLevel>()?;
        Ok(file)
    }

    /// The absolute path of the file.
    pub fn path(&self) -> &Path {
        &self.path
    }

    /// The folder that holds the file.
    pub fn folder(&self) -> &Path {
        self.path.parent().unwrap_or(&self.path)
    }

    /// The first line that starts with this key, for messages.
    pub fn line_of_key(&self, key: &str) -> Option<usize> {
        let key = format!("{key}:");
        self.text
            .lines()
            .position(|line| line.trim_start().starts_with(&key))
            .map(|index| index + 1)
    }

    /// Reads the top-level keys that `T` has as fields.
    pub fn read<T: DeserializeOwned>(&self) -> Result<T, String> {
        // Many phases may share one anchor. The limit on nodes still stops an alias bomb.
        let budget =
            serde_saphyr::budget! { enforce_alias_anchor_ratio: false, max_merge_keys: usize::MAX };
        let options = serde_saphyr::options! { with_snippet: false, budget: budget };
        let mut keys = Vec::new();
        serde_saphyr::with_deserializer_from_str_with_options(&self.text, options, |from| {
            serde_path_to_error::deserialize(from).map_err(|error| {
                let path = error.path().iter();
                keys.extend(
                    path.filter(|part| matches!(part, Segment::Map { .. }))
                        .map(ToString::to_string),
                );
                error.into_inner()
            })
        })
        .map_err(|error| self.explain(&error, &keys.join(".")))
    }

    /// `key` is the path of the value that was being read.
    fn explain(&self, error: &Error, key: &str) -> String {
        let problem = match error.original_error() {
            Error::SerdeUnknownField { field, expected, .. } => {
                format!("unknown key `{field}`; {}", suggestion(field, expected.iter().copied()))
            }
            Error::SerdeMissingField { field: "version", .. } => {
                "the file needs `version: 1`".to_owned()
            }
            Error::NullIntoString { .. } => {
                "a value is missing; write '' for an empty one".to_owned()
            }
            Error::Unexpected { expected: "mapping start", .. } => {
                "expected `key: value` lines here".to_owned()
            }
            Error::Unexpected { expected: "sequence start", .. } => "expected a list".to_owned(),
            Error::Unexpected { expected: "string scalar", .. } => {
                "expected one value, and not a list or `key: value` lines".to_owned()
            }
            Error::InvalidScalar { ty: "boolean", .. } => {
                "expected true or false, without quotes".to_owned()
            }
            other => other.render_with_formatter(&serde_saphyr::UserMessageFormatter),
        };
        let names_a_key = matches!(error.original_error(), Error::SerdeUnknownField { .. });
        let place =
            if key.is_empty() || names_a_key { String::new() } else { format!(", in `{key}`") };
        match error.location().filter(|location| location.line() > 0) {
            Some(location) => {
                let problem =
                    problem.rsplit_once(" at line ").map_or(&*problem, |(problem, _)| problem);
                let line = self.text.lines().nth(location.line() as usize - 1).unwrap_or("");
                let hint =
                    if line.contains('\u{a0}') { " (the line has a no-break space)" } else { "" };
                format!("{}:{}: {problem}{place}{hint}", self.path.display(), location.line())
            }
            None => format!("{}: {problem}{place}", self.path.display()),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn problem(text: &[u8]) -> String {
        SettingsFile::parse("f.yml".into(), text).unwrap_err()
    }

    #[test]
    fn errors_name_the_line_and_the_way_out() {
        let table: [(&[u8], &str); 7] = [
            (
                b"version:\xc2\xa01",
                "f.yml:1: expected `key: value` lines here (the line has a no-break space)",
            ),
            (b"version: 1\n\nphaess: {}", "f.yml:3: unknown key `phaess`; did you mean `phases`?"),
            (b"new-key: 1\nversion: 2", "this release reads `version: 1`, not 2"),
            (b"phases: {}", "the file needs `version: 1`"),
            (b"# nothing\n", "f.yml is empty"),
            (b"version: 1\n# caf\xe9", "f.yml:2: this is not UTF-8"),
            (b"version: 1\nphases: {}\nphases: {}", "f.yml:3: duplicate"),
        ];
        for (text, expected) in table {
            assert!(problem(text).contains(expected), "{}", problem(text));
        }
    }

    #[test]
    fn a_quoted_number_is_a_number_and_a_wrong_type_names_its_key() {
        #[derive(Debug, Default, Deserialize)]
        #[serde(default)]
        struct Tier {
            #[serde(deserialize_with = "parsed_or_null")]
            count: Option<std::num::NonZeroU8>,
            flag: bool,
            #[serde(deserialize_with = "one_or_many")]
            list: Vec<String>,
        }
        #[derive(Debug, Deserialize)]
        struct File {
            tiers: Tier,
        }
        let read = |tier: &str| {
            let text = format!("version: '1'\ntiers: {tier}");
            SettingsFile::parse("f.yml".into(), text.as_bytes())?.read::<File>()
        };
        for (count, expected) in [("4", Some(4)), ("\"4\"", Some(4)), ("~", None)] {
            let tier = read(&format!("{{count: {count}}}")).unwrap().tiers;
            assert_eq!(tier.count.map(u8::from), expected);
        }
        let table = [
            ("{count: four}", "a whole number (found `four`), in `tiers.count`"),
            ("{count: 0}", "at least 1 (found `0`), in `tiers.count`"),
            ("{count: 300}", "too large (found `300`), in `tiers.count`"),
            ("{count: [4]}", "not a list or `key: value` lines, in `tiers.count`"),
            ("{flag: 'false'}", "true or false, without quotes, in `tiers.flag`"),
            ("{flag: 2}", "true or false, without quotes, in `tiers.flag`"),
            ("{list: [a, [b]]}", "not a list or `key: value` lines, in `tiers.list`"),
            ("{list: {a: b}}", "such as true), in `tiers.list`"),
            ("{list: }", "a value is missing; write [] for none, in `tiers.list`"),
            ("[a]", "expected `key: value` lines here, in `tiers`"),
        ];
        for (tier, ending) in table {
            let problem = read(tier).unwrap_err();
            assert!(problem.starts_with("f.yml:2: ") && problem.ends_with(ending), "{problem}");
        }
    }

    #[test]
    fn many_entries_may_share_one_anchor() {
        let uses: String = (0..2000).map(|n| format!("  p{n}: {{<<: *base}}\n")).collect();
        let text = format!("version: 1\nphases:\n  base: &base {{run: make}}\n{uses}");
        SettingsFile::parse("f.yml".into(), text.as_bytes()).unwrap();
    }

    #[test]
    fn deep_nesting_and_alias_bombs_are_refused() {
        let deep = format!("version: 1\nphases: {}{}", "[".repeat(10_000), "]".repeat(10_000));
        let mut bomb = String::from("version: 1\nphases:\n  a0: &a0 [x, x]\n");
        for level in 1..40 {
            bomb.push_str(&format!("  a{level}: &a{level} [*a{0}, *a{0}]\n", level - 1));
        }
        for text in [deep, bomb] {
            assert!(problem(text.as_bytes()).starts_with("f.yml"));
        }
    }
}

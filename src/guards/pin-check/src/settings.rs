//! pin-check's keys in `.ci-guards.yml`.

use std::path::{Path, PathBuf};

use ci_guards_config::{OneOrMany, SettingsFile, one_or_many};
use ci_guards_core::{Answer, files};
use globset::GlobBuilder;
use serde::Deserialize;

use crate::finding::Rule;
use crate::walk::Ignores;
use crate::wildcard::wildcard;

#[derive(Default, Deserialize, schemars::JsonSchema)]
#[serde(default, rename_all = "kebab-case")]
struct File {
    /// The exceptions to pin-check's rules
    pin_check: Option<Section>,
}

#[derive(Default, Deserialize, schemars::JsonSchema)]
#[serde(default, deny_unknown_fields)]
#[schemars(rename = "PinCheck")]
struct Section {
    /// Actions, images and repositories that need no pin. `*` stands for any text
    #[serde(deserialize_with = "one_or_many")]
    #[schemars(with = "OneOrMany<String>")]
    allow: Vec<String>,
    /// Files and folders that are not checked, written as in .gitignore
    #[serde(deserialize_with = "one_or_many")]
    #[schemars(with = "OneOrMany<String>")]
    exclude: Vec<String>,
    /// Rules that are disabled
    #[serde(deserialize_with = "one_or_many")]
    #[schemars(with = "OneOrMany<String>")]
    disable: Vec<Rule>,
}

pub(crate) fn schema() -> serde_json::Value {
    schemars::schema_for!(File).to_value()
}

#[derive(Debug, Default, Clone)]
pub(crate) struct Settings {
    allow: Vec<String>,
    exclude: Ignores,
    disable: Vec<Rule>,
}

impl Settings {
    pub(crate) fn load(paths: &[PathBuf], config: Option<&Path>) -> Result<Self, String> {
        let folder = paths.iter().filter(|_| config.is_none()).find_map(|path| folder_of(path));
        let file = match folder.map(|folder| SettingsFile::nearest_to(&folder)).transpose()? {
            Some(Some(file)) => Some(file),
            _ => SettingsFile::named_or_nearest(config)?,
        };
        let Some(file) = file else { return Ok(Self::default()) };
        let Section { allow, exclude, disable } =
            file.read::<File>()?.pin_check.unwrap_or_default();
        let base = files::real_path(file.folder()).and_then(|real| real.or_missing(file.folder()));
        let base = base.map_err(|error| error.in_full())?;
        Ok(Self {
            allow: allow.iter().map(|pattern| pattern.to_lowercase()).collect(),
            exclude: patterns(&base, &exclude).map_err(|error| format!("`exclude`: {error}"))?,
            disable,
        })
    }

    /// A pattern may name the whole reference, its name, or a folder above that name.
    pub(crate) fn allows(&self, name: &str, whole: &str) -> bool {
        self.allow.iter().any(|pattern| {
            let parents = name.match_indices('/').skip(1).map(|(end, _)| &name[..end]);
            parents.chain([name, whole]).any(|text| wildcard(pattern, &text.to_lowercase()))
        })
    }

    /// As in git, nothing comes back from a folder that is left out.
    pub(crate) fn excludes(&self, absolute: &Path, is_folder: bool) -> bool {
        let mut paths = absolute.ancestors().enumerate();
        paths.any(|(height, path)| self.exclude.hide(path, is_folder || height > 0))
    }

    pub(crate) fn is_on(&self, rule: Rule) -> bool {
        !self.disable.contains(&rule)
    }
}

fn patterns(base: &Path, entries: &[String]) -> Result<Ignores, globset::Error> {
    let text = entries.join("\n");
    // Git passes over a broken pattern in silence.
    for line in text.lines().filter(|line| !line.starts_with('#')) {
        // To git a brace is plain text, as in a template's folder `{{name}}`.
        let plain = line.replace("\\{", "{").replace("\\}", "}");
        let escaped = plain.replace('{', "\\{").replace('}', "\\}");
        GlobBuilder::new(&escaped).allow_unclosed_class(true).build()?;
    }
    Ok(Ignores::default().with(base, text.as_bytes()))
}

/// The real folder that `path` is, or is in. The walk reports a path that cannot be read.
fn folder_of(path: &Path) -> Option<PathBuf> {
    match (files::real_path(path), files::is_folder(path)) {
        (Ok(Answer::Found(real)), Ok(true)) => Some(real),
        (Ok(Answer::Found(real)), Ok(false)) => real.parent().map(Path::to_owned),
        _ => None,
    }
}

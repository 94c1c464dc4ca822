//! A command, with the settings in which placeholders are filled in.

use std::collections::BTreeMap;
use std::ffi::{OsStr, OsString};
use std::path::{Path, PathBuf};

use crate::glob::Glob;
use crate::placeholder::{ITEM, NAMED, Values, holds_any};

#[derive(Debug, Clone)]
pub(crate) struct Invocation {
    pub(crate) words: Vec<OsString>,
    pub(crate) env: BTreeMap<String, String>,
    pub(crate) junit: Vec<Glob>,
    pub(crate) log: Option<PathBuf>,
}

impl Invocation {
    /// The value that a variable has for the command.
    pub(crate) fn variable(&self, name: &str) -> Option<OsString> {
        self.env.get(name).map(Into::into).or_else(|| std::env::var_os(name))
    }

    /// pytest numbers the cases of a set in its order, which must be the same in every process and
    /// on every shard.
    pub(crate) fn fix_hash_seed(&mut self) {
        const SEED: &str = "PYTHONHASHSEED";
        if self.variable(SEED).is_none_or(|seed| seed.is_empty() || seed == "random") {
            self.env.insert(SEED.to_owned(), "1".to_owned());
        }
    }

    /// The log, unless each item has its own.
    pub(crate) fn shared_log(&self) -> Option<&Path> {
        self.log.as_deref().filter(|log| !holds_any(log, &[ITEM]) && !holds_any(log, &NAMED))
    }

    pub(crate) fn holds_any(&self, marks: &[&str]) -> bool {
        let texts = self.env.values().map(String::as_str).chain(self.junit.iter().map(Glob::text));
        let words = self.words.iter().map(AsRef::as_ref).chain(texts.map(OsStr::new));
        words.chain(self.log.iter().map(AsRef::as_ref)).any(|text| holds_any(text, marks))
    }

    /// The invocation of one item. An error says why the item cannot be passed safely.
    pub(crate) fn filled_in(&self, values: &Values) -> Result<Self, String> {
        let variable =
            |(name, value): (&String, &String)| (name.clone(), values.in_variable(value));
        let glob = |glob: &Glob| match values.in_glob(glob.text()) {
            text if text == glob.text() => Ok(glob.clone()),
            text => text.parse(),
        };
        Ok(Self {
            words: values.in_command(&self.words)?,
            env: self.env.iter().map(variable).collect(),
            junit: self.junit.iter().map(glob).collect::<Result<_, _>>()?,
            log: self.log.as_ref().map(|log| values.in_path(log.as_os_str()).into()),
        })
    }
}

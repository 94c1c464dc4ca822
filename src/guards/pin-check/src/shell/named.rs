//! The scripts that a pipeline names. Some run in ways that cannot be followed: over ssh, from a
//! matrix, as a copy, from a Makefile or as a hook of pre-commit.

use std::collections::{BTreeSet, HashSet};
use std::path::Path;

use super::script::without_expressions;

#[derive(Default)]
pub(crate) struct Named {
    pub(super) scripts: BTreeSet<String>,
    /// The words that have followed `make`.
    pub(super) targets: HashSet<String>,
    pub(super) runs_hooks: bool,
}

impl Named {
    /// Takes the paths in `text` to be below `folder`.
    pub(crate) fn note(&mut self, text: &str, folder: &Path) {
        let starts = ["#", "echo ", "chmod ", "shellcheck "];
        let is_code = |line: &&str| !starts.iter().any(|it| line.trim().starts_with(it));
        for line in text.lines().filter(|line| line.contains("sh")).filter(is_code) {
            let line = without_expressions(line);
            let words = line.split(|c: char| c.is_whitespace() || "\"'=;()@".contains(c));
            let names = words.filter(|word| word.ends_with(".sh") || word.ends_with(".bash"));
            self.scripts.extend(names.map(|name| folder.join(name).to_string_lossy().into_owned()));
        }
        let calls = text.split("make ").skip(1).flat_map(|rest| rest.split_whitespace().take(4));
        self.targets.extend(calls.map(str::to_owned));
        self.runs_hooks |= text.contains("pre-commit") || text.contains("checks");
    }

    pub(super) fn note_recipes(&mut self, makefile: &str) {
        let mut is_made = false;
        for line in makefile.lines() {
            match line.split_once(':').filter(|_| !line.starts_with('\t')) {
                Some((target, _)) => is_made = self.targets.contains(target.trim()),
                None if is_made => self.note(line, Path::new("")),
                None => {}
            }
        }
    }
}

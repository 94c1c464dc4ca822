//! One file, line or test of a split phase.

use std::borrow::Cow;
use std::collections::HashMap;
use std::ffi::OsString;
use std::str::FromStr;

use globset::GlobMatcher;

use crate::label;
use crate::need::Need;
use crate::queue::{Batch, Dispatch, Entry, Floor};

/// Leaves room for a suffix and an extension in the 255 bytes of a file's name.
const LONGEST_NAME: usize = 120;

#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) struct Item {
    pub(crate) text: OsString,
    /// Its label, if the text holds a secret.
    masked: Option<String>,
    /// Its place in the whole list, from 0.
    pub(crate) index: usize,
    /// Safe as a file's name and as a shell word, and unique in the whole list.
    pub(crate) name: String,
    /// Why it skips all its tests, where the listing has shown that. It is then not run.
    pub(crate) skips_for: Option<String>,
    /// At first its mark, where the listing has shown that, and then what it gets.
    pub(crate) need: Option<Need>,
}

/// An item that is to run, with what the timings say of it.
#[derive(Clone, Copy)]
pub(crate) struct Due<'a> {
    pub(crate) item: &'a Item,
    pub(crate) seconds: Option<f64>,
    pub(crate) failed_before: bool,
}

impl Due<'_> {
    /// An id in the queue is a place in `items`. One that needs more than `largest` GPUs is
    /// not started, and takes none.
    pub(crate) fn queue<C: Clone + PartialEq>(
        items: &[Self],
        floor: Floor<C>,
        largest: usize,
    ) -> Dispatch<C> {
        let batch = |&id: &usize| Batch {
            tests: vec![Entry { id, weight: items[id].seconds.unwrap_or(1.0), is_tied: false }],
            fixtures: 0.0,
            failed_before: items[id].failed_before,
            stage: 0,
        };
        let size = |due: &Self| due.item.gpus().map(|gpus| if gpus > largest { 0 } else { gpus });
        let is_timed = items.iter().any(|due| due.seconds.is_some());
        let mut dispatch = Dispatch::new(floor);
        dispatch.fill(items.iter().map(size).enumerate(), is_timed, |ids| {
            ids.iter().map(batch).collect()
        });
        dispatch
    }
}

impl Item {
    pub(crate) fn list(texts: Vec<OsString>) -> Vec<Self> {
        let names: Vec<_> = texts.iter().map(|text| safe_name(&text.to_string_lossy())).collect();
        let mut uses = HashMap::new();
        // Artifacts are often unpacked on a disk that ignores letter case.
        names.iter().for_each(|name| *uses.entry(name.to_lowercase()).or_insert(0) += 1);
        let mut masked = label::masked(texts.iter().map(|text| text.to_string_lossy()));
        let item = |(index, (text, name)): (usize, (OsString, String))| {
            // No safe name holds a `+`, so this one cannot be another item's.
            let name =
                if uses[&name.to_lowercase()] > 1 { format!("{name}+{index}") } else { name };
            Self { text, masked: masked.remove(&index), index, name, skips_for: None, need: None }
        };
        texts.into_iter().zip(names).enumerate().map(item).collect()
    }

    /// What reports, timings and records call it. It is masked already, so that the digests in a
    /// record are those of the names that the record holds.
    pub(crate) fn label(&self) -> Cow<'_, str> {
        self.masked.as_deref().map_or_else(|| self.text.to_string_lossy(), Cow::from)
    }

    /// How many GPUs it declares.
    pub(crate) fn gpus(&self) -> Option<usize> {
        self.need.as_ref().map(Need::gpus)
    }

    pub(crate) fn is_among(&self, patterns: &[ItemPattern]) -> bool {
        patterns.iter().any(|pattern| pattern.matches(self))
    }
}

fn safe_name(text: &str) -> String {
    let safe = |c: char| if c.is_ascii_alphanumeric() || ".-".contains(c) { c } else { '_' };
    let name: String = text.trim_start_matches(['.', '-', '/']).chars().map(safe).collect();
    // The end of a long test id tells the most.
    match name[name.len().saturating_sub(LONGEST_NAME)..].trim_start_matches(['.', '-']) {
        "" => "_".to_owned(),
        name => name.to_owned(),
    }
}

/// A glob over items, in which `*` also matches `/`.
#[derive(Debug, Clone)]
pub(crate) struct ItemPattern {
    pub(crate) text: String,
    /// The second takes brackets as they are, as around the parameters in `test_a[fp16-cpu]`.
    matchers: [Option<GlobMatcher>; 2],
}

impl ItemPattern {
    pub(crate) fn matches(&self, item: &Item) -> bool {
        self.matches_text(&item.text.to_string_lossy())
    }

    /// A test also matches by its file.
    pub(crate) fn matches_test(&self, name: &str) -> bool {
        self.matches_text(name)
            || name.split_once("::").is_some_and(|(file, _)| self.matches_text(file))
    }

    /// As [`Self::matches_test`], and also by any folder or class that the test is in.
    pub(crate) fn covers(&self, name: &str) -> bool {
        let ends = name.match_indices(['/', ':', '[']).flat_map(|(at, _)| [at, at + 1]);
        ends.chain([name.len()]).any(|end| self.matches_text(&name[..end]))
    }

    pub(crate) fn matches_text(&self, text: &str) -> bool {
        let label = text.trim_start_matches("./");
        label == self.text || self.matchers.iter().flatten().any(|glob| glob.is_match(label))
    }
}

impl FromStr for ItemPattern {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let text = text.trim_start_matches("./");
        let compile = |text: &str| globset::Glob::new(text).map(|glob| glob.compile_matcher());
        let matchers = match (compile(text), compile(&text.replace('[', "\\["))) {
            (Ok(plain), Ok(literal)) => [Some(plain), Some(literal)],
            (Ok(only), Err(_)) | (Err(_), Ok(only)) => [Some(only), None],
            (Err(error), Err(_)) => return Err(error.to_string()),
        };
        Ok(Self { text: text.to_owned(), matchers })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn names_are_safe_and_unique() {
        let long = format!("{}end", "x".repeat(300));
        let texts = ["t/a.py::b[c d]", "a/b", "A_b", "../-é", "..", "a/b", &long];
        let items = Item::list(texts.map(Into::into).into());
        let names: Vec<_> = items.iter().map(|item| item.name.as_str()).collect();
        assert_eq!(names[..6], ["t_a.py__b_c_d_", "a_b+1", "A_b+2", "_+3", "_+4", "a_b+5"]);
        assert!(names[6].len() == LONGEST_NAME && names[6].ends_with("end"));
    }

    #[test]
    fn a_star_crosses_folders_and_an_id_matches_itself() {
        let item = &Item::list(vec!["./t/gpu/a.py::b[fp16-cpu]".into()])[0];
        let matches = |pattern: &str| item.is_among(&[pattern.parse().unwrap()]);
        let patterns = ["t/*", "*/[ab].py::*", "*b[fp16-cpu]", "./t/gpu/a.py::b[fp16-cpu]"];
        assert_eq!(patterns.map(matches), [true; 4]);
        assert!(!matches("gpu/*"));
    }
}

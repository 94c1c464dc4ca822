//! Fills in `{}` and `{each.…}`. An item stays one word, and never runs as code or becomes a flag.

mod flow;
mod programs;
mod script;
pub(crate) mod shell;

use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::{OsStrExt, OsStringExt};

use ci_guards_core::text;

use crate::item::Item;
use flow::Exposure;
pub(crate) use flow::syntax;
use shell::{Dialect, Reader};

pub(crate) const ITEM: &str = "{}";
pub(crate) const SLOT: &str = "{each.slot}";
pub(crate) const INDEX: &str = "{each.index}";
pub(crate) const NAME: &str = "{each.name}";
pub(crate) const PORT: &str = "{each.port}";
pub(crate) const GPUS: &str = "{each.gpus}";
pub(crate) const NAMED: [&str; 5] = [SLOT, INDEX, NAME, PORT, GPUS];
/// Those that differ between any two items that run at the same time.
pub(crate) const DISTINCT: [&str; 5] = [ITEM, SLOT, INDEX, NAME, PORT];
/// The variables for [`NAMED`].
const VARIABLES: [&str; 5] =
    [SLOT_VARIABLE, "CI_GUARDS_INDEX", "CI_GUARDS_NAME", PORT_VARIABLE, "CI_GUARDS_GPUS"];
pub(crate) const SLOT_VARIABLE: &str = "CI_GUARDS_SLOT";
pub(crate) const PORT_VARIABLE: &str = "CI_GUARDS_PORT";
/// The variables that tell one item from another.
pub(crate) const ITEM_VARIABLES: [&str; 3] = [script::VARIABLE, VARIABLES[1], VARIABLES[2]];

pub(crate) fn holds_any(text: impl AsRef<OsStr>, marks: &[&str]) -> bool {
    marks
        .iter()
        .any(|mark| memchr::memmem::find(text.as_ref().as_bytes(), mark.as_bytes()).is_some())
}

/// What the placeholders stand for in one process.
pub(crate) struct Values<'a> {
    item: &'a OsStr,
    /// In the order of [`NAMED`]. None has a character that a shell or a glob would read.
    named: [Option<String>; 5],
}

impl<'a> Values<'a> {
    pub(crate) fn new(item: &'a Item, slot: usize, port: Option<u16>) -> Self {
        let (slot, index) = (slot.to_string(), item.index.to_string());
        let named = [
            Some(slot),
            Some(index),
            Some(item.name.clone()),
            port.map(|port| port.to_string()),
            None,
        ];
        Self { item: &item.text, named }
    }

    /// For a process that runs many tests.
    pub(crate) fn of_slot(slot: usize, port: Option<u16>) -> Self {
        let named = [Some(slot.to_string()), None, None, port.map(|port| port.to_string()), None];
        Self { item: ITEM.as_ref(), named }
    }

    /// `gpus` is `None` unless the guard shares the GPUs out.
    pub(crate) fn with_gpus(mut self, gpus: Option<usize>) -> Self {
        self.named[4] = gpus.map(|count| count.to_string());
        self
    }

    pub(crate) fn named(&self) -> impl Iterator<Item = (&'static str, &OsStr)> {
        let named = VARIABLES.into_iter().zip(&self.named);
        named.filter_map(|(name, value)| Some((name, value.as_ref()?.as_ref())))
    }

    pub(crate) fn variables(&self) -> impl Iterator<Item = (&'static str, &OsStr)> {
        self.named().chain([(script::VARIABLE, self.item)])
    }

    /// In a variable's value `{}` stays as it is, since JSON has it too.
    pub(crate) fn in_variable(&self, value: &str) -> String {
        String::from_utf8_lossy(&self.fill(value.as_bytes(), ITEM.as_bytes())).into_owned()
    }

    /// An item such as `../a.py` does not lead out of the folder that the path names.
    pub(crate) fn in_path(&self, path: &OsStr) -> OsString {
        let has_folder = !path.as_bytes().starts_with(ITEM.as_bytes());
        let parts = self.item.as_bytes().split(|byte| *byte == b'/');
        let parts: Vec<_> =
            parts.map(|part| if has_folder && part == b".." { b"__" } else { part }).collect();
        OsString::from_vec(self.fill(path.as_bytes(), &parts.join(&b'/')))
    }

    pub(crate) fn in_glob(&self, glob: &str) -> String {
        let mut literal = String::new();
        for c in self.item.to_string_lossy().chars() {
            literal.extend("*?[]{}\\".contains(c).then_some('\\').into_iter().chain([c]));
        }
        String::from_utf8_lossy(&self.fill(glob.as_bytes(), literal.as_bytes())).into_owned()
    }

    /// An error says why the item cannot be passed safely.
    pub(crate) fn in_command(&self, command: &[OsString]) -> Result<Vec<OsString>, String> {
        let (item, readers) = (self.item.to_string_lossy(), shell::readers(command));
        if !is_harmless(&item) {
            check(&item, &self.exposure(command, &readers))?;
        }
        let fill = |(word, reader): (&OsString, Reader)| {
            OsString::from_vec(match reader {
                Reader::Shell(dialect) => self.in_script(word, dialect),
                Reader::RemoteShell if word == ITEM => text::shell_word(&item).as_bytes().to_vec(),
                _ => self.fill(word.as_bytes(), self.item.as_bytes()),
            })
        };
        Ok(command.iter().zip(readers).map(fill).collect())
    }

    fn in_script(&self, script: &OsStr, dialect: Dialect) -> Vec<u8> {
        script::with_variable(&self.fill(script.as_bytes(), ITEM.as_bytes()), dialect)
    }

    fn exposure(&self, command: &[OsString], readers: &[Reader]) -> Exposure {
        let text = |bytes: Vec<u8>| String::from_utf8_lossy(&bytes).into_owned();
        let marked = |word: &OsStr, mark: &str| text(self.fill(word.as_bytes(), mark.as_bytes()));
        let (mut local, mut remote, mut is_pasted) = (Vec::new(), Vec::new(), false);
        for (word, reader) in command.iter().zip(readers) {
            match reader {
                Reader::Program => local.push(marked(word, &programs::WHOLE.to_string())),
                Reader::Shell(_) => local.push(text(self.in_script(word, Dialect::Posix))),
                Reader::RemoteShell => {
                    is_pasted |= word != ITEM && holds_any(word, &[ITEM]);
                    remote.push(marked(word, ITEM));
                }
            }
        }
        // The item's own quotes protect it only where the other words have opened none.
        let joined = remote.join(" ");
        let script = text(script::with_variable(joined.as_bytes(), Dialect::Posix));
        is_pasted |= joined.contains(ITEM) && joined.contains('`')
            || script != joined.replace(ITEM, &format!("\"{}\"", script::EXPANSION));
        let exposure = flow::exposure(&[local, vec!["sh".to_owned(), "-c".to_owned(), script]]);
        Exposure { is_code: exposure.is_code || is_pasted, ..exposure }
    }

    /// In one pass, so that a placeholder in an item is not filled in.
    fn fill(&self, mut rest: &[u8], item: &[u8]) -> Vec<u8> {
        let named = NAMED
            .into_iter()
            .zip(&self.named)
            .filter_map(|(mark, value)| Some((mark, value.as_ref()?.as_bytes())));
        let marks: Vec<_> = named.chain([(ITEM, item)]).collect();
        let mut filled = Vec::new();
        while let [first, ..] = rest {
            let (length, text) = marks
                .iter()
                .find(|(mark, _)| rest.starts_with(mark.as_bytes()))
                .map_or((1, std::slice::from_ref(first)), |(mark, value)| (mark.len(), value));
            filled.extend(text);
            rest = &rest[length..];
        }
        filled
    }
}

/// Whether a shell or an interpreter gives the character a meaning. Brackets alone run nothing.
fn is_special(c: char) -> bool {
    c.is_ascii() && !c.is_ascii_alphanumeric() && !"_-./:,+@%[]".contains(c)
}

/// pytest, compilers and many more read `@NAME` as a file of arguments.
pub(crate) fn is_like_flag(text: &str) -> bool {
    text.starts_with(['-', '@'])
}

fn is_harmless(item: &str) -> bool {
    !item.contains(is_special) && !item.split('/').any(is_like_flag)
}

fn check(item: &str, exposure: &Exposure) -> Result<(), String> {
    let base_name = item.trim_end_matches('/').rsplit('/').next().unwrap_or(item);
    let splits = |c: char| c.is_ascii_whitespace() || "*?".contains(c);
    if let Some(c) = item.chars().find(|c| exposure.is_code && is_special(*c)) {
        Err(format!(
            "its name contains {c:?}, and the command puts {{}} where that could run as code"
        ))
    } else if let Some(c) = item.chars().find(|c| exposure.is_split && splits(*c)) {
        Err(format!("its name contains {c:?}, and the script expands it without double quotes"))
    } else if (exposure.starts_argument || exposure.is_code) && is_like_flag(item)
        || exposure.part_starts_argument && [item, base_name].into_iter().any(is_like_flag)
    {
        Err("its name starts with `-` or `@`, so the command could read it as a flag".to_owned())
    } else {
        Ok(())
    }
}

#[cfg(test)]
mod tests;

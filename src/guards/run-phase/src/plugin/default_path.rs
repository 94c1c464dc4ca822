//! Finds a command that gives PYTHONPATH a default, as in `${PYTHONPATH:-src}`. With the plugin's
//! folder there, it would test another copy of the project. A script that cannot be read may do so.

use std::collections::{HashMap, HashSet};
use std::io::Read;
use std::path::{Path, PathBuf};
use std::sync::Mutex;

use ci_guards_core::parallel::lock;
use ci_guards_core::{QueryError, files};
use ci_guards_process::Program;

const DEFAULTS: [&str; 4] = ["${PYTHONPATH:-", "${PYTHONPATH-", "${PYTHONPATH:=", "${PYTHONPATH="];
const ASKS_IF_EMPTY: [&str; 2] = ["-z \"$PYTHONPATH", "-z \"${PYTHONPATH"];
const KEEPS_OLD_PATH: [&str; 4] =
    [":$PYTHONPATH", ":${PYTHONPATH", "$PYTHONPATH:", "${PYTHONPATH}:"];
/// Of one script together with all that it leads to.
const MOST_BYTES: u64 = 16 << 20;
/// A program or a file of data has a NUL within these bytes.
const START_BYTES: u64 = 1024;
const LONGEST_NAME: usize = 255;

/// For each script that a command has named, whether it may give a default.
#[derive(Default)]
pub(super) struct Scripts(Mutex<HashMap<PathBuf, bool>>);

impl Scripts {
    /// Looks at the command, at the scripts that it names, and at those that they name.
    pub(super) fn may_give_default(&self, program: &Program) -> bool {
        let folder = Path::new(program.folder.as_deref().unwrap_or_default());
        let may_give = |name: &str| {
            let search = || search(folder, name) != Ok(false);
            *lock(&self.0).entry(folder.join(name)).or_insert_with(search)
        };
        let words = [&program.program].into_iter().chain(&program.arguments);
        let mut words = words.map(|word| word.to_string_lossy());
        words.any(|word| gives_default(&word) || scripts_in(&word).any(may_give))
    }
}

fn search(folder: &Path, first: &str) -> Result<bool, QueryError> {
    let (mut due, mut seen, mut left) = (vec![first.to_owned()], HashSet::new(), MOST_BYTES);
    while let Some(name) = due.pop() {
        let script = text_of(&folder.join(name), left)?;
        left -= script.len() as u64;
        let script = String::from_utf8_lossy(&script);
        if gives_default(&script) {
            return Ok(true);
        }
        due.extend(scripts_in(&script).map(str::to_owned).filter(|it| seen.insert(it.clone())));
    }
    Ok(false)
}

/// Empty for what is surely no script: a folder, a binary file, or nothing at all.
fn text_of(path: &Path, most: u64) -> Result<Vec<u8>, QueryError> {
    let mut text = Vec::new();
    if !files::is_file(path)? {
        return Ok(text);
    }
    let file = files::open(path)?.or_missing(path)?;
    for length in [START_BYTES, most] {
        (&file).take(length).read_to_end(&mut text).map_err(|it| files::unreadable(path, it))?;
        if length == START_BYTES && text.contains(&0) {
            return Ok(Vec::new());
        }
    }
    if text.len() as u64 > most { Err(files::unreadable(path, "it is too long")) } else { Ok(text) }
}

fn scripts_in(text: &str) -> impl Iterator<Item = &str> {
    let is_name = |word: &&str| word.len() <= LONGEST_NAME && !word.contains('\0');
    text.split([' ', '\n', ';', '"', '\'']).filter(is_name).filter(|name| may_be_script(name))
}

/// As `test.sh`, `./runtests` and `ci/test` may.
fn may_be_script(name: &str) -> bool {
    let is_bare = |(folder, file): (&str, &str)| {
        !folder.is_empty() && !folder.starts_with('/') && !file.contains('.')
    };
    name.ends_with(".sh") || name.rsplit_once('/').is_some_and(is_bare)
}

fn gives_default(script: &str) -> bool {
    let is_empty = |rest: &str| ["}", "\"\"}", "''}"].iter().any(|end| rest.starts_with(end));
    let has_any = |forms: &[&str]| forms.iter().any(|form| script.contains(form));
    DEFAULTS.iter().any(|form| script.split(form).skip(1).any(|rest| !is_empty(rest)))
        || has_any(&ASKS_IF_EMPTY) && !has_any(&KEEPS_OLD_PATH)
}

#[cfg(test)]
mod tests {
    use std::io::Write;

    use super::*;

    #[test]
    fn only_what_was_read_to_its_end_has_no_default() {
        let folder = tempfile::tempdir().unwrap();
        let write = |name: &str, text: &str| {
            std::fs::File::create(folder.path().join(name))
                .unwrap()
                .write_all(text.as_bytes())
                .unwrap()
        };
        let default = "PYTHONPATH=${PYTHONPATH:-src} pytest";
        let names = String::from_iter((0..200).map(|number| format!("tests/{number} ")));
        write("inner.sh", default);
        write("many.sh", &format!("{names} inner.sh {names}"));
        write("long.sh", &format!("{}\n{default}", "#".repeat(1 << 20)));
        write("binary", &format!("\x7fELF\0{default}"));
        write("plain.sh", &format!("plain.sh ./binary ./ ./{} {names}", "x".repeat(300)));
        std::os::unix::fs::symlink("loop.sh", folder.path().join("loop.sh")).unwrap();
        let scripts = Scripts::default();
        let may_give = |name: &str| {
            let mut program = Program::new("bash").args([name]);
            program.folder = Some(folder.path().into());
            scripts.may_give_default(&program)
        };
        let all = ["many.sh", "long.sh", "loop.sh", "plain.sh"];
        assert_eq!(all.map(may_give), [true, true, true, false]);
        assert!(text_of(&folder.path().join("long.sh"), 9999).is_err());
        write("many.sh", "");
        assert!(may_give("many.sh"), "each item reads the script again");
    }
}

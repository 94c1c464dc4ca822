//! Finds a command that gives PYTHONPATH a default, as in `${PYTHONPATH:-src}`. With the plugin's
//! folder there, it would test another copy of the project.

use std::collections::HashSet;
use std::path::Path;

use ci_guards_core::files;
use ci_guards_process::Program;

const DEFAULTS: [&str; 4] = ["${PYTHONPATH:-", "${PYTHONPATH-", "${PYTHONPATH:=", "${PYTHONPATH="];
const ASKS_IF_EMPTY: [&str; 2] = ["-z \"$PYTHONPATH", "-z \"${PYTHONPATH"];
const KEEPS_OLD_PATH: [&str; 4] =
    [":$PYTHONPATH", ":${PYTHONPATH", "$PYTHONPATH:", "${PYTHONPATH}:"];
const MOST_SCRIPT_MIB: u64 = 1;
const MOST_SCRIPTS: usize = 100;

/// Looks at the command, at the scripts that it names, and at those that they name.
pub(super) fn is_given_by(program: &Program) -> bool {
    let folder = Path::new(program.folder.as_deref().unwrap_or_default());
    let words = [&program.program].into_iter().chain(&program.arguments);
    let mut texts = Vec::from_iter(words.map(|word| word.to_string_lossy().into_owned()));
    let mut seen = HashSet::new();
    while let Some(text) = texts.pop() {
        if gives_default(&text) {
            return true;
        }
        let names = text.split([' ', '\n', ';', '"', '\'']).filter(|name| may_be_script(name));
        for name in
            names.filter(|name| seen.len() < MOST_SCRIPTS && seen.insert((*name).to_owned()))
        {
            // The command itself reports a script that cannot be read.
            let script = files::read(&folder.join(name), MOST_SCRIPT_MIB).into_iter();
            texts.extend(
                script.flat_map(|it| it.found()).map(|it| String::from_utf8_lossy(&it).into()),
            );
        }
    }
    false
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

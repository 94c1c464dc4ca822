//! Finds a command that gives PYTHONPATH a default, as in `${PYTHONPATH:-src}`. With the plugin's
//! folder there, it would test another copy of the project.

use std::path::Path;

use ci_guards_core::files;
use ci_guards_process::Program;

const FORMS: [&str; 4] = ["${PYTHONPATH:-", "${PYTHONPATH-", "${PYTHONPATH:=", "${PYTHONPATH="];
const MOST_SCRIPT_MIB: u64 = 1;

/// Looks at the command, and at the `.sh` files that it names.
pub(super) fn is_given_by(program: &Program) -> bool {
    let folder = Path::new(program.folder.as_deref().unwrap_or_default());
    // The command itself reports a script that cannot be read.
    let in_script = |name: &str| {
        let text = files::read(&folder.join(name), MOST_SCRIPT_MIB).into_iter();
        text.flat_map(|it| it.found()).any(|it| gives_default(&String::from_utf8_lossy(&it)))
    };
    [&program.program].into_iter().chain(&program.arguments).any(|word| {
        let word = word.to_string_lossy();
        let mut names = word.split([' ', '\n', ';', '"', '\'']).filter(|it| it.ends_with(".sh"));
        gives_default(&word) || names.any(in_script)
    })
}

fn gives_default(script: &str) -> bool {
    let is_empty = |rest: &str| ["}", "\"\"}", "''}"].iter().any(|end| rest.starts_with(end));
    FORMS.iter().any(|form| script.split(form).skip(1).any(|rest| !is_empty(rest)))
}

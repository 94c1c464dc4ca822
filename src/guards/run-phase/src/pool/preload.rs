//! Plans `--preload`: each slot imports the modules once, and forks each pytest from that interpreter.

use std::ffi::OsString;
use std::io::{BufRead, BufReader, Read};
use std::path::Path;

use ci_guards_core::{QueryError, files};
use ci_guards_process::Program;
use ci_guards_step::Step;

use crate::invocation::Invocation;
use crate::placeholder::shell;
use crate::scope::pytest;

pub(super) struct Warm {
    /// The phase's command, without the shell around it.
    pub(super) invocation: Invocation,
    /// The interpreter, with its flags.
    python: Vec<OsString>,
    /// What `warm.py` takes.
    arguments: [OsString; 3],
}

impl Warm {
    pub(super) fn server(&self) -> Program {
        Program::new(&self.python[0])
            .args(&self.python[1..])
            .args(["-c", include_str!("warm.py")])
            .args(&self.arguments)
    }
}

pub(super) fn plan(modules: &[String], cold: &Invocation, step: &Step) -> Option<Warm> {
    if modules.is_empty() {
        return None;
    }
    #[expect(
        clippy::disallowed_methods,
        reason = "a cold start is only slower, and it is announced"
    )]
    try_plan(modules, cold).inspect_err(|why| run_cold(why, step)).ok()
}

pub(super) fn run_cold(why: &str, step: &Step) {
    step.warn(&format!("--preload has no effect, so each item starts a new interpreter: {why}"));
}

fn try_plan(modules: &[String], cold: &Invocation) -> Result<Warm, String> {
    let unfit = "the command is not a plain `pytest …` or `python -m pytest …`";
    let command = shell::simple_words(&cold.words).ok_or(unfit)?;
    let length = pytest::launcher_length(&command).ok_or(unfit)?;
    let (python, script) = if length > 1 {
        (command[..length - 2].to_vec(), OsString::new())
    } else if cold.env.contains_key("PATH") {
        return Err("the phase sets PATH; start pytest as `python -m pytest`".to_owned());
    } else {
        let find = || {
            let script = files::find_program(&command[0])?.or_missing(command[0].as_ref())?;
            Ok((interpreter_of(&script)?, script.into_os_string()))
        };
        find().map_err(|error: QueryError| error.in_full())?
    };
    Ok(Warm {
        invocation: Invocation { words: command, ..cold.clone() },
        python,
        arguments: [modules.join(",").into(), script, length.to_string().into()],
    })
}

/// The Python in a script's first line. pip writes a shell's line there if the path is long or has
/// a space, and the Python is then beside the script.
fn interpreter_of(script: &Path) -> Result<Vec<OsString>, QueryError> {
    let mut start =
        BufReader::new(files::open(script)?.or_missing(script)?.take(8192)).split(b'\n');
    let mut line = || {
        start
            .next()
            .transpose()
            .map(|line| String::from_utf8_lossy(&line.unwrap_or_default()).into_owned())
            .map_err(|error| files::unreadable(script, error))
    };
    let words: Vec<OsString> =
        line()?.trim_start_matches("#!").split_whitespace().map(Into::into).collect();
    match words.iter().position(|word| pytest::is_python(word)) {
        Some(at) => Ok(words[at..].to_vec()),
        None if line()?.starts_with("'''exec'") => Ok(vec![script.with_file_name("python").into()]),
        None => Err(files::unreadable(
            script,
            "it is not a Python script; start pytest as `python -m pytest`",
        )),
    }
}

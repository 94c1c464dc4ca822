//! Plans `--preload`: each slot imports the modules once, and forks each pytest from that interpreter.

use std::ffi::OsString;
use std::io::{BufRead, BufReader, Read};
use std::path::{Path, PathBuf};

use ci_guards_core::{Answer, QueryError, files};
use ci_guards_process::Program;
use ci_guards_step::Step;
use tempfile::TempDir;

use crate::invocation::Invocation;
use crate::launch::Launch;
use crate::placeholder::{GPUS, INDEX, NAME, NAMED, PORT, SLOT, SLOT_VARIABLE, holds_any, shell};
use crate::scope::pytest;

pub(super) struct Warm {
    /// The phase's command, without the shell around it.
    pub(super) invocation: Invocation,
    /// The interpreter, with its flags.
    python: Vec<OsString>,
    /// What `warm.py` takes first.
    arguments: [OsString; 3],
    /// An item that must run cold says why in a file here, which has its slot's number as its name.
    objections: TempDir,
}

impl Warm {
    pub(super) fn server(&self, launch: &Launch, slot: usize) -> Program {
        let (slot, objection) = (slot.to_string(), self.objection_of(slot));
        let server = Program::new(&self.python[0])
            .args(&self.python[1..])
            .args(["-c", include_str!("warm.py"), include_str!("preloaded.py")])
            .args(&self.arguments)
            .args([objection])
            .args(&self.invocation.words);
        let mut server = launch.prepare(server).env(SLOT_VARIABLE, &slot);
        for (name, value) in self.invocation.env.iter().filter(|(_, it)| holds_any(it, &NAMED)) {
            let value = Some(value.replace(SLOT, &slot)).filter(|value| !holds_any(value, &NAMED));
            server.variables.insert(name.clone(), value.map(Into::into));
        }
        server
    }

    /// Why an item of any slot had to run cold, if one had to.
    pub(super) fn objection(&self) -> Option<String> {
        let folder = self.objections.path();
        let read = || {
            let first = files::list(folder)?.or_missing(folder)?.pop();
            first.map_or(Ok(None), |it| {
                files::read_text(&folder.join(it.name), 1).map(Answer::found)
            })
        };
        read().unwrap_or_else(|error: QueryError| Some(error.in_full()))
    }

    /// It may have, if that cannot be told.
    pub(super) fn has_objected(&self, slot: usize) -> bool {
        files::is_folder(self.objections.path()) != Ok(true)
            || files::is_file(&self.objection_of(slot)) != Ok(false)
    }

    fn objection_of(&self, slot: usize) -> PathBuf {
        self.objections.path().join(slot.to_string())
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
    let is_read_at_start =
        |name: &str| ["PYTHON", "LD_", "LC_"].iter().any(|it| name.starts_with(it));
    let mut own = cold.env.iter().filter(|(_, value)| holds_any(value, &[NAME, INDEX, PORT, GPUS]));
    if let Some((name, _)) = own.find(|(name, _)| is_read_at_start(name)) {
        return Err(format!("each item has its own {name}, which is read when Python starts"));
    }
    Ok(Warm {
        objections: tempfile::tempdir().map_err(|error| error.to_string())?,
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

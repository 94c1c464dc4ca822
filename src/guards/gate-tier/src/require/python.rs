//! Imports a module in a real interpreter, which also reports its path and version.

use ci_guards_core::{Fault, Halt, QueryError};
use ci_guards_process::Program;
use ci_guards_step::Call;
use serde::Deserialize;

use super::probes::{self, Finding};

const MARK: &str = "\nci-guards-import:";
/// An import can print, exit, or start threads that never end. None of that may hide the answer.
const SCRIPT: &str = r#"
import importlib, json, os, platform, sys
answer, error = os.dup(1), None
os.dup2(2, 1)
try:
    importlib.import_module(sys.argv[2])
except BaseException as problem:
    error = "%s: %s" % (type(problem).__name__, problem)
reply = {"path": sys.executable, "version": platform.python_version(), "error": error}
os.write(answer, (sys.argv[1] + json.dumps(reply) + "\n").encode())
os._exit(0)
"#;

#[derive(Deserialize)]
struct Reply {
    path: String,
    version: String,
    error: Option<String>,
}

pub(super) fn import(interpreter: &str, module: &str, call: Call) -> Result<Finding, Halt> {
    if let Finding::Missing(_) = probes::command(interpreter, call)? {
        return Ok(Finding::Missing(format!(
            "the interpreter {interpreter} was {}",
            probes::not_on_path()
        )));
    }
    let output = Program::new(interpreter).args(["-c", SCRIPT, MARK, module]).ask(call)?;
    let text = String::from_utf8_lossy(&output.stdout);
    let Ok(Reply { path, version, error }) =
        serde_json::from_str(text.rsplit_once(MARK).map_or("", |(_, reply)| reply))
    else {
        let fault = Fault::Unreadable("it does not contain the result of the import".to_owned());
        return Err(
            QueryError::new(interpreter, fault, format!("{text}\n{}", output.stderr)).into()
        );
    };
    let asked = format!("{path} (Python {version})");
    Ok(match error {
        None => Finding::Met(asked),
        Some(error) => Finding::Missing(format!("{asked} says {error}")),
    })
}

//! Prints the set-up that runs `clean` before and after every job of a GitHub runner.

use ci_guards_ci::github;
use ci_guards_core::text::shell_word;
use ci_guards_core::{State, files};
use ci_guards_step::Report;
use serde_json::{Map, Value};

use crate::args::HookArgs;

const FOLDER: &str = "/opt/ci-guards/hooks";

pub(crate) fn run(args: &HookArgs) -> Report {
    let guard = match std::env::current_exe() {
        Ok(guard) => guard,
        Err(error) => {
            return Report::halted(
                &files::unreadable("/proc/self/exe".as_ref(), error).into(),
                "could not find this program",
            );
        }
    };
    let given = args.0.iter().filter(|word| *word != "--this-job");
    let flags: String = given.map(|word| format!(" {word}")).collect();
    let mut report = Report::new(
        State::Ok,
        "printed",
        "save the two scripts, add the lines to the runner's .env, and restart the runner",
    );
    let (mut scripts, mut variables) = (Map::new(), String::new());
    let workspace = github::checkout_as_value_of("--workspace");
    // A hook's name must end in .sh. Exit 3, for no leftover, must not fail the job.
    for (event, scope) in [("started", ""), ("completed", " --this-job")] {
        let path = format!("{FOLDER}/job-{event}.sh");
        let script = format!(
            "#!/bin/sh\nexec {} clean --empty-ok{scope} {workspace}{flags}\n",
            shell_word(&guard.to_string_lossy())
        );
        variables += &github::hook_line(event, &path);
        report = report.snippet(&path, &script);
        scripts.insert(path, Value::from(script));
    }
    report.snippet(".env", &variables).field("scripts", scripts).field("env", variables)
}

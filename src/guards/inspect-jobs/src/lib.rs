//! Shows the most recent job folders, here or over one ssh connection, and why each job failed.

mod args;
#[cfg(fuzzing)]
pub mod fuzz;
mod records;
mod report;
mod save;
mod verdict;

use std::time::Duration;

pub use args::{Args, spec};
use ci_guards_ssh::{Client, Outcome};
use ci_guards_step::text::shell_word;
use ci_guards_step::{Call, Fault, Halt, QueryError, Report, Step, Wait};

use crate::records::Collected;

const IMPORT_CHECK: &str = "import importlib, sys
print('Python', sys.version.split()[0])
for name in sys.argv[1].split():
    print(name, getattr(importlib.import_module(name), '__version__', ''), 'imports', flush=True)";

const PROBE: &str = "import os, sys
print('interpreter:', sys.executable, sys.version.split()[0])
print('CUDA_VISIBLE_DEVICES:', os.environ.get('CUDA_VISIBLE_DEVICES', '(not set)'), flush=True)
import torch
print('torch:', torch.__version__)
print('CUDA available:', torch.cuda.is_available())
print('devices:', torch.cuda.device_count())";

pub fn run(args: Args, step: &Step) -> Report {
    let (host, folder) = args.host_and_folder();
    if args
        .job
        .as_ref()
        .is_some_and(|name| name.trim_end_matches('/').contains('/') || name.starts_with(".."))
        || args.folder.is_empty()
    {
        return Report::usage("give the folder, and as --job the name of one entry in it");
    }
    let client = match host
        .map(|host| ci_guards_ssh::check_host(host).and_then(|()| Client::new(&args.ssh)))
        .transpose()
    {
        Ok(client) => client,
        Err(problem) => return Report::usage(problem),
    };
    let mark = format!("{:032x}", fastrand::u128(..));
    step.waiting_for(&args.folder);
    let (output, failure) =
        match ask(host.zip(client), &script(&args, folder, &mark), args.timeout, step) {
            Ok(Outcome::Whole { status: 0, output }) => (output, None),
            Ok(Outcome::Whole { output, .. }) => (
                Vec::new(),
                Some(
                    QueryError::new(
                        &args.folder,
                        Fault::Inaccessible,
                        String::from_utf8_lossy(&output).replace(&mark, ""),
                    )
                    .into(),
                ),
            ),
            Ok(Outcome::Lost { output, error }) => (output, Some(error.into())),
            Ok(Outcome::NotRun { error, .. }) => (Vec::new(), Some(error.into())),
            Err(halt) => (Vec::new(), Some(halt)),
        };
    step.done_waiting();
    let collected = Collected::parse(&output, &mark);
    let unsaved =
        args.save.as_ref().and_then(|folder| save::all(&collected, folder).err()).map(Halt::from);
    report::of(&args, &collected, failure.or(unsaved))
}

fn ask(
    remote: Option<(&str, Client)>,
    script: &str,
    timeout: Duration,
    step: &Step,
) -> Result<Outcome, Halt> {
    let mut wait = Wait::new(step, timeout, Duration::from_secs(1)).tries(2);
    let Some((host, mut client)) = remote else {
        return ci_guards_ssh::run_here(script, Call::within(step, timeout));
    };
    let route = wait.retry(|call| client.route(host, call))?;
    client.tighten(&[route])?;
    client.run(host, script, Call::within(step, wait.left().max(Duration::from_millis(500))))
}

fn script(args: &Args, folder: &str, mark: &str) -> String {
    let probe = if args.probe || args.probe_with.is_some() { PROBE } else { "" };
    let variables = [
        ("mark", mark),
        // A login starts in the home folder.
        (
            "folder",
            match folder
                .strip_prefix("~/")
                .filter(|_| args.host_and_folder().0.is_some())
                .unwrap_or(folder)
            {
                "" | "~" => ".",
                folder => folder,
            },
        ),
        ("only", args.job.as_deref().unwrap_or("").trim_end_matches('/')),
        ("recent", &args.recent.to_string()),
        ("seconds", &args.probe_timeout.as_secs().max(1).to_string()),
        ("imports", &args.import.join(" ").replace(',', " ")),
        ("import_check", IMPORT_CHECK),
        ("python", &args.python),
        ("probe", probe),
        ("probe_with", args.probe_with.as_deref().unwrap_or("")),
        ("CDPATH", ""),
    ];
    variables.map(|(name, value)| format!("{name}={}\n", shell_word(value))).concat()
        + include_str!("collect.sh")
}

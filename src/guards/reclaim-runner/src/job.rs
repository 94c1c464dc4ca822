//! Which runner and job a process belongs to, and which job this is.

use std::ffi::OsStr;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use ci_guards_ci::{self as ci, System, Variable, azure, github};
use ci_guards_core::{Answer, Fault, QueryError, files};
use ci_guards_machine::process;
use ci_guards_process::supervise::Process;

/// What a runner puts into the environment of each process of a job.
#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) struct Stamp {
    pub(crate) system: System,
    /// The values that tell one runner from another. Runners in containers share their paths.
    pub(crate) runner: [Option<String>; 3],
    /// The job's tracking id. Users blank it to keep a daemon alive.
    pub(crate) id: Option<String>,
    /// The job, for people.
    pub(crate) title: String,
}

impl Stamp {
    /// `None` unless `value` gives the variables that name a runner.
    pub(crate) fn read(value: impl Fn(Variable) -> Option<String>) -> Option<Self> {
        let on = |system, [key, home]: [Variable; 2], id| {
            let names = ci::Job::on(system);
            let runner = [Some(value(key)?), Some(value(home)?), value(names.runner)];
            let parts = [("job", names.job), ("run", names.run), ("runner", names.runner)];
            let parts = parts
                .into_iter()
                .filter_map(|(word, name)| Some(format!("{word} {}", value(name)?)));
            Some(Self {
                system,
                runner,
                id: value(id),
                title: parts.collect::<Vec<_>>().join(", "),
            })
        };
        on(System::GitHub, [github::RUNNER_NAME, github::RUNNER_TEMP], github::TRACKING_ID)
            .or_else(|| on(System::Azure, [azure::AGENT_ID, azure::AGENT_HOME], azure::TRACKING_ID))
    }

    pub(crate) fn in_environment(environ: &[u8]) -> Option<Self> {
        let value = |name: Variable| {
            Some(process::variable(environ, name.name())?.to_string_lossy().trim().to_owned())
        };
        Self::read(|name| value(name).filter(|value| !value.is_empty()))
    }
}

/// This job. Without it, nothing can be proven to be a leftover.
#[derive(Debug, Clone)]
pub(crate) struct Job {
    pub(crate) stamp: Stamp,
    pub(crate) start: SystemTime,
    /// The label that this runner gives its job and service containers.
    pub(crate) label: Option<String>,
    /// The runner's work folder, as it is written and without links.
    pub(crate) work: Vec<PathBuf>,
}

impl Job {
    /// The inner error says what is not known. `worker` is the runner's process for this job.
    pub(crate) fn here(
        worker: Option<&Process>,
        start: Option<SystemTime>,
    ) -> Result<Result<Self, QueryError>, QueryError> {
        let unknown = |what: &str, why: &str| {
            Ok(Err(QueryError::new(what, Fault::Unavailable(why.to_owned()), "")))
        };
        let Some(stamp) = Stamp::read(Variable::text) else {
            return unknown("this job's id", "no variable names a runner");
        };
        if stamp.id.is_none() {
            return unknown(
                "this job's id",
                "the runner's tracking id is not set, as in a job container",
            );
        }
        let Some(start) = start else {
            return unknown(
                "this job's start",
                "neither the runner's worker nor its files are visible",
            );
        };
        let mut work = Vec::from_iter(work_folder());
        if let Some(written) = work.first() {
            work.extend(files::real_path(written)?.found());
        }
        let label = match stamp.system {
            System::GitHub => runner_settings(worker, work.first())?,
            System::Azure => azure::AGENT_HOME.text(),
        };
        Ok(Ok(Self { stamp, start, label: label.as_deref().map(label_of), work }))
    }
}

/// The folder in which the runner keeps all of its checkouts.
pub(crate) fn work_folder() -> Option<PathBuf> {
    let above = |path: PathBuf| Some(path.parent()?.to_owned());
    let folder =
        (github::RUNNER_TEMP.path().filter(|temp| temp.ends_with("_temp")).and_then(above))
            .or_else(|| github::RUNNER_WORKSPACE.path().and_then(above))
            .or_else(|| azure::AGENT_WORK.path());
    folder.filter(|folder| folder.is_absolute() && folder.parent().is_some())
}

/// The text of `.runner`, which is beside the worker's `bin`, and usually beside the work folder.
fn runner_settings(
    worker: Option<&Process>,
    work: Option<&PathBuf>,
) -> Result<Option<String>, QueryError> {
    let program = worker
        .map(|worker| process::link(worker, "exe"))
        .transpose()?
        .and_then(process::Sight::seen);
    let bin = program.as_deref().and_then(Path::parent);
    for beside in bin.into_iter().chain(work.map(PathBuf::as_path)) {
        if let Answer::Found(text) =
            files::read_text(&beside.with_file_name(OsStr::new(".runner")), 1)?
        {
            return Ok(Some(text));
        }
    }
    Ok(None)
}

/// Both runners take six digits of the SHA-256 of the text in lower case.
fn label_of(text: &str) -> String {
    let digest = ring::digest::digest(&ring::digest::SHA256, text.to_lowercase().as_bytes());
    digest.as_ref()[..3].iter().map(|byte| format!("{byte:02x}")).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_label_is_the_start_of_a_digest_of_lower_case() {
        assert_eq!(label_of("ABC"), "ba7816");
    }

    #[test]
    fn a_stamp_needs_both_names_of_a_runner_and_a_blank_id_is_none() {
        let stamp = |environ: &str| Stamp::in_environment(environ.replace(';', "\0").as_bytes());
        assert_eq!(stamp("RUNNER_NAME=a;RUNNER_TRACKING_ID=1;XRUNNER_TEMP=/t;AGENT_ID=1"), None);
        assert_eq!(stamp("RUNNER_NAME=a;RUNNER_TEMP=/t;RUNNER_TRACKING_ID= ").unwrap().id, None);
        let azure =
            stamp("AGENT_ID=1;AGENT_HOMEDIRECTORY=/a;VSTS_PROCESS_LOOKUP_ID=v;BUILD_BUILDID=7")
                .unwrap();
        assert_eq!(
            (azure.system, azure.id.as_deref(), &*azure.title),
            (System::Azure, Some("v"), "run 7")
        );
    }
}

//! Which runner and job a process belongs to, and which job this is.

use std::ffi::OsStr;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use ci_guards_ci::{Platform, Stamp, azure};
use ci_guards_core::{Answer, Fault, QueryError, files, text};
use ci_guards_process::proc::{self, Process};

/// The stamp in the content of a process's `environ`.
pub(crate) fn stamp_in(environ: &[u8]) -> Option<Stamp> {
    let value = |name: &str| {
        let value = proc::variable(environ, name)?.to_string_lossy().trim().to_owned();
        (!value.is_empty()).then_some(value)
    };
    Platform::of_environment(value).map(|(_, stamp)| stamp)
}

/// Whether no CI system started this process. Only then is there no job whose files must be kept.
pub(crate) fn is_outside_ci() -> bool {
    Platform::detect() == Platform::Local && Platform::of_environment(text::variable).is_none()
}

/// Whether this is a CI job whose runner ends none of its processes, so that only the guard does.
pub(crate) fn is_untracked() -> bool {
    let platform = Platform::detect();
    platform != Platform::Local && platform.tracking_variable().is_empty()
}

/// This job. Without it, nothing can be proven to be a leftover.
#[derive(Debug, Clone)]
pub(crate) struct Job {
    pub(crate) platform: Platform,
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
        let Some((platform, stamp)) = Platform::of_environment(text::variable) else {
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
        let label = match platform {
            Platform::GitHub => runner_settings(worker, work.first())?,
            Platform::Azure => azure::agent_home(),
            Platform::GitLab | Platform::Buildkite | Platform::Unknown | Platform::Local => None,
        };
        Ok(Ok(Self { platform, stamp, start, label: label.as_deref().map(label_of), work }))
    }
}

/// The folder in which the runner keeps all of its checkouts.
pub(crate) fn work_folder() -> Option<PathBuf> {
    let folder = Platform::any(|known| known.work_folder());
    folder.filter(|folder| folder.is_absolute() && folder.parent().is_some())
}

/// The tool caches, which runners and setup actions name in several variables.
pub(crate) fn tool_caches() -> Vec<PathBuf> {
    let named = Platform::KNOWN.into_iter().filter_map(|known| known.tool_cache());
    named.filter(|folder| folder.is_absolute()).collect()
}

/// The text of `.runner`, which is beside the worker's `bin`, and usually beside the work folder.
fn runner_settings(
    worker: Option<&Process>,
    work: Option<&PathBuf>,
) -> Result<Option<String>, QueryError> {
    let program =
        worker.map(|worker| proc::link(worker, "exe")).transpose()?.and_then(proc::Sight::seen);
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
    fn a_blank_tracking_id_is_none() {
        let stamp = stamp_in(b"RUNNER_NAME=a\0RUNNER_TEMP=/t\0RUNNER_TRACKING_ID= ");
        assert_eq!(stamp.unwrap().id, None);
    }
}

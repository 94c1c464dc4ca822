//! `--agent-dir`: what the agent's own host knows.

use std::io::Read;
use std::path::{Path, PathBuf};
use std::time::Duration;

use ci_guards_ci::azure;
use ci_guards_core::{Answer, Fault, Halt, QueryError, encoding, files, text};
use ci_guards_process::Program;
use ci_guards_step::Call;
use serde_json::json;

use super::diagnosis::Diagnosis;
use crate::api::Api;
use crate::model::Build;

const PATIENCE: Duration = Duration::from_secs(5);
/// A worker's log starts with the job's message, which names the plan.
const LOG_START: u64 = 1 << 20;
const UNKNOWN: &str = "unknown";

pub(super) fn inspect(
    api: &Api,
    folder: &Path,
    build: &Build,
    diagnosis: Diagnosis,
) -> Result<Diagnosis, Halt> {
    let call =
        || Call::within(api.step(), PATIENCE.min(api.wait.left() + Duration::from_millis(500)));
    let logs = folder.join(azure::agent_logs());
    let (name, plan) = (logs.display().to_string(), build.plan().map(str::to_lowercase));
    let search = call().in_thread(&name, move || worker_log(&logs, plan.as_deref()));
    let search = search.and_then(|found| Ok(found?));

    let log =
        api.optional(search, "whether this agent ran the build", "reporting it as unknown")?;
    let service = api.optional(
        service(folder, call()),
        "whether the agent's service runs",
        "reporting it as unknown",
    )?;
    let docker = api.optional(
        call().in_thread("Docker's socket", docker),
        "whether Docker answers",
        "reporting it as unknown",
    )?;
    let [service, docker] =
        [service, docker].map(|state| state.unwrap_or_else(|| UNKNOWN.to_owned()));

    // Only its path is shown: the log holds the job's variables.
    let log = log.map(|found| found.found().map(|path| path.display().to_string()));
    let about_log = match &log {
        Some(Some(path)) => format!("this agent's log of the build is {path}"),
        Some(None) => format!(
            "no Worker_*.log in {name} belongs to this build: the build has not reached this agent in the last 30 days"
        ),
        None => format!("whether this agent has a log of the build is {UNKNOWN}"),
    };
    Ok(diagnosis
        .because([about_log, format!("the agent's service: {service}"), format!("Docker's socket: {docker}")])
        .field("host", json!({ "logs_read": log.is_some(), "worker_log": log.flatten(), "service": service, "docker": docker })))
}

/// The newest log that names the plan. A build's number also occurs in other builds' logs.
fn worker_log(folder: &Path, plan: Option<&str>) -> Result<Answer<PathBuf>, QueryError> {
    let no_plan = Fault::Unreadable("it names no plan".to_owned());
    let plan = plan.ok_or_else(|| QueryError::new("the build", no_plan, ""))?;
    let entries = files::list(folder)?.or_missing(folder)?;
    let mut names: Vec<_> = entries.into_iter().map(|entry| entry.name).collect();
    names.retain(|name| name.as_encoded_bytes().starts_with(b"Worker_"));
    names.sort();
    for path in names.iter().rev().map(|name| folder.join(name)) {
        // The agent removes old logs at any time.
        let Answer::Found(file) = files::open(&path)? else { continue };
        let mut start = Vec::new();
        let read = file.take(LOG_START).read_to_end(&mut start);
        read.map_err(|error| files::unreadable(&path, error))?;
        if encoding::text(&start).to_ascii_lowercase().contains(plan) {
            return Ok(Answer::Found(path));
        }
    }
    Ok(Answer::Empty)
}

/// `svc.sh install` leaves the unit's name in `.service`.
fn service(folder: &Path, call: Call) -> Result<String, Halt> {
    let Answer::Found(unit) = files::read_text(&folder.join(".service"), 1)? else {
        return Ok("not installed with svc.sh".to_owned());
    };
    let unit = unit.trim();
    let reply =
        Program::new("systemctl").args(["show", "--property=ActiveState", "--", unit]).ask(call)?;
    let shown = String::from_utf8_lossy(&reply.stdout);
    match shown.strip_prefix("ActiveState=").and_then(|rest| rest.strip_suffix('\n')) {
        Some(state) => Ok(format!("{} ({unit})", text::excerpt(state, 40))),
        None => Err(QueryError::new(
            "systemctl",
            Fault::Unreadable("it names no state".to_owned()),
            shown,
        )
        .into()),
    }
}

#[cfg(unix)]
fn docker() -> String {
    use std::io::Write;
    let host =
        text::variable("DOCKER_HOST").unwrap_or_else(|| "unix:///var/run/docker.sock".to_owned());
    let Some(path) = host.strip_prefix("unix://") else {
        return "not checked, because DOCKER_HOST is not a Unix socket".to_owned();
    };
    let mut status = [0; 12];
    let ping = std::os::unix::net::UnixStream::connect(path).and_then(|mut socket| {
        socket.write_all(b"GET /_ping HTTP/1.0\r\n\r\n")?;
        socket.read_exact(&mut status)
    });
    match ping {
        Ok(()) if status.ends_with(b" 200") => format!("answers ({path})"),
        Ok(()) => format!("answers with an error ({path})"),
        Err(error) => format!("does not answer this user ({path}: {error})"),
    }
}

#[cfg(not(unix))]
fn docker() -> String {
    "not checked on this system".to_owned()
}

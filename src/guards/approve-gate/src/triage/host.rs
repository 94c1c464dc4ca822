//! `--agent-dir`: what the agent's own host knows.

use std::fs::{self, File};
use std::io::{self, Read};
use std::path::{Path, PathBuf};
use std::time::Duration;

use ci_guards_step::{Call, Fault, Halt, Program, QueryError, text};
use serde_json::json;

use super::Diagnosis;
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
    let logs = folder.join(text::variable("WORKER_DIAGLOGPATH").as_deref().unwrap_or("_diag"));
    let (name, plan) = (logs.display().to_string(), build.plan().map(str::to_lowercase));
    let search = call().in_thread(&name, move || {
        worker_log(&logs, &plan.ok_or(io::Error::other("the build names no plan"))?)
    });
    let search = search.and_then(|found| {
        Ok(found.map_err(|error| QueryError::new(&name, Fault::Inaccessible, error.to_string()))?)
    });

    let log = api.optional(search, "whether this agent ran the build", "leaving that open")?;
    let service = api.optional(
        service(folder, call()),
        "whether the agent's service runs",
        "leaving that open",
    )?;
    let docker = api.optional(
        call().in_thread("Docker's socket", docker),
        "whether Docker answers",
        "leaving that open",
    )?;
    let [service, docker] =
        [service, docker].map(|state| state.unwrap_or_else(|| UNKNOWN.to_owned()));

    // Only its path is shown: the log holds the job's variables.
    let log = log.map(|found| found.map(|path| path.display().to_string()));
    let about_log = match &log {
        Some(Some(path)) => format!("this agent's log of the build is {path}"),
        Some(None) => format!(
            "no Worker_*.log in {name} is of this build: it has not reached this agent in the last 30 days"
        ),
        None => format!("whether this agent has a log of the build is {UNKNOWN}"),
    };
    Ok(diagnosis
        .because([about_log, format!("the agent's service: {service}"), format!("Docker's socket: {docker}")])
        .field("host", json!({ "logs_read": log.is_some(), "worker_log": log.flatten(), "service": service, "docker": docker })))
}

/// The newest log that names the plan. A build's number also occurs in other builds' logs.
fn worker_log(folder: &Path, plan: &str) -> io::Result<Option<PathBuf>> {
    let mut paths =
        fs::read_dir(folder)?.map(|entry| Ok(entry?.path())).collect::<io::Result<Vec<_>>>()?;
    paths.retain(|path| {
        path.is_file()
            && path.file_name().is_some_and(|name| name.to_string_lossy().starts_with("Worker_"))
    });
    paths.sort();
    for path in paths.into_iter().rev() {
        let mut start = Vec::new();
        File::open(&path)?.take(LOG_START).read_to_end(&mut start)?;
        if text::decode(&start).to_ascii_lowercase().contains(plan) {
            return Ok(Some(path));
        }
    }
    Ok(None)
}

/// `svc.sh install` leaves the unit's name in `.service`.
fn service(folder: &Path, call: Call) -> Result<String, Halt> {
    let unit = match text::read_limited(&folder.join(".service"), 1) {
        Ok(bytes) => text::decode(&bytes).trim().to_owned(),
        Err(error) if error.kind() == io::ErrorKind::NotFound => {
            return Ok("not installed with svc.sh".to_owned());
        }
        Err(error) => {
            return Err(QueryError::new(".service", Fault::Inaccessible, error.to_string()).into());
        }
    };
    let reply = Program::new("systemctl")
        .args(["show", "--property=ActiveState", "--", &unit])
        .ask(call)?;
    let shown = String::from_utf8_lossy(&reply.stdout);
    match shown.trim().strip_prefix("ActiveState=") {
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
        return "not checked, because DOCKER_HOST is no socket".to_owned();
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

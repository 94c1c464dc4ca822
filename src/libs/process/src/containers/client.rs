//! A process that runs `docker run`, `docker start`, or the same of Podman.

use std::collections::BTreeSet;
use std::time::SystemTime;

use ci_guards_core::QueryError;

use super::memory;
use crate::proc::{self, Process};
use crate::program::Program;

pub(super) const NAMES: [&str; 3] = ["docker", "podman", "podman-remote"];
/// The flags before the subcommand that take no value.
const SWITCHES: [&str; 8] =
    ["-D", "--debug", "--tls", "--tlsverify", "-r", "--remote", "--syslog", "--transient-store"];
/// The variables that choose an engine.
const ADDRESSES: [&str; 11] = [
    "DOCKER_HOST",
    "DOCKER_CONTEXT",
    "DOCKER_CONFIG",
    "DOCKER_CERT_PATH",
    "DOCKER_TLS_VERIFY",
    "CONTAINER_HOST",
    "CONTAINER_CONNECTION",
    "CONTAINERS_CONF",
    "CONTAINERS_STORAGE_CONF",
    "XDG_RUNTIME_DIR",
    "HOME",
];

/// A client that starts a container. Its words can hold secrets, and are never shown.
#[derive(Clone)]
pub struct Client {
    pub(super) process: Process,
    pub(super) began: SystemTime,
    /// The flags before the subcommand.
    pub(super) options: Vec<String>,
    /// Whether the subcommand is `run`, which also makes the container.
    pub(super) creates: bool,
    /// The words after the subcommand.
    pub(super) words: Vec<String>,
    /// The containers that its requests name. `None` if those cannot be read.
    pub(super) requested: Option<BTreeSet<String>>,
}

impl Client {
    /// The clients among `processes`, by their command lines.
    pub fn among<'a>(
        processes: impl IntoIterator<Item = &'a Process>,
    ) -> Result<Vec<Self>, QueryError> {
        let mut clients = Vec::new();
        for process in processes.into_iter().filter(|one| NAMES.contains(&&*one.name)) {
            let line = proc::read(process, "cmdline")?.seen().unwrap_or_default();
            let line = String::from_utf8_lossy(line.strip_suffix(b"\0").unwrap_or(&line));
            let words: Vec<_> = line.split('\0').skip(1).map(str::to_owned).collect();
            clients.extend(Self::parse(process, proc::start_time(process)?, &words));
        }
        // Without root, Podman starts itself again.
        let parents: Vec<_> = clients.iter().map(|client| client.process.parent_pid()).collect();
        clients.retain(|client| !parents.contains(&client.process.pid));
        Ok(clients)
    }

    /// Reads which container it has asked its engine to start, where this user may.
    pub fn read_requests(&mut self) {
        if let Some(ids) = memory::requested_ids(&self.process) {
            self.requested.get_or_insert_default().extend(ids);
        }
    }

    /// Whether it makes its container, and does not start one that was there before.
    pub fn creates(&self) -> bool {
        self.creates
    }

    pub(super) fn parse(process: &Process, began: SystemTime, words: &[String]) -> Option<Self> {
        let mut at = 0;
        while let Some(flag) = words.get(at).filter(|word| word.starts_with('-')) {
            let has_value = flag.contains('=') || !flag.starts_with("--") && flag.len() > 2;
            at += if has_value || SWITCHES.contains(&flag.as_str()) { 1 } else { 2 };
        }
        let (options, rest) = words.split_at_checked(at)?;
        let (verb, words) = rest[usize::from(rest.first()? == "container")..].split_first()?;
        ["run", "start"].contains(&verb.as_str()).then(|| Self {
            process: process.clone(),
            began,
            options: options.to_vec(),
            creates: verb == "run",
            words: words.to_vec(),
            requested: None,
        })
    }

    pub(super) fn ids(&self) -> impl Iterator<Item = &String> {
        self.requested.iter().flatten()
    }

    /// The same program, set to reach the same engine. The client must still be running.
    pub(super) fn engine(&self) -> Result<Program, QueryError> {
        let Self { process, options, .. } = self;
        // Snap's programs work only through their launcher.
        let path = proc::link(process, "exe")?.seen().filter(|path| !path.starts_with("/snap"));
        let path = path.unwrap_or_else(|| process.name.clone().into());
        let mut engine = Program::new(path).called(&process.name).args(options);
        if let Some(environ) = proc::read(process, "environ")?.seen().filter(|all| !all.is_empty())
        {
            for name in ADDRESSES {
                engine = match proc::variable(&environ, name) {
                    Some(value) => engine.env(name, value),
                    None => engine.unset([name]),
                };
            }
        }
        Ok(engine)
    }
}

//! Docker and Podman, through their command-line clients.

mod records;

use std::collections::BTreeSet;
use std::env;
use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use ci_guards_core::{Fault, Halt, QueryError, files, text};
use ci_guards_process::{Attempt, Program};
use ci_guards_step::{Call, Wait};
use jiff::Timestamp;
use serde::de::DeserializeOwned;

use crate::findings::Findings;
use crate::place;
use crate::processes::is_full_id;
#[cfg(test)]
pub(crate) use records::Config;
use records::Info;
pub(crate) use records::{Container, Image, Mount};

/// This many ids fit on any command line.
const IDS_AT_ONCE: usize = 200;
/// After a boot, the runner can be up before the engine is.
const LATE_START: Duration = Duration::from_secs(20);

/// An engine that answered.
#[derive(Debug, Clone)]
pub(crate) struct Engine {
    pub(crate) client: Client,
    /// Its data folder, on its own host.
    pub(crate) storage: PathBuf,
    /// Where it keeps its images, which can be on another disk.
    pub(crate) image_store: PathBuf,
    /// Whether it is on another machine, so that its paths mean nothing here.
    pub(crate) is_remote: bool,
    pub(crate) containers: Vec<Container>,
}

/// The engines whose clients are on PATH.
#[derive(Debug, Default)]
pub(crate) struct Engines {
    pub(crate) answered: Vec<Engine>,
    pub(crate) has_unanswered: bool,
}

impl Engines {
    pub(crate) fn containers(&self) -> impl Iterator<Item = &Container> {
        self.answered.iter().flat_map(|engine| &engine.containers)
    }
}

pub(crate) fn survey(findings: &mut Findings) -> Engines {
    let mut engines = Engines::default();
    for client in [Client("docker"), Client("podman")] {
        let engine = once_started(client, findings);
        match findings.record(&client.question(), engine, true) {
            None => engines.has_unanswered = true,
            // `docker` is often a script that starts Podman.
            Some(Some(engine))
                if engines.answered.iter().all(|other| other.storage != engine.storage) =>
            {
                engines.answered.push(engine)
            }
            Some(_) => {}
        }
    }
    engines
}

fn once_started(client: Client, findings: &Findings) -> Result<Option<Engine>, Halt> {
    let is_down = |error: &QueryError| {
        let words = error.said.to_lowercase();
        ["cannot connect", "failed to connect", "unable to connect", "connection refused"]
            .iter()
            .any(|sign| words.contains(sign) && !words.contains("permission denied"))
    };
    let mut wait =
        Wait::new(findings.step, LATE_START.min(findings.timeout), Duration::from_secs(1));
    let ask = |call: Call<'_>| match client.engine(call) {
        Err(Halt::Query(error)) if is_down(&error) => Ok(Err(error)),
        other => other.map(Ok),
    };
    loop {
        match findings.retry(&client.question(), ask)? {
            Ok(engine) => return Ok(engine),
            Err(down) if wait.is_over() => return Err(down.into()),
            Err(down) => wait.note(&down),
        }
        wait.pause()?;
    }
}

/// The data folder of the system's containerd, if it is visible. Docker does not report it.
fn containerd_root() -> Result<Option<PathBuf>, QueryError> {
    let settings = files::read_text(Path::new("/etc/containerd/config.toml"), 1)?.found();
    let top = settings.iter().flat_map(|text| text.lines());
    let root = top.take_while(|line| !line.trim_start().starts_with('[')).find_map(|line| {
        let value = line.trim_start().strip_prefix("root")?.trim_start().strip_prefix('=')?;
        value.split(['"', '\'']).nth(1)
    });
    let root = Path::new(root.unwrap_or("/var/lib/containerd"));
    Ok(files::is_folder(root)?.then(|| root.to_owned()))
}

/// A variable's address tells. Where the client's settings choose the engine, only its host name does.
fn is_remote(info: &Info) -> Result<bool, QueryError> {
    let (address, host) = if info.is_podmans() {
        let is_overridden = text::variable("CONTAINER_CONNECTION").is_some();
        let address = text::variable("CONTAINER_HOST").filter(|_| !is_overridden);
        let host = info.host_of_connection().filter(|_| address.is_none());
        (address, host)
    } else {
        (text::variable("DOCKER_HOST"), info.host_of_context())
    };
    Ok(match host {
        Some(host) => host != place::hostname()?,
        None => address.is_some_and(|address| !address.starts_with("unix://")),
    })
}

#[derive(Debug, Clone, Copy)]
pub(crate) struct Client(pub(crate) &'static str);

impl Client {
    pub(crate) fn question(self) -> String {
        format!("which containers {} has", self.0)
    }

    /// `None` if the client is not on PATH.
    pub(crate) fn engine(self, call: Call) -> Result<Option<Engine>, Halt> {
        let list = || self.ids(&["ps", "--all"], call);
        let mut ids = match list() {
            // The system says the same of a dead link, and of a script whose interpreter is missing.
            Err(Halt::Query(error))
                if error.fault == Fault::Missing && !self.has_name_on_path()? =>
            {
                return Ok(None);
            }
            ids => ids?,
        };
        // An empty list looks like no answer at all, and `info` does not.
        let info = self.info(call)?;
        if info.containers() > Some(ids.len()) {
            // The second list can be silent too, so it only adds to the first.
            ids.extend(list()?);
            if ids.is_empty() && self.info(call)?.containers() > Some(0) {
                return Err(self.unreadable("it counts containers, but lists none"));
            }
        }
        let storage =
            info.storage().ok_or_else(|| self.unreadable("its info names no data folder"))?;
        let is_remote = is_remote(&info)?;
        let elsewhere = (info.uses_containerd_store() && !is_remote).then(containerd_root);
        Ok(Some(Engine {
            client: self,
            image_store: elsewhere.transpose()?.flatten().unwrap_or_else(|| storage.clone()),
            storage,
            is_remote,
            containers: self.inspect("container", ids, call)?,
        }))
    }

    /// As [`Self::engine`], for one that has answered before.
    pub(crate) fn again(self, call: Call) -> Result<Engine, Halt> {
        Ok(self.engine(call)?.ok_or_else(|| QueryError::new(self.0, Fault::Missing, ""))?)
    }

    pub(crate) fn images(self, call: Call) -> Result<Vec<Image>, Halt> {
        self.inspect("image", self.image_ids(call)?, call)
    }

    /// Docker 29 lists an image without a tag only with `--all`.
    pub(crate) fn image_ids(self, call: Call) -> Result<BTreeSet<String>, Halt> {
        let ids = self.ids(&["image", "ls", "--all"], call)?;
        if ids.is_empty() && self.info(call)?.images() > Some(0) {
            return Err(self.unreadable("it counts images, but lists none"));
        }
        Ok(ids)
    }

    /// The ids and tags of the images that were pulled, loaded or tagged since then, as far as Docker
    /// remembers. Its `inspect` does not date a pull or a load.
    pub(crate) fn images_touched(self, since: SystemTime, call: Call) -> Result<Vec<String>, Halt> {
        let [since, until] = [since, SystemTime::now()].map(|time| {
            Timestamp::try_from(time)
                .map(|time| time.to_string())
                .map_err(|error| self.unreadable(&error.to_string()))
        });
        let (since, until) = (since?, until?);
        let query = [
            "events",
            "--filter=type=image",
            "--format={{.Actor.ID}}",
            "--since",
            &since,
            "--until",
            &until,
        ];
        Ok(String::from_utf8_lossy(&self.ask(&query, call)?).lines().map(str::to_owned).collect())
    }

    /// Asks for a change. Accepted or refused, only a later listing settles it.
    pub(crate) fn act(
        self,
        args: impl IntoIterator<Item = impl Into<OsString>>,
        call: Call,
    ) -> Result<Option<QueryError>, Halt> {
        let Attempt { stderr, fault, .. } = Program::new(self.0).args(args).attempt(b"", call)?;
        Ok(fault.map(|fault| QueryError::new(self.0, fault, stderr)))
    }

    fn info(self, call: Call) -> Result<Info, Halt> {
        self.json(&self.ask(&["info", "--format", "{{json .}}"], call)?)
    }

    fn has_name_on_path(self) -> Result<bool, QueryError> {
        for folder in env::split_paths(&env::var_os("PATH").unwrap_or_default()) {
            if files::link_metadata(&folder.join(self.0))?.is_found() {
                return Ok(true);
            }
        }
        Ok(false)
    }

    /// Full ids only: a client reads anything shorter as a name or a prefix.
    fn ids(self, listing: &[&str], call: Call) -> Result<BTreeSet<String>, Halt> {
        let reply = self.ask(&[listing, &["--quiet", "--no-trunc"]].concat(), call)?;
        let reply = String::from_utf8_lossy(&reply);
        let ids: BTreeSet<_> =
            reply.lines().map(|id| id.trim_start_matches("sha256:").to_owned()).collect();
        if ids.iter().all(|id| is_full_id(id)) {
            Ok(ids)
        } else {
            Err(self.unreadable("a line is not an id"))
        }
    }

    /// Leaves out those that were removed since they were listed.
    fn inspect<T: DeserializeOwned>(
        self,
        kind: &str,
        ids: BTreeSet<String>,
        call: Call,
    ) -> Result<Vec<T>, Halt> {
        let mut records = Vec::new();
        for ids in Vec::from_iter(ids).chunks(IDS_AT_ONCE) {
            let mut attempt =
                Program::new(self.0).args([kind, "inspect"]).args(ids).attempt(b"", call)?;
            let words = attempt.stderr.to_lowercase();
            let is_gone = |id: &&String| {
                words.lines().any(|line| line.contains("no such") && line.contains(*id))
            };
            let gone = ids.iter().filter(is_gone).count();
            if gone > 0 && matches!(attempt.fault, Some(Fault::Exit(_))) {
                (attempt.fault, attempt.stderr) = (None, String::new());
            }
            let found: Vec<T> = self.json(&self.stdout(attempt)?)?;
            if found.len() + gone != ids.len() {
                return Err(self.unreadable("it describes fewer items than were listed"));
            }
            records.extend(found);
        }
        Ok(records)
    }

    fn json<T: DeserializeOwned>(self, reply: &[u8]) -> Result<T, Halt> {
        serde_json::from_slice(reply).map_err(|error| {
            self.unreadable(&format!("it is not the expected JSON, at line {}", error.line()))
        })
    }

    fn ask(self, args: &[&str], call: Call) -> Result<Vec<u8>, Halt> {
        self.stdout(Program::new(self.0).args(args).attempt(b"", call)?)
    }

    /// No error quotes stdout, which holds other jobs' secrets.
    fn stdout(self, Attempt { stdout, stderr, fault, .. }: Attempt) -> Result<Vec<u8>, Halt> {
        let is_complaint = |line: &str| line.contains("error") && !line.contains("warning");
        match fault.or(stderr.to_lowercase().lines().any(is_complaint).then_some(Fault::Complained))
        {
            None => Ok(stdout),
            Some(fault) => Err(QueryError::new(self.0, fault, stderr).into()),
        }
    }

    fn unreadable(self, problem: &str) -> Halt {
        QueryError::new(self.0, Fault::Unreadable(problem.to_owned()), "").into()
    }
}

//! The settings that every ssh of a guard runs with. They are a file, because `-o` and `-i` do not
//! reach a jump host.

use std::fs::File;
use std::io::{self, Write};
use std::os::fd::AsRawFd;
use std::os::unix::fs::PermissionsExt;
use std::path::PathBuf;
use std::sync::Arc;

use ci_guards_step::{Call, Fault, Halt, Program, QueryError, text};

use crate::frame::{self, Outcome};

const KEYS: [&str; 2] = ["CI_GUARDS_SSH_KEY", "CI_GUARDS_SSH_JUMP_KEY"];
const KNOWN_HOSTS: &str = "CI_GUARDS_SSH_KNOWN_HOSTS";
/// A shared connection proves no new login, and hangs after a reboot.
const FORCED: &str = "BatchMode yes\nControlPath none\nRemoteCommand none\nRequestTTY no\nClearAllForwardings yes\nLogLevel INFO\n";
const DEFAULTS: &str =
    "Match all\nStrictHostKeyChecking accept-new\nConnectTimeout 10\nServerAliveInterval 10\n";

#[derive(Debug, clap::Args)]
pub struct Flags {
    /// ssh's settings, in place of ~/.ssh/config
    #[arg(long, value_name = "FILE")]
    ssh_config: Option<PathBuf>,

    /// A setting for ssh and its jump hosts, such as User=ci
    #[arg(long, value_name = "NAME=VALUE")]
    ssh_option: Vec<String>,
}

/// The servers that a login passes through, each as `host:port`.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct Route {
    pub server: String,
    pub jump: Option<String>,
    /// The names for which the user's settings would prompt, or let a changed key pass.
    lax: Vec<String>,
}

#[derive(Debug)]
pub struct Client {
    settings: String,
    file: File,
    secrets: Arc<[File]>,
}

/// A host goes into a command line and a settings file.
pub fn check_host(host: &str) -> Result<(), String> {
    let is_plain = |c: char| c.is_ascii_alphanumeric() || "-_.@:/[]%+".contains(c);
    if host.is_empty() || host.starts_with('-') || !host.chars().all(is_plain) {
        return Err(format!("`{host}` is no host: write HOST, USER@HOST or ssh://USER@HOST:PORT"));
    }
    Ok(())
}

/// A file with no name, which ends with this process however that ends.
fn unnamed(content: &str) -> io::Result<File> {
    let mut file = tempfile::tempfile_in("/dev/shm").or_else(|_| tempfile::tempfile())?;
    file.set_permissions(PermissionsExt::from_mode(0o600))?;
    file.write_all(content.as_bytes())?;
    Ok(file)
}

/// ssh closes what it inherits, so it gets this process's own path to the file.
fn path_of(file: &File) -> String {
    format!("/proc/{}/fd/{}", std::process::id(), file.as_raw_fd())
}

impl Client {
    pub fn new(flags: &Flags) -> Result<Self, String> {
        let unwritable = |error: io::Error| format!("could not write a temporary file: {error}");
        let (mut settings, mut secrets) = (FORCED.to_owned(), Vec::new());
        for (name, setting) in KEYS
            .map(|key| (key, "IdentityFile"))
            .into_iter()
            .chain([(KNOWN_HOSTS, "GlobalKnownHostsFile")])
        {
            let Some(secret) = text::variable(name) else { continue };
            if secret.starts_with("$(") {
                return Err(format!(
                    "{name} holds an unexpanded `$(…)`: no pipeline variable has that name"
                ));
            }
            // ssh refuses a key with CRLF, or without its last line break.
            let file =
                unnamed(&(secret.trim_start_matches('\u{feff}').replace("\r\n", "\n") + "\n"))
                    .map_err(unwritable)?;
            settings.push_str(&format!("{setting} {}\n", path_of(&file)));
            secrets.push(file);
        }
        for option in &flags.ssh_option {
            if option.contains(['\n', '\r']) || !option.contains(['=', ' ']) {
                return Err(format!("--ssh-option {option}: write one NAME=VALUE"));
            }
            settings.push_str(&format!("{option}\n"));
        }
        settings.push_str(&match &flags.ssh_config {
            None => "Include ~/.ssh/config /etc/ssh/ssh_config\n".to_owned(),
            Some(path) => {
                let path = path
                    .canonicalize()
                    .map_err(|error| format!("--ssh-config {}: {error}", path.display()))?;
                format!("Include \"{}\"\n", path.display())
            }
        });
        settings.push_str(DEFAULTS);
        Ok(Self {
            file: unnamed(&settings).map_err(unwritable)?,
            settings,
            secrets: secrets.into(),
        })
    }

    /// The value for `ssh -F`.
    pub fn settings_path(&self) -> String {
        path_of(&self.file)
    }

    /// Keeps the secrets from a child.
    pub fn without_secrets(program: Program) -> Program {
        program.without_env(|name| KEYS.contains(&name))
    }

    fn ssh(&self) -> Program {
        Self::without_secrets(Program::new("ssh")).args(["-F", &self.settings_path()])
    }

    /// Asks ssh what its settings make of a host, and of each jump host before it.
    pub fn route(&self, host: &str, call: Call) -> Result<Route, Halt> {
        let mut route = Route { server: String::new(), jump: None, lax: Vec::new() };
        let mut pending = vec![host.to_owned()];
        for _ in 0..16 {
            let Some(next) = pending.pop() else { break };
            let reply = self.ssh().called("ssh -G").args(["-G", "--", &next]).ask(call)?;
            let shown = String::from_utf8_lossy(&reply.stdout);
            let get = |key: &str| {
                shown.lines().find_map(|line| line.strip_prefix(key)?.strip_prefix(' '))
            };
            let (Some(name), Some(port), Some(checking)) =
                (get("hostname"), get("port"), get("stricthostkeychecking"))
            else {
                return Err(QueryError::new(
                    "ssh -G",
                    Fault::Unreadable("it lacks a setting".to_owned()),
                    "",
                )
                .into());
            };
            if !["true", "accept-new"].contains(&checking) {
                route.lax.push(get("host").unwrap_or(name).to_owned());
            }
            match route.server.is_empty() {
                true => route.server = format!("{name}:{port}"),
                false => route.jump = Some(format!("{name}:{port}")),
            }
            // The hop that is asked about last is the first on the way, which is reached directly.
            let hops = get("proxyjump").into_iter().flat_map(|hops| hops.split(','));
            pending.extend(hops.map(|hop| format!("ssh://{}", hop.trim_start_matches("ssh://"))));
        }
        Ok(route)
    }

    /// Makes these routes accept a new host and refuse a changed key, where the user's settings do not.
    pub fn tighten(&mut self, routes: &[Route]) -> Result<(), QueryError> {
        *self = self.tightened(routes)?;
        Ok(())
    }

    /// As [`Self::tighten`], in a second client.
    pub fn tightened(&self, routes: &[Route]) -> Result<Self, QueryError> {
        let lax: Vec<_> = routes
            .iter()
            .flat_map(|route| &route.lax)
            .map(|name| format!("Host {name}\nStrictHostKeyChecking accept-new\n"))
            .collect();
        let file = unnamed(&format!("{}Match all\n{}", lax.concat(), self.settings));
        let file = file.map_err(|error| {
            QueryError::new("a temporary file", Fault::Inaccessible, error.to_string())
        })?;
        Ok(Self { settings: self.settings.clone(), file, secrets: self.secrets.clone() })
    }

    /// Runs a POSIX shell script. The login shell sees only `sh -s`, which every shell reads alike.
    pub fn run(&self, host: &str, script: &str, call: Call) -> Result<Outcome, Halt> {
        frame::run(
            self.ssh().args(["-T", "--", host, "sh -s"]),
            &format!("ssh {host}"),
            script,
            call,
        )
    }
}

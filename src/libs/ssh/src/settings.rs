//! The settings that every ssh of a guard runs with. They are a file, because `-o` and `-i` do not
//! reach a jump host.

use std::path::{Path, PathBuf};

use ci_guards_core::{Answer, QueryError, files, text};
use ci_guards_process::Program;

use crate::input::read_file_or_pipe;
use crate::memory_file::MemoryFile;

const KEYS: [&str; 2] = ["CI_GUARDS_SSH_KEY", "CI_GUARDS_SSH_JUMP_KEY"];
/// A master connection, or a key that is added to the runner's agent, would outlive the job.
const FORCED: &str = "BatchMode yes\nControlMaster no\nRemoteCommand none\nRequestTTY no\n\
    LogLevel INFO\nAddKeysToAgent no\n";
/// A new machine's key cannot be known, and `UpdateHostKeys` would delete lines of `known_hosts`.
const DEFAULTS: &str = "Match all\nStrictHostKeyChecking accept-new\nUpdateHostKeys no\n\
    ConnectTimeout 10\nServerAliveInterval 10\n";
/// No such variable exists. `ssh -G` shows the name if `Match final` or `CanonicalizeHostname` made
/// ssh read its settings twice, so that a default of the first reading may hide the user's value.
pub(crate) const READ_TWICE: &str = "CI_GUARDS_READ_TWICE";

/// The flags of every guard that runs ssh.
#[derive(Debug, Clone, clap::Args)]
pub struct Flags {
    /// An ssh configuration file to use instead of ~/.ssh/config
    #[arg(long, value_name = "FILE")]
    ssh_config: Option<PathBuf>,

    /// An ssh option that also applies to jump hosts, such as User=ci
    #[arg(long, value_name = "NAME=VALUE")]
    ssh_option: Vec<String>,
}

/// A private key from a variable.
#[derive(Debug)]
pub(crate) struct Key {
    pub(crate) file: MemoryFile,
    /// ssh skips such a key in batch mode, and says nothing.
    pub(crate) has_passphrase: bool,
}

/// The part of the settings that is the same for every host.
#[derive(Debug)]
pub(crate) struct Settings {
    /// What the guard forces, and then all that the user set.
    text: String,
    pub(crate) keys: Vec<Key>,
    /// Whether a variable or `--ssh-option` names a key.
    pub(crate) has_given_key: bool,
    /// The copy of `--ssh-config`, and the path that the user gave.
    config: Option<(MemoryFile, String)>,
}

impl Settings {
    /// The error is a message for the user. The first value of a setting wins, which sets the order.
    pub(crate) fn new(flags: &Flags) -> Result<Self, String> {
        let mut text = FORCED.to_owned();
        let mut keys = Vec::new();
        for name in KEYS {
            let Some(key) = secret(name)? else { continue };
            let file = in_memory(&key)?;
            text += &format!("IdentityFile {}\n", file.path());
            keys.push(Key { file, has_passphrase: has_passphrase(&key) });
        }
        for option in &flags.ssh_option {
            if option.contains(['\n', '\r']) || !option.contains(['=', ' ']) {
                return Err(format!("--ssh-option {option}: write one NAME=VALUE"));
            }
            text += &format!("{option}\n");
        }
        let has_given_key = text.to_lowercase().contains("\nidentityfile");
        let config = match &flags.ssh_config {
            None => None,
            Some(path) => Some((copy_of_config(path)?, path.display().to_string())),
        };
        text += &match &config {
            Some((copy, _)) => format!("Include {}\n", copy.path()),
            None => usual_includes().map_err(|error| error.in_full())?,
        };
        Ok(Self { text, keys, has_given_key, config })
    }

    /// The settings, with the guard's defaults for what the user left open.
    pub(crate) fn with_defaults(&self) -> String {
        format!("{}{DEFAULTS}Match canonical all\nSendEnv {READ_TWICE}\n", self.text)
    }

    /// The user's own say on host keys. The default applies only at the end of a second reading.
    pub(crate) fn users_own(&self) -> String {
        format!("{}Match canonical all\nStrictHostKeyChecking accept-new\n", self.text)
    }

    /// ssh's complaint about its settings, with the user's own name for the file.
    pub(crate) fn with_real_names(&self, stderr: &str) -> String {
        let Some((copy, name)) = &self.config else { return stderr.to_owned() };
        [" ", ":"].iter().fold(stderr.to_owned(), |stderr, after| {
            stderr.replace(&(copy.path() + after), &format!("{name}{after}"))
        })
    }
}

pub(crate) fn without_keys(program: Program) -> Program {
    program.without_env(|name| KEYS.contains(&name))
}

fn in_memory(content: &str) -> Result<MemoryFile, String> {
    MemoryFile::new(content).map_err(|error| format!("could not write a temporary file: {error}"))
}

fn secret(name: &str) -> Result<Option<String>, String> {
    let Some(secret) = text::variable(name) else { return Ok(None) };
    if ci_guards_ci::unexpanded(&secret).is_some() {
        return Err(format!(
            "{name} holds an unexpanded `$(…)`: no pipeline variable has that name"
        ));
    }
    // ssh refuses a key with CRLF, or without its last line break.
    Ok(Some(secret.trim_start_matches('\u{feff}').replace("\r\n", "\n") + "\n"))
}

fn has_passphrase(key: &str) -> bool {
    // In base64, the start of OpenSSH's format, and what follows it if the cipher is `none`.
    let cipher = key.split_once("b3BlbnNzaC1rZXktdjEAAAAA").map(|(_, rest)| rest);
    cipher.map_or(key.contains("ENCRYPTED"), |cipher| !cipher.starts_with("BG5vbmU"))
}

/// `Include` checks a file's owner and mode, and expands its name. `ssh -F` does neither.
fn copy_of_config(path: &Path) -> Result<MemoryFile, String> {
    if path.as_os_str().eq_ignore_ascii_case("none") {
        return in_memory("");
    }
    let content =
        read_file_or_pipe(path).map_err(|error| format!("--ssh-config {}", error.in_full()))?;
    in_memory(&content)
}

/// `Include` finds `~` through `$HOME`, and ssh finds its own settings through the account. In a
/// container job the two differ.
fn usual_includes() -> Result<String, QueryError> {
    let uid = rustix::process::getuid().as_raw().to_string();
    let mut of_account = String::new();
    if let Answer::Found(accounts) = files::read_text(Path::new("/etc/passwd"), 256)? {
        let mut accounts = accounts.lines().map(|line| line.split(':').collect::<Vec<_>>());
        if let Some([_, _, _, _, _, home, ..]) =
            accounts.find(|fields| fields.get(2) == Some(&uid.as_str())).as_deref()
            && text::variable("HOME").is_some_and(|variable| variable != *home)
        {
            of_account = format!("\"{home}/.ssh/config\"");
        }
    }
    Ok(format!("Include ~/.ssh/config {of_account} /etc/ssh/ssh_config\n"))
}

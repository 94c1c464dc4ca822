//! One run of the command: its words, and a folder with an `ssh`, `scp` and `sftp` that read the
//! guard's settings and record each login.

use std::ffi::OsString;
use std::fs::OpenOptions;
use std::io::{self, Write};
use std::os::fd::{AsRawFd, OwnedFd};
use std::os::unix::fs::{OpenOptionsExt, PermissionsExt};
use std::path::{Path, PathBuf};

use ci_guards_core::text::shell_word;
use ci_guards_core::{Answer, Fault, QueryError, files};
use ci_guards_ssh::{Client, Destination};
use rustix::fs::{Mode, OFlags};
use tempfile::TempDir;

/// How far the command's last ssh got.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Login {
    Made,
    NotMade,
}

pub(super) struct Workspace {
    folder: TempDir,
    /// Gives the folder a path without spaces: ssh passes `-F` to a jump host's ssh unquoted.
    opened: OwnedFd,
    settings: String,
    pinning: String,
    /// The name and real path of each of OpenSSH's programs that is installed.
    programs: Vec<(&'static str, PathBuf)>,
}

pub(super) struct Task<'a> {
    pub(super) index: usize,
    pub(super) host: Option<&'a str>,
    pub(super) words: Vec<OsString>,
    pub(super) folder: PathBuf,
}

pub(super) fn unwritable(error: io::Error) -> QueryError {
    QueryError::new("a temporary folder", Fault::Unwritable, error.to_string())
}

impl Workspace {
    pub(super) fn new(client: &Client) -> Result<Self, QueryError> {
        // Under a wide umask, another user could otherwise swap the `ssh` in it.
        let private = PermissionsExt::from_mode(0o700);
        let folder = tempfile::Builder::new().prefix("wait-ssh-").permissions(private).tempdir();
        let folder = folder.map_err(unwritable)?;
        let mut programs = Vec::new();
        for name in ["ssh", "scp", "sftp"] {
            if let Answer::Found(real) = files::find_program(name)? {
                programs.push((name, std::path::absolute(real).map_err(unwritable)?));
            }
        }
        let opened = rustix::fs::open(folder.path(), OFlags::PATH | OFlags::CLOEXEC, Mode::empty());
        let opened = opened.map_err(|error| unwritable(error.into()))?;
        let (settings, pinning) = (client.settings_path_for_command(), client.pinning_arguments());
        Ok(Self { folder, opened, settings, pinning, programs })
    }

    pub(super) fn path(&self) -> &Path {
        self.folder.path()
    }

    pub(super) fn task<'a>(
        &self,
        index: usize,
        host: Option<&'a str>,
        words: &[OsString],
    ) -> Result<Task<'a>, QueryError> {
        let destination = host.map(Destination::parse).transpose();
        let destination = destination.map_err(|problem| unwritable(io::Error::other(problem)))?;
        let filled = |word: &OsString| match (host.zip(destination.as_ref()), word.to_str()) {
            (Some((host, destination)), Some(word)) => {
                word.replace("{}:", &(destination.before_path() + ":")).replace("{}", host).into()
            }
            _ => word.clone(),
        };
        let folder = self.path().join(index.to_string());
        self.write_wrappers(index, destination.as_ref()).map_err(unwritable)?;
        Ok(Task { index, host, words: words.iter().map(filled).collect(), folder })
    }

    fn write_wrappers(&self, index: usize, host: Option<&Destination>) -> io::Result<()> {
        let folder = self.path().join(index.to_string());
        // Nothing reads these files before all are written, so they need no draft.
        let write = |name: &str, content: String| {
            let mut options = OpenOptions::new();
            let mut file =
                options.write(true).create_new(true).mode(0o700).open(folder.join(name))?;
            file.write_all(content.as_bytes())
        };
        let quoted = |path: &Path| shell_word(&path.to_string_lossy()).into_owned();
        std::fs::create_dir_all(folder.join("bin"))?;
        write("logins", String::new())?;

        // `{}:PATH` has no place for a port. `ssh.sh` looks for the name after `SendEnv`.
        let port = host.and_then(|host| Some((host.name(), host.port()?)));
        let port: String =
            port.iter().map(|(name, port)| format!("Host {name}\nPort {port}\n")).collect();
        write(
            "settings",
            format!("{port}Match all\nInclude {}\nSendEnv CI_GUARDS_SETTINGS\n", self.settings),
        )?;

        let settings =
            format!("/proc/{}/fd/{}/{index}/settings", std::process::id(), self.opened.as_raw_fd());
        for (name, real) in &self.programs {
            let (folder, real) = (quoted(&folder), quoted(real));
            let pinning = shell_word(&self.pinning);
            let variables = format!(
                "#!/bin/sh\nfolder={folder} real={real} settings={settings} pinning={pinning}\n"
            );
            let body = match *name {
                "ssh" => include_str!("ssh.sh"),
                // They start ssh by a fixed path, and not from PATH.
                _ => "exec \"$real\" -S \"$folder/bin/ssh\" \"$@\"\n",
            };
            write(&format!("bin/{name}"), variables + body)?;
        }
        Ok(())
    }
}

impl Task<'_> {
    pub(super) fn path_variable(&self) -> OsString {
        let mut path = self.folder.join("bin").into_os_string();
        path.extend([":".into(), std::env::var_os("PATH").unwrap_or_default()]);
        path
    }

    /// Empty if the command started no ssh, or removed the record.
    pub(super) fn last_login(&self) -> Result<Answer<Login>, QueryError> {
        let Answer::Found(record) = files::read_text(&self.folder.join("logins"), 64)? else {
            return Ok(Answer::Empty);
        };
        let Some((_, after)) = record.rsplit_once("started ") else { return Ok(Answer::Empty) };
        let mut lines = after.lines();
        let made = lines.next().map(|pid| format!("made {pid}"));
        let is_made = lines.any(|line| Some(line) == made.as_deref());
        Ok(Answer::Found(if is_made { Login::Made } else { Login::NotMade }))
    }
}

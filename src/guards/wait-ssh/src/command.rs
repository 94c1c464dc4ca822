//! The trailing command, with the same keys and settings.

use std::ffi::OsString;
use std::io;
use std::os::unix::fs::PermissionsExt;
use std::sync::{Mutex, PoisonError};
use std::time::Duration;

use ci_guards_ssh::{Client, Reading, Trouble, was_cut_off};
use ci_guards_step::supervise::{Exit, Limits, Tree, Watcher};
use ci_guards_step::{Call, Fault, Halt, Program, Report, State, Step, text};
use tempfile::TempDir;

use crate::{Args, side_by_side};

const MOST_TRIES: u32 = 4;
/// Below the limit of an sshd that all hosts may share.
const AT_ONCE: usize = 8;
const KEPT_BYTES: usize = 16 << 10;
const NO_LIMIT: Duration = Duration::from_secs(365 * 86_400);

/// The end of a command's output.
#[derive(Default)]
struct Tail(Mutex<Vec<u8>>);

impl Watcher for Tail {
    fn output(&self, _: usize, bytes: &[u8]) {
        let mut kept = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        kept.extend(bytes);
        let surplus = kept.len().saturating_sub(KEPT_BYTES);
        kept.drain(..surplus);
    }

    fn tick(&self, _: Duration, _: &Tree) {}

    fn ending(&self) {}
}

/// A folder with an `ssh`, `scp` and `sftp` that read the guard's settings.
fn shims(client: &Client) -> io::Result<TempDir> {
    let folder = tempfile::Builder::new().prefix("wait-ssh-").tempdir()?;
    for (name, real) in ["ssh", "scp", "sftp"]
        .into_iter()
        .flat_map(|name| which::which(name).map(|real| (name, real)))
    {
        let path = folder.path().join(name);
        std::fs::write(
            &path,
            format!(
                "#!/bin/sh\nexec {} -F {} \"$@\"\n",
                text::shell_word(&real.to_string_lossy()),
                client.settings_path()
            ),
        )?;
        std::fs::set_permissions(path, PermissionsExt::from_mode(0o700))?;
    }
    Ok(folder)
}

pub(crate) fn run(args: &Args, client: &Client, hosts: &[String], step: &Step) -> Report {
    let shims = match shims(client) {
        Ok(shims) => shims,
        Err(error) => {
            return Report::new(
                State::QueryFailed,
                "query-error",
                format!("could not write a temporary file: {error}"),
            );
        }
    };
    let mut path = shims.path().as_os_str().to_owned();
    path.extend([":".into(), std::env::var_os("PATH").unwrap_or_default()]);
    let runner = Runner { args, path, step };
    let is_for_each = args.words.iter().any(|word| word.to_string_lossy().contains("{}"));
    let results = match is_for_each {
        true => side_by_side(hosts, AT_ONCE, |host| runner.with_retries(Some(host))),
        false => vec![runner.with_retries(None)],
    };
    let failures = match results.into_iter().collect::<Result<Vec<_>, _>>() {
        Ok(all) => all.into_iter().flatten().collect::<Vec<_>>(),
        Err(halt) => {
            return Report::halted(&halt, "the hosts are ready, but the command has no result");
        }
    };
    let (codes, failures): (Vec<_>, Vec<_>) = failures.into_iter().unzip();
    let report = match failures.is_empty() {
        true => Report::new(
            State::Ok,
            "ready",
            format!("{} ready, and the command succeeded", text::count(hosts.len(), "host")),
        ),
        false => Report::new(
            State::Failed,
            "command-failed",
            format!("the hosts are ready, but the command {}", failures.join(", and ")),
        ),
    };
    report.field("exit_code", codes.first().copied().unwrap_or(0))
}

struct Runner<'a> {
    args: &'a Args,
    path: OsString,
    step: &'a Step,
}

impl Runner<'_> {
    /// If it failed, its exit code and that in words.
    fn with_retries(&self, host: Option<&str>) -> Result<Option<(i32, String)>, Halt> {
        let label: String = host.iter().map(|host| format!(" for {host}")).collect();
        let mut tries = 0;
        loop {
            let (code, said) = self.once(host)?;
            tries += 1;
            if code == 0 || tries == MOST_TRIES || !self.may_repeat(code, &said) {
                return Ok((code != 0).then(|| (code, format!("exited with code {code}{label}"))));
            }
            self.step.say(&format!("the command lost its connection{label}; trying again"));
            self.step.sleep(Duration::from_secs(1 << (tries - 1)))?;
        }
    }

    fn may_repeat(&self, code: i32, said: &str) -> bool {
        let is_rsync =
            std::path::Path::new(&self.args.words[0]).ends_with("rsync") || self.is_rsync_script();
        if was_cut_off(said) || is_rsync && [10, 30, 35].contains(&code) {
            return self.args.repeat || is_rsync && [10, 12, 30, 35, 255].contains(&code);
        }
        let last_words = said.lines().rev().take(5).collect::<Vec<_>>().join("\n");
        match Trouble::of(&last_words) {
            Some(trouble) => [1, 4, 12, 255].contains(&code) && trouble.reading == Reading::Wait,
            // rsync may end ssh before ssh has said that the connection broke.
            None => is_rsync && code == 12,
        }
    }

    /// The input `run`, if it is one rsync and nothing else.
    fn is_rsync_script(&self) -> bool {
        let script = self.args.words.last().map(|word| word.to_string_lossy()).unwrap_or_default();
        script.trim().starts_with("rsync ")
            && !script.trim().replace("\\\n", "").contains(['\n', ';', '&', '|'])
    }

    /// Its exit code, and the end of what it printed.
    fn once(&self, host: Option<&str>) -> Result<(i32, String), Halt> {
        let mut words = self.args.words.iter().map(|word| match (host, word.to_str()) {
            (Some(host), Some(text)) => text.replace("{}", host).into(),
            _ => word.clone(),
        });
        let program = Client::without_secrets(
            Program::new(words.next().unwrap_or_default()).args(words).env("PATH", &self.path),
        );
        let Some(host) = host else {
            let tail = Tail::default();
            let ended = program.supervise(self.step, Limits::default(), &tail)?;
            self.step.checkpoint()?;
            let code = if let Some(Exit::Code(code)) = ended.exit { code } else { 137 };
            return Ok((
                code,
                String::from_utf8_lossy(
                    &tail.0.into_inner().unwrap_or_else(PoisonError::into_inner),
                )
                .into_owned(),
            ));
        };
        // Each host's output is shown in one piece, when its command has ended.
        let attempt = program.attempt(b"", Call::within(self.step, NO_LIMIT))?;
        let printed =
            [format!("{host}:\n").as_bytes(), &attempt.stdout, attempt.stderr.as_bytes()].concat();
        if let Err(error) = self.step.relay(&printed) {
            self.step.warn(&format!("could not pass the command's output on: {error}"));
        }
        Ok((
            attempt.fault.map_or(0, |fault| if let Fault::Exit(code) = fault { code } else { 137 }),
            attempt.stderr,
        ))
    }
}

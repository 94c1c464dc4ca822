//! Runs a program with a cap on its output and its time, and asserts on the result with `assert_cmd`.
//!
//! `assert_cmd::Command` does not start it, because that keeps output without a limit and cannot
//! show it or send a signal before the end.

use std::ffi::{OsStr, OsString};
use std::io::Read;
use std::os::unix::process::ExitStatusExt;
use std::process::{Child, Command, ExitStatus, Output, Stdio};
use std::sync::{Arc, Mutex};
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};
use std::{env, fmt};

use assert_cmd::assert::{Assert, OutputAssertExt};
use predicates::prelude::*;
use predicates::str::contains;
use rustix::process::{Pid, Signal, kill_process};
use serde_json::Value;

use crate::{comes_true, eventually, repo};

const OUTPUT_CAP: u64 = 32 << 20;
const TIME_CAP: Duration = Duration::from_secs(600);
const LEAST_NAP: Duration = Duration::from_millis(3);
const MOST_NAP: Duration = Duration::from_millis(40);

/// A command that inherits only PATH, which gains the tools that `scripts/setup` installed.
/// `quick_start.pth` explains the other variable.
pub fn command(program: impl AsRef<OsStr>) -> Command {
    let mut command = Command::new(program);
    command.env_clear().env("PATH", path()).env("E2E_QUICK_START", "1");
    command
}

pub(crate) fn path() -> OsString {
    let tools = ["python", "python-checks", "conda", "node", "nextest"]
        .map(|tool| repo().join(format!(".tools/{tool}/bin")));
    let inherited = env::var_os("PATH").unwrap();
    env::join_paths(tools.into_iter().chain(env::split_paths(&inherited))).unwrap()
}

pub trait Start {
    fn start(&mut self) -> Running;

    fn run(&mut self) -> Run {
        self.start().finish()
    }
}

impl Start for Command {
    fn start(&mut self) -> Running {
        start_with_stdout(self, Stdio::piped())
    }
}

/// Only a piped `stdout` is captured.
pub(crate) fn start_with_stdout(command: &mut Command, stdout: Stdio) -> Running {
    let started = Instant::now();
    let spawned = command.stdin(Stdio::null()).stdout(stdout).stderr(Stdio::piped()).spawn();
    let program = command.get_program();
    let mut child =
        spawned.unwrap_or_else(|e| panic!("{program:?}: {e}; scripts/test installs the tools"));
    let stdout = child.stdout.take().map_or_else(|| Pipe::drain(std::io::empty()), Pipe::drain);
    let stderr = Pipe::drain(child.stderr.take().unwrap());
    let label = format!("{program:?} {:?}", command.get_args().collect::<Vec<_>>());
    Running { child, stdout, stderr, started, label }
}

struct Pipe {
    bytes: Arc<Mutex<Vec<u8>>>,
    reader: JoinHandle<()>,
}

impl Pipe {
    fn drain(source: impl Read + Send + 'static) -> Self {
        let bytes = Arc::new(Mutex::new(Vec::new()));
        let (sink, mut source) = (bytes.clone(), source.take(OUTPUT_CAP));
        let reader = thread::spawn(move || {
            let mut buffer = [0; 16384];
            while let Ok(length @ 1..) = source.read(&mut buffer) {
                sink.lock().unwrap().extend(&buffer[..length]);
            }
        });
        Self { bytes, reader }
    }

    fn text(&self) -> String {
        String::from_utf8_lossy(&self.bytes.lock().unwrap()).into_owned()
    }
}

pub struct Running {
    child: Child,
    stdout: Pipe,
    stderr: Pipe,
    started: Instant,
    label: String,
}

impl Running {
    #[track_caller]
    pub fn await_text(&self, text: &str) -> &Self {
        comes_true(|| self.so_far(ExitStatus::default()).log().contains(text));
        self.so_far(ExitStatus::default()).expect_text(text);
        self
    }

    pub fn pid(&self) -> u32 {
        self.child.id()
    }

    pub fn signal(&self, signal: Signal) {
        kill_process(Pid::from_child(&self.child), signal).unwrap();
    }

    pub fn finish(self) -> Run {
        self.finish_within(TIME_CAP)
    }

    /// Kills the program once it has run for `cap`.
    pub(crate) fn finish_within(mut self, cap: Duration) -> Run {
        let status = loop {
            match self.child.try_wait().unwrap() {
                Some(status) => break status,
                None if self.started.elapsed() > cap => self.child.kill().unwrap(),
                None => thread::sleep((self.started.elapsed() / 20).clamp(LEAST_NAP, MOST_NAP)),
            }
        };
        let took = self.started.elapsed();
        let closed = || self.stdout.reader.is_finished() && self.stderr.reader.is_finished();
        eventually(&format!("the children of {} let go of its output", self.label), closed);
        Run { took, ..self.so_far(status) }
    }

    fn so_far(&self, status: ExitStatus) -> Run {
        Run {
            code: status.code().unwrap_or_else(|| -status.signal().unwrap()),
            stdout: self.stdout.text(),
            stderr: self.stderr.text(),
            took: self.started.elapsed(),
            status,
            label: self.label.clone(),
        }
    }
}

#[derive(Clone)]
pub struct Run {
    /// The exit code, or minus the signal that killed the program.
    pub code: i32,
    pub stdout: String,
    pub stderr: String,
    pub took: Duration,
    status: ExitStatus,
    label: String,
}

impl Run {
    pub fn log(&self) -> String {
        format!("{}\n{}", self.stdout, self.stderr)
    }

    /// For any other predicate, as in `run.assert().stderr(is_empty())`.
    pub fn assert(&self) -> Assert {
        let (stdout, stderr) = (self.stdout.clone(), self.stderr.clone());
        let output = Output { status: self.status, stdout: stdout.into(), stderr: stderr.into() };
        let context = format!("{}: exit {} after {:.1?}", self.label, self.code, self.took);
        output.assert().append_context("command", context)
    }

    #[track_caller]
    pub fn expect_exit(&self, code: i32) -> &Self {
        match code {
            0.. => drop(self.assert().code(code)),
            _ => assert_eq!(self.status.signal(), Some(-code), "{self}"),
        }
        self
    }

    #[track_caller]
    pub fn expect_text(&self, text: &str) -> &Self {
        self.expect_log(contains(text))
    }

    #[track_caller]
    pub fn expect_no_text(&self, text: &str) -> &Self {
        self.expect_log(contains(text).not())
    }

    /// Checks both streams as one. `Assert` would take only one, and print it three times.
    #[track_caller]
    pub fn expect_log(&self, predicate: impl Predicate<str>) -> &Self {
        assert!(predicate.eval(&self.log()), "expected {predicate} of {self}");
        self
    }

    /// Checks that a guard kept to its deadline, with the 2 s that it is allowed on top.
    #[track_caller]
    pub fn expect_within(&self, deadline_seconds: u64) -> &Self {
        assert!(self.took <= Duration::from_secs(deadline_seconds + 2), "too slow: {self}");
        self
    }

    /// Checks the exit code and reason of a run under `--json`.
    #[track_caller]
    pub fn expect_result(&self, code: i32, reason: &str) -> &Self {
        assert!(self.expect_exit(code).json()["reason"] == reason, "expected {reason} from {self}");
        self
    }

    #[track_caller]
    pub fn json(&self) -> Value {
        serde_json::from_str(&self.stdout).unwrap_or_else(|error| panic!("{error} in {self}"))
    }
}

impl fmt::Display for Run {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}", self.assert())
    }
}

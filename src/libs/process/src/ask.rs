//! Runs another program as a query, with a deadline and a limit on its output.

use std::io::{self, Read, Seek, Write};
use std::process::{Child, ExitStatus, Stdio};
use std::sync::mpsc::{self, Receiver, RecvTimeoutError, SyncSender};
use std::thread;
use std::time::{Duration, Instant};

use ci_guards_core::{Fault, Halt, QueryError, Signal};
use ci_guards_step::{Call, TICK};

use crate::program::Program;
use crate::queries::queries;

const STDOUT_CAP: usize = 64 << 20;
/// A line for each of tens of thousands of items still fits.
const STDERR_CAP: usize = 8 << 20;
/// How long stderr may stay open after the exit. A shared ssh connection holds it for good.
const STDERR_LINGER: Duration = Duration::from_millis(500);

/// All that a program printed before it exited 0.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Reply {
    /// Its stdout.
    pub stdout: Vec<u8>,
    /// Its stderr.
    pub stderr: String,
}

/// All that a program printed, however it ended. It is an answer only if the output itself proves that.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Attempt {
    /// Its stdout.
    pub stdout: Vec<u8>,
    /// Its stderr.
    pub stderr: String,
    /// `None` after an exit code of 0.
    pub fault: Option<Fault>,
}

impl Program {
    /// Runs the program to its end. Output counts only together with an exit code of 0.
    pub fn ask(self, call: Call) -> Result<Reply, Halt> {
        let name = self.name.clone();
        let Attempt { stdout, stderr, fault } = self.attempt(b"", call)?;
        match fault {
            None => Ok(Reply { stdout, stderr }),
            // Some programs explain a failure on stdout.
            Some(fault @ (Fault::Exit(_) | Fault::Killed(_))) if stderr.trim().is_empty() => {
                Err(QueryError::new(name, fault, String::from_utf8_lossy(&stdout)).into())
            }
            Some(fault) => Err(QueryError::new(name, fault, stderr).into()),
        }
    }

    /// Runs the program with `input` as its stdin, and keeps what it printed even if it fails.
    pub fn attempt(self, input: &[u8], call: Call) -> Result<Attempt, Halt> {
        call.step.checkpoint()?;
        call.step.trace(|| format!("run: {}", self.shown()));
        let (name, started) = (self.name.clone(), Instant::now());
        let result = self.capture(input, call);
        call.step.trace(|| {
            let end = match &result {
                Ok(Attempt { fault: Some(fault), .. }) => format!("{name} {fault}"),
                Ok(reply) => {
                    format!("{name} exited with code 0 and printed {} bytes", reply.stdout.len())
                }
                Err(halt) => halt.to_string(),
            };
            format!("{end}, after {:.3}s", started.elapsed().as_secs_f64())
        });
        result
    }

    fn capture(self, input: &[u8], call: Call) -> Result<Attempt, Halt> {
        let stdin = stdin_of(input)
            .map_err(|error| QueryError::new(&self.name, Fault::Io, error.to_string()))?;
        let mut running = queries();
        let mut child = self.spawn([stdin, Stdio::piped(), Stdio::piped()], true)?;
        running.push(child.id());
        drop(running);

        let mut capture = Capture { most_output: self.most_output, ..Capture::default() };
        let ended = capture.run(&mut child, call);
        if ended.is_err() {
            kill(&mut child);
        }
        queries().retain(|pid| *pid != child.id());
        let fault = match ended {
            Ok(status) => (!status.success()).then(|| fault_of(status)),
            Err(Stop::Fault(fault)) => Some(fault),
            Err(Stop::Io(error)) => {
                return Err(QueryError::new(self.name, Fault::Io, error.to_string()).into());
            }
            Err(Stop::Signal(signal)) => return Err(signal.into()),
        };
        let stderr = String::from_utf8_lossy(&capture.stderr.bytes).into_owned();
        Ok(Attempt { stdout: capture.stdout.bytes, stderr, fault })
    }
}

/// A file, because a pipe would block on a program that reads nothing.
fn stdin_of(input: &[u8]) -> io::Result<Stdio> {
    if input.is_empty() {
        return Ok(Stdio::null());
    }
    // In memory where that can be, so that it needs no temporary folder.
    #[cfg(target_os = "linux")]
    let mut file =
        std::fs::File::from(rustix::fs::memfd_create("stdin", rustix::fs::MemfdFlags::CLOEXEC)?);
    #[cfg(not(target_os = "linux"))]
    let mut file = tempfile::tempfile()?;
    file.write_all(input)?;
    file.rewind()?;
    Ok(file.into())
}

pub(super) fn fault_of(status: ExitStatus) -> Fault {
    #[cfg(unix)]
    if let Some(signal) = std::os::unix::process::ExitStatusExt::signal(&status) {
        return Fault::Killed(signal);
    }
    status.code().map_or(Fault::Io, Fault::Exit)
}

/// Ends the child and its process group: a site's wrapper script has children of its own.
fn kill(child: &mut Child) {
    #[cfg(unix)]
    {
        use rustix::process::{Pid, Signal, kill_process_group};
        let _ = kill_process_group(Pid::from_child(child), Signal::KILL);
    }
    let _ = child.kill();
    // One that is stuck in the kernel cannot be reaped, and must not hold the guard.
    let give_up = Instant::now() + Duration::from_millis(100);
    while matches!(child.try_wait(), Ok(None)) && Instant::now() < give_up {
        thread::sleep(Duration::from_millis(1));
    }
}

enum Stop {
    Fault(Fault),
    Io(io::Error),
    Signal(Signal),
}

#[derive(Clone, Copy)]
enum Pipe {
    Stdout,
    Stderr,
}

/// Bytes from a pipe; none at its end.
type Chunk = (Pipe, io::Result<Vec<u8>>);

#[derive(Default)]
struct Collected {
    bytes: Vec<u8>,
    closed: bool,
}

#[derive(Default)]
struct Capture {
    most_output: Option<usize>,
    stdout: Collected,
    stderr: Collected,
}

impl Capture {
    fn run(&mut self, child: &mut Child, call: Call) -> Result<ExitStatus, Stop> {
        let (sender, chunks) = mpsc::sync_channel(16);
        read_in_thread(Pipe::Stdout, child.stdout.take(), sender.clone()).map_err(Stop::Io)?;
        read_in_thread(Pipe::Stderr, child.stderr.take(), sender).map_err(Stop::Io)?;

        let mut exited_at = None;
        // A child's pipes close a moment before its exit can be seen.
        let mut nap = Duration::from_micros(20);
        loop {
            call.step.checkpoint().map_err(Stop::Signal)?;
            // While stdout is open the reply is not whole, whoever holds it.
            if self.stdout.closed
                && let Some(status) = child.try_wait().map_err(Stop::Io)?
                && (self.stderr.closed
                    || exited_at.get_or_insert_with(Instant::now).elapsed() >= STDERR_LINGER)
            {
                return Ok(status);
            }
            if call.is_over() {
                return Err(Stop::Fault(Fault::TimedOut(call.limit())));
            }
            if self.stdout.closed && self.stderr.closed {
                thread::sleep(nap);
                nap = (nap * 2).min(TICK);
            } else {
                self.receive(&chunks)?;
            }
        }
    }

    fn receive(&mut self, chunks: &Receiver<Chunk>) -> Result<(), Stop> {
        let (pipe, chunk) = match chunks.recv_timeout(TICK) {
            Ok(received) => received,
            Err(RecvTimeoutError::Timeout) => return Ok(()),
            Err(lost) => return Err(Stop::Io(io::Error::other(lost))),
        };
        let (collected, cap) = match pipe {
            Pipe::Stdout => (&mut self.stdout, self.most_output.unwrap_or(STDOUT_CAP)),
            Pipe::Stderr => (&mut self.stderr, STDERR_CAP),
        };
        let chunk = chunk.map_err(Stop::Io)?;
        if collected.bytes.len() + chunk.len() > cap {
            return Err(Stop::Fault(Fault::TooLong(cap)));
        }
        collected.closed = chunk.is_empty();
        collected.bytes.extend(chunk);
        Ok(())
    }
}

fn read_in_thread(
    pipe: Pipe,
    source: Option<impl Read + Send + 'static>,
    sender: SyncSender<Chunk>,
) -> io::Result<()> {
    let mut source = source.ok_or_else(|| io::Error::other("the child has no pipe"))?;
    let read = move || {
        let mut buffer = vec![0; 64 * 1024];
        loop {
            let chunk = match source.read(&mut buffer) {
                Err(error) if error.kind() == io::ErrorKind::Interrupted => continue,
                result => result.map(|length| buffer[..length].to_vec()),
            };
            let more = matches!(&chunk, Ok(bytes) if !bytes.is_empty());
            if sender.send((pipe, chunk)).is_err() || !more {
                return;
            }
        }
    };
    thread::Builder::new().spawn(read).map(drop)
}

#[cfg(all(test, unix))]
mod tests {
    use super::*;
    use ci_guards_step::Step;

    const AMPLE: Duration = Duration::from_secs(30);

    fn ask(program: Program, limit: Duration) -> Result<Reply, (Fault, String)> {
        let step = Step::for_test();
        program.ask(Call::within(&step, limit)).map_err(|halt| match halt {
            Halt::Query(error) => (error.fault, error.said),
            other => panic!("{other}"),
        })
    }

    fn sh(script: &str) -> Program {
        Program::new("sh").args(["-c", script])
    }

    #[test]
    fn a_reply_holds_both_streams_and_stdin_is_closed() {
        let reply = ask(sh("cat; head -c 300000 /dev/zero; echo note >&2"), AMPLE).unwrap();
        assert_eq!((reply.stdout.len(), reply.stderr.as_str()), (300_000, "note\n"));
    }

    #[test]
    fn output_without_exit_0_is_no_reply() {
        let table = [
            ("echo rows; echo why >&2; exit 3", Fault::Exit(3), "why"),
            ("echo why; exit 1", Fault::Exit(1), "why"),
            ("kill -9 $$", Fault::Killed(9), ""),
            ("yes", Fault::TooLong(STDOUT_CAP), ""),
        ];
        for (script, fault, said) in table {
            assert_eq!(ask(sh(script), AMPLE), Err((fault, said.to_owned())), "{script}");
        }
        assert_eq!(ask(sh("yes >&2"), AMPLE).unwrap_err().0, Fault::TooLong(STDERR_CAP));
        assert_eq!(ask(Program::new("no-such-program"), AMPLE).unwrap_err().0, Fault::Missing);
    }

    #[test]
    fn a_reply_is_not_whole_until_the_child_exits_and_stdout_closes() {
        let limit = Duration::from_millis(300);
        for script in ["sleep 60 & echo part", "exec >&- 2>&-; sleep 60"] {
            assert_eq!(ask(sh(script), limit).unwrap_err().0, Fault::TimedOut(limit), "{script}");
        }
    }

    #[test]
    fn a_helper_that_keeps_stderr_open_does_not_hold_the_reply() {
        let reply = ask(sh("sleep 6 >/dev/null & echo whole"), Duration::from_secs(5)).unwrap();
        assert_eq!(reply.stdout, b"whole\n");
    }

    #[cfg(target_os = "linux")]
    #[test]
    fn a_time_out_ends_the_grandchildren_too() {
        let (_, pid) = ask(sh("sleep 60 & echo $! >&2; wait"), Duration::from_secs(1)).unwrap_err();
        let pid: u32 = pid.parse().unwrap();
        let alive = || crate::proc::Process::find(pid).is_some();
        let give_up = Instant::now() + Duration::from_secs(10);
        while alive() {
            assert!(Instant::now() < give_up, "{pid} survived");
            thread::sleep(TICK);
        }
    }
}

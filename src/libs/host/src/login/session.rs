//! One running `serve.sh`, and the framing of its requests and replies.

use std::io::{self, Read, Write};
use std::os::unix::process::CommandExt;
use std::process::{Child, Command, Stdio};
use std::sync::mpsc::{self, Receiver, Sender, SyncSender};
use std::thread;
use std::time::{Duration, Instant};

use ci_guards_core::{Fault, Signal, text};
use ci_guards_step::Call;
use memchr::memmem;

const MOST_REPLY_BYTES: usize = 64 << 20;
const MOST_STDERR_BYTES: usize = 1 << 14;
const TICK: Duration = Duration::from_millis(20);
/// How long ssh gets to say why its stdout has closed.
const LAST_WORDS: Duration = Duration::from_millis(200);
/// The far end acknowledges a request at once. A connection that stays silent for a third of the
/// call's time, within these bounds, is given up, which leaves the rest for a new login.
const SHORTEST_SILENCE: Duration = Duration::from_secs(1);
const LONGEST_SILENCE: Duration = Duration::from_secs(11);

/// How a script ended.
#[derive(Debug)]
pub(crate) struct Response {
    pub(super) status: i32,
    pub(super) stdout: Vec<u8>,
    pub(super) stderr: String,
}

#[derive(Debug)]
pub(super) enum NoReply {
    Signal(Signal),
    /// The script began and is still running. The session takes further requests.
    Slow,
    /// The session is of no more use.
    Broken(Fault),
}

enum Chunk {
    /// Empty at the end.
    Stdout(Vec<u8>),
    Stderr(Vec<u8>),
}

#[derive(Debug)]
pub(super) struct Session {
    child: Child,
    requests: Sender<Vec<u8>>,
    chunks: Receiver<Chunk>,
    stderr: Vec<u8>,
    /// Whether the login is over, which may rightly take long.
    has_answered: bool,
}

impl Session {
    /// `shell` runs `bash -s` somewhere. `preamble` runs there once.
    pub(super) fn start(mut shell: Command, preamble: &[u8]) -> io::Result<Self> {
        shell.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
        // Ctrl-C must not end the connection that the clean-up needs.
        let mut child = shell.process_group(0).spawn()?;
        let (Some(mut stdin), Some(stdout), Some(stderr)) =
            (child.stdin.take(), child.stdout.take(), child.stderr.take())
        else {
            return Err(io::Error::other("the child has no pipes"));
        };
        let (requests, to_send) = mpsc::channel::<Vec<u8>>();
        let (received, chunks) = mpsc::sync_channel(64);
        // A failed write shows as the end of stdout.
        thread::spawn(move || to_send.iter().try_for_each(|request| stdin.write_all(&request)));
        forward(stdout, Chunk::Stdout, received.clone());
        forward(stderr, Chunk::Stderr, received);

        let session = Self { child, requests, chunks, stderr: Vec::new(), has_answered: false };
        session.send([include_bytes!("serve.sh"), preamble, b"\nserve\n"].concat());
        Ok(session)
    }

    fn send(&self, bytes: Vec<u8>) {
        // If the writer has stopped, the reader reports it.
        let _ = self.requests.send(bytes);
    }

    /// Runs a bash script. Banners, and what an abandoned script printed, fall outside its marks.
    pub(super) fn ask(
        &mut self,
        script: &[u8],
        input: &[u8],
        call: Call,
    ) -> Result<Response, NoReply> {
        call.step.checkpoint().map_err(NoReply::Signal)?;
        let mark = format!("{:032x}", fastrand::u128(..));
        self.send([format!("{mark} {}\n", input.len()).as_bytes(), script, b"\0", input].concat());
        let (end, mut bytes) = (format!("{mark}-end"), Vec::new());
        let silence = (call.limit() / 3).clamp(SHORTEST_SILENCE, LONGEST_SILENCE);
        let mut heard = Instant::now();
        let has_begun = |bytes: &[u8]| memmem::find(bytes, mark.as_bytes()).is_some();
        loop {
            call.step.checkpoint().map_err(NoReply::Signal)?;
            match self.chunks.recv_timeout(TICK) {
                Ok(Chunk::Stderr(said)) => self.keep(&said),
                Ok(Chunk::Stdout(chunk)) if !chunk.is_empty() => {
                    let unsearched = bytes.len().saturating_sub(end.len());
                    bytes.extend(chunk);
                    heard = Instant::now();
                    if let Some(at) = memmem::find(&bytes[unsearched..], end.as_bytes()) {
                        self.has_answered = true;
                        let fault =
                            Fault::Unreadable("its framing markers are out of order".to_owned());
                        return parse(&bytes[..unsearched + at], &mark)
                            .ok_or(NoReply::Broken(fault));
                    }
                }
                Err(mpsc::RecvTimeoutError::Timeout) => {
                    // An upload is acknowledged behind its own bytes.
                    if self.has_answered
                        && input.is_empty()
                        && heard.elapsed() >= silence
                        && !has_begun(&bytes)
                    {
                        return Err(NoReply::Broken(Fault::TimedOut(silence)));
                    }
                }
                _ => {
                    self.await_last_words();
                    return Err(NoReply::Broken(Fault::Unreachable));
                }
            }
            if bytes.len() > MOST_REPLY_BYTES {
                return Err(NoReply::Broken(Fault::TooLong(MOST_REPLY_BYTES)));
            }
            if call.is_over() {
                // A script with input runs in the foreground, so nothing can end it.
                let can_go_on = input.is_empty() && has_begun(&bytes);
                let timed_out = NoReply::Broken(Fault::TimedOut(call.limit()));
                return Err(if can_go_on { NoReply::Slow } else { timed_out });
            }
        }
    }

    /// The end of what ssh has printed on stderr.
    pub(super) fn said(&self) -> String {
        let said = String::from_utf8_lossy(&self.stderr);
        // After a dead master's socket, ssh goes on to log in by itself.
        let is_aside =
            |line: &str| line.contains("Permanently added") || line.starts_with("Control socket");
        let lines: Vec<_> = said.lines().filter(|line| !is_aside(line)).collect();
        lines[lines.len().saturating_sub(20)..].join("\n")
    }

    fn keep(&mut self, said: &[u8]) {
        self.stderr.extend(said);
        let surplus = self.stderr.len().saturating_sub(MOST_STDERR_BYTES);
        self.stderr.drain(..text::tail_start(&self.stderr, surplus));
    }

    fn await_last_words(&mut self) {
        let since = Instant::now();
        while let Some(left) = LAST_WORDS.checked_sub(since.elapsed())
            && let Ok(Chunk::Stderr(said)) = self.chunks.recv_timeout(left)
        {
            self.keep(&said);
        }
    }
}

impl Drop for Session {
    fn drop(&mut self) {
        // These fail only if it has ended already.
        let _ = self.child.kill().and_then(|()| self.child.wait());
    }
}

fn forward(
    mut pipe: impl Read + Send + 'static,
    wrap: fn(Vec<u8>) -> Chunk,
    to: SyncSender<Chunk>,
) {
    thread::spawn(move || {
        let mut buffer = vec![0; 1 << 16];
        loop {
            let length = match pipe.read(&mut buffer) {
                Err(error) if error.kind() == io::ErrorKind::Interrupted => continue,
                // A broken pipe is reported as its end, which no reply mistakes for its own.
                Err(_) => 0,
                Ok(length) => length,
            };
            if to.send(wrap(buffer[..length].to_vec())).is_err() || length == 0 {
                return;
            }
        }
    });
}

/// `bytes` end just before the last mark.
pub(crate) fn parse(bytes: &[u8], mark: &str) -> Option<Response> {
    let (_, rest) = split(bytes, &format!("{mark}-start"))?;
    let (stdout, rest) = split(rest, &format!("{mark}-status "))?;
    let rest = String::from_utf8_lossy(rest);
    let (status, stderr) = rest.split_once('\n')?;
    Some(Response {
        status: text::number(status)?,
        stdout: stdout.to_vec(),
        stderr: stderr.to_owned(),
    })
}

fn split<'b>(bytes: &'b [u8], at: &str) -> Option<(&'b [u8], &'b [u8])> {
    memmem::find(bytes, at.as_bytes()).map(|start| (&bytes[..start], &bytes[start + at.len()..]))
}

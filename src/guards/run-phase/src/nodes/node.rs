//! The guard's line to the agent on one node.

use std::collections::HashMap;
use std::io::{self, BufRead, BufReader, Read, Write};
use std::process::{ChildStderr, ChildStdin, ChildStdout};
use std::sync::atomic::{AtomicBool, AtomicU32, AtomicU64, Ordering::Relaxed};
use std::sync::mpsc::{self, Receiver, RecvTimeoutError, Sender, SyncSender};
use std::sync::{Arc, Mutex, OnceLock};
use std::thread;
use std::time::{Duration, Instant};

use ci_guards_core::parallel::lock;
use ci_guards_core::{Fault, Halt, QueryError, Verdict, duration};
use ci_guards_diagnose::Reason;
use ci_guards_gpu::{Device, Vendor};
use ci_guards_process::{Peer, Program};
use ci_guards_step::{Step, TICK};
use serde::de::DeserializeOwned;

use super::wire::{self, BEAT, MOST_SILENT_BEATS, News, Order, Question};
use crate::gpus::Probe;
use crate::verdict::{caused_by, failed};

/// `srun`'s sockets hold a small write back until the one before it is acknowledged, which takes
/// 40 ms on a quiet line. So whatever arrives gets a line back within this time.
const UNTIL_NUDGE: Duration = Duration::from_millis(1);
/// How often each of hundreds of slots looks for a cancel. News wakes it at once.
const AT_EASE: Duration = Duration::from_millis(100);
/// An agent whose stdin has ended takes this long at most to end a command.
const LEAVING: Duration = Duration::from_secs(6);
const MOST_ERROR_BYTES: usize = 4096;

pub(crate) struct Node {
    line: Arc<Line>,
    conversations: AtomicU64,
    is_cancelled: AtomicBool,
    is_mourned: AtomicBool,
    srun: Mutex<Option<Peer>>,
}

/// What the threads that serve `srun`'s pipes share.
struct Line {
    name: String,
    outbox: Sender<Outgoing>,
    inboxes: Mutex<HashMap<u64, SyncSender<News>>>,
    silent_beats: AtomicU32,
    errors: Mutex<Vec<u8>>,
    loss: OnceLock<(QueryError, Instant)>,
}

enum Outgoing {
    Line(Vec<u8>),
    Nudge,
    End,
}

impl Node {
    pub(super) fn start(name: &str, srun: &Program) -> Result<Arc<Self>, QueryError> {
        let (peer, (stdin, stdout, stderr)) = srun.converse()?;
        let (outbox, outgoing) = mpsc::channel();
        let (inboxes, silent_beats, errors, loss) = Default::default();
        let line =
            Arc::new(Line { name: name.to_owned(), outbox, inboxes, silent_beats, errors, loss });
        let spawn = |work: Box<dyn FnOnce(&Line) + Send>| {
            let line = line.clone();
            let started = thread::Builder::new().spawn(move || work(&line));
            started.map(drop).map_err(|error| QueryError::new("srun", Fault::Io, error.to_string()))
        };
        // A write that fails shows in the reading.
        spawn(Box::new(move |_| drop(write(stdin, &outgoing))))?;
        spawn(Box::new(|line| line.keep_errors(stderr)))?;
        spawn(Box::new(|line| line.read(stdout)))?;
        spawn(Box::new(Line::count_beats))?;
        let (conversations, is_cancelled, is_mourned) = Default::default();
        Ok(Arc::new(Self {
            line,
            conversations,
            is_cancelled,
            is_mourned,
            srun: Mutex::new(Some(peer)),
        }))
    }

    pub(crate) fn name(&self) -> &str {
        &self.line.name
    }

    /// Why the node runs nothing more, if that is so.
    pub(crate) fn loss(&self) -> Option<&QueryError> {
        self.line.loss.get().map(|(why, _)| why)
    }

    pub(crate) fn lost_at(&self) -> Option<Instant> {
        self.line.loss.get().map(|(_, at)| *at)
    }

    /// Of what its loss has kept from running. Slurm's own words tell a time limit from a fault.
    pub(crate) fn verdict(&self) -> Option<Verdict> {
        let loss = self.loss()?;
        let cause = ci_guards_diagnose::diagnose(&loss.said).and_then(|found| found.cause);
        let reason = cause.and_then(|cause| cause.reason()).unwrap_or(Reason::Infrastructure);
        let verdict = failed(reason, loss.to_string()).quote("srun said", &loss.said);
        Some(cause.into_iter().fold(verdict, caused_by))
    }

    pub(super) fn open(self: &Arc<Self>) -> Conversation {
        let (number, (inbox, news)) =
            (self.conversations.fetch_add(1, Relaxed), mpsc::sync_channel(16));
        lock(&self.line.inboxes).insert(number, inbox);
        Conversation { node: self.clone(), number, news: Mutex::new(news) }
    }

    pub(crate) fn working_gpus(
        self: &Arc<Self>,
        probe: Probe,
        vendor: Vendor,
        step: &Step,
    ) -> Result<Vec<Device>, Halt> {
        self.open().ask(Question::WorkingGpus(probe, vendor), step)?
    }

    /// Ends the agent, and waits until Slurm has ended its step.
    pub(super) fn release(&self) {
        let was_there = self.loss().is_none();
        self.line.lose(Fault::Unavailable("it was released".to_owned()));
        if let Some(mut srun) = lock(&self.srun).take().filter(|_| was_there) {
            srun.exits_within(LEAVING);
        }
    }

    /// Says once that a node at work is lost. A cancel takes the nodes away too, which is no news.
    pub(crate) fn mourn(&self, step: &Step) {
        let is_news =
            |_: &&QueryError| !self.is_mourned.swap(true, Relaxed) && step.checkpoint().is_ok();
        if let Some(loss) = self.loss().filter(is_news) {
            let loss = loss.in_full().replace('\n', "; ");
            step.warn(&format!("{loss}; any other node takes over what it was running"));
        }
    }
}

fn write(mut stdin: ChildStdin, outgoing: &Receiver<Outgoing>) -> io::Result<()> {
    while let Ok(mut next) = outgoing.recv() {
        let mut bytes = Vec::new();
        if matches!(next, Outgoing::Nudge) {
            bytes.push(b'\n');
            if let Ok(other) = outgoing.recv_timeout(UNTIL_NUDGE) {
                next = other;
            }
        }
        for one in std::iter::once(next).chain(outgoing.try_iter()) {
            match one {
                Outgoing::Line(line) => bytes.extend(line),
                Outgoing::Nudge => {}
                Outgoing::End => return Ok(()),
            }
        }
        stdin.write_all(&bytes)?;
    }
    Ok(())
}

impl Line {
    /// A writer that has ended has met a dead `srun`, which shows in the reading.
    fn post(&self, outgoing: Outgoing) {
        let _ = self.outbox.send(outgoing);
    }

    /// The first reason stands. An agent that still lives ends its commands when its stdin closes.
    fn lose(&self, fault: Fault) {
        let said = || String::from_utf8_lossy(&lock(&self.errors)).trim().to_owned();
        let why = || QueryError::new(format!("node {}", self.name), fault, said());
        self.loss.get_or_init(|| (why(), Instant::now()));
        self.post(Outgoing::End);
    }

    fn read(&self, stdout: ChildStdout) {
        let deliver = || -> io::Result<()> {
            let (mut lines, mut line) =
                (BufReader::with_capacity(64 << 10, Heard(stdout, self)), Vec::new());
            while lines.read_until(b'\n', &mut line)? > 0
                && line.ends_with(b"\n")
                && self.loss.get().is_none()
            {
                if let Some((conversation, news)) = wire::parse(&line)? {
                    let inbox = lock(&self.inboxes).get(&conversation).cloned();
                    // A conversation that is over needs no news.
                    inbox.into_iter().zip([news]).for_each(|(inbox, news)| drop(inbox.send(news)));
                }
                line = Vec::new();
            }
            Ok(())
        };
        let fault = match deliver() {
            Ok(()) => Fault::Unavailable("its srun has ended".to_owned()),
            Err(error) => Fault::Unreadable(error.to_string()),
        };
        // srun's last words are on their way through the other pipe.
        thread::sleep(2 * TICK);
        self.lose(fault);
    }

    fn keep_errors(&self, mut stderr: ChildStderr) {
        let mut chunk = [0; 1024];
        while let Ok(length @ 1..) = stderr.read(&mut chunk) {
            let mut errors = lock(&self.errors);
            if errors.len() < MOST_ERROR_BYTES {
                errors.extend(&chunk[..length]);
            }
        }
    }

    /// Slurm itself takes minutes to notice a node that has lost power.
    fn count_beats(&self) {
        while self.loss.get().is_none() {
            thread::sleep(BEAT);
            if self.silent_beats.fetch_add(1, Relaxed) >= MOST_SILENT_BEATS {
                let silence = duration::display(BEAT * MOST_SILENT_BEATS);
                self.lose(Fault::Unavailable(format!("it has been silent for {silence}")));
            }
        }
    }
}

/// Notes each sign of life, also the part of a line.
struct Heard<'a>(ChildStdout, &'a Line);

impl Read for Heard<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let length = self.0.read(buffer)?;
        self.1.silent_beats.store(0, Relaxed);
        self.1.post(Outgoing::Nudge);
        Ok(length)
    }
}

/// Has a desk of its own on the node.
pub(super) struct Conversation {
    pub(super) node: Arc<Node>,
    number: u64,
    news: Mutex<Receiver<News>>,
}

impl Conversation {
    pub(super) fn send(&self, order: &Order) {
        match wire::line(self.number, order) {
            Ok(line) => self.node.line.post(Outgoing::Line(line)),
            Err(error) => self.node.line.lose(Fault::Unavailable(error.to_string())),
        }
    }

    pub(super) fn ask<T: DeserializeOwned>(
        &self,
        question: Question,
        step: &Step,
    ) -> Result<T, QueryError> {
        self.ask_while(question, step, |_| {})
    }

    /// `meanwhile` gets all other news, and `None` in a tick without any. An error is the node's loss.
    pub(super) fn ask_while<T: DeserializeOwned>(
        &self,
        question: Question,
        step: &Step,
        mut meanwhile: impl FnMut(Option<News>),
    ) -> Result<T, QueryError> {
        let (news, node) = (lock(&self.news), &self.node);
        let mut cancelled_at = None;
        self.send(&Order::Ask(question));
        loop {
            if let Some(signal) = step.signals.received() {
                if !node.is_cancelled.swap(true, Relaxed) {
                    self.send(&Order::Cancel(signal));
                }
                if cancelled_at.get_or_insert_with(Instant::now).elapsed() > LEAVING {
                    node.line.lose(Fault::Unavailable("it did not answer a cancel".to_owned()));
                }
            }
            // What has arrived counts, even if the node was lost right after it.
            let loss = node.loss();
            match (news.recv_timeout(if loss.is_some() { Duration::ZERO } else { AT_EASE }), loss) {
                (Ok(News::Answer(answer, mut notes)), _) => {
                    notes
                        .warnings
                        .iter_mut()
                        .for_each(|it| it.insert_str(0, &format!("node {}: ", node.name())));
                    step.adopt(notes);
                    match serde_json::from_value(answer) {
                        Ok(answer) => return Ok(answer),
                        Err(error) => node.line.lose(Fault::Unreadable(error.to_string())),
                    }
                }
                (Ok(other), _) => meanwhile(Some(other)),
                (Err(_), Some(loss)) => return Err(loss.clone()),
                (Err(RecvTimeoutError::Timeout | RecvTimeoutError::Disconnected), None) => {
                    meanwhile(None)
                }
            }
        }
    }
}

impl Drop for Conversation {
    fn drop(&mut self) {
        lock(&self.node.line.inboxes).remove(&self.number);
        self.send(&Order::Leave);
    }
}

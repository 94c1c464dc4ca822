//! Where a slot's commands run on a node, as the guard sees it.

use std::collections::BTreeMap;
use std::io::{self, BufRead, BufReader, Cursor, Write};
use std::net::Shutdown;
use std::os::unix::net::UnixStream;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, Mutex, MutexGuard};
use std::thread;

use ci_guards_core::QueryError;
use ci_guards_core::parallel::lock;
use ci_guards_process::Program;
use ci_guards_process::containers::Started;
use ci_guards_process::pool::Spool;
use ci_guards_process::supervise::{Ended, Limits, Watcher};
use ci_guards_runners::Evidence;
use ci_guards_slurm::Allocation;
use ci_guards_step::Step;

use super::node::{Conversation, Node};
use super::wire::{Bytes, Finished, News, Order, Question, Remains, Role};
use crate::plugin;

pub(crate) struct Seat {
    conversation: Conversation,
    pub(crate) spool: Spool,
    role: Mutex<Role>,
    remains: Mutex<Remains>,
    records: Mutex<BTreeMap<usize, Result<Vec<u8>, QueryError>>>,
    went_down: AtomicBool,
    has_refused: AtomicBool,
}

impl Seat {
    pub(crate) fn new(node: &Arc<Node>, spool: Spool) -> Self {
        let (role, remains, records, went_down, has_refused) = Default::default();
        Self { conversation: node.open(), spool, role, remains, records, went_down, has_refused }
    }

    /// For the commands that follow.
    pub(crate) fn cast(&self, role: Role) {
        *lock(&self.role) = role;
    }

    pub(crate) fn node(&self) -> &Node {
        &self.conversation.node
    }

    /// Whether the node was lost before its last answer, which says nothing about a command's tests.
    pub(crate) fn went_down(&self) -> bool {
        self.went_down.load(Relaxed)
    }

    /// Whether the node has said that it could not try the last command, as when its disk is full.
    pub(crate) fn has_refused(&self) -> bool {
        self.has_refused.load(Relaxed)
    }

    /// Of the last command.
    pub(crate) fn remains(&self) -> MutexGuard<'_, Remains> {
        lock(&self.remains)
    }

    /// As [`plugin::Plugin::take_runs`].
    pub(crate) fn take_runs(&self, see: &mut dyn FnMut(&str)) -> Evidence {
        let records = std::mem::take(&mut *lock(&self.records));
        plugin::runs_in(records.into_values().map(|record| record.map(Cursor::new)), see)
    }

    /// The first of a block that is this seat's until it takes another.
    pub(crate) fn take_ports(&self, step: &Step) -> Result<u16, String> {
        let answer = self.conversation.ask(Question::TakePorts, step);
        self.went_down.store(answer.is_err(), Relaxed);
        answer.map_err(|loss| loss.in_full())?
    }

    /// Returns whether all were seen gone.
    pub(crate) fn remove_containers(&self, all: &[Started], step: &Step) -> bool {
        self.conversation.ask(Question::RemoveContainers(all.into()), step) == Ok(true)
    }

    /// As [`Program::supervise`] in a worker. A command that is lost with its node has no exit.
    pub(crate) fn supervise(
        &self,
        program: Program,
        step: &Step,
        limits: Limits,
        watcher: &impl Watcher,
    ) -> Result<Ended, QueryError> {
        step.trace(|| format!("run on {}: {}", self.node().name(), program.shown()));
        let (program, role) =
            (Allocation::confine(program, self.node().name()), lock(&self.role).clone());
        let question = Question::Run(Box::new(program), limits, role.clone());
        let (mut is_stopped, mut is_silent, mut unspooled) = (false, true, None);
        let finished: Result<Result<Finished, QueryError>, _> = thread::scope(|scope| {
            let mut sessions: Vec<io::Result<Arc<UnixStream>>> = Vec::new();
            let finished = self.conversation.ask_while(question, step, |news| {
                match news {
                    Some(News::Output(Bytes(bytes))) => {
                        unspooled = unspooled.take().or(self.spool.append(&bytes).err());
                        is_silent = false;
                        watcher.output(0, &bytes);
                    }
                    Some(News::Forward(session, _)) if session == sessions.len() => {
                        let connection = match &role {
                            Role::TakingTests(_, socket) => {
                                UnixStream::connect(socket).map(Arc::new)
                            }
                            _ => Err(io::ErrorKind::NotFound.into()),
                        };
                        match connection.as_ref().map(Arc::clone) {
                            Ok(connection) => {
                                drop(scope.spawn(move || self.answer(session, &connection)))
                            }
                            Err(_) => self.conversation.send(&Order::Dismiss(session)),
                        }
                        sessions.push(connection);
                    }
                    // The slot sees a broken talk as a test without a result.
                    Some(News::Forward(session, Bytes(bytes))) => {
                        if let Some(Ok(connection)) = sessions.get(session) {
                            let _ = (&**connection).write_all(&bytes);
                        }
                    }
                    Some(News::Left(session)) => {
                        if let Some(Ok(connection)) = sessions.get(session) {
                            let _ = connection.shutdown(Shutdown::Write);
                        }
                    }
                    Some(News::Record(number, more)) => {
                        match (lock(&self.records).entry(number).or_insert(Ok(Vec::new())), more) {
                            (Ok(record), Ok(Bytes(more))) => record.extend(more),
                            (record, Err(error)) => *record = Err(error),
                            (Err(_), Ok(_)) => {}
                        }
                    }
                    Some(News::Answer(..)) | None => {}
                }
                if watcher.wants_stop() && !std::mem::replace(&mut is_stopped, true) {
                    self.conversation.send(&Order::Stop);
                }
            });
            sessions.iter().flatten().for_each(|it| drop(it.shutdown(Shutdown::Both)));
            finished
        });
        self.went_down.store(finished.is_err(), Relaxed);
        self.has_refused.store(is_silent && matches!(finished, Ok(Err(_))), Relaxed);
        let (ended, remains) = match finished.and_then(|tried| tried) {
            Ok(Finished { ended, remains }) => (ended, remains),
            Err(error) => {
                (Err(error.clone()), Remains { lost_worker: Some(error), ..Remains::default() })
            }
        };
        *self.remains() = remains;
        let mut ended = if self.went_down() { Ended::default() } else { ended? };
        let unspooled =
            unspooled.map(|it| format!("the disk of the temporary folder did not take it: {it}"));
        ended.lost_output = ended.lost_output.or(unspooled);
        Ok(ended)
    }

    fn answer(&self, session: usize, connection: &UnixStream) {
        let (mut answers, mut line) = (BufReader::new(connection), Vec::new());
        while let Ok(1..) = answers.read_until(b'\n', &mut line) {
            self.conversation.send(&Order::Forward(session, Bytes(std::mem::take(&mut line))));
        }
        self.conversation.send(&Order::Dismiss(session));
    }
}

//! One conversation, on its node: answers questions about the node, and runs commands on a bench.

use std::fs::File;
use std::io::{self, Read, Write};
use std::net::Shutdown;
use std::os::unix::net::{UnixListener, UnixStream};
use std::path::Path;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, Mutex};
use std::thread::{self, Scope};
use std::time::Duration;

use ci_guards_core::{Fault, QueryError, parallel::lock};
use ci_guards_memory::Kernel;
use ci_guards_process::pool::Bench;
use ci_guards_process::supervise::{Ended, Exit, Limits, Tree, Watcher};
use ci_guards_process::{Program, containers};
use ci_guards_step::Step;
use serde::Serialize;

use super::uplink::Uplink;
use super::wire::{Bytes, Finished, News, Question, Remains, Role};
use crate::plugin::{self, Plugin, captured};
use crate::pool::host;
use crate::pool::ports::{self, Block};

/// Slurm signals a node's processes one by one, so a command can die this long before its agent.
const EVICTION: Duration = Duration::from_secs(1);
/// A session that reads no answer must not hold up the node's other slots.
const WRITE_TIME: Duration = Duration::from_secs(5);

/// What the guard can do to a command while it runs.
#[derive(Default)]
pub(super) struct Controls {
    pub(super) must_stop: AtomicBool,
    sessions: Mutex<Vec<Arc<UnixStream>>>,
}

impl Controls {
    pub(super) fn forward(&self, session: usize, bytes: &[u8]) {
        let connection = lock(&self.sessions).get(session).cloned();
        if connection.is_some_and(|it| (&*it).write_all(bytes).is_err()) {
            self.dismiss(session);
        }
    }

    pub(super) fn dismiss(&self, session: usize) {
        lock(&self.sessions).get(session).iter().for_each(|it| drop(it.shutdown(Shutdown::Both)));
    }
}

pub(super) struct Desk<'a> {
    conversation: u64,
    controls: Arc<Controls>,
    uplink: &'a Uplink<'a>,
    step: &'a Step,
    /// The bench has its spool in the plugin's folder, since the job's temporary folder may be on another host.
    tools: Option<(Bench, Plugin)>,
    ports: Option<Block>,
}

fn broken(error: impl ToString) -> QueryError {
    QueryError::new("the node's temporary folder", Fault::Inaccessible, error.to_string())
}

impl<'a> Desk<'a> {
    pub(super) fn new(
        conversation: u64,
        controls: Arc<Controls>,
        uplink: &'a Uplink<'a>,
        step: &'a Step,
    ) -> Self {
        Self { conversation, controls, uplink, step, tools: None, ports: None }
    }

    pub(super) fn answer(&mut self, question: Question) {
        fn value(answer: impl Serialize) -> serde_json::Result<serde_json::Value> {
            serde_json::to_value(answer)
        }
        let answer = match question {
            Question::Enter(folder) => value(enter(&folder)),
            Question::RequiredGpus(probe, wanted) => value(probe.required(wanted, self.step)),
            Question::WorkingGpus(probe, vendor) => value(probe.working(vendor, self.step)),
            Question::TakePorts => value(self.take_ports()),
            Question::RemoveContainers(all) => value(containers::remove(&all, self.step)),
            Question::Run(program, limits, role) => value(self.run(*program, limits, &role)),
        };
        // The guard refuses a text in place of any answer, and quotes it.
        let answer = answer.unwrap_or_else(|error| error.to_string().into());
        self.uplink.send(self.conversation, &News::Answer(answer, self.step.notes()));
    }

    fn take_ports(&mut self) -> Result<u16, String> {
        Ok(self.ports.insert(ports::take().map_err(|error| error.to_string())?).first)
    }

    /// An error says why the command was not tried.
    fn run(
        &mut self,
        program: Program,
        limits: Limits,
        role: &Role,
    ) -> Result<Finished, QueryError> {
        let is_sound = |(bench, plugin): &(Bench, Plugin)| {
            bench.worker().loss().is_none() && plugin.is_there()
        };
        let tools = match self.tools.take().filter(is_sound) {
            Some(tools) => tools,
            None => {
                let plugin = Plugin::unpack().map_err(broken)?;
                (Bench::start(plugin.folder(), self.step)?, plugin)
            }
        };
        let finished = self.run_with(&tools, program, limits, role);
        self.tools = Some(tools);
        finished
    }

    fn run_with(
        &self,
        (bench, plugin): &(Bench, Plugin),
        program: Program,
        limits: Limits,
        role: &Role,
    ) -> Result<Finished, QueryError> {
        let (program, slot) = match role {
            Role::Untouched => (program, None),
            Role::Absent => (plugin::without(program), None),
            Role::Recording(given) => (plugin.recording(program, *given), None),
            Role::TakingTests(orders, _) => {
                (plugin.taking_tests(program, orders), Some(orders.slot))
            }
        };
        let listener = slot.map(|slot| plugin.listen(slot)).transpose().map_err(broken)?;
        let kernel = Kernel::new("/proc".as_ref());
        let kills = kernel.kills();
        let ended = thread::scope(|scope| {
            let relay = Relay {
                desk: self,
                plugin,
                listener: listener.as_ref(),
                scope,
                records: Mutex::default(),
            };
            let ended = bench.assign(program).supervise(self.step, limits, &relay);
            relay.accept();
            relay.send_records();
            // What the sessions have sent is still read.
            let sessions = std::mem::take(&mut *lock(&self.controls.sessions));
            sessions.iter().for_each(|session| drop(session.shutdown(Shutdown::Read)));
            ended
        });
        let remains = Remains {
            oom: kernel.kills().since(kills),
            lost_worker: bench.worker().loss(),
            has_unheeded_marks: plugin.has_unheeded_marks(),
            captured: slot.map(|slot| captured::take(plugin.folder(), slot)).unwrap_or_default(),
        };
        bench.spool().drain(self.step, |_| Ok(())).map_err(broken)?;
        if may_be_eviction(&ended) {
            // A signal ends the sleep, and then no answer is sent.
            let _ = self.step.sleep(EVICTION);
        }
        Ok(Finished { ended, remains })
    }
}

/// Returns the number of cores.
fn enter(folder: &Path) -> Result<usize, QueryError> {
    std::env::set_current_dir(folder)
        .map_err(|it| ci_guards_core::files::unreadable(folder, it))?;
    Ok(host::cores())
}

fn may_be_eviction(ended: &Result<Ended, QueryError>) -> bool {
    let Ok(ended) = ended else { return true };
    let is_killed = matches!(ended.exit, Some(Exit::Signal(9 | 15) | Exit::Code(137 | 143)));
    is_killed && ended.stopped.is_none()
}

/// Sends on a command's output, and all that its pytest sessions say.
struct Relay<'scope, 'env> {
    desk: &'env Desk<'env>,
    listener: Option<&'env UnixListener>,
    scope: &'scope Scope<'scope, 'env>,
    plugin: &'env Plugin,
    records: Mutex<Vec<Result<File, QueryError>>>,
}

impl Relay<'_, '_> {
    fn send_records(&self) {
        let mut records = lock(&self.records);
        records.extend(self.plugin.take_files());
        for (number, record) in records.iter_mut().enumerate() {
            let mut more = Vec::new();
            let read = record.as_mut().map_err(|error| error.clone());
            let read =
                read.and_then(|file| file.read_to_end(&mut more).map_err(plugin::unreadable));
            if read != Ok(0) {
                let news = News::Record(number, read.map(|_| Bytes(more)));
                self.desk.uplink.send(self.desk.conversation, &news);
            }
        }
    }

    fn accept(&self) {
        let Desk { conversation, uplink, .. } = *self.desk;
        while let Some(Ok((connection, _))) = self.listener.map(UnixListener::accept) {
            let (connection, mut sessions) =
                (Arc::new(connection), lock(&self.desk.controls.sessions));
            let session = sessions.len();
            sessions.push(connection.clone());
            uplink.send(conversation, &News::Forward(session, Bytes::default()));
            self.scope.spawn(move || {
                let pump = || -> io::Result<()> {
                    connection.set_write_timeout(Some(WRITE_TIME))?;
                    let mut chunk = vec![0; 64 << 10];
                    while let length @ 1.. = (&*connection).read(&mut chunk)? {
                        uplink.send(
                            conversation,
                            &News::Forward(session, Bytes(chunk[..length].into())),
                        );
                    }
                    Ok(())
                };
                // The guard sees a broken talk as a test without a result.
                let _ = pump();
                uplink.send(conversation, &News::Left(session));
            });
        }
    }
}

impl Watcher for Relay<'_, '_> {
    fn output(&self, _: usize, bytes: &[u8]) {
        // pytest connects before it prints, and the guard relies on that order.
        self.accept();
        self.desk.uplink.send(self.desk.conversation, &News::Output(Bytes(bytes.into())));
    }

    fn tick(&self, _: Duration, _: &Tree) {}

    fn ending(&self) {}

    /// The worker asks this each tick.
    fn wants_stop(&self) -> bool {
        self.accept();
        if self.listener.is_none() {
            self.send_records();
        }
        self.desk.controls.must_stop.load(Relaxed)
    }
}

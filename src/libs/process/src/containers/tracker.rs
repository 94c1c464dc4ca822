//! Notes the clients of a supervised command, and stops their containers with it.

use std::time::{Duration, Instant};

use ci_guards_core::text::{count, number};
use ci_guards_core::{Halt, QueryError, files};
use ci_guards_step::{Step, TICK};

use super::client::{Client, NAMES};
use super::proof::started_by;
use super::started::{self, Started};
use crate::proc::Process;
use crate::program::Program;

/// Of more new processes and threads than this in one tick, only the latest are looked at.
const MOST_NEW: u32 = 200;
/// A client that has no container by then is pulling its image, and is looked at less often.
const USUAL_START: Duration = Duration::from_secs(5);

pub(crate) struct Tracker {
    seen: Vec<Seen>,
    next_look: Instant,
    last_pid: u32,
    /// What the last [`Self::identify`] has proven.
    proven: Vec<(Started, Kind)>,
}

struct Seen {
    client: Client,
    engine: Program,
    since: Instant,
    is_settled: bool,
}

#[derive(Clone, Copy)]
struct Kind {
    is_created: bool,
    is_attached: bool,
}

impl Tracker {
    /// `command` is the pid of the command, which has just started.
    pub(crate) fn new(command: u32) -> Self {
        Self {
            seen: Vec::new(),
            next_look: Instant::now() + TICK,
            last_pid: command.saturating_sub(1),
            proven: Vec::new(),
        }
    }

    /// Call it every tick, because `docker run --detach` is over in a moment.
    pub(crate) fn watch(&mut self, members: impl FnOnce() -> Vec<Process>) {
        let began = Instant::now();
        if began < self.next_look {
            return;
        }
        if self.has_new_client() {
            // What fails here is tried again, and reported, by `identify`.
            let _ = self.note(&members());
        }
        let is_starting = self.read_requests();
        let rest = began.elapsed() * if is_starting { 1 } else { 10 };
        self.next_look = Instant::now() + rest.clamp(TICK / 2, TICK * 10);
    }

    /// Finds out whose the containers are. Call it before `members` get a signal.
    pub(crate) fn identify(&mut self, members: &[Process], step: &Step) {
        let noted = self.note(members);
        self.read_requests();
        self.settle(noted, step);
    }

    /// Stops the containers that had a client attached, and with `also_detached` the others.
    /// Returns all that the command made.
    pub(crate) fn stop(&mut self, also_detached: bool, step: &Step) -> Vec<Started> {
        // A client can have made its container while it was being ended.
        self.settle(Ok(()), step);
        let mut made = Vec::new();
        for (started, kind) in std::mem::take(&mut self.proven) {
            if also_detached || kind.is_attached {
                started.stop(step);
            }
            made.extend(kind.is_created.then_some(started));
        }
        made
    }

    fn note(&mut self, members: &[Process]) -> Result<(), QueryError> {
        for client in Client::among(members)? {
            if !self.seen.iter().any(|seen| seen.client.process.is_same(&client.process)) {
                let engine = client.engine()?;
                self.seen.push(Seen { client, engine, since: Instant::now(), is_settled: false });
            }
        }
        Ok(())
    }

    /// Returns whether a young client has not named its container yet.
    fn read_requests(&mut self) -> bool {
        let mut is_starting = false;
        for Seen { client, since, .. } in &mut self.seen {
            let is_alive =
                |own: &Process| Process::find(own.pid).is_some_and(|now| now.is_same(own));
            if client.ids().next().is_none() && is_alive(&client.process) {
                client.read_requests();
                is_starting |= since.elapsed() < USUAL_START;
            }
        }
        is_starting
    }

    fn settle(&mut self, noted: Result<(), QueryError>, step: &Step) {
        let result = match noted {
            Ok(()) if self.seen.iter().all(|seen| seen.is_settled) => return,
            Ok(()) => step.clean_up(|| self.prove(step)),
            Err(error) => Err(error.into()),
        };
        if let Err(Halt::Query(error)) = result {
            self.seen.clear();
            step.degrade(
                "which containers the command started",
                &error,
                "they may still hold a GPU",
            );
        }
    }

    /// Asks each engine once.
    fn prove(&mut self, step: &Step) -> Result<(), Halt> {
        let (all, call) = (Client::among(&Process::all()?)?, started::call(step));
        let is_running =
            |client: &Client| all.iter().any(|one| one.process.is_same(&client.process));
        let is_due = |seen: &Seen| {
            !seen.is_settled && (seen.client.ids().next().is_some() || is_running(&seen.client))
        };
        let mut due: Vec<_> = self.seen.iter_mut().filter(|seen| is_due(seen)).collect();
        while let Some(engine) = due.first().map(|seen| seen.engine.clone()) {
            let is_same = |seen: &&mut Seen| {
                (&seen.engine.program, &seen.engine.arguments, &seen.engine.variables)
                    == (&engine.program, &engine.arguments, &engine.variables)
            };
            let (here, elsewhere): (Vec<_>, Vec<_>) = due.into_iter().partition(is_same);
            due = elsewhere;
            let ours: Vec<_> = here.iter().map(|seen| seen.client.clone()).collect();
            let mut ids: Vec<_> = ours.iter().flat_map(Client::ids).cloned().collect();
            if ours.iter().any(|client| client.ids().next().is_none()) {
                ids.extend(started::running(&engine, call)?);
            }
            ids.sort();
            ids.dedup();
            let mut records = started::records(&engine, &ids, call)?;
            let proven = started_by(&ours, &all, &records);
            records.retain(|one| proven.contains(&one.id));
            let closed = ours.iter().filter(|client| client.requested.is_none()).count();
            if closed > records.len() {
                step.warn(&format!(
                    "could not tell which container {} started, so it may still run; give it a --name",
                    count(closed - records.len(), "client")
                ));
            }
            for [is_created, is_attached] in
                [[true, true], [true, false], [false, true], [false, false]]
            {
                let of_kind = records.iter().filter(|one| {
                    let client = ours.iter().find(|client| client.ids().any(|id| *id == one.id));
                    let is_awaited = client.is_none_or(|client| {
                        is_running(client) || client.creates && one.is_attached
                    });
                    [client.is_none_or(Client::creates), is_awaited] == [is_created, is_attached]
                });
                let ids: Vec<_> = of_kind.map(|one| one.id.clone()).collect();
                if !ids.is_empty() {
                    let started = Started { engine: engine.clone(), ids };
                    self.proven.push((started, Kind { is_created, is_attached }));
                }
            }
            for seen in here {
                seen.is_settled = seen.client.ids().next().is_some();
            }
        }
        Ok(())
    }

    /// Whether a client may have begun since the last call. Its threads get ids too, and have its
    /// name, so this also sees an old process that has become one.
    #[expect(clippy::disallowed_methods, reason = "`identify` looks at every process in the end")]
    fn has_new_client(&mut self) -> bool {
        let read = |path: &str| {
            let bytes = files::read_regular(path.as_ref(), 1).unwrap_or_default();
            String::from_utf8_lossy(&bytes).trim().to_owned()
        };
        let Some(last) = read("/proc/loadavg").rsplit(' ').next().and_then(number::<u32>) else {
            return false;
        };
        let before = std::mem::replace(&mut self.last_pid, last);
        let before = if before > last { 0 } else { before }.max(last.saturating_sub(MOST_NEW));
        (before + 1..=last).any(|pid| NAMES.contains(&&*read(&format!("/proc/{pid}/comm"))))
    }
}

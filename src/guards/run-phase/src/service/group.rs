//! The services of one phase, from the first start to the last stop.

use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::thread;
use std::time::{Duration, Instant};

use ci_guards_core::{Halt, QueryError, Verdict, duration, parallel};
use ci_guards_process::proc::Process;
use ci_guards_process::supervise::Ended;
use ci_guards_step::{TICK, Wait};

use super::failure::{Trouble, not_stopped, port_taken};
use super::memory::{Baseline, RELEASE_TIME};
use super::port;
use super::server::{Server, Start};
use crate::launch::Launch;

/// A container engine takes a moment to withdraw a port.
const PORT_TIME: Duration = Duration::from_secs(5);
/// After a cancel there is time for one look.
const AFTER_CANCEL: Duration = Duration::ZERO;

type Tested = Result<Verdict, Verdict>;

pub(super) struct Group<'a> {
    launch: &'a Launch<'a>,
    /// In the order of their starts.
    servers: Vec<Server>,
}

fn unknown(what: &str) -> impl Fn(Halt) -> Verdict {
    move |halt| Verdict::halted(&halt, &format!("could not tell {what}"))
}

impl<'a> Group<'a> {
    pub(super) fn new(launch: &'a Launch<'a>) -> Self {
        Self { launch, servers: Vec::new() }
    }

    /// Starts each service once those that it comes after are ready, and waits until all are.
    pub(super) fn start(&mut self, starts: Vec<Start>) -> Result<(), Trouble> {
        let (step, wanted) = (self.launch.step, &self.launch.run.services);
        step.done_waiting();
        starts.iter().try_for_each(|start| self.require_free(start))?;
        let mut waiting: Vec<_> = wanted.services.0.iter().zip(starts).collect();
        let (mut names, mut last_heartbeat) = (Vec::new(), Instant::now());
        loop {
            let is_ready = |name| {
                names.iter().zip(&self.servers).any(|(own, server)| *own == name && server.is_ready)
            };
            if let Some(next) =
                waiting.iter().position(|((_, own), _)| own.after.iter().all(is_ready))
            {
                let ((name, _), start) = waiting.remove(next);
                let failed = format!("could not start {}", start.label);
                let server = Server::start(start, step)
                    .map_err(|error| Verdict::halted(&error.into(), &failed))?;
                self.servers.push(server);
                names.push(name);
                continue;
            }
            if self.servers.iter().all(|server| server.is_ready) {
                return Ok(());
            }
            step.sleep(TICK / 2)
                .map_err(|signal| Verdict::halted(&signal.into(), "no test was started"))?;
            self.require_running()?;
            let is_due = last_heartbeat.elapsed() >= self.launch.run.limits.heartbeat;
            last_heartbeat = if is_due { Instant::now() } else { last_heartbeat };
            (0..self.servers.len()).try_for_each(|number| self.look_at(number, is_due))?;
        }
    }

    fn require_free(&self, start: &Start) -> Result<(), Verdict> {
        for address in &start.addresses {
            let holder = port::taken_by(address, self.launch.step);
            if let Some(holder) = holder.map_err(unknown("whether the port is free"))? {
                return Err(port_taken(&start.label, address, &holder));
            }
        }
        Ok(())
    }

    fn require_running(&mut self) -> Result<(), Trouble> {
        for (number, server) in self.servers.iter_mut().enumerate() {
            if !server.runs().map_err(|error| unknown("whether a service runs")(error.into()))? {
                return Err(Trouble::Exited(number));
            }
        }
        Ok(())
    }

    /// Notes that a server has become ready, or that its time is up.
    fn look_at(&mut self, number: usize, shows_heartbeat: bool) -> Result<(), Trouble> {
        let (Launch { name, step, run, deadline, .. }, server) =
            (self.launch, &mut self.servers[number]);
        let waited = server.started.elapsed();
        let shown = duration::display(waited);
        if server.is_ready {
            return Ok(());
        } else if server.answers() {
            require_own_listener(server, self.launch)?;
            server.is_ready = true;
            step.say(&format!("run-phase: {name}: {} is ready after {shown}", server.label));
        } else if waited >= run.services.timeout
            || deadline.left().is_some_and(|left| left.is_zero())
        {
            return Err(Trouble::NotReady(number, waited.min(run.services.timeout), server.lack()));
        } else if shows_heartbeat {
            let (label, line) = (&server.label, server.log.last_line());
            let line = if line.is_empty() {
                "it has printed nothing".to_owned()
            } else {
                format!("its last line: {line}")
            };
            step.say(&format!("run-phase: {name}: waiting for {label} for {shown}; {line}"));
        }
        Ok(())
    }

    /// Runs the tests, and ends them as soon as a service exits.
    pub(super) fn watch(&mut self, tests: impl FnOnce() -> Tested) -> Result<Tested, Trouble> {
        let (signals, is_done) = (&self.launch.step.signals, AtomicBool::new(false));
        let watch = || loop {
            // The last look comes after the tests, so that an exit just before their end counts.
            let is_last = is_done.load(SeqCst);
            if signals.sent().is_some() {
                self.servers.iter().for_each(Server::signal);
                return Ok(());
            }
            self.require_running().inspect_err(|_| signals.call_off(true))?;
            if is_last {
                return Ok(());
            }
            thread::sleep(TICK);
        };
        let (watched, tested) = parallel::both(watch, || {
            let _done = SetOnDrop(&is_done);
            tests()
        });
        signals.call_off(false);
        watched.map(|()| tested)
    }

    /// Stops the services in reverse order, and confirms that what they held is free.
    pub(super) fn finish(mut self, result: Result<Tested, Trouble>, baseline: &Baseline) -> Tested {
        let step = self.launch.step;
        let own: Result<Vec<_>, _> = self.servers.iter().map(Server::processes).collect();
        let mut ends = Vec::new();
        for number in (0..self.servers.len()).rev() {
            let (earlier, rest) = self.servers.split_at_mut(number);
            // A cancel leaves no time to take turns.
            let hurry = || {
                earlier.iter().filter(|_| step.signals.sent().is_some()).for_each(Server::signal)
            };
            ends.insert(0, rest[0].stop(step, hurry));
        }
        let tested = result.unwrap_or_else(|trouble| Err(trouble.verdict(&self.servers, &ends)));
        let (Ok(verdict) | Err(verdict)) = &tested;
        let is_red = !verdict.state.reassures();
        // Another's listener stays, and is no news.
        let has_ports = verdict.reason != "port-taken";
        self.show_logs(is_red);
        let confirm = || self.confirm_release(&ends, &own?.concat(), has_ports, baseline);
        let confirmed =
            if step.signals.sent().is_some() { step.clean_up(confirm) } else { confirm() };
        match confirmed
            .unwrap_or_else(|halt| Some(unknown("whether the services left anything")(halt)))
        {
            Some(left) if is_red => step.warn(&left.message),
            Some(left) => return Err(left),
            None => {}
        }
        tested
    }

    /// A CI system folds a log. Elsewhere it is shown only after a failure.
    fn show_logs(&self, is_red: bool) {
        let step = self.launch.step;
        for server in self.servers.iter().filter(|_| is_red || step.platform().is_known()) {
            let (title, mut is_past_pid) = (format!("the log of {}", server.label), false);
            let relay = |chunk: &[u8]| {
                let start = if is_past_pid {
                    0
                } else {
                    memchr::memchr(b'\n', chunk).map_or(0, |end| end + 1)
                };
                is_past_pid = true;
                step.relay(&chunk[start..])
            };
            let shown =
                server.bench.spool().drain(step, |output| step.fold(&title, || output.copy(relay)));
            if let Err(error) = shown.and_then(|()| step.end_line()) {
                step.warn(&format!("could not show {title}: {error}"));
            }
        }
    }

    fn confirm_release(
        &self,
        ends: &[Result<Ended, QueryError>],
        own: &[Process],
        has_ports: bool,
        baseline: &Baseline,
    ) -> Result<Option<Verdict>, Halt> {
        let step = self.launch.step;
        let wait = |limit| {
            Wait::new(
                step,
                if step.signals.sent().is_some() { AFTER_CANCEL } else { limit },
                TICK * 10,
            )
        };
        if let Some(survivor) = ends.iter().flatten().flat_map(|ended| &ended.survivors).next() {
            return Ok(Some(not_stopped(&format!("{survivor} still runs"))));
        }
        let mut for_ports = wait(PORT_TIME);
        for address in
            self.servers.iter().flat_map(|server| &server.addresses).filter(|_| has_ports)
        {
            while let Some(holder) = port::taken_by(address, step)? {
                if for_ports.is_over() {
                    return Ok(Some(not_stopped(&format!("{holder} still listens on {address}"))));
                }
                for_ports.pause()?;
            }
        }
        step.waiting_for("the services' GPU memory");
        let held = baseline.await_release(own, &mut wait(RELEASE_TIME));
        step.done_waiting();
        Ok(held?.map(|held| not_stopped(&held)))
    }
}

/// Another server may have taken the port while this one was loading.
fn require_own_listener(server: &Server, launch: &Launch) -> Result<(), Verdict> {
    let unclear = |error: QueryError| unknown("who listens on the port")(error.into());
    for address in &server.addresses {
        let own = server.processes().map_err(unclear)?;
        for other in port::holders(address, &own).map_err(unclear)? {
            if !other.may_be_delegate(&own).map_err(unclear)? {
                return Err(port_taken(&server.label, address, &other.to_string()));
            }
            let (name, label) = (launch.name, &server.label);
            launch.step.say(&format!(
                "run-phase: {name}: {other} listens on {address}, which was free before {label} started"
            ));
        }
    }
    Ok(())
}

struct SetOnDrop<'a>(&'a AtomicBool);

impl Drop for SetOnDrop<'_> {
    fn drop(&mut self) {
        self.0.store(true, SeqCst);
    }
}

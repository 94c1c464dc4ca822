//! Runs the logins of all hosts side by side, within the limits of each sshd and of this process.

use std::collections::{HashMap, VecDeque};
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::mpsc::{self, Sender};
use std::thread::{self, Scope};
use std::time::{Duration, Instant};

use ci_guards_core::{Fault, Halt, QueryError, parallel, text};
use ci_guards_ssh::{Client, Outcome, Route};
use ci_guards_step::{Call, Wait};
use rustix::process::{Resource, getrlimit};

use crate::Args;
use crate::gate::{Gates, Way};
use crate::watch::{Miss, Next, Watch};

const ONE_LOGIN: Duration = Duration::from_secs(30);
const TICK: Duration = Duration::from_millis(20);
/// Each login is a process and three threads.
const MOST_LOGINS: u64 = 512;
const DESCRIPTORS_PER_LOGIN: u64 = 4;
/// For the guard's own files, and for the `ssh -G` that run meanwhile.
const OTHER_DESCRIPTORS: u64 = 56;

enum Event {
    /// `None` if the wait ended before the host's turn.
    Routed(usize, Option<Result<Route, Halt>>),
    Login(usize, Result<Outcome, Halt>),
    /// Passed on, so that the loop does not wait for a login that will never end.
    Panicked,
}

struct Host<'a> {
    name: &'a str,
    watch: Watch<'a>,
    way: Option<Way>,
    due: Instant,
    last: Option<Next>,
}

struct Schedule<'a> {
    args: &'a Args,
    client: &'a Client,
    wait: &'a Wait<'a>,
    is_called_off: &'a AtomicBool,
    hosts: Vec<Host<'a>>,
    /// The hosts that wait for a login, longest first.
    queue: VecDeque<usize>,
    gates: Gates,
    most_logins: u64,
    running: u64,
    unrouted: usize,
    /// The hosts whose boot id is still to be read, before the reboots can begin.
    unidentified: usize,
    ready: usize,
    route_error: Option<Halt>,
}

/// Why each host is not ready, in the order of `names`. The error is from reading ssh's settings.
pub(crate) fn watch_all(
    args: &Args,
    client: &Client,
    names: &[String],
    wait: &Wait,
) -> Result<Vec<Option<Miss>>, Halt> {
    let descriptors = getrlimit(Resource::Nofile).current.unwrap_or(u64::MAX);
    let host =
        |name| Host { name, watch: Watch::new(args), way: None, due: Instant::now(), last: None };
    let mut schedule = Schedule {
        args,
        client,
        wait,
        is_called_off: &AtomicBool::new(false),
        hosts: names.iter().map(String::as_str).map(host).collect(),
        queue: VecDeque::new(),
        gates: Gates::default(),
        most_logins: (descriptors.saturating_sub(OTHER_DESCRIPTORS) / DESCRIPTORS_PER_LOGIN)
            .clamp(1, MOST_LOGINS),
        running: 0,
        unrouted: names.len(),
        unidentified: names.len(),
        ready: 0,
        route_error: None,
    };
    wait.step().waiting_for(&text::count(names.len(), "host"));
    thread::scope(|scope| schedule.run(scope));
    wait.step().done_waiting();
    schedule.finish()
}

/// Tells the loop if its thread panics.
struct Reporter(Sender<Event>);

impl Reporter {
    fn send(&self, event: Event) {
        // The loop ends without the events that it no longer needs.
        let _ = self.0.send(event);
    }
}

impl Drop for Reporter {
    fn drop(&mut self) {
        if thread::panicking() {
            self.send(Event::Panicked);
        }
    }
}

impl<'a> Schedule<'a> {
    fn run<'scope>(&mut self, scope: &'scope Scope<'scope, '_>)
    where
        'a: 'scope,
    {
        let (sender, events) = mpsc::channel();
        self.start_routing(scope, Reporter(sender.clone()));
        loop {
            if self.wait.step().checkpoint().is_err() {
                self.is_called_off.store(true, Relaxed);
            }
            // Settings that ssh refuses are exit 2, which promises that no script of the user's ran.
            if self.unrouted == 0 || self.args.check.is_none() && self.args.reboot.is_none() {
                self.start_logins(scope, &sender);
            }
            if self.running == 0 && self.unrouted == 0 && self.queue.is_empty() {
                return;
            }
            let Ok(first) = events.recv_timeout(TICK) else { continue };
            for event in std::iter::once(first).chain(events.try_iter()) {
                match event {
                    Event::Routed(index, route) => self.take_route(index, route),
                    Event::Login(index, login) => self.take_login(index, login),
                    Event::Panicked => return self.is_called_off.store(true, Relaxed),
                }
            }
        }
    }

    fn start_routing<'scope>(&self, scope: &'scope Scope<'scope, '_>, reporter: Reporter)
    where
        'a: 'scope,
    {
        let Self { client, wait, is_called_off, .. } = *self;
        let names: Vec<_> = self.hosts.iter().map(|host| host.name).enumerate().collect();
        // `ssh -G` only computes, so more threads than cores would starve the first login.
        #[expect(clippy::disallowed_methods, reason = "only speed depends on it")]
        let threads = thread::available_parallelism().map_or(2, usize::from).clamp(2, 8);
        scope.spawn(move || {
            parallel::map(&names, threads, |&(index, name)| {
                let is_wanted = !is_called_off.load(Relaxed) && !wait.is_spent();
                let route = is_wanted
                    .then(|| wait.clone().tries(2).retry(|call| client.prepare(name, call)));
                reporter.send(Event::Routed(index, route));
            })
        });
    }

    fn start_logins<'scope>(&mut self, scope: &'scope Scope<'scope, '_>, events: &Sender<Event>)
    where
        'a: 'scope,
    {
        let Self { client, wait, is_called_off, .. } = *self;
        if is_called_off.load(Relaxed) || wait.is_spent() {
            return self.queue.clear();
        }
        let (now, is_over) = (Instant::now(), wait.is_over());
        self.queue.retain(|&index| {
            let Host { name, ref watch, ref way, due, last } = self.hosts[index];
            // Past the deadline, only a step that has not been tried gets a login.
            if is_over && matches!(last, Some(Next::Retry(_))) {
                return false;
            }
            let may_start = due <= now
                && self.running < self.most_logins
                && way.as_ref().is_some_and(|way| self.gates.enter(way, now));
            if !may_start {
                return true;
            }
            self.running += 1;
            let (probe, reporter) = (watch.probe(), Reporter(events.clone()));
            let longest = if probe.user_script.is_some() { Duration::MAX } else { ONE_LOGIN };
            let limit = longest.min(wait.left() + Duration::from_secs(1));
            scope.spawn(move || {
                let call = Call::within(wait.step(), limit).unless(is_called_off);
                let run = if probe.is_reboot { Client::run_at_most_once } else { Client::run };
                reporter.send(Event::Login(index, run(client, name, &probe.script(), call)));
            });
            false
        });
    }

    fn take_route(&mut self, index: usize, route: Option<Result<Route, Halt>>) {
        self.unrouted -= 1;
        match route {
            Some(Ok(route)) => {
                self.hosts[index].way = Some(self.gates.way(route));
                self.queue.push_back(index);
            }
            Some(Err(halt)) => {
                self.route_error.get_or_insert(halt);
                self.is_called_off.store(true, Relaxed);
            }
            None => {}
        }
    }

    fn take_login(&mut self, index: usize, login: Result<Outcome, Halt>) {
        let (step, now, total) = (self.wait.step(), Instant::now(), self.hosts.len());
        let host = &mut self.hosts[index];
        self.running -= 1;
        let login = match login.map_err(Halt::into_failure) {
            Ok(outcome) => Ok(outcome),
            Err(Ok(error)) => Err(error),
            Err(Err(_cancelled)) => return,
        };
        if let (Some(way), Ok(outcome)) = (&host.way, &login) {
            self.gates.leave(way, outcome, now);
        }
        let before = (host.watch.miss.stage, host.watch.miss.reason);
        let is_cut_short = self.wait.is_over() || self.is_called_off.load(Relaxed);
        let next = *host.last.insert(host.watch.observe(login, now, is_cut_short));
        match next {
            Next::Ready => {
                self.ready += 1;
                let count = format!("{} of {total}", self.ready);
                step.say(&format!("{} is ready ({count})", host.name));
                step.waiting_for(&format!("the other hosts, with {count} ready"));
            }
            Next::Advance if host.watch.boot_to_end().is_some() => {
                self.unidentified -= 1;
                if self.unidentified == 0 {
                    self.begin_reboots();
                }
            }
            Next::Advance => self.queue.push_back(index),
            Next::Retry(pause) => {
                let Miss { stage, reason, ref said, .. } = host.watch.miss;
                if (stage, reason) != before {
                    let last_line = said.lines().next_back().unwrap_or("");
                    step.say(&format!("{}: {}: {last_line}", host.name, stage.name()));
                }
                host.due = now + pause;
                self.queue.push_back(index);
            }
            Next::Hopeless => self.is_called_off.store(true, Relaxed),
        }
    }

    /// Names with one boot id are one machine. That shows only while no machine has been rebooted.
    fn begin_reboots(&mut self) {
        let mut machines = HashMap::new();
        for host in &mut self.hosts {
            let boot = host.watch.boot_to_end().map(str::to_owned);
            let (name, first) = (host.name, *machines.entry(boot).or_insert(host.name));
            if first != name {
                self.wait
                    .step()
                    .say(&format!("{name} has the boot id of {first}, so they share one reboot"));
                host.watch.rebooting();
            }
        }
        self.queue.extend(0..self.hosts.len());
    }

    fn finish(self) -> Result<Vec<Option<Miss>>, Halt> {
        if let Some(halt) = self.route_error {
            return Err(halt);
        }
        let unchecked = self.hosts.iter().filter(|host| host.watch.lacks_boot_id);
        let unchecked: Vec<_> = unchecked.map(|host| host.name).collect();
        if !unchecked.is_empty() {
            let missing = Fault::Unavailable("there is no such file".to_owned());
            self.wait.step().degrade(
                &format!("whether {} rebooted", text::excerpt(&unchecked.join(", "), 200)),
                &QueryError::new(&self.args.boot_id_file, missing, ""),
                "--stable only checks that logins keep working",
            );
        }
        let is_called_off = self.is_called_off.load(Relaxed);
        let is_held = |host: &Host| self.unidentified > 0 && host.watch.boot_to_end().is_some();
        let miss = |host: Host| match host.last {
            Some(Next::Ready) => None,
            Some(Next::Hopeless) => Some(host.watch.miss),
            _ => Some(Miss { was_given_up: is_called_off || is_held(&host), ..host.watch.miss }),
        };
        Ok(self.hosts.into_iter().map(miss).collect())
    }
}

//! Waits until a real login runs a command on each host.

mod args;
mod command;
mod gate;
mod host;

use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};
use std::thread;
use std::time::Duration;

pub use args::{Args, spec};
use ci_guards_ssh::{Client, Route};
use ci_guards_step::{Fault, Halt, Report, State, Step, Table, Wait, text};
use serde_json::{Value, json};

use crate::gate::Gates;
use crate::host::{Miss, Watch};

pub fn run(args: Args, step: &Step) -> Report {
    let (hosts, mut client) = match (args.hosts(), Client::new(&args.ssh)) {
        (Err(error), _) => {
            return Report::new(
                State::QueryFailed,
                "query-error",
                format!("could not read --hosts-file: {error}"),
            );
        }
        (Ok(Err(problem)), _) | (_, Err(problem)) => return Report::usage(problem),
        (Ok(Ok(hosts)), Ok(client)) => (hosts, client),
    };
    if hosts.is_empty() {
        return Report::new(State::ConfirmedEmpty, "no-host", "no host is listed")
            .advise("check the step that was to name them");
    }
    let wait = Wait::new(step, args.timeout, Duration::from_secs(1));
    let watched = watch_all(&args, &client, &hosts, &wait)
        .and_then(|(routes, misses)| Ok(client.tighten(&routes).map(|()| misses)?));
    step.done_waiting();
    let misses = match watched {
        Ok(misses) => misses,
        Err(Halt::Query(error)) if error.fault == Fault::Exit(255) => {
            return Report::usage("ssh refuses its settings").quote("ssh says", &error.said);
        }
        Err(halt) => return Report::halted(&halt, "could not read ssh's settings"),
    };
    let report = verdict(&hosts, &misses);
    let report = if report.state() == State::Ok && !args.words.is_empty() {
        command::run(&args, &client, &hosts, step)
    } else {
        report
    };
    describe(report, &hosts, &misses)
}

/// Each host's route, and why it is not ready, in the order of `hosts`.
fn watch_all(
    args: &Args,
    client: &Client,
    hosts: &[String],
    wait: &Wait,
) -> Result<(Vec<Route>, Vec<Option<Miss>>), Halt> {
    let step = wait.step();
    let (gates, is_hopeless, ready) =
        (&Gates::default(), &AtomicBool::new(false), AtomicUsize::new(0));
    let watch = |client: &Client, host: &str, route: &Route| {
        let miss =
            Watch { args, client, host, route, gates, wait, is_hopeless }.until_ready().err();
        if miss.is_none() {
            let count = format!("{} of {}", ready.fetch_add(1, Relaxed) + 1, hosts.len());
            step.say(&format!("{host} is ready ({count})"));
            step.waiting_for(&format!("the other hosts, with {count} ready"));
        }
        miss
    };
    let watch_group = |group: &&[String]| {
        let prepared =
            routes(client, group, wait).and_then(|routes| Ok((client.tightened(&routes)?, routes)));
        let (client, routes) = prepared.inspect_err(|_| is_hopeless.store(true, Relaxed))?;
        Ok::<_, Halt>(side_by_side(
            &group.iter().zip(&routes).collect::<Vec<_>>(),
            usize::MAX,
            |&(host, route)| (route.clone(), watch(&client, host, route)),
        ))
    };

    step.waiting_for(&text::count(hosts.len(), "host"));
    // An sshd's first login goes alone, which leaves time to ask ssh about the other hosts. No host
    // is rebooted before the settings of all are known.
    let groups: [_; 2] = hosts.split_at(usize::from(args.reboot.is_none())).into();
    let groups: Result<Vec<_>, _> = side_by_side(&groups, 2, watch_group).into_iter().collect();
    Ok(groups?.into_iter().flatten().unzip())
}

/// Calls `work` for each item on up to `threads` threads, and keeps their order.
fn side_by_side<I: Sync, T: Send>(
    items: &[I],
    threads: usize,
    work: impl Fn(&I) -> T + Sync,
) -> Vec<T> {
    thread::scope(|scope| {
        let work = &work;
        let shares = items.chunks(items.len().div_ceil(threads).max(1));
        let threads: Vec<_> = shares
            .map(|share| scope.spawn(move || share.iter().map(work).collect::<Vec<_>>()))
            .collect();
        threads
            .into_iter()
            .flat_map(|thread| {
                thread.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))
            })
            .collect()
    })
}

fn routes(client: &Client, hosts: &[String], wait: &Wait) -> Result<Vec<Route>, Halt> {
    // `ssh -G` only computes, so more threads than cores would starve the first login.
    let threads = thread::available_parallelism().map_or(2, usize::from).clamp(2, 8);
    side_by_side(hosts, threads, |host| {
        wait.clone().tries(2).retry(|call| client.route(host, call))
    })
    .into_iter()
    .collect()
}

fn verdict(hosts: &[String], misses: &[Option<Miss>]) -> Report {
    let missing: Vec<_> =
        hosts.iter().zip(misses).filter_map(|(host, miss)| Some((host, miss.as_ref()?))).collect();
    // A host that was given up for another's sake says nothing.
    let Some((_, worst)) = missing
        .iter()
        .max_by_key(|(_, miss)| (!miss.was_given_up, miss.state == State::QueryFailed))
    else {
        return Report::new(
            State::Ok,
            "ready",
            format!("a login ran a command on {}", text::count(hosts.len(), "host")),
        );
    };
    let named: Vec<_> =
        missing.iter().map(|(host, miss)| format!("{host} ({})", miss.stage.name())).collect();
    let report = Report::new(
        worst.state,
        worst.reason,
        format!("not ready: {}", text::excerpt(&named.join(", "), 2000)),
    );
    let report =
        missing.iter().take(20).fold(report, |report, (host, miss)| report.quote(host, &miss.said));
    let rows = missing.iter().map(|(host, miss)| {
        [(*host).clone(), miss.stage.name().to_owned(), miss.reason.to_owned()]
    });
    report.table(Table::new(["HOST", "GOT AS FAR AS", "REASON"], rows)).advise(match worst.reason {
        "host-key-changed" => {
            "find out why. Cloud addresses are reused, so give each run its own UserKnownHostsFile"
        }
        "host-key-unknown" => {
            "your settings forbid new hosts: give the host's key in CI_GUARDS_SSH_KNOWN_HOSTS"
        }
        "key-refused" | "key-unusable" | "wrong-user" => {
            "check the user's name, and that the key is the one that the host was given"
        }
        _ => "look at the host's console or boot log, and at the firewall before it",
    })
}

fn describe(report: Report, hosts: &[String], misses: &[Option<Miss>]) -> Report {
    let all = || hosts.iter().zip(misses);
    let named = |is_ready: bool| {
        all()
            .filter(|(_, miss)| miss.is_none() == is_ready)
            .map(|(host, _)| host.as_str())
            .collect::<Vec<_>>()
            .join(" ")
    };
    let objects = all().map(|(host, miss)| match miss {
        None => json!({ "host": host, "ready": true }),
        Some(miss) => json!({ "host": host, "ready": false, "stage": miss.stage.name(), "reason": miss.reason, "said": miss.said }),
    });
    report
        .output("ready", named(true))
        .output("missing", named(false))
        .field("hosts", objects.collect::<Value>())
}

//! Finds the processes that were left, and ends them.

use std::collections::{HashMap, HashSet};
use std::time::Duration;

use ci_guards_core::text::count;
use ci_guards_process::containers::{Client, started_by};
use ci_guards_process::proc::{self, Process};

use super::choose::{HOLDS_GPU, Rules};
use crate::args::CleanArgs;
use crate::engine::{Container, Engines};
use crate::findings::{Findings, Item, Reason};
use crate::job::Job;
use crate::processes::{self, Traits};

/// A leftover can fork while it is being ended.
const MOST_ROUNDS: usize = 5;

type Seen = (Process, Traits);

/// `ended` are the pids of leftovers, whose orphans are wanted too.
pub(super) fn scan(args: &CleanArgs, ended: &[u32], findings: &mut Findings) -> Option<Vec<Seen>> {
    let (with_gpu_open, ended) = (args.whole_host, ended.to_vec());
    findings.read("which processes were left", move || processes::scan(&ended, with_gpu_open))
}

/// The tracking ids of the finished jobs that ran in this runner's own folder under another name.
pub(super) fn former_ids(
    seen: &[Seen],
    job: &Job,
    findings: &mut Findings,
) -> Option<HashSet<String>> {
    let (own, mut running, mut renamed) = (&job.stamp.runner, HashSet::new(), Vec::new());
    let folder = own[1].clone()?;
    for (_, process) in seen {
        let Some(stamp) = &process.stamp else { continue };
        let Some(id) = stamp.id.clone() else { continue };
        if process.has_worker {
            running.insert(id);
        } else if stamp.runner != *own && stamp.runner[1] == own[1] {
            renamed.push((process.pid, id));
        }
    }
    findings.read("which processes are this runner's", move || {
        renamed
            .retain(|(pid, id)| !running.contains(id) && processes::shares_folder(*pid, &folder));
        Ok(renamed.into_iter().map(|(_, id)| id).collect())
    })
}

/// The ids of the containers that leftover `docker run` and `podman run` clients wait for.
pub(super) fn containers_of_clients(
    seen: &[Seen],
    rules: &Rules,
    engines: &Engines,
    findings: &mut Findings,
) -> Option<Vec<String>> {
    let records: Vec<_> = engines.containers().map(Container::record).collect();
    let chosen = choose(seen, &[], rules, engines);
    // It is not yet known which other containers are someone else's.
    let is_left = |(_, one): &&Seen| {
        chosen.contains_key(&one.pid) && one.group.container == rules.place.container
    };
    let left: Vec<_> = seen.iter().filter(is_left).map(|(process, _)| process.clone()).collect();
    findings.read("which containers the leftovers run", move || {
        let mut ours = Client::among(&left)?;
        ours.retain(Client::creates);
        if ours.is_empty() {
            return Ok(Vec::new());
        }
        ours.iter_mut().for_each(Client::read_requests);
        Ok(Vec::from_iter(started_by(&ours, &Client::among(&Process::all()?)?, &records)))
    })
}

fn choose(
    seen: &[Seen],
    ended: &[u32],
    rules: &Rules,
    engines: &Engines,
) -> HashMap<u32, &'static str> {
    let containers: Vec<_> = engines.containers().collect();
    let all: Vec<_> = seen.iter().map(|(_, traits)| traits).collect();
    rules.processes(&all, ended, (!engines.has_unanswered).then_some(&containers[..]))
}

/// Returns `None` after a failure, which is recorded.
pub(super) fn end(
    args: &CleanArgs,
    rules: &Rules,
    engines: &Engines,
    mut seen: Vec<Seen>,
    findings: &mut Findings,
) -> Option<()> {
    let item = |process: &Process, why: &str| Item {
        kind: "process",
        id: process.pid.to_string(),
        name: process.name.clone(),
        why: why.to_owned(),
    };
    let mut survivors: Vec<Process> = Vec::new();
    let mut proven = Vec::new();
    for round in 0..=MOST_ROUNDS {
        seen.retain(|(process, _)| !survivors.iter().any(|survivor| survivor.is_same(process)));
        // A pid that is in use again says nothing of the process that had it.
        let in_use: HashSet<_> = seen.iter().map(|(process, _)| process.pid).collect();
        proven.retain(|pid| !in_use.contains(pid));
        let whys = choose(&seen, &proven, rules, engines);
        proven.extend(whys.iter().filter(|(_, why)| **why != HOLDS_GPU).map(|(pid, _)| *pid));
        let chosen =
            seen.into_iter().filter_map(|(process, one)| Some((process, *whys.get(&one.pid)?)));
        let (doomed, whys): (Vec<_>, Vec<_>) = chosen.unzip();
        if doomed.is_empty() || round == MOST_ROUNDS {
            survivors.extend(doomed);
            break;
        }
        let mut left = Vec::new();
        if !args.dry_run {
            findings.step.say(&format!("ending {}", count(doomed.len(), "leftover")));
            findings.step.waiting_for("the leftovers to end");
            let grace =
                if round == 0 { args.grace } else { args.grace.min(Duration::from_secs(1)) };
            let ended = proc::end(&doomed, grace, findings.step);
            left = findings.record("whether the leftovers have ended", ended, false)?;
        }
        let gone = doomed
            .iter()
            .zip(whys)
            .filter(|(process, _)| !left.iter().any(|other| other.is_same(process)));
        findings.removed.extend(gone.map(|(process, why)| item(process, why)));
        survivors.extend(left);
        seen = if args.dry_run { Vec::new() } else { scan(args, &proven, findings)? };
    }
    for process in survivors {
        findings.unfit(
            Reason::Survivor,
            format!("{process} could not be ended, and is in state {}", process.state),
        );
        findings.survivors.push(item(&process, &format!("it is in state {}", process.state)));
    }
    Some(())
}

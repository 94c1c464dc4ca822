//! Names the processes on a busy GPU.

use std::collections::HashMap;
use std::path::Path;

use ci_guards_core::text::size;
use ci_guards_core::{QueryError, files};
use ci_guards_gpu::{Gpu, Vendor};
use ci_guards_process::proc::{self, Process};

use crate::engine::Engines;
use crate::findings::{Findings, Holder, Reason};
use crate::place::Place;
use crate::processes::{self, Traits};

const QUESTION: &str = "who holds the GPUs";

/// Records each busy GPU as a problem, with its holders.
pub(super) fn name(
    busy: &[(Vendor, Gpu)],
    place: &Place,
    engines: &Engines,
    findings: &mut Findings,
) {
    for vendor in Vendor::ALL {
        let cards: Vec<_> =
            busy.iter().filter(|(of, _)| *of == vendor).map(|(_, card)| card.clone()).collect();
        if cards.is_empty() {
            continue;
        }
        let holders = find(vendor, &cards, place, engines, findings);
        for card in &cards {
            let is_on_card = |holder: &&Holder| holder.gpu.is_none_or(|index| index == card.index);
            let names: Vec<_> = holders.iter().flatten().filter(is_on_card).map(describe).collect();
            let (reason, by) = match &names[..] {
                [] if holders.is_none() || place.is_boxed_in() => {
                    (Reason::Busy, "the process that holds it is not visible from here".to_owned())
                }
                [] if card.taken => {
                    (Reason::Busy, "the driver no longer lists its process".to_owned())
                }
                [] => (Reason::Leaked, "no process holds it".to_owned()),
                names => (Reason::Busy, format!("held by {}", names.join("; "))),
            };
            let used = size(card.used_bytes.unwrap_or(0));
            let mode = if card.taken { ", and allows only one process" } else { "" };
            findings.unfit(reason, format!("GPU {} has {used} in use{mode}: {by}", card.index));
        }
        findings.holders.extend(holders.into_iter().flatten());
    }
}

fn find(
    vendor: Vendor,
    cards: &[Gpu],
    place: &Place,
    engines: &Engines,
    findings: &mut Findings,
) -> Option<Vec<Holder>> {
    let listed = findings.ask(QUESTION, |call| vendor.holders(cards, call))?;
    let listed: Vec<_> = listed
        .items()
        .iter()
        .filter(|holder| cards.iter().any(|card| card.index == holder.card))
        .collect();
    let pids: Vec<_> = listed.iter().filter_map(|holder| holder.pid).collect();
    let seen = findings.read(QUESTION, move || {
        let users = users()?;
        let with_user = |(process, traits): (Process, Traits)| {
            let uid = proc::user_id(&process)?.map(|uid| uid.to_string());
            Ok((traits, uid.map(|uid| users.get(&uid).cloned().unwrap_or(uid))))
        };
        processes::scan(&pids, true)?.into_iter().map(with_user).collect::<Result<Vec<_>, _>>()
    })?;
    let identify = |(traits, user): &(Traits, Option<String>)| {
        let name_of = |id: &String| {
            engines
                .containers()
                .find(|container| container.id == *id)
                .map_or_else(|| id[..12].to_owned(), |container| container.name.clone())
        };
        let slurm_job = traits.group.slurm_job.as_ref().map(|job| format!("Slurm {job}"));
        Holder {
            pid: Some(traits.pid),
            name: traits.names.first().cloned(),
            user: user.clone(),
            container: traits.group.container.as_ref().map(name_of),
            job: traits.stamp.as_ref().map(|stamp| stamp.title.clone()).or(slurm_job),
            is_confirmed: place.sees_all_processes || traits.has_gpu_open,
            is_unreadable: traits.is_unreadable && traits.group == processes::Group::default(),
            ..Holder::default()
        }
    };
    let mut holders = Vec::new();
    for holder in &listed {
        let known = seen.iter().find(|(traits, _)| Some(traits.pid) == holder.pid).map(identify);
        holders.push(Holder {
            gpu: Some(holder.card),
            pid: holder.pid,
            used_bytes: holder.used_bytes,
            ..known.unwrap_or_default()
        });
    }
    // The driver omits graphics clients, and processes of other pid namespaces.
    if cards.iter().any(|card| listed.iter().all(|holder| holder.card != card.index)) {
        let is_unlisted = |pid| listed.iter().all(|holder| holder.pid != Some(pid));
        holders.extend(
            seen.iter()
                .filter(|(traits, _)| traits.has_gpu_open && is_unlisted(traits.pid))
                .map(identify),
        );
    }
    Some(holders)
}

/// Names by uid. A user from a directory service is shown by number.
fn users() -> Result<HashMap<String, String>, QueryError> {
    let accounts = files::read_text(Path::new("/etc/passwd"), 64)?.found().unwrap_or_default();
    let user =
        |line: &str| Some((line.split(':').nth(2)?.to_owned(), line.split(':').next()?.to_owned()));
    Ok(accounts.lines().filter_map(user).collect())
}

fn describe(holder: &Holder) -> String {
    let Some(pid) = holder.pid else {
        return "a process whose pid the driver does not report".to_owned();
    };
    let Some(name) = &holder.name else {
        return format!("pid {pid}, which is not visible from here");
    };
    let facts = [
        Some(format!("pid {pid}")),
        holder.user.as_ref().map(|user| format!("user {user}")),
        holder.container.as_ref().map(|container| format!("container {container}")),
        holder.job.clone(),
        holder.gpu.is_none().then(|| "has a GPU's device file open".to_owned()),
        (!holder.is_confirmed)
            .then(|| "unless the driver's pid is from another pid namespace".to_owned()),
    ];
    format!("{name} ({})", facts.into_iter().flatten().collect::<Vec<_>>().join(", "))
}

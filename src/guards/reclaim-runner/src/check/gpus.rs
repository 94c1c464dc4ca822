//! That this runner's GPUs are there, healthy and free.

use std::env;
use std::time::{Duration, Instant};

use ci_guards_core::text::{count, size};
use ci_guards_core::{Answer, Fault, Halt, QueryError};
use ci_guards_gpu::{Ailment, Gpu, Usable, Vendor};
use ci_guards_step::Call;
use serde_json::json;

use crate::args::CheckArgs;
use crate::findings::{Findings, Reason};
use crate::place::Place;

const QUESTION: &str = "the state of the GPUs";
const POLL: Duration = Duration::from_millis(200);

/// One vendor's GPUs that the variables leave to this runner.
struct Ours {
    vendor: Vendor,
    usable: Usable,
    cards: Vec<Gpu>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum Condition {
    Fit,
    Busy,
    /// A transient problem, such as a GPU that is still joining its fabric.
    Starting,
    Unhealthy,
    /// The driver does not tell how much of this runner's memory is in use.
    Unknown,
}

/// Returns the GPUs that are still busy after the wait.
pub(super) fn check(
    args: &CheckArgs,
    place: &Place,
    findings: &mut Findings,
) -> Vec<(Vendor, Gpu)> {
    let give_up = Instant::now() + args.wait;
    loop {
        let Some(vendors) = findings.ask(QUESTION, |call| survey(args, place, call)) else {
            return Vec::new();
        };
        let cards = || {
            vendors
                .iter()
                .flat_map(|ours| ours.cards.iter().map(|card| condition(card, &ours.usable, args)))
        };
        let is_passing = |condition| matches!(condition, Condition::Busy | Condition::Starting);
        let is_hopeless = cards().any(|condition| condition == Condition::Unhealthy)
            || shortage(&vendors, args.gpus).is_some()
                && !cards().any(|condition| condition == Condition::Starting);
        let left = give_up.saturating_duration_since(Instant::now());
        findings.step.waiting_for("the GPUs to become free");
        // `step` reports a cancel by itself.
        if is_hopeless
            || !cards().any(is_passing)
            || left.is_zero()
            || findings.step.sleep(POLL.min(left)).is_err()
        {
            return record(&vendors, args, findings);
        }
    }
}

fn survey(args: &CheckArgs, place: &Place, call: Call) -> Result<Vec<Ours>, Halt> {
    let variable = |name: &str| Some(env::var_os(name)?.to_string_lossy().into_owned());
    let mut vendors = Vec::new();
    for vendor in Vendor::ALL {
        let all = match vendor.examine(call) {
            Ok(Answer::Found(cards)) => cards,
            Ok(Answer::Empty) => continue,
            // The bus shows the host's GPUs in a container that was given none, and shows a
            // processor's graphics unit beside an NVIDIA GPU.
            Err(Halt::Query(error))
                if matches!(error.fault, Fault::Missing | Fault::Withheld(_))
                    && (!vendors.is_empty()
                        || place.container.is_some() && args.gpus.is_none()) =>
            {
                call.step.degrade(
                    &format!("which {} GPUs there are", name(vendor)),
                    &error,
                    "none of them is this runner's",
                );
                continue;
            }
            Err(halt) => return Err(halt),
        };
        // A processor's graphics unit is a job's GPU only if one is asked for and there is no other.
        let counts_integrated =
            args.gpus.is_some() && vendors.is_empty() && all.iter().all(|card| card.integrated);
        let mut usable = vendor.usable(&all, &variable);
        let is_ours = |card: &&Gpu| {
            usable.selected.contains(&card.index) && (counts_integrated || !card.integrated)
        };
        let cards: Vec<_> = all.iter().filter(is_ours).cloned().collect();
        usable.devices.retain(|device| cards.iter().any(|card| card.index == device.card));
        if vendor == Vendor::Nvidia
            && place.container.is_none()
            && let on_bus = vendor.on_bus()?
            && on_bus > all.len()
        {
            call.step.warn(&format!(
                "the PCI bus has {}, and the driver lists {}",
                count(on_bus, "NVIDIA GPU"),
                all.len()
            ));
        }
        if counts_integrated || all.iter().any(|card| !card.integrated) {
            vendors.push(Ours { vendor, usable, cards });
        }
    }
    Ok(vendors)
}

fn condition(card: &Gpu, usable: &Usable, args: &CheckArgs) -> Condition {
    if card.faults().any(|fault| *fault != Ailment::JoiningFabric)
        || card.mig.as_ref().is_some_and(Vec::is_empty)
    {
        return Condition::Unhealthy;
    }
    if card.faults().next().is_some() {
        return Condition::Starting;
    }
    let own_instances = usable.devices.iter().filter(|device| device.card == card.index).count();
    let is_shared = card.mig.as_ref().is_some_and(|instances| instances.len() > own_instances);
    match card.used_bytes.zip(card.total_bytes) {
        _ if args.gpu_free == 0.0 => Condition::Fit,
        Some((used, total)) if used as f64 * 100.0 <= total as f64 * (100.0 - args.gpu_free) => {
            Condition::Fit
        }
        Some(_) if !is_shared => Condition::Busy,
        _ => Condition::Unknown,
    }
}

/// Why there are too few GPUs, if so.
fn shortage(vendors: &[Ours], wanted: Option<usize>) -> Option<String> {
    if let Some(uuid) = vendors.iter().find_map(|ours| ours.usable.unmatched.as_ref()) {
        return Some(format!("the driver does not list this runner's GPU {uuid}"));
    }
    let most = vendors.iter().map(|ours| ours.usable.devices.len()).max().unwrap_or(0);
    let wanted = wanted.filter(|wanted| *wanted > most)?;
    let limits =
        vendors.iter().flat_map(|ours| &ours.usable.limits).map(|limit| format!("; {limit}"));
    Some(format!("it needs {}, and has {most}{}", count(wanted, "GPU"), limits.collect::<String>()))
}

fn record(vendors: &[Ours], args: &CheckArgs, findings: &mut Findings) -> Vec<(Vendor, Gpu)> {
    let mut busy = Vec::new();
    for Ours { vendor, usable, cards } in vendors {
        for card in cards {
            let subject = format!("GPU {}", card.index);
            let mut ailments: Vec<_> = card.ailments.iter().map(ToString::to_string).collect();
            if card.mig.as_ref().is_some_and(Vec::is_empty) {
                ailments.push("is in MIG mode with no instance".to_owned());
            }
            let ailing = format!("{subject} {}", ailments.join(", and "));
            let condition = condition(card, usable, args);
            let state = match condition {
                Condition::Fit => "fit",
                Condition::Busy => {
                    busy.push((*vendor, card.clone()));
                    "busy"
                }
                Condition::Starting | Condition::Unhealthy => {
                    findings.unfit(Reason::GpuUnhealthy, &ailing);
                    "unhealthy"
                }
                Condition::Unknown => {
                    let fault = Fault::Withheld(
                        "it does not report this runner's share of the memory".to_owned(),
                    );
                    let error = QueryError::new(
                        "the driver",
                        fault,
                        "--gpu-free 0% leaves the memory out of the check.",
                    );
                    findings.record::<()>(
                        &format!("whether {subject} is free"),
                        Err(error.into()),
                        false,
                    );
                    "unknown"
                }
            };
            if state != "unhealthy" && !ailments.is_empty() {
                findings.step.warn(&ailing);
            }
            let memory = card
                .used_bytes
                .zip(card.total_bytes)
                .map(|(used, total)| format!("{} of {} in use", size(used), size(total)));
            let detail: Vec<_> =
                [card.name.clone()].into_iter().chain(memory).chain(ailments.clone()).collect();
            findings.row(subject, state, detail.join(", "));
            findings.gpus.push(json!({
                "vendor": name(*vendor), "index": card.index, "uuid": card.uuid, "name": card.name,
                "state": state, "total_bytes": card.total_bytes, "used_bytes": card.used_bytes,
                "ailments": ailments,
            }));
        }
    }
    if findings.gpus.is_empty() {
        findings.row("GPUs", "none", "");
    }
    if let Some(shortage) = shortage(vendors, args.gpus) {
        findings.unfit(Reason::TooFewGpus, shortage);
    }
    busy
}

fn name(vendor: Vendor) -> &'static str {
    match vendor {
        Vendor::Nvidia => "NVIDIA",
        Vendor::Amd => "AMD",
    }
}

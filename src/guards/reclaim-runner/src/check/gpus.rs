//! That this runner's GPUs are there, healthy and free.

use std::time::{Duration, Instant};

use ci_guards_core::text::{count, size};
use ci_guards_core::{Fault, Halt, QueryError};
use ci_guards_gpu::{Ailment, Depth, Gpu, JobGpus, Usable, Vendor};
use ci_guards_step::Call;
use serde_json::json;

use crate::args::CheckArgs;
use crate::findings::{Findings, Reason};
use crate::place::Place;

const QUESTION: &str = "the state of the GPUs";
const POLL: Duration = Duration::from_millis(200);
/// An idle GPU has less in use than this, and a process's CUDA context takes more.
const SMALLEST_CONTEXT_BYTES: u64 = 100 << 20;

/// One of this runner's GPUs. Its memory figures are those of the runner's own part of it.
struct Own {
    vendor: Vendor,
    card: Gpu,
    condition: Condition,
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
        let Some(job) = findings.ask(QUESTION, |call| survey(args, place, call)) else {
            return Vec::new();
        };
        let own = own_cards(&job, args, place);
        let cards = || own.iter().map(|own| own.condition);
        let is_passing = |condition| matches!(condition, Condition::Busy | Condition::Starting);
        let is_hopeless = cards().any(|condition| condition == Condition::Unhealthy)
            || shortage(&job.vendors, args.gpus).is_some()
                && !cards().any(|condition| condition == Condition::Starting);
        let left = give_up.saturating_duration_since(Instant::now());
        findings.step.waiting_for("the GPUs to become free");
        // `step` reports a cancel by itself.
        if is_hopeless
            || !cards().any(is_passing)
            || left.is_zero()
            || findings.step.sleep(POLL.min(left)).is_err()
        {
            let busy = record(own, findings);
            record_count(job, args, place, findings);
            return busy;
        }
    }
}

fn survey(args: &CheckArgs, place: &Place, call: Call) -> Result<JobGpus, Halt> {
    let inherited = &ci_guards_gpu::inherited;
    let mut job = ci_guards_gpu::survey(&Vendor::ALL, Depth::Occupancy, inherited, call)?;
    // A processor's graphics unit is a job's GPU only if one is asked for.
    job.vendors.retain(|usable| {
        args.gpus.is_some() || !usable.selected.iter().any(|card| card.integrated)
    });
    for (vendor, error) in &job.unanswered {
        if vendor.is_some() && !is_no_concern(error, &job, args, place) {
            return Err(error.clone().into());
        }
    }
    let nvidia = job.vendors.iter().find(|usable| usable.vendor == Some(Vendor::Nvidia));
    if let Some(listed) = nvidia.map(|usable| usable.cards)
        && place.container.is_none()
        && let on_bus = Vendor::Nvidia.on_bus()?
        && on_bus > listed
    {
        let on_bus = count(on_bus, "NVIDIA GPU");
        call.step.warn(&format!("the PCI bus has {on_bus}, and the driver lists {listed}"));
    }
    Ok(job)
}

/// The bus shows the host's GPUs in a container that was given none, and shows a display adapter
/// without compute tools beside the GPUs that jobs use.
fn is_no_concern(error: &QueryError, job: &JobGpus, args: &CheckArgs, place: &Place) -> bool {
    matches!(error.fault, Fault::Missing | Fault::Withheld(_))
        && (!job.vendors.is_empty() || place.container.is_some() && args.gpus.is_none())
}

fn own_cards(job: &JobGpus, args: &CheckArgs, place: &Place) -> Vec<Own> {
    let mut own = Vec::new();
    for usable in &job.vendors {
        let Some(vendor) = usable.vendor else { continue };
        for mut card in usable.selected.iter().cloned() {
            // The driver hides the processes outside a container.
            if place.is_boxed_in() {
                card.taken |= card.exclusive
                    && card.mig.is_none()
                    && card.used_bytes > Some(SMALLEST_CONTEXT_BYTES);
            } else {
                card.used_bytes = card.live_bytes.or(card.used_bytes);
            }
            let is_all_ours = narrow_to_own_instances(&mut card, usable);
            let condition = condition(&card, is_all_ours, args.gpu_free);
            own.push(Own { vendor, card, condition });
        }
    }
    own
}

/// Gives a GPU in MIG mode the figures of this runner's fullest instance, if the driver tells them.
/// Returns whether the figures now count this runner's memory alone.
fn narrow_to_own_instances(card: &mut Gpu, usable: &Usable) -> bool {
    let Some(instances) = &card.mig else { return true };
    let is_own = |uuid: &str| usable.devices.iter().any(|device| device.uuid == uuid);
    let own: Vec<_> = instances.iter().filter(|instance| is_own(&instance.uuid)).collect();
    let figures: Option<Vec<_>> =
        own.iter().map(|own| own.used_bytes.zip(own.total_bytes)).collect();
    let per_mille =
        |(used, total): &(u64, u64)| u128::from(*used) * 1000 / u128::from(*total).max(1);
    let Some(fullest) = figures.into_iter().flatten().max_by_key(per_mille) else {
        return own.len() == instances.len();
    };
    (card.used_bytes, card.total_bytes) = Some(fullest).unzip();
    true
}

fn condition(card: &Gpu, is_all_ours: bool, percent_free: f64) -> Condition {
    if card.faults().any(|fault| *fault != Ailment::JoiningFabric)
        || card.mig.as_ref().is_some_and(Vec::is_empty)
    {
        return Condition::Unhealthy;
    }
    if card.faults().next().is_some() {
        return Condition::Starting;
    }
    match card.used_bytes.zip(card.total_bytes) {
        _ if card.taken => Condition::Busy,
        _ if percent_free == 0.0 => Condition::Fit,
        Some((used, total)) if used as f64 * 100.0 <= total as f64 * (100.0 - percent_free) => {
            Condition::Fit
        }
        Some(_) if is_all_ours => Condition::Busy,
        _ => Condition::Unknown,
    }
}

/// Why there are too few GPUs, if so.
fn shortage(vendors: &[Usable], wanted: Option<usize>) -> Option<String> {
    if let Some(uuid) = vendors.iter().find_map(|usable| usable.unmatched.as_ref()) {
        return Some(format!("the driver does not list this runner's GPU {uuid}"));
    }
    let most = vendors.iter().map(|usable| usable.count).max().unwrap_or(0);
    let wanted = wanted.filter(|wanted| *wanted > most)?;
    let limits = vendors.iter().flat_map(|usable| &usable.limits).map(|limit| format!("; {limit}"));
    Some(format!("it needs {}, and has {most}{}", count(wanted, "GPU"), limits.collect::<String>()))
}

fn record(own: Vec<Own>, findings: &mut Findings) -> Vec<(Vendor, Gpu)> {
    let mut busy = Vec::new();
    for Own { vendor, card, condition } in own {
        let subject = format!("GPU {}", card.index);
        let mut ailments: Vec<_> = card.ailments.iter().map(ToString::to_string).collect();
        if card.mig.as_ref().is_some_and(Vec::is_empty) {
            ailments.push("is in MIG mode with no instance".to_owned());
        }
        let ailing = format!("{subject} {}", ailments.join(", and "));
        let state = match condition {
            Condition::Fit => "fit",
            Condition::Busy => {
                busy.push((vendor, card.clone()));
                "busy"
            }
            Condition::Starting | Condition::Unhealthy => {
                findings.unfit(Reason::GpuUnhealthy, &ailing);
                "unhealthy"
            }
            Condition::Unknown => {
                let fault = "it does not report this runner's share of the memory".to_owned();
                let advice = "--gpu-free 0% leaves the memory out of the check.";
                let error = QueryError::new("the driver", Fault::Withheld(fault), advice);
                let question = format!("whether {subject} is free");
                findings.record::<()>(&question, Err(error.into()), false);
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
            "vendor": vendor.to_string(), "index": card.index, "uuid": card.uuid, "name": card.name,
            "state": state, "total_bytes": card.total_bytes, "used_bytes": card.used_bytes,
            "ailments": ailments,
        }));
    }
    busy
}

/// Records the GPUs that are missing, and those that could not be read.
fn record_count(job: JobGpus, args: &CheckArgs, place: &Place, findings: &mut Findings) {
    if findings.gpus.is_empty() {
        findings.row("GPUs", if job.unanswered.is_empty() { "none" } else { "unknown" }, "");
    }
    for (vendor, error) in &job.unanswered {
        if !is_no_concern(error, &job, args, place) {
            // No repair of the host would help, so this does not take the runner out of service.
            let said = format!("{}\n--gpus 0 leaves the GPUs out of the check.", error.said);
            let error = QueryError::new(&error.asked, error.fault.clone(), said);
            findings.record::<()>(QUESTION, Err(error.into()), false);
            return;
        }
        let vendor = vendor.map_or("other".to_owned(), |vendor| vendor.to_string());
        let question = format!("which {vendor} GPUs there are");
        findings.step.degrade(&question, error, "none of them is this runner's");
    }
    if let Some(shortage) = shortage(&job.vendors, args.gpus) {
        findings.unfit(Reason::TooFewGpus, shortage);
    }
}

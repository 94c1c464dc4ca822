//! Both ends of the NVML probe. It fails with the exit codes of `nvidia-smi`.

use std::io::Write;
use std::process::ExitCode;

use ci_guards_core::{Fault, Halt, QueryError};
use ci_guards_process::Program;
use ci_guards_step::Call;
use nvml_wrapper::enum_wrappers::device::{ComputeMode, EccCounter, MemoryError};
use nvml_wrapper::enums::device::{SampleValue, UsedGpuMemory};
use nvml_wrapper::error::NvmlError;
use nvml_wrapper::structs::device::FieldId;
use nvml_wrapper::{Device, Nvml};
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use super::exit::{NO_DEVICE, NO_DRIVER, NO_LIBRARY, OTHER_ERROR};
use crate::model::{Ailment, Depth, Gpu, Holder};

const PROBE_FLAG: &str = "--probe-nvml";
/// Field ids of `nvml.h`.
const REMAPPED_PENDING: u32 = 144;
const REMAPPED_FAILURE: u32 = 145;
const RECOVERY_ACTION: u32 = 230;

/// `None` where the library cannot be loaded.
pub(super) fn cards(depth: Depth, call: Call) -> Result<Option<Vec<Gpu>>, Halt> {
    ask(if depth == Depth::Health { "health" } else { "memory" }, call)
}

/// `None` where the library cannot be loaded.
pub(super) fn holders(call: Call) -> Result<Option<Vec<Holder>>, Halt> {
    ask("holders", call)
}

fn ask<T: DeserializeOwned>(question: &str, call: Call) -> Result<Option<T>, Halt> {
    let fault = |fault, said: &str| Halt::from(QueryError::new("NVML", fault, said));
    let program = std::env::current_exe().map_err(|error| fault(Fault::Io, &error.to_string()))?;
    let reply = match Program::new(program).called("NVML").args([PROBE_FLAG, question]).ask(call) {
        Err(Halt::Query(error)) if error.fault == Fault::Exit(NO_LIBRARY) => return Ok(None),
        reply => reply?.stdout,
    };
    serde_json::from_slice(&reply).map_err(|error| {
        fault(Fault::Unreadable(error.to_string()), &String::from_utf8_lossy(&reply))
    })
}

/// Runs the probe, if this process was started as one.
pub(crate) fn serve() -> Option<ExitCode> {
    let mut arguments = std::env::args_os().skip(1);
    arguments.next().filter(|flag| flag == PROBE_FLAG)?;
    let (code, words) = match answer(&arguments.next().unwrap_or_default().to_string_lossy()) {
        Ok(Some(answer)) => (0, answer.to_string()),
        Ok(None) => (NO_DEVICE, "no devices were found".to_owned()),
        Err(error @ NvmlError::DriverNotLoaded) => (NO_DRIVER, error.to_string()),
        // An old library lacks functions that `nvidia-smi` does without.
        Err(
            error @ (NvmlError::LibloadingError(_)
            | NvmlError::LibraryNotFound
            | NvmlError::FailedToLoadSymbol(_)),
        ) => (NO_LIBRARY, error.to_string()),
        Err(error) => (OTHER_ERROR, error.to_string()),
    };
    let is_written = writeln!(std::io::stdout(), "{words}").is_ok();
    Some(ExitCode::from(if is_written { code } else { OTHER_ERROR } as u8))
}

fn answer(question: &str) -> Result<Option<Value>, NvmlError> {
    let (nvml, mut answers) = (Nvml::init()?, Vec::new());
    let count = nvml.device_count()?;
    for index in 0..count {
        let device = nvml.device_by_index(index);
        if question == "holders" {
            match device.and_then(|device| holders_of(index, &device)) {
                Ok(holders) => answers.extend(holders.iter().map(|holder| json!(holder))),
                // Nothing runs for us on a GPU that is out of reach.
                Err(error) => drop(out_of_reach(index, error)?),
            }
        } else {
            let card = device.and_then(|device| card(index, &device, question == "health"));
            answers.push(json!(card.or_else(|error| out_of_reach(index, error))?));
        }
    }
    Ok((count > 0).then_some(Value::Array(answers)))
}

/// An error that is about one GPU does not fail the probe.
fn out_of_reach(index: u32, error: NvmlError) -> Result<Gpu, NvmlError> {
    match error {
        NvmlError::NoPermission => Ok(Gpu { index, denied: true, ..Gpu::default() }),
        NvmlError::GpuLost | NvmlError::Unknown => Ok(Gpu::out_of_reach(index, Ailment::Lost)),
        NvmlError::ResetRequired => Ok(Gpu::out_of_reach(index, Ailment::NeedsReset)),
        error => Err(error),
    }
}

fn card(index: u32, device: &Device, with_health: bool) -> Result<Gpu, NvmlError> {
    let mut card = Gpu { index, uuid: device.uuid()?, name: device.name()?, ..Gpu::default() };
    let memory = unless_withheld(device.memory_info())?;
    (card.total_bytes, card.used_bytes) = memory.map(|memory| (memory.total, memory.used)).unzip();
    if unless_withheld(device.mig_mode())?.is_some_and(|mode| mode.current == 1) {
        card.mig = Some(instances(device)?);
    }
    if with_health && let Err(error) = add_ailments(&mut card, device) {
        card.ailments.extend(out_of_reach(index, error)?.ailments);
    }
    Ok(card)
}

fn add_ailments(card: &mut Gpu, device: &Device) -> Result<(), NvmlError> {
    // A GPU that needs a reset fails this call, while its memory may still read well.
    if_supported(device.performance_state())?;
    if if_supported(device.compute_mode())? == Some(ComputeMode::Prohibited) {
        card.add(Ailment::Prohibited);
    }
    let errors = device.total_ecc_errors(MemoryError::Uncorrected, EccCounter::Volatile);
    if let Some(count @ 1..) = if_supported(errors)? {
        card.add(Ailment::Uncorrected(count));
    }
    if if_supported(device.are_pages_pending_retired())? == Some(true) {
        card.add(Ailment::RetirementPending);
    }
    for field in [REMAPPED_PENDING, REMAPPED_FAILURE, RECOVERY_ACTION] {
        let sample = device.field_values_for(&[FieldId(field)]);
        let value = sample.and_then(|mut samples| samples.pop().ok_or(NvmlError::NoData)??.value);
        let value = match if_supported(value)? {
            Some(SampleValue::U32(value)) => value.into(),
            Some(SampleValue::U64(value)) => value,
            _ => 0,
        };
        match (field, value) {
            (_, 0) => {}
            (REMAPPED_PENDING, _) => card.add(Ailment::RemapPending),
            (REMAPPED_FAILURE, _) => card.add(Ailment::RetirementFailed),
            (_, 1) => card.add(Ailment::NeedsReset),
            _ => card.add(Ailment::NeedsRecovery(format!("action {value}"))),
        }
    }
    Ok(())
}

fn holders_of(card: u32, device: &Device) -> Result<Vec<Holder>, NvmlError> {
    let processes = device.running_compute_processes()?.into_iter();
    let holders = processes.map(|process| {
        let used_bytes = match process.used_gpu_memory {
            UsedGpuMemory::Used(bytes) => Some(bytes),
            UsedGpuMemory::Unavailable => None,
        };
        Holder { card, pid: Some(process.pid), used_bytes }
    });
    Ok(holders.collect())
}

fn instances(device: &Device) -> Result<Vec<String>, NvmlError> {
    let mut uuids = Vec::new();
    for slot in 0..device.mig_device_count()? {
        if let Some(instance) = unless_withheld(device.mig_device_by_index(slot))? {
            uuids.push(instance.uuid()?);
        }
    }
    Ok(uuids)
}

fn unless_withheld<T>(result: Result<T, NvmlError>) -> Result<Option<T>, NvmlError> {
    match result {
        Err(NvmlError::NotSupported | NvmlError::NoPermission | NvmlError::NotFound) => Ok(None),
        result => result.map(Some),
    }
}

/// A function or field that an old driver lacks is no fault.
fn if_supported<T>(result: Result<T, NvmlError>) -> Result<Option<T>, NvmlError> {
    use NvmlError::{CorruptedInfoROM, FailedToLoadSymbol, FunctionNotFound, InvalidArg};
    match result {
        Err(FailedToLoadSymbol(_) | FunctionNotFound | InvalidArg | CorruptedInfoROM) => Ok(None),
        result => unless_withheld(result),
    }
}

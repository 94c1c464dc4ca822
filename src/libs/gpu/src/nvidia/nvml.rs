//! Both ends of the NVML probe. It fails with the exit codes of `nvidia-smi`.

use std::io::Write;
use std::mem::MaybeUninit;
use std::process::ExitCode;

use ci_guards_core::{Fault, Halt, QueryError};
use ci_guards_process::Program;
use ci_guards_step::Call;
use nvml_wrapper::enum_wrappers::device::{
    ComputeMode, EccCounter, MemoryError, TemperatureSensor,
};
use nvml_wrapper::enums::device::{SampleValue, UsedGpuMemory};
use nvml_wrapper::error::{NvmlError, nvml_sym, nvml_try};
use nvml_wrapper::structs::device::FieldId;
use nvml_wrapper::{Device, Nvml};
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use super::exit::{NO_DEVICE, NO_DRIVER, NO_LIBRARY, OTHER_ERROR};
use crate::model::{Ailment, Depth, Gpu, Holder, Instance};

const PROBE_FLAG: &str = "--probe-nvml";
/// Field ids of `nvml.h`.
const REMAPPED_PENDING: u32 = 144;
const REMAPPED_FAILURE: u32 = 145;
const RECOVERY_ACTION: u32 = 230;
/// The size and the number of `nvmlGpuFabricInfo_v2_t`, with which later versions begin.
const FABRIC_INFO_V2: u32 = 36 | (2 << 24);

/// `None` where the library cannot be loaded.
pub(super) fn cards(depth: Depth, call: Call) -> Result<Option<Vec<Gpu>>, Halt> {
    ask(if depth > Depth::Memory { "health" } else { "memory" }, call)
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
    // A Jetson's GPU may have no UUID.
    let uuid = match device.uuid() {
        Err(NvmlError::NotSupported) => "[N/A]".to_owned(),
        uuid => uuid?,
    };
    let mut card = Gpu { index, uuid, name: device.name()?, ..Gpu::default() };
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
    if_supported(device.temperature(TemperatureSensor::Gpu))?;
    match if_supported(device.compute_mode())? {
        Some(ComputeMode::Prohibited) => card.add(Ailment::Prohibited),
        Some(ComputeMode::ExclusiveProcess | ComputeMode::ExclusiveThread) => card.exclusive = true,
        Some(ComputeMode::Default) | None => {}
    }
    let errors = device.total_ecc_errors(MemoryError::Uncorrected, EccCounter::Volatile);
    if matches!(errors, Err(NvmlError::CorruptedInfoROM)) {
        card.add(Ailment::CorruptInfoRom);
    }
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
            (_, 2) => card.add(Ailment::NeedsRecovery("Reboot".to_owned())),
            (_, 3) => card.add(Ailment::NeedsRecovery("Drain P2P".to_owned())),
            (_, 4) => card.add(Ailment::NeedsRecovery("Drain and Reset".to_owned())),
            _ => card.add(Ailment::NeedsRecovery(format!("action {value}"))),
        }
    }
    match if_supported(fabric(device))? {
        None | Some((0, _) | (3, Ok(()))) => {}
        Some((1, _)) => card.add(Ailment::NoFabric("Not Started".to_owned())),
        Some((2, _)) => card.add(Ailment::JoiningFabric),
        Some((3, Err(status))) => card.add(Ailment::NoFabric(status.to_string())),
        Some((state, _)) => card.add(Ailment::NoFabric(format!("state {state}"))),
    }
    Ok(())
}

/// The state of the GPU's registration with its fabric, and the outcome once that is complete.
#[expect(unsafe_code, reason = "nvml-wrapper has no safe form of these calls")]
fn fabric(device: &Device) -> Result<(u8, Result<(), NvmlError>), NvmlError> {
    let library = device.nvml().lib();
    // SAFETY: the handle lives as long as `device`. Each call fills in a C struct of integers, which
    // has the type that its binding declares, and is at least as large as its version says.
    unsafe {
        if let Ok(ask) = &library.nvmlDeviceGetGpuFabricInfoV {
            let mut info = MaybeUninit::zeroed();
            (&raw mut info).cast::<u32>().write(FABRIC_INFO_V2);
            if ask(device.handle(), info.as_mut_ptr()) == 0 {
                let info = info.assume_init();
                return Ok((info.state, nvml_try(info.status)));
            }
        }
        let ask = nvml_sym(library.nvmlDeviceGetGpuFabricInfo.as_ref())?;
        let mut info = MaybeUninit::zeroed();
        nvml_try(ask(device.handle(), info.as_mut_ptr()))?;
        let info = info.assume_init();
        Ok((info.state, nvml_try(info.status)))
    }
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

fn instances(device: &Device) -> Result<Vec<Instance>, NvmlError> {
    let mut instances = Vec::new();
    for slot in 0..device.mig_device_count()? {
        if let Some(instance) = unless_withheld(device.mig_device_by_index(slot))? {
            let memory = if_supported(instance.memory_info())?;
            let (total_bytes, used_bytes) =
                memory.map(|memory| (memory.total, memory.used)).unzip();
            instances.push(Instance { uuid: instance.uuid()?, total_bytes, used_bytes });
        }
    }
    Ok(instances)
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

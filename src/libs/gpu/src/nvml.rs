//! Both ends of the NVML probe. It fails with the exit codes of `nvidia-smi`.

use std::io::Write;
use std::process::ExitCode;

use ci_guards_step::{Call, Fault, Halt, Program, QueryError};
use nvml_wrapper::error::NvmlError;
use nvml_wrapper::{Device, Nvml};

use crate::Gpu;
use crate::nvidia::{NO_DEVICE, NO_DRIVER, NO_LIBRARY};

pub(crate) const PROBE_FLAG: &str = "--probe-nvml";
const OTHER_ERROR: i32 = 255;

pub(crate) fn ask(call: Call) -> Result<Vec<Gpu>, Halt> {
    let fault = |fault, said: String| Halt::from(QueryError::new("NVML", fault, said));
    let program = std::env::current_exe().map_err(|error| fault(Fault::Io, error.to_string()))?;
    let reply = Program::new(program).called("NVML").args([PROBE_FLAG]).ask(call)?;
    serde_json::from_slice(&reply.stdout).map_err(|error| {
        fault(
            Fault::Unreadable(error.to_string()),
            String::from_utf8_lossy(&reply.stdout).into_owned(),
        )
    })
}

pub(crate) fn serve() -> ExitCode {
    let (code, words) = match cards() {
        Ok(cards) if cards.is_empty() => (NO_DEVICE, "no devices were found".to_owned()),
        Ok(cards) => (0, serde_json::json!(cards).to_string()),
        Err(error @ NvmlError::DriverNotLoaded) => (NO_DRIVER, error.to_string()),
        // An old library lacks functions that `nvidia-smi` does without.
        Err(
            error @ (NvmlError::LibloadingError(_)
            | NvmlError::LibraryNotFound
            | NvmlError::FailedToLoadSymbol(_)),
        ) => (NO_LIBRARY, error.to_string()),
        Err(error) => (OTHER_ERROR, error.to_string()),
    };
    ExitCode::from(writeln!(std::io::stdout(), "{words}").map_or(OTHER_ERROR, |()| code) as u8)
}

fn cards() -> Result<Vec<Gpu>, NvmlError> {
    let nvml = Nvml::init()?;
    let card = |index| {
        let device = nvml.device_by_index(index)?;
        let memory = unless_withheld(device.memory_info())?;
        let in_mig_mode = unless_withheld(device.mig_mode())?.is_some_and(|mode| mode.current == 1);
        Ok(Gpu {
            index,
            uuid: device.uuid()?,
            name: device.name()?,
            total_bytes: memory.as_ref().map(|memory| memory.total),
            used_bytes: memory.map(|memory| memory.used),
            mig: in_mig_mode.then(|| instances(&device)).transpose()?,
            denied: false,
        })
    };
    (0..nvml.device_count()?).map(card).collect()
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

//! Asks `nvidia-smi`.

use std::sync::{Mutex, PoisonError};

use ci_guards_core::{Fault, Halt, QueryError, files};
use ci_guards_process::{Attempt, Program};
use ci_guards_step::Call;

use super::exit::{BAD_ARGUMENT, UNSUPPORTED};
use super::instances;
use super::rows::{self, NAME, REMAP_FIELDS, Reply};
use crate::model::{Depth, Gpu, Holder};

pub(crate) const FORMAT: &str = "--format=csv,noheader,nounits";
/// Where WSL 2 has the program. A service's PATH lacks this folder.
pub(crate) const IN_WSL: &str = "/usr/lib/wsl/lib/nvidia-smi";

pub(super) fn cards(depth: Depth, call: Call) -> Result<Vec<Gpu>, Halt> {
    let (fields, reply) = query_known(rows::fields(depth), call)?;
    let mut cards = reply.cards(&fields)?;
    if cards.iter().any(|card| card.mig.is_some()) {
        ask(&["-L"], call)?.add_instances(&mut cards)?;
        if depth == Depth::Occupancy {
            // The report names other jobs' programs, so no error quotes it.
            let Reply { code, stdout, stderr } = ask(&["-q", "-x"], call)?;
            let fault = match code {
                0 => Fault::Unreadable("it does not report every MIG instance".to_owned()),
                code => Fault::Exit(code),
            };
            instances::add_memory(&stdout, &mut cards)
                .ok_or_else(|| QueryError::new(NAME, fault, stderr))?;
        }
    }
    if depth > Depth::Memory && !REMAP_FIELDS.iter().all(|field| fields.contains(field)) {
        let query = format!("--query-remapped-rows=gpu_uuid,{}", REMAP_FIELDS.join(","));
        let reply = ask(&[&query, FORMAT], call)?;
        if ![BAD_ARGUMENT, UNSUPPORTED].contains(&reply.code) {
            reply.add_remapped_rows(&mut cards)?;
        }
    }
    Ok(cards)
}

pub(super) fn holders(cards: &[Gpu], call: Call) -> Result<Vec<Holder>, Halt> {
    Ok(ask(&["--query-compute-apps=gpu_uuid,pid,used_gpu_memory", FORMAT], call)?.holders(cards)?)
}

/// One field that the driver does not know fails the whole query, so it is repeated without it.
fn query_known(
    mut fields: Vec<&'static str>,
    call: Call,
) -> Result<(Vec<&'static str>, Reply), Halt> {
    static UNKNOWN: Mutex<Vec<&str>> = Mutex::new(Vec::new());
    let unknown = || UNKNOWN.lock().unwrap_or_else(PoisonError::into_inner);
    loop {
        fields.retain(|field| !unknown().contains(field));
        let reply = ask(&[&format!("--query-gpu={}", fields.join(",")), FORMAT], call)?;
        let words = format!("{}{}", reply.stdout, reply.stderr);
        match fields.iter().find(|field| words.contains(&format!("Field \"{field}\""))) {
            Some(field) if reply.code == BAD_ARGUMENT => unknown().push(field),
            _ => return Ok((fields, reply)),
        }
    }
}

fn ask(args: &[&str], call: Call) -> Result<Reply, Halt> {
    let run = |program| Program::new(program).called(NAME).args(args).attempt(b"", call);
    let Attempt { stdout, stderr, fault, .. } = match run(NAME) {
        Err(Halt::Query(error))
            if error.fault == Fault::Missing && files::is_file(IN_WSL.as_ref())? =>
        {
            run(IN_WSL)
        }
        attempt => attempt,
    }?;
    let code = match fault {
        None => 0,
        Some(Fault::Exit(code)) => code,
        Some(fault) => return Err(QueryError::new(NAME, fault, stderr).into()),
    };
    Ok(Reply { code, stdout: String::from_utf8_lossy(&stdout).into_owned(), stderr })
}

//! Whether a service's port is free before and after, and its own meanwhile.

use std::time::Duration;

use ci_guards_core::{Halt, QueryError};
use ci_guards_process::proc::Process;
use ci_guards_step::{Call, Step};

use super::listener::{self, Holder};
use super::ready::Address;

/// Looking a host's name up can hang.
const LOOK_TIME: Duration = Duration::from_secs(15);

/// Who takes connections to `address`, if anybody does.
pub(super) fn taken_by(address: &Address, step: &Step) -> Result<Option<String>, Halt> {
    let own = address.clone();
    let look = move || match holders(&own, &[])?.first() {
        Some(holder) => Ok(Some(holder.to_string())),
        // A container engine can publish a port without a socket, and another host's has none here.
        None => Ok(own.connect().is_ok().then(|| "a container or another host".to_owned())),
    };
    let taken: Result<_, QueryError> =
        Call::within(step, LOOK_TIME).in_thread(&address.to_string(), look)?;
    Ok(taken?)
}

/// The holders of the sockets for `address` that none of the `own` processes has open.
pub(super) fn holders(address: &Address, own: &[Process]) -> Result<Vec<Holder>, QueryError> {
    // A container's name may resolve only once it runs.
    let Ok(addresses) = address.resolve() else { return Ok(Vec::new()) };
    let mut others = Vec::new();
    for socket in listener::sockets(&addresses)? {
        if matches!(socket.holder(own)?, Holder::Unseen(_)) {
            others.push(socket.holder(&Process::all()?)?);
        }
    }
    Ok(others)
}

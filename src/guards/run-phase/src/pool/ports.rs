//! Gives each running item a block of free TCP ports.

use std::io;
use std::net::{Ipv4Addr, Ipv6Addr, TcpListener};
use std::os::linux::net::SocketAddrExt;
use std::os::unix::net::{SocketAddr, UnixDatagram};
use std::sync::atomic::{AtomicUsize, Ordering};

use ci_guards_core::{Fault, QueryError, State, Verdict};
use ci_guards_diagnose::Reason;
use ci_guards_step::Step;

use crate::invocation::Invocation;
use crate::nodes::seat::Seat;
use crate::placeholder::{PORT, PORT_VARIABLE};
use crate::verdict::red;

const BLOCK: u16 = 20;
/// The blocks end below torch.distributed's 29500, and below the ports that the kernel hands out.
const FIRST: u16 = 12_000;
const BLOCKS: usize = 850;

/// Goes round all blocks, so that a port has left TIME_WAIT long before its next user comes.
static NEXT: AtomicUsize = AtomicUsize::new(0);

/// No other item of any run-phase on this host gets these ports until this is dropped.
pub(crate) struct Block {
    pub(crate) first: u16,
    /// On another node, the agent holds it.
    _claim: Option<UnixDatagram>,
}

/// Only a command that asks for a port needs one.
pub(crate) fn take_for(
    invocation: &Invocation,
    seat: Option<&Seat>,
    step: &Step,
) -> Result<Option<Block>, Verdict> {
    let taken = match seat {
        Some(seat) => seat.take_ports(step).map(|first| Block { first, _claim: None }),
        None => take().map_err(|error| error.to_string()),
    };
    taken.map(Some).or_else(|error| {
        let error = QueryError::new("the ports", Fault::Unavailable(error), "");
        if invocation.holds_any(&[PORT, PORT_VARIABLE]) || seat.is_some_and(Seat::went_down) {
            let message = format!("the command was not started: {error}");
            return Err(red(State::QueryFailed, Reason::Infrastructure, message));
        }
        step.degrade("which ports are free", &error, "CI_GUARDS_PORT is not set");
        Ok(None)
    })
}

pub(crate) fn take() -> io::Result<Block> {
    for _ in 0..BLOCKS {
        let first = FIRST + BLOCK * (NEXT.fetch_add(1, Ordering::Relaxed) % BLOCKS) as u16;
        match claim(first) {
            Err(error) if error.kind() == io::ErrorKind::AddrInUse => {}
            claimed => return claimed,
        }
    }
    Err(io::Error::other(format!("no {BLOCK} ports in a row are free")))
}

/// The claim is an abstract socket, which has the same scope as the ports and dies with the guard.
fn claim(first: u16) -> io::Result<Block> {
    let name = SocketAddr::from_abstract_name(format!("ci-guards-ports-{first}"))?;
    let claim = UnixDatagram::bind_addr(&name)?;
    (first..first + BLOCK).try_for_each(check_free)?;
    Ok(Block { first, _claim: Some(claim) })
}

/// Linux's IPv6 wildcard covers IPv4 too. Not every host has IPv6.
fn check_free(port: u16) -> io::Result<()> {
    match TcpListener::bind((Ipv6Addr::UNSPECIFIED, port)) {
        Err(error) if error.kind() != io::ErrorKind::AddrInUse => {
            TcpListener::bind((Ipv4Addr::UNSPECIFIED, port)).map(drop)
        }
        bound => bound.map(drop),
    }
}

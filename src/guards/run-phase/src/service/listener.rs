//! Who listens on a port of this host.

use std::net::SocketAddr;
use std::path::{Path, PathBuf};

use ci_guards_core::{Answer, QueryError, files};
use ci_guards_process::proc::{self, Process};
use procfs_core::net::{TcpNetEntries, TcpState};
use procfs_core::{ExplicitSystemInfo, FromBufReadSI};

/// These listen on behalf of a container, or of another host's server.
const FORWARDERS: [&str; 9] = [
    "docker-proxy",
    "dockerd",
    "rootlesskit",
    "rootlessport",
    "slirp4netns",
    "pasta",
    "pasta.avx2",
    "conmon",
    "gvproxy",
];

/// These start a container that is no child of theirs.
const ENGINE_CLIENTS: [&str; 6] =
    ["docker", "docker-compose", "podman", "podman-remote", "nerdctl", "ctr"];

/// A listening socket.
pub(super) struct Socket {
    /// What a link in `/proc/PID/fd` says of it.
    link: PathBuf,
    uid: u32,
}

/// Who has a socket open.
pub(super) enum Holder {
    Process(Process),
    /// A process of this user, whose files we may not list.
    Unseen(u32),
}

/// The sockets that would take a connection to one of these addresses.
pub(super) fn sockets(addresses: &[SocketAddr]) -> Result<Vec<Socket>, QueryError> {
    let system = ExplicitSystemInfo {
        boot_time_secs: 0,
        ticks_per_second: 0,
        page_size: 0,
        is_little_endian: cfg!(target_endian = "little"),
    };
    let takes = |local: SocketAddr, wanted: &SocketAddr| {
        let is_local = || std::net::UdpSocket::bind((wanted.ip(), 0)).is_ok();
        let covers = local.ip().is_unspecified() && (local.is_ipv6() || wanted.is_ipv4());
        local.port() == wanted.port()
            && (local.ip().to_canonical() == wanted.ip() || covers && is_local())
    };
    let mut sockets = Vec::new();
    for table in ["/proc/net/tcp", "/proc/net/tcp6"].map(Path::new) {
        // A host may have no IPv6.
        let Answer::Found(bytes) = files::read(table, 256)? else { continue };
        let entries = TcpNetEntries::from_buf_read(&bytes[..], &system);
        for entry in entries.map_err(|error| files::unreadable(table, error))?.0 {
            if entry.state == TcpState::Listen
                && addresses.iter().any(|wanted| takes(entry.local_address, wanted))
            {
                sockets.push(Socket {
                    link: format!("socket:[{}]", entry.inode).into(),
                    uid: entry.uid,
                });
            }
        }
    }
    Ok(sockets)
}

impl Socket {
    /// The first of `processes` that has it open.
    pub(super) fn holder(&self, processes: &[Process]) -> Result<Holder, QueryError> {
        for process in processes {
            let open = proc::open_files(process)?.seen().unwrap_or_default();
            if open.iter().any(|[_, target]| *target == self.link) {
                return Ok(Holder::Process(process.clone()));
            }
        }
        Ok(Holder::Unseen(self.uid))
    }
}

impl Holder {
    /// Whether it may be listening for a container or a `sudo` that the service's `own` processes
    /// started. A container on the host's network listens by itself, as any user.
    pub(super) fn may_be_delegate(&self, own: &[Process]) -> Result<bool, QueryError> {
        let client = own.iter().find(|process| ENGINE_CLIENTS.contains(&&*process.name));
        let mounts = |process| proc::link(process, "ns/mnt").map(|link| link.seen());
        Ok(match (self, client) {
            (Self::Process(process), _) if FORWARDERS.contains(&&*process.name) => true,
            (Self::Process(process), Some(client)) => {
                process.start_ticks() >= client.start_ticks() && mounts(process)? != mounts(client)?
            }
            (Self::Process(_), None) => false,
            (Self::Unseen(uid), _) => *uid == 0 || client.is_some(),
        })
    }
}

impl std::fmt::Display for Holder {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self {
            Self::Process(process) => process.fmt(f),
            Self::Unseen(uid) => write!(f, "a process of user {uid} that this step cannot see"),
        }
    }
}

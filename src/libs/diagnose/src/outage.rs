//! The shapes of a network fault, in any client's words, and whose fault each is.

use std::sync::LazyLock;

use crate::peer::Peer;
use crate::phrases::Patterns;
use crate::table::{self, Family, Weight, network};

/// What a line must show, beside its shape, before the network is blamed.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum Needs {
    Nothing,
    /// A remote server, or outside a test any sign of a transfer.
    Transfer,
    /// A remote server. Most refusals come from a server that the job should have started.
    Remote,
    /// A remote server's name, and not a stray word that was taken for one.
    Name,
}

const SHAPES: [(&str, Option<Needs>); 7] = [
    // Ranks lose each other whenever one of them fails.
    (
        "gloo|nccl|c10d|tcpstore|distnetworkerror|diststoreerror|mpi_|mpid|btl|ucx|rendezvous|ray.exceptions|zmq",
        None,
    ),
    (network::unknown_name!(), Some(Needs::Name)),
    (network::no_way!(), Some(Needs::Nothing)),
    (network::broken!(), Some(Needs::Transfer)),
    (network::refusal!(), Some(Needs::Remote)),
    (network::overloaded!(), Some(Needs::Transfer)),
    (
        "error|fail|exception|serviceexception &  429 | 502 | 503 | 504 | 429$| 500$| 502$| 503$| 504$| 502:| 503:| 504:| 502,| 503,| 504,|(502)|(503)|(504) & !line 429|line 50",
        Some(Needs::Remote),
    ),
];
const TRANSFERS: [(&str, &str); 2] = [
    ("download|urllib|urlopen|chunkedencoding", "http-download"),
    (
        "fetch|upload|clone|cloning|pull|push|transfer|registry|mirror|repository|artifact|http|requests.|dial tcp|azure.|google.|boto|npm|yarn|pnpm|rpc|ssl|tls|gateway|service unavailable|api |socketexception|transportexception|i/o exception",
        "network",
    ),
];

/// What the lines before an error show.
#[derive(Debug, Clone, Copy, Default)]
pub(crate) struct Setting {
    pub(crate) peer: Option<Peer>,
    pub(crate) is_in_test: bool,
    pub(crate) is_transfer: bool,
}

/// The family for a transfer that the line speaks of.
pub(crate) fn transfer(text: &str) -> Option<&'static str> {
    static PATTERNS: LazyLock<Patterns<&str>> = LazyLock::new(|| Patterns::new(TRANSFERS));
    PATTERNS.find(text)
}

/// As [`table::look_up`], but also for clients that the table does not know, and with a fault of the
/// job's own server told apart.
pub(crate) fn look_up(text: &str, setting: Setting) -> Option<(&'static Family, Weight)> {
    static PATTERNS: LazyLock<Patterns<Option<Needs>>> = LazyLock::new(|| Patterns::new(SHAPES));
    let known = table::look_up(text);
    let named = |name| table::named(name).map(|family| (family, Weight::Error));
    let is_local = setting.peer == Some(Peer::Local);
    match known {
        Some((family, _)) if family.is_remote && is_local => return named("local-server"),
        Some((_, weight)) if weight > Weight::Echo => return known,
        _ => {}
    }
    let Some(needs) = PATTERNS.find(text).flatten() else { return known };
    let (is_remote, transfer) = (setting.peer == Some(Peer::Remote), transfer(text));
    let is_shown = match needs {
        Needs::Name => return if is_remote { named("dns") } else { known },
        _ if is_local => return named("local-server"),
        Needs::Nothing => true,
        Needs::Transfer => {
            is_remote || (transfer.is_some() || setting.is_transfer) && !setting.is_in_test
        }
        Needs::Remote => is_remote,
    };
    if is_shown { named(transfer.unwrap_or("network")) } else { known }
}

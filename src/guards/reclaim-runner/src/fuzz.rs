//! The entry point for `scripts/fuzz`.

use crate::engine::{Container, Image};
use crate::job::stamp_in;
use crate::processes::Group;

/// Parses any bytes as a process's environment, as its cgroups, and as the engine's reply.
pub fn replies(bytes: &[u8]) {
    let _ = (stamp_in(bytes), Group::parse(&String::from_utf8_lossy(bytes)));
    let _ = serde_json::from_slice::<Container>(bytes);
    let _ = serde_json::from_slice::<Image>(bytes).map(|image| image.arrived());
}
